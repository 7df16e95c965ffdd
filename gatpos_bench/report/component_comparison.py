"""Whether one embedder or layer is better than another, by the model behind ``components.md``."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from gatpos_bench.report import wording
from gatpos_bench.report.components_page import UNIT
from gatpos_bench.report.table import Table, as_text
from gatpos_bench.results.components import Kind, Ranking
from gatpos_bench.results.statistics import Comparison, Estimate, Test, judge

HEADROOM = "headroom"


def compare_components(rankings: Sequence[Ranking], first: str, second: str) -> list[Comparison]:
    """On each dataset, and then over those of its task. Empty unless a ranking has both."""
    found, weights = [], {first: 1.0, second: -1.0}
    for ranking in (each for each in rankings if each.kind is not Kind.BASELINE):
        fits = {k: x for k, x in ranking.on_datasets.items() if {*weights} <= {*x.components}}
        tests = [_test(ranking, first, second, k, *x.weighted(weights)) for k, x in fits.items()]
        found += judge(tests)
        if len(ranking.counted) > 1 and {*weights} <= {*ranking.overall.components}:
            found += judge([_test(ranking, first, second, None, *ranking.estimate(weights))])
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
    trials = (
        x for name in datasets for x in ranking.evidence[name] if x.component in (first, second)
    )
    splits = len({(each.record.dataset, each.record.split) for each in trials})
    reason = ranking.left_out.get(dataset or "")
    comparison = Comparison(
        first, second, dataset, splits, gain, task=ranking.task, metric=HEADROOM
    )
    notes = "" if estimate else "too few trials", f"in no mean: {reason}" if reason else ""
    return Test(comparison.noting(*notes), estimate)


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
    legend = f"Gains are in {UNIT}. They are means over all partners, as in components.md."
    heading = f"{comparisons[0].model} against {comparisons[0].other}"
    return f"{heading}\n\n{as_text(table)}\n\n{textwrap.fill(legend, 100)}"
