"""Whether one model is better than another, over splits that overlap or on one fixed split."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean, median, variance
from typing import Literal, NamedTuple

from scipy.special import stdtr, stdtrit

from gatpos_bench.results.leaderboard import CellResult
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.record import TEST_GROUPS
from gatpos_bench.results.scale import PERCENT, Scale
from gatpos_bench.results.untrained import NOT_TRAINED

SIGNIFICANCE = 0.05
FEWEST_SPLITS = 10
FEWEST_SEEDS = 5
SEEDS_COVER = "the seeds and the choice of test items, but not the choice of training items"
_EVEN_METRICS = ("accuracy", "roc_auc", "mae", "rmse")
"""All test items have about the same say in these. In MRR, a few top negatives have most of it."""


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    NONE = "no verdict"


class Estimate(NamedTuple):
    """A mean gain whose error follows Student's t."""

    gain: float
    standard_error: float
    degrees_of_freedom: float

    def margin(self) -> float:
        """Half the 95% interval."""
        return float(stdtrit(self.degrees_of_freedom, 1 - SIGNIFICANCE / 2)) * self.standard_error

    @property
    def p_value(self) -> float:
        """Two-sided."""
        if self.standard_error == 0:
            return float(self.gain == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.gain) / self.standard_error))


@dataclass(frozen=True)
class Comparison:
    """The gain of ``model`` over ``other``. Without a verdict there is no test.

    It is in the units of the records, and positive if ``model`` did better.
    """

    model: str
    other: str
    dataset: str | None
    """None for a mean over datasets."""
    splits: int
    """How many the two rows share."""
    gain: float
    low: float | None = None
    high: float | None = None
    """With ``low``, the 95% interval. Larger gains are excluded."""
    p_value: float | None = None
    p_holm: float | None = None
    """Corrected for the task's datasets that both rows have. It has no say in the verdict."""
    detectable: float | None = None
    """The gap that these splits or seeds would have needed to give a verdict."""
    verdict: Verdict = Verdict.NONE
    note: str = ""
    """Why there is no verdict, why a dataset is in no mean, and whether trials are missing."""
    task: str | None = None
    metric: str | None = None
    over: Literal["splits", "seeds"] = "splits"
    """Seeds if the dataset has one fixed split."""
    scale: Scale = PERCENT
    wins: int = 0
    """The splits on which ``model`` did better. Over seeds, the pairs of a seed of each row."""
    out_of: int = 0
    not_trained: bool = False
    """Whether either row was not."""

    @property
    def is_tested_over_seeds(self) -> bool:
        return self.over == "seeds" and self.verdict is not Verdict.NONE

    @property
    def covers(self) -> str:
        """The limit of a verdict on one split, which must go wherever the verdict does."""
        return SEEDS_COVER if self.is_tested_over_seeds else ""

    @property
    def is_clear(self) -> bool:
        return self.verdict in (Verdict.BETTER, Verdict.WORSE)

    def noting(self, *notes: str) -> Comparison:
        parts = dict.fromkeys([*self.note.split("; "), *notes])
        return replace(self, note="; ".join(filter(None, parts)))

    def tested(self, estimate: Estimate, p_holm: float) -> Comparison:
        margin = estimate.margin()
        direction = Verdict.BETTER if estimate.gain > 0 else Verdict.WORSE
        return replace(
            self,
            low=estimate.gain - margin,
            high=estimate.gain + margin,
            p_value=estimate.p_value,
            p_holm=p_holm,
            detectable=margin,
            verdict=direction if abs(estimate.gain) > margin else Verdict.UNCLEAR,
        )


class Test(NamedTuple):
    comparison: Comparison
    estimate: Estimate | None
    """None if the comparison may not be tested."""


def corrected_t_test(gains: Sequence[float], test_to_train: float) -> Estimate:
    r"""The corrected resampled t-test of Nadeau and Bengio (2003), on one gain a split.

    Splits share nodes, so the variance of the mean of :math:`J` gains is taken as
    :math:`(1/J + n_\mathrm{test}/n_\mathrm{train})\, s^2` and not as :math:`s^2/J`.
    """
    error = math.sqrt((1 / len(gains) + test_to_train) * variance(gains))
    return Estimate(fmean(gains), error, len(gains) - 1)


def fixed_split_test(
    ours: Sequence[float],
    theirs: Sequence[float],
    gains_without_group: Sequence[float],
    metric: str,
) -> Estimate:
    """A t-test on one score a seed, whose error counts the choice of test items too.

    The seeds are unpaired, as in Welch's test, since two models make different use of one seed.
    The items are paired: theirs is the jackknife's variance of the gain with each group left out.
    That is too small when the test set happens to lack the few items that would sway the gain, so
    it is widened until ``scripts/measure_tests.py`` finds at most 5% of false alarms.
    """
    first, second = (corrected_t_test(scores, test_to_train=0) for scores in (ours, theirs))
    groups, widening = len(gains_without_group), widening_for(metric)
    items_error = (groups - 1) * math.sqrt(widening * variance(gains_without_group) / groups)
    items = Estimate(0, items_error, groups - 1)
    return sum_of([first, second._replace(gain=-second.gain), items])


def widening_for(metric: str) -> float:
    """Of the jackknife's variance."""
    return 1.25 if metric in _EVEN_METRICS else 2


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    total, count = sum_of(estimates), len(estimates)
    return Estimate(total.gain / count, total.standard_error / count, total.degrees_of_freedom)


def sum_of(estimates: Sequence[Estimate]) -> Estimate:
    """Of independent estimates, with Welch and Satterthwaite's degrees of freedom."""
    total = sum(each.standard_error**2 for each in estimates)
    spread = sum(each.standard_error**4 / each.degrees_of_freedom for each in estimates)
    freedom = total**2 / spread if spread else estimates[0].degrees_of_freedom
    return Estimate(math.fsum(each.gain for each in estimates), math.sqrt(total), freedom)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values of one family of tests under Holm's correction, in the order given."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, largest)
    return adjusted


def beyond_chance(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """For a claim that sums these up: the ones that stay clear under Holm's correction for all."""
    tested = [each for each in comparisons if each.p_value is not None]
    adjusted = holm([each.p_value or 0 for each in tested])
    return [each for each, p in zip(tested, adjusted, strict=True) if p < SIGNIFICANCE]


def compare_cells(first: CellResult, second: CellResult, facts: DatasetFacts | None) -> Test | None:
    """The gain on shared splits, as yet without a verdict; None if no split is shared."""
    ours, theirs, pair, scale = _merits(first), _merits(second), (first, second), first.scale
    # Rounding keeps the last bits of a subtraction from passing for a steady difference.
    gains = [scale.denoised(fmean(ours[s]) - fmean(theirs[s])) for s in ours if s in theirs]
    if not gains or _measured(first) != _measured(second):
        return None
    notes = [f"{c.cell.row}: {'; '.join(c.caveats())}" for c in pair if c.caveats()]
    over_seeds = facts is not None and facts.has_one_split
    seeds = [[*map(scale.denoised, row[min(row)])] for row in (ours, theirs)]
    obstacles = [
        _obstacle_on_one_split(pair) if over_seeds else _obstacle_to_splits(gains),
        "smoke test" if first.cell.is_quick or second.cell.is_quick else "",
        *(f"{each.cell.row}: {NOT_TRAINED}" for each in pair if each.not_trained),
    ]
    wins, out_of = _wins(*seeds) if over_seeds else _wins(gains, [0])
    comparison = Comparison(
        str(first.cell.row),
        str(second.cell.row),
        first.cell.dataset,
        len(gains),
        fmean(gains),
        note="; ".join(filter(None, [*obstacles, *notes])),
        task=facts.task if facts else None,
        metric=first.finished[0].metric,
        over="seeds" if over_seeds else "splits",
        scale=scale,
        wins=wins,
        out_of=out_of,
        not_trained=any(each.not_trained for each in pair),
    )
    if any(obstacles) or facts is None or first.is_stale or second.is_stale:
        return Test(comparison, None)
    if over_seeds:
        own, rival = (map(fmean, zip(*_scores_without_group(c), strict=True)) for c in pair)
        by_group = [scale.denoised(scale.sign * (a - b)) for a, b in zip(own, rival, strict=True)]
        metric = first.finished[0].metric
        return Test(comparison, fixed_split_test(seeds[0], seeds[1], by_group, metric))
    return Test(comparison, corrected_t_test(gains, facts.test_share / facts.train_share))


def _wins(ours: Sequence[float], theirs: Sequence[float]) -> tuple[int, int]:
    """The pairs in which ours is the higher, and all pairs."""
    theirs = sorted(theirs)
    return sum(bisect_left(theirs, score) for score in ours), len(ours) * len(theirs)


def _merits(result: CellResult) -> dict[int, list[float]]:
    """Each split's test scores, signed so that more is better."""
    by_split = result.by_split("test_score").items()
    return {split: [result.scale.sign * score for score in scores] for split, scores in by_split}


def _measured(result: CellResult) -> tuple[str, str]:
    return result.finished[0].data_hash, result.finished[0].metric


def _obstacle_to_splits(gains: Sequence[float]) -> str:
    return f"fewer than {FEWEST_SPLITS} splits" if len(gains) < FEWEST_SPLITS else ""


def _obstacle_on_one_split(pair: Sequence[CellResult]) -> str:
    if any(len(result.finished) < FEWEST_SEEDS for result in pair):
        return f"fewer than {FEWEST_SEEDS} seeds"
    for result in pair:
        if sum(r.test_scores_without_group is not None for r in result.finished) < FEWEST_SEEDS:
            return "records of an earlier release, which `run` repeats"
    if any(len(_scores_without_group(result)) < FEWEST_SEEDS for result in pair):
        return "too few test items"
    return ""


def _scores_without_group(result: CellResult) -> list[Sequence[float]]:
    """Of each trial that has them for all groups."""
    found = ((r.test_scores_without_group or {}).get(r.metric, ()) for r in result.finished)
    return [scores for scores in found if len(scores) == TEST_GROUPS]


def judge(family: Sequence[Test]) -> list[Comparison]:
    """Give each comparison that has an estimate its verdict, and its corrected p-value."""
    adjusted = iter(holm([estimate.p_value for _, estimate in family if estimate]))
    return [each.tested(found, next(adjusted)) if found else each for each, found in family]


def detectable_gap(tested: Iterable[Comparison]) -> float:
    """The smallest gap that a typical one of these tests could have called clear."""
    return median(each.detectable for each in tested if each.detectable is not None)
