"""Watches a worker process from outside, and turns its end into a record."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, TypeVar

import psutil

from gatpos_bench.errors import OUT_OF_MEMORY
from gatpos_bench.execution import watchdog, worker
from gatpos_bench.execution.forking import Died
from gatpos_bench.execution.limits import Limits
from gatpos_bench.execution.trial import Placement, Trial, TrialOutput
from gatpos_bench.results.record import Status
from gatpos_bench.support.console import show_news

Value = TypeVar("Value")

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2
_KILLED = -9
_starting = threading.Lock()


@dataclass
class WorkerFailure(Exception):
    status: Status
    cause: str
    detail: str = ""
    over_limit: bool = False
    at_start: bool = False


class Worker:
    """A process with a device of its own. It starts when needed, and again after a failure."""

    def __init__(self, placement: Placement, limits: Limits) -> None:
        self.placement, self.limits = placement, limits
        self._process: _Process | None = None

    def run(self, trial: Trial, abandoned: Callable[[], bool]) -> TrialOutput:
        """Wait for the outcome. Raises CancelledError as soon as the trial is ``abandoned``."""
        try:
            outcome = self.call(worker.run, [trial, self.placement], abandoned)
        except WorkerFailure as failure:
            log = f"{trial}: {failure.cause}\n\n{failure.detail}".strip()
            refusal = f"it cannot start a trial: {failure.cause}" if failure.at_start else None
            record = trial.record(failure.status, failure.cause)
            return TrialOutput(record, log, over_limit=failure.over_limit, refusal=refusal)
        # After a fault in a kernel, every later call to the same CUDA context fails.
        spoils_context = outcome.record.status is Status.ERROR and self.placement.device != "cpu"
        if spoils_context or outcome.record.status is Status.OOM:
            self.stop()
        return outcome

    def call(
        self,
        function: Callable[..., Value],
        arguments: Sequence[Any],
        abandoned: Callable[[], bool],
    ) -> Value:
        """Call ``function`` there, within the limits. Raises WorkerFailure, or its BenchError."""
        process = self.start(abandoned)
        with self._stopped_on_failure(process):
            return process.call(function, arguments, abandoned, self.limits)

    def start(self, abandoned: Callable[[], bool]) -> _Process:
        if abandoned():
            raise CancelledError
        if self._process is None or not self._process.is_alive():
            self.stop()
            self._process = _Process(self.placement)
            with self._stopped_on_failure(self._process, at_start=True):
                self._process.call(worker.get_ready, [self.placement], abandoned, Limits())
        return self._process

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None

    @contextmanager
    def _stopped_on_failure(self, process: _Process, at_start: bool = False) -> Iterator[None]:
        try:
            yield
        except WorkerFailure as failure:
            failure.detail, failure.at_start = process.last_stack() + failure.detail, at_start
            self.stop()
            raise
        except (CancelledError, KeyboardInterrupt):
            self.stop()
            raise


class _Process:
    """One life of a worker."""

    def __init__(self, placement: Placement) -> None:
        descriptor, name = tempfile.mkstemp(prefix="gatpos-bench-", suffix=".stack")
        os.close(descriptor)
        self._stack_file = Path(name)
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._worker = _spawn(worker.serve, theirs, placement, self._stack_file)
        # The process that does a call's work is the worker, or a fork of it.
        self._family = self._busy = psutil.Process(self._worker.pid)
        self._watchdog = _spawn(watchdog.watch, self._worker.pid, self._stack_file)

    def is_alive(self) -> bool:
        return self._worker.is_alive()

    def last_stack(self) -> str:
        return self._stack_file.read_text(errors="replace")

    def kill(self) -> None:
        for process in (self._family, self._busy):
            watchdog.kill_family(process)
        self._watchdog.kill()
        for child in (self._worker, self._watchdog):
            child.join()
        self._connection.close()
        with suppress(OSError):
            self._stack_file.unlink()

    def call(
        self,
        function: Callable[..., Value],
        arguments: Sequence[Any],
        abandoned: Callable[[], bool],
        limits: Limits,
    ) -> Value:
        self._busy = self._family
        with suppress(OSError):
            self._connection.send((function, arguments))
        seconds, is_compiling, looked_at = 0.0, False, time.monotonic()
        while True:
            message, now = self._next_message(), time.monotonic()
            seconds, looked_at = seconds + (0 if is_compiling else now - looked_at), now
            if isinstance(message, worker.Returned):
                return message.value
            # An interrupt also kills a worker that is just starting, through no trial's fault.
            if abandoned():
                raise CancelledError
            match message:
                case worker.Raised(error, cause, traceback):
                    cause = f"the worker process failed. {cause}"
                    status = Status.OOM if OUT_OF_MEMORY.search(cause) else Status.ERROR
                    raise error or WorkerFailure(status, cause, traceback)
                case Died(exit_status):
                    raise _failure_of(exit_status)
                case worker.Forked(process_id):
                    with suppress(psutil.NoSuchProcess):
                        self._busy = psutil.Process(process_id)
                case worker.Compiling(has_started):
                    is_compiling = has_started
                case worker.News(text):
                    show_news(text)
            if failure := self._excess(seconds, limits):
                self._ask_for_last_words()
                raise failure

    def _next_message(self) -> object:
        """None if there is none yet."""
        with suppress(EOFError, OSError):
            if self._connection.poll(_POLL_SECONDS):
                return self._connection.recv()
            if self.is_alive():
                return None
        self._worker.join(_GRACE_SECONDS)
        return Died(self._worker.exitcode or 0)

    def _excess(self, seconds: float, limits: Limits) -> WorkerFailure | None:
        if seconds > limits.seconds:
            cause = f"it ran for longer than the limit of {limits.seconds:g} s"
            return WorkerFailure(Status.TIMEOUT, cause, over_limit=True)
        # Resident memory, since CUDA and the allocator reserve far more addresses than they use.
        with suppress(psutil.NoSuchProcess):
            if self._busy.memory_info().rss > limits.memory_bytes:
                cause = f"its worker held more than the limit of {limits.memory_bytes / 1e6:,g} MB"
                return WorkerFailure(Status.OOM, cause, over_limit=True)
        return None

    def _ask_for_last_words(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for child in self._busy.children():
                watchdog.kill_family(child)
            self._busy.send_signal(worker.LAST_WORDS)
        # Whichever process dies, there is then a message or the connection's end.
        with suppress(OSError):
            self._connection.poll(_GRACE_SECONDS)


def _spawn(target: Callable[..., None], *arguments: Any) -> multiprocessing.process.BaseProcess:
    # A fork of this process would inherit the folder's lock and could not use CUDA.
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=target, args=arguments, daemon=True)
    main = sys.modules["__main__"]
    with _starting:
        # Under this name, multiprocessing does not run the caller's script again.
        previous, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
        try:
            process.start()
        finally:
            main.__spec__ = previous
    return process


def _failure_of(exit_status: int) -> WorkerFailure:
    if exit_status == _KILLED:
        return WorkerFailure(Status.OOM, "the worker process was killed, as when memory runs out")
    if exit_status < 0:
        name = signal.strsignal(-exit_status)
        return WorkerFailure(Status.ERROR, f"the worker process crashed: {name}")
    return WorkerFailure(Status.ERROR, f"the worker process exited with status {exit_status}")
