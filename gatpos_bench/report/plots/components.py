"""The plot of a task's embedders, in the order of their gains."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from gatpos_bench.report.plots.plot import Plot
from gatpos_bench.results.components import Ranking
from gatpos_bench.results.scale import PERCENT
from gatpos_bench.results.store import file_stem


class Bar(NamedTuple):
    component: str
    effect: float
    ends: tuple[float, ...]
    """Of its interval, if it has one."""


@dataclass(frozen=True)
class ComponentPlot(Plot):
    KIND = "components"
    EXPLANATION = (
        "Each mark is an embedder's mean gain over the control, with its 95% interval, from a "
        "mixed model. The headroom is the distance from a constant prediction to a perfect one"
    )

    bars: list[Bar]

    @classmethod
    def of(cls, ranking: Ranking) -> ComponentPlot:
        def shown(share: float) -> float:
            return PERCENT.shown(share, brief=True) + 0

        bars = [
            Bar(
                x.component, shown(x.effect), tuple(shown(end) for end in x[2:4] if end is not None)
            )
            for x in ranking.standings
        ]
        name = file_stem(f"{cls.KIND}-{ranking.task}")
        return cls(name, f"{ranking.title}: what each embedder gains", bars)
