"""Finds out whether a replay would do what the eager code does, and leaves no trace of trying."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext

import torch
from torch import Tensor

from gatpos_bench.errors import is_out_of_memory
from gatpos_bench.ops.random import stream_restored
from gatpos_bench.support.process_state import generators_restored
from gatpos_bench.tasks.task import Draw
from gatpos_bench.training.cuda_graphs import waits_refused
from gatpos_bench.training.models.state import Snapshot
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

_ASSIGNS = "the model assigns to its state, which a replay would not do"
_PADDING_MATTERS = "padding the batch changes its loss, a gradient or a buffer"
# For losses, gradients and buffers, as shares of a tensor's own size and of the largest one's.
# Rounding can put a unit on the other side of a ReLU, and a gradient of zero is rounding alone.
_TOLERANCES = (1e-4, 0.0), (5e-2, 1e-3), (1e-4, 1e-6)


def reason_against_steps(trainer: Trainer, draw: Draw, fixed: Draw) -> str | None:
    """``fixed`` is the draw as it would be captured."""

    def reason() -> str | None:
        # The first pass may wait, while it fills the caches of the whole graph.
        found = _outcome(trainer, fixed, may_wait=True)
        expected = found if fixed is draw else _outcome(trainer, draw, may_wait=True)
        if not all(map(_agree, expected, found, _TOLERANCES)):
            return _PADDING_MATTERS
        _outcome(trainer, fixed, may_wait=False)
        return None

    return _failure_or(reason)


def reason_against_validation(trainer: Trainer, stopping: EarlyStopping) -> str | None:
    def reason() -> str | None:
        before = Snapshot(trainer.network)
        with stream_restored():
            trainer.validate()
            trainer.shares_state = False
            try:
                with waits_refused():
                    trainer.validate()
            finally:
                trainer.shares_state = True
        states = filter(None, (before, stopping.best_state))
        return None if all(state.differs_only_in_place() for state in states) else _ASSIGNS

    return _failure_or(reason)


def _failure_or(find_reason: Callable[[], str | None]) -> str | None:
    """A fault that has nothing to do with capturing shows again in the eager step."""
    try:
        return find_reason()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return str(error)


def _outcome(trainer: Trainer, draw: Draw, may_wait: bool) -> list[list[Tensor]]:
    """The losses of a draw's batches, the gradients, and the buffers after them."""
    network, device = trainer.network, trainer.graph.device
    before, drawn = Snapshot(network), [each.to(device) for each in draw.drawn]
    try:
        with (
            generators_restored(),
            stream_restored(),
            nullcontext() if may_wait else waits_refused(),
        ):
            losses = [trainer.gradients(batch) for batch in draw.make(*drawn)]
        if not before.differs_only_in_place():
            raise RuntimeError(_ASSIGNS)
        gradients = (each.grad for each in network.parameters() if each.grad is not None)
        return [_copies(each) for each in (losses, gradients, network.buffers())]
    finally:
        network.zero_grad()
        before.restore()


def _copies(tensors: Iterable[Tensor]) -> list[Tensor]:
    real = (torch.view_as_real(each) if each.is_complex() else each for each in tensors)
    return [each.to_dense().float().clone() for each in real if each.numel()]


def _agree(expected: list[Tensor], found: list[Tensor], tolerances: tuple[float, float]) -> bool:
    if [each.shape for each in expected] != [each.shape for each in found] or not expected:
        return not (expected or found)
    sizes = torch.stack([each.abs().max() for each in expected])
    errors = torch.stack([(a - b).abs().max() for a, b in zip(expected, found, strict=True)])
    return bool((errors <= tolerances[0] * sizes + tolerances[1] * sizes.max()).all())
