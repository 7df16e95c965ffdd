"""Whether one embedder or layer is better than another, by the model behind ``components.md``."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import replace

from gatpos_bench.report import wording
from gatpos_bench.report.components_page import UNIT
from gatpos_bench.report.table import Table, as_text
from gatpos_bench.results.components import Kind, Ranking
from gatpos_bench.results.record import Record
from gatpos_bench.results.statistics import (
    FEWEST_SEEDS,
    FEWEST_SPLITS,
    Comparison,
    Estimate,
    Test,
    judge,
)

HEADROOM = "headroom"


def compare_components(rankings: Sequence[Ranking], first: str, second: str) -> list[Comparison]:
    """On each dataset that has both, and then over those of a task."""
    found, weights = [], {first: 1.0, second: -1.0}
    for ranking in (each for each in rankings if each.kind is not Kind.BASELINE):
        fits = {k: x for k, x in ranking.on_datasets.items() if {*weights} <= {*x.components}}
        tests = [_test(ranking, first, second, k, *x.weighted(weights)) for k, x in fits.items()]
        found += judge(tests)
        shared = replace(ranking, evidence={k: ranking.evidence[k] for k in fits})
        if len(shared.counted) > 1:
            found += judge([_test(shared, first, second, None, *shared.estimate(weights))])
    return found


def _test(
    ranking: Ranking,
    first: str,
    second: str,
    dataset: str | None,
    gain: float,
    estimate: Estimate | None,
) -> Test:
    datasets = [dataset] if dataset else ranking.counted
    trials = [x for name in datasets for x in ranking.evidence[name]]
    own = [[x.record for x in trials if x.component == name] for name in (first, second)]
    splits = min(len({(each.dataset, each.split) for each in records}) for records in own)
    if not all(_are_enough(ranking, records) for records in own):
        estimate = None
    reason = ranking.left_out.get(dataset or "")
    comparison = Comparison(
        first, second, dataset, splits, gain, task=ranking.task, metric=HEADROOM
    )
    notes = "" if estimate else "too few trials", f"in no mean: {reason}" if reason else ""
    return Test(comparison.noting(*notes), estimate)


def _are_enough(ranking: Ranking, records: Sequence[Record]) -> bool:
    """A verdict needs as many splits or seeds as one on two rows does, over all the datasets."""
    seeds = {(x.dataset, x.seed) for x in records if ranking.facts[x.dataset].has_one_split}
    splits = {(x.dataset, x.split) for x in records if not ranking.facts[x.dataset].has_one_split}
    return len(seeds) / FEWEST_SEEDS + len(splits) / FEWEST_SPLITS >= 1


def in_words(comparisons: Sequence[Comparison]) -> str:
    table = Table.of(
        {
            "Task": each.task,
            "Dataset": each.dataset or "mean over datasets",
            "Gain": wording.gain(each),
            "95% interval": wording.interval(each),
            "Verdict": each.verdict,
            "Note": each.note,
        }
        for each in comparisons
    )
    legend = f"Gains are in {UNIT}. They come from the model behind components.md."
    heading = f"{comparisons[0].model} against {comparisons[0].other}"
    return f"{heading}\n\n{as_text(table)}\n\n{textwrap.fill(legend, 100)}"
