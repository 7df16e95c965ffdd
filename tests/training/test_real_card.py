"""Every component on a GPU: the CPU's losses, and no kernel that falls back to its reference."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.registry.plugins import Kind
from tests.pins.cases import BUILT_IN
from tests.planning.test_planning import plan
from tests.training.test_pretend_card import CARD, TASKS, short

pytestmark = pytest.mark.gpu

NAMES = {kind: [each.name for each in BUILT_IN.plugins if each.kind is kind] for kind in Kind}
MODELS = [
    *NAMES[Kind.BASELINE],
    *(f"{layer}+rwse" for layer in NAMES[Kind.ATTENTION]),
    *(f"gin+{embedder}" for embedder in NAMES[Kind.EMBEDDER] if embedder != "none"),
    *("grit+rrwp", "gps+spd", "dot-product+spd"),
]


def runnable(model, dataset, values=()):
    if not plan(model, datasets=[dataset], splits=1).trials:
        pytest.skip("it cannot run on this task")
    return short(model, dataset, {"train.join": "plain", "train.lr": 2e-4, **dict(values)})


def assert_alike_on_both(experiment):
    with ops.use_backend("reference"):
        expected = experiment.run().history
    with ops.use_backend("triton") as backend:
        found = replace(experiment, device=CARD).run()
    assert found.scores
    assert not backend.fallbacks
    # The ops draw alike on all devices, but torch's own generator does not.
    if not torch.cuda.default_generators[0].get_offset():
        assert_close(found.history[:, 0], expected[:, 0], rtol=5e-3, atol=0)
        assert_close(found.history[:, 1], expected[:, 1], rtol=2e-2, atol=0)


@pytest.mark.parametrize("dataset", TASKS)
@pytest.mark.parametrize("model", MODELS)
def test_every_component_gives_the_cpus_losses(model, dataset):
    assert_alike_on_both(runnable(model, dataset))


@pytest.mark.parametrize(
    ("model", "dataset", "values"),
    [
        ("graphsage", "toy-homophilous", {"train.fanout": 3, "train.batch_size": 32}),
        ("gcn", "toy-links", {"train.fanout": 3, "train.batch_size": 64}),
        ("gcn", "toy-links", {"train.batch_size": 50}),
        ("gcn", "toy-homophilous", {"train.schedule": "cosine", "train.warmup_epochs": 2}),
        ("gcn", "toy-homophilous", {"train.schedule": "plateau", "train.plateau_patience": 0}),
        ("gin", "toy-graphs", {"train.clip_norm": 0.01, "train.optimizer": "adamw"}),
        ("gin", "toy-graphs", {"head.pooling": "attention"}),
        ("gin", "toy-graphs", {"head.pooling": "max"}),
        ("gnn-plus", "toy-graphs", {"gnn-plus.convolution": "gated-gcn"}),
        ("gnn-plus", "toy-graphs", {"gnn-plus.convolution": "gcn", "gnn-plus.dropout": 0.2}),
        ("cnn+none", "toy-graphs", {"stack.virtual_node": True, "stack.norm": "layer"}),
        ("cnn+sage", "toy-homophilous", {"train.frozen": True}),
        ("gcn+rwse", "toy-homophilous", {"train.shuffle_positions": True}),
        *(("gin+rwse", each, {"train.join": "gradual", "train.epochs": 12}) for each in TASKS),
    ],
    ids=str,
)
def test_each_way_to_train_gives_the_cpus_losses(model, dataset, values):
    assert_alike_on_both(runnable(model, dataset, values))
