"""What planning asks of plugins. Under a limit it asks in a worker, since a plugin may hang."""

from __future__ import annotations

import math
import os
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gatpos_bench.data.description import description_file, read_description
from gatpos_bench.data.download import fetch, missing_files
from gatpos_bench.errors import BenchError, DatasetUnavailableError, encodable, explain
from gatpos_bench.execution import worker
from gatpos_bench.execution.execute import find_dataset, forget_dataset
from gatpos_bench.execution.isolation import Worker, WorkerFailure
from gatpos_bench.execution.limits import Limits
from gatpos_bench.execution.resources import Resources
from gatpos_bench.execution.trial import Placement
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import OWN_PACKAGE, Plugin, Registry
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.runs.memo import Memo
from gatpos_bench.support.backends import Backend
from gatpos_bench.support.console import say
from gatpos_bench.support.debugging import is_debugging
from gatpos_bench.support.process_state import standard_state
from gatpos_bench.tasks.catalog import all_tasks
from gatpos_bench.tasks.facts import measure
from gatpos_bench.tasks.loading import LoadedDataset
from gatpos_bench.training.probes.blindness import is_blind
from gatpos_bench.training.probes.fitness import (
    needs_a_try,
    reason_it_cannot_cross_sides,
    remembered_reason,
)
from gatpos_bench.training.probes.probe import Traits, remembered
from gatpos_bench.training.probes.reach import reason_it_cannot_sample
from gatpos_bench.training.probes.width import matching_width
from gatpos_bench.training.settings.resolved import Settings

Answer = TypeVar("Answer")
_Load = Callable[[], LoadedDataset]

# Every question gets this much, so that a tight limit fails trials and not the plan.
LEAST_SECONDS, LEAST_BYTES = 5, 2e9
_MOST_FOR_PAIRS = 1000
"""Nodes. On more, an epoch over all of their pairs takes as long as about ten others, or more."""


class NoAnswerError(BenchError):
    """The plugin raised an exception, crashed, or passed a limit."""


class Questions:
    """Asks in this process, or in ``helper``, where a question is given up soon after ``stop``."""

    def __init__(
        self,
        registry: Registry,
        data_dir: Path,
        helper: Worker | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.registry, self.data_dir = registry, data_dir
        self._helper, self._stop = helper, stop or threading.Event()
        self._memos: dict[Plugin, Memo | None] = {}
        self._reasons_everywhere: dict[Model, str | None] = {}
        self._blind: dict[Plugin, bool] = {}
        self.partners: Mapping[str, Collection[str]] = {}
        """By dataset, those of other results among which this run's components are to rank."""
        self._known_facts: dict[Plugin, DatasetFacts] = {}

    @classmethod
    def within(
        cls, resources: Resources, registry: Registry, stop: threading.Event | None = None
    ) -> Questions:
        limits, data_dir = resources.limits, resources.data_dir
        if limits == Limits() and resources.max_seconds == math.inf:
            return cls(registry, data_dir)
        limits = Limits(max(limits.seconds, LEAST_SECONDS), max(limits.memory_bytes, LEAST_BYTES))
        # The reference ops need no compiling.
        helper = Worker(Placement(data_dir, backend=Backend.REFERENCE), limits)
        return cls(registry, data_dir, helper, stop)

    def facts(
        self, dataset: Plugin, download: bool = True, afresh: bool = False
    ) -> DatasetFacts | None:
        """None if files are missing and may not be downloaded. No limit counts a download.

        With ``afresh``, the data is read even if its files look as they did.
        """
        try:
            with _answering():
                missing = missing_files(dataset.target().files(), self.data_dir)
            if missing and not download:
                return None
            fetch(dataset.name, missing, self.data_dir)
            if afresh:
                self._memos[dataset] = None
            self._known_facts[dataset] = DatasetFacts(**self._ask(_facts, dataset))
            return self._known_facts[dataset]
        except NoAnswerError as error:
            raise DatasetUnavailableError(f"{dataset.name} failed to load. {error}") from None

    def reason_to_skip(self, settings: Settings, dataset: Plugin | None) -> str | None:
        """Without a dataset, only the reasons that hold on every one."""
        model = settings.model
        if model not in self._reasons_everywhere:
            with _answering():
                self._reasons_everywhere[model] = model.reason_to_skip()
        reason = self._reasons_everywhere[model] or (settings.reason_by_tags() if dataset else None)
        has_more_to_say = (
            settings.looks_at_graphs or needs_a_try(settings.task) or settings.train.fanout
        )
        if reason or dataset is None or not has_more_to_say:
            return reason and encodable(reason)
        # The facts say what a sample must have, so that most probes need not load the data.
        facts = self._known_facts.get(dataset) or DatasetFacts(**self._ask(_facts, dataset))
        return self._ask(_reason_to_decline, dataset, settings, facts.edge_features > 0)

    def goes_last(self, dataset: Plugin, model: Model) -> bool:
        """Whether a cross would add nothing to the ranking there, or cost as much as many."""
        usual = self.partners.get(dataset.name)
        if usual and {model.body.name, model.embedder_name}.isdisjoint(usual):
            return True
        facts, body = self._known_facts[dataset], model.body
        task, has_edge_features = all_tasks()[facts.task], facts.edge_features > 0
        if body.tags.takes_pair_positions and not facts.graphs and facts.nodes > _MOST_FOR_PAIRS:
            return True
        if not model.is_stacked:
            is_for_nodes = any(each.tags.gives_node_positions for each in model.embedders)
            takes_pairs = body.tags.takes_pair_positions or task.queries == "pairs"
            return not (is_for_nodes or takes_pairs or has_edge_features)
        if has_edge_features or not (facts.has_constant_features and model.control):
            return False
        if body not in self._blind:
            self._blind[body] = False
            control = Settings.resolve(Model.named(model.control, self.registry), {})
            with suppress(NoAnswerError):
                self._blind[body] = self._ask(_is_blind, dataset, control)
        return self._blind[body]

    def within_budget(self, settings: Settings, dataset: Plugin) -> Settings | str:
        """With the width that ``train.parameters`` asks for, or the reason why none will do."""
        if not settings.train.parameters:
            return settings
        width = self._ask(_width, dataset, settings)
        if isinstance(width, str):
            return width
        return settings.with_values(settings.flat() | {str(settings.model.width_key): width})

    def close(self) -> None:
        forget_dataset()
        while self._memos:
            if memo := self._memos.popitem()[1]:
                memo.save()
        if self._helper:
            self._helper.stop()

    def _ask(
        self,
        question: Callable[..., Answer],
        dataset: Plugin,
        settings: Settings | None = None,
        *details: object,
    ) -> Answer:
        """Only built-in components are known to answer by the data and their settings alone."""
        find_out = partial(self._find_out, question, dataset, settings, *details)
        parts = settings.model.parts if settings else ()
        memo = self._memo(dataset)
        if memo is None or (settings and not settings.model.is_built_in):
            return find_out()
        classes = [(part.name, repr(part.target)) for part in parts]
        return memo.recall([question.__name__, classes, settings and settings.flat()], find_out)

    def _memo(self, dataset: Plugin) -> Memo | None:
        if dataset not in self._memos:
            forget_dataset()  # It may have been loaded before its files were last edited.
            files = _files_of(dataset, self.data_dir)
            subject = dataset.name, [*map(str, files)]
            self._memos[dataset] = Memo(subject, files) if files else None
        return self._memos[dataset]

    def _find_out(
        self,
        question: Callable[..., Answer],
        dataset: Plugin,
        settings: Settings | None,
        *details: object,
    ) -> Answer:
        model = settings.model.name if settings else ""
        values = (model, settings.task.name, settings.flat()) if settings else None
        arguments = question, (dataset.name, dataset.path, self.data_dir), values, details
        is_local = dataset.in_process or (settings and settings.model.in_process)
        if self._helper is None or is_local:
            return _answer(self.registry, *arguments)
        try:
            self._helper.call(worker.import_plugins, [model, dataset.name], abandoned=lambda: False)
            is_overdue = partial(self._is_overdue, time.monotonic())
            return self._helper.call(worker.with_installed, [_answer, *arguments], is_overdue)
        except WorkerFailure as failure:
            raise NoAnswerError(failure.cause) from None

    def _is_overdue(self, started: float) -> bool:
        return self._stop.is_set() and time.monotonic() - started > LEAST_SECONDS


@contextmanager
def _answering() -> Iterator[None]:
    try:
        with standard_state():
            yield
    except BenchError:
        raise
    except (Exception, SystemExit) as error:
        if is_debugging():
            say(traceback.format_exc())
        raise NoAnswerError(explain(error)) from error


def _answer(
    registry: Registry,
    question: Callable[..., Answer],
    dataset: tuple[str, Path | None, Path],
    model: tuple[str, str, Mapping[str, Any]] | None,
    details: tuple[object, ...],
) -> Answer:
    """The dataset and the model come by name, since this may be another process."""
    with _answering():
        load = partial(find_dataset, *dataset, registry)
        if model is None:
            return question(load)
        name, task, values = model
        settings = Settings.resolve(Model.named(name, registry), values, all_tasks()[task])
        return question(load, settings, *details)


def _facts(load: _Load) -> dict[str, Any]:
    return measure(load()).model_dump()


def _reason_to_decline(load: _Load, settings: Settings, has_edge_features: bool) -> str | None:
    reason = None
    if settings.is_heuristic and (reason := reason_it_cannot_cross_sides(load(), settings)):
        return reason
    if settings.train.fanout:
        reason = reason_it_cannot_sample(load(), settings)
    else:
        if settings.looks_at_graphs:
            dataset = load()
            graph = dataset.task.largest_step(dataset.graph(settings.data), settings.batch_size)
            reason = settings.reason_to_decline(graph)
        shares_nodes = not settings.task.has_new_graphs or load().task.keeps_training_nodes
        reason = reason or remembered_reason(settings, Traits(has_edge_features, shares_nodes))
    return reason and encodable(str(reason))


def _is_blind(_: _Load, settings: Settings) -> bool:
    return remembered(is_blind, settings, Traits())


def _width(load: _Load, settings: Settings) -> int | str:
    return remembered(matching_width, settings, load())


def _files_of(dataset: Plugin, data_dir: Path) -> list[Path]:
    """All that decides a dataset's data. None are known of a plugin's, which may read anything."""
    if dataset.in_process:
        return []
    if (path := dataset.path) is None:
        is_ours = dataset.package == OWN_PACKAGE
        return [data_dir / file.path for file in dataset.target().files()] if is_ours else []
    if not path.is_dir():
        return [path, *filter(None, [description_file(path)])]
    description = read_description(path)
    # Several keys name a file, which may lie outside the folder.
    values = (value for keys in (description.nodes, description.edges) for _, value in keys)
    named = filter(os.path.isfile, (path / value for value in values if isinstance(value, str)))
    # OGB's layout has its splits beside `raw`.
    return [path.parent if path.name == "raw" else path, *named]
