"""Sets the best model that sees no edges against the best that does."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean

from gatpos_bench.report.standings import Standings
from gatpos_bench.results.leaderboard import CellResult
from gatpos_bench.results.statistics import Comparison

_WITHOUT_EDGES = ("linear", "mlp", "boosted-trees")


@dataclass(frozen=True)
class WithoutGraph:
    """Each side's best row is chosen by validation score."""

    with_edges: CellResult
    without: CellResult
    gain: Comparison
    """Of the model with edges, on the splits that both have."""
    share: float | None
    """Of that model's lead over a constant, which the other has too. None if there is no lead."""

    @classmethod
    def of(cls, standings: Standings) -> WithoutGraph | None:
        facts, rows = standings.facts, [row for row in standings.measured if not row.not_trained]
        with_edges = next((row for row in rows if not _ignores_edges(row)), None)
        without = next(filter(_ignores_edges, rows), None)
        if not (facts and with_edges and without) or facts.has_constant_features:
            return None
        if not (gain := standings.families.compare(with_edges.cell, without.cell)):
            return None
        scores = [row.by_split("test_score") for row in (with_edges, without)]
        shared = [fmean(scores[0][split]) for split in scores[0].keys() & scores[1].keys()]
        lead = facts.scale.sign * (fmean(shared) - facts.majority_score)
        return cls(with_edges, without, gain, 1 - gain.gain / lead if lead > 0 else None)


def _ignores_edges(row: CellResult) -> bool:
    settings = row.finished[0].settings
    return row.cell.model in _WITHOUT_EDGES and not settings.get("boosted-trees.hops")
