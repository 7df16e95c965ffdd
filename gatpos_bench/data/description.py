"""``dataset.toml``, which says how to read a folder whose tables differ from the standard."""

from __future__ import annotations

import io
import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import tomlkit
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    model_validator,
)

from gatpos_bench.components import (
    ACCURACY,
    AVERAGE_PRECISION,
    F1,
    MAE,
    MRR,
    RMSE,
    ROC_AUC,
    Metric,
    hits_at,
)
from gatpos_bench.data.limits import MAX_DESCRIPTION_BYTES, MAX_SEEDS
from gatpos_bench.support.toml_files import read_toml

GRAPH_METRICS = (ACCURACY, ROC_AUC, AVERAGE_PRECISION, F1, MAE, RMSE)
"""Those that score nodes or whole graphs."""
_SEEDS_OF_ONE_SPLIT = 10
_KEYS_OF_ONE_DATASET = {"name", "metric", "seeds", "generated", "same_graph_as", "cuts"}

FIRST_READING_IS_GONE = (
    "the reading of version 0.1 is gone. Remove `reading`, and repeat the trials that are then "
    "stale with `gatpos-bench run --stale`. Saved models predict as before."
)


def _no_reading(given: object) -> None:
    raise ValueError(FIRST_READING_IS_GONE)


def _known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding, as cp1252 and utf-16 are") from None
    return name


def _known_form(form: str) -> str:
    with suppress(ValueError, re.error):
        if "%" in form and datetime.strptime(datetime.now(UTC).strftime(form), form):
            return form
    raise ValueError(f"{form!r} is not a form of dates, as %d/%m/%Y is")


def _metric(name: object) -> Metric:
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if hits := re.fullmatch(r"hits@([1-9][0-9]{0,8})", key):
        return hits_at(int(hits[1]))
    for metric in (*GRAPH_METRICS, MRR):
        if metric.name == key:
            return metric
    raise ValueError(
        f"{name!r} is not accuracy, roc_auc, average_precision, f1, mae, rmse, mrr, "
        "or hits@K with K from 1 up"
    )


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    def without(self, *keys: str) -> Self:
        return type(self)(**self.model_dump(exclude_unset=True, exclude={*keys}))


class FileKeys(_Section):
    file: str | None = None
    """The table's file."""
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """The names of the columns, if the file has no header."""


class TableKeys(FileKeys):
    time: str | None = None
    """The column by which to split in time."""
    categorical: list[str] = []
    """Columns of numbers that are really names."""
    ignore: list[str] = []
    """Columns that are not used."""
    keep: list[str] = []
    """Columns that are ordinary features, though they look like a label or like the edges' time."""


class LabelKeys(_Section):
    id: str = "id"
    """The column of ids. For molecules, the default is one such as ``name`` in which no value
    repeats, or else the SMILES."""
    label: str | Annotated[list[str], Field(min_length=1)] = "label"
    """The column of targets, or a list of several. For molecules, the default is also the only
    column that could be one."""
    split: str = "split"
    """The column that says ``train``, ``val`` or ``test``."""
    missing: list[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = None
    """The values that mean no label. With ``[]``, a mark such as -1 or ``NA`` is a class."""
    separator: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    """What separates several labels in one cell, in which ``[]`` means none. With ``""``, nothing
    does."""
    positive: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """Which of two classes F1 and average precision score. By default it is the rarer of two words,
    or the larger of two numbers."""

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label


class NodeColumns(TableKeys, LabelKeys):
    words: str | None = None
    """A JSON file that lists each id's words, as in ``{"7": [3, 41]}``. ``""`` turns off one that
    was found."""
    drop_repeats: bool = False
    """Keep the first of the rows that share an id and a label."""


class MoleculeKeys(FileKeys, LabelKeys):
    """Molecules come in a single table, so its keys stand at the top of the file."""

    smiles: str | None = None
    """The column of SMILES. By default ``smiles``, ``isomeric_smiles`` or ``canonical_smiles``."""
    folds: Literal["scaffold", "random"] | None = None
    """``scaffold`` or ``random``. By default, by scaffold if the table allows that."""
    drop_invalid: bool = False
    """Skip the rows whose SMILES does not parse, also in ``predict``."""

    @property
    def molecule_keys(self) -> set[str]:
        return self.model_fields_set & MoleculeKeys.model_fields.keys()

    @model_validator(mode="after")
    def _refuse_mixture(self) -> Self:
        if self.molecule_keys and self.model_fields_set & {"nodes", "edges"}:
            raise ValueError(
                f"`{min(self.molecule_keys)}` at the top is for a table of molecules, which has "
                "no [nodes] or [edges]. Move it under one of those, or remove them."
            )
        if {"split", "folds"} <= self.model_fields_set:
            raise ValueError("`split` and `folds` are two ways to split. Remove one.")
        return self


class EdgeColumns(TableKeys):
    source: str = "source"
    """The column of the edges' first ends. ``from``, ``src``, ``id_1`` and ``node_1`` are found
    too."""
    target: str = "target"
    """The column of their second ends, likewise."""
    label: str | None = None
    """A column that is 1 in the rows that are edges. Rows with 0 or -1 are skipped."""
    drop_unknown: bool = False
    """Skip the edges to ids that the table of nodes lacks."""


class Description(MoleculeKeys):
    """The content of a ``dataset.toml``."""

    name: str | None = None
    """What the dataset is called, in place of its folder's or file's name."""
    metric: Annotated[Metric, PlainValidator(_metric)] = ACCURACY
    """``accuracy``, ``roc_auc``, ``average_precision`` or ``f1``; ``mae`` or ``rmse`` for a
    quantity; ``mrr`` or ``hits@K`` for links. The default suits the labels."""
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS, strict=True)] = 1
    """Seeds for each split. The default is 1, or 10 for a split in time."""
    directed: bool = False
    """Keep the edges' directions."""
    bipartite: bool | None = None
    """Whether sources and targets are two kinds of node."""
    generated: bool = False
    """Whether a program made the data up, so that means over datasets leave it out."""
    same_graph_as: str | None = None
    """Another dataset with the same graph. A mean counts only one of them."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """That of both tables, such as ``cp1252``. The default is UTF-8."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the files leave it open."""
    date_format: Annotated[str, AfterValidator(_known_form)] | None = None
    """The form of dates that are not ISO 8601 and name no month, such as ``%d/%m/%Y``."""
    cuts: tuple[float, float] | tuple[datetime | date, datetime | date] | None = None
    """Where validation and the test begin in a split in time."""
    reading: Annotated[object, PlainValidator(_no_reading)] = None
    nodes: NodeColumns = NodeColumns()
    edges: EdgeColumns = EdgeColumns()

    @property
    def named_metric(self) -> Metric | None:
        return self.metric if "metric" in self.model_fields_set else None

    def for_new_data(self) -> str:
        """As TOML, the keys by which a saved model reads other data. They name no folder."""
        keys = self.model_dump(mode="json", exclude_unset=True, exclude=_KEYS_OF_ONE_DATASET)
        for section in (keys, keys.get("nodes", {}), keys.get("edges", {})):
            for key, value in [*section.items()]:
                if value is None or (key in ("file", "words") and Path(value).name != value):
                    del section[key]
        return tomlkit.dumps(keys)

    def without_names_of_ids(self) -> Self:
        """For tables whose ids and ends have the usual names."""
        nodes, edges = self.nodes.without("id"), self.edges.without("source", "target")
        return self.model_copy(update={"nodes": nodes, "edges": edges})

    def seeds_with(self, keys: TableKeys) -> int:
        """A split in time is the only one, so its verdicts must rest on seeds."""
        return (
            _SEEDS_OF_ONE_SPLIT
            if keys.time and "seeds" not in self.model_fields_set
            else self.seeds
        )


def description_file(given: Path) -> Path | None:
    """A folder's ``dataset.toml``, or that beside a file if it names the file as its table."""
    if given.is_dir():
        return min((p for p in given.iterdir() if p.name.lower() == "dataset.toml"), default=None)
    beside = given.parent / "dataset.toml"
    # One that does not even mention the file is about other data, and need not be sound.
    if beside == given or not beside.is_file() or beside.stat().st_size > MAX_DESCRIPTION_BYTES:
        return None
    if os.fsencode(given.name) not in beside.read_bytes():
        return None
    description = read_toml(beside, Description, MAX_DESCRIPTION_BYTES)
    named = description.file or description.edges.file
    return beside if named and given.parent / named == given else None


def read_description(folder: Path) -> Description:
    path = description_file(folder)
    return read_toml(path, Description, MAX_DESCRIPTION_BYTES) if path else Description()
