"""A tall dense matrix times a layer's weights, plus its bias, where a CPU's BLAS is slow at it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples

# With fewer rows or input channels, the kernel saves less time than it takes to set up.
MIN_ROWS, MIN_INPUTS = 192, 1


def beats_blas(x: Tensor, weight: Tensor) -> bool:
    """It depends on shapes and on the processor, never on a timing, so that a trial repeats."""
    rows, inner = x.shape
    is_worth_it = rows >= MIN_ROWS and inner >= MIN_INPUTS
    return is_worth_it and x.is_cpu and weight.numel() <= _largest_weight()


@cache
def _largest_weight() -> float:
    """On x86 torch's BLAS is Intel's, which is slow on AMD's processors and good on Intel's."""
    from llvmlite.binding import get_host_cpu_name

    if get_host_cpu_name().startswith("znver"):
        return math.inf
    return 128 * 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 0


def _reference(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = x @ weight
    return out if bias is None else out.add_(bias)


class _FusedDenseProduct(KernelFunction):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.kernels, inputs = kernels, (x.contiguous(), weight.contiguous())
        ctx.save_for_backward(*inputs)
        return kernels.forward(*inputs, None if bias is None else bias.contiguous())

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, for_x, _, for_bias = ctx.needs_input_grad
        return None, *ctx.kernels.backward(grad, *ctx.saved_tensors, for_x, for_bias)


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    yield draw.parameter(103, 100), draw.parameter(100, 133), draw.parameter(133)
    yield draw.normal(7, 1), draw.parameter(1, 35), None


DENSE_PRODUCT = Op("dense_product", _reference, _FusedDenseProduct.apply, _examples)
