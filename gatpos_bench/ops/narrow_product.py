"""A dense product with few output channels, as in a model's last layer, at which BLAS is slow."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples

MAX_CHANNELS = 32


class _FusedNarrowProduct(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, x: Tensor, weight: Tensor) -> Tensor:
        ctx.kernels = kernels
        ctx.save_for_backward(x, weight)
        return kernels.multiply(x, weight)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        _, for_x, for_weight = ctx.needs_input_grad
        grad_x = ctx.kernels.multiply(grad, weight.T) if for_x else None
        grad_weight = ctx.kernels.multiply_transposed(grad, x).T if for_weight else None
        return None, grad_x, grad_weight


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for rows, inner, channels in ((45, 70, 5), (3, 7, 19)):
        yield draw.parameter(rows, inner), draw.parameter(inner, channels)


NARROW_PRODUCT = Op("narrow_product", torch.matmul, _FusedNarrowProduct.apply, _examples)
