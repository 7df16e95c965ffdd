"""Finds where a trial that diverged first met a number that was not finite."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count

import torch
from torch import Tensor, nn

from gatpos_bench.tasks.task import Batch
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.loop import Training, fit
from gatpos_bench.training.trainer import Trainer

# A step may spoil a weight that only the next epoch reads.
_EPOCHS_WATCHED = 2


class _NotFiniteError(Exception):
    """Its message is the stage."""


def first_stage_not_finite(experiment: Experiment, diverged: Training) -> str | None:
    """Train again from the same seed, since by the end the fault has spread to every weight."""
    with suppress(Exception), experiment.seeded():
        trainer = experiment.build()
        trainer.may_be_captured, train_epoch = False, trainer.train_epoch

        epochs = count()

        def watched_towards_the_end(*_: object) -> Tensor:
            if next(epochs) == max(0, diverged.trainer.epochs_trained - _EPOCHS_WATCHED):
                _watch(trainer)
            return train_epoch()

        trainer.train_epoch = watched_towards_the_end  # type: ignore[assignment]
        try:
            fit(trainer)
        except _NotFiniteError as stage:
            return str(stage)
    return None


def _watch(trainer: Trainer) -> None:
    network, losses = trainer.network, trainer.losses

    def check_output(name: str, module: nn.Module, _: object, output: object) -> None:
        mode = "training" if network.training else "validation"
        _check(f"the output of {type(module).__name__} ({name}) in {mode}", output)

    def checked_losses(batch: Batch) -> list[Tensor]:
        own, *auxiliary = losses(batch)
        _check("an auxiliary loss", auxiliary)
        _check("the task's loss", own)
        return [own, *auxiliary]

    def check_gradient(name: str, gradient: Tensor) -> None:
        _check(f"the gradient of {name}", gradient.to_dense())

    for name, module in network.named_modules():
        if name:
            module.register_forward_hook(partial(check_output, _plain(name)))
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and not nn.parameter.is_lazy(parameter):
            parameter.register_hook(partial(check_gradient, _plain(name)))
    trainer.losses = checked_losses  # type: ignore[method-assign]


def _plain(name: str) -> str:
    return name.replace("._registered", "")


def _check(stage: str, value: object) -> None:
    if not all(torch.isfinite(each).all() for each in _tensors(value)):
        raise _NotFiniteError(stage)


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        yield from (tensor for each in value for tensor in _tensors(each))
