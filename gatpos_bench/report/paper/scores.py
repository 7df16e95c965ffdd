"""One column of a paper's table: its scores, its best row, and its tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gatpos_bench.report.paper.protocol import trials_of
from gatpos_bench.report.paper.selection import Source
from gatpos_bench.report.standings import Standings, compared
from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.record import Cell
from gatpos_bench.results.scale import PERCENT, Scale, usual_scale
from gatpos_bench.results.selection import RowCells
from gatpos_bench.results.statistics import Comparison, Verdict


@dataclass(frozen=True)
class Scores:
    source: Source
    rows: Sequence[RowCells]
    dataset: str
    title: str
    other_metric: str | None
    """None for the dataset's own."""
    against: RowCells | str | None
    """A row; ``CONTROL``; or None for the best row."""

    @property
    def facts(self) -> DatasetFacts | None:
        return self.source.results.manifest.datasets.get(self.dataset)

    @property
    def metric(self) -> str:
        return self.other_metric or (self.facts.metric if self.facts else "")

    @property
    def scale(self) -> Scale:
        if self.other_metric:
            return usual_scale(self.other_metric)
        return self.facts.scale if self.facts else PERCENT

    def gap(self, row: RowCells) -> str:
        cell = row.cells.get(self.dataset)
        return self.source.gap(cell) or ("" if cell in self.results else "not recorded")

    @cached_property
    def results(self) -> dict[Cell, CellResult]:
        """Of the rows that have a score here, whose test scores are in the column's metric."""
        found = (self._in_metric(row.cells.get(self.dataset)) for row in self.rows)
        return {result.cell: result for result in found if result}

    @cached_property
    def standings(self) -> Standings:
        """Of the table's rows. Their order has no say, so a tie does not go to its author."""
        board = self.source.results
        shown = {cell: self.results[cell] for cell in board.cells if cell in self.results}
        families = Families(board, self._in_metric) if self.other_metric else self.source.families
        return Standings.of(
            Leaderboard(board.manifest, shown), self.dataset, families, "test_score"
        )

    @cached_property
    def leaders(self) -> dict[int | None, Cell]:
        """By their splits."""
        return {leader.first_splits: leader.cell for leader in self.standings.leaders}

    @cached_property
    def tests(self) -> dict[Cell, Comparison]:
        """Those that have a verdict."""
        pairs = (
            (result.cell, rival.cell)
            for result in self.results.values()
            if (rival := self._in_metric(self.rival_of(result)))
        )
        tests = compared(pairs, self.standings.families)
        return {cell: test for cell, test in tests.items() if test.verdict is not Verdict.NONE}

    @cached_property
    def usual_trials(self) -> str:
        counts = Counter(trials_of(result, self.facts) for result in self.results.values())
        return max(counts, key=counts.__getitem__, default="")

    def rival_of(self, result: CellResult) -> Cell | None:
        if isinstance(self.against, RowCells):
            rival = self.against.cells.get(self.dataset)
        else:
            rival = result.control if self.against else self.leaders.get(result.first_splits)
        return None if rival == result.cell else rival

    def is_bold(self, result: CellResult) -> bool:
        """Whether it has the best test score, or was not found worse by a test that could have."""
        test = self.standings.against_best.get(result.cell)
        if test is None or test.not_trained:
            return result.cell in self.leaders.values()
        return test.gain == 0 or (test.verdict is Verdict.UNCLEAR and not self.is_too_weak(result))

    def is_too_weak(self, result: CellResult) -> bool:
        """Only the dataset's own metric has a constant predictor's score to measure that by."""
        test = self.standings.against_best.get(result.cell)
        return bool(test and not self.other_metric and self.standings.is_too_weak(test))

    def lacks_test(self, result: CellResult) -> bool:
        """Whether a reader would take it for tested, though it was not."""
        if isinstance(self.against, RowCells):
            is_exempt = result.cell == self.against.cells.get(self.dataset)
        elif self.against:
            is_exempt = result.control is None
        else:
            is_exempt = result.cell in self.leaders.values()
        return not is_exempt and result.cell not in self.tests

    def _in_metric(self, cell: Cell | None) -> CellResult | None:
        result, metric = self.source.result(cell), self.other_metric
        if result is None or metric is None:
            return result
        if result.other_test_score(metric) is None:
            return None
        records = [
            each.model_copy(update={"metric": metric, "test_score": each.other_test_scores[metric]})
            for each in result.records
        ]
        return replace(result, records=records, scale=self.scale)
