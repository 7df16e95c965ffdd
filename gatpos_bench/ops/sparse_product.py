"""A sparse matrix times a dense one: aggregation over neighbours, and sparse input layers."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.edge_messages import EDGE_MESSAGES
from gatpos_bench.ops.edge_products import WEIGHTED_SUM
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix


def aggregate(
    x: Tensor, adjacency: SparseMatrix, *, edge_values: Tensor | None = None, relu: bool = False
) -> Tensor:
    """Return ``adjacency @ x``: each node's weighted sum over its neighbours.

    ``graph.adjacency(norm=...)`` gives the weights of a mean or of a GCN. Learned weights work too.

    Args:
        x: ``[N, channels]``.
        adjacency: ``[M, N]``.
        edge_values: ``[entries, channels]``, a row for each entry of ``adjacency``, which is added
            to the message ``x[u]`` that the entry weighs.
        relu: Apply ReLU to each message before it is weighed, as GINE does.
    """
    expect_shape("x", x, adjacency.shape[1], None)
    if edge_values is None and adjacency.values.requires_grad:
        weights, messages = adjacency.values.unsqueeze(1), (x.relu() if relu else x).unsqueeze(1)
        return WEIGHTED_SUM(weights, messages, None, adjacency.pattern).squeeze(1)
    if edge_values is None:
        return SPARSE_PRODUCT(x.relu() if relu else x, adjacency)
    expect_shape("edge_values", edge_values, len(adjacency.values), x.size(1))
    return EDGE_MESSAGES(x, adjacency, edge_values, relu)


def _reference(dense: Tensor, matrix: SparseMatrix) -> Tensor:
    terms = matrix.values.unsqueeze(1) * dense.index_select(0, matrix.pattern.columns)
    return terms.new_zeros(matrix.shape[0], dense.size(1)).index_add(0, matrix.pattern.rows, terms)


class _FusedSparseProduct(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.kernels, ctx.matrix = kernels, matrix
        ctx.save_for_backward(matrix.values)
        return kernels.multiply(matrix, dense.contiguous())

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # Unpacking makes torch raise if the values were written to since forward.
        _ = ctx.saved_tensors
        return None, ctx.kernels.multiply_transposed(ctx.matrix, grad), None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for channels in (3, 150):
        yield draw.parameter(draw.num_nodes, channels), draw.adjacency()
    tall = SparseMatrix.from_dense(draw.normal(24, 5).relu())
    yield draw.parameter(5, 230), tall


SPARSE_PRODUCT = Op("sparse_product", _reference, _FusedSparseProduct.apply, _examples)
