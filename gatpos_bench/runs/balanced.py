"""Plans an open-ended request as it runs, each cell when its first round comes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from gatpos_bench.execution.trial import Trial
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Plugin
from gatpos_bench.report.pages import refuse_foreign_pages
from gatpos_bench.results.manifest import Manifest, write_manifest
from gatpos_bench.results.record import Record
from gatpos_bench.runs.planning.grid import Grid
from gatpos_bench.runs.planning.history import History, State
from gatpos_bench.runs.planning.plan import Plan
from gatpos_bench.runs.planning.questions import Questions
from gatpos_bench.runs.planning.rounds import Rotation, cheapest_first, in_turn
from gatpos_bench.runs.planning.rows import AskedRow
from gatpos_bench.runs.queue import Shard
from gatpos_bench.tasks.catalog import all_tasks

_TRIALS_AT_ONCE = 8


class Unfolding:
    """It adds to ``plan`` and to the folder's manifest, always before a trial of theirs starts."""

    def __init__(
        self,
        plan: Plan,
        questions: Questions,
        out: Path,
        manifest: Manifest,
        records: Sequence[Record],
    ) -> None:
        self._plan, self._questions, self._out, self._manifest = plan, questions, out, manifest
        self._records: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._records[record.dataset].append(record)
        self._trials: dict[tuple[int, str, str], Sequence[Trial]] = {}
        self._histories: dict[str, History] = {}
        self._stored = _facts_of(manifest)
        self._news: dict[str, Plan] = {}

    def states(self, grids: Sequence[Grid], shard: Shard) -> Iterator[dict[Trial, State]]:
        """A few trials at a time, in their order."""
        rotations = (r for grid in grids for r in self._rotations(grid))
        trials = shard.share(in_turn(rotations))
        with closing(self._questions), suppress(CancelledError):
            while some := list(islice(trials, _TRIALS_AT_ONCE)):
                self._store()
                yield {trial: self._history(trial.cell.dataset).state(trial) for trial in some}
            self._store()
            self._plan.is_whole = True

    def _rotations(self, grid: Grid) -> Iterator[Rotation]:
        for dataset in cheapest_first(grid.datasets):
            if facts := self._plan.facts(dataset, self._questions, download=True):
                self._plan.datasets[dataset.name] = facts
                refuse_foreign_pages(self._out, [dataset.name])
                trials_of = partial(self._trials_of, grid, dataset)
                goes_last = partial(self._questions.goes_last, dataset)
                yield Rotation(dataset.name, grid.models, trials_of, goes_last, grid.added_controls)

    def _trials_of(self, grid: Grid, dataset: Plugin, model: str) -> Sequence[Trial]:
        if (place := (id(grid), dataset.name, model)) not in self._trials:
            facts = self._plan.datasets[dataset.name]
            own = Plan(grid.registry, [grid], datasets={dataset.name: facts})
            task, row = all_tasks()[facts.task], AskedRow(Model.named(model, grid.registry))
            own.add(grid.resolve(row, dataset, task, facts.has_constant_features), self._questions)
            self._plan.absorb(own)
            self._trials[place] = own.trials
            versions = {
                (model, each.settings.model.code_version) for each in own.entries if own.cells
            }
            if not self._stored.issuperset(_facts_of(own) | versions):
                self._news.setdefault(
                    dataset.name, Plan(grid.registry, [grid], datasets=own.datasets)
                ).absorb(own)
        return self._trials[place]

    def _store(self) -> None:
        for dataset, news in self._news.items():
            self._manifest = news.manifest(self._manifest, self._out, self._records[dataset])
            self._histories.pop(dataset, None)
        if self._news:
            write_manifest(self._out, self._manifest)
        self._news.clear()

    def _history(self, dataset: str) -> History:
        if dataset not in self._histories:
            self._histories[dataset] = History.read(
                self._out, self._manifest, self._records[dataset]
            )
        return self._histories[dataset]


def _facts_of(planned: Manifest | Plan) -> set[object]:
    """What a plan would write. If the manifest says it all, that need not be written again."""
    cells = ((each.cell, each.setup, each.splits, each.seeds) for each in planned.cells)
    datasets = (each.model_dump_json() for each in planned.datasets.values())
    versions = planned.code_versions.items() if isinstance(planned, Manifest) else ()
    return {*cells, *planned.skips, *datasets, *versions}
