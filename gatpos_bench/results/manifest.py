"""What a report needs to know beyond the records, so that it loads no plugin and no data."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from gatpos_bench.errors import InputError, encodable, first_problem
from gatpos_bench.results import migrations
from gatpos_bench.results.ledger import FILE_NAME as LEDGER_FILE
from gatpos_bench.results.ledger import Adoption, Ledger
from gatpos_bench.results.record import Cell, Count, Record, digest, trial_key
from gatpos_bench.results.scale import Scale
from gatpos_bench.results.search import Search
from gatpos_bench.results.store import parse_stored
from gatpos_bench.support.folders import replace_file
from gatpos_bench.support.private_paths import relative_path, without_folders

FILE_NAME = "manifest.json"
MANIFEST_FORMAT = 2
SAME_FEATURES_NOTE = (
    "All nodes have the same features. A layer that averages them, with positions in its attention "
    "scores alone, then gives every node the same output and cannot learn."
)
_FIRST_TASK = "nodes"
_MANY_DUPLICATES = 0.5
_PluginText = Annotated[str, AfterValidator(encodable)]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class DatasetFacts(_Frozen):
    """See ``docs/concepts/datasets.md`` for the definitions. Shares are means over the splits."""

    task: str = _FIRST_TASK
    task_title: str = "Node classification"
    summary: str
    data_hash: str
    names_hash: str | None = None
    """Of ids and names, which change no score, but are in the files of a saved model."""
    nodes: Count
    edges: int
    features: int
    edge_features: int = 0
    graphs: Count | None = None
    """For a set of graphs. Its ``nodes`` and ``edges`` are then totals."""
    classes: int | None = None
    homophily: _Share | None = None
    chance_homophily: _Share | None = None
    """What it would be if the edges were joined at random, with the same degrees."""
    splits: int
    train_share: Annotated[float, Field(ge=1e-6, le=1)]
    val_share: _Share
    test_share: _Share
    metric: str
    lower_is_better: bool = False
    bounded: bool = True
    """Whether scores run from 0 to 1, and are shown in percent. Else they are in their units."""
    metric_version: str | None = None
    majority_score: float
    """That of giving every query the same answer."""
    majority_name: str = "majority class"
    """What the pages call that predictor."""
    majority_val_scores: list[float] = []
    """Its validation score on each split, if it is known."""
    generated: bool | None = None
    graph: str | None = None
    """The dataset whose graph this one has: itself, unless it is a view or another split."""
    duplicate_share: float | None = None
    unit: str = "node"
    """What the shares are shares of."""
    test_size: Count | None = None
    """In that unit, if it is not the test share of the graphs or nodes."""
    details: dict[str, str] = {}
    """Further facts, as a page shows them."""
    credit: _PluginText
    url: _PluginText
    licence: _PluginText
    notes: list[_PluginText] = []

    @property
    def scale(self) -> Scale:
        is_error = self.lower_is_better and not self.bounded
        size = self.majority_score if is_error and 0 < self.majority_score < math.inf else 1
        return Scale(self.lower_is_better, self.bounded, size)

    @property
    def has_constant_features(self) -> bool:
        return SAME_FEATURES_NOTE in self.notes

    @property
    def has_one_split(self) -> bool:
        return self.splits == 1

    @property
    def has_many_duplicates(self) -> bool:
        return (self.duplicate_share or 0) >= _MANY_DUPLICATES

    @property
    def task_order(self) -> str:
        """Node classification comes first on a page, and the other tasks by name."""
        return "" if self.task == _FIRST_TASK else self.task


class _Placed(_Frozen):
    model: str
    variant: str
    dataset: str

    @property
    def cell(self) -> Cell:
        return Cell(self.model, self.variant, self.dataset)


class PlannedCell(_Placed):
    """A cell as it was last planned. It is complete with ``seeds`` trials on each split."""

    setup: str
    splits: int
    """How many were asked for. They are the first of the dataset's."""
    seeds: int
    control: str | None
    control_variant: str | None
    search: Search | None = None
    """How its settings were tuned, if they were."""
    searched: list[str] = []
    """The settings that the search chose. If there are none, all that can be searched."""
    preset_search: str = ""
    """How its presets were chosen, if that was done for this model on this dataset."""
    outdated_settings: dict[str, str] = {}
    """For the digest of settings that its records have, how the installed ones differ."""

    @property
    def control_cell(self) -> Cell | None:
        if self.control is None:
            return None
        return Cell(self.control, self.control_variant or "", self.dataset)

    def made(self, record: Record) -> bool:
        return record.key == trial_key(self.setup, record.split, record.seed)


class RowName(_Placed):
    """The name of a suite's variant. It is no part of any trial's identity."""

    name: str


class Skip(_Placed):
    reason: Annotated[_PluginText, AfterValidator(without_folders)]


class PublishedScore(_Placed):
    """As printed in ``source``: in percent, or for an error in the target's units."""

    mean: float
    std: float
    source: str
    comparable: bool = True
    notes: list[str] = []


def _as_ledger(adoptions: Iterable[object]) -> Ledger:
    return Ledger(map(Adoption.model_validate, adoptions))


class Manifest(_Frozen):
    format: int = MANIFEST_FORMAT
    code_versions: dict[str, str] = {}
    aliases: dict[str, str] = {}
    datasets: dict[str, DatasetFacts] = {}
    origins: dict[str, str] = {}
    """For each dataset that was given as a path, a hash of where it lay."""
    cells: list[PlannedCell] = []
    names: list[RowName] = []
    skips: list[Skip] = []
    published: list[PublishedScore] = []
    ledger: Annotated[Ledger, PlainValidator(_as_ledger)] = Field(default=Ledger(), exclude=True)
    """It has a file of its own, since no run could rebuild it."""

    _migrated = model_validator(mode="before")(migrations.manifest)

    def first_splits(self, planned: PlannedCell) -> int | None:
        """How many splits a cell is to have, if that is fewer than its dataset has."""
        facts = self.datasets.get(planned.dataset)
        is_narrow = facts is not None and planned.splits < facts.splits
        return planned.splits if is_narrow and not planned.cell.is_quick else None

    def updated(self, newer: Manifest, keep_larger: bool = True) -> Manifest:
        """This manifest, with whatever ``newer`` also speaks of replaced.

        With ``keep_larger``, a cell keeps its plan with more splits, or else with more seeds.
        """
        replaced = {entry.cell for entry in (*newer.cells, *newer.skips)}
        earlier = {entry.cell: entry for entry in self.cells}
        cells = [entry for entry in self.cells if entry.cell not in replaced]
        for entry in newer.cells:
            before = earlier.get(entry.cell)
            if keep_larger and before and before.setup == entry.setup:
                known = {"preset_search": entry.preset_search or before.preset_search}
                larger = max(entry, before, key=attrgetter("splits", "seeds"))
                entry = larger.model_copy(update=known)
            cells.append(entry)
        datasets, ledger = dict(self.datasets), [*self.ledger, *newer.ledger]
        for name, facts in newer.datasets.items():
            stored = datasets.get(name, facts)
            metric = stored.metric_version if stored.data_hash == facts.data_hash else None
            datasets[name] = facts.model_copy(
                update={"metric_version": facts.metric_version or metric}
            )
            has_changed = metric != datasets[name].metric_version
            if metric and has_changed and not self.ledger.about(migrations.metric_of(name)):
                ledger.append(Adoption.model_validate(migrations.first_metric(name, metric)))
        skips = [skip for skip in self.skips if skip.cell not in replaced] + newer.skips
        published = {(p.cell, p.source): p for p in (*self.published, *newer.published)}
        return Manifest(
            code_versions=self.code_versions | newer.code_versions,
            aliases=self.aliases | newer.aliases,
            datasets=datasets,
            origins=self.origins | newer.origins,
            cells=sorted(cells, key=lambda entry: entry.cell),
            names=_renamed(self.names, newer.names),
            skips=sorted(skips, key=lambda skip: skip.cell),
            published=[published[place] for place in sorted(published)],
            ledger=Ledger(ledger),
        )


def _renamed(earlier: list[RowName], newer: list[RowName]) -> list[RowName]:
    """A cell loses its earlier names, and a name its earlier cell of that model and dataset."""

    def claim(each: RowName) -> tuple[str, ...]:
        return each.name.casefold(), each.model, each.dataset

    cells, claims = {each.cell for each in newer}, set(map(claim, newer))
    kept = (each for each in earlier if each.cell not in cells and claim(each) not in claims)
    return sorted({*kept, *newer}, key=attrgetter("cell", "name"))


def origin_of(dataset: Path, out: Path) -> str:
    return digest(relative_path(dataset, out))


def read_manifest(out: Path) -> Manifest:
    path, ledger = out / FILE_NAME, Ledger.read(out / LEDGER_FILE)
    if not path.exists():
        return Manifest(ledger=ledger)
    try:
        stored = parse_stored(path.read_bytes(), Manifest, str(path), MANIFEST_FORMAT)
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(
            f"{path} is damaged: {cause}. Restore it, or delete it and repeat your `run` commands, "
            "which rebuild it without repeating finished trials."
        ) from None
    return stored.model_copy(update={"ledger": Ledger([*ledger, *stored.ledger])})


def manifest_files(manifest: Manifest) -> Iterator[tuple[str, bytes]]:
    if manifest.ledger.text:
        yield LEDGER_FILE, manifest.ledger.text.encode()
    stored = manifest.model_dump(mode="json")
    for cell in stored["cells"]:
        if not cell["outdated_settings"]:
            del cell["outdated_settings"]
    yield FILE_NAME, f"{json.dumps(stored, indent=1, sort_keys=True)}\n".encode()


def write_manifest(out: Path, manifest: Manifest) -> None:
    for name, content in manifest_files(manifest):
        replace_file(out / name, content)
