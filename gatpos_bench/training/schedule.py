"""The learning rate of each epoch."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from gatpos_bench.training.settings.sections import TrainConfig


class Schedule:
    """Scales each group's own rate. torch's schedulers refuse a group that is added later."""

    def __init__(self, optimizer: torch.optim.Optimizer, config: TrainConfig) -> None:
        self.optimizer, self.config = optimizer, config
        self._is_constant = config.schedule == "constant" and not config.warmup_epochs
        self._epoch = self._halvings = self._epochs_without_gain = 0
        self._best_loss = math.inf
        self._apply()

    def end_epoch(self, val_loss: Tensor) -> None:
        if self.config.schedule == "plateau" and self._epoch >= self.config.warmup_epochs:
            has_gained = float(val_loss) < self._best_loss
            self._best_loss = min(self._best_loss, float(val_loss))
            self._epochs_without_gain = 0 if has_gained else self._epochs_without_gain + 1
            if self._epochs_without_gain > self.config.plateau_patience:
                self._halvings, self._epochs_without_gain = self._halvings + 1, 0
        self._epoch += 1
        self._apply()

    @property
    def progress(self) -> tuple[int, int, int, float]:
        return self._epoch, self._halvings, self._epochs_without_gain, self._best_loss

    @progress.setter
    def progress(self, values: tuple[int, int, int, float]) -> None:
        self._epoch, self._halvings, self._epochs_without_gain, self._best_loss = values
        self._apply()

    def _factor(self) -> float:
        warmup = self.config.warmup_epochs
        if self._epoch < warmup:
            return (self._epoch + 1) / (warmup + 1)
        if self.config.schedule == "cosine":
            progress = (self._epoch - warmup) / max(1, self.config.epochs - warmup)
            return (1 + math.cos(math.pi * progress)) / 2
        return 0.5**self._halvings

    def _apply(self) -> None:
        for group in () if self._is_constant else self.optimizer.param_groups:
            rate = group.setdefault("initial_lr", group["lr"]) * self._factor()
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            elif group["capturable"] and group["params"]:
                # A CUDA graph would keep a number as it was at the capture.
                group["lr"] = torch.full((), rate, device=group["params"][0].device)
            else:
                group["lr"] = rate
