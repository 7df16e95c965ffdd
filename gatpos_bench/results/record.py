"""The outcome of one trial, as it is stored."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    model_validator,
)
from pydantic_core import to_json

from gatpos_bench.results.rows import Row

FORMAT = 1
FIRST_EPOCHS = 5
TEST_GROUPS = 20
_ARITHMETIC = ("gatpos-bench", "torch", "numba")

Losses = tuple[tuple[float, float], ...]
"""The training and the validation loss of each epoch."""


class Status(StrEnum):
    OK = "ok"
    ERROR = "error"
    DIVERGED = "diverged"
    OOM = "oom"
    TIMEOUT = "timeout"


_row_once = lru_cache(maxsize=4096)(Row)


class Cell(NamedTuple):
    """A row on a dataset. Keys hash it as these three texts."""

    model: str
    variant: str
    dataset: str

    @property
    def row(self) -> Row:
        return _row_once(self.model, self.variant)

    @property
    def is_quick(self) -> bool:
        return self.row.is_quick


class Identity(NamedTuple):
    """Two records with the same identity are of the same trial."""

    key: str
    code_version: str
    protocol: int
    metric_version: str | None


_parse_once = lru_cache(maxsize=4096)(json.loads)
# Records with equal settings or versions hold the same dictionary, which halves their memory.
_Shared = AfterValidator(lambda table: _parse_once(to_json(table)))


# No trial comes near these bounds, and within them the arithmetic of the pages cannot overflow.
Count = Annotated[int, Field(ge=0, lt=2**63)]
_Score = Annotated[float, Field(gt=-1e18, lt=1e18)]
_Seconds = Annotated[float, Field(ge=0, lt=1e18)]


class Record(BaseModel):
    """The outcome of one trial, which is one line of ``OUT/results/DATASET.jsonl``."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="allow")

    format: int = FORMAT
    """The format's version."""
    finished_at: AwareDatetime
    """ISO 8601, in UTC."""
    key: str
    """A hash of the cell, the data, the split, the seed and the settings that are not defaults. In
    a tuned cell it also covers the budget and every split's winner."""
    code_version: str
    """A hash of the components' modules, of what those import from their own package or from beside
    it, and of the components that they subclass."""
    protocol: int = 1
    """It is raised when the harness trains differently, and outdates only the records that this
    changes."""
    model: str
    """In lower case, and never an alias."""
    variant: str
    """Empty under the standard settings. Otherwise it lists ``quick``, ``tuned``, ``frozen`` and
    the changed settings."""
    dataset: str
    split: NonNegativeInt
    """Counted from 0, as the seed is."""
    seed: NonNegativeInt
    control: str | None
    """The model that this one is tested against."""
    status: Status
    """``ok``, ``error``, ``diverged``, ``oom`` or ``timeout``."""
    error: str | None = None
    """The first line of the cause."""
    metric: str
    metric_version: str | None = None
    """A hash of the metric's scores on seven fixed, made-up predictions."""
    train_score: _Score | None = None
    val_score: _Score | None = None
    test_score: _Score | None = None
    """All three scores are of the selected epoch. A share such as accuracy runs from 0 to 1, and an
    error is in the target's units."""
    other_test_scores: dict[str, _Score] = {}
    """That epoch's test scores under the task's other usual metrics."""
    test_scores_without_group: dict[str, tuple[_Score, ...]] | None = None
    """On one fixed split: for each metric, the test score with each of 20 fixed groups of test
    items left out."""
    ignores_edge_features: bool = False
    """Whether there are edge features or positions of pairs that the model does not read."""
    val_loss: float | None = None
    first_losses: Losses = ()
    """The training and the validation loss of the first five epochs, as evidence for adoption. A
    cross has its positions in them."""
    epochs: Count | None = None
    best_epoch: int | None = None
    """The selected epoch, counted from 0."""
    epochs_as_control: Count = 0
    """How many of the ``epochs`` a cross trained without its positions."""
    hit_epoch_cap: bool | None = None
    """Whether ``train.epochs`` ended training before patience did."""
    seconds: _Seconds | None = None
    """The whole trial. Cached precomputation counts at what it first cost."""
    seconds_per_epoch: _Seconds | None = None
    """The median, with validation."""
    precomputation_seconds: _Seconds | None = None
    """All that came before the first epoch."""
    peak_memory_bytes: Count | None = None
    """Beyond what the worker held before the trial. It is null on a CPU without glibc."""
    parameters: Count | None = None
    """With the embedder's, even if those are frozen."""
    settings: Annotated[dict[str, Any], _Shared]
    """Every setting that affects the model, resolved."""
    data_hash: str
    """A hash of the dataset's content."""
    versions: Annotated[dict[str, str], _Shared] = {}
    """Of Python and the packages."""
    device: str | None = None
    hardware: str | None = None
    threads: Annotated[int, Field(ge=1, lt=2**16)] | None = None
    backend: str | None = None
    """It also names any op that fell back to its reference."""

    @model_validator(mode="after")
    def _ok_has_scores(self) -> Record:
        if self.status is Status.OK and None in (self.val_score, self.test_score):
            raise ValueError("an ok record needs a val_score and a test_score")
        return self

    @property
    def cell(self) -> Cell:
        return Cell(self.model, self.variant, self.dataset)

    @property
    def identity(self) -> Identity:
        return Identity(self.key, self.code_version, self.protocol, self.metric_version)

    @property
    def was_better_without_positions(self) -> bool:
        return self.best_epoch is not None and self.best_epoch < self.epochs_as_control

    @property
    def machine(self) -> str:
        return machine_name(self.hardware, self.backend, self.threads, self.versions)

    def repeats_exactly_on(self, machine: str) -> bool:
        return self.device == "cpu" and self.machine == machine


def machine_name(
    hardware: str | None, backend: str | None, threads: int | None, versions: Mapping[str, str]
) -> str:
    """All that decides how a trial's arithmetic rounds."""
    libraries = (f"{name} {versions.get(name)}" for name in _ARITHMETIC)
    return f"{hardware}, {backend}, threads: {threads}, {', '.join(libraries)}"


def digest(*values: Any) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def trial_key(setup: str, split: int, seed: int) -> str:
    """``setup`` is the digest of the cell, the data and the settings that are not defaults."""
    return digest(setup, split, seed)
