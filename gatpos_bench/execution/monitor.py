"""Looks in on a running trial: says how it goes, writes its curves, and keeps a checkpoint."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from gatpos_bench.execution import worker
from gatpos_bench.execution.trial import Trial
from gatpos_bench.results.record import digest
from gatpos_bench.results.store import file_stem
from gatpos_bench.support.file_reads import Reads
from gatpos_bench.support.folders import replace_file
from gatpos_bench.training.checkpoints import progress_of
from gatpos_bench.training.loop import Observer
from gatpos_bench.training.models.weights import packed, unpacked
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

TENSORBOARD_FOLDER = "tensorboard"
CHECKPOINT_SECONDS = "GATPOS_BENCH_CHECKPOINT_SECONDS"
_SECONDS_BETWEEN_NEWS = 5
_CURVES = "loss/train", "loss/validation", "score/validation"


class Monitor(Observer):
    """A trial that ends within a few seconds pays nothing for it."""

    def __init__(self, trial: Trial, device: torch.device) -> None:
        self._trial, self._writer, self._written = trial, None, 0
        self._started = self._told = self._saved = time.monotonic()
        self._interval = float(os.environ.get(CHECKPOINT_SECONDS, 60))
        # Another kind of device would draw other numbers.
        self._identity = digest(
            trial.key, trial.code_version, trial.protocol, trial.metric_version, device.type
        )
        self._stored: dict[str, Any] = {}
        self.reads = Reads()
        """The files that the model has read, such as pretrained weights."""
        if trial.checkpoint and trial.checkpoint.exists():
            with suppress(Exception):  # A damaged one only means starting again.
                stored = unpacked(trial.checkpoint.read_bytes(), device)
                if stored["identity"] == self._identity:
                    self._stored = stored

    def progress(self) -> dict[str, Any] | None:
        if self._stored.get("files") != self._files:
            self._stored = {}
        return self._stored.get("progress")

    @property
    def earlier_seconds(self) -> float:
        return self._stored.get("seconds", 0.0)

    @property
    def _files(self) -> str:
        return digest(sorted(self.reads.files.values()))

    def after_epochs(self, trainer: Trainer, stoppings: Sequence[EarlyStopping]) -> None:
        now, checkpoint = time.monotonic(), self._trial.checkpoint
        if now - self._told >= _SECONDS_BETWEEN_NEWS:
            self._told, history = now, torch.cat([each.history for each in stoppings])
            loss, _, score = history[-1].tolist()
            metric = trainer.task.data.metric
            shown = f"{score:.2%}" if metric.bounded else f"{score:.4g}"
            worker.tell_news(
                f"{self._trial}: epoch {len(history)}, loss {loss:.4g}, validation {shown}"
            )
            self.write_curves(history)
        if checkpoint and now - self._saved >= self._interval:
            try:
                seconds = self.earlier_seconds + now - self._started
                stored = {"identity": self._identity, "files": self._files, "seconds": seconds}
                replace_file(
                    checkpoint, packed(stored | {"progress": progress_of(trainer, stoppings)})
                )
            except (TypeError, OSError):
                self._interval = math.inf  # Its state needs pickle, or the disk is full.
            self._saved = time.monotonic()

    def write_curves(self, history: torch.Tensor) -> None:
        trial = self._trial
        if not (trial.tensorboard and trial.out):
            return
        from torch.utils.tensorboard import SummaryWriter

        parts = trial.cell.dataset, str(trial.cell.row), f"split-{trial.split}-seed-{trial.seed}"
        folder = Path(trial.out, TENSORBOARD_FOLDER, *map(file_stem, parts))
        # A resumed or repeated trial writes its whole curves again, in place of the earlier ones.
        writer: Any = self._writer or SummaryWriter(str(folder), purge_step=0)
        for epoch, values in enumerate(history[self._written :].tolist(), self._written):
            for name, value in zip(_CURVES, values, strict=True):
                writer.add_scalar(name, value, epoch)
        writer.flush()
        self._writer, self._written = writer, len(history)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
