"""CUDA kernels of GatedGCN's steps, laid out as those of aggregation with edge terms."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda import edge_products
from gatpos_bench.ops.cuda.edge_messages import cells_of, tiling
from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.cuda.segments import own_segment, segments_of, store_share
from gatpos_bench.ops.gates import SMALLEST_TOTAL
from gatpos_bench.ops.sparse import SparsePattern


def add_ends(edges: Tensor, targets: Tensor, sources: Tensor, pattern: SparsePattern) -> Tensor:
    out, (tiles, sizes) = torch.empty_like(edges), tiling(edges.size(1))
    grid = triton.cdiv(len(edges), sizes["ENTRIES"]), tiles
    tensors = pattern.rows, pattern.columns, edges, targets, sources, out
    launch(_add_ends, grid, *tensors, *edges.shape, **sizes)
    return out


def sums_at_ends(edges: Tensor, pattern: SparsePattern) -> tuple[Tensor, ...]:
    unweighted = edges.new_ones(len(edges), 1), None, edges.unsqueeze(1)
    ways = (pattern,), pattern.transposed
    return tuple(edge_products.sums(*unweighted, *way).squeeze(1) for way in ways)


def forward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, scores: Tensor
) -> tuple[Tensor, Tensor]:
    segments, (tiles, sizes) = segments_of(pattern), tiling(x.size(1))
    sums, totals = results = [x.new_empty(pattern.shape[0], x.size(1)) for _ in range(2)]
    overflows = [segments.overflow_for(each) for each in results]
    tensors = segments.table, pattern.columns, weights, x, scores, *results, *overflows
    launch(_forward, (len(segments), tiles), *tensors, x.size(1), **sizes)
    for each, overflow in zip(results, overflows, strict=True):
        segments.add_overflow(each, overflow)
    return sums.div_(totals.add_(SMALLEST_TOTAL)), totals


def backward(
    pattern: SparsePattern,
    weights: Tensor,
    x: Tensor,
    scores: Tensor,
    out: Tensor,
    totals: Tensor,
    grad: Tensor,
) -> tuple[Tensor, Tensor]:
    """One pass over the transpose, in which a row is a sender and its entries are its messages."""
    (transposed, order), (tiles, sizes) = pattern.transposed, tiling(x.size(1))
    segments, grad_x, grad_scores = segments_of(transposed), *map(torch.empty_like, (x, scores))
    overflow = segments.overflow_for(grad_x)
    inputs = segments.table, transposed.columns, order, weights, x, scores, out, grad / totals
    outputs = grad_scores, grad_x, overflow
    launch(_backward, (len(segments), tiles), *inputs, *outputs, x.size(1), **sizes)
    segments.add_overflow(grad_x, overflow)
    return grad_x, grad_scores


@triton.jit
def own_ends(
    rows: Pointer,
    columns: Pointer,
    targets: Pointer,
    sources: Pointer,
    count: Scalar,
    width: Scalar,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> tuple[Tile, Tile, Tile]:
    """The sum of both ends for this program's tile, the tile's cells, and which of them exist."""
    entries = (tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES))[:, None]
    at = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    cells, valid = entries * width + at[None, :], (entries < count) & (at < width)[None, :]
    ends = tl.load(targets + cells_of(rows, entries, count, width, at), valid, 0.0)
    ends += tl.load(sources + cells_of(columns, entries, count, width, at), valid, 0.0)
    return ends, cells, valid


@triton.jit
def _add_ends(
    rows: Pointer,
    columns: Pointer,
    edges: Pointer,
    targets: Pointer,
    sources: Pointer,
    out: Pointer,
    count: Scalar,
    width: Scalar,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    ends, cells, valid = own_ends(rows, columns, targets, sources, count, width, ENTRIES, CHANNELS)
    tl.store(out + cells, tl.load(edges + cells, valid, 0.0) + ends, valid)


@triton.jit
def _forward(
    table: Pointer,
    columns: Pointer,
    weights: Pointer,
    x: Pointer,
    scores: Pointer,
    out: Pointer,
    totals: Pointer,
    overflow: Pointer,
    total_overflow: Pointer,
    width: Scalar,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    row, first, last, spill = own_segment(table)
    at = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    sums, total = (
        tl.zeros((ENTRIES, CHANNELS), tl.float32),
        tl.zeros((ENTRIES, CHANNELS), tl.float32),
    )
    for start in range(first, last, ENTRIES):
        entries = (start + tl.arange(0, ENTRIES)).to(tl.int64)[:, None]
        valid = (entries < last) & (at < width)[None, :]
        gates = tl.sigmoid(tl.load(scores + entries * width + at[None, :], valid, 0.0))
        gates *= tl.load(weights + entries, entries < last, 0.0)
        sums += gates * tl.load(x + cells_of(columns, entries, last, width, at), valid, 0.0)
        total += gates
    store_share(out, overflow, row, spill, width, at, tl.sum(sums, 0), at < width)
    store_share(totals, total_overflow, row, spill, width, at, tl.sum(total, 0), at < width)


@triton.jit
def _backward(
    table: Pointer,
    receivers: Pointer,
    order: Pointer,
    weights: Pointer,
    x: Pointer,
    scores: Pointer,
    out: Pointer,
    pulls: Pointer,
    grad_scores: Pointer,
    grad_x: Pointer,
    overflow: Pointer,
    width: Scalar,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    row, first, last, spill = own_segment(table)
    at = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    own = tl.load(x + row * width + at, at < width, 0.0)[None, :]
    total = tl.zeros((ENTRIES, CHANNELS), tl.float32)
    for start in range(first, last, ENTRIES):
        entries = start + tl.arange(0, ENTRIES)[:, None]
        valid = (entries < last) & (at < width)[None, :]
        edges = tl.load(order + entries, entries < last, 0).to(tl.int64)
        cells, there = edges * width + at[None, :], cells_of(receivers, entries, last, width, at)
        gates = tl.sigmoid(tl.load(scores + cells, valid, 0.0))
        shares = (
            gates
            * tl.load(pulls + there, valid, 0.0)
            * tl.load(weights + edges, entries < last, 0.0)
        )
        excess = own - tl.load(out + there, valid, 0.0)
        tl.store(grad_scores + cells, shares * excess * (1 - gates), valid)
        total += shares
    store_share(grad_x, overflow, row, spill, width, at, tl.sum(total, 0), at < width)
