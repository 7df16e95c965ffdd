"""The pages' own plots as figures, of all rows and datasets or of the chosen ones."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from gatpos_bench.errors import InputError
from gatpos_bench.report.layout import read_layout
from gatpos_bench.report.pages import Report
from gatpos_bench.report.paper.panels import on_trials
from gatpos_bench.report.paper.selection import Source, titled
from gatpos_bench.report.plots.plot import Plot
from gatpos_bench.report.timing_page import flaw_of
from gatpos_bench.report.wording import listing, sentences
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.results.paper_specs import FigureSpec
from gatpos_bench.results.profiles import read_profiles
from gatpos_bench.support.console import warn

_NEEDS = {
    "components": "trials of two embedders with their controls",
    "cost": "two timed rows on one dataset",
    "gains": "two crosses with their controls on one dataset",
    "family-gains": "two crosses that were tested against their controls",
    "gain-against-homophily": "a tested cross on each of two datasets that have a homophily",
    "timing": "a current profile from an idle machine, which `gatpos-bench profile` takes",
}


def page_plots(source: Source, spec: FigureSpec, out: Path) -> list[Plot]:
    """Those of its kind that the pages would have, if the folder held only what is chosen."""
    if any(title for title, _ in map(titled, [*spec.rows, *spec.datasets])):
        raise InputError(f"the {spec.kind} figure takes no titles for its rows or datasets")
    is_whole = not (spec.rows or spec.datasets or source.suite_rows)
    results = _chosen(source, spec, out)
    # The ranking is made for unfinished cells, and leaves out stale ones by itself.
    results = results if spec.kind == "components" else _sound(results, source, spec.kind)
    report = Report.of(results, layout=read_layout(out) if is_whole else None)
    plots = [plot for plot in report.plots if spec.kind == plot.KIND]
    if not plots:
        raise InputError(f"the {spec.kind} figure needs {_NEEDS[spec.kind]}")
    if spec.file and len(plots) > 1:
        raise InputError(
            f"there are {len(plots)} {spec.kind} figures, and only one file. Choose with "
            "--datasets, or leave out --file."
        )
    return plots


def caption_of(plot: Plot, source: Source) -> str:
    """With the protocol of the results that it shows."""
    shown = defaultdict(list)
    for result in plot.shown:
        shown[result.cell.dataset].append(result)
    return sentences(plot.caption, *(on_trials(source, shown) if shown else ()))


def _chosen(source: Source, spec: FigureSpec, out: Path) -> Leaderboard:
    """With the controls of the chosen crosses."""
    results, rows = source.results, source.rows(spec.rows)
    is_narrowed = spec.datasets or source.suite_datasets
    datasets = source.datasets(spec.datasets, rows) if is_narrowed else results.datasets
    chosen = (result for row in rows for result in row.results_in(results))
    wanted = {cell for result in chosen for cell in (result.cell, result.control)}
    part = results.only(datasets)
    cells = {cell: result for cell, result in part.cells.items() if cell in wanted}
    return Leaderboard(part.manifest, cells, [p for p in read_profiles(out) if p.cell in cells])


def _sound(results: Leaderboard, source: Source, kind: str) -> Leaderboard:
    """A page marks what is stale or unfinished in a table beside its plot. A figure has none."""
    if kind == "timing":
        flawed = [(each.cell, flaw_of(each, results)) for each in results.profiles]
    else:
        flawed = [(cell, source.gap(cell)) for cell, each in results.cells.items() if each.records]
    if names := [f"{cell.row} on {cell.dataset} ({flaw})" for cell, flaw in flawed if flaw]:
        warn(f"left out: {listing(names, most=3)}")
    cells = {c: replace(r, records=[]) if source.gap(c) else r for c, r in results.cells.items()}
    profiles = [each for each in results.profiles if not flaw_of(each, results)]
    return Leaderboard(results.manifest, cells, profiles)
