"""How much of a cross's gain is left when its control is given all but the positions' meaning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from itertools import pairwise

from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.record import Cell
from gatpos_bench.results.rows import Row
from gatpos_bench.results.statistics import Comparison, Verdict

_PLACEBO = "train.shuffle_positions"


class Rung(StrEnum):
    SETTINGS = "settings"
    """The control, tuned or set as the cross is."""
    DEGREE = "degree"
    RANDOM = "random"
    SHUFFLED = "shuffled"
    POSITIONS = "positions"
    """The cross itself."""


@dataclass(frozen=True)
class Ladder:
    """It starts at the control with its standard settings, and ends at the cross.

    A control takes the place of the one below it only if its validation score is better. Otherwise
    a weak rung would hand back to the positions what a stronger one below it had explained.
    """

    whole: Comparison
    """Of the cross with the foot of the ladder."""
    left: Comparison
    """Of the cross with the strongest of its controls."""
    steps: Mapping[Rung, float]
    """What each rung that was run adds to the test score. They add up to the whole gain."""

    @property
    def shares(self) -> dict[Rung, float]:
        """Only a clear gain has any."""
        is_clear = self.whole.verdict is Verdict.BETTER
        return {rung: step / self.whole.gain for rung, step in self.steps.items() if is_clear}


def ladders(results: Leaderboard, families: Families) -> Iterator[Ladder]:
    """One for each cross that has been run beside its placebo."""
    for cell, placebo in results.cells.items():
        if cell.row.changes.get(_PLACEBO) is not True:
            continue
        cross = results.cells.get(_cell(cell.row.without(_PLACEBO), cell.dataset))
        if cross and (ladder := _ladder(cross, placebo, results, families)):
            yield ladder


def _ladder(
    cross: CellResult, placebo: CellResult, results: Leaderboard, families: Families
) -> Ladder | None:
    if not (cross.control and _is_whole(cross, cross) and _is_whole(placebo, cross)):
        return None
    foot = results.cells.get(cross.control._replace(variant="")) or results.cells.get(cross.control)
    if not (foot and _is_whole(foot, cross)):
        return None
    places = {
        Rung.SETTINGS: cross.control,
        **{rung: _with_embedder(cross.cell, rung) for rung in (Rung.DEGREE, Rung.RANDOM)},
        Rung.SHUFFLED: placebo.cell,
    }
    strongest, climbed = foot, {}
    for rung, cell in places.items():
        control = results.cells.get(cell)
        if control and cell not in (foot.cell, cross.cell) and _is_whole(control, cross):
            climbed[rung] = strongest = max(strongest, control, key=_validation)
    whole, left = (families.compare(cross.cell, each.cell) for each in (foot, strongest))
    if not (whole and left):
        return None
    climbed[Rung.POSITIONS] = cross
    heights = (_merit(each, "test_score") for each in (foot, *climbed.values()))
    steps = (upper - lower for lower, upper in pairwise(heights))
    return Ladder(whole, left, dict(zip(climbed, steps, strict=True)))


def _with_embedder(cross: Cell, embedder: str) -> Cell:
    """It keeps the cross's settings, except those of the embedders that it replaces."""
    body, *replaced = cross.model.split("+")
    theirs = [key for key in cross.row.changes if key.partition(".")[0] in replaced]
    row = reduce(Row.without, theirs, Row(f"{body}+{embedder}", cross.variant))
    return _cell(row, cross.dataset)


def _cell(row: Row, dataset: str) -> Cell:
    return Cell(row.model, row.variant, dataset)


def _is_whole(result: CellResult, cross: CellResult) -> bool:
    """The steps add up only if all rungs have the same splits."""
    splits, wanted = (each.by_split("test_score").keys() for each in (result, cross))
    return result.is_rankable and splits == wanted


def _validation(result: CellResult) -> float:
    return _merit(result, "val_score")


def _merit(result: CellResult, field: str) -> float:
    score = result.score(field)
    assert score is not None
    return result.scale.sign * score.mean
