"""Measures the false alarms and the power of the leaderboard's tests, on a folder's records.

Usage: python scripts/measure_tests.py FOLDER

A row that has several seeds is compared with itself under other seeds, so any verdict is a false
alarm. Adding a gain to one side gives the power. Simulations then compare two models that
are equally good. docs/concepts/statistics.md shows the tables.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
from tabulate import tabulate

from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.record import TEST_GROUPS
from gatpos_bench.results.statistics import (
    FEWEST_SEEDS,
    FEWEST_SPLITS,
    SIGNIFICANCE,
    Estimate,
    corrected_t_test,
    fixed_split_test,
    holm,
    mean_of,
)

DRAWS = 500
SAMPLES, FEATURES, SIGNAL = 10_000, 20, 0.15
SPLITS = [(960, 640, 400), (1700, 100, 200), (425, 25, 50)]
"""Training, validation and test items: shared out as in the thesis, and twice as for links."""
PLANTED_GAINS = 1, 2, 4
"""In standard deviations of a score over seeds."""
OVERLAPS: dict[str, Callable[[float, float, float], float]] = {
    "Over splits, as in use": lambda train, val, test: test / train,
    "Over splits, with the milder correction": lambda train, val, test: test / (train + val),
    "Over splits, uncorrected": lambda train, val, test: 0,
}
TEST_SETS = 4000
AT_ONCE = 10
"""The datasets of a mean, and the comparisons of a count."""
SEEDS_ALONE, WITH_ITEMS = "One split, seeds alone", "One split, as in use"
NOISES = {
    "Items alone": (1, 0, 0),
    "Items alone, close models": (0.3, 0, 0),
    "Mostly items": (1, 0.5, 0.02),
    "Mostly seeds": (0.2, 0.5, 0.3),
}
"""The spreads of how an item suits a model, of how it suits one seed, and of a seed's skill."""
COLLAPSE_RATE, COLLAPSE = 0.1, 20
"""How often a run fails, and by how many standard deviations of the others."""


def rows_with_seeds(results: Leaderboard) -> Iterator[tuple[np.ndarray, np.ndarray, DatasetFacts]]:
    """Test scores by split and seed, and by seed and group, in standard deviations over seeds."""
    for cell, result in results.cells.items():
        by_split, facts = result.by_split("test_score"), results.manifest.datasets[cell.dataset]
        seeds = min(map(len, by_split.values()), default=0)
        has_enough = (
            seeds >= 2 * FEWEST_SEEDS
            if facts.has_one_split
            else seeds >= 2 and len(by_split) >= FEWEST_SPLITS
        )
        if result.is_rankable and has_enough:
            scores = np.array([each[:seeds] for each in by_split.values()])
            if np.ptp(scores, axis=1).any():
                spread = np.sqrt(scores.var(axis=1, ddof=1).mean())
                yield scores / spread, scores_without_group(result) / spread, facts


def scores_without_group(result: CellResult) -> np.ndarray:
    """Empty unless each record has them."""
    found = [(r.test_scores_without_group or {}).get(r.metric, ()) for r in result.finished]
    return np.array(found if all(len(scores) == TEST_GROUPS for scores in found) else [])


def gains_over_itself(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws by splits. Each is the difference of two of the split's seeds."""
    order = random.random((DRAWS, *scores.shape)).argsort()
    shuffled = np.take_along_axis(scores[None], order, axis=-1)
    return np.asarray(shuffled[..., 0] - shuffled[..., 1])


def one_split_test(
    scores: np.ndarray, without_group: np.ndarray | None = None, metric: str = ""
) -> Estimate:
    """Both are by row and seed. Without the second, it is Welch's test over seeds alone."""
    gains = np.zeros(TEST_GROUPS)
    if without_group is not None:
        gains = without_group[0].mean(axis=0) - without_group[1].mean(axis=0)
    return fixed_split_test(scores[0].tolist(), scores[1].tolist(), gains.tolist(), metric)


def halves(
    scores: np.ndarray, without_group: np.ndarray | None = None, metric: str = ""
) -> Iterator[Estimate]:
    """Every way to deal the first ten seeds to two rows."""
    seeds = range(2 * FEWEST_SEEDS)
    for chosen in combinations(seeds, FEWEST_SEEDS):
        deal = np.array([chosen, [seed for seed in seeds if seed not in chosen]])
        groups = None if without_group is None else without_group[deal]
        yield one_split_test(scores[deal], groups, metric)


def gains_of_equal_models(sizes: Sequence[int], random: np.random.Generator) -> list[float]:
    """On each split of a new dataset, the gain of one classifier over an equally good one.

    Both go by the nearer class mean, and each has features of its own. A model against itself
    cannot show that a dataset may suit one model by chance, which all its splits then repeat.
    """
    # Two classes lie opposite each other, so each item is mirrored into the first.
    items = SIGNAL + random.standard_normal((2, sum(sizes), FEATURES), dtype=np.float32)
    places = random.random((FEWEST_SPLITS, sum(sizes))).argsort()
    in_training, in_test = places < sizes[0], places >= sizes[0] + sizes[1]
    is_right = in_training.astype(np.float32) @ items @ items.swapaxes(1, 2) > 0
    accuracy = (is_right & in_test).sum(axis=-1) / sizes[2]
    return list(accuracy[0] - accuracy[1])


def rate(estimates: Sequence[Estimate], planted: float = 0) -> str:
    shifted = (each._replace(gain=each.gain + planted) for each in estimates)
    found = (e.p_value < SIGNIFICANCE and (e.gain > 0 or not planted) for e in shifted)
    return f"{fmean(found):.1%}"


def against_itself(results: Leaderboard) -> Iterator[dict[str, str]]:
    random, rows = np.random.default_rng(0), list(rows_with_seeds(results))
    drawn = [(gains_over_itself(s, random).tolist(), f) for s, _, f in rows if not f.has_one_split]
    tests = {
        test: [
            [corrected_t_test(g, overlap(f.train_share, f.val_share, f.test_share)) for g in draws]
            for draws, f in drawn
        ]
        for test, overlap in OVERLAPS.items()
    }
    fixed = [(scores[0], groups, f.metric) for scores, groups, f in rows if f.has_one_split]
    tests[SEEDS_ALONE] = [list(halves(scores)) for scores, _, _ in fixed]
    tests[WITH_ITEMS] = [list(halves(*row)) for row in fixed if row[1].size]
    for test, by_row in tests.items():
        if estimates := [estimate for row in by_row for estimate in row]:
            powers = {f"Power at {gain} s.d.": rate(estimates, gain) for gain in PLANTED_GAINS}
            alarms = {"Cells": str(len(by_row)), "False alarms": rate(estimates)}
            yield {"Test": test, **alarms, **powers}


def between_equal_models() -> Iterator[dict[str, str]]:
    random = np.random.default_rng(0)
    for sizes in SPLITS:
        samples = [gains_of_equal_models(sizes, random) for _ in range(SAMPLES)]
        tests = {
            test: [corrected_t_test(gains, overlap(*sizes)) for gains in samples]
            for test, overlap in OVERLAPS.items()
        }
        in_use = next(iter(tests.values()))
        tens = [in_use[start : start + AT_ONCE] for start in range(0, SAMPLES, AT_ONCE)]
        counts = (min(holm([each.p_value for each in ten])) < SIGNIFICANCE for ten in tens)
        yield {
            "Training / validation / test": " / ".join(map(str, sizes)),
            **{test: rate(estimates) for test, estimates in tests.items()},
            "A mean of ten": rate([mean_of(ten) for ten in tens]),
            "A count of ten": f"{fmean(counts):.1%}",
        }


def qualities(items: int, noise: Sequence[float], random: np.random.Generator) -> np.ndarray:
    """How well two equally good models do on each item of a new test set, by row and seed."""
    shapes = (2, 1, items), (2, FEWEST_SEEDS, items), (2, FEWEST_SEEDS, 1)
    own = sum(spread * random.normal(size=s) for spread, s in zip(noise, shapes, strict=True))
    return np.asarray(random.normal(size=items) + own)


def kept(items: int) -> np.ndarray:
    """Items by test sets: the whole one, and then that without each group."""
    return (np.arange(items)[:, None] % TEST_GROUPS != np.arange(-1, TEST_GROUPS)).astype(float)


def simulated_scores(
    noise: Sequence[float], random: np.random.Generator
) -> Iterator[tuple[str, str, np.ndarray]]:
    """A metric, its test set in words, and its scores by row, seed and group left out."""
    for items in (100, 1000):
        is_right = qualities(items, noise, random) > -1
        yield "accuracy", f"{items:,} items", is_right @ kept(items) / kept(items).sum(axis=0)
    counted = kept(120)
    errors = np.exp(qualities(120, noise, random) / 2)
    yield "rmse", "120 skewed errors", np.sqrt(errors**2 @ counted / counted.sum(axis=0))
    edges, negatives = 2 + qualities(120, noise, random), qualities(120, noise, random)
    ahead = (negatives[..., None, :] > edges[..., None]) @ counted
    by_edge = {
        "roc_auc": 1 - ahead / counted.sum(axis=0),
        "mrr": 1 / (1 + ahead),
        "hits@20": ahead < 20,
    }
    for metric, values in by_edge.items():
        mean = (values * counted).sum(axis=-2) / counted.sum(axis=0)
        yield metric, "120 edges, 120 shared negatives", mean


def on_one_split(samples: int = TEST_SETS) -> Iterator[dict[str, str]]:
    """Each figure is that of the test in use, and in brackets that of seeds alone."""
    random, rows = np.random.default_rng(0), defaultdict[str, dict[str, str]](dict)
    for name, noise in NOISES.items():
        in_use, alone = defaultdict(list), defaultdict(list)
        for _ in range(samples):
            for metric, items, scores in simulated_scores(noise, random):
                case = f"`{metric}`, {items}"
                in_use[case].append(one_split_test(scores[..., 0], scores[..., 1:], metric))
                alone[case].append(one_split_test(scores[..., 0]))
        for case, estimates in in_use.items():
            rows[case][name] = f"{rate(estimates)} ({rate(alone[case])})"
    return ({"Metric and test set": case, **rates} for case, rates in rows.items())


def with_collapses() -> Iterator[dict[str, str]]:
    """The two rows have the same mean over all seeds, and the items add no noise."""
    random = np.random.default_rng(0)
    for name, rates in {"Both rows": (COLLAPSE_RATE,) * 2, "One row": (COLLAPSE_RATE, 0)}.items():
        line, chance = {"Runs collapse in": name}, np.array(rates)[:, None]
        for seeds in (5, 10, 30):
            shape = SAMPLES, 2, seeds
            drawn = random.normal(size=shape) - COLLAPSE * (
                (random.random(shape) < chance) - chance
            )
            line[f"{seeds} seeds"] = rate([one_split_test(scores) for scores in drawn])
        yield line


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    board = Leaderboard.read(Path(sys.argv[1]))
    for table in against_itself(board), between_equal_models(), on_one_split(), with_collapses():
        print(tabulate(list(table), "keys", "github"), end="\n\n")
