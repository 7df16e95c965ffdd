"""The columns of a paper's table that give each row's parameters and time."""

from __future__ import annotations

from collections.abc import Sequence

from gatpos_bench.report import costs, wording
from gatpos_bench.report.paper.scores import Scores
from gatpos_bench.report.table import Column, Entry
from gatpos_bench.results.selection import RowCells


def with_costs(
    heads: Sequence[Column],
    lines: Sequence[Sequence[Entry]],
    rows: Sequence[RowCells],
    columns: Sequence[Scores],
) -> tuple[list[Column], list[list[Entry]], str]:
    """Two more columns for each dataset, and a sentence on them. All times are of one machine."""
    machine = costs.commonest_machine(x for column in columns for x in column.results.values())
    new_heads, new_lines = [], [[line[0]] for line in lines]
    for place, (head, column) in enumerate(zip(heads, columns, strict=True)):
        is_last = all(later.dataset != column.dataset for later in columns[place + 1 :])
        new_heads += [
            head,
            *(head._replace(metric=x) for x in ("parameters", "seconds") if is_last),
        ]
        for row, line, new in zip(rows, lines, new_lines, strict=True):
            new += [line[1 + place], *(_entries(row, column, machine) if is_last else ())]
    return new_heads, new_lines, f"Seconds are the median for a whole trial, on {machine}"


def _entries(row: RowCells, column: Scores, machine: str) -> list[Entry]:
    if column.gap(row):
        return [Entry(), Entry()]
    result = column.results[row.cells[column.dataset]]
    parameters = wording.figure(costs.typical(result.finished, "parameters"), ",.0f")
    return [
        Entry(parameters),
        Entry(wording.figure(costs.typical_on(machine, result, "seconds"), ",.1f")),
    ]
