"""Which trials of a plan this run takes, in what order, and when it gives up on a cell."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from gatpos_bench.errors import InputError
from gatpos_bench.execution.trial import Trial
from gatpos_bench.results.record import Cell, Record, Status, digest
from gatpos_bench.runs.planning.history import State

FAILURES_TO_GIVE_UP = 3


class _HasCell(Protocol):
    @property
    def cell(self) -> Cell: ...


_OfCell = TypeVar("_OfCell", bound=_HasCell)


@dataclass(frozen=True)
class Shard:
    """One of ``count`` shares of a plan, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Shard:
        if text is None:
            return cls()
        match = re.fullmatch(r"(\d+)/(\d+)", str(text).strip())
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard is I/N with I from 1 to N, such as 2/8, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def select(self, trials: Collection[Trial]) -> list[Trial]:
        """Deal each dataset's trials out in turn, so that every shard gets some of every model.

        Neither the records, nor the order of names, nor another dataset changes a share.
        """
        own = set(self.share(sorted(trials, key=lambda t: (t.cell, t.seed, t.split))))
        return [trial for trial in trials if trial in own]

    def share(self, items: Iterable[_OfCell]) -> Iterator[_OfCell]:
        """Of each dataset's items, every ``count``-th in the order given."""
        turns: dict[str, int] = {}
        for item in items:
            name = item.cell.dataset
            turns[name] = (turns.get(name) or int(digest(name), 16)) + 1
            if turns[name] % self.count == self.number - 1:
                yield item


class TrialQueue:
    """The trials to run, and those that have been given up."""

    def __init__(self, wanted: Collection[State]) -> None:
        self._wanted = wanted
        self._working: set[Cell] = set()
        self._given_up: set[Cell] = set()
        self._failures: dict[Cell, Counter[tuple[Status, str]]] = defaultdict(Counter)
        self._waiting: set[str] = set()
        self._by_cell: dict[Cell, list[Trial]] = defaultdict(list)
        self.trials: dict[str, Trial] = {}
        """By key."""

    def add(self, states: Mapping[Trial, State], keeps_order: bool = False) -> list[Trial]:
        """Return the new ones, cell by cell, so that a run that is cut short leaves whole cells."""
        self._working |= {trial.cell for trial, state in states.items() if state is State.DONE}
        new = [
            trial
            for trial, state in states.items()
            if state in self._wanted
            and trial.key not in self.trials
            and trial.cell not in self._given_up
        ]
        if not keeps_order:
            places = {cell: place for place, cell in enumerate(dict.fromkeys(x.cell for x in new))}
            # Earlier failures come last in their cell, or they would keep the rest from their turn.
            new.sort(
                key=lambda x: (
                    x.cell not in self._working,
                    places[x.cell],
                    states[x] is State.FAILED,
                )
            )
        for trial in new:
            self.trials[trial.key] = trial
            self._waiting.add(trial.key)
            self._by_cell[trial.cell].append(trial)
        return new

    def offer(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        """Those of ``trials`` that are still worth running when their turn comes."""
        for trial in trials:
            if trial.key in self._waiting:
                self._waiting.remove(trial.key)
                yield trial

    def note(self, record: Record) -> int:
        """Return how many trials are dropped, because their cell only ever fails in this way."""
        if record.status is Status.OK:
            self._working.add(record.cell)
            return 0
        way = record.status, re.sub(r"\d+", "", record.error or "")
        self._failures[record.cell][way] += 1
        if record.cell in self._working or self._failures[record.cell][way] < FAILURES_TO_GIVE_UP:
            return 0
        self._given_up.add(record.cell)
        dropped = self._waiting.intersection(trial.key for trial in self._by_cell[record.cell])
        self._waiting -= dropped
        return len(dropped)
