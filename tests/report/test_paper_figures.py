import shutil
import subprocess
import sys

import numpy as np
import pytest

from gatpos_bench.api.paper import figure
from gatpos_bench.errors import InputError
from gatpos_bench.report.pages import Report
from gatpos_bench.report.plots.plot import Chart, Plot
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.results.paper_specs import PAGE_FIGURES
from gatpos_bench.results.profiles import write_profile
from gatpos_bench.results.saved import BREAKDOWN, CURVES, WEIGHTS, saved_folder, write_saved
from tests.cli.test_profile import made_up
from tests.records import code_of
from tests.report.boards import LINKS, NOISE, Board, two_graphs

MARGIN = 2.262157 * 0.894427
"""Student's t at nine degrees of freedom, times the standard error of the boards' noise."""


@pytest.fixture
def charts(monkeypatch):
    """What would be drawn."""
    charts = []
    monkeypatch.setattr(Plot, "picture", lambda chart, *_: charts.append(chart) or b"")
    return charts


def swept(board, dataset, standard, scores, model="cnn+rwse", key="rwse.steps", **fields):
    for value, score in scores.items():
        variant = "" if value == standard else f"{key}={value}"
        board.add(dataset, model, score, variant=variant, settings={key: value}, **fields)
    return board


def ablation():
    board = swept(Board(), "g", 16, {16: 70, 4: 60, 8: 65}).add("g", "cnn+none", 50)
    return swept(board, "h", 4, {16: 30, 4: 10, 8: 20}).add("h", "cnn+none", 5, noise=0)


def test_a_sweep_has_every_value_in_order_with_intervals_and_the_control(tmp_path, charts):
    [(path, caption)] = figure(out=ablation().add("g", "gcn", 1).store(tmp_path)).items()
    assert path == tmp_path / "figures/sweep-rwse.steps.pdf"
    assert "over 10 splits" in caption
    for panel, scores in zip(charts[0].panels, ([60, 65, 70], [10, 20, 30]), strict=True):
        line, control = panel.traces
        assert [*panel.ticks.values()] == ["4", "8", "16"]
        assert line.x == pytest.approx([0, 0.5, 1])
        assert line.y == pytest.approx(scores)
        assert line.margins == pytest.approx([MARGIN] * 3, abs=1e-4)
        assert (control.series, control.x) == (("cnn+none (control)", True), None)
    assert control.y == pytest.approx([5])


def test_a_control_that_the_setting_reaches_is_a_line(tmp_path, charts):
    board = swept(Board(), "g", 2, {1: 60, 2: 65}, key="stack.layers")
    swept(board, "g", 2, {1: 40, 2: 45}, "cnn+none", "stack.layers")
    figure(out=board.store(tmp_path))
    line, control = charts[0].panels[0].traces
    assert (line.series.is_control, control.series.is_control) == (False, True)
    assert control.y == pytest.approx([40, 45])


def test_a_row_is_found_without_its_swept_value_and_other_settings_stay_apart(tmp_path, charts):
    board = swept(Board(), "g", 16, {4: 60, 8: 65}).add("g", "gcn", 55)
    for steps in (4, 8):
        board.add("g", "cnn+rwse", steps, variant=f"rwse.steps={steps}, train.lr=0.1")
    rows = {"Fast": "cnn+rwse (train.lr=0.1)", "Ours": "cnn+rwse", "GCN": "gcn"}
    figure("sweep", rows, setting="RWSE.steps", out=board.store(tmp_path))
    assert {t.series.title: [*np.round(t.y)] for t in charts[0].panels[0].traces} == {
        "Fast": [4, 8],
        "Ours": [60, 65],
        "GCN": [55],
    }
    with pytest.raises(InputError, match=r"rows differ in rwse\.steps and train\.lr"):
        figure(out=tmp_path)


def test_a_stale_value_is_a_gap_and_all_values_share_their_splits(tmp_path, charts, capsys):
    board = swept(Board(), "g", 16, {4: 60}, splits=3)
    board.cells[0] = board.cells[0].model_copy(update={"splits": 3})
    swept(swept(board, "g", 16, {8: 99}, code_version="old"), "g", 16, {16: 70})
    [caption] = figure(out=board.store(tmp_path)).values()
    expected = np.array([60, np.nan, 70]) + np.mean(NOISE[:3])
    assert charts[0].panels[0].traces[0].y == pytest.approx(expected, nan_ok=True)
    assert "the first 3 of 10 splits" in caption
    assert "cnn+rwse (rwse.steps=8) on g is left out: stale" in capsys.readouterr().err


def test_a_record_from_before_a_setting_existed_has_its_default(tmp_path, charts):
    board = Board().add("g", "gcn", 50).add("g", "gcn", 60, variant="stack.norm=batch")
    figure(out=board.store(tmp_path))
    assert [*charts[0].panels[0].ticks.values()] == ["batch", "default"]
    assert charts[0].panels[0].traces[0].y == pytest.approx([60, 50])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    board = Board().add("g", "gcn", 60).add("g", "mlp", 50).add("net", "gcn", 70, metric="mrr")
    out = board.describe("net", **LINKS).store(tmp_path_factory.mktemp("saved"))
    for record in (record for record in board.records if record.model == "gcn"):
        curves = "".join(f"{e},1,2,{(e + record.split) / 100}\n" for e in range(3 + record.split))
        groups = f"degree,1,1,20,{record.test_score}\ndegree,2,2,4,1\ndegree,3,4,9,\n"
        files = {
            CURVES: f"epoch,train_loss,val_loss,val_score\n{curves}",
            BREAKDOWN: f"by,low,high,nodes,score\n{groups}degree,5,8,6,0.25\nhomophily,0,0.2,9,1",
            WEIGHTS: "",
        }
        write_saved(out, record, {name: text.encode() for name, text in files.items()}, None)
    return out, board


def test_a_mean_curve_ends_where_the_first_trial_does(saved, charts, capsys):
    figure("curves", out=saved[0])
    assert [panel.title for panel in charts[0].panels] == ["g", "net"]
    [trace] = charts[0].panels[0].traces
    assert trace.y == pytest.approx([4.5, 5.5, 6.5])
    assert [*map(len, trace.trials)] == [*range(3, 13)]
    assert "run without --save: mlp on g" in capsys.readouterr().err


def test_groups_of_nodes_that_are_small_or_have_no_score_are_left_out(saved, charts, capsys):
    figure("degree", "gcn", out=saved[0])
    [panel] = charts[0].panels
    assert [*panel.ticks.values()] == ["1\n(20)", "5\N{EN DASH}8\n(6)"]
    assert panel.traces[0].y == pytest.approx([60, 25])
    assert panel.traces[0].margins == pytest.approx([MARGIN, 0], abs=1e-4)
    assert "net has no figure by degree" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "curves", "rows": ["gcn", "mlp"]}, "saved trials of mlp on g. .* with --save"),
        ({"kind": "homophily", "datasets": "net"}, r"its task \(link prediction\) scores no nodes"),
        ({"kind": "curves", "show": "test_score"}, "can show val_score or val_loss or train_loss"),
        ({"kind": "degree", "setting": "a.b"}, "only a sweep takes a setting"),
        ({"kind": "pie"}, "kind: Input should be 'sweep'"),
        ({"file": "a.jpg"}, r"must end in \.pdf or"),
        ({"setting": "a.b"}, r"no rows that differ only in a\.b"),
        ({}, "no setting was swept"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(saved, options, message):
    with pytest.raises(InputError, match=message):
        figure(**options, out=saved[0])


def test_saved_files_of_another_trial_or_version_are_not_drawn(saved, tmp_path):
    out, board = shutil.copytree(saved[0], tmp_path / "copy"), saved[1]
    (saved_folder(out, board.records[0]) / BREAKDOWN).unlink()
    with pytest.raises(InputError, match="An earlier version may have saved"):
        figure("degree", "gcn", out=out)
    (saved_folder(out, board.records[0]) / CURVES).write_text("val_score\nhigh")
    with pytest.raises(InputError, match=r"curves\.csv is damaged"):
        figure("curves", "gcn", out=out)
    write_saved(
        out, board.records[0].model_copy(update={"code_version": "old"}), {WEIGHTS: b""}, None
    )
    with pytest.raises(InputError, match="needs saved trials of gcn on g"):
        figure("curves", "gcn", out=out)


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_a_file_has_the_same_bytes_each_time_and_names_stay_text(tmp_path, suffix, monkeypatch):
    out, path = ablation().store(tmp_path), tmp_path / f"a.{suffix}"
    name, pictures = "_a $\\nonsense{$ \x07 <b>", []
    for moment in ("0", "99999999"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", moment)
        figure("sweep", {name: "cnn+rwse"}, {name: "g"}, file=path, out=out)
        pictures.append(path.read_bytes())
    assert pictures[0] == pictures[1]
    assert {"pdf": b"/FontFile2", "svg": b'id="DejaVuSans-', "png": b"PNG"}[suffix] in pictures[0]
    assert b"/Type3" not in pictures[0]


@pytest.fixture(scope="module")
def paged(tmp_path_factory):
    """A folder whose pages have every kind of plot."""
    out = two_graphs().store(tmp_path_factory.mktemp("paged"))
    place = {"dataset": "plain"}
    for model, code in (("gcn", code_of("gcn")), ("cnn+none", "old")):
        write_profile(out, made_up(model, 0.001, code_version=code).model_copy(update=place))
    return out


def test_every_plot_of_the_pages_is_a_kind_of_figure():
    assert {each.KIND for each in Plot.__subclasses__() if each is not Chart} == set(PAGE_FIGURES)


@pytest.mark.parametrize("kind", sorted(set(PAGE_FIGURES) - {"timing"}))
def test_a_figure_holds_what_the_page_draws(paged, charts, kind):
    files = figure(kind, out=paged)
    assert charts == [
        plot for plot in Report.of(Leaderboard.read(paged)).plots if kind == plot.KIND
    ]
    assert [path.name for path in files] == [f"{plot.name}.pdf" for plot in charts] != []
    protocol = "from a mixed model" if kind == "components" else "Means are over 10 splits"
    assert all(protocol in caption for caption in files.values())


@pytest.mark.parametrize("kind", PAGE_FIGURES)
def test_a_plot_of_the_pages_is_drawn_for_print(paged, tmp_path, kind):
    datasets, path = "plain" if kind in ("cost", "gains") else None, tmp_path / "a.pdf"
    figure(kind, datasets=datasets, file=path, width=5, out=paged)
    assert b"/MediaBox [ 0 0 360 " in path.read_bytes()
    assert b"/FontFile2" in path.read_bytes()


def test_a_plot_of_the_pages_shows_only_what_is_chosen_and_current(paged, tmp_path, charts, capsys):
    board = two_graphs().add("plain", "cnn+old", 99, code_version="old")
    figure("cost", ["cnn+table", "cnn+old"], "plain", out=board.store(tmp_path))
    figure("timing", out=paged)
    assert [point.row for point in charts[0].points] == ["cnn+none", "cnn+table"]
    assert list(charts[1].seconds) == ["gcn"]
    warnings = capsys.readouterr().err
    assert "left out: cnn+old on plain (stale)" in warnings
    assert "left out: cnn+none on plain (stale)" in warnings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "cost", "file": "a.pdf"}, "there are 2 cost figures, and only one file"),
        ({"kind": "cost", "rows": {"Ours": "gcn"}}, "takes no titles"),
        ({"kind": "cost", "show": "val_score"}, "can show only what the pages show"),
        ({"kind": "gains", "rows": "gcn"}, "needs two crosses"),
    ],
)
def test_a_plot_of_the_pages_that_cannot_be_drawn_says_why(paged, options, message):
    with pytest.raises(InputError, match=message):
        figure(**options, out=paged)


def test_neither_command_imports_torch_once_a_folder_is_judged(saved):
    script = (
        "import sys, gatpos_bench as g; g.table(out=sys.argv[1]); "
        "g.figure('homophily', out=sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    # The first loads the plugins, to judge the records by their code.
    runs = [subprocess.run([sys.executable, "-c", script, saved[0]]) for _ in range(2)]
    assert runs[1].returncode == 0
