"""A paper's table: the chosen rows by the chosen datasets, with a caption on the protocol."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from gatpos_bench.errors import InputError
from gatpos_bench.report import wording
from gatpos_bench.report.paper.component_table import component_table
from gatpos_bench.report.paper.cost_columns import with_costs
from gatpos_bench.report.paper.protocol import (
    SMOKE_TEST,
    by_dataset,
    changes_of,
    on_shared_changes,
    shared_changes,
    trials_of,
)
from gatpos_bench.report.paper.scores import Scores
from gatpos_bench.report.paper.selection import GAPS, Source, titled
from gatpos_bench.report.table import MODEL, Column, Entry, Table
from gatpos_bench.report.wording import DOWN, MINUS, UP, listing, metric_heading, sentences
from gatpos_bench.results import row_marks
from gatpos_bench.results.leaderboard import CellResult, other_metrics
from gatpos_bench.results.paper_specs import CONTROL, TableSpec
from gatpos_bench.results.rows import label_of
from gatpos_bench.results.selection import RowCells
from gatpos_bench.results.statistics import (
    FEWEST_SEEDS,
    FEWEST_SPLITS,
    SEEDS_COVER,
    SIGNIFICANCE,
    Verdict,
)
from gatpos_bench.support.console import warn

_FREE_LETTERS = "abcfghijklmoprstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_NEEDS = (
    f"a test needs two trained rows of {FEWEST_SPLITS} splits, or of {FEWEST_SEEDS} seeds with "
    "scores by group of test items"
)


def make_table(source: Source, spec: TableSpec) -> Table:
    if spec.components:
        return component_table(source, spec, _label(spec))
    rows = source.rows(spec.rows)
    datasets = source.datasets(spec.datasets, rows)
    if not source.suite_rows:
        # A row that nobody named is shown only if it has something to show.
        named = [source.row(name).cells for _, name in map(titled, spec.rows) if name != "*"]
        ran = {cell for cell in source.results.cells if cell.dataset in datasets}
        rows = [row for row in rows if row.cells in named or ran.intersection(row.cells.values())]
    columns = _columns(source, rows, datasets, spec)
    _warn_of_gaps(rows, columns)
    if not any(column.results for column in columns):
        raise InputError("none of these rows has a whole and current result on these datasets")
    shared = shared_changes([each for column in columns for each in column.results.values()])
    marks = _Marks(columns[0].against, shared)
    lines = [[Entry(r.title), *(_entry(r, c, marks, spec.decimals) for c in columns)] for r in rows]
    tasks = [column.facts.task_title if column.facts else "" for column in columns]
    has_groups = len(set(tasks)) > 1
    heads = [
        Column(c.title, c.metric and metric_heading(c.metric, c.scale), task if has_groups else "")
        for c, task in zip(columns, tasks, strict=True)
    ]
    protocol = *_on_scores(columns, shared), *_on_tests(columns), *_on_gaps(lines)
    if spec.costs:
        heads, lines, on_costs = with_costs(heads, lines, rows, columns)
        protocol = *protocol, on_costs
    caption = sentences(spec.caption, *protocol)
    return Table([MODEL, *heads], lines, caption, marks.meanings, _label(spec))


def _label(spec: TableSpec) -> str:
    return spec.label or "tab:" + re.sub(
        r"[^A-Za-z0-9]+", "-", PurePath(spec.file or "results").stem
    )


def _columns(
    source: Source, rows: Sequence[RowCells], datasets: dict[str, str], spec: TableSpec
) -> list[Scores]:
    against = _rival(source, rows, spec.against)
    wanted, found, columns = [metric.lower() for metric in spec.metrics], set(), []
    for dataset, title in datasets.items():
        own = Scores(source, rows, dataset, title, None, against)
        recorded = {own.metric, *other_metrics(own.results.values())}
        found |= recorded
        columns += [
            own if metric == own.metric else Scores(source, rows, dataset, title, metric, against)
            for metric in wanted
            if metric in recorded
        ] or [own]
    if missing := [metric for metric in wanted if metric not in found]:
        raise InputError(
            f"no dataset has the metric {missing[0]!r}. They have: {listing(sorted(found))}"
        )
    return columns


def _rival(source: Source, rows: Sequence[RowCells], typed: str | None) -> RowCells | str | None:
    if not typed:
        return None
    if typed.lower() == CONTROL:
        return CONTROL
    titled = (row for row in rows if row.title.casefold() == typed.casefold())
    rival = next(titled, None) or source.row(typed)
    return next((row for row in rows if row.cells == rival.cells), rival)


class _Marks:
    """What each mark means. A remark that only some entries need gets the next free letter."""

    def __init__(self, against: RowCells | str | None, shared: Mapping[str, Any]) -> None:
        self.shared = shared
        rival = (
            against.title if isinstance(against, RowCells) else "the same model without positions"
        )
        self.of_verdict = {Verdict.BETTER: "+", Verdict.WORSE: MINUS} if against else {}
        self.meanings = {
            "+": sentences(f"significantly better than {rival}"),
            MINUS: sentences(f"significantly worse than {rival}"),
            "w": "not found worse than the best, by a test too weak to detect even a wide gap.",
            "n": f"not tested; {_NEEDS}.",
            "q": SMOKE_TEST,
            **{mark.letter: f"{mark.caption}." for mark in row_marks.MARKS},
        }

    def of(self, row: RowCells, result: CellResult, column: Scores) -> Iterator[str]:
        if test := column.tests.get(result.cell):
            yield self.of_verdict.get(test.verdict, "")
        if column.is_too_weak(result):
            yield "w"
        if result.cell.is_quick:
            yield "q"
        elif column.tests and column.lacks_test(result) and not result.not_trained:
            yield "n"
        yield from (mark.letter for mark in row_marks.among([result]))
        if (trials := trials_of(result, column.facts)) != column.usual_trials:
            apart = (
                not column.against and len({r.first_splits for r in column.results.values()}) > 1
            )
            ranked = ", and ranked only among such entries" if apart else ""
            yield self._letter(f"over {trials}{ranked}.")
        # A title would otherwise hide that this entry had more epochs, or another budget.
        stated = {*self.shared, *([] if row.name else row.changes)}
        if changes := {k: v for k, v in changes_of(result).items() if k not in stated}:
            yield self._letter(f"trained with {label_of(changes)}.")
        if result.search:
            items = wording.plural(column.facts.unit if column.facts else "node")
            yield self._letter(f"tuned. {result.search.describe(items)}")

    def _letter(self, meaning: str) -> str:
        for letter in _FREE_LETTERS:
            if self.meanings.setdefault(letter, meaning) == meaning:
                return letter
        raise InputError("these rows follow too many protocols for one caption. Choose fewer.")


def _entry(row: RowCells, column: Scores, marks: _Marks, decimals: int) -> Entry:
    if gap := column.gap(row):
        return Entry(gap)
    result, scale = column.results[row.cells[column.dataset]], column.scale
    score = result.score("test_score")
    assert score is not None
    numbers = (f"{100 * each:.{decimals}f}" for each in (score.mean, score.std) if each is not None)
    text = " ± ".join(numbers) if scale.bounded else wording.mean_and_spread(score, scale)
    return Entry(text, column.is_bold(result), "".join(marks.of(row, result, column)))


def _on_scores(columns: Sequence[Scores], shared: Mapping[str, Any]) -> Iterator[str]:
    columns = [column for column in columns if column.results]
    scales = [column.scale for column in columns]
    arrows = (f"{DOWN} lower" if s.lower_is_better else f"{UP} higher" for s in scales)
    directions = ", ".join(dict.fromkeys(f"{arrow} is better" for arrow in arrows))
    metrics = listing(wording.metric_name(column.metric) for column in columns)
    trials = by_dataset([(column.usual_trials, column.title) for column in columns], "; over ")
    yield f"Test {metrics} in {wording.units_of_scores(scales)}; {directions}"
    yield f"Mean ± standard deviation over {trials}"
    if any(column.other_metric for column in columns):
        yield "Epochs are chosen by each dataset's own metric"
    is_tuned = any(result.search for column in columns for result in column.results.values())
    yield on_shared_changes(shared)
    exception = ", except where marked" if is_tuned else ""
    yield f"Settings were not tuned beyond the benchmark's presets{exception}"
    if any(column.leaders for column in columns):
        yield "Bold: the best test score, and those that were tested and not found worse"


def _on_tests(columns: Sequence[Scores]) -> Iterator[str]:
    names = {
        False: "the corrected resampled t-test",
        True: f"a {wording.SEED_TEST}",
    }
    tests = [(names[t.is_tested_over_seeds], c.title) for c in columns for t in c.tests.values()]
    against = columns[0].against
    if tests:
        rival = against.title if isinstance(against, RowCells) else "the best"
        rival = "their controls" if against == CONTROL else rival
        yield (
            f"Rows are tested against {rival} by {by_dataset(tests, ' or ')}, two-sided at "
            f"{SIGNIFICANCE:.0%}, with no correction for the number of tests"
        )
        if not against:
            yield "An entry that is neither bold nor marked is significantly worse"
        elif not any(test.is_clear for column in columns for test in column.tests.values()):
            bounds = listing(_largest_gain(column) for column in columns if column.tests)
            yield f"No difference is significant, and the intervals exclude gains above {bounds}"
    if any(name == names[True] for name, _ in tests):
        yield f"A test on one split covers {SEEDS_COVER}"
    untested = [
        column.title
        for column in columns
        if not column.tests and any(map(column.lacks_test, column.results.values()))
    ]
    if untested:
        where = f" on {listing(untested)}" if tests else ""
        yield f"No difference was tested{where}; {_NEEDS}"


def _largest_gain(column: Scores) -> str:
    gain = max(test.high or 0 for test in column.tests.values())
    return f"{column.scale.text(gain)} ({column.title})"


def _on_gaps(lines: Sequence[Sequence[Entry]]) -> Iterator[str]:
    used = {entry.text for line in lines for entry in line[1:]}
    for gap, meaning in GAPS.items():
        if meaning and gap in used:
            yield f"{gap[0].upper()}{gap[1:]}: {meaning}"


def _warn_of_gaps(rows: Sequence[RowCells], columns: Sequence[Scores]) -> None:
    places = defaultdict(list)
    for row in rows:
        for column in columns:
            places[column.gap(row)].append(f"{row.title} on {column.title}")
    for gap in filter(places.__contains__, GAPS):
        more = f", and {len(places[gap]) - 3} more" if places[gap][3:] else ""
        warn(f"no score for {', '.join(places[gap][:3])}{more}: {gap}")
