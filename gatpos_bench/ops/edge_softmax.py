"""Attention weights from logits that are given for each edge."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern


def edge_softmax(logits: Tensor, adjacency: SparseMatrix) -> Tensor:
    """Take the softmax of ``logits``, ``[entries, heads]``, within each row of ``adjacency``."""
    expect_shape("logits", logits, len(adjacency.values), None)
    return EDGE_SOFTMAX(logits, adjacency.pattern)


def _reference(logits: Tensor, pattern: SparsePattern) -> Tensor:
    rows, per_row = pattern.rows.long(), logits.new_zeros(pattern.shape[0], logits.size(1))
    largest = per_row.scatter_reduce(
        0, rows.unsqueeze(1).expand_as(logits), logits.detach(), "amax", include_self=False
    )
    weights = (logits - largest.index_select(0, rows)).exp()
    return weights / per_row.index_add(0, rows, weights).index_select(0, rows)


class _FusedEdgeSoftmax(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, logits: Tensor, pattern: SparsePattern) -> Tensor:
        weights = kernels.forward(logits.contiguous(), pattern)
        ctx.kernels, ctx.pattern = kernels, pattern
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, ctx.kernels.backward(grad, *ctx.saved_tensors, ctx.pattern), None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for heads, scale in ((1, 200), (18, 1)):
        pattern = draw.adjacency().pattern
        yield (scale * draw.normal(len(pattern.columns), heads)).requires_grad_(), pattern


EDGE_SOFTMAX = Op("edge_softmax", _reference, _FusedEdgeSoftmax.apply, _examples)
