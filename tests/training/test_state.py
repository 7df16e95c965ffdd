"""Whatever a module holds is trained, restored to the selected epoch, saved and loaded."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GraphSAGE

from gatpos_bench.checks.pretend_card import PretendCard
from gatpos_bench.components import Baseline, Embedder
from gatpos_bench.results.saved import WEIGHTS
from gatpos_bench.training.saving import restore, weights_of
from gatpos_bench.training.trainer import Trainer
from tests.support import experiment_of, registry_with

SETTINGS = {"train.epochs": 25, "train.lr": 0.2}
FAVOURITE = torch.tensor([1.0, 0, 0, 0])


class Drifting(Baseline):
    """Each step biases it more towards one class, so an early epoch is best."""

    capturable = True

    def __init__(self, config, context):
        super().__init__(config, context)
        self.linear = nn.Linear(context.graph.num_features, context.num_classes)
        self.start()

    def start(self):
        self.register_buffer("steps", torch.zeros(()))

    def step(self):
        self.steps.add_(1)

    def count(self):
        return self.steps

    def forward(self, graph):
        if self.training:
            self.step()
            return self.linear(graph.x)
        return self.linear(graph.x) + FAVOURITE.to(graph.device) * self.count() ** 2 / 16


def holder(name, start, step, count=None, **more):
    methods = {"start": start, "step": step, "count": count}
    return type(name, (Drifting,), {k: v for k, v in methods.items() if v} | more)


def put(name, value):
    return lambda self: setattr(self, name, value(self))


def buffer(value, persistent=True):
    return lambda self: self.register_buffer("steps", value(), persistent=persistent)


def grow(self):
    self.steps = torch.ones(1) if self.steps is None else torch.cat([self.steps, torch.ones(1)])


def register_late(self):
    self.register_buffer("steps", getattr(self, "steps", torch.zeros(())) + 1)


def set_late(self):
    if self.steps.add_(1) > 20:
        self.late = 100


def share(self):
    self.register_buffer("steps", torch.zeros(()))
    self.register_buffer("alias", self.steps)


INCREMENT = put("steps", lambda self: self.steps + 1)
EXTRA = {
    "get_extra_state": lambda self: self.notes,
    "set_extra_state": lambda self, state: setattr(self, "notes", state),
}
HOLDERS = [
    holder("Reassigned", None, INCREMENT),
    holder("Transient", buffer(lambda: torch.zeros(()), persistent=False), None),
    holder("ThroughData", buffer(lambda: torch.zeros(()), False), lambda s: s.steps.data.add_(1)),
    holder("Growing", buffer(lambda: None), grow, lambda self: len(self.steps)),
    holder("Late", lambda self: None, register_late),
    holder("Shared", share, None, lambda self: self.alias),
    holder("Expanded", buffer(lambda: torch.zeros(1).expand(4)), INCREMENT),
    holder(
        "Half",
        buffer(lambda: torch.zeros((), dtype=torch.bfloat16)),
        None,
        lambda s: +s.steps.float(),
    ),
    holder("Complex", buffer(lambda: torch.tensor(1j)), None, lambda self: self.steps.real),
    holder(
        "Sparse",
        buffer(lambda: torch.zeros(1, 1).to_sparse_csr()),
        put("steps", lambda self: (self.steps.to_dense() + 1).to_sparse_csr()),
        lambda self: self.steps.to_dense().sum(),
    ),
    holder(
        "SparseInPlace",
        buffer(lambda: torch.ones(1, 1).to_sparse_csr()),
        lambda self: self.steps.values().add_(1),
        lambda self: self.steps.to_dense().sum() - 1,
    ),
    holder("SetLate", None, set_late, lambda self: self.steps + getattr(self, "late", 0)),
    holder("Averaged", put("steps", lambda _: nn.Parameter(torch.zeros(()), False)), None),
    holder("Attribute", put("steps", lambda _: torch.zeros(())), INCREMENT),
    holder("Number", put("steps", lambda _: 0), INCREMENT),
    holder(
        "Array",
        put("steps", lambda _: np.zeros(1)),
        lambda self: np.add(self.steps, 1, out=self.steps),
        lambda self: float(self.steps[0]),
    ),
    holder(
        "Extra",
        put("notes", lambda _: {(1, b"k"): deque(), "seen": {"a"}}),
        lambda self: self.notes[1, b"k"].append(torch.ones(())),
        lambda self: sum(self.notes[1, b"k"]),
        **EXTRA,
    ),
]


def experiment_with(component, model="mine", **values):
    return experiment_of(model, values=SETTINGS | values, registry=registry_with(mine=component))


def assert_survives_saving(experiment, result):
    loaded = restore(experiment, weights_of(result.trainer.network))
    assert torch.equal(loaded.predict(loaded.train), result.trainer.predict(loaded.train))


@pytest.fixture(scope="module")
def in_place():
    result = experiment_with(Drifting).run()
    scores = result.history[:, 2]
    assert result.scores["val"] == scores.max() > scores[-1] + 0.3
    return result


@pytest.mark.parametrize("component", HOLDERS, ids=lambda each: each.__name__)
def test_any_kind_of_state_scores_as_a_buffer_that_is_changed_in_place(component, in_place):
    experiment = experiment_with(component)
    result = experiment.run()
    assert (result.best_epoch, result.scores) == (in_place.best_epoch, in_place.scores)
    assert_survives_saving(experiment, result)


def test_an_ordinary_model_is_saved_as_its_state_dict_alone(in_place):
    assert list(weights_of(in_place.trainer.network)) == [WEIGHTS]


def test_state_that_cannot_be_restored_is_an_error_and_not_a_score():
    hidden = holder(
        "Hidden", put("log", lambda _: []), lambda s: s.log.append(1), lambda s: len(s.log)
    )
    with pytest.raises(RuntimeError, match=r"but has .* when restored. Keep all"):
        experiment_with(hidden).run()


def test_a_model_that_samples_in_evaluation_is_not_taken_for_one():
    assert experiment_with(holder("Samples", None, None, lambda _: 4 * torch.rand(()))).run().scores


@pytest.mark.parametrize(("component", "is_captured"), [(Drifting, True), (HOLDERS[0], False)])
def test_a_model_that_assigns_to_its_state_is_not_captured(
    component, is_captured, in_place, monkeypatch
):
    monkeypatch.setattr(Trainer, "is_capturable", True)
    with PretendCard():
        result = replace(experiment_with(component), device=torch.device("cuda", 0)).run()
    assert (result.was_captured, result.scores) == (is_captured, in_place.scores)


def wrapping(build, call=lambda model, graph: model(graph.x)):
    class Wrapper(Baseline):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.model = build()

        def forward(self, graph):
            return call(self.model, graph)

    return Wrapper


class BuiltInForward(nn.Module):
    def forward(self, x):
        if not hasattr(self, "linear"):
            self.linear = nn.Linear(x.size(1), 4)
        return self.linear(x)


class ComplexLinear(nn.Linear):
    def forward(self, x):
        return super().forward(x + 0j).real


def looked_up(table, graph):
    return graph.x @ table(torch.arange(graph.num_features))


LAYERS = {
    "lazy": wrapping(lambda: nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d())),
    "lazy PyG": wrapping(lambda: GraphSAGE(-1, 8, 2, 4), lambda m, g: m(g.x, g.edge_index)),
    "unused lazy": wrapping(
        lambda: nn.ModuleList([nn.LazyLinear(4), nn.LazyLinear(4)]), lambda m, g: m[0](g.x)
    ),
    "built in forward": wrapping(BuiltInForward),
    "sparse gradients": wrapping(lambda: nn.Embedding(96, 4, sparse=True), looked_up),
    "complex": wrapping(lambda: ComplexLinear(96, 4, dtype=torch.complex64)),
    "parametrized": wrapping(lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(96, 4))),
    "scripted": wrapping(lambda: torch.jit.script(nn.Sequential(nn.Linear(96, 4)))),
}


@pytest.mark.parametrize("name", LAYERS)
def test_any_kind_of_layer_learns_and_is_saved(name):
    experiment = experiment_with(LAYERS[name])
    result = experiment.run()
    losses = result.history[:, 0]
    assert losses[-1] < 0.9 * losses[0]
    assert result.scores["val"] == result.history[:, 2].max()
    assert result.parameters >= 96 * 4
    assert_survives_saving(experiment, result)


def test_a_lazy_embedder_is_pretrained_with_all_its_state():
    class Lazy(Embedder):
        out_channels = 3

        def __init__(self, config, context):
            super().__init__(config, context)
            self.linear, self.steps = nn.LazyLinear(3), 0

        def forward(self, graph):
            self.steps += self.training
            return self.linear(graph.x) * self.steps

        def loss(self, output, graph):
            return output.square().mean()

    experiment = experiment_with(
        Lazy, "cnn+mine", **{"train.frozen": 1, "train.pretrain_epochs": 3}
    )
    result = experiment.run()
    assert result.trainer.network.positions.stages[0].steps == 3
    assert_survives_saving(experiment, result)
