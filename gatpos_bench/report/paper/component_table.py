"""A paper's table of components by tasks, with the figures of ``components.md``."""

from __future__ import annotations

from gatpos_bench.errors import InputError
from gatpos_bench.report.components_page import UNIT, interval, percent, scope_of
from gatpos_bench.report.paper.selection import Source
from gatpos_bench.report.table import Column, Entry, Table
from gatpos_bench.report.wording import sentences
from gatpos_bench.results.components import Kind, Ranking, rankings
from gatpos_bench.results.paper_specs import TableSpec


def component_table(source: Source, spec: TableSpec, label: str) -> Table:
    if spec.rows or spec.against or spec.metrics:
        raise InputError(
            "a table of components takes no rows, metrics or row to test against. To include "
            "another folder's results, `merge` it into this one."
        )
    results, kind = source.results, Kind(spec.components or "")
    if spec.datasets:
        results = results.only(source.datasets(spec.datasets, source.rows([])))
    if not (found := [each for each in rankings(results) if each.kind is kind]):
        raise InputError(f"no task has current trials of two {kind}s to rank")
    titles = ["Effect", "95% interval", "Datasets", "Trials"]
    titles += ["Epoch", "Precomputation (s)"] if spec.costs else []
    heads = [Column(title, group=ranking.title) for ranking in found for title in titles]
    names = dict.fromkeys(each.component for ranking in found for each in ranking.standings)
    lines = [
        [Entry(name), *(x for ranking in found for x in _entries(ranking, name)[: len(titles)])]
        for name in names
    ]
    is_any_tentative = any(each.is_tentative(x) for each in found for x in each.standings)
    what = "Mean gain over the control" if kind is Kind.EMBEDDER else f"Lead over the mean {kind}"
    caption = sentences(
        spec.caption,
        f"{what}, in {UNIT}, from a linear mixed model of the test scores",
        "The intervals are not corrected for the number of components",
        "An effect in brackets rests on under half of the datasets" if is_any_tentative else "",
        "Epoch: its time, relative to the control or the median component" if spec.costs else "",
        *(f"{ranking.title}: {scope_of(ranking)}" for ranking in found),
    )
    return Table([Column(kind.capitalize(), is_left=True), *heads], lines, caption, label=label)


def _entries(ranking: Ranking, name: str) -> list[Entry]:
    for each in (each for each in ranking.standings if each.component == name):
        costs = ("" if x is None else f"{x:.2f}" for x in each[-2:])
        effect = f"({percent(each.effect)})" if ranking.is_tentative(each) else percent(each.effect)
        return [*map(Entry.of, (effect, interval(each), each.datasets, each.trials, *costs))]
    return [Entry()] * 6
