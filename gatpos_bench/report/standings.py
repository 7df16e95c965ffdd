"""What can be said of one dataset, and of several: best rows, and the gains of crosses."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Literal

from gatpos_bench.report import wording
from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.record import Cell
from gatpos_bench.results.scale import PERCENT, Scale
from gatpos_bench.results.statistics import Comparison, Verdict, beyond_chance

WIDEST_BLIND_SHARE = 0.2
"""Of the best row's lead over the constant predictor. A test that cannot detect a gap of this size
says too little for a row to be called level with the best."""


@dataclass(frozen=True)
class Standings:
    dataset: str
    facts: DatasetFacts | None
    ranking: list[CellResult]
    """By score among rows of the same splits. Those that cannot be ranked are last,
    and those that were not trained are the last of their splits."""
    leaders: list[CellResult]
    """The best of each group of rows that have the same splits, from the most splits down."""
    against_best: dict[Cell, Comparison]
    """Of each row against the best of its group."""
    gains: dict[Cell, Comparison]
    """Of each cross over its control, in the order of the ranking."""
    families: Families

    @classmethod
    def of(
        cls,
        results: Leaderboard,
        dataset: str,
        families: Families | None = None,
        by: Literal["val_score", "test_score"] = "val_score",
    ) -> Standings:
        """``families`` are those of the whole folder, if ``results`` is a part of it."""
        facts, families = results.manifest.datasets.get(dataset), families or Families(results)
        ranking = sorted(results.on(dataset), key=lambda result: _place(result, by))
        contenders = (result for result in ranking if result.is_rankable)
        groups = [list(equals) for _, equals in groupby(contenders, attrgetter("first_splits"))]
        rivals = ((result.cell, group[0].cell) for group in groups for result in group[1:])
        crosses = (
            (result.cell, result.control)
            for result in ranking
            if result.control and not result.cell.is_quick
        )
        leaders = [group[0] for group in groups if group[1:] and not group[0].not_trained]
        tests = compared(rivals, families), compared(crosses, families)
        return cls(dataset, facts, ranking, leaders, *tests, families)

    @property
    def best(self) -> CellResult | None:
        return self.leaders[0] if self.leaders else None

    @property
    def measured(self) -> list[CellResult]:
        """The rows with current scores that are more than a smoke test, from the best down."""
        rows = self.ranking
        return [row for row in rows if row.finished and not (row.is_stale or row.cell.is_quick)]

    def is_best(self, result: CellResult) -> bool:
        return any(result is leader for leader in self.leaders)

    @property
    def scale(self) -> Scale:
        if self.facts:
            return self.facts.scale
        return self.ranking[0].scale if self.ranking else PERCENT

    @property
    def unit_of_gains(self) -> str:
        """To follow a figure."""
        if self.facts is None or self.scale.bounded:
            return "points"
        return f"in {wording.metric_name(self.facts.metric)}"

    def amounts(self, gains: Sequence[float]) -> str:
        low, high = (self.scale.text(pick(gains), brief=True) for pick in (min, max))
        return f"{wording.span(low, high)} {self.unit_of_gains}"

    @property
    def homophily(self) -> float | None:
        return self.facts.homophily if self.facts else None

    @property
    def has_one_split(self) -> bool:
        return self.facts is not None and self.facts.has_one_split

    @property
    def has_many_duplicates(self) -> bool:
        return self.facts is not None and self.facts.has_many_duplicates

    @property
    def tested_gains(self) -> list[Comparison]:
        """The first is that of the cross with the best validation score."""
        return [gain for gain in self.gains.values() if gain.verdict is not Verdict.NONE]

    def gains_judged(self, verdict: Verdict) -> list[Comparison]:
        return [gain for gain in self.gains.values() if gain.verdict is verdict]

    @property
    def excluded_gain(self) -> float:
        """No tested cross's interval reaches above this."""
        return max(0, *(gain.high or 0 for gain in self.tested_gains))

    def is_level_with_best(self, result: CellResult) -> bool:
        """Whether the row was not found worse than the best, by a test that could have."""
        comparison = self.against_best.get(result.cell)
        if comparison is None or self.is_too_weak(comparison):
            return False
        return comparison.verdict in (Verdict.UNCLEAR, Verdict.BETTER)

    def is_too_weak(self, against_best: Comparison) -> bool:
        """Whether it found no difference, and would have missed a wide one."""
        if against_best.verdict is not Verdict.UNCLEAR or self.facts is None:
            return False
        best = next(each for each in self.leaders if str(each.cell.row) == against_best.other)
        score = best.score("test_score")
        lead = self.scale.sign * (score.mean - self.facts.majority_score) if score else 0
        return (against_best.detectable or 0) > WIDEST_BLIND_SHARE * max(lead, 0)


class Tally:
    """The gains that one claim sums up, with Holm's correction for all that were tested."""

    def __init__(self, everywhere: Sequence[Standings]) -> None:
        self.tested = [standings for standings in everywhere if standings.tested_gains]
        self.gains = [gain for standings in self.tested for gain in standings.tested_gains]
        self.untrained = sum(g.not_trained for each in everywhere for g in each.gains.values())
        self._sure = set(beyond_chance(self.gains))

    def sure(self, standings: Standings, verdict: Verdict) -> list[Comparison]:
        return [gain for gain in standings.gains_judged(verdict) if gain in self._sure]

    @property
    def correction(self) -> str:
        return f"Holm's correction for {wording.count(len(self.gains), 'comparison')}"


@dataclass(frozen=True)
class TaskSection:
    title: str
    results: Leaderboard
    """Without the datasets of other tasks."""
    everywhere: list[Standings]


def all_standings(results: Leaderboard, families: Families | None = None) -> list[Standings]:
    """From the most homophilous dataset to the least."""
    families = families or Families(results)
    everywhere = (Standings.of(results, dataset, families) for dataset in results.datasets)
    return sorted(everywhere, key=lambda each: -(each.homophily or 0))


def by_task(results: Leaderboard, everywhere: Sequence[Standings]) -> list[TaskSection]:
    """Datasets that the manifest does not describe come last, in a section of their own."""
    groups = defaultdict(list)
    for standings in everywhere:
        facts = standings.facts
        groups[facts is None, facts.task_order if facts else ""].append(standings)
    sections = []
    for _, group in sorted(groups.items()):
        others = {each.dataset for each in everywhere} - {each.dataset for each in group}
        title = group[0].facts.task_title if group[0].facts else "Task not recorded"
        sections.append(TaskSection(title, results.without(others), group))
    return sections


def excluded_gains(tested: Sequence[Standings]) -> str:
    """To follow "gains above". Points share a range, and each error has units of its own.

    That all gains lie below the highest end of their intervals needs no correction.
    """
    bounded = [standings for standings in tested if standings.scale.bounded]
    parts = [bounded[0].amounts([each.excluded_gain for each in bounded])] if bounded else []
    for standings in tested:
        if not standings.scale.bounded:
            amount = standings.amounts([standings.excluded_gain])
            parts.append(amount if len(tested) == 1 else f"{amount} on {standings.dataset}")
    return ", or ".join(parts)


def full_of_duplicates(everywhere: Iterable[Standings]) -> dict[str, list[str]]:
    """Those datasets, by what their items are called."""
    found = defaultdict(list)
    for each in everywhere:
        if each.facts and each.has_many_duplicates:
            found[wording.plural(each.facts.unit)].append(each.dataset)
    return found


def _place(result: CellResult, by: str) -> tuple[bool, bool, float, bool, float]:
    score = result.score(by)
    merit = result.scale.sign * score.mean if score else 0
    splits = result.first_splits or math.inf
    return score is None, not result.is_rankable, -splits, bool(result.not_trained), -merit


def compared(pairs: Iterable[tuple[Cell, Cell]], families: Families) -> dict[Cell, Comparison]:
    """By the first of each pair."""
    return {first: found for first, other in pairs if (found := families.compare(first, other))}
