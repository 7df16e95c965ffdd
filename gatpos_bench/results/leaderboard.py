"""Decides which records speak for each cell, and sums them up."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal, NamedTuple

from gatpos_bench.results.cards import StoredCard, read_cards
from gatpos_bench.results.manifest import DatasetFacts, Manifest, PlannedCell, read_manifest
from gatpos_bench.results.profiles import Profile, read_profiles
from gatpos_bench.results.record import Cell, Record, Status
from gatpos_bench.results.scale import PERCENT, Scale, usual_scale
from gatpos_bench.results.search import Search
from gatpos_bench.results.staleness import Judge
from gatpos_bench.results.store import read_records
from gatpos_bench.results.untrained import why_not_trained


class Score(NamedTuple):
    """A mean and a sample standard deviation, in the units of the records."""

    mean: float
    std: float | None
    over: Literal["splits", "seeds"]


@dataclass(frozen=True)
class CellResult:
    """At most one record for each split and seed, all of the same code, data and settings.

    Settings differ only between splits that were tuned one by one.
    """

    cell: Cell
    records: list[Record]
    expected: int
    is_stale: bool = False
    search: Search | None = None
    control: Cell | None = None
    scale: Scale = PERCENT
    first_splits: int | None = None
    """If only so many were asked for. Its mean is then comparable only with others of as many."""
    preset_search: str = ""
    not_trained: str = ""
    """Why it does not count as trained. It then gets no verdict."""

    @cached_property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.status is Status.OK]

    @cached_property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.status is not Status.OK]

    @cached_property
    def is_rankable(self) -> bool:
        """Complete, current, and more than a smoke test. See also ``first_splits``."""
        return not (self.caveats() or self.cell.is_quick)

    @property
    def scope(self) -> str:
        """Which splits it has, in words, unless it is to have all."""
        if self.first_splits is None or self.caveats():
            return ""
        return "first split" if self.first_splits == 1 else f"first {self.first_splits} splits"

    @property
    def settings(self) -> dict[str, Any]:
        """Those of its first trial, if it has one."""
        return self.records[0].settings if self.records else {}

    def ran_with(self, key: str, value: Any) -> bool:
        return self.cell.row.ran_with(key, value, [record.settings for record in self.records])

    def by_split(self, field: str) -> dict[int, list[float]]:
        """For each split, the values of its finished seeds."""
        if field not in self._values:
            self._values[field] = self._by_split(attrgetter(field))
        return self._values[field]

    def score(self, field: str) -> Score | None:
        """Seeds are averaged within a split first. With one split, the spread is over seeds."""
        if field not in self._scores:
            self._scores[field] = _summed_up(self.by_split(field))
        return self._scores[field]

    def other_test_score(self, metric: str) -> Score | None:
        """None unless each finished trial has it, so that all of a row's means are of the same."""
        if any(metric not in record.other_test_scores for record in self.finished):
            return None
        return _summed_up(self._by_split(lambda record: record.other_test_scores[metric]))

    def caveats(self) -> list[str]:
        """What a reader must know before using this cell's mean."""
        if not self.records:
            return ["not run"]
        caveats = ["stale"] if self.is_stale else []
        if 0 < len(self.finished) < self.expected:
            caveats.append(f"incomplete: {len(self.finished)} of {self.expected}")
        statuses = [record.status for record in self.failed]
        caveats += (f"{statuses.count(each)} failed: {each}" for each in sorted(set(statuses)))
        return caveats

    @cached_property
    def _scores(self) -> dict[str, Score | None]:
        """The pages ask for each many times."""
        return {}

    @cached_property
    def _values(self) -> dict[str, dict[int, list[float]]]:
        return {}

    def _by_split(self, value_of: Callable[[Record], float]) -> dict[int, list[float]]:
        values = defaultdict(list)
        for record in self.finished:
            values[record.split].append(value_of(record))
        return dict(values)


@dataclass(frozen=True)
class Leaderboard:
    manifest: Manifest
    cells: dict[Cell, CellResult]
    profiles: Sequence[Profile] = ()
    cards: Sequence[StoredCard] = ()

    @classmethod
    def read(cls, out: Path, records: Sequence[Record] = ()) -> Leaderboard:
        """``records`` are all of the folder's, if the caller has read them already."""
        results = cls.collect(read_manifest(out), records or read_records(out))
        return replace(results, profiles=read_profiles(out), cards=read_cards(out))

    @classmethod
    def collect(cls, manifest: Manifest, records: Iterable[Record]) -> Leaderboard:
        judge = Judge(manifest)
        by_cell: dict[Cell, list[Record]] = {cell: [] for cell in judge.plans}
        for record in records:
            by_cell.setdefault(record.cell, []).append(record)
        results = (_resolve(cell, own, judge) for cell, own in by_cell.items())
        return cls(manifest, {result.cell: result for result in in_order(results)})

    @property
    def datasets(self) -> list[str]:
        return sorted({cell.dataset for cell in self.cells} | set(self.manifest.datasets))

    @property
    def current_cards(self) -> dict[str, StoredCard]:
        """By embedder."""
        today, ledger = self.manifest.code_versions, self.manifest.ledger
        return {
            each.card.embedder: each
            for each in self.cards
            if today.get(each.model)
            in {each.code_version, *ledger.equivalents(each.model, each.code_version, None)}
        }

    def aliases_of(self, model: str) -> str:
        return ", ".join(sorted(a for a, name in self.manifest.aliases.items() if name == model))

    def name_of(self, cell: Cell) -> str:
        """What a suite's variants call it, if anything."""
        return ", ".join(each.name for each in self.manifest.names if each.cell == cell)

    def on(self, dataset: str) -> list[CellResult]:
        return [result for cell, result in self.cells.items() if cell.dataset == dataset]

    def only(self, datasets: Iterable[str]) -> Leaderboard:
        return self.without(set(self.datasets).difference(datasets))

    def without(self, datasets: Collection[str]) -> Leaderboard:
        """Its cells, facts and published figures on all other datasets."""
        kept = {
            "datasets": {k: v for k, v in self.manifest.datasets.items() if k not in datasets},
            "published": [each for each in self.manifest.published if each.dataset not in datasets],
        }
        cells = {cell: each for cell, each in self.cells.items() if cell.dataset not in datasets}
        return Leaderboard(self.manifest.model_copy(update=kept), cells)


def in_order(results: Iterable[CellResult]) -> list[CellResult]:
    by_cell = {result.cell: result for result in results}
    return [by_cell[cell] for cell in by_settings({c: r.settings for c, r in by_cell.items()})]


def by_settings(settings: Mapping[Cell, Mapping[str, Any]]) -> list[Cell]:
    """The order of unranked cells: by model, and then by the settings in which its rows differ.

    A label leaves out a value that is the standard, so that is taken from the cell's ``settings``.
    """
    swept: dict[str, set[str]] = defaultdict(set)
    for cell in settings:
        swept[cell.model].update(key for key, value in cell.row.terms.items() if _is_number(value))

    def place(cell: Cell) -> tuple[object, ...]:
        terms = cell.row.terms
        values = {**{key.lower(): value for key, value in settings[cell].items()}, **terms}
        others = [(key, str(value)) for key, value in terms.items() if not _is_number(value)]
        numbers = (values.get(key) for key in sorted(swept[cell.model]))
        return cell.model, others, [[each] if _is_number(each) else [] for each in numbers], cell

    return sorted(settings, key=place)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def other_metrics(cells: Iterable[CellResult]) -> list[str]:
    """The names in their ``other_test_scores``, with ``hits@20`` sorted before ``hits@100``."""
    names = {name for cell in cells for each in cell.finished for name in each.other_test_scores}
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(9), name), name))


def _summed_up(by_split: dict[int, list[float]]) -> Score | None:
    if not by_split:
        return None
    over_splits = len(by_split) > 1
    values = [*map(fmean, by_split.values())] if over_splits else next(iter(by_split.values()))
    spread = stdev(values) if len(values) > 1 else None
    return Score(fmean(values), spread, "splits" if over_splits else "seeds")


def _resolve(cell: Cell, records: list[Record], judge: Judge) -> CellResult:
    manifest, planned = judge.manifest, judge.plans.get(cell)
    # The order is total, so that the order of lines and files changes no page.
    records = sorted(records, key=_recency)
    usable = list(filter(judge.is_current, records))
    is_stale = bool(records) and not usable
    if is_stale:
        latest = _conditions(records[-1], planned)
        usable = [record for record in records if _conditions(record, planned) == latest]
    newest = {(record.split, record.seed): record for record in usable}
    # What was planned, or without a plan what was run; and any trial beyond that.
    splits = planned.splits if planned else max(split for split, _ in newest) + 1
    first_splits = manifest.first_splits(planned) if planned else None
    if first_splits and any(split >= first_splits for split, _ in newest):
        splits, first_splits = manifest.datasets[cell.dataset].splits, None
    seeds = planned.seeds if planned else max(seed for _, seed in newest) + 1
    expected = splits * seeds + sum(split >= splits or seed >= seeds for split, seed in newest)
    search = planned.search if planned and all(map(planned.made, usable[-1:])) else None
    control = planned.control_cell if planned else None
    shown = [newest[trial] for trial in sorted(newest)]
    scale = _scale(manifest.datasets.get(cell.dataset), shown[-1] if is_stale else None)
    preset = planned.preset_search if planned else ""
    result = CellResult(
        cell, shown, expected, is_stale, search, control, scale, first_splits, preset
    )
    if is_stale or cell.is_quick or not result.finished:
        return result
    reason = why_not_trained(result.finished, manifest.datasets[cell.dataset], control is not None)
    return replace(result, not_trained=reason)


def _scale(facts: DatasetFacts | None, stale: Record | None) -> Scale:
    """A stale record may be of another metric than its dataset has today."""
    if stale and not (facts and facts.metric == stale.metric):
        return usual_scale(stale.metric)
    return facts.scale if facts else PERCENT


def _recency(record: Record) -> tuple[object, ...]:
    """A finished trial is never repeated, so a failure beside it does not outrank it."""
    return (
        record.status is Status.OK,
        record.finished_at,
        record.key,
        record.code_version,
        record.val_loss or 0,
        record.seconds or 0,
    )


def _conditions(record: Record, planned: PlannedCell | None) -> tuple[object, ...]:
    # The planned settings count as one, though they may have been tuned split by split.
    settings = None if planned and planned.made(record) else record.settings
    return record.code_version, record.metric_version, record.data_hash, settings
