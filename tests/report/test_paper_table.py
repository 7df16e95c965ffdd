import re
import subprocess

import pytest

from gatpos_bench.api.paper import table
from gatpos_bench.errors import InputError
from gatpos_bench.results.manifest import RowName, Skip, write_manifest
from gatpos_bench.results.record import Status
from gatpos_bench.results.search import Search
from gatpos_bench.results.statistics import SEEDS_COVER
from tests.report.boards import LINKS, Board, table_rows, two_graphs
from tests.report.test_errors import mirrored
from tests.report.test_exports import AWKWARD, program

PLUGIN = {"versions": {"torch": "2", "gatpos-plugin-halo": "0.1"}}


@pytest.fixture
def made(tmp_path):
    """A table's entries by row and dataset, and its caption."""

    def made(board, *names, **options):
        text = table(*names, format="markdown", out=board.store(tmp_path), **options)
        lines = [line for line in table_rows(text, "</a>") if not line["Model"].startswith("*")]
        return {line.pop("Model"): line for line in lines}, text.splitlines()[-1]

    return made


def test_rows_and_datasets_come_as_chosen_and_named(made):
    rows = {"Ours (K=2)": "CNN+table", "GCN": "gcn"}
    lines, caption = made(two_graphs(), rows, ["Plain = plain", "lea*"], decimals=1, caption="Main")
    assert [(title, [*line.items()]) for title, line in lines.items()] == [
        ("Ours (K=2)", [("Plain", "80.0 ± 1.2"), ("leaky", "**67.0 ± 1.2**")]),
        ("GCN", [("Plain", "**87.0 ± 2.3**"), ("leaky", "55.0 ± 2.3")]),
    ]
    assert caption == (
        "Main. Test accuracy in percent; ↑ higher is better. Mean ± standard deviation over 10 "
        "splits with 1 seed each. Settings were not tuned beyond the benchmark's presets. "
        "Bold: the best test score, and those that were tested and not found worse. Rows "
        "are tested against the best by the corrected resampled t-test, two-sided at 5%, with "
        "no correction for the number of tests. An "
        "entry that is neither bold nor marked is significantly worse."
    )


def crowded():
    """The gain of 2.5 points has p = 0.021, which any correction for three tests would undo."""
    board = Board().add("g", "cnn+halo", 62.5, noise=0, **PLUGIN).add("g", "cnn+none", 60)
    for number in range(9):
        board.add("g", f"a{number}", 61).add("other", f"a{number}", 50)
    return board


def test_no_choice_of_rows_or_datasets_changes_a_verdict(made):
    board, pair = crowded(), ["cnn+halo", "cnn+none"]
    for rows in ([], pair):
        assert made(board, rows)[0]["cnn+none"] == {"g": "60.00 ± 1.15"}
    for dataset in "hi":
        board.add(dataset, "cnn+halo", 60, noise=0).add(dataset, "cnn+none", 60)
    assert made(board, pair, "g")[0]["cnn+none"] == {"g": "60.00 ± 1.15"}


def test_bold_marks_the_best_test_score_and_those_level_with_it(made):
    board = Board().add("g", "best", 90, val=70, noise=0).add("g", "level", 89.5, val=75)
    board.add("g", "behind", 80, val=95).add("g", "untrained", 91, best_epoch=0, epochs=9, val=60)
    lines, _ = made(board)
    assert [name for name, line in lines.items() if "**" in line["g"]] == ["best", "level"]


def test_a_table_shows_itself_in_a_notebook_and_its_titles_stay_text(tmp_path):
    made = table({"<img src=x>": "gcn"}, "plain", out=two_graphs().store(tmp_path))
    assert made.startswith("% Written by")
    assert "<td" in made._repr_html_()
    assert "&lt;img src=x&gt;" in made._repr_html_()


def test_a_test_that_is_too_weak_has_a_mark_of_its_own(made):
    lines, caption = made(Board().add("g", "gcn", 60, noise=0).add("g", "mlp", 59, noise=4))
    assert lines["mlp"] == {"g": "59.00 ± 4.62<sup>w</sup>"}
    assert "<sup>w</sup>: not found worse than the best" in caption


def test_own_rows_come_first_and_choose_the_datasets(made):
    lines, _ = made(crowded())
    assert [*lines][:3] == ["cnn+halo", "cnn+none", "a0"]
    assert [*lines["a0"]] == ["g"]
    assert [*made(crowded(), ["a3", "*"])[0]][:4] == ["a3", "cnn+halo", "cnn+none", "a0"]
    assert [*made(crowded(), ["cnn+none", "*"], "other")[0]][:2] == ["cnn+none", "a0"]


@pytest.mark.parametrize("against", ["control", "cnn+none"])
@pytest.mark.parametrize("errors", [(), ("leaky", "plain")])
def test_marks_against_a_row_follow_the_direction_of_the_metric(made, against, errors):
    lines, caption = made(
        mirrored(two_graphs(), *errors), ["cnn+table", "cnn+walk"], against=against
    )
    marks = [re.findall("<sup>(.*)</sup>", e) for line in lines.values() for e in line.values()]
    assert marks == [["+"], ["\N{MINUS SIGN}"], [], []]
    assert ("↓ lower is better" in caption) == bool(errors)
    assert lines["cnn+table"]["leaky"].startswith("**3.300" if errors else "**67.00")


def test_a_tie_does_not_go_to_the_row_that_is_listed_first(made):
    board = Board().add("g", "a", 60).add("g", "b", 61, val=60)
    assert made(board, ["a", "b"])[0] == made(board, ["b", "a"])[0]


def test_what_is_no_result_has_no_number_and_no_test(made, monkeypatch, capsys):
    board = Board().add("g", "gcn", 50).add("g", "old", 99, code_version="earlier")
    board.add("g", "half", 99, splits=5).add("g", "planned", 99, splits=0)
    board.add("g", "huge", 99, status="oom").add("g", "shaky", 99)
    board.records[-1] = board.records[-1].model_copy(update={"status": Status.DIVERGED})
    board.add("h", "unfit", 50).add("h", "absent", 50)
    skips = [Skip(model="unfit", variant="", dataset="g", reason="too large")]
    manifest = board.manifest.model_copy(update={"skips": skips})
    monkeypatch.setattr(Board, "manifest", manifest)
    expected = {"gcn": "50.00 ± 1.15", "old": "stale", "half": "incomplete", "planned": "not run"}
    expected |= {"huge": "OOM", "shaky": "failed", "unfit": "skipped", "absent": "not run"}
    lines, caption = made(board, [*expected], "g")
    assert {title: line["g"] for title, line in lines.items()} == expected
    assert "Bold" not in caption
    assert "Stale: measured only with other code" in caption
    assert "no score for half on g: incomplete" in capsys.readouterr().err
    with pytest.raises(InputError, match="none of these rows has a whole and current result"):
        made(board, ["old", "half"], "g")


def test_the_caption_says_where_the_protocol_differs(made):
    board = two_graphs().add("leaky", "short", 90, splits=3)
    board.cells[-1] = board.cells[-1].model_copy(update={"splits": 3})
    search = Search(scheme="shared", trials=20, splits=3, first_rung=200)
    board.cells[1] = board.cells[1].model_copy(update={"search": search})
    board.add_seeds("fixed", "gcn", range(70, 75)).add_seeds("fixed", "cnn+none", range(50, 55))
    board.add_seeds("fixed", "short", [60, 61])
    lines, caption = made(board, ["cnn+none", "gcn", "short"], ["leaky", "fixed"])
    assert lines["gcn"] == {"leaky": "55.00 ± 2.31<sup>a</sup>", "fixed": "**72.00 ± 1.58**"}
    assert lines["short"] == {
        "leaky": "88.67 ± 0.58<sup>nb</sup>",
        "fixed": "60.50 ± 0.71<sup>nc</sup>",
    }
    for statement in (
        "10 splits with 1 seed each (leaky); over 5 seeds on the fixed split (fixed)",
        "resampled t-test (leaky) or a t-test over seeds and test items (fixed)",
        SEEDS_COVER,
        "presets, except where marked",
        "<sup>a</sup>: tuned. Scheme shared: the best of 20 settings",
        "<sup>b</sup>: over the first 3 of 10 splits with 1 seed each, and ranked only among such",
        "<sup>c</sup>: over 2 seeds on the fixed split.",
        "<sup>n</sup>: not tested",
    ):
        assert statement in caption


def test_a_title_does_not_hide_how_a_row_was_trained(made):
    board = Board().add("g", "gcn", 50).add("g", "mlp", 50, settings={"train.epochs": 5})
    board.add("g", "gat", 50, variant="gat.heads=2, train.epochs=5")
    lines, caption = made(board, ["Ours=gat", "gcn"])
    assert lines["Ours"]["g"].endswith("a</sup>")
    assert caption.endswith("<sup>a</sup>: trained with train.epochs=5.")
    assert "trained with" not in made(board, ["gat", "gcn"])[1]
    lines, caption = made(board, ["Ours=gat", "mlp"])
    assert "All rows were trained with train.epochs=5." in caption
    assert "<sup>a</sup>" not in caption


def test_a_name_that_means_other_settings_on_another_dataset_is_warned_of(tmp_path, capsys):
    board = Board().add("g", "gcn", 50, variant="gcn.width=8", settings={"gcn.width": 8})
    board.add("h", "gcn", 50, settings={"gcn.width": 8})
    board.add("i", "gcn", 50, settings={"gcn.width": 16})
    names = [RowName(**entry.cell._asdict(), name="Ours") for entry in board.cells]
    write_manifest(board.store(tmp_path), board.manifest.model_copy(update={"names": names}))
    table("Ours", out=tmp_path)
    assert capsys.readouterr().err == "warning: Ours has gcn.width=8 on g, and not on i\n"


def test_too_few_splits_for_a_test_are_no_sign_of_a_difference(made):
    board = Board().add("g", "a", 60, splits=3).add("g", "b", 50, splits=3)
    board.cells = [cell.model_copy(update={"splits": 3}) for cell in board.cells]
    assert "No difference was tested; a test needs two trained rows of 10 splits" in made(board)[1]


def test_another_metric_gets_its_own_scores_and_tests(made):
    board = Board().add("net", "new", 60, metric="mrr", other_test_scores={"hits@20": 0.3})
    board.add("net", "ncn", 50, metric="mrr", other_test_scores={"hits@20": 0.4})
    board.add("net", "old", 50, metric="mrr").describe("net", **LINKS).add("g", "ncn", 70)
    lines, _ = made(board, ["new", "ncn", "old"], ["net", "g"], metrics="Hits@20", against="new")
    assert [line["net"] for line in lines.values()] == [
        "30.00 ± 0.00",
        "**40.00 ± 0.00**<sup>+</sup>",
        "not recorded",
    ]
    assert lines["ncn"]["g"] == "70.00 ± 1.15"


@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_tables_of_any_size_compile_and_fit(tmp_path, layout):
    board, names = Board(), [f"a-long-name-of-a-dataset-{n}@links" for n in range(9)]
    for number in range(60):
        for dataset in names if number < 3 else names[:1]:
            board.add(dataset, f"cnn+e{number}", 50 + number % 3, ignores_edge_features=True)
    out = board.describe(names[4], **LINKS).store(tmp_path / "out")
    rows = {f"{AWKWARD} λ <|>": "cnn+e0", "x" * 90: "cnn+e1", "[Ours]": "cnn+e2"}
    table(rows, caption=f"{AWKWARD}\n\n}}", file=tmp_path / "wide.tex", out=out)
    table(None, {AWKWARD: names[0]}, file=tmp_path / "long.tex", out=out)
    small = table("cnn+e0", names[:2], file=tmp_path / "small.tex", label="tab:a_b", out=out)
    assert r"\begin{table}" in small
    assert (tmp_path / "long.tex").read_text().count(r"\caption{Continued.}") == 1
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}"
        r"Text.\input{wide}\input{long}\input{small}\end{document}"
    )
    command = [program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert not re.findall(r"Overfull.*|Float too large.*", log)
    labels = re.findall(r"newlabel\{(.*?)\}\{\{(\d)", (tmp_path / "paper.aux").read_text())
    assert dict(labels) == {"tab:wide": "1", "tab:long": "2", "tab:a_b": "3"}


def test_the_command_reads_lists_and_keeps_other_peoples_files(cli, tmp_path):
    board = two_graphs().add("plain", "gcn", 70, variant="a.b=1, c.d=2")
    board.store(tmp_path / "leaderboards")
    printed = cli("table --rows 'Ours=gcn (c.d=2, a.b=1),cnn+none' --rows gcn --datasets plain")
    assert re.findall(r"^(\S+) & [^\d\n]*(\d+)", printed.stdout, re.M) == [
        ("Ours", "70"),
        ("cnn+none", "85"),
        ("gcn", "87"),
    ]
    assert [cli("table --file t/a.md").stdout for _ in range(2)] == ["", ""]
    (tmp_path / "paper.tex").write_text("mine")
    assert "not written by gatpos-bench" in cli("table --file paper.tex").stderr
    assert (tmp_path / "paper.tex").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rows gnc", "Did you mean 'gcn'?"),
        ("--rows gcn,A=gcn", "chosen twice"),
        ("--rows ,", "--rows is empty"),
        ("--datasets cora", "There are some on: leaky, plain"),
        ("--file a.txt", "must end in .tex or .md"),
        ("--file a.md --format latex", "must end in .tex"),
        ("--label 'a}b'", "label: "),
        ("--metrics mrr", "They have: accuracy"),
        ("--against nobody", "unknown row"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, options, message):
    two_graphs().store(tmp_path / "leaderboards")
    result = cli(f"table {options}")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
