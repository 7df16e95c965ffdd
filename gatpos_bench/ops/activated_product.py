"""A layer's activation together with the narrow products that follow it.

A wide hidden layer does not fit in the cache, so each pass over it waits for memory. Done as
separate ops, its residual, its activation and the output layer's two products make many passes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.elementwise import CODES, ELEMENTWISE, Activation
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix
from gatpos_bench.ops.sparse_product import SPARSE_PRODUCT, aggregate


@dataclass(eq=False)
class DeferredActivation:
    """``dropout(activation(x + residual + bias))``, computed only when ``linear`` multiplies it.

    Args:
        features: If given, ``residual`` is a weight, and ``features @ residual`` is what is added.
        companion: A weight whose product will be asked for too, and so is taken with the first.
    """

    x: Tensor
    features: SparseMatrix | None
    residual: Tensor | None
    bias: Tensor
    activation: Activation
    mask: DropoutMask
    companion: Tensor | None = None
    _companions_product: Tensor | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        rows, width = self.x.shape
        expect_shape("bias", self.bias, width)
        if self.features is not None:
            expect_shape("features", self.features, rows, None)
            rows = self.features.shape[1]
        if self.residual is not None:
            expect_shape("residual", self.residual, rows, width)

    @property
    def shape(self) -> torch.Size:
        return self.x.shape

    def times(self, weight: Tensor) -> Tensor:
        if weight is self.companion and self._companions_product is not None:
            # Handed out once, since the caller may write to it.
            product, self._companions_product = self._companions_product, None
            return product
        terms = self.x, self.features, self.residual, self.bias, self.activation, self.mask
        if self.companion is None or weight is self.companion:
            return ACTIVATED_PRODUCT(*terms, weight)
        both = ACTIVATED_PRODUCT(*terms, torch.cat([weight, self.companion], dim=1))
        parts = both.split_with_sizes([weight.size(1), self.companion.size(1)], dim=1)
        product, self._companions_product = (part.clone() for part in parts)
        return product

    def to_dense(self) -> Tensor:
        residual = self.residual
        if self.features is not None and residual is not None:
            residual = aggregate(residual, self.features)
        return ELEMENTWISE(self.x, residual, self.bias, self.activation, self.mask)


def _reference(
    x: Tensor,
    features: SparseMatrix | None,
    residual: Tensor | None,
    bias: Tensor,
    activation: str,
    mask: DropoutMask,
    weight: Tensor,
) -> Tensor:
    if features is not None:
        residual = SPARSE_PRODUCT.reference(residual, features)
    return ELEMENTWISE.reference(x, residual, bias, activation, mask) @ weight


class _FusedActivatedProduct(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, differentiate: bool, *arguments: Any) -> Tensor:
        x, features, residual, bias, activation, mask, weight = arguments
        ctx.kernels, ctx.features, ctx.constants = kernels, features, (CODES[activation], mask)
        residual, weight = None if residual is None else residual.contiguous(), weight.contiguous()
        terms = x.contiguous(), features, residual, bias.contiguous()
        out, hidden = kernels.forward(*terms, weight, *ctx.constants, differentiate)
        # Unpacking makes torch raise if the features were written to since forward.
        ctx.save_for_backward(hidden, weight, None if features is None else features.values)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (hidden, weight, _), kernels = ctx.saved_tensors, ctx.kernels
        grad_x, grad_bias, grad_weight = kernels.backward(grad, hidden, weight, *ctx.constants)
        grad_residual = grad_x if ctx.needs_input_grad[4] else None
        if grad_residual is not None and ctx.features is not None:
            grad_residual = kernels.multiply_transposed(ctx.features, grad_x)
        return None, None, grad_x, None, grad_residual, grad_bias, None, None, grad_weight


def _fused(kernels: ModuleType, *arguments: Any) -> Tensor:
    return _FusedActivatedProduct.apply(kernels, torch.is_grad_enabled(), *arguments)


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    features = SparseMatrix.from_dense(draw.normal(9, 5).relu())
    for matrix, residual, activation, mask in (
        (features, draw.parameter(5, 37), "elu", draw.mask()),
        (None, draw.parameter(9, 37), "relu", DropoutMask()),
    ):
        x, bias, weight = draw.parameter(9, 37), draw.parameter(37), draw.parameter(37, 6)
        yield x, matrix, residual, bias, activation, mask, weight


ACTIVATED_PRODUCT = Op("activated_product", _reference, _fused, _examples)
