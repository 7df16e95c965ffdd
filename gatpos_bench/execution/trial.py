"""The unit of work, and where it runs. Both are plain values that travel between processes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.protocols import PROTOCOL
from gatpos_bench.results.record import Cell, Record, Status
from gatpos_bench.results.saved import PRIVATE_FOLDER
from gatpos_bench.support.backends import Backend
from gatpos_bench.support.private_paths import without_folders
from gatpos_bench.training.pruning import TuningRun

if TYPE_CHECKING:
    from gatpos_bench.training.settings.resolved import Settings

_MAX_ERROR_LENGTH = 300


@dataclass(frozen=True)
class Trial:
    """One model on one dataset, split and seed, with every setting resolved."""

    key: str
    code_version: str
    cell: Cell
    split: int
    seed: int
    control: str | None
    metric: str
    data_hash: str
    settings: Mapping[str, Any] = field(compare=False)
    metric_version: str | None = None
    protocol: int = 1
    dataset_path: str | None = None
    """Where the dataset lies, if it is not a registered one."""
    save: bool = False
    """Whether the outcome carries the trained model's files."""
    tuning: TuningRun | None = None
    """Set for a training within a search, whose record is never stored."""
    out: str | None = field(default=None, compare=False)
    """The output folder, for its checkpoint and its curves."""
    tensorboard: bool = field(default=False, compare=False)

    @classmethod
    def of(
        cls,
        key: str,
        cell: Cell,
        split: int,
        seed: int,
        settings: Settings,
        facts: DatasetFacts,
        path: Path | None,
        save: bool = False,
    ) -> Trial:
        """Under today's code."""
        return cls(
            key=key,
            code_version=settings.model.code_version,
            cell=cell,
            split=split,
            seed=seed,
            control=settings.model.control,
            metric=facts.metric,
            data_hash=facts.data_hash,
            settings=settings.flat(),
            metric_version=facts.metric_version,
            protocol=PROTOCOL,
            dataset_path=None if path is None else str(path),
            save=save,
        )

    @property
    def checkpoint(self) -> Path | None:
        """None where the folder is out of reach, as it may be for a cluster's worker."""
        is_at_hand = self.out and Path(self.out).is_dir()
        return checkpoint_path(Path(self.out or ""), self.key) if is_at_hand else None

    def __str__(self) -> str:
        return f"{self.cell.row} on {self.cell.dataset}, split {self.split}, seed {self.seed}"

    def record(self, status: Status, error: str | None = None, **measured: Any) -> Record:
        if error is not None:
            error = without_folders(error.strip().partition("\n")[0])[:_MAX_ERROR_LENGTH]
        identity = {k: value for k, value in vars(self).items() if k in Record.model_fields}
        return Record(
            finished_at=datetime.now(UTC),
            status=status,
            error=error,
            **self.cell._asdict(),
            **identity,
            **measured,
        )


def checkpoint_path(out: Path, key: str) -> Path:
    """A network's buffers may hold what it derived from the data."""
    return out / PRIVATE_FOLDER / "checkpoints" / f"{key}.safetensors"


@dataclass(frozen=True)
class TrialOutput:
    record: Record
    log: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What ``--save`` keeps. It travels with the record, so a worker needs no shared disk."""
    costs: Sequence[float] = ()
    """For a training within a search, its objective at each epoch."""
    over_limit: bool = False
    """Whether it was ended for passing a limit that the user set."""
    refusal: str | None = None
    """Set if the fault is the worker's: it cannot start, or has other plugins or data."""


@dataclass(frozen=True)
class Placement:
    """What a worker needs beside the trial. None of it is part of a trial's key."""

    data_dir: Path
    device: str = "cpu"
    threads: int = 1
    backend: Backend = Backend.AUTO
