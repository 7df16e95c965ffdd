"""Whether what a report card measures goes with what an embedder gains."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from gatpos_bench.results.cards import ReportCard
from gatpos_bench.results.components import Kind, Ranking
from gatpos_bench.results.statistics import SIGNIFICANCE, Estimate, holm

FEWEST_EMBEDDERS = 10


class Correlation(NamedTuple):
    """Spearman's, over the embedders of one task."""

    title: str
    """The task's."""
    measure: str
    value: float
    embedders: int
    is_clear: bool = False
    """Under Holm's correction for all tasks and measures."""

    @property
    def p_value(self) -> float:
        freedom = self.embedders - 2
        return Estimate(self.value, math.sqrt(max(0, 1 - self.value**2) / freedom), freedom).p_value


def correlations(rankings: Iterable[Ranking], cards: Mapping[str, ReportCard]) -> list[Correlation]:
    found = [x for each in rankings if each.kind is Kind.EMBEDDER for x in _on_task(each, cards)]
    adjusted = holm([each.p_value for each in found])
    return [x._replace(is_clear=p < SIGNIFICANCE) for x, p in zip(found, adjusted, strict=True)]


def _on_task(ranking: Ranking, cards: Mapping[str, ReportCard]) -> Iterator[Correlation]:
    gains = pd.Series({each.component: each.effect for each in ranking.standings})
    measures = pd.DataFrame({name: cards[name].measures for name in gains.index if name in cards})
    for measure, values in measures.iterrows():
        # The last bits of two equal figures must not order them.
        ranks = pd.concat([values, gains], axis=1).dropna().round(9).rank()
        if len(ranks) >= FEWEST_EMBEDDERS and ranks.nunique().min() > 1:
            value = float(ranks.corr().to_numpy()[0, 1])
            yield Correlation(ranking.title, str(measure), value, len(ranks))
