"""The tables that ``run`` prints."""

from __future__ import annotations

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gatpos_bench.registry.plugins import OWN_PACKAGE
from gatpos_bench.report import costs
from gatpos_bench.report.comparison import gain_columns
from gatpos_bench.report.components_page import PATH, UNIT, interval, percent
from gatpos_bench.report.table import Table, as_text
from gatpos_bench.report.wording import count, mean_and_spread, metric_label, score_with_caveats
from gatpos_bench.results.components import Kind, rankings
from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import CellResult, Leaderboard, by_settings
from gatpos_bench.results.record import Cell
from gatpos_bench.results.scale import PERCENT
from gatpos_bench.runs.planning.history import History, State
from gatpos_bench.runs.planning.plan import Plan

if TYPE_CHECKING:
    from gatpos_bench.runs.estimate import Forecast

_MOST_LINES, _MOST_UNBEGUN = 30, 10
_BEST_SHOWN, _DEAREST_SHOWN = 3, 6


def show_plan(plan: Plan, history: History, wanted: set[State], forecast: Forecast) -> None:
    """A line for each cell if they fit a screen, and else the dearest models and datasets."""
    states: dict[Cell, Counter[State]] = defaultdict(Counter)
    examples = {}
    for trial in plan.trials:
        states[trial.cell][history.state(trial)] += 1
        examples[trial.cell] = trial
    to_run = {cell: sum(counts[state] for state in wanted) for cell, counts in states.items()}
    seconds = {cell: n * forecast.model.seconds(examples[cell]) for cell, n in to_run.items() if n}
    if _is_too_long(plan, len(states) + len(plan.not_downloaded)):
        _show_dearest(seconds, to_run, forecast.workers)
        _count_skips(plan)
    else:
        rows = [
            (
                str(cell.row),
                cell.dataset,
                str(to_run[cell]),
                ", ".join(f"{n} {s}" for s, n in states[cell].items()),
            )
            for cell in _in_order(states, plan)
        ]
        rows += [
            (str(cell.row), cell.dataset, "?", "to be downloaded") for cell in plan.not_downloaded
        ]
        _show(rows, "Model", "Dataset", "To run", "Trials")
        _show_skips(plan)
    if seconds:
        workers = min(forecast.workers, sum(to_run.values()))
        duration = _duration(sum(seconds.values()) / workers)
        print(f"It would take about {duration}, with {count(workers, 'worker')} on this machine.")
    more = ", and those on datasets that are not yet downloaded" if plan.not_downloaded else ""
    print(f"{sum(to_run.values())} trials would run{more}.")


def show_results(plan: Plan, results: Leaderboard, beside: Leaderboard | None = None) -> None:
    """``beside`` has the results of another folder too, among which the components are ranked."""
    planned = [
        results.cells[cell]
        for cell in _in_order((e.cell for e in plan.cells), plan)
        if cell in results.cells
    ]
    begun = [result for result in planned if result.records]
    if _is_too_long(plan, len(planned) if plan.is_whole else math.inf):
        trials, failed = (
            sum(len(getattr(x, part)) for x in begun) for part in ("records", "failed")
        )
        print(
            f"{count(trials, 'trial')} in {count(len(begun), 'cell')}, of which {failed} failed.\n"
        )
        _show_ranks(plan, results, beside)
        _count_skips(plan)
    else:
        shown = planned if len(planned) - len(begun) <= _MOST_UNBEGUN else begun
        rows = [
            (
                ": ".join(filter(None, [results.name_of(result.cell), str(result.cell.row)])),
                dataset_label(plan, result.cell.dataset),
                mean_and_spread(result.score("val_score"), result.scale),
                score_with_caveats(result),
            )
            for result in shown
        ]
        _show(rows, "Model", "Dataset", "Validation", "Test")
        _show_skips(plan)
        _show_gains(plan, results, begun)
        begun = shown
        if beside:
            _show_ranks(plan, results, beside)
    unplanned = sum(len(grid.models) * len(grid.datasets) for grid in plan.grids) - len(
        plan.entries
    )
    if left := len(planned) - len(begun) + (0 if plan.is_whole else max(unplanned, 0)):
        print(f"{count(left, 'cell')} not begun. --dry-run says how long the rest will take.")


def _show_gains(plan: Plan, results: Leaderboard, shown: Sequence[CellResult]) -> None:
    """Each cross against its control. A smoke test has nothing to compare."""
    families, lines = Families(results), []
    for result in (each for each in shown if not each.cell.is_quick):
        control = results.cells.get(result.control) if result.control else None
        if control and (gain := families.compare(result.cell, control.cell)):
            machine = costs.commonest_machine([result, control])
            own, other = (costs.typical_on(machine, x, "seconds") for x in (result, control))
            columns = gain_columns(gain)
            lines.append(
                {"Model": gain.model, "Against": gain.other}
                | {"Dataset": dataset_label(plan, result.cell.dataset)}
                | {key: columns[key] for key in ("Gain", "95% interval", "Verdict")}
                | {"Time": f"{own / other:.1f} times" if own and other else ""}
                | ({"Note": gain.note} if gain.note else {})
            )
    if lines:
        print(as_text(Table.of(lines)), end="\n\n")


def _is_too_long(plan: Plan, lines: float) -> bool:
    """Rows that were named are always listed."""
    return lines > _MOST_LINES and any(grid.is_open_ended for grid in plan.grids)


def _show_ranks(plan: Plan, results: Leaderboard, beside: Leaderboard | None) -> None:
    """All embedders in order, the best of the other kinds, and each outside plugin's place.

    They are ranked on the run's own datasets, where a plugin has met the same data as the rest.
    """
    parts = {part for grid in plan.grids for model in grid.models for part in model.parts}
    outside = {part.name for part in parts if part.package != OWN_PACKAGE}
    found = rankings((beside or results).only(plan.datasets))
    for ranking in found:
        standings = ranking.standings
        shown = standings if ranking.kind is Kind.EMBEDDER else standings[:_BEST_SHOWN]
        names = ", ".join(
            f"{each.component}\N{NO-BREAK SPACE}{percent(each.effect)}" for each in shown
        )
        caveat = " (too few trials to be sure)" if standings[0].low is None else ""
        rest = ", ..." if shown != standings else ""
        line = f"{ranking.title}, {ranking.kind}s{caveat}: {names}{rest}"
        lines = textwrap.wrap(line, 100, subsequent_indent="  ", break_on_hyphens=False)
        print("\n".join(lines).replace("\N{NO-BREAK SPACE}", " "))
        for rank, each in enumerate(standings, 1):
            if each.component in outside:
                effect = f"{percent(each.effect)} ({interval(each)})"
                place = f"{rank} of {len(standings)}, after {count(each.trials, 'trial')}"
                print(f"  {each.component} ranks {place}: {effect}")
    for name in sorted(outside - {x.component for each in found for x in each.standings}):
        print(f"{name} has no rank yet. It needs the settings and partners that the others have.")
    if found:
        more = "`compare A B --against` tests two" if beside else f"{PATH} has their intervals"
        print(textwrap.fill(f"These are in {UNIT}. {more}.", 100))


def _show_dearest(seconds: Mapping[Cell, float], trials: Mapping[Cell, int], workers: int) -> None:
    groups: dict[str, Callable[[Cell], list[str]]] = {
        "Dearest components": lambda cell: cell.model.split("+"),
        "Dearest datasets": lambda cell: [cell.dataset],
    }
    for title, names_of in groups.items():
        totals, counts = defaultdict[str, float](float), Counter[str]()
        for cell, taken in seconds.items():
            for name in names_of(cell):
                totals[name] += taken
                counts[name] += trials[cell]
        dearest = sorted(totals, key=totals.__getitem__, reverse=True)[:_DEAREST_SHOWN]
        _show(
            [(x, f"{counts[x]:,}", _duration(totals[x] / workers)) for x in dearest],
            title,
            "Trials",
            "Time",
        )


def _duration(seconds: float) -> str:
    unit, size = next(
        (x for x in (("hour", 3600), ("minute", 60)) if seconds >= 2 * x[1]), ("second", 1)
    )
    return count(max(1, round(float(f"{seconds / size:.2g}"))), unit)


def _count_skips(plan: Plan) -> None:
    if plan.skips:
        print(f"{count(len(plan.skips), 'cell')} skipped. Each dataset's page says why.")


def dataset_label(plan: Plan, dataset: str) -> str:
    """With its metric, if a reader would otherwise take a score for a percentage to raise."""
    facts = plan.datasets[dataset]
    return dataset if facts.scale == PERCENT else f"{dataset}: {metric_label(facts)}"


def _in_order(cells: Iterable[Cell], plan: Plan) -> list[Cell]:
    """Datasets and models as they were asked for, and each model's rows by their values."""
    settings = {trial.cell: trial.settings for trial in plan.trials}
    rows: dict[tuple[str, str], dict[Cell, Mapping[str, Any]]] = defaultdict(dict)
    for cell in cells:
        rows[cell.dataset, cell.model][cell] = settings.get(cell, {})
    return [cell for own in rows.values() for cell in by_settings(own)]


def _show_skips(plan: Plan) -> None:
    datasets = defaultdict(list)
    for skip in plan.skips:
        datasets[str(skip.cell.row), skip.reason].append(skip.dataset)
    everywhere = len(plan.plugins) - len(plan.unavailable)
    models = defaultdict(list)
    for (model, reason), names in datasets.items():
        models["all" if len(names) == everywhere > 1 else ", ".join(names), reason].append(model)
    rows = [
        (textwrap.fill(", ".join(names), 40, break_long_words=False, break_on_hyphens=False), *why)
        for why, names in models.items()
    ]
    _show(rows, "Skipped", "Datasets", "Reason")


def _show(rows: Sequence[Sequence[str]], *headers: str) -> None:
    if table := Table.of(dict(zip(headers, row, strict=True)) for row in rows):
        print(as_text(table), end="\n\n")
