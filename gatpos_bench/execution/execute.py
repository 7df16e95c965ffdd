"""The function from a trial to its record."""

from __future__ import annotations

import platform
import time
import traceback
from bdb import BdbQuit
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from gatpos_bench.components.precompute import environment_versions, precomputation_cost
from gatpos_bench.data.selection import dataset_named
from gatpos_bench.errors import BenchError, explain, is_out_of_memory
from gatpos_bench.execution.machine import PeakMemory, configure_process, hardware_name
from gatpos_bench.execution.monitor import Monitor
from gatpos_bench.execution.trial import Placement, Trial, TrialOutput
from gatpos_bench.ops import use_backend
from gatpos_bench.ops.catalog import BATCH_OPS, EDGE_OPS, OPS
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import OWN_PACKAGE, Plugin, Registry
from gatpos_bench.results import files_read
from gatpos_bench.results.record import Status, machine_name
from gatpos_bench.support.process_state import standard_state, thread_limit
from gatpos_bench.tasks.loading import LoadedDataset, load_dataset
from gatpos_bench.training.divergence import first_stage_not_finite
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.loop import Training
from gatpos_bench.training.model_files import watch_model
from gatpos_bench.training.optimizer import Adam
from gatpos_bench.training.probes.fitness import ignores_edge_features
from gatpos_bench.training.saving import files_to_save
from gatpos_bench.training.settings.resolved import Settings
from gatpos_bench.training.settings.sections import TrainConfig
from gatpos_bench.training.trainer import Trainer

LEFT_DEBUGGER = "it stopped at a breakpoint, which gives a prompt only under `run --debug`"

# Trials come grouped by dataset, so one is enough.
_load_dataset = lru_cache(maxsize=1)(load_dataset)


class MismatchError(RuntimeError):
    """This process has other plugins or data than the one that planned the trial."""


@contextmanager
def borrowed_process(placement: Placement) -> Iterator[None]:
    """Compute as a new worker would, whatever state the process is in, and leave it as it was."""
    device = torch.device(placement.device)
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        standard_state(),
        thread_limit(placement.threads),
    ):
        yield


@cache
def prepare(placement: Placement) -> None:
    """Do once what would otherwise count in the first trial's time and memory."""
    configure_process()
    if placement.device != "cpu":
        torch.cuda.set_device(placement.device)
    warm_up(placement)


def warm_up(placement: Placement) -> None:
    """The part of :func:`prepare` that changes no setting of the process."""
    device = torch.device(placement.device)
    with borrowed_process(replace(placement, threads=1)), use_backend(placement.backend):
        for op in OPS:
            op.kernels(device)
        weight = torch.zeros(1, requires_grad=True, device=device)
        Adam([], [{"params": [weight]}], TrainConfig(), device).step()
    hardware_name(device)
    _core_versions()


def import_for(parts: Iterable[Plugin]) -> None:
    """Much of torch, such as any optimiser, imports its compiler on first use. No built-in does."""
    if any(part.package != OWN_PACKAGE for part in parts):
        import_module("torch._dynamo")


def preload(trial: Trial, placement: Placement, registry: Registry) -> None:
    """Do the part of a trial that later ones can share. A fault is left for it to record."""
    with suppress(Exception), borrowed_process(replace(placement, threads=1)):
        experiment = build_experiment(trial, placement, registry)
        for_edges = EDGE_OPS if experiment.whole_graph.num_edge_features else ()
        for_batches = BATCH_OPS if experiment.dataset.task.has_mini_batches else ()
        with use_backend(placement.backend):
            for op in (*for_edges, *for_batches):
                op.kernels(experiment.device)
        if experiment.settings.model.control is not None:
            environment_versions()  # It takes a second, and most embedders read the cache.


def find_dataset(name: str, path: Path | None, data_dir: Path, registry: Registry) -> LoadedDataset:
    return _load_dataset(dataset_named(name, path, registry), data_dir)


def forget_dataset() -> None:
    _load_dataset.cache_clear()


def execute(trial: Trial, placement: Placement, registry: Registry) -> TrialOutput:
    """Never raises for a fault of the trial: that becomes the record's status."""
    device = torch.device(placement.device)
    where: dict[str, Any] = {
        "device": device.type,
        "hardware": hardware_name(device),
        "threads": placement.threads,
    }
    try:
        with borrowed_process(placement):
            return _train(trial, build_experiment(trial, placement, registry), placement, where)
    except BdbQuit:
        return TrialOutput(trial.record(Status.ERROR, LEFT_DEBUGGER, **where))
    except (Exception, SystemExit) as error:
        status = Status.OOM if is_out_of_memory(error) else Status.ERROR
        record = trial.record(status, explain(error), **where)
        refusal = str(error) if isinstance(error, MismatchError) else None
        return TrialOutput(record, traceback.format_exc(), refusal=refusal)


def build_experiment(trial: Trial, placement: Placement, registry: Registry) -> Experiment:
    name, path = trial.cell.dataset, trial.dataset_path
    try:
        model = Model.named(trial.cell.model, registry)
        dataset = find_dataset(name, Path(path) if path else None, placement.data_dir, registry)
    except BenchError as error:
        raise MismatchError(str(error)) from error
    if model.code_version != trial.code_version:
        raise MismatchError(f"the code of {model.name} is not what was planned; run again")
    if dataset.content_hash != trial.data_hash:
        raise MismatchError(f"{name} loaded other data than when it was planned")
    if dataset.metric_version != trial.metric_version:
        raise MismatchError(f"the metric of {name} is not what was planned; run again")
    settings = Settings.resolve(model, trial.settings, type(dataset.task))
    device = torch.device(placement.device)
    experiment = Experiment(settings, dataset, trial.split, trial.seed, device, trial.tuning)
    dataset.graph(settings.data, experiment.preparation)
    import_for(model.parts)
    return experiment


def _train(
    trial: Trial, experiment: Experiment, placement: Placement, where: dict[str, Any]
) -> TrialOutput:
    device, graphs = experiment.device, [experiment.context.graph, experiment.graph]
    monitor = Monitor(trial, device)
    memory, started = PeakMemory(device), time.perf_counter()
    with (
        use_backend(placement.backend) as backend,
        precomputation_cost() as cached,
        watch_model(experiment.settings) as reads,
    ):
        monitor.reads = reads
        result = experiment.run(monitor)
    spared = cached.seconds - cached.waited
    seconds = time.perf_counter() - started + spared + monitor.earlier_seconds
    monitor.write_curves(result.history)
    monitor.close()
    size = experiment.settings.train.batch_size
    graphs += [piece.graph for batch in result.trainer.val for piece in batch.pieces(size)]
    # Every later epoch would read the change, and so would validation.
    if any(graph.is_modified() for graph in graphs):
        raise RuntimeError("a component changed a tensor of the graph in place; clone it first")
    where["threads"] = torch.get_num_threads()  # A component may have changed it.
    record = trial.record(
        **_outcome_fields(result),
        **where,
        # A class in a script has a new version in each run, so its records need no more.
        **files_read.record_fields({} if experiment.settings.model.in_process else reads.files),
        seconds=round(seconds, 3),
        precomputation_seconds=round(max(result.precomputation_seconds + spared, 0), 3),
        peak_memory_bytes=memory.bytes(),
        versions=package_versions(experiment.settings.model),
        backend=backend.describe(device) + (", CUDA graph" if result.was_captured else ""),
        ignores_edge_features=_ignores_edges(result.trainer, experiment.settings),
    )
    with use_backend(placement.backend):
        files = files_to_save(experiment, result) if trial.save and result.scores else {}
        # A search expects some candidates to diverge, and shows no message.
        if not (result.scores or trial.tuning) and (
            stage := first_stage_not_finite(experiment, result)
        ):
            record = record.model_copy(update={"error": f"{record.error}; it began with {stage}"})
    costs = trial.tuning.costs(result.telling_history) if trial.tuning else ()
    return TrialOutput(record, record.error and f"{trial}: {record.error}", files, costs)


def _ignores_edges(trainer: Trainer, settings: Settings) -> bool:
    """Whether the dataset's edge features, or relative positions, do not reach the output."""
    network = trainer.network
    if trainer.graph.num_edge_features or network.has_edge_positions:
        return ignores_edge_features(settings)
    uses_pairs = network.gives_body_pairs or network.link_scorer is not None
    return bool(network.positions and network.positions.embedder.edge_channels) and not uses_pairs


def machine_of(placement: Placement) -> str:
    """What ``Record.machine`` will be for a trial that runs there."""
    device = torch.device(placement.device)
    with use_backend(placement.backend) as backend:
        kernels = backend.describe(device)
    return machine_name(hardware_name(device), kernels, placement.threads, _core_versions())


def package_versions(model: Model) -> dict[str, str]:
    return _core_versions() | {part.package: part.version for part in model.parts}


@cache
def _core_versions() -> dict[str, str]:
    packages = ("gatpos-bench", "torch", "torch-geometric", "numba")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def _outcome_fields(result: Training) -> dict[str, Any]:
    fields = {
        "epochs": len(result.history),
        "seconds_per_epoch": float(f"{result.seconds_per_epoch:.4g}"),
        "parameters": result.parameters,
    }
    if not result.scores:
        error = f"the loss or the logits were not finite after {len(result.history)} epochs"
        return fields | {"status": Status.DIVERGED, "error": error}
    return fields | {
        "status": Status.OK,
        "best_epoch": result.best_epoch,
        "epochs_as_control": result.epochs_as_control,
        "hit_epoch_cap": result.hit_epoch_cap,
        "val_loss": float(result.history[result.best_epoch, 1]),
        # Nine digits give a single-precision number back exactly.
        "first_losses": [[float(f"{x:.9g}") for x in epoch] for epoch in result.first_losses],
        **{f"{name}_score": score for name, score in result.scores.items()},
        "other_test_scores": result.other_scores,
        "test_scores_without_group": result.scores_without_group,
    }
