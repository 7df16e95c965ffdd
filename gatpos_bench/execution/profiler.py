"""Times the phases of one model's epoch, in this process and with nothing else running."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
import torch

from gatpos_bench.components.precompute import precomputation_cost
from gatpos_bench.execution.execute import borrowed_process, build_experiment, package_versions
from gatpos_bench.execution.machine import PeakMemory, hardware_name
from gatpos_bench.execution.trial import Placement, Trial
from gatpos_bench.ops import use_backend
from gatpos_bench.registry.plugins import Registry
from gatpos_bench.results.profiles import PHASES, Profile, Timing
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.models.state import count_parameters
from gatpos_bench.training.trainer import Trainer

WARM_UP_EPOCHS = 8
TRACED_EPOCHS = 3
# Building a model is repeated this often, unless that would take longer than the seconds.
MAX_BUILDS, MAX_BUILD_SECONDS = 5, 5.0
# Other processes may use this many cores on average, before the machine counts as busy.
IDLE_CORES = 0.25


def profile_trial(
    trial: Trial, placement: Placement, registry: Registry, epochs: int, trace: Path | None = None
) -> Profile:
    experiment = build_experiment(trial, placement, registry)
    device, other_work = experiment.device, _OtherWork()
    with (
        borrowed_process(placement),
        use_backend(placement.backend) as backend,
        experiment.seeded(),
    ):
        builds = _build_times(experiment)
        experiment.graph  # noqa: B018 (the copy is not the model's memory)
        memory = PeakMemory(device)
        trainer = experiment.build()
        run_one = Epochs(trainer).run_one
        whole = [_seconds(run_one, device) for _ in range(WARM_UP_EPOCHS + epochs)]
        peak_memory = memory.bytes()
        phases = _phase_times(trainer, epochs, device)
        was_idle = other_work.cores() <= IDLE_CORES
        if trace is not None:
            _write_trace(trainer, trace)
    return Profile(
        finished_at=datetime.now(UTC),
        key=trial.key,
        code_version=trial.code_version,
        **trial.cell._asdict(),
        hardware=hardware_name(device),
        threads=placement.threads,
        backend=backend.describe(device),
        versions=package_versions(experiment.settings.model),
        was_idle=was_idle,
        precomputation=Timing.of(builds),
        epoch=Timing.of(whole[WARM_UP_EPOCHS:]),
        phases={name: Timing.of(phases[name]) for name in PHASES},
        peak_memory_bytes=peak_memory,
        parameters=count_parameters(trainer.network),
    )


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    started = _now(device)
    run()
    return _now(device) - started


def _build_times(experiment: Experiment) -> list[float]:
    """All that comes before the first epoch, counting cached work at what it first cost."""
    times: list[float] = []
    deadline = time.monotonic() + MAX_BUILD_SECONDS
    while len(times) < MAX_BUILDS and time.monotonic() < deadline:
        # A new experiment copies the graph afresh, without what was derived from it.
        fresh = replace(experiment)
        fresh.graph  # noqa: B018
        with precomputation_cost() as cost:
            seconds = _seconds(fresh.build, experiment.device)
        times.append(seconds - cost.waited + cost.seconds)
    return times


def _phase_times(trainer: Trainer, epochs: int, device: torch.device) -> dict[str, list[float]]:
    """Each phase's time in each epoch, summed over the epoch's mini-batches."""
    times: dict[str, list[float]] = defaultdict(lambda: [0.0] * epochs)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started = _now(device)
        yield
        times[name][epoch] += _now(device) - started

    trainer.phase = timed
    for epoch in range(epochs):  # noqa: B007 (`timed` reads it)
        trainer.train_epoch()
        trainer.validate()
    return times


def _write_trace(trainer: Trainer, path: Path) -> None:
    trainer.phase = torch.profiler.record_function
    with torch.profiler.profile(record_shapes=True) as recording:
        for _ in range(TRACED_EPOCHS):
            trainer.train_epoch()
            trainer.validate()
    path.parent.mkdir(parents=True, exist_ok=True)
    recording.export_chrome_trace(str(path))


class _OtherWork:
    """The CPU time that other processes have used since this was made."""

    def __init__(self) -> None:
        self._started, self._before = time.monotonic(), self._seconds()

    def cores(self) -> float:
        # The system counts in ticks, so a very short span would be all rounding.
        return (self._seconds() - self._before) / max(time.monotonic() - self._started, 0.5)

    @staticmethod
    def _seconds() -> float:
        everyone = psutil.cpu_times()
        return everyone.user + everyone.system + getattr(everyone, "nice", 0) - time.process_time()
