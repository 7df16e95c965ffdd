"""The sum or maximum over each graph of a batch, with no matrix to build for each batch."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.indices import repeated_numbers


def _reference(h: Tensor, sizes: Tensor, takes_largest: bool) -> Tensor:
    """The sums or maxima of consecutive runs of rows, whose ``sizes`` add up to all of ``h``."""
    runs = torch.repeat_interleave(sizes, output_size=len(h))
    zeros = h.new_zeros(len(sizes), h.size(1))
    if not takes_largest:
        return zeros.index_add(0, runs, h)
    largest = (zeros - torch.inf).scatter_reduce(0, runs.unsqueeze(1).expand_as(h), h, "amax")
    return largest.where(sizes.unsqueeze(1) > 0, 0)


class _FusedPooling(KernelFunction):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, h: Tensor, sizes: Tensor, takes_largest: bool
    ) -> Tensor:
        ctx.kernels, ctx.rows, sizes = kernels, h.size(0), sizes.contiguous()
        out = kernels.pool(h.contiguous(), sizes, takes_largest)
        ctx.save_for_backward(sizes, *((h, out) if takes_largest else ()))
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sizes, *of_maximum = ctx.saved_tensors
        runs = repeated_numbers(sizes, ctx.rows)
        if not of_maximum:
            return None, grad.index_select(0, runs), None, None
        # Equal maxima share the gradient.
        h, out = of_maximum
        is_largest = out.index_select(0, runs).eq_(h)
        shares = grad / ctx.kernels.pool(is_largest, sizes, False)
        return None, is_largest.mul_(shares.index_select(0, runs)), None, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    sizes = torch.tensor([1, 0, 37, 3], device=draw.device)
    yield draw.parameter(41, 70), sizes, False
    yield draw.normal(41, 70).round().requires_grad_(), sizes, True


POOLING = Op("pooling", _reference, _FusedPooling.apply, _examples, integer_arguments=(1,))
