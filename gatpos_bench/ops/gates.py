"""GatedGCN's two steps: scores for each edge and channel, and the mean under their gates."""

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

SMALLEST_TOTAL = 1e-6


def add_ends(edges: Tensor, targets: Tensor, sources: Tensor, adjacency: SparseMatrix) -> Tensor:
    """Return ``edges + targets[v] + sources[u]``, with a row for each entry ``(v, u)``."""
    expect_shape("edges", edges, adjacency.values.size(0), None)
    expect_shape("targets", targets, adjacency.shape[0], edges.size(1))
    expect_shape("sources", sources, adjacency.shape[1], edges.size(1))
    return EDGE_ENDS(edges, targets, sources, adjacency.pattern)


def gated_mean(x: Tensor, adjacency: SparseMatrix, scores: Tensor) -> Tensor:
    r"""Return :math:`\sum_u g_{vu} x_u / (\sum_u g_{vu} + 10^{-6})`, for each channel.

    Args:
        x: ``[N, channels]``.
        adjacency: :math:`A`, ``[M, N]``.
        scores: ``[entries, channels]``. The gates are :math:`g_{vu} = A_{vu} \sigma(s_{vu})`.
    """
    expect_shape("x", x, adjacency.shape[1], None)
    expect_shape("scores", scores, adjacency.values.size(0), x.size(1))
    return GATED_MEAN(x, adjacency, scores)


def _reference_ends(
    edges: Tensor, targets: Tensor, sources: Tensor, pattern: SparsePattern
) -> Tensor:
    return edges + (
        targets.index_select(0, pattern.rows) + sources.index_select(0, pattern.columns)
    )


def _reference_mean(x: Tensor, matrix: SparseMatrix, scores: Tensor) -> Tensor:
    gates, rows = matrix.values.unsqueeze(1) * scores.sigmoid(), matrix.pattern.rows
    zeros = gates.new_zeros(matrix.shape[0], x.size(1))
    sums = zeros.index_add(0, rows, gates * x.index_select(0, matrix.pattern.columns))
    return sums / (zeros.index_add(0, rows, gates) + SMALLEST_TOTAL)


class _FusedEnds(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        *tensors, ctx.pattern = arguments
        ctx.kernels = kernels
        return kernels.add_ends(*(each.contiguous() for each in tensors), ctx.pattern)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, grad, *ctx.kernels.sums_at_ends(grad, ctx.pattern), None


class _FusedGatedMean(KernelFunction):
    """Backward forms each gate again."""

    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, x: Tensor, matrix: SparseMatrix, scores: Tensor
    ) -> Tensor:
        ctx.kernels, ctx.pattern = kernels, matrix.pattern
        inputs = [each.contiguous() for each in (matrix.values, x, scores)]
        out, totals = kernels.forward(ctx.pattern, *inputs)
        ctx.save_for_backward(*inputs, out, totals)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x, grad_scores = ctx.kernels.backward(ctx.pattern, *ctx.saved_tensors, grad)
        return None, grad_x, None, grad_scores


def _end_examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    pattern = draw.adjacency().pattern
    rows = len(pattern.columns), draw.num_nodes, draw.num_nodes
    yield *(draw.parameter(count, 19) for count in rows), pattern


def _mean_examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    matrix = draw.adjacency()
    matrix = matrix.with_values(matrix.values.abs() + 0.1)
    yield draw.parameter(draw.num_nodes, 19), matrix, draw.parameter(len(matrix.values), 19)


EDGE_ENDS = Op("gates", _reference_ends, _FusedEnds.apply, _end_examples)
GATED_MEAN = Op("gates", _reference_mean, _FusedGatedMean.apply, _mean_examples)
