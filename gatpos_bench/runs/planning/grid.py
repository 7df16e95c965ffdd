"""Turns what the user asked for into cells with resolved settings, before any data is read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gatpos_bench.data.limits import MAX_SEEDS
from gatpos_bench.data.selection import default_datasets, select_datasets, views_of_path
from gatpos_bench.errors import InputError, first_problem
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind, Plugin, Registry
from gatpos_bench.registry.suites import Suite, Tuned, read_suite
from gatpos_bench.results.manifest import PublishedScore
from gatpos_bench.results.protocols import KEYED_FROM
from gatpos_bench.results.record import Cell, digest
from gatpos_bench.results.requests import Request
from gatpos_bench.results.rows import QUICK_VARIANT, Row
from gatpos_bench.results.search import TUNED_VARIANT, Search
from gatpos_bench.runs.planning.rows import AskedRow, rows_of, with_controls
from gatpos_bench.support.console import warn
from gatpos_bench.support.debugging import is_debugging
from gatpos_bench.support.private_paths import revealed, stored_path
from gatpos_bench.tasks.catalog import all_tasks
from gatpos_bench.tasks.nodes import NodeClassification
from gatpos_bench.tasks.task import Task
from gatpos_bench.training.settings.presets import preset_values
from gatpos_bench.training.settings.resolved import (
    CONDITIONS,
    Settings,
    check_keys,
    quick_values,
)

_MOST_CELLS_PLANNED_AT_ONCE = 60


@dataclass(frozen=True)
class GridCell:
    """One row on one dataset, with all that its trials need but the dataset's facts."""

    cell: Cell
    dataset: Plugin
    settings: Settings
    control_variant: str | None
    splits: int | None
    seeds: int | None
    """None leaves either number to the dataset."""
    save: bool
    preset_search: str
    search: Search | None = None
    searched: Sequence[str] = ()
    tuned_on: str | None = None
    """The hash of the data on which it was tuned."""
    by_split: Sequence[Settings] = ()
    """For a cell that was tuned split by split, the settings of the first splits."""
    names: tuple[str, ...] = ()
    """Of the suite's variants that come to this cell."""


class Grid:
    """Raises InputError for any name or value that is wrong."""

    def __init__(self, request: Request, registry: Registry, save: bool = False) -> None:
        self.registry, self.quick, self.request = registry, request.quick, request
        self.suite = suite = find_suite(request, registry)
        self.save = save or any(figure.needs_saved_trials for figure in suite.figures)
        self._suites = [*registry.suites().values(), suite]
        self.aliases = _aliases(self._suites)
        self.splits = request.splits or (1 if request.quick else suite.splits)
        self.seeds = request.seeds or (1 if request.quick else suite.seeds)
        if (self.seeds or 1) > MAX_SEEDS:
            raise InputError(f"a run takes at most {MAX_SEEDS} seeds, not {self.seeds}")
        self.rows = rows_of(request, suite, registry, self.aliases)
        self.is_open_ended = _is_open_ended(request, suite, self.rows)
        """Whether globs chose its models. Their trials then run in rounds, with their controls."""
        asked = {row.model.name for row in self.rows}
        if self.is_open_ended:
            self.rows = with_controls(self.rows, registry)
        self.models = list({row.model.name: row.model for row in self.rows}.values())
        self.added_controls = {model.name for model in self.models} - asked
        names = request.datasets or ([] if request.quick else suite.datasets)
        self.datasets_are_named = bool(names)
        self.datasets = (
            select_datasets(map(revealed, names), registry)
            if names
            else default_datasets(registry, request.quick)
        )
        self.overrides = {**suite.settings, **request.settings}
        self._tuned = suite.tuned_cells()
        self._local_models = {model.name for model in self.models if model.in_process}
        self._local_datasets = {dataset.name for dataset in self.datasets if dataset.in_process}
        self._check_keys()
        self.refuse_idle_settings(list(self._settings_on_any_task()))
        for failure in registry.failures():
            warn(failure)

    def cells(
        self, dataset: Plugin, task: type[Task] = NodeClassification, is_featureless: bool = False
    ) -> list[GridCell]:
        cells: dict[Cell, GridCell] = {}
        for entry in (self.resolve(row, dataset, task, is_featureless) for row in self.rows):
            if earlier := cells.get(entry.cell):
                entry = replace(earlier, names=earlier.names + entry.names)
            cells[entry.cell] = entry
        return list(cells.values())

    @property
    def is_planned_as_it_runs(self) -> bool:
        is_large = len(self.models) * len(self.datasets) > _MOST_CELLS_PLANNED_AT_ONCE
        return self.is_open_ended and is_large and not (self.has_in_process_cells or is_debugging())

    @property
    def variant_names(self) -> set[str]:
        return {row.variant.name for row in self.rows if row.variant}

    def is_in_process(self, cell: Cell) -> bool:
        """Whether no other process can load its model or its dataset."""
        return cell.model in self._local_models or cell.dataset in self._local_datasets

    @property
    def has_in_process_cells(self) -> bool:
        return bool(self._local_models or self._local_datasets)

    def published(self) -> list[PublishedScore]:
        tables = (table for suite in self._suites for table in suite.published)
        return [score for table in tables for score in table.figures(self.aliases)]

    def stored_in(self, out: Path) -> Request:
        """Its request as a folder keeps it, which refers to no file but the datasets."""
        request, has_paths = self.request, any(dataset.path for dataset in self.datasets)
        unused = {"summary", "space", "tables", "figures"}
        if has_paths or request.datasets:
            unused.add("datasets")
        content = self.suite.model_dump(
            mode="json", by_alias=True, exclude_defaults=True, exclude=unused
        )
        datasets = (
            [as_typed(each, out) for each in self.datasets] if has_paths else request.datasets
        )
        suite = request.suite if _names_installed_suite(request) else content or None
        return request.model_copy(update={"suite": suite, "datasets": datasets})

    def _settings_on_any_task(self) -> Iterator[Settings]:
        """No task is known before the data is read, so what is wrong on any is refused."""
        others = [task for task in all_tasks().values() if task is not NodeClassification]
        for row in self.rows if self.datasets else ():
            for dataset in self.datasets[:1] if self.is_planned_as_it_runs else self.datasets:
                on_nodes = self.resolve(row, dataset, NodeClassification, False).settings
                yield on_nodes
            # Other tasks get no presets yet, as two suites may differ on one that never comes up.
            values = {**on_nodes.flat(), **self.overrides, **row.from_suite, **row.from_user}
            yield from (Settings.resolve(row.model, values, task) for task in others)

    def _check_keys(self) -> None:
        of_variants = (variant.settings for variant in self.suite.variants)
        swept = self.request.sweep, self.suite.sweep, self.suite.space
        for values in (self.overrides, *swept, *of_variants):
            check_keys(values, self.registry)
        for model in self.models:
            for dataset in self.datasets:
                for entry in self._winners(model, dataset):
                    check_keys(entry.settings, self.registry)
        baselines = dict.fromkeys(model.body for model in self.models if not model.is_stacked)
        for owner in (*self.datasets, *baselines):
            try:
                check_keys({key.lower(): None for key in owner.target.preset}, self.registry)
            except InputError as error:
                # It may be meant for a plugin that is not installed here.
                warn(f"the preset of {owner.name} is partly ignored: {error}")

    def refuse_idle_settings(self, cells: Sequence[Settings]) -> None:
        """Some settings concern only some models or tasks, and none is ignored in silence."""
        for message in _idle([*self.request.settings, *self.request.sweep], cells):
            raise InputError(message)

    def warn_of_idle_settings(self, entries: Sequence[GridCell]) -> None:
        cells = [entry.settings for entry in entries]
        for message in _idle([*self.overrides, *self.suite.sweep], cells):
            warn(message)
        for variant in self.suite.variants:
            own = [entry.settings for entry in entries if variant.name in entry.names]
            for message in _idle(variant.settings, own or cells):
                warn(f"in the variant {variant.name!r}, {message}")
        joint = {
            settings.model.name
            for settings in cells
            if settings.train.frozen and settings.model.control and not settings.is_frozen
        }
        if joint:
            warn(
                f"train.frozen needs {CONDITIONS['train.frozen']}, so these rows are not frozen: "
                + ", ".join(sorted(joint))
            )

    def _winners(self, model: Model, dataset: Plugin) -> list[Tuned]:
        return self._tuned.get((model.name, dataset.name), [])

    def resolve(
        self, row: AskedRow, dataset: Plugin, task: type[Task], is_featureless: bool
    ) -> GridCell:
        model = row.model
        # A tuned model is tested only against a tuned control, or the gain would be tuning's.
        is_tuned = all(self._winners(each, dataset) for each in (model, row.control_of or model))
        place = dataset, task, is_featureless, is_tuned
        settings, variant = self._settings_and_variant(row, *place)
        control_variant = None
        if model.control is not None:
            control = row.control(self.registry)
            _, control_variant = self._settings_and_variant(control, *place)
        tuned = self._winners(model, dataset)[0] if is_tuned else None
        cell = Cell(model.name, variant, dataset.name)
        return GridCell(
            cell,
            dataset,
            settings[0],
            control_variant,
            self.splits,
            self.seeds,
            self.save,
            preset_search(cell, self._suites),
            search=tuned.search if tuned else None,
            searched=sorted(tuned.settings) if tuned else [],
            tuned_on=tuned.data_hash if tuned else None,
            by_split=settings if tuned and tuned.split is not None else (),
            names=row.names(settings[0]),
        )

    def _settings_and_variant(
        self, row: AskedRow, dataset: Plugin, task: type[Task], is_featureless: bool, is_tuned: bool
    ) -> tuple[list[Settings], str]:
        """Several settings only if they were tuned split by split."""
        model = row.model
        preset = preset_values(model, dataset, task, self.registry, is_featureless)
        shortened = quick_values(model, task) if self.quick else {}
        winners = [entry.settings for entry in self._winners(model, dataset) if is_tuned]
        settings = []
        changes: dict[str, Any] = {}
        for winner in winners or [{}]:
            chosen = standard = Settings.resolve(model, preset | winner | shortened, task)
            of_suite = {**self.suite.settings, **winner, **row.from_suite}
            of_user = {**self.request.settings, **row.from_user}
            if of_suite or of_user:
                chosen = standard.with_values(preset | of_suite | shortened | of_user)
                changes |= chosen.changes_from(standard)
            settings.append(chosen)
        if chosen.train.parameters and model.width_key:
            if model.width_key.lower() in {*of_user, *row.from_suite}:
                raise InputError(f"train.parameters chooses {model.width_key}, so give only one")
            changes.pop(model.width_key, None)
        marks = {QUICK_VARIANT: self.quick, TUNED_VARIANT: is_tuned}
        return settings, Row.of(model.name, changes, [*filter(marks.get, marks)]).variant


def find_suite(request: Request, registry: Registry) -> Suite:
    if _names_installed_suite(request):
        return registry.get(str(request.suite), Kind.SUITE).target
    if not isinstance(request.suite, str):
        try:
            return Suite.model_validate(request.suite or {})
        except ValidationError as error:
            raise InputError(first_problem(error)) from None
    path = Path(request.suite).expanduser()
    suite = read_suite(path)
    if not suite.model_fields_set:
        raise InputError(f"{path} is empty. To run every model on every dataset, use --all.")
    if suite.presets:
        raise InputError(
            f"{path}: only an installed suite may have presets, because they change the "
            "standard conditions of every run. Use [settings], whose rows are labelled."
        )
    return suite


def as_typed(dataset: Plugin, folder: Path) -> str:
    """How to ask for it from there."""
    if dataset.path is None:
        return dataset.name
    return stored_path(dataset.path, folder) + views_of_path(dataset.name, dataset.path)


def preset_search(cell: Cell, suites: Iterable[Suite]) -> str:
    """How its presets were tuned, if they were."""
    notes = (note for suite in suites for note in suite.preset_searches)
    return " ".join(dict.fromkeys(n.text for n in notes if n.covers(cell.model, cell.dataset)))


def setup_of(
    cell: Cell, data_hash: str, settings: Sequence[Settings], search: Search | None = None
) -> str:
    """One digest for all splits, so that the winners of two searches never share a mean."""
    defaults = settings[0].with_values(KEYED_FROM)
    changes = [each.changes_from(defaults) for each in settings]
    searches = [search.model_dump(exclude_defaults=True)] if search else []
    return digest(cell, data_hash, *changes, *searches)


def _is_open_ended(request: Request, suite: Suite, rows: Sequence[AskedRow]) -> bool:
    if request.quick or request.sweep or suite.model_fields_set:
        return False
    return len(rows) > len(request.models) and any(row.model.has_positions for row in rows)


def _names_installed_suite(request: Request) -> bool:
    if not isinstance(request.suite, str):
        return False
    path = Path(request.suite).expanduser()
    return not (path.suffix or path.is_file())


def _idle(keys: Iterable[str], cells: Sequence[Settings]) -> Iterator[str]:
    idle = set(keys)
    for settings in takewhile(lambda _: idle, cells):
        idle.difference_update(map(str.lower, settings.flat()))
    for key in sorted(idle if cells else ()):
        needs = f": it needs {CONDITIONS[key]}" if key in CONDITIONS else ""
        yield f"the setting {key!r} applies to none of the chosen models and datasets{needs}"


def _aliases(suites: Sequence[Suite]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    meanings: dict[str, str] = {}
    for suite in suites:
        for alias, model in suite.aliases.items():
            if meanings.setdefault(alias.lower(), model.lower()) != model.lower():
                raise InputError(
                    f"the alias {alias!r} means both {meanings[alias.lower()]} and {model}"
                )
            aliases[alias] = model.lower()
    return aliases
