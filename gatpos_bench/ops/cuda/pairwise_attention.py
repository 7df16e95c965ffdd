"""CUDA kernels of dot-product and GATv2 attention, laid out as those of additive attention."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.cuda.random import drop
from gatpos_bench.ops.cuda.segments import own_segment, segments_of, store_share
from gatpos_bench.ops.cuda.tiles import (
    LOWEST,
    neighbours,
    own_heads,
    rows_of,
    tiling,
    whole_softmax,
)
from gatpos_bench.ops.pairwise_attention import Terms
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.sparse import SparsePattern

TAKES_EDGE_TERMS = False
"""A GPU has the bandwidth for the three kernels that store each edge's weights."""


def forward(
    terms: Terms, pattern: SparsePattern, slope: float, mask: DropoutMask
) -> tuple[Tensor, Tensor]:
    values, queries, keys, vector, *_ = terms
    segments, (tiles, sizes) = segments_of(pattern), tiling(values)
    grid = len(segments), tiles
    scoring = segments.table, pattern.columns, queries, keys, vector, float(slope)
    shares = values.new_zeros(len(segments), 3, values.size(1))
    launch(_softmax_shares, grid, *scoring, shares, **sizes)
    out, softmax = torch.empty_like(values), values.new_empty(len(values), 2, values.size(1))
    overflow, dropout = segments.overflow_for(out), (mask.key, mask.threshold, mask.scale)
    tensors = segments.first_of_row, shares, values, softmax, out, overflow
    launch(_forward, grid, *scoring, *tensors, *dropout, **sizes)
    segments.add_overflow(out, overflow)
    return out, softmax


def backward(
    grad: Tensor,
    terms: Terms,
    out: Tensor,
    softmax: Tensor,
    pattern: SparsePattern,
    slope: float,
    mask: DropoutMask,
) -> Terms:
    values, queries, keys, vector, *_ = terms
    tiles, sizes = tiling(values)
    shared = grad, values, softmax, (grad * out).sum(2), mask.key, mask.threshold, mask.scale

    def one_pass(
        rows: SparsePattern, order: Tensor | None, own: Tensor, other: Tensor
    ) -> list[Tensor]:
        """The gradient of ``own``; then by source that of the values, else the vector's by row."""
        segments, grads = segments_of(rows), [torch.empty_like(own) for _ in range(2)]
        overflows = [segments.overflow_for(own) for _ in grads]
        scoring = segments.table, rows.columns, own, other, vector, float(slope)
        launch(
            _backward, (len(segments), tiles), *scoring, order, *grads, *overflows, *shared, **sizes
        )
        for each, overflow in zip(grads, overflows, strict=True):
            segments.add_overflow(each, overflow)
        return grads

    grad_queries, vector_shares = one_pass(pattern, None, queries, keys)
    grad_keys, grad_values = one_pass(*pattern.transposed, keys, queries)
    grad_vector = None if vector is None else vector_shares.sum(0)
    return Terms(grad_values, grad_queries, grad_keys, grad_vector)


@triton.jit
def _logits(
    own: Tile, others: Tile, vector: Pointer, slope: Scalar, at: Tile, exists: Tile
) -> tuple[Tile, Tile, Tile]:
    """The logits, and their derivatives by ``own`` and by the vector."""
    if vector is None:
        by_own, by_vector = others, tl.zeros_like(others)
        terms = own[None, :, :] * others
    else:
        total, a = own[None, :, :] + others, tl.load(vector + at, exists, 0.0)[None, :, :]
        slopes = tl.where(total > 0, 1.0, slope)
        by_own, by_vector = a * slopes, total * slopes
        terms = a * by_vector
    return tl.sum(terms, 2), by_own, by_vector


@triton.jit
def _softmax_shares(
    table: Pointer,
    columns: Pointer,
    queries: Pointer,
    keys: Pointer,
    vector: Pointer,
    slope: Scalar,
    shares: Pointer,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    E: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
) -> None:
    row, first, last, _spill = own_segment(table)
    heads, at, exists = own_heads(HEADS, CHANNELS, H, C)
    query = tl.load(queries + row * HEADS * CHANNELS + at, exists, 0.0)
    top, total = tl.full((H,), LOWEST, tl.float32), tl.zeros((H,), tl.float32)
    for start in range(first, last, E):
        _edges, sources, valid = neighbours(columns, start, last, heads, HEADS, E)
        others = rows_of(keys, sources, HEADS * CHANNELS, at, valid, exists)
        logits = tl.where(valid, _logits(query, others, vector, slope, at, exists)[0], LOWEST)
        higher = tl.maximum(top, tl.max(logits, 0))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(logits - higher[None, :]), 0)
        top = higher
    cells = shares + tl.program_id(0).to(tl.int64) * 3 * HEADS + heads
    tl.store(cells, top, heads < HEADS)
    tl.store(cells + HEADS, total, heads < HEADS)


@triton.jit
def _forward(
    table: Pointer,
    columns: Pointer,
    queries: Pointer,
    keys: Pointer,
    vector: Pointer,
    slope: Scalar,
    first_of_row: Pointer,
    shares: Pointer,
    values: Pointer,
    softmax: Pointer,
    out: Pointer,
    overflow: Pointer,
    key: Pointer,
    threshold: Scalar,
    scale: Scalar,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    E: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
) -> None:
    row, first, last, spill = own_segment(table)
    heads, at, exists = own_heads(HEADS, CHANNELS, H, C)
    shift, norm, _mean_slope = whole_softmax(
        shares, first_of_row, softmax, row, spill, heads, HEADS, H
    )
    query = tl.load(queries + row * HEADS * CHANNELS + at, exists, 0.0)
    total = tl.zeros((E, H, C), tl.float32)
    for start in range(first, last, E):
        edges, sources, valid = neighbours(columns, start, last, heads, HEADS, E)
        others = rows_of(keys, sources, HEADS * CHANNELS, at, valid, exists)
        logits = _logits(query, others, vector, slope, at, exists)[0]
        weights = tl.exp(tl.where(valid, logits - shift[None, :], LOWEST)) * norm[None, :]
        weights = drop(weights, edges * HEADS + heads[None, :], key, threshold, scale)
        total += weights[:, :, None] * rows_of(values, sources, HEADS * CHANNELS, at, valid, exists)
    store_share(out, overflow, row, spill, HEADS * CHANNELS, at, tl.sum(total, 0), exists)


@triton.jit
def _backward(
    table: Pointer,
    columns: Pointer,
    own: Pointer,
    other: Pointer,
    vector: Pointer,
    slope: Scalar,
    order: Pointer,
    grad_own: Pointer,
    second: Pointer,
    overflow: Pointer,
    second_overflow: Pointer,
    grad: Pointer,
    values: Pointer,
    softmax: Pointer,
    pulls: Pointer,
    key: Pointer,
    threshold: Scalar,
    scale: Scalar,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    E: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
) -> None:
    """By target if ``order`` is None, else by source: scores are symmetric in query and key."""
    row, first, last, spill = own_segment(table)
    heads, at, exists = own_heads(HEADS, CHANNELS, H, C)
    width: tl.constexpr = HEADS * CHANNELS
    centre = tl.load(own + row * width + at, exists, 0.0)
    total, second_total = tl.zeros((E, H, C), tl.float32), tl.zeros((E, H, C), tl.float32)
    for start in range(first, last, E):
        edges, nodes, valid = neighbours(columns, start, last, heads, HEADS, E)
        if order is None:
            targets, sources, position = tl.zeros_like(nodes) + row, nodes, edges
        else:
            targets, sources = nodes, tl.zeros_like(nodes) + row
            position = tl.load(order + edges, edges < last, 0).to(tl.int64)
        others = rows_of(other, nodes, width, at, valid, exists)
        logits, by_own, by_vector = _logits(centre, others, vector, slope, at, exists)
        cells = softmax + 2 * targets * HEADS + heads[None, :]
        weights = tl.exp(tl.where(valid, logits - tl.load(cells, valid, 0.0), LOWEST))
        weights *= tl.load(cells + HEADS, valid, 0.0)
        dropped = drop(weights, position * HEADS + heads[None, :], key, threshold, scale)
        upstream = rows_of(grad, targets, width, at, valid, exists)
        per_head = dropped * tl.sum(
            upstream * rows_of(values, sources, width, at, valid, exists), 2
        )
        per_head -= weights * tl.load(pulls + targets * HEADS + heads[None, :], valid, 0.0)
        total += per_head[:, :, None] * by_own
        if order is None:
            second_total += per_head[:, :, None] * by_vector
        else:
            second_total += dropped[:, :, None] * upstream
    store_share(grad_own, overflow, row, spill, width, at, tl.sum(total, 0), exists)
    store_share(second, second_overflow, row, spill, width, at, tl.sum(second_total, 0), exists)
