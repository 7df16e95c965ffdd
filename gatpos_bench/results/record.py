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
    """See ``docs/records.md`` for the meaning of each field."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="allow")

    format: int = FORMAT
    finished_at: AwareDatetime
    key: str
    code_version: str
    protocol: int = 1
    model: str
    variant: str
    dataset: str
    split: NonNegativeInt
    seed: NonNegativeInt
    control: str | None
    status: Status
    error: str | None = None
    metric: str
    metric_version: str | None = None
    train_score: _Score | None = None
    val_score: _Score | None = None
    test_score: _Score | None = None
    other_test_scores: dict[str, _Score] = {}
    test_scores_without_group: dict[str, tuple[_Score, ...]] | None = None
    ignores_edge_features: bool = False
    val_loss: float | None = None
    first_losses: Losses = ()
    epochs: Count | None = None
    best_epoch: int | None = None
    epochs_as_control: Count = 0
    hit_epoch_cap: bool | None = None
    seconds: _Seconds | None = None
    seconds_per_epoch: _Seconds | None = None
    precomputation_seconds: _Seconds | None = None
    peak_memory_bytes: Count | None = None
    parameters: Count | None = None
    settings: Annotated[dict[str, Any], _Shared]
    data_hash: str
    versions: Annotated[dict[str, str], _Shared] = {}
    device: str | None = None
    hardware: str | None = None
    threads: Annotated[int, Field(ge=1, lt=2**16)] | None = None
    backend: str | None = None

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
