"""Attention whose score needs the whole of an edge: dot products, GATv2, and terms of its own."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.edge_products import EDGE_LOGITS, WEIGHTED_SUM
from gatpos_bench.ops.edge_softmax import EDGE_SOFTMAX
from gatpos_bench.ops.elementwise import ELEMENTWISE
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.recording import is_recording, record
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern


def dot_product_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    adjacency: SparseMatrix,
    *,
    edge_keys: Tensor | None = None,
    edge_values: Tensor | None = None,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    r"""Average each node's neighbours under :math:`\mathrm{softmax}_u(q_v^\top k_u / \sqrt C)`.

    Queries, keys, values and the result are ``[N, heads, C]``. On each entry of the adjacency,
    ``edge_keys`` is added to the key and ``edge_values`` to the value; both are
    ``[entries, heads, C]``. The rest is as in :func:`additive_attention`.
    """
    _check_shapes(queries, keys, values, edge_keys, adjacency)
    scaled = queries * queries.size(2) ** -0.5
    terms = Terms(values, scaled, keys, None, edge_keys, edge_values)
    return attend(terms, adjacency, 0.0, dropout, training)


def dynamic_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    adjacency: SparseMatrix,
    *,
    vector: Tensor,
    edge_keys: Tensor | None = None,
    edge_values: Tensor | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    r"""Average them under GATv2's :math:`\mathrm{softmax}_u(a^\top \mathrm{LeakyReLU}(q_v + k_u))`.

    ``vector`` is :math:`a`, ``[heads, C]``. The rest is as in :func:`dot_product_attention`.
    """
    _check_shapes(queries, keys, values, edge_keys, adjacency)
    expect_shape("vector", vector, *values.shape[1:])
    terms = Terms(values, queries, keys, vector, edge_keys, edge_values)
    return attend(terms, adjacency, negative_slope, dropout, training)


def _check_shapes(
    queries: Tensor, keys: Tensor, values: Tensor, edge_keys: Tensor | None, adjacency: SparseMatrix
) -> None:
    expect_shape("values", values, adjacency.shape[0], None, None)
    expect_shape("adjacency", adjacency, len(values), len(values))
    expect_shape("queries", queries, *values.shape)
    expect_shape("keys", keys, *values.shape)
    if edge_keys is not None:
        expect_shape("edge_keys", edge_keys, len(adjacency.values), *values.shape[1:])


class Terms(NamedTuple):
    """What attention is computed from. Which of them are given says how an edge is scored.

    With queries and keys it is by their dot product or, with a vector too, as in GATv2. Without,
    it is as in GAT, from the values, both of its vectors, and any scores.
    """

    values: Any
    queries: Any = None
    keys: Any = None
    vector: Any = None
    edge_keys: Any = None
    edge_values: Any = None
    scores: Any = None
    edge_scores: Any = None


def attend(
    terms: Terms, adjacency: SparseMatrix, slope: float, dropout: float, training: bool
) -> Tensor:
    if terms.edge_values is not None:
        shape = adjacency.values.size(0), *terms.values.shape[1:]
        expect_shape("edge_values", terms.edge_values, *shape)
    mask = DropoutMask.draw(dropout, training, terms.values.device)
    if is_recording():
        return _in_steps(terms, adjacency.pattern, slope, mask)
    return PAIRWISE_ATTENTION(*terms, adjacency.pattern, slope, mask)


def _in_steps(
    terms: Terms, pattern: SparsePattern, slope: float, mask: DropoutMask, is_plain: bool = False
) -> Tensor:
    """By three ops, or by their references, which store each edge's weights."""
    to_logits, softmax, drop, average = (
        op.reference if is_plain else op
        for op in (EDGE_LOGITS, EDGE_SOFTMAX, ELEMENTWISE, WEIGHTED_SUM)
    )
    values, queries, keys, vector, edge_keys, edge_values, scores, edge_scores = terms
    if queries is None:
        # GAT's score is GATv2's with one channel for each head.
        dots = (values.unsqueeze(1) * vector).sum(-1)
        keys, queries = (dots if scores is None else scores + dots).unsqueeze(3).unbind(1)
        edge_keys = None if edge_scores is None else edge_scores.unsqueeze(2)
        vector = values.new_ones(values.size(1), 1)
    weights = softmax(to_logits(queries, keys, edge_keys, vector, pattern, slope), pattern)
    if mask.key is not None:
        weights = drop(weights, None, None, "identity", mask)
    record(pattern, weights)
    return average(weights, values, edge_values, pattern)


def _reference(*arguments: Any) -> Tensor:
    *terms, pattern, slope, mask = arguments
    return _in_steps(Terms(*terms), pattern, slope, mask, is_plain=True)


class _FusedPairwiseAttention(KernelFunction):
    """Stores nothing per edge: backward scores each edge again."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        terms = Terms(*(x if x is None else x.contiguous() for x in arguments[:-3]))
        ctx.kernels, ctx.constants = kernels, arguments[-3:]
        out, softmax = kernels.forward(terms, *ctx.constants)
        ctx.save_for_backward(*terms, out, softmax)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *terms, out, softmax = ctx.saved_tensors
        grads = ctx.kernels.backward(grad, Terms(*terms), out, softmax, *ctx.constants)
        return None, *grads, None, None, None


def _fused(kernels: ModuleType, *arguments: Any) -> Tensor:
    terms = Terms(*arguments[:-3])
    is_bare = terms.queries is not None and terms.edge_keys is None and terms.edge_values is None
    if is_bare or kernels.TAKES_EDGE_TERMS:
        return _FusedPairwiseAttention.apply(kernels, *arguments)
    return _in_steps(terms, *arguments[-3:])


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    pattern = draw.adjacency().pattern
    nodes, edges = draw.num_nodes, len(pattern.columns)
    for heads, channels, names in (
        (1, 5, "queries keys vector"),
        (18, 4, "queries keys"),
        (2, 40, "queries keys vector edge_keys edge_values"),
        (3, 8, "vector edge_values scores edge_scores"),
    ):
        shapes = {
            "vector": (heads, channels) if "queries" in names else (2, heads, channels),
            **dict.fromkeys(["values", "queries", "keys"], (nodes, heads, channels)),
            **dict.fromkeys(["edge_keys", "edge_values"], (edges, heads, channels)),
            "scores": (nodes, 2, heads),
            "edge_scores": (edges, heads),
        }
        terms = Terms(
            **{name: draw.parameter(*shapes[name]) for name in ("values", *names.split())}
        )
        yield *terms, pattern, 0.2, draw.mask()


PAIRWISE_ATTENTION = Op("pairwise_attention", _reference, _fused, _examples)
