"""CUDA graphs: the logic around capture on a pretend card, and the real thing on a GPU."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import product
from unittest import mock

import pytest
import torch
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.checks.pretend_card import PretendCard
from gatpos_bench.components import ACCURACY
from gatpos_bench.data.paths import dataset_in_memory
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.runs.planning.grid import Grid, Request
from gatpos_bench.tasks.loading import LoadedDataset
from gatpos_bench.training import cuda_graphs
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.optimizer import Adam
from gatpos_bench.training.settings.resolved import quick_values
from gatpos_bench.training.trainer import Trainer
from gatpos_plugins.attention.cnn import CNNAttention
from tests.pins.cases import ONE_OF_EACH
from tests.support import dataset_named, experiment_of, registry_with

SETTINGS = {"train.patience": 5, "train.lr": 0.1, "train.epochs": 12}
CAPTURABLE = [
    model.name
    for model in Grid(Request(quick=True), installed()).models
    if not model.reason_to_skip() and all(vars(p.target).get("capturable") for p in model.parts)
    if model.name in ONE_OF_EACH
]


def on_a_card(experiment):
    with PretendCard():
        return replace(experiment, device=torch.device("cuda", 0)).run()


def stuck(run, device, pool=None):
    """As if the seed were a Python integer: every replay repeats what was recorded."""
    run()
    return lambda: None


def failing_with(error):
    """As on a card: the dropout check passes, and the step leaves gradients that mean nothing."""
    capture = cuda_graphs.capture

    def failing(run, device, *pool):
        if not pool:
            return capture(run, device)
        with mock.patch.object(Adam, "step", side_effect=error):
            return capture(run, device, *pool)

    return failing


@pytest.mark.parametrize(
    ("capture", "warning"),
    [
        (cuda_graphs.capture, None),
        (stuck, "same dropout mask"),
        (failing_with(RuntimeError("operation not permitted")), "not permitted"),
    ],
)
def test_capture_and_its_fallback_change_no_result(capture, warning, monkeypatch):
    experiment = experiment_of("cnn+sage", values=SETTINGS)
    with mock.patch.object(Trainer, "is_capturable", False):
        eager = on_a_card(experiment)
    monkeypatch.setattr(cuda_graphs, "capture", capture)
    with pytest.warns(ops.KernelWarning, match=warning) if warning else nullcontext():
        result = on_a_card(experiment)
    assert result.was_captured == (warning is None)
    assert torch.equal(result.history, eager.history)
    assert result.scores == eager.scores


def test_a_capture_that_runs_out_of_memory_fails_the_trial(monkeypatch):
    error = RuntimeError("operation failed due to a previous error during capture")
    error.__cause__ = torch.OutOfMemoryError("CUDA out of memory")
    monkeypatch.setattr(cuda_graphs, "capture", failing_with(error))
    with pytest.raises(RuntimeError, match="previous error"):
        on_a_card(experiment_of("gat", values=SETTINGS))


def test_a_failed_capture_goes_back_to_its_stream(monkeypatch):
    streams = ["main"]

    @contextmanager
    def graph(_, pool, stream):
        streams.append(stream)
        yield
        raise RuntimeError("the capture was invalidated")

    monkeypatch.setattr(cuda_graphs, "_capture_stream", lambda _: "side")
    monkeypatch.setattr(torch.cuda, "CUDAGraph", object)
    monkeypatch.setattr(torch.cuda, "graph", graph)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: streams[-1])
    monkeypatch.setattr(torch.cuda, "set_stream", streams.append)
    with pytest.raises(RuntimeError, match="invalidated"):
        cuda_graphs.capture(lambda: None, "cuda")
    assert streams == ["main", "side", "main"]


def test_a_metric_that_waits_keeps_only_validation_out_of_the_capture():
    waiting = replace(
        ACCURACY,
        score=lambda *given: torch.tensor(ACCURACY.score(*given).item()).to(given[0].device),
    )
    data = replace(dataset_named("toy-homophilous").data, metric=waiting)
    experiment = experiment_of("gcn", LoadedDataset(dataset_in_memory(data, "own"), data))
    with PretendCard():
        epochs = Epochs(replace(experiment, device=torch.device("cuda", 0)).build())
        for _ in range(8):
            epochs.run_one()
    assert epochs.steps.is_captured
    assert "`item` at" in epochs.validation.reason


def test_a_subclass_must_opt_in_itself():
    class Changed(CNNAttention):
        pass

    registry = registry_with(changed=Changed)
    assert experiment_of("cnn+sage").build().network.is_capturable
    assert not experiment_of("changed+sage", registry=registry).build().network.is_capturable


@pytest.mark.parametrize("model", CAPTURABLE)
def test_a_capturable_model_is_captured(model):
    values = quick_values(Model.named(model, installed())) | {
        "train.epochs": 6,
        "train.join": "plain",
    }
    assert on_a_card(experiment_of(model, values=values)).was_captured


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("model", "dataset"),
    [
        *product(["gat", "cnn+none", "transformer+sage", "cml+planetoid-t"], ["toy-homophilous"]),
        *product(["gcn", "gin+rwse", "gated-gcn"], ["toy-unseen", "toy-links", "toy-graphs"]),
    ],
)
def test_a_gpu_trains_as_a_cpu_does_with_or_without_a_graph(model, dataset, monkeypatch):
    on_cpu = experiment_of(model, dataset, {"train.epochs": 12, "train.lr": 0.002})
    on_gpu = replace(on_cpu, device=torch.device("cuda", 0))
    captured = on_gpu.run()
    monkeypatch.setattr(Trainer, "is_capturable", False)
    assert captured.was_captured
    assert_close(captured.history[:, 0], on_gpu.run().history[:, 0], rtol=2e-3, atol=0)
    assert_close(captured.history[:, :2], on_cpu.run().history[:, :2], rtol=1e-2, atol=0)
