"""All that a training needs to go on as if it had never stopped, as one file without pickle."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gatpos_bench.ops.random import stream_state
from gatpos_bench.training.models.state import Snapshot
from gatpos_bench.training.models.weights import load_state, state_files
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

_LARGE = 1000
_STATES = "best_state", "halfway_state"


def progress_of(trainer: Trainer, stoppings: Sequence[EarlyStopping]) -> dict[str, Any]:
    """``stoppings`` has one for each training so far, of which a cross has two."""
    device, present = trainer.graph.device, Snapshot(trainer.network)
    trainings = []
    for stopping in stoppings:
        states = {}
        for name in _STATES:
            if state := getattr(stopping, name):
                state.restore(in_place=True)
                states[name] = _weights(trainer)
        trainings.append([stopping.tensors, states])
    present.restore(in_place=True)
    generators = [random.getstate(), np.random.get_state(), torch.get_rng_state(), stream_state()]
    return {
        "trainings": trainings,
        "weights": _weights(trainer),
        "optimizer": trainer.optimizer.numbered_state(),
        "schedule": trainer.schedule.progress,
        "generators": [
            *generators,
            torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        ],
    }


def resume(
    trainer: Trainer, stopping: EarlyStopping, progress: dict[str, Any], number: int
) -> None:
    """Put the training with this ``number`` back as it was. An earlier one is then finished."""
    tensors, states = progress["trainings"][number]
    for name, tensor in stopping.tensors.items():
        tensor.copy_(tensors[name])
    for name, weights in states.items():
        _load(trainer, weights)
        setattr(stopping, name, Snapshot(trainer.network))
    if number < len(progress["trainings"]) - 1:
        return
    _load(trainer, progress["weights"])
    trainer.optimizer.take_state(progress["optimizer"])
    trainer.schedule.progress = progress["schedule"]
    of_python, of_numpy, of_torch, of_ops, of_card = progress["generators"]
    random.setstate(of_python)
    np.random.set_state(of_numpy)
    torch.set_rng_state(of_torch.cpu())
    if (stream := stream_state()) is not None:
        stream.copy_(of_ops)
    if of_card is not None:
        torch.cuda.set_rng_state(of_card.cpu(), trainer.graph.device)


def _weights(trainer: Trainer) -> dict[str, Any]:
    """What has gone back to its first value is among them, and no large table that is as built."""
    network = trainer.network
    is_large = {
        path: sum(map(math.prod, each.shapes)) > _LARGE for path, each in network.as_built.items()
    }
    files = state_files(network, {k: x for k, x in network.as_built.items() if is_large[k]})
    return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}


def _load(trainer: Trainer, weights: dict[str, Any]) -> None:
    files = {name: content.tobytes() for name, content in weights.items()}
    load_state(trainer.network, files, trainer.graph.device, lambda: trainer.losses(trainer.train))
