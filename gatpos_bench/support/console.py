"""Messages and progress, on standard error. Results go to standard output."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from gatpos_bench.errors import encodable
from gatpos_bench.support.debugging import is_debugging
from gatpos_bench.support.streams import discard


class _Messages(Console):
    """Work goes on when nobody reads of it, as after ``| head``."""

    def show(self, message: str, style: str | None = None) -> None:
        try:
            self.print(encodable(message), style=style)
        except OSError:
            discard(sys.stderr)

    def on_broken_pipe(self) -> None:
        discard(sys.stderr)


# Names come from users and plugins, so none is read as markup.
_console = _Messages(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 30
_last_line = [time.monotonic()]
_bars: list[Callable[[str], None]] = []


def say(message: str) -> None:
    _console.show(message)


def warn(message: str) -> None:
    _console.show(f"warning: {message}", "yellow")


def complain(message: str) -> None:
    _console.show(f"error: {message}", "red")


def show_news(text: str) -> None:
    """How a long piece of work goes: beside a progress bar, or else as a line now and then."""
    if _bars:
        _bars[-1](text)
    elif time.monotonic() - _last_line[0] > _SECONDS_BETWEEN_LINES:
        _last_line[0] = time.monotonic()
        say(text)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Yield ``advance(amount, news)``: a bar on a terminal, else a plain line for each news."""
    # A bar would draw over a debugger's prompt.
    if _console.is_terminal and not is_debugging():
        columns = *Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn()
        latest = TextColumn("{task.fields[news]}", markup=False)
        with Progress(*columns, latest, console=_console) as bar:
            task = bar.add_task(title, total=total, news="")
            _bars.append(lambda text: bar.update(task, news=encodable(text)))
            try:
                yield lambda amount, _: bar.update(task, advance=amount, news="")
            finally:
                _bars.pop()
        return
    started, done = time.monotonic(), 0
    _last_line[0] = started

    def advance(amount: int, news: str) -> None:
        nonlocal done
        done, seconds = done + amount, time.monotonic() - started
        if news and total is None:
            say(f"[{done} in {timedelta(seconds=round(seconds))}] {news}")
        elif news and total:
            left = seconds * (total - done) / max(done, 1)
            say(f"[{done / total:4.0%}, {timedelta(seconds=round(left))} left] {news}")

    yield advance
