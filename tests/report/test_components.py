"""The ranking of components, on its page and in every command that gives it."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest

import gatpos_bench
from gatpos_bench.results.manifest import SAME_FEATURES_NOTE, PlannedCell
from tests.records import FACTS, record
from tests.report.boards import Board, table_rows

GAINS = {"good": 0.10, "fair": 0.05, "idle": 0.0}
BODIES = {"near+none": 0.70, "far+none": 0.60, "deep": 0.65, "wide": 0.55}
HEADROOM = 1 - FACTS.majority_score


def board_of(gains=GAINS, datasets=("one", "two"), extra=None):
    """Each embedder has met each body on half of the splits. ``extra`` adds to some crosses."""
    board, noise = Board(), np.random.default_rng(0).normal

    def add(dataset, model, control, score, splits, epoch):
        place = {"dataset": dataset, "model": model, "variant": "", "control": control}
        board.cells.append(
            PlannedCell(**place, setup=model, splits=10, seeds=1, control_variant="")
        )
        cost = {"seconds_per_epoch": epoch, "precomputation_seconds": 3, "hardware": "Chip"}
        board.records += (
            record(split, score + noise(0, 0.004), val_score=score, **place, **cost)
            for split in splits
        )

    for dataset in datasets:
        board.facts[dataset] = FACTS.model_copy(update={"splits": 10})
        for b, (control, score) in enumerate(BODIES.items()):
            add(dataset, control, None, score, range(10), 0.1)
            for e, (embedder, gain) in enumerate(gains.items()):
                model = f"{control.removesuffix('+none')}+{embedder}"
                total = score + gain + (extra or {}).get(model, 0)
                add(dataset, model, control, total, range((b + e) % 2, 10, 2), 0.15)
    return board


@pytest.fixture
def out(cli):
    return board_of().store(Path("leaderboards"))


def of_kind(kind, **options):
    return gatpos_bench.rank_components(**options).query("kind == @kind").set_index("component")


def test_an_incomplete_grid_gives_each_components_true_effect(out):
    embedders = of_kind("embedder")
    assert list(embedders.index) == list(GAINS)
    truth = np.array([*GAINS.values()]) / HEADROOM
    assert (embedders.low < truth).all()
    assert (truth < embedders.high).all()
    assert (embedders.high - embedders.low).max() < 0.03
    assert embedders.epoch_ratio.tolist() == pytest.approx([1.5] * 3)
    for kind, names in (("layer", ["near", "far"]), ("baseline", ["deep", "wide"])):
        expected = dict(zip(names, [0.05 / HEADROOM, -0.05 / HEADROOM], strict=True))
        assert of_kind(kind).effect.to_dict() == pytest.approx(expected, abs=0.005)


def test_the_page_the_table_and_the_figure_have_the_same_numbers(out, cli):
    assert cli("report").exit_code == 0
    front, page = ((out / name).read_text() for name in ("README.md", "components.md"))
    assert front.index("](components.md)") == front.index("](")
    table = cli("table --components embedder --format markdown").stdout
    assert cli("figure components --file ranks.svg").exit_code == 0
    for row, each in zip(
        table_rows(page, "Embedders"), of_kind("embedder").itertuples(), strict=True
    ):
        assert row["Embedder"] == each.Index
        assert float(row["Gain"]) == pytest.approx(100 * each.effect, abs=0.051)
        assert f"{100 * each.low:+.1f} to {100 * each.high:+.1f}" == row["95% interval"]
        assert row["95% interval"] in table
        assert each.Index in Path("ranks.svg").read_text()
    assert "pairings do" not in page


def test_the_page_says_where_a_pairing_matters(cli):
    out = board_of(extra={"wide+idle": 0.1}).store(Path("leaderboards"))
    cli("report")
    text = " ".join((out / "components.md").read_text().split())
    assert "correction: wide+idle on " in text


def test_generated_data_and_untrained_rows_count_in_no_mean(cli):
    board = board_of(datasets=("one", "made")).describe("made", generated=True)
    board.records = [
        each.model_copy(update={"test_score": 0.0, "val_score": 0.0})
        if (each.model, each.dataset) == ("near+good", "one")
        else each.model_copy(update={"test_score": 1.0})
        if each.dataset == "made" and "idle" in each.model
        else each
        for each in board.records
    ]
    board.store(Path("leaderboards"))
    expected = {name: gain / HEADROOM for name, gain in GAINS.items()}
    assert of_kind("embedder").effect.to_dict() == pytest.approx(expected, abs=0.01)


def test_an_untrained_baseline_keeps_its_score_and_gives_no_embedder_a_gain(cli):
    board, scores = board_of(), {"test_score": FACTS.majority_score, "val_score": 0.0}
    board.records = [
        each.model_copy(update=scores) if (each.model, each.dataset) == ("deep", "one") else each
        for each in board.records
    ]
    board.store(Path("leaderboards"))
    lead = (FACTS.majority_score + BODIES["deep"]) / 2 - BODIES["wide"]
    assert of_kind("baseline").effect["deep"] == pytest.approx(lead / 2 / HEADROOM, abs=0.005)
    expected = {name: gain / HEADROOM for name, gain in GAINS.items()}
    assert of_kind("embedder").effect.to_dict() == pytest.approx(expected, abs=0.01)


def test_a_partner_that_only_a_plugin_has_met_gives_it_no_rank(cli):
    published = board_of(GAINS | {"also": 0.02}).store(Path("published"))
    mine = board_of({"mine": 0.07}, extra={"wide+mine": 0.3})
    for items in (mine.records, mine.cells):
        for n, each in enumerate(items):
            if each.model.startswith("wide"):
                model, control = each.model.replace("wide", "rare"), each.control and "rare"
                items[n] = each.model_copy(update={"model": model, "control": control})
    mine.store(Path("leaderboards"))
    effect = of_kind("embedder", against=published).effect["mine"]
    assert effect == pytest.approx(0.07 / HEADROOM, abs=0.01)


def test_a_control_that_cannot_learn_gives_no_gain(cli, monkeypatch):
    monkeypatch.setitem(BODIES, "wide", FACTS.majority_score)
    board = board_of(datasets=["one"], extra={"wide+idle": 0.5})
    board.describe("one", notes=[SAME_FEATURES_NOTE]).store(Path("leaderboards"))
    assert of_kind("embedder").effect["idle"] == pytest.approx(0, abs=0.01)


def test_two_components_are_compared_on_the_data_that_they_share_and_on_enough(cli):
    published = board_of().store(Path("published"))
    mine = board_of({"mine": 0.3}, datasets=["one"])
    mine.records = [each for each in mine.records if each.split < 4]
    mine.store(Path("leaderboards"))
    found = gatpos_bench.compare("mine", "idle", against=published)
    assert found[["dataset", "verdict"]].values.tolist() == [["one", "no verdict"]]


def test_a_dataset_that_few_embedders_have_met_lowers_no_others_gain(cli):
    board, narrow = board_of(), board_of({"idle": -0.1}, datasets=["three"])
    board.records += narrow.records
    board.cells += narrow.cells
    board.facts |= narrow.facts
    board.store(Path("leaderboards"))
    assert of_kind("embedder").effect["good"] == pytest.approx(0.1 / HEADROOM, abs=0.01)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("good fair --fail-on worse", 0),
        ("good fair --fail-on not-better", 0),
        ("fair good", 0),
        ("fair good --fail-on worse", 1),
        ("far near --fail-on worse", 1),
        ("wide deep --fail-on worse", 1),
        ("deep+good deep --fail-on worse", 1),  # Five splits give no verdict.
        ("good near", 2),
    ],
)
def test_compare_can_fail_a_job(out, cli, line, status):
    assert cli(f"compare {line}").exit_code == status


def test_a_plugin_is_ranked_against_a_published_folder_that_stays_as_it_is(cli):
    published = board_of().store(Path("published"))
    board_of({"mine": 0.07}).store(Path("leaderboards"))
    before = (published / "results/all.jsonl").read_bytes()
    assert list(of_kind("embedder", against=published).index) == ["good", "mine", "fair", "idle"]
    printed = json.loads(cli("compare mine fair --against published --format json").stdout)
    assert [each["dataset"] for each in printed] == ["one", "two", None]
    assert printed[-1]["gain"] == pytest.approx(0.02 / HEADROOM, abs=0.005)
    assert printed[-1]["verdict"] == "better"
    assert (published / "results/all.jsonl").read_bytes() == before


def test_a_figure_shows_itself_in_a_notebook(out):
    shown = gatpos_bench.figure("components")._repr_html_()
    assert b"<svg" in base64.b64decode(re.search(r'base64,(.*?)"', shown)[1])
    assert "<figcaption>Node classification" in shown
