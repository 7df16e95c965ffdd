"""CUDA kernels of aggregation with a term for each edge."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.cuda.segments import own_segment, segments_of, store_share
from gatpos_bench.ops.sparse import SparsePattern


def forward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, terms: Tensor, relu: bool
) -> Tensor:
    segments, out = segments_of(pattern), x.new_empty(pattern.shape[0], x.size(1))
    overflow = segments.overflow_for(out)
    tiles, sizes = tiling(x.size(1))
    arguments = segments.table, pattern.columns, weights, x, terms, out, overflow, x.size(1)
    launch(_forward, (len(segments), tiles), *arguments, RELU=relu, **sizes)
    segments.add_overflow(out, overflow)
    return out


def backward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, terms: Tensor, grad: Tensor, relu: bool
) -> tuple[Tensor, Tensor]:
    """One pass over the transpose, in which a row is a sender and its entries are its messages."""
    transposed, order = pattern.transposed
    segments, grad_x, grad_terms = segments_of(transposed), *map(torch.empty_like, (x, terms))
    overflow = segments.overflow_for(grad_x)
    tiles, sizes = tiling(x.size(1))
    inputs = segments.table, transposed.columns, order, weights, x, terms, grad
    outputs = grad_terms, grad_x, overflow
    launch(_backward, (len(segments), tiles), *inputs, *outputs, x.size(1), RELU=relu, **sizes)
    segments.add_overflow(grad_x, overflow)
    return grad_x, grad_terms


def tiling(width: int) -> tuple[int, dict[str, int]]:
    channels = min(128, triton.next_power_of_2(max(width, 1)))
    return triton.cdiv(width, channels), {"ENTRIES": 16, "CHANNELS": channels}


@triton.jit
def cells_of(indices: Pointer, entries: Tile, last: Scalar, width: Scalar, at: Tile) -> Tile:
    """The offsets of these channels in the rows that the entries name."""
    return tl.load(indices + entries, entries < last, 0).to(tl.int64) * width + at[None, :]


@triton.jit
def _forward(
    table: Pointer,
    columns: Pointer,
    weights: Pointer,
    x: Pointer,
    terms: Pointer,
    out: Pointer,
    overflow: Pointer,
    width: Scalar,
    RELU: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    row, first, last, spill = own_segment(table)
    at = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    total = tl.zeros((ENTRIES, CHANNELS), tl.float32)
    for start in range(first, last, ENTRIES):
        entries = (start + tl.arange(0, ENTRIES)).to(tl.int64)[:, None]
        valid = (entries < last) & (at < width)[None, :]
        messages = tl.load(x + cells_of(columns, entries, last, width, at), valid, 0.0)
        messages += tl.load(terms + entries * width + at[None, :], valid, 0.0)
        if RELU:
            messages = tl.where(messages < 0, 0.0, messages)
        total += tl.load(weights + entries, entries < last, 0.0) * messages
    store_share(out, overflow, row, spill, width, at, tl.sum(total, 0), at < width)


@triton.jit
def _backward(
    table: Pointer,
    receivers: Pointer,
    order: Pointer,
    weights: Pointer,
    x: Pointer,
    terms: Pointer,
    grad: Pointer,
    grad_terms: Pointer,
    grad_x: Pointer,
    overflow: Pointer,
    width: Scalar,
    RELU: tl.constexpr,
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
        cells = edges * width + at[None, :]
        slopes = tl.load(grad + cells_of(receivers, entries, last, width, at), valid, 0.0)
        slopes *= tl.load(weights + edges, entries < last, 0.0)
        if RELU:
            slopes = tl.where(own + tl.load(terms + cells, valid, 0.0) > 0, slopes, 0.0)
        tl.store(grad_terms + cells, slopes, valid)
        total += slopes
    store_share(grad_x, overflow, row, spill, width, at, tl.sum(total, 0), at < width)
