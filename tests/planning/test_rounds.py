"""A request with globs runs in rounds, so that wherever it stops, its records are a fair part."""

import re
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.results.record import Cell
from gatpos_bench.results.store import read_records
from gatpos_bench.runs.estimate import START_SECONDS, CostModel
from gatpos_bench.runs.planning import grid as grids
from gatpos_bench.runs.planning.questions import Questions
from gatpos_bench.runs.planning.rounds import Rotation, cheapest_first, in_turn
from gatpos_bench.runs.queue import Shard
from gatpos_plugins.embedders.degree import Degree
from tests.planning.test_planning import grid
from tests.processes import outcomes
from tests.records import FACTS, record
from tests.support import registry_with

SPLITS = 10


def rotation(models, dataset="graph", goes_last=lambda _: False):
    runnable = {model.name for model in models if not model.reason_to_skip()}

    @cache
    def trials_of(name):
        splits = range(SPLITS if name in runnable else 0)
        return [SimpleNamespace(cell=Cell(name, "", dataset), split=split) for split in splits]

    return Rotation(dataset, models, trials_of, goes_last)


def places(trials):
    return [(each.cell.dataset, each.cell.model, each.split) for each in trials]


@pytest.fixture(scope="module")
def models():
    return [model for model in grid().models if not model.reason_to_skip()]


def test_every_trial_comes_once_and_after_its_control(models):
    order = {place: n for n, place in enumerate(places(in_turn([rotation(models)])))}
    assert len(list(in_turn([rotation(models)]))) == len(order) == len(models) * SPLITS
    for model, split in product(models, range(SPLITS)):
        if model.control:
            assert order["graph", model.control, split] < order["graph", model.name, split]


def test_each_round_serves_every_component_and_changes_its_partner(models):
    components = {part.name for model in models for part in model.parts}
    rounds, met = rotation(models).half_rounds(), set()
    for number in range(5):
        trials = places(next(rounds)) + places(next(rounds))
        assert {part for _, model, _ in trials for part in model.split("+")} == components
        assert {split for *_, split in trials} == {number}
        assert len(trials) < len(components) + 20
        met |= {model for _, model, _ in trials}
    assert len([model for model in met if model.endswith("+rwse")]) >= 5


def test_datasets_take_turns_and_every_shard_gets_an_equal_part_of_each_round(models):
    def first(count, shard):
        trials = shard.share(in_turn(rotation(models, name) for name in "ab"))
        return places(each for _, each in zip(range(count), trials, strict=False))

    whole, shares = first(600, Shard()), [first(196, Shard(n, 3)) for n in (1, 2, 3)]
    assert min(Counter(dataset for dataset, *_ in whole).values()) > 200
    assert len({place for share in shares for place in share} & set(whole)) == 3 * 196


def test_an_outside_plugin_goes_first_and_a_futile_cross_last():
    models = grid(registry=registry_with(zeta=type("Zeta", (Degree,), {}))).models
    order = places(in_turn([rotation(models, goes_last=lambda model: model.body.name == "cnn")]))
    assert any(model.endswith("+zeta") for _, model, _ in order[:3])
    assert {model for _, model, _ in order if model == "cnn+rwse"}
    assert not [model for _, model, _ in order[: len(order) // 2] if model == "cnn+rwse"]


def test_half_a_round_gives_every_embedder_a_trial_against_a_control_without_positions(models):
    by_name = {model.name: model for model in models}
    first = [by_name[name] for _, name, _ in places(next(rotation(models).half_rounds()))]
    crosses = [model for model in first if model.has_positions]
    assert len(crosses) == len({model.embedder_name for model in crosses}) == 24
    assert not any(by_name[model.control].has_positions for model in crosses)


def test_futile_partners_do_not_pass_their_turns_to_one_neighbour(models):
    futile = {"cg", "cml", "cnn", "crf"}
    halves = rotation(models, goes_last=lambda model: model.body.name in futile).half_rounds()
    bodies = Counter(model.split("+")[0] for _, model, _ in places(next(halves)))
    assert max(bodies.values()) <= 5


def test_cheap_datasets_go_first():
    datasets = grid("gcn", datasets=["squirrel", "texas", "toy-links"]).datasets
    assert [each.name for each in cheapest_first(datasets)] == ["toy-links", "texas", "squirrel"]


def test_a_run_that_is_planned_as_it_goes_equals_one_that_is_planned_first(inline, monkeypatch):
    line = "run --models 'gcn+de-*,cnn+de-*' --datasets toy-homophilous,toy-graphs --splits 2 "
    line += "--set train.epochs=1"
    assert inline(f"{line} --out first").exit_code == 0
    monkeypatch.setattr(grids, "_MOST_CELLS_PLANNED_AT_ONCE", 0)
    assert inline(f"{line} --shard 1/2 --out later").exit_code == 0
    part = len(outcomes(Path("later")))
    assert inline(f"{line} --out later").exit_code == 0
    assert 0 < part < len(outcomes(Path("later")))
    assert outcomes(Path("later")) == outcomes(Path("first"))
    assert {"gcn", "cnn+none"} <= {each.model for each in read_records(Path("later"))}
    assert Path("later/manifest.json").read_text() == Path("first/manifest.json").read_text()


def test_a_dry_run_of_everything_fits_a_screen_and_says_how_long(cli):
    lines = cli("run --all --datasets toy-homophilous --dry-run").stdout.splitlines()
    assert len(lines) < 25
    assert any(line.startswith("Dearest components") for line in lines)
    assert re.fullmatch(r"It would take about \d+ \w+, with \d+ workers? .*", lines[-2])
    assert int(lines[-1].split()[0]) > 2000


def test_records_correct_the_estimate_of_their_cell_and_of_its_like():
    model = CostModel({"graph": FACTS})
    trials = [record(model=name) for name in ("gcn", "gin", "mlp", "gat", "graphsage")]
    before = [model.seconds(each) - START_SECONDS for each in trials]
    slow = zip(trials[:-1], before, strict=False)
    model.learn(each.model_copy(update={"seconds": 10 * seconds}) for each, seconds in slow)
    after = [model.seconds(each) - START_SECONDS for each in trials]
    assert after == pytest.approx([10 * seconds for seconds in before], rel=0.2)


def test_a_cross_waits_if_its_control_is_blind_or_the_others_have_not_met_its_partner():
    questions, registry = Questions(installed(), Path()), installed()
    [dataset] = grid("gcn", datasets=["toy-positional"]).datasets
    questions.facts(dataset, download=False)

    def waiting():
        names = "cnn+spd", "transformer+rwse", "crf-filter+rwse", "gcn+rwse", "gcn+spd"
        return [x for x in names if questions.goes_last(dataset, Model.named(x, registry))]

    assert waiting() == ["cnn+spd", "transformer+rwse", "gcn+spd"]
    questions.partners = {dataset.name: {"gcn"}}
    assert "crf-filter+rwse" in waiting()
    assert "gcn+rwse" not in waiting()


@pytest.mark.parametrize(("name", "waits"), [("toy-positional", False), ("grid", True)])
def test_a_cross_over_all_pairs_of_a_large_graph_waits(name, waits):
    questions, [dataset] = Questions(installed(), Path()), grid("gcn", datasets=[name]).datasets
    questions.facts(dataset, download=False)
    assert questions.goes_last(dataset, Model.named("gps+rwse", installed())) == waits
    assert not questions.goes_last(dataset, Model.named("gcn+rwse", installed()))
