"""Keeps an executor supplied with trials, until there are none or the run must end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol

from gatpos_bench.execution.trial import Trial, TrialOutput

POLL_SECONDS = 0.1


class Executor(Protocol):
    """Local workers, or a cluster."""

    @property
    def capacity(self) -> int:
        """How many trials it takes at once; at least 1."""

    def submit(self, trial: Trial) -> None: ...

    def collect(self) -> Iterable[TrialOutput]:
        """The outcomes that are new, after a short wait if there is none."""

    def close(self) -> None:
        """Abandon what still runs."""


def dispatch(
    next_trial: Callable[[], Trial | None], executor: Executor, stop: threading.Event
) -> Generator[TrialOutput]:
    """Yield outcomes as they come, and close the executor.

    A trial is asked for only when it can start, so it may depend on the outcomes so far.
    """
    running = 0
    with _interrupts_deferred(stop), closing(executor):
        while not stop.is_set():
            while running < executor.capacity and (trial := next_trial()):
                executor.submit(trial)
                running += 1
            if not running:
                return
            for outcome in executor.collect():
                running -= 1
                yield outcome
        yield from executor.collect()


@contextmanager
def time_limit(seconds: float, stop: threading.Event) -> Iterator[threading.Event]:
    """Set ``stop`` after ``seconds``. The event that this yields says whether it came to that."""
    expired = threading.Event()

    def expire() -> None:
        if not stop.is_set():
            expired.set()
            stop.set()

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()


@contextmanager
def _interrupts_deferred(interrupted: threading.Event) -> Iterator[None]:
    """Make Ctrl-C and SIGTERM an event, so that neither parts a finished trial from its record."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    endings = signal.SIGINT, signal.SIGTERM
    previous = {each: signal.signal(each, lambda *_: interrupted.set()) for each in endings}
    try:
        yield
    finally:
        for ending, handler in previous.items():
            signal.signal(ending, handler)
