"""What holds for every classic and strong baseline."""

import pytest
import torch

from gatpos_bench.registry.plugins import Kind, installed
from gatpos_bench.registry.suites import read_suite
from gatpos_bench.tasks.targets import Classes
from gatpos_bench.training.models.network import Network
from gatpos_bench.training.settings.resolved import check_keys
from gatpos_plugins.suites import BASELINES
from tests.baselines.graphs import directed_graph, edgeless_graph
from tests.support import (
    build_network,
    context_of,
    experiment_of,
    logits_of,
    settings_of,
    small_graph,
)

NAMES = [
    *("acm-gcn", "chebnet", "deagnn", "degnn", "fastgcn", "gcn-tuned", "ggnn", "gin", "gpr-gnn"),
    *("graphsage", "h2gcn", "linkx", "monet", "mpnn", "spectral-cnn", "vr-gcn"),
]
VARIANTS = {name: (name, {}) for name in NAMES} | {
    "graphsage-pool": ("graphsage", {"graphsage.aggregator": "pool"}),
    "graphsage-lstm": ("graphsage", {"graphsage.aggregator": "lstm", "graphsage.width": 16}),
    "acm-gcn-structure": ("acm-gcn", {"acm-gcn.structure": True}),
}
each_variant = pytest.mark.parametrize(("name", "values"), VARIANTS.values(), ids=VARIANTS)


@each_variant
@pytest.mark.parametrize("make_graph", [small_graph, directed_graph, edgeless_graph])
def test_every_parameter_gets_a_finite_gradient_and_the_graph_is_untouched(
    name, values, make_graph
):
    graph = make_graph()
    network = build_network(name, graph, values).train()
    logits_of(network, graph).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert not graph.is_modified()


@each_variant
def test_evaluation_is_repeatable_and_ignores_the_rest_of_the_batch(name, values):
    graph, some = small_graph(), torch.tensor([7, 2])
    network = build_network(name, graph, values)
    torch.testing.assert_close(network(graph, [], some)[0], logits_of(network, graph)[some])


@each_variant
def test_gradients_reach_positions_that_are_joined_to_the_features(name, values):
    graph = small_graph()
    network = Network(settings_of(f"{name}+planetoid-t", values), context_of(graph), Classes(3))
    logits_of(network, graph).square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.positions.parameters())


@each_variant
def test_it_learns_a_homophilous_graph(name, values):
    values = {**values, "train.epochs": 25, "train.lr": 0.02}
    assert experiment_of(name, values=values).run().scores["val"] > 0.6


@pytest.mark.parametrize(
    "variant", ["deagnn", "degnn", "graphsage-lstm", "h2gcn", "monet", "mpnn", "spectral-cnn"]
)
def test_a_graph_beyond_the_memory_limit_is_declined(variant):
    name, values = VARIANTS[variant]

    def reason(gigabytes):
        config = settings_of(name, {**values, f"{name}.max_gigabytes": gigabytes}).sections[name]
        return installed().get(name, Kind.BASELINE).target.declines_graph(config, small_graph())

    assert "max_gigabytes" in reason(1e-7)
    assert reason(1e-3) is None


def test_each_preset_of_the_suite_applies_to_its_own_model_and_leaves_the_data_alone():
    for preset in read_suite(BASELINES).presets:
        check_keys(preset.settings, installed())
        assert {key.partition(".")[0] for key in preset.settings} <= {"train", *preset.models}
        applied = (settings_of(name, preset.settings).flat().items() for name in preset.models)
        assert preset.settings.items() <= set().union(*applied)
        assert all(installed().get(name, Kind.DATASET) for name in {*preset.datasets} - {"*"})
