"""The two products of attention with a term for each edge: into logits, and out of weights.

The gradients of each are made of the other, so they share one module of kernels.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.recording import record
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern


def aggregate_heads(
    values: Tensor, adjacency: SparseMatrix, weights: Tensor, *, edge_values: Tensor | None = None
) -> Tensor:
    r"""Sum each node's messages under weights for each head: :math:`\sum_u w_{vu} (x_u + m_{vu})`.

    Args:
        values: :math:`x`, ``[N, heads, channels]``.
        adjacency: ``[M, N]``. Only its pattern counts.
        weights: :math:`w`, ``[entries, heads]``, such as those of :func:`edge_softmax`.
        edge_values: :math:`m`, ``[entries, heads, channels]``.

    Returns:
        ``[M, heads, channels]``.
    """
    expect_shape("values", values, adjacency.shape[1], None, None)
    expect_shape("weights", weights, len(adjacency.values), values.size(1))
    if edge_values is not None:
        expect_shape("edge_values", edge_values, *weights.shape, values.size(2))
    record(adjacency.pattern, weights)
    return WEIGHTED_SUM(weights, values, edge_values, adjacency.pattern)


def _from_sources(x: Tensor, edge_terms: Tensor | None, pattern: SparsePattern) -> Tensor:
    gathered = x.index_select(0, pattern.columns)
    return gathered if edge_terms is None else gathered + edge_terms


def _reference_sum(
    weights: Tensor, values: Tensor, edge_values: Tensor | None, pattern: SparsePattern
) -> Tensor:
    messages = weights.unsqueeze(-1) * _from_sources(values, edge_values, pattern)
    out = values.new_zeros(pattern.shape[0], *values.shape[1:])
    return out.index_add(0, pattern.rows.long(), messages)


def _reference_logits(
    queries: Tensor,
    keys: Tensor,
    edge_keys: Tensor | None,
    vector: Tensor | None,
    pattern: SparsePattern,
    slope: float,
) -> Tensor:
    """``[entries, heads]``: dot products, or with a ``vector`` the scores of GATv2."""
    query, key = queries.index_select(0, pattern.rows), _from_sources(keys, edge_keys, pattern)
    terms = query * key if vector is None else vector * F.leaky_relu(query + key, slope)
    return terms.sum(-1)


def _keep(ctx: Any, *tensors: Tensor | None) -> list[Tensor | None]:
    contiguous = [x if x is None else x.contiguous() for x in tensors]
    ctx.save_for_backward(*contiguous)
    return contiguous


class _FusedWeightedSum(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        *tensors, ctx.pattern = arguments
        ctx.kernels = kernels
        return kernels.sums(*_keep(ctx, *tensors), ctx.pattern)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kernels, pattern, (weights, values, edge_values) = (
            ctx.kernels,
            ctx.pattern,
            ctx.saved_tensors,
        )
        product = grad, values, edge_values, None, pattern, 0.0
        grad_values = kernels.sums(weights, grad, None, *pattern.transposed)
        grad_edges = None if edge_values is None else kernels.spread(weights, *product)[0]
        return None, kernels.logits(*product), grad_values, grad_edges, None


class _FusedEdgeLogits(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        *tensors, ctx.pattern, ctx.slope = arguments
        ctx.kernels = kernels
        return kernels.logits(*_keep(ctx, *tensors), ctx.pattern, ctx.slope)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kernels, pattern = ctx.kernels, ctx.pattern
        queries, keys, edge_keys, vector = tensors = ctx.saved_tensors
        grad_edges, grad_vector = kernels.spread(grad, *tensors, pattern, ctx.slope)
        if vector is None:
            grad_queries = kernels.sums(grad, keys, edge_keys, pattern)
            grad_keys = kernels.sums(grad, queries, None, *pattern.transposed)
        else:
            # Query, key and edge term are added, so each edge gives the three one gradient.
            unweighted = torch.ones_like(grad), None, grad_edges
            grad_queries = kernels.sums(*unweighted, pattern)
            grad_keys = kernels.sums(*unweighted, *pattern.transposed)
        grad_edges = None if edge_keys is None else grad_edges
        return None, grad_queries, grad_keys, grad_edges, grad_vector, None, None


def _sum_examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for heads, channels, has_edge_terms in ((1, 5, True), (18, 7, True), (2, 64, False)):
        pattern = draw.adjacency().pattern
        weights = draw.parameter(len(pattern.columns), heads)
        edge_values = draw.parameter(*weights.shape, channels) if has_edge_terms else None
        yield weights, draw.parameter(draw.num_nodes, heads, channels), edge_values, pattern


def _logit_examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for heads, channels, is_dynamic in ((18, 1, True), (2, 20, True), (5, 16, False)):
        pattern = draw.adjacency().pattern
        rows = draw.num_nodes, draw.num_nodes, len(pattern.columns)
        tensors = [draw.parameter(count, heads, channels) for count in rows]
        yield *tensors, draw.parameter(heads, channels) if is_dynamic else None, pattern, 0.2


WEIGHTED_SUM = Op("edge_products", _reference_sum, _FusedWeightedSum.apply, _sum_examples)
EDGE_LOGITS = Op("edge_products", _reference_logits, _FusedEdgeLogits.apply, _logit_examples)
