"""A chosen front page: one picture, a sentence for each part of it, and a few whole tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatpos_bench.errors import InputError, unknown
from gatpos_bench.report import markdown, overview, wording
from gatpos_bench.report.layout import FILE_NAME, Layout, TableLayout
from gatpos_bench.report.plots.gains import FamilyGains
from gatpos_bench.report.ranks import Ranks
from gatpos_bench.report.score_grid import ON_RANKS, grids, link, score_entry
from gatpos_bench.report.standings import (
    Standings,
    Tally,
    TaskSection,
    excluded_gains,
    full_of_duplicates,
)
from gatpos_bench.report.table import Entry
from gatpos_bench.results import row_marks
from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.selection import find_row
from gatpos_bench.results.statistics import Verdict
from gatpos_bench.support.console import warn

_ARROWS = {Verdict.BETTER: " ▲", Verdict.WORSE: " ▼"}


@dataclass(frozen=True)
class ChosenTable:
    layout: TableLayout
    everywhere: list[Standings]
    """Of its own rows only."""

    @classmethod
    def of(cls, layout: TableLayout, results: Leaderboard, families: Families) -> ChosenTable:
        named = [each for typed in layout.rows for each in _cells_named(typed, results)]
        own, controls = {each.cell for each in named}, {c.control.row for c in named if c.control}
        cells = {c: result for c, result in results.cells.items() if c in own or c.row in controls}
        part, known, everywhere = Leaderboard(results.manifest, cells), results.datasets, []
        for dataset in dict.fromkeys(layout.datasets):
            if dataset in known:
                everywhere.append(Standings.of(part, dataset, families))
            else:
                warn(f"{FILE_NAME}: {unknown('dataset with results', dataset, known)}")
        return cls(layout, everywhere)


def chosen_tables(
    results: Leaderboard, layout: Layout, families: Families | None = None
) -> list[ChosenTable]:
    """``families`` may hold the tests that other pages have made already."""
    families = families or Families(results)
    return [ChosenTable.of(table, results, families) for table in layout.tables]


def render(
    results: Leaderboard, sections: Sequence[TaskSection], layout: Layout, families: Families
) -> markdown.Page:
    tables = chosen_tables(results, layout, families)
    pictured = [(each.layout.title, each.everywhere) for each in tables if each.layout.pictured]
    everywhere = [standings for table in tables for standings in table.everywhere]
    cells = [result for standings in everywhere for result in standings.ranking]
    return markdown.page(
        overview.PATH,
        "Leaderboard",
        "front.md",
        cells,
        picture=FamilyGains.of(pictured, layout.families),
        summaries=[(title, " ".join(_summary(Tally(part)))) for title, part in pictured],
        links=f"{overview.links(results)} · [All rows and findings]({overview.PATH_BEHIND_FRONT})",
        scales=[standings.scale for standings in everywhere],
        has_seeds=any(map(wording.is_over_seeds, cells)),
        sections=[(section.title, *_section(section, tables)) for section in sections],
        ON_RANKS=ON_RANKS,
    )


def _cells_named(typed: str, results: Leaderboard) -> Iterable[CellResult]:
    """A row that is yet to be run must not keep the others from being shown."""
    try:
        return find_row(results, typed).results_in(results)
    except InputError as error:
        warn(f"{FILE_NAME}: {error}")
        return []


def _summary(tally: Tally) -> Iterator[str]:
    if tally.gains:
        better, worse = (_outcome(tally, verdict) for verdict in (Verdict.BETTER, Verdict.WORSE))
        yield f"After {tally.correction} with the control, {better or 'none was clearly better'}."
        yield f"{worse or 'None was clearly worse'}."
    if without := [each for each in tally.tested if not each.gains_judged(Verdict.BETTER)]:
        where = _places(each.dataset for each in without)
        yield f"On {where}, the intervals exclude gains above {excluded_gains(without)}."
    if tally.untrained:
        left_out = wording.count(tally.untrained, "comparison")
        yield f"A row was not trained in {left_out}, left out here."
    for items, datasets in full_of_duplicates(tally.tested).items():
        yield f"Most test {items} of {_places(datasets)} have a duplicate in training."


def _outcome(tally: Tally, verdict: Verdict) -> str:
    found = [standings for standings in tally.tested if tally.sure(standings, verdict)]
    if not found:
        return ""
    where = _places(wording.split_marked(each.dataset, each.has_one_split) for each in found)
    count = sum(len(tally.sure(standings, verdict)) for standings in found)
    return f"{count} {'was' if count == 1 else 'were'} clearly {verdict}, on {where}"


def _places(datasets: Iterable[str]) -> str:
    return wording.listing(datasets, markdown.MOST_LISTED)


def _section(
    section: TaskSection, tables: Sequence[ChosenTable]
) -> tuple[list[tuple[object, ...]], list[Entry]]:
    """Each table's part on this task, and links to the task's datasets that are in none."""
    # Few models have an alias, so that column would be mostly blank.
    manifest = section.results.manifest.model_copy(update={"aliases": {}})
    results = replace(section.results, manifest=manifest)
    of_task, shown = {standings.dataset for standings in section.everywhere}, set[str]()
    parts: list[tuple[object, ...]] = []
    for table in tables:
        everywhere = [each for each in table.everywhere if each.dataset in of_task]
        if (ranks := Ranks.of(everywhere)).rows:
            scope = ranks.scope if 0 < len(ranks.ranked_on) < len(everywhere) else ""
            scores = grids(list(ranks.rows), ranks, results, everywhere, _entry)
            parts.append((table.layout, scores, scope))
            shown.update(each.dataset for each in everywhere)
    return parts, [link(each) for each in section.everywhere if each.dataset not in shown]


def _entry(result: CellResult, standings: Standings) -> Entry:
    """As short as it can be. The head of its column says if the spread is over seeds."""
    score = wording.mean_and_spread(result.score("test_score"), result.scale)
    caveats = "; ".join(filter(None, [result.scope, *result.caveats()]))
    if not score:
        return Entry(caveats)
    gain = standings.gains.get(result.cell)
    return score_entry(result, standings)._replace(
        text=score,
        marks="".join(mark.letter for mark in row_marks.among([result])),
        after=(_ARROWS.get(gain.verdict, "") if gain else "") + (caveats and f" ({caveats})"),
    )
