"""The command and the function, as a user meets them."""

import json

import pytest
import torch

import gatpos_bench
from gatpos_bench.components import Embedder
from gatpos_bench.errors import InputError
from gatpos_bench.inspection import card, growth
from gatpos_bench.inspection.brec import FILES
from gatpos_bench.results.cards import ReportCard
from tests.inspection.subjects import Table
from tests.inspection.test_separation import FAMILIES

PLUGIN = """
from gatpos_bench.components import Embedder, precomputed_from_structure

@precomputed_from_structure
def closed_walks(graph, steps):
    print("walking")
    return graph.adjacency().to_dense().matrix_power(steps).diagonal().unsqueeze(1)

class Walks(Embedder):
    out_channels = 1

    class Config(Embedder.Config):
        steps: int = 2

    def __init__(self, config, context):
        super().__init__(config, context)
        self.register_buffer("walks", closed_walks(context.graph, config.steps))

    def forward(self, graph):
        return self.walks
"""


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr(growth, "_SIZES", [125, 250])


@pytest.fixture
def few_pairs(monkeypatch):
    monkeypatch.setattr(card, "load_brec", lambda _: FAMILIES)


@pytest.mark.usefixtures("few_pairs")
def test_a_plugin_gets_one_json_object_and_leaves_no_cache(cli, install, monkeypatch, tmp_path):
    install("walks", PLUGIN, embedders={"walks": "Walks"})
    monkeypatch.setenv("GATPOS_BENCH_CACHE", str(tmp_path / "cache"))
    result = cli("inspect walks --set walks.steps=3 --format json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["brec_pairs"], printed["unmeasured"]) == (0, 3, {})
    assert printed["settings"] == {"walks.steps": 3}
    assert "3 of 6 pairs separated" in str(ReportCard(**printed))
    assert not (tmp_path / "cache").exists()


def test_the_rest_is_printed_if_brec_cannot_be_had(cli, tmp_path):
    for file in FILES.values():
        (tmp_path / file.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file.path).write_text("damaged")
    result = cli(f"inspect none --data-dir {tmp_path}")
    assert result.exit_code == 0
    assert "does not have the expected SHA-256" in result.stdout.splitlines()[-1]
    assert "25%, where chance is 25%" in result.stdout


@pytest.mark.usefixtures("few_pairs")
def test_a_class_gets_the_parts_that_have_a_meaning_and_the_generators_are_untouched():
    state = torch.get_rng_state()
    found = gatpos_bench.inspect_embedder((Table, "degree"))
    assert (found.embedder, found.weights, found.brec_pairs) == ("table+degree", "random", None)
    assert found.unmeasured.keys() == {"brec", "stability"}
    assert found.probes["degree"].accuracy > 0.9
    assert torch.equal(state, torch.get_rng_state())


def test_positions_that_are_not_finite_are_named():
    class Undefined(Embedder):
        out_channels = 1

        def forward(self, graph):
            return torch.full([graph.num_nodes, 1], torch.nan)

    found = gatpos_bench.inspect_embedder(Undefined, brec=False)
    assert found.stability is found.probes is None
    assert "NaN" in found.unmeasured["probes"]


def test_a_card_without_any_part_is_a_failure(cli):
    result = cli("inspect coordinates --no-brec")
    assert result.exit_code == 1
    assert "supplies no coordinates" in result.stdout


@pytest.mark.parametrize(
    ("embedder", "settings", "message"),
    [
        ("rwes", {}, "Did you mean 'rwse'"),
        ("gcn+rwse", {}, "unknown embedder 'gcn'"),
        ("rwse", {"rwse.step": 4}, "Did you mean 'rwse.steps'"),
        ("rwse", {"rwse.steps": 0}, "greater than 0"),
        ("rwse", {"rrwp.steps": 4}, "has no effect"),
        ("rwse", {"train.lr": 0.1}, "has no effect"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(embedder, settings, message):
    with pytest.raises(InputError, match=message):
        gatpos_bench.inspect_embedder(embedder, settings=settings, brec=False)


@pytest.mark.usefixtures("few_pairs")
def test_the_page_can_be_followed(follow, capsys):
    follow("guides/inspecting.md")
    assert "Reads degree      100%" in capsys.readouterr().out
