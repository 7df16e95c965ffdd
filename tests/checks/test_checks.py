"""The built-ins pass, and each check fails a component that is broken in just its way."""

import random
from dataclasses import replace
from typing import Any

import numpy as np
import pytest
import torch
from torch import nn

from gatpos_bench.checks import CheckFailed, CheckSkipped, checks_for
from gatpos_bench.checks.models import agrees_with_cpu
from gatpos_bench.checks.subject import ComponentUnderTest
from gatpos_bench.components import AttentionLayer, Baseline, Embedder, Split, pool
from gatpos_bench.registry.plugins import MODEL_PARTS, Kind, installed
from gatpos_plugins.attention.cnn import CNNAttention
from gatpos_plugins.datasets.generated import Homophilous


def failures(component, data_dir=None):
    found, passed = {}, 0
    for check in checks_for(component, data_dir):
        try:
            check()
            passed += 1
        except CheckFailed as failure:
            found[check.name] = str(failure)
        except CheckSkipped:
            pass
    assert found or passed > 5
    return found


def built_in(*kinds):
    return [p.name for p in installed().plugins if p.kind in kinds and p.package == "gatpos-bench"]


@pytest.mark.parametrize("name", built_in(*MODEL_PARTS))
@pytest.mark.slow
def test_built_in_models_pass(name):
    assert failures(name) == {}


# The tests lack the files of these, or would take minutes to load them.
LARGE = ("ogbn", "ogbl", "peptides", "roman-empire", "amazon-ratings", "questions")


@pytest.mark.parametrize("name", [n for n in built_in(Kind.DATASET) if not n.startswith(LARGE)])
@pytest.mark.slow
def test_built_in_datasets_pass(name, real_data):
    assert failures(name, real_data) == {}


class Sound(Baseline):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.linear = nn.Linear(context.graph.num_features, context.num_classes)

    def forward(self, graph):
        return self.linear(graph.x)


class UnusedParameter(Sound):
    def forward(self, graph):
        return graph.x @ self.linear.weight.T + self.linear.bias.detach()


class ForgottenGroup(Sound):
    def param_groups(self):
        return [{"params": [self.linear.weight]}]


class OwnGenerator(Sound):
    generator = random.Random(0)

    def forward(self, graph):
        return super().forward(graph) * (self.generator.random() if self.training else 1)


class AlwaysDrops(Sound):
    def forward(self, graph):
        return nn.functional.dropout(super().forward(graph))


class WritesToGraph(Sound):
    def forward(self, graph):
        return self.linear(graph.x.clamp_(max=0.5))


class WritesThroughNumpy(Sound):
    def forward(self, graph):
        np.minimum(graph.x.cpu().numpy(), 0.5, out=graph.x.cpu().numpy())
        return super().forward(graph)


class DenseOnly(Sound):
    def forward(self, graph):
        return self.linear(graph.features)


class DividesByDegree(Sound):
    def forward(self, graph):
        degrees = graph.adjacency().pattern.row_lengths.unsqueeze(1)
        return super().forward(graph) / (degrees if graph.num_edges else 1)


class MeanOverEdges(Sound):
    def loss(self, output, graph):
        return output[graph.edge_index[0]].square().mean()


class UntypedSetting(Sound):
    class Config(Sound.Config):
        widths: Any = (8, 8)


class HiddenState(Sound):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.once = []

    def forward(self, graph):
        if self.training:
            self.once[:] = [1]
        return super().forward(graph) + len(self.once)


class NeedsPositions(AttentionLayer):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.heads = context.heads
        self.linear = nn.Linear(context.in_channels, context.heads * context.out_channels)

    def forward(self, h, positions, graph):
        return self.linear(h + positions[:, [0]]).unflatten(1, (self.heads, -1))


class NotLocal(Sound):
    takes_subgraphs = True

    def forward(self, graph):
        numbers = torch.arange(graph.num_nodes, device=graph.device)
        return super().forward(graph) + numbers.unsqueeze(1).sin()


class Waits(Sound):
    capturable = True

    def forward(self, graph):
        return super().forward(graph) * self.linear.bias.max().item()


class NotItsControl(CNNAttention):
    without_positions = "cnn"

    def forward(self, h, positions, graph):
        return 2 * super().forward(h, positions, graph)


class UnknownControl(CNNAttention):
    control_embedder = "randon"


class MixesEdges(Sound):
    def forward(self, graph, graphs):
        return pool(super().forward(graph), graph, "mean") + graph.edge_attr.numel() / 1000


@pytest.mark.parametrize(
    ("component", "check", "advice"),
    [
        (NotLocal, "subgraphs", "says `takes_subgraphs = True`, but the nodes within"),
        (Waits, "capturable", "`item` at"),
        (NotItsControl, "controls", "predicts otherwise than cnn+none"),
        (UnknownControl, "controls", "Did you mean 'random'"),
        (MixesEdges, "batches_of_graphs", "depends on the other graphs"),
        (UnusedParameter, "gradients", "No gradient reaches body.linear.bias"),
        (ForgottenGroup, "gradients", "Add it to param_groups()"),
        (OwnGenerator, "same_seed_same_result", "global generator"),
        (AlwaysDrops, "no_randomness_in_evaluation", "training=self.training"),
        (DenseOnly, "sparse_features", "return self.linear(graph.features)"),
        (DividesByDegree, "isolated_nodes", "division by a degree"),
        (MeanOverEdges, "edgeless_graph", "over no edges"),
        (NeedsPositions, "no_positions", "[N, 0]"),
        (UntypedSetting, "config_survives_saving", "widths=(8, 8) comes back as [8, 8]"),
        (HiddenState, "weights_survive_saving", "buffers or get_extra_state()"),
    ],
)
def test_one_fault_fails_one_check(component, check, advice):
    found = failures(component)
    assert list(found) == [check]
    assert advice in found[check]


class Narrow(Embedder):
    out_channels = 4

    def forward(self, graph):
        return graph.x[:, :3]


class MergedHeads(NeedsPositions):
    def forward(self, h, positions, graph):
        return self.linear(h)


class LossPerNode(Sound):
    def loss(self, output, graph):
        return output.square().sum(1)


class NotANumber(Sound):
    def forward(self, graph):
        return super().forward(graph) * torch.nan


class FailsInBackward(Sound):
    def forward(self, graph):
        return super().forward(graph).sigmoid().mul_(2)


class RootOfZero(Sound):
    def forward(self, graph):
        return super().forward(graph) + (0 * self.linear.bias).sqrt()


@pytest.mark.parametrize(
    ("component", "check", "advice"),
    [
        (WritesToGraph, "graph_is_unchanged", ".clone()"),
        (WritesThroughNumpy, "graph_is_unchanged", ".clone()"),
        (Narrow, "shapes", "return [N, out_channels]"),
        (MergedHeads, "shapes", "[N, context.heads, context.out_channels]"),
        (LossPerNode, "shapes", "more than one number"),
        (RootOfZero, "gradients", "body.linear.bias is not finite"),
        (NotANumber, "gradients", "the output of NotANumber (body) in training"),
        (FailsInBackward, "gradients", "modified by an inplace operation"),
    ],
)
def test_a_fault_that_many_checks_meet_is_reported_once(component, check, advice):
    found = failures(component)
    assert list(found) == [check]
    assert advice in found[check]


def test_an_exception_gets_its_line_and_no_advice_on_shapes():
    class Typo(Sound):
        def forward(self, graph):
            return self.lineer(graph.x)

    [message] = failures(Typo).values()
    assert message.endswith(": return self.lineer(graph.x)")
    # pytest may call a check alone, or in any order.
    with pytest.raises(CheckSkipped, match="`shapes` reports"):
        checks_for(Typo)[5]()


def test_unused_weights_can_be_waived_by_name():
    def waiving(*patterns):
        return type("Waiving", (UnusedParameter,), {"unused_weights": patterns})

    assert failures(waiving("linear.b*")) == {}
    assert list(failures(waiving("linear.weight", "ias"))) == ["gradients"]


def test_a_declined_graph_is_skipped():
    class NeedsEdges(MeanOverEdges):
        @classmethod
        def declines_graph(cls, config, graph):
            return None if graph.num_edges else "it needs edges"

    assert failures(NeedsEdges) == {}


def test_a_device_that_computes_otherwise_is_noticed():
    class DependsOnDevice(Sound):
        def forward(self, graph):
            return super().forward(graph) + self.offset[0]

        def _apply(self, move):
            self.offset = [next(offsets)]
            return super()._apply(move)

    # The CPU stands in for the second device.
    offsets = iter([0, 1])
    agrees_with_cpu(ComponentUnderTest(installed().plugin_of(Sound)), "cpu")
    with pytest.raises(CheckFailed, match="logits up to 1 apart"):
        agrees_with_cpu(ComponentUnderTest(installed().plugin_of(DependsOnDevice)), "cpu")


def test_a_tensor_left_on_the_cpu_is_noticed():
    class LeftBehind(Sound):
        def forward(self, graph):
            return super().forward(graph) + torch.ones(graph.num_nodes, 1)

    assert list(failures(LeftBehind)) == ["cuda_agrees_with_cpu"]


@pytest.mark.parametrize(
    ("change", "check", "advice"),
    [
        (lambda d: {"y": 1 / 0}, "loads", "ZeroDivisionError"),
        (lambda d: {"x": d.x / 0}, "finite_features", "Fill in missing values"),
        (lambda d: {"y": d.y - 2}, "labels_in_range", "from 0"),
        (lambda d: {"y": d.y + 1}, "labels_in_range", "Labels reach 4, in 4 classes"),
        (lambda d: {"edge_index": d.edge_index + 1}, "edges_in_range", "outside 0 to 399"),
        (lambda d: {"splits": [Split(*[d.y >= 0] * 3)]}, "disjoint_splits", "overlap"),
        (lambda d: {"x": torch.rand_like(d.x)}, "same_on_every_load", "fixed seed"),
    ],
)
def test_one_fault_of_a_dataset_fails_one_check(change, check, advice):
    class Broken(Homophilous):
        def load(self, data_dir):
            data = super().load(data_dir)
            return replace(data, **change(data))

    found = failures(Broken)
    assert list(found) == [check]
    assert advice in found[check]


def test_a_misspelt_preset():
    broken = type("Broken", (Homophilous,), {"preset": {"data.normalise": True}})
    assert "Did you mean 'data.normalize'" in failures(broken)["known_preset"]
