"""How a gain is shared out among ever stronger controls."""

from pathlib import Path

import pytest

from gatpos_bench.results.families import Families
from gatpos_bench.results.ladders import ladders
from tests.report.boards import Board, table_rows

SHUFFLED = "train.shuffle_positions=true"


def board_of(rows, variant="", own=""):
    """``rows`` gives test and validation scores, by embedder. ``own`` is a setting of ``walk``."""
    board = Board().add("graph", "cnn+none", rows.get("foot", 60), noise=0)
    for name, scores in rows.items():
        test, val = scores if isinstance(scores, tuple) else (scores, scores)
        terms = variant, own * (name in ("walk", "placebo")), SHUFFLED * (name == "placebo")
        label, model = ", ".join(sorted(filter(None, terms))), name.replace("placebo", "walk")
        if name != "foot":
            board.add("graph", f"cnn+{model}", test, val=val, variant=label, noise=name == "walk")
            board.cells[-1] = board.cells[-1].model_copy(update={"control_variant": variant})
    return board


def ladders_of(board):
    results = board.results
    return list(ladders(results, Families(results)))


def test_each_rung_has_what_it_adds_to_the_one_below():
    rows = {"none": 62, "degree": 66, "random": 71, "placebo": 72, "walk": 80}
    [ladder] = ladders_of(board_of(rows, "stack.layers=3", own="walk.steps=4"))
    expected = {"settings": 0.1, "degree": 0.2, "random": 0.25, "shuffled": 0.05, "positions": 0.4}
    assert ladder.shares == pytest.approx(expected)
    assert (ladder.whole.other, ladder.whole.gain) == ("cnn+none", pytest.approx(0.2))
    assert (ladder.left.gain, SHUFFLED in ladder.left.other) == (pytest.approx(0.08), True)


def test_a_weak_rung_hands_nothing_back_to_the_positions():
    [ladder] = ladders_of(board_of({"degree": 68, "random": 58, "placebo": 60.5, "walk": 70}))
    expected = {"degree": 0.8, "random": 0, "shuffled": 0, "positions": 0.2}
    assert ladder.shares == pytest.approx(expected)
    assert ladder.left.other == "cnn+degree"


def test_validation_chooses_the_strongest_control():
    rows = {"degree": (69, 59), "random": (58, 65), "placebo": (68, 61), "walk": 70}
    [ladder] = ladders_of(board_of(rows))
    expected = {"degree": 0, "random": -0.2, "shuffled": 0, "positions": 1.2}
    assert ladder.shares == pytest.approx(expected)


def test_a_falling_error_is_a_gain():
    board = board_of({"degree": 55, "random": 65, "placebo": 52, "walk": 40})
    [ladder] = ladders_of(board.describe("graph", lower_is_better=True, majority_score=0.9))
    expected = {"degree": 0.25, "random": 0, "shuffled": 0.15, "positions": 0.6}
    assert ladder.shares == pytest.approx(expected)


def test_an_incomplete_row_is_no_rung():
    board = board_of({"placebo": 62, "walk": 70}).add("graph", "cnn+degree", 69, splits=4)
    [ladder] = ladders_of(board)
    assert ladder.shares == pytest.approx({"shuffled": 0.2, "positions": 0.8})
    unfinished = board_of({"walk": 70}).add("graph", "cnn+walk", 62, variant=SHUFFLED, splits=9)
    assert ladders_of(unfinished) == ladders_of(board_of({"degree": 62, "walk": 70})) == []


@pytest.mark.parametrize(
    ("score", "shares"), [(70, {"Shuffled": "50%", "Positions": "50%"}), (61, {})]
)
def test_the_page_shares_out_only_a_clear_gain(cli, score, shares):
    out = board_of({"placebo": (60 + score) / 2, "walk": score}).store(Path("leaderboards"))
    assert cli("report").exit_code == 0
    [row] = table_rows((out / "components.md").read_text(), "## The ladder of controls")
    assert {rung: entry for rung, entry in row.items() if entry.endswith("%")} == shares
    assert row["Gain"].startswith("**+10.00** (+7.98 to " if score == 70 else "+1.00 (-1.02 to ")
