"""CUDA kernels of attention within graphs.

A program takes a tile of consecutive nodes, whichever graphs they are in, and goes through all the
nodes of those graphs. So the host need not know a graph's size.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.cuda.random import drop
from gatpos_bench.ops.cuda.tiles import LOWEST
from gatpos_bench.ops.random import DropoutMask

_NODES = 32


def forward(
    projections: Tensor, sizes: Tensor, bias: Tensor | None, mask: DropoutMask
) -> tuple[Tensor, Tensor]:
    nodes, _, heads, channels = projections.shape
    out, softmax = (
        projections.new_empty(nodes, heads, channels),
        projections.new_empty(nodes, heads, 2),
    )
    grid, shared, constants = _launch_of(projections, sizes, bias, mask)
    launch(_forward, grid, *shared, out, softmax, **constants)
    return out, softmax


def backward(
    grad: Tensor,
    projections: Tensor,
    sizes: Tensor,
    bias: Tensor | None,
    out: Tensor,
    softmax: Tensor,
    mask: DropoutMask,
) -> tuple[Tensor, Tensor | None]:
    grid, shared, constants = _launch_of(projections, sizes, bias, mask)
    grads = torch.empty_like(projections), None if bias is None else torch.zeros_like(bias)
    tensors = grad, softmax, (grad * out).sum(2), *grads
    for by_key in (False, True):
        launch(_backward, grid, *shared, *tensors, BY_KEY=by_key, **constants)
    return grads


def _launch_of(
    projections: Tensor, sizes: Tensor, bias: Tensor | None, mask: DropoutMask
) -> tuple[tuple[int, int], tuple[object, ...], dict[str, int]]:
    nodes, _, heads, channels = projections.shape
    ends, pairs = sizes.cumsum(0), sizes.square()
    graphs = torch.searchsorted(ends, torch.arange(nodes, device=ends.device), right=True)
    table = torch.stack([ends - sizes, sizes, pairs.cumsum(0) - pairs], dim=1)
    table = table.index_select(0, graphs.clamp(max=len(sizes) - 1))
    dropout = mask.key, mask.threshold, mask.scale
    biases = bias, 0 if bias is None else len(bias)
    shared = projections, table, nodes, *biases, max(channels, 1) ** -0.5, *dropout
    tile_channels = max(16, triton.next_power_of_2(channels))
    constants = {"HEADS": heads, "CHANNELS": channels, "N": _NODES, "C": tile_channels}
    return (triton.cdiv(nodes, _NODES), heads), shared, constants


@triton.jit
def _own_nodes(table: Pointer, count: Scalar, N: tl.constexpr) -> tuple[Tile, Tile, Tile, Tile]:
    """With the first node of each one's graph, that graph's size, and its first pair."""
    nodes = tl.program_id(0).to(tl.int64) * N + tl.arange(0, N)
    start = tl.load(table + 3 * nodes, nodes < count, count)
    size = tl.load(table + 3 * nodes + 1, nodes < count, 0)
    return nodes, start, size, tl.load(table + 3 * nodes + 2, nodes < count, 0)


@triton.jit
def _cells(
    nodes: Tile,
    count: Scalar,
    part: Scalar,
    PARTS: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    C: tl.constexpr,
) -> tuple[Tile, Tile]:
    channels = tl.arange(0, C)[None, :]
    rows = (nodes[:, None] * PARTS + part) * HEADS + tl.program_id(1)
    return rows * CHANNELS + channels, (nodes >= 0)[:, None] & (nodes < count)[:, None] & (
        channels < CHANNELS
    )


@triton.jit
def _rows(
    x: Pointer,
    nodes: Tile,
    count: Scalar,
    part: Scalar,
    PARTS: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    C: tl.constexpr,
) -> Tile:
    cells, exists = _cells(nodes, count, part, PARTS, HEADS, CHANNELS, C)
    return tl.load(x + cells, exists, 0.0)


@triton.jit
def _pairs(
    nodes: Tile,
    others: Tile,
    start: Tile,
    size: Tile,
    first_pair: Tile,
    BY_KEY: tl.constexpr,
    HEADS: tl.constexpr,
) -> tuple[Tile, Tile, Tile]:
    """Which are in one graph, their rows of the bias, and their places in the dropout mask."""
    own, other = (nodes - start)[:, None], others[None, :] - start[:, None]
    size, first_pair = size[:, None], first_pair[:, None]
    if BY_KEY:
        pair, place = other * size + own, own * size + other
    else:
        pair, place = own * size + other, other * size + own
    place += first_pair * HEADS + tl.program_id(1) * size * size
    return (other >= 0) & (other < size), first_pair + pair, place


@triton.jit
def _product(a: Tile, b: Tile) -> Tile:
    return tl.dot(a, b, input_precision="ieee")


@triton.jit
def _biased(logits: Tile, bias: Pointer, pairs: Tile, valid: Tile, HEADS: tl.constexpr) -> Tile:
    if bias is not None:
        logits += tl.load(bias + pairs * HEADS + tl.program_id(1), valid, 0.0)
    return logits


@triton.jit
def _forward(
    x: Pointer,
    table: Pointer,
    count: Scalar,
    bias: Pointer,
    num_pairs: Scalar,
    factor: Scalar,
    key: Pointer,
    threshold: Scalar,
    scale: Scalar,
    out: Pointer,
    softmax: Pointer,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    N: tl.constexpr,
    C: tl.constexpr,
) -> None:
    nodes, start, size, first_pair = _own_nodes(table, count, N)
    queries = _rows(x, nodes, count, 0, 3, HEADS, CHANNELS, C) * factor
    top, total = tl.full((N,), LOWEST, tl.float32), tl.zeros((N,), tl.float32)
    sums = tl.zeros((N, C), tl.float32)
    for first in range(tl.min(start, 0), tl.max(tl.where(size > 0, start + size, 0), 0), N):
        others = first + tl.arange(0, N)
        valid, pairs, places = _pairs(nodes, others, start, size, first_pair, False, HEADS)
        logits = _product(queries, tl.trans(_rows(x, others, count, 1, 3, HEADS, CHANNELS, C)))
        logits = _biased(logits, bias, pairs, valid & (pairs < num_pairs), HEADS)
        higher = tl.maximum(top, tl.max(tl.where(valid, logits, LOWEST), 1))
        weights = tl.where(valid, tl.exp(tl.where(valid, logits - higher[:, None], 0.0)), 0.0)
        decay, top = tl.exp(top - higher), higher
        total = total * decay + tl.sum(weights, 1)
        values = _rows(x, others, count, 2, 3, HEADS, CHANNELS, C)
        sums = sums * decay[:, None] + _product(
            drop(weights, places, key, threshold, scale), values
        )
    norm, statistics = 1 / tl.maximum(total, 1.0), (nodes * HEADS + tl.program_id(1)) * 2
    cells, exists = _cells(nodes, count, 0, 1, HEADS, CHANNELS, C)
    tl.store(out + cells, sums * norm[:, None], exists)
    tl.store(softmax + statistics, top, nodes < count)
    tl.store(softmax + statistics + 1, norm, nodes < count)


@triton.jit
def _backward(
    x: Pointer,
    table: Pointer,
    count: Scalar,
    bias: Pointer,
    num_pairs: Scalar,
    factor: Scalar,
    key: Pointer,
    threshold: Scalar,
    scale: Scalar,
    grad: Pointer,
    softmax: Pointer,
    mean_pulls: Pointer,
    grad_x: Pointer,
    grad_bias: Pointer,
    BY_KEY: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    N: tl.constexpr,
    C: tl.constexpr,
) -> None:
    """The gradients of its nodes' queries and of the bias or, by key, of their keys and values."""
    nodes, start, size, first_pair = _own_nodes(table, count, N)
    part = 1 if BY_KEY else 0
    own = _rows(x, nodes, count, part, 3, HEADS, CHANNELS, C) * factor
    if BY_KEY:
        pulled = _rows(x, nodes, count, 2, 3, HEADS, CHANNELS, C)
    else:
        pulled = _rows(grad, nodes, count, 0, 1, HEADS, CHANNELS, C)
    of_own, of_values = tl.zeros((N, C), tl.float32), tl.zeros((N, C), tl.float32)
    for first in range(tl.min(start, 0), tl.max(tl.where(size > 0, start + size, 0), 0), N):
        others = first + tl.arange(0, N)
        valid, pairs, places = _pairs(nodes, others, start, size, first_pair, BY_KEY, HEADS)
        other = _rows(x, others, count, 1 - part, 3, HEADS, CHANNELS, C)
        if BY_KEY:
            pulling, queries = _rows(grad, others, count, 0, 1, HEADS, CHANNELS, C), others[None, :]
        else:
            pulling, queries = _rows(x, others, count, 2, 3, HEADS, CHANNELS, C), nodes[:, None]
        at, has_bias = queries * HEADS + tl.program_id(1), valid & (pairs < num_pairs)
        logits = _biased(_product(own, tl.trans(other)), bias, pairs, has_bias, HEADS)
        shifted = tl.where(valid, logits - tl.load(softmax + 2 * at, queries < count, 0.0), 0.0)
        weights = tl.where(
            valid, tl.exp(shifted) * tl.load(softmax + 2 * at + 1, queries < count, 0.0), 0.0
        )
        dropped = drop(weights, places, key, threshold, scale)
        slopes = dropped * _product(pulled, tl.trans(pulling))
        slopes -= weights * tl.load(mean_pulls + at, queries < count, 0.0)
        of_own += _product(slopes, other)
        if BY_KEY:
            of_values += _product(dropped, pulling)
        elif bias is not None:
            tl.store(grad_bias + pairs * HEADS + tl.program_id(1), slopes, has_bias)
    cells, exists = _cells(nodes, count, part, 3, HEADS, CHANNELS, C)
    tl.store(grad_x + cells, of_own * factor, exists)
    if BY_KEY:
        tl.store(grad_x + cells + HEADS * CHANNELS, of_values, exists)
