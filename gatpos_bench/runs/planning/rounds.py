"""The order in which a grid's trials run, so that wherever it stops, they are a fair part of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from gatpos_bench.execution.trial import Trial
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import OWN_PACKAGE, Plugin
from gatpos_bench.results.record import digest


class _Turn(NamedTuple):
    """The models that can give one component its trial."""

    models: Sequence[Model]
    is_for_embedder: bool

    @property
    def is_built_in(self) -> bool:
        parts = self.models[0].embedders if self.is_for_embedder else [self.models[0].body]
        return all(part.package == OWN_PACKAGE for part in parts)


class Rotation:
    """One dataset's rounds. In each, every component gets one more trial, with its control.

    An embedder meets another body in each round, and in the end every body on every split.

    Args:
        trials_of: A model's trials on the dataset, or none if it cannot run there. It is asked
            only when the model's turn comes.
        goes_last: Whether a cross is worth little to the ranking here. These come last of all.
        added: The models that are there only as controls. They come with their crosses.
    """

    def __init__(
        self,
        dataset: str,
        models: Sequence[Model],
        trials_of: Callable[[str], Sequence[Trial]],
        goes_last: Callable[[Model], bool],
        added: Collection[str] = (),
    ) -> None:
        self._trials_of, self._goes_last, self._added = trials_of, goes_last, added
        self._shift = int(digest(dataset), 16)
        self._dealt: set[tuple[str, int]] = set()
        self._lengths: set[int] = set()
        self._controls = {model.name: model.control for model in models}
        by_embedder, by_body = defaultdict(list), defaultdict(list)
        # Sorted, so that the order of names on the command line changes no shard's share.
        for model in sorted(models, key=lambda each: each.name):
            by_body[model.body.name, model.has_positions and not model.is_stacked].append(model)
            # If its control has positions too, a cross gives its embedder no gain to be ranked by.
            if model.has_positions and not model.body.tags.control_embedder:
                by_embedder[model.embedder_name].append(model)
        turns = [_Turn(x, True) for x in by_embedder.values()]
        turns += [_Turn(x, False) for x in by_body.values()]
        turns.sort(key=lambda turn: turn.is_built_in)
        # So every dataset ranks its embedders before any goes through all the baselines.
        first = sum(turn.is_for_embedder or not turn.is_built_in for turn in turns)
        self._halves = turns[:first], turns[first:]

    def half_rounds(self) -> Iterator[Iterator[Trial]]:
        """Each must be used up before the next is asked for."""
        for allows_last in (False, True):
            idle = 0
            for number in count():
                before, served = len(self._dealt), set[tuple[str, bool]]()
                for turns in self._halves:
                    yield self._take(turns, number, allows_last, served)
                idle = 0 if len(self._dealt) > before else idle + 1
                if idle >= max(self._lengths, default=1):
                    break

    def _take(
        self,
        turns: Sequence[_Turn],
        number: int,
        allows_last: bool,
        served: set[tuple[str, bool]],
    ) -> Iterator[Trial]:
        for place, (models, is_for_embedder) in enumerate(turns):
            if not is_for_embedder and _body_of(models[0]) in served:
                continue
            ready = [x for x in models if allows_last or not self._can_wait(x)]
            lap = number // max(self._lengths, default=1)
            start = (self._shift + place + number + lap) % max(len(ready), 1)
            for model in (*ready[start:], *ready[:start]):
                if trials := self._deal(model.name, number):
                    served.add(_body_of(model))
                    yield from trials
                    break

    def _can_wait(self, model: Model) -> bool:
        return model.name in self._added or (model.has_positions and self._goes_last(model))

    def _deal(self, model: str, number: int) -> list[Trial]:
        """Its trial of this round's split and seed, after its control's, unless that was dealt."""
        if not (trials := self._trials_of(model)):
            return []
        self._lengths.add(len(trials))
        index = number % len(trials)
        if (model, index) in self._dealt:
            return []
        self._dealt.add((model, index))
        control = self._controls.get(model)
        return [*(self._deal(control, index) if control else ()), trials[index]]


def in_turn(rotations: Iterable[Rotation]) -> Iterator[Trial]:
    """Half a round of each dataset, then the next half of each, and so on."""
    remaining: Iterable[Iterator[Iterator[Trial]]] = (each.half_rounds() for each in rotations)
    while True:
        unfinished = []
        for rounds in remaining:
            if (trials := next(rounds, None)) is not None:
                yield from trials
                unfinished.append(rounds)
        if not (remaining := unfinished):
            return


def cheapest_first(datasets: Iterable[Plugin]) -> list[Plugin]:
    """By the size of their files, which is known without loading them. Outside ones lead."""

    def place(dataset: Plugin) -> tuple[bool, int, str]:
        size = 0
        with suppress(Exception):  # Planning reports it.
            size = sum(file.size for file in dataset.target().files())
        return dataset.package == OWN_PACKAGE and dataset.path is None, size, dataset.name

    return sorted(datasets, key=place)


def _body_of(model: Model) -> tuple[str, bool]:
    """A backbone has one turn alone, and one with embedders."""
    return model.body.name, model.has_positions and not model.is_stacked
