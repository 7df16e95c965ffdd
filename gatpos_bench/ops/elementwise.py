"""What follows a layer, in one pass over memory: residual, bias, activation and dropout."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Literal, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.joined import JoinedMatrix
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix

Activation = Literal["identity", "relu", "elu"]
Features = TypeVar("Features", bound=Tensor | SparseMatrix)

_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": torch.clone,
    "relu": F.relu,
    "elu": F.elu,
}
# How the kernels name the activations.
IDENTITY, RELU, ELU = range(3)
CODES = {"identity": IDENTITY, "relu": RELU, "elu": ELU}


def activate(
    x: Tensor,
    activation: Activation = "identity",
    *,
    residual: Tensor | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    """Return ``dropout(activation(x + residual + bias))`` for ``x`` of shape ``[N, channels]``."""
    expect_shape("x", x, None, None)
    if residual is not None:
        expect_shape("residual", residual, *x.shape)
    if bias is not None:
        expect_shape("bias", bias, x.size(1))
    if activation not in _FUNCTIONS:
        raise ValueError(f"activation is one of {', '.join(_FUNCTIONS)}, not {activation!r}")
    return ELEMENTWISE(x, residual, bias, activation, DropoutMask.draw(dropout, training, x.device))


def dropout(x: Features, rate: float, training: bool = True) -> Features:
    """Drop elements of a tensor, or only the non-zeros of a :class:`SparseMatrix`."""
    if not training or rate == 0:
        return x
    out: Any
    if isinstance(x, JoinedMatrix):
        out = JoinedMatrix(dropout(x.sparse, rate), dropout(x.dense, rate))
    elif isinstance(x, SparseMatrix):
        out = x.with_values(dropout(x.values, rate))
    else:
        assert isinstance(x, Tensor)
        out = activate(x.reshape(1, x.numel()), dropout=rate).view(x.shape)
    return out


def _reference(
    x: Tensor, residual: Tensor | None, bias: Tensor | None, activation: str, mask: DropoutMask
) -> Tensor:
    for term in (residual, bias):
        x = x if term is None else x + term
    return mask.apply(_FUNCTIONS[activation](x))


class _FusedElementwise(KernelFunction):
    """Backward reads the activation's slope off the output, so no input is kept."""

    @staticmethod
    def forward(
        ctx: Any,
        kernels: ModuleType,
        x: Tensor,
        residual: Tensor | None,
        bias: Tensor | None,
        activation: str,
        mask: DropoutMask,
    ) -> Tensor:
        ctx.kernels, ctx.constants = kernels, (CODES[activation], mask)
        terms = (term if term is None else term.contiguous() for term in (x, residual, bias))
        out = kernels.forward(*terms, *ctx.constants)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, _, with_residual, with_bias, _, _ = ctx.needs_input_grad
        grad_x, grad_bias = ctx.kernels.backward(
            grad, *ctx.saved_tensors, *ctx.constants, with_bias
        )
        return None, grad_x, grad_x if with_residual else None, grad_bias, None, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    yield draw.parameter(9, 37), draw.parameter(9, 37), draw.parameter(37), "elu", draw.mask()
    yield draw.parameter(70, 5), None, draw.parameter(5), "relu", DropoutMask()
    yield draw.parameter(1, 300), None, None, "identity", draw.mask()


ELEMENTWISE = Op("elementwise", _reference, _FusedElementwise.apply, _examples)
