"""Early stopping and the choice of epoch, kept on the device so that no epoch waits for it."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from gatpos_bench.training.models.state import Snapshot
from gatpos_bench.training.settings.sections import TrainConfig


class EarlyStopping:
    """Once it has stopped, further updates change nothing, so it may be polled late.

    Args:
        sign: -1 if a lower score is better.
    """

    def __init__(
        self, network: nn.Module, config: TrainConfig, device: torch.device, sign: int = 1
    ) -> None:
        self.network, self.config, self.sign = network, config, sign
        self.active = torch.tensor(True, device=device)
        self.diverged = torch.tensor(False, device=device)
        self.epochs = torch.tensor(0, device=device)
        self.best_epoch = torch.tensor(0, device=device)
        self._last_progress = torch.tensor(0, device=device)
        self._best_score = torch.tensor(-torch.inf, dtype=torch.float64, device=device)
        self._best_loss = torch.tensor(torch.inf, dtype=torch.float64, device=device)
        # One row more than the epochs, for the updates that come after the end.
        self._history = torch.zeros(config.epochs + 1, 3, dtype=torch.float64, device=device)
        self.best_state: Snapshot | None = None
        self.halfway = config.epochs // 2
        self.halfway_state: Snapshot | None = None
        """The loop keeps it for a cross, whose positions join no later."""
        self.is_captured = False
        """Set while updates are part of a CUDA graph, and so cannot ask which epoch is best."""

    @torch.no_grad()
    def update(self, train_loss: Tensor, val_loss: Tensor, val_score: Tensor) -> None:
        row = torch.stack([train_loss.double(), val_loss.double(), val_score.double()])
        self._history.index_copy_(0, self.epochs.view(1), row.view(1, 3))
        self.epochs += self.active
        self.diverged |= self.active & ~row.isfinite().all()
        self.active &= ~self.diverged

        merit = self.sign * row[2]
        better = {"score": merit > self._best_score, "loss": row[1] < self._best_loss}
        better |= {"both": better["score"] | better["loss"], "last": self.active}
        torch.maximum(self._best_score, merit, out=self._best_score)
        torch.minimum(self._best_loss, row[1], out=self._best_loss)
        selected = better[self.config.select] & self.active
        torch.where(selected, self.epochs - 1, self.best_epoch, out=self.best_epoch)
        self._keep_state(selected)

        progress = better[self.config.watch] & self.active
        torch.where(progress, self.epochs, self._last_progress, out=self._last_progress)
        self.active &= ~self.out_of_patience & (self.epochs < self.config.epochs)

    @property
    def out_of_patience(self) -> Tensor:
        has_waited = self.epochs - self._last_progress >= self.config.patience
        return has_waited & (self.epochs >= self.config.min_epochs)

    @property
    def epochs_before_next_look(self) -> int:
        """Until it is halfway, or can stop without diverging. It waits for the device."""
        patience_ends = max(int(self._last_progress) + self.config.patience, self.config.min_epochs)
        epochs = int(self.epochs)
        next_mark = self.halfway if epochs < self.halfway else self.config.epochs
        return min(patience_ends, next_mark) - epochs

    def selects_better_than(self, earlier: EarlyStopping) -> bool:
        """Whether its selected epoch would also be selected among those of both trainings."""
        if self.config.select == "loss":
            return bool(self._best_loss < earlier._best_loss)
        return self.config.select == "last" or bool(self._best_score > earlier._best_score)

    @property
    def tensors(self) -> dict[str, Tensor]:
        """All that it knows, but the states."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    @property
    def history(self) -> Tensor:
        """Training loss, validation loss and validation score, a row for each epoch."""
        return self._history[: int(self.epochs)].cpu()

    def restore_best_state(self) -> None:
        if self.best_state:
            self.best_state.restore()

    def _keep_state(self, selected: Tensor) -> None:
        if self.is_captured and self.best_state:
            self.best_state.update_where(selected)
        elif selected:
            self.best_state = None  # Two copies need not be held at once.
            self.best_state = Snapshot(self.network)
