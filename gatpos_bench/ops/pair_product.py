"""The elementwise product of each pair's two node vectors, without gathered copies of them."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.indices import as_integers
from gatpos_bench.ops.shapes import expect_shape


def pair_product(h: Tensor, pairs: Tensor) -> Tensor:
    """Return ``h[pairs[0]] * h[pairs[1]]``, for ``h`` ``[N, channels]`` and ``[2, n]``."""
    expect_shape("h", h, None, None)
    expect_shape("pairs", pairs, 2, None)
    return PAIR_PRODUCT(h, as_integers("pairs", pairs))


def _reference(h: Tensor, pairs: Tensor) -> Tensor:
    return h.index_select(0, pairs[0]) * h.index_select(0, pairs[1])


class _FusedPairProduct(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, h: Tensor, pairs: Tensor) -> Tensor:
        ctx.kernels, inputs = kernels, (h.contiguous(), pairs.contiguous())
        ctx.save_for_backward(*inputs)
        return kernels.forward(*inputs)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, ctx.kernels.backward(*ctx.saved_tensors, grad), None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    # Some nodes are in no pair, some in many, and some are paired with themselves.
    yield draw.parameter(9, 70), draw.nodes(2, 21) % 6


PAIR_PRODUCT = Op(
    "pair_product", _reference, _FusedPairProduct.apply, _examples, integer_arguments=(1,)
)
