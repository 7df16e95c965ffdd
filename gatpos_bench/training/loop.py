"""Pretraining, and the loop over epochs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.components import Graph
from gatpos_bench.results.record import FIRST_EPOCHS
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.checkpoints import resume
from gatpos_bench.training.models.positions import Positions
from gatpos_bench.training.models.state import Snapshot, count_parameters
from gatpos_bench.training.optimizer import Adam
from gatpos_bench.training.settings.sections import TrainConfig
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

IsHopeless = Callable[[Tensor], bool]


@dataclass(frozen=True)
class Training:
    history: Tensor
    """Training loss, validation loss and validation score, a row for each epoch."""
    first_losses: Tensor
    """Those of training and validation, in the first epochs from the untrained state."""
    best_epoch: int
    hit_epoch_cap: bool
    diverged: bool
    seconds_per_epoch: float
    was_captured: bool
    trainer: Trainer = field(compare=False, repr=False)
    """Its network holds the state of the selected epoch."""
    stopping: EarlyStopping = field(compare=False, repr=False)
    precomputation_seconds: float = 0.0
    """Of all that came before the first epoch, without what the cache spared."""
    epochs_as_control: int = 0
    """How many of the history's epochs a cross trained without its positions."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """By the name of the set: train, val and test. Empty if training diverged."""
    other_scores: Mapping[str, float] = field(default_factory=dict)
    """On the test set, by the name of the metric."""
    scores_without_group: Mapping[str, list[float]] | None = None

    @property
    def telling_history(self) -> Tensor:
        """Without the first epochs of a cross, which show nothing of its positions."""
        return self.history[self.epochs_as_control :]

    @property
    def parameters(self) -> int:
        return count_parameters(self.trainer.network)


def pretrain_and_freeze(positions: Positions, graph: Graph, config: TrainConfig) -> None:
    stages = positions.stages_with_loss()
    parameters = [p for stage in stages for p in stage.parameters()]
    if parameters:
        group = {"params": parameters, "weight_decay": config.pretrain_weight_decay}
        optimizer = Adam(stages, [group], config, graph.device)
        positions.train()
        for _ in range(config.pretrain_epochs):
            torch.stack(positions.losses(positions(graph), graph)).sum().backward()
            optimizer.step()
            positions.zero_grad()
    positions.freeze(graph)


class Observer:
    """Is shown a training as it goes. This one does nothing."""

    def progress(self) -> dict[str, Any] | None:
        """A checkpoint to go on from. It is asked for once the model is built."""
        return None

    def after_epochs(self, trainer: Trainer, stoppings: Sequence[EarlyStopping]) -> None:
        """``stoppings`` has one for each training so far, of which a cross has two."""


def fit(
    trainer: Trainer, is_hopeless: IsHopeless | None = None, observer: Observer | None = None
) -> Training:
    """Train until stopped, and leave the network with the state of the selected epoch.

    A cross is first trained as its control. It then goes on with its positions, from the state that
    was selected or, if that came later, from halfway through ``train.epochs``. So no state has more
    epochs behind it than the control may have. Validation chooses between the two trainings. A
    search prunes the second through ``is_hopeless``.
    """
    network = trainer.network
    if not network.first_trains_as_control or trainer.config.epochs <= FIRST_EPOCHS:
        return _train(trainer, is_hopeless, observer)

    # These few epochs show a fault of the embedder at once, and give losses that tell its code.
    untrained = Snapshot(network)
    trial_run = _train(trainer, lambda history: len(history) >= FIRST_EPOCHS)
    if trial_run.diverged or (is_hopeless and is_hopeless(trial_run.history)):
        return trial_run
    untrained.restore()

    network.uses_positions = False
    trainer.restart_optimizer()
    without = _train(trainer, None, observer)
    if without.diverged:
        return without
    without.stopping.best_state = as_control = Snapshot(network)

    spent = min(without.best_epoch + 1, without.stopping.halfway)
    if spent <= without.best_epoch and without.stopping.halfway_state:
        without.stopping.halfway_state.restore()
    without.stopping.halfway_state = None
    network.uses_positions = True
    trainer.restart_optimizer()
    joined = _train(trainer, is_hopeless, observer, without.stopping, spent=spent)
    if joined.diverged or joined.stopping.selects_better_than(without.stopping):
        selected = replace(joined, best_epoch=len(without.history) + joined.best_epoch)
    else:
        selected = without
        as_control.restore()
    return replace(
        selected,
        history=torch.cat([without.history, joined.history]),
        epochs_as_control=len(without.history),
        first_losses=trial_run.first_losses,
        seconds_per_epoch=joined.seconds_per_epoch,
    )


def _train(
    trainer: Trainer,
    is_hopeless: IsHopeless | None,
    observer: Observer | None = None,
    *earlier: EarlyStopping,
    spent: int = 0,
) -> Training:
    epochs = Epochs(trainer, spent)
    stopping, seconds = epochs.stopping, []
    progress = observer.progress() if observer else None
    if progress and len(earlier) < len(progress["trainings"]):
        resume(trainer, stopping, progress, len(earlier))
    active = bool(stopping.active)
    while active:
        started = time.perf_counter()
        count = epochs.run_some()
        active = bool(stopping.active)
        seconds += [(time.perf_counter() - started) / count] * count
        if not trainer.network.uses_positions and int(stopping.epochs) == stopping.halfway:
            stopping.halfway_state = Snapshot(trainer.network)
        if not trainer.network.learns or (is_hopeless and is_hopeless(stopping.history)):
            break
        if observer and active:
            observer.after_epochs(trainer, [*earlier, stopping])
    stopping.restore_best_state()
    trainer.epochs_trained += len(stopping.history)
    return Training(
        history=stopping.history,
        first_losses=stopping.history[:FIRST_EPOCHS, :2],
        best_epoch=int(stopping.best_epoch),
        hit_epoch_cap=not (active or stopping.out_of_patience or stopping.diverged),
        diverged=bool(stopping.diverged),
        seconds_per_epoch=median(seconds) if seconds else 0.0,
        was_captured=epochs.is_captured,
        trainer=trainer,
        stopping=stopping,
    )
