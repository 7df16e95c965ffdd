"""A normalisation with all that goes before and after it, fused if it is batch normalisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.elementwise import ELEMENTWISE, ELU, IDENTITY, RELU, Activation, activate
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.hooks import has_hooks
from gatpos_bench.ops.padding import real_rows_of
from gatpos_bench.ops.random import DropoutMask

_CODES = {"identity": IDENTITY, "relu": RELU, "elu": ELU}


def normalise(
    x: Tensor,
    norm: nn.Module,
    activation: Activation = "identity",
    *,
    residual: Tensor | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    training: bool = True,
    skip: Tensor | None = None,
) -> Tensor:
    """Return ``skip + dropout(activation(norm(x + residual + bias)))``, for ``[N, channels]``.

    ``norm`` is any module. An ordinary ``nn.BatchNorm1d`` without hooks is not called: one
    kernel does all of the steps, and updates the module's running statistics.
    """
    may_fuse = activation in _CODES and not has_hooks(norm)
    if may_fuse and type(norm) is nn.BatchNorm1d and norm.momentum is not None:
        state = norm.weight, norm.bias, norm.running_mean, norm.running_var
        is_whole = norm.track_running_stats and all(each is not None for each in state)
        if is_whole and _suit_the_kernels(x.shape, (residual, skip), (bias, *state)):
            if norm.training and (count := norm.num_batches_tracked) is not None:
                count.add_(1)
            mask = DropoutMask.draw(dropout, training, x.device)
            constants = norm.training, float(norm.momentum), float(norm.eps), activation
            steps = Steps(*constants, mask, real_rows_of(x) if norm.training else None)
            return BATCH_NORM(x, residual, bias, skip, *state, steps)
    if has_hooks(norm) or not _does_nothing(norm):
        if residual is not None or bias is not None:
            x = activate(x, residual=residual, bias=bias)
        x, residual, bias = norm(x), None, None
    out = activate(x, activation, residual=residual, bias=bias, dropout=dropout, training=training)
    return out if skip is None else skip + out


def _suit_the_kernels(
    shape: torch.Size, matrices: Iterable[Tensor | None], vectors: Iterable[Tensor | None]
) -> bool:
    """Otherwise the steps are taken one by one, and each says what is wrong with its input."""
    for tensors, wanted in ((matrices, shape), (vectors, shape[1:])):
        for x in tensors:
            if x is not None and not (x.shape == wanted and x.is_contiguous()):
                return False
    return len(shape) == 2 and shape[0] > 1


def _does_nothing(norm: nn.Module) -> bool:
    return type(norm) is nn.Identity or (type(norm) is nn.Sequential and not len(norm))


class Steps(NamedTuple):
    uses_batch: bool
    """Whether to normalise by the batch's statistics, or by the running ones."""
    momentum: float
    eps: float
    activation: Activation
    mask: DropoutMask
    real_rows: Tensor | None = None
    """Of a padded batch. The other rows count for nothing, and give zeros."""

    @property
    def activation_code(self) -> int:
        return _CODES[self.activation]


def _reference(
    x: Tensor,
    residual: Tensor | None,
    bias: Tensor | None,
    skip: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
    steps: Steps,
) -> Tensor:
    for term in (residual, bias):
        x = x if term is None else x + term
    if steps.real_rows is None:
        x = F.batch_norm(x, mean, variance, scale, shift, *steps[:3])
    else:
        spread, centre = moments(x, steps.real_rows)
        update_statistics(mean, variance, centre.detach(), spread.detach(), len(x), steps)
        x = (x - centre) * (spread + steps.eps).rsqrt() * scale + shift
    out = ELEMENTWISE.reference(x, None, None, steps.activation, steps.mask)
    out = out if skip is None else skip + out
    return out if steps.real_rows is None else out.where(_is_real(x, steps.real_rows), 0)


def moments(x: Tensor, real_rows: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each channel's variance and mean."""
    if real_rows is None:
        return torch.var_mean(x, 0, correction=0)
    is_real = _is_real(x, real_rows)
    centre = x.where(is_real, 0).sum(0) / real_rows
    return (x - centre).where(is_real, 0).square().sum(0) / real_rows, centre


def update_statistics(
    mean: Tensor, variance: Tensor, centre: Tensor, spread: Tensor, rows: int, steps: Steps
) -> None:
    count = rows if steps.real_rows is None else steps.real_rows
    mean.lerp_(centre, steps.momentum)
    variance.lerp_(spread * (count / (count - 1)), steps.momentum)


def _is_real(x: Tensor, real_rows: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device).unsqueeze(1) < real_rows


class _FusedBatchNorm(KernelFunction):
    """Keeps only ``x + residual``. The bias just moves the mean, so it is added to no row."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, x: Tensor, *arguments: Any) -> Tensor:
        out, summed, statistics = kernels.forward(x.contiguous(), *arguments)
        *_, scale, shift, _, _, ctx.steps = arguments
        ctx.kernels = kernels
        ctx.save_for_backward(summed, statistics, scale, shift)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.steps.real_rows is not None:
            grad = grad.where(_is_real(grad, ctx.steps.real_rows), 0)
        grad_x, grad_bias, *of_norm = ctx.kernels.backward(grad, *ctx.saved_tensors, ctx.steps)
        _, _, for_residual, for_bias, for_skip, *_ = ctx.needs_input_grad
        grad_residual, grad_skip = grad_x if for_residual else None, grad if for_skip else None
        of_terms = grad_x, grad_residual, grad_bias if for_bias else None, grad_skip
        return None, *of_terms, *of_norm, None, None, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for rows, width, has_terms, steps in (
        (9, 19, True, Steps(True, 0.1, 1e-5, "elu", draw.mask(), draw.nodes(1).long()[0] % 2 + 5)),
        (70, 19, True, Steps(True, 0.1, 1e-5, "elu", draw.mask())),
        (9, 37, False, Steps(True, 0.1, 1e-5, "relu", DropoutMask())),
        (3, 5, True, Steps(False, 0.1, 1e-3, "identity", DropoutMask())),
    ):
        terms = draw.parameter(rows, width), draw.parameter(width), draw.parameter(rows, width)
        state = draw.parameter(width), draw.parameter(width), *draw.normal(2, width).exp()
        yield draw.parameter(rows, width), *(terms if has_terms else [None] * 3), *state, steps


BATCH_NORM = Op(
    "batch_norm", _reference, _FusedBatchNorm.apply, _examples, updated_arguments=(6, 7)
)
