from matplotlib.figure import Figure

from gatpos_bench.report.plots.labels import label_points


def test_a_name_without_a_leader_does_not_stand_by_another_point():
    axes = Figure(figsize=(4, 4), dpi=100).add_subplot(xlim=(0, 1), ylim=(0, 1))
    # The first place tried, to the right, would run just above the second point.
    points = [("a long name for a point", 0.5, 0.5), ("b", 0.6, 0.475)]
    label_points(axes, points, size=7)
    name = axes.texts[0]
    assert name.get_text() == points[0][0]
    assert name.xyann[0] < 0
