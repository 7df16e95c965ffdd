"""What runs in a worker process. It imports torch late, after setting its environment."""

from __future__ import annotations

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from gatpos_bench.errors import BenchError, describe
from gatpos_bench.execution.forking import Died, can_fork, in_fork
from gatpos_bench.execution.trial import Placement, Trial, TrialOutput
from gatpos_bench.support.console import show_news

Value = TypeVar("Value")

LAST_WORDS = getattr(signal, "SIGUSR1", signal.SIGTERM)
"""On this signal a worker writes its stack and dies, even from within a C function."""

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_supervisor: Connection | None = None
_untimed_depth = 0


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Raised:
    error: BenchError | None
    """The exception itself, if its message is meant for the user."""
    cause: str
    traceback: str


@dataclass(frozen=True)
class Forked:
    """The call goes on in this process."""

    process_id: int


@dataclass(frozen=True)
class Compiling:
    """Compiling or an import of plugins has started or ended. No time limit counts either."""

    has_started: bool


@dataclass(frozen=True)
class News:
    """How the running trial goes."""

    text: str


def serve(supervisor: Connection, placement: Placement, stack_file: Path) -> None:
    """Answer each ``(function, arguments)`` with Returned, Raised or Died."""
    global _supervisor
    _supervisor = supervisor
    # A scheduler signals every process of a job. The run then ends its workers itself.
    for ending in signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False  # A daemon may have no children.
    _limit_threads(1)
    os.environ.setdefault("NUMBA_THREADING_LAYER", "forksafe")
    if placement.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    descriptor = os.open(stack_file, os.O_WRONLY | os.O_APPEND)
    faulthandler.enable(descriptor)
    if hasattr(faulthandler, "register"):
        faulthandler.register(LAST_WORDS, descriptor, chain=True)
    with suppress(EOFError, OSError):
        while True:
            function, arguments = supervisor.recv()
            supervisor.send(_answer(function, *arguments))
    os._exit(0)  # The run has gone, and some libraries complain of what gc.freeze() has kept.


def get_ready(placement: Placement) -> None:
    """Do what no trial's time limit should pay for."""
    with _importing():
        from gatpos_bench.execution.execute import prepare

        prepare(placement)
        _report_compilation()


def import_plugins(model: str, dataset: str) -> None:
    """Outside the time limit, and before any fork, which would import them again for each trial."""
    from gatpos_bench.execution.execute import import_for
    from gatpos_bench.registry.plugins import MODEL_PARTS, Kind, installed

    with _importing():
        installed().named(dataset.split("@")[:1], Kind.DATASET)
        import_for(installed().named(model.split("+"), *MODEL_PARTS))


def run(trial: Trial, placement: Placement) -> TrialOutput:
    """Where it can, the worker only loads the data, and a fork of it runs the trial.

    Then nothing that a trial does to its process can reach the next one.
    """
    from gatpos_bench.execution.execute import execute, preload
    from gatpos_bench.registry.plugins import installed
    from gatpos_bench.support.allocator import release_freed_memory
    from gatpos_bench.support.process_state import ENDS_WITH_ITS_TRIAL

    def train() -> TrialOutput:
        _limit_threads(placement.threads)
        return execute(trial, placement, installed())

    def train_in_fork() -> TrialOutput:
        _tell(Forked(os.getpid()))
        ENDS_WITH_ITS_TRIAL.set(True)
        return train()

    import_plugins(trial.cell.model, trial.cell.dataset)
    if not can_fork():
        return train()
    preload(trial, placement, installed())
    release_freed_memory()  # Sorting a large graph's edges leaves gigabytes behind.
    return in_fork(train_in_fork)


def with_installed(function: Callable[..., Value], *arguments: Any) -> Value:
    """Call a function whose first argument is the registry, which cannot be sent here."""
    from gatpos_bench.registry.plugins import installed

    return function(installed(), *arguments)


def _limit_threads(threads: int) -> None:
    """For libraries that load later. Threads started before a fork would hang it."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))


def _answer(function: Callable[..., Any], *arguments: Any) -> Returned | Raised | Died:
    try:
        return Returned(function(*arguments))
    except Died as death:
        return Died(death.exit_status)
    except Exception as error:
        for_user = error if isinstance(error, BenchError) else None
        return Raised(for_user, describe(error), traceback.format_exc())


def tell_news(text: str) -> None:
    if _supervisor is None:
        show_news(text)
    _tell(News(text))


def _tell(news: Forked | Compiling | News) -> None:
    if _supervisor is not None:
        _supervisor.send(news)


@contextmanager
def _importing() -> Iterator[None]:
    """What imports make is no garbage. Walking it would slow them, and every trial's start."""
    known = len(sys.modules)
    _untimed(+1)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > known:
            gc.freeze()
        gc.enable()
        _untimed(-1)


def _untimed(change: int) -> None:
    """Count the nested stretches that no time limit is to count."""
    global _untimed_depth
    was_untimed, _untimed_depth = _untimed_depth > 0, _untimed_depth + change
    if (_untimed_depth > 0) != was_untimed:
        _tell(Compiling(not was_untimed))


def _report_compilation() -> None:
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            _untimed(+1)

        def on_end(self, _: object) -> None:
            _untimed(-1)

    event.register("numba:compiler_lock", Listener())
