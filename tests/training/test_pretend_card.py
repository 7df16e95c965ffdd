"""The CUDA path on a pretend card: the CPU's losses, captured steps, and no waits within them."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.checks.pretend_card import PretendCard
from gatpos_bench.components import Baseline
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.settings.presets import preset_values
from gatpos_bench.training.settings.resolved import quick_values
from tests.support import dataset_named, experiment_of, registry_with

CARD = torch.device("cuda", 0)
TASKS = ["toy-homophilous", "toy-unseen", "toy-links", "toy-graphs"]
SHORT = {"train.epochs": 7, "train.min_epochs": 0, "train.lr": 1e-3}


def short(model, dataset, values=None, registry=None):
    data, named = dataset_named(dataset), Model.named(model, registry or installed())
    preset = preset_values(named, data.plugin, type(data.task), installed())
    values = preset | quick_values(named, type(data.task)) | SHORT | (values or {})
    return experiment_of(model, data, values, registry)


def assert_trains_as_on_the_cpu(experiment):
    with ops.use_backend("reference"):
        expected = experiment.run()
    with PretendCard():
        result = replace(experiment, device=CARD).run()
    assert_close(result.history[:, 0], expected.history[:, 0], rtol=2e-3, atol=0)
    # Adam turns the rounding in the gradient of a bias before batch norm into whole steps.
    assert_close(result.history[:, 1], expected.history[:, 1], rtol=1e-2, atol=0)
    return result


@pytest.mark.parametrize("dataset", TASKS)
@pytest.mark.parametrize("model", ["gcn", "gin+rwse", "gatv2+none"])
def test_a_step_is_captured_on_every_task_and_gives_the_cpus_losses(model, dataset):
    assert assert_trains_as_on_the_cpu(short(model, dataset, {"train.epochs": 12})).was_captured


@pytest.mark.slow
@pytest.mark.parametrize("dataset", TASKS)
@pytest.mark.parametrize(
    "model", ["cnn+sage", "gated-gcn", "graphsage", "gps+spd", "gcn+degree+rwse", "sgformer"]
)
def test_each_kind_of_model_gives_the_cpus_losses(model, dataset):
    assert_trains_as_on_the_cpu(short(model, dataset))


@pytest.mark.parametrize(
    ("model", "dataset"),
    [("common-neighbours", "toy-links"), ("ncn", "toy-links"), ("diffpool", "toy-graphs")],
)
def test_a_model_that_answers_by_itself_gives_the_cpus_losses(model, dataset):
    assert not assert_trains_as_on_the_cpu(short(model, dataset, {"train.epochs": 2})).was_captured


@pytest.mark.parametrize(
    "values",
    [
        {"train.schedule": "cosine", "train.warmup_epochs": 2},
        {"train.schedule": "plateau", "train.plateau_patience": 0, "train.lr": 0.5},
        {"train.clip_norm": 0.01},
    ],
)
def test_a_replay_follows_the_schedule(values):
    experiment = short("gcn", "toy-homophilous", {"train.epochs": 12, "train.lr": 0.05} | values)
    assert assert_trains_as_on_the_cpu(experiment).was_captured


def test_links_in_several_steps_are_captured():
    assert assert_trains_as_on_the_cpu(
        short("gcn", "toy-links", {"train.batch_size": 50})
    ).was_captured


def test_late_polls_train_no_epoch_too_many():
    values = {"train.epochs": 60, "train.patience": 9, "train.lr": 0.3}
    result = assert_trains_as_on_the_cpu(short("linear+degree", "toy-homophilous", values))
    assert 9 < result.epochs_as_control < 60


@pytest.mark.parametrize("dataset", TASKS)
def test_a_captured_epoch_never_waits(dataset):
    experiment = replace(short("gin+rwse", dataset, {"train.epochs": 20}), device=CARD)
    with PretendCard() as card, experiment.seeded():
        epochs = Epochs(experiment.build())
        for _ in range(8):
            epochs.run_one()
        card.waits.clear()
        epochs.run_one()
    assert epochs.validation.is_captured
    assert not card.waits


class OwnBatchNorm(Baseline):
    capturable = True

    def __init__(self, config, context):
        super().__init__(config, context)
        self.linear = ops.Linear(context.graph.num_features, context.num_classes)
        self.norm = nn.BatchNorm1d(context.num_classes)

    def forward(self, graph):
        return self.norm(ops.aggregate(self.linear(graph.features), graph.adjacency()))


class Waiting(OwnBatchNorm):
    capturable = True

    def forward(self, graph):
        return self.linear(graph.features) / graph.cached("most", lambda: int(graph.degrees.max()))


class Counting(OwnBatchNorm):
    capturable, steps = True, 0

    def forward(self, graph):
        self.steps += self.training
        return self.linear(graph.features) / (1 + self.steps)


@pytest.mark.parametrize(
    ("body", "dataset", "is_captured"),
    [
        (OwnBatchNorm, "toy-links", True),
        (OwnBatchNorm, "toy-graphs", False),
        (Waiting, "toy-homophilous", True),
        (Waiting, "toy-links", False),
        (Counting, "toy-homophilous", False),
    ],
)
def test_what_a_replay_would_get_wrong_is_not_captured(body, dataset, is_captured):
    experiment = short("own", dataset, registry=registry_with(own=body))
    assert assert_trains_as_on_the_cpu(experiment).was_captured == is_captured


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: x.numpy(), "numpy"),
        (lambda x: torch.randn(3, device=x.device, generator=torch.Generator()), "generator"),
        (lambda x: torch.ones(5)[x.long()], "indices"),
    ],
)
def test_the_card_refuses_what_a_real_one_would(fault, message):
    with PretendCard(), pytest.raises((RuntimeError, TypeError), match=message):
        fault(torch.ones(3, device="cuda"))


def test_an_epoch_of_molecules_waits_at_most_once_a_step(real_data):
    data = dataset_named("nci1", real_data)
    values = preset_values(
        Model.named("gin", installed()), data.plugin, type(data.task), installed()
    )
    experiment = replace(experiment_of("gin", data, values), device=CARD)
    with PretendCard() as card, experiment.seeded():
        epochs = Epochs(experiment.build())
        epochs.run_one()
        card.waits.clear()
        epochs.run_one()
    assert epochs.is_captured
    assert card.waits.total() <= 1
