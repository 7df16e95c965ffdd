"""CPU kernels of attention within graphs, made of the dense product's tiles.

A tile has a row for each key of a graph, and a column for each of a few queries. So a softmax runs
down the rows, with a query in each lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from gatpos_bench.ops.cpu.dense_product import product
from gatpos_bench.ops.cpu.launch import (
    Array,
    MaskWords,
    inlined,
    kernel,
    mask_words,
    over_range,
    scratch,
)
from gatpos_bench.ops.cpu.memory import Address, addresses, matrix_at
from gatpos_bench.ops.cpu.simd import LANES, kept, load, splat, store, where
from gatpos_bench.ops.cpu.vector_math import BLOCK, Vector, exp, load_first, store_first
from gatpos_bench.ops.random import DropoutMask

_QUERY, _KEY, _VALUE = range(3)
# Without reference counts, a function can return a new array only if Numba pastes it in.
_expanded = numba.njit(inline="always")


class _Tile(NamedTuple):
    start: int
    """The graph's first node."""
    size: int
    first_pair: int
    heads: int
    channels: int
    head: int
    query: int
    """The first one, counted within the graph."""
    queries: int


def forward(
    projections: Tensor, sizes: Tensor, bias: Tensor | None, mask: DropoutMask
) -> tuple[Tensor, Tensor]:
    nodes, _, heads, channels = projections.shape
    out, softmax = (
        projections.new_empty(nodes, heads, channels),
        projections.new_empty(heads, 2, nodes),
    )
    counts, tensors = sizes.numpy(), addresses(projections, bias, out, softmax)
    longest, constants = counts.max(initial=0), (mask_words(mask), mask.scale)

    def run(first: int, last: int) -> None:
        buffers = _buffers(longest, channels)
        _forward(first, last, counts, nodes, heads, channels, *constants, *buffers[:3], *tensors)

    over_range(nodes, longest * heads * channels, run)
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
    (nodes, heads, channels), counts = out.shape, sizes.numpy()
    longest, constants = counts.max(initial=0), (mask_words(mask), mask.scale)
    grad_bias = None if bias is None else torch.empty_like(bias)

    def run(first: int, last: int) -> Tensor:
        sums, buffers = torch.zeros_like(projections), _buffers(longest, channels)
        tensors = addresses(projections, bias, out, softmax, grad, sums, grad_bias)
        _backward(first, last, counts, nodes, heads, channels, *constants, *buffers, *tensors)
        return sums

    own, *others = over_range(nodes, longest * heads * channels, run)
    return sum(others, own), grad_bias


def _buffers(longest: int, channels: int) -> list[Array]:
    """Each is used as a matrix of whatever shape a tile needs."""
    largest = (max(longest, BLOCK) + LANES) * max(BLOCK, channels + LANES)
    return list(scratch(5, -(-largest // LANES) * LANES))


@_expanded
def _matrix(buffer: Array, rows: int, width: int) -> Array:
    return matrix_at(np.intp(buffer.ctypes.data), rows, width)


@inlined
def _lanes_for(tile: _Tile) -> int:
    return -(-tile.queries // LANES) * LANES


@inlined
def _offset(x: Array, node: int, part: int, tile: _Tile) -> int:
    return (tile.start + node) * x.shape[1] + (part * tile.heads + tile.head) * tile.channels


@_expanded
def _columns(x: Array, part: int, tile: _Tile, factor: float, buffer: Array) -> Array:
    """The queries' rows of ``x`` as columns, filled up with zeros to whole vectors."""
    columns, flat = _matrix(buffer, tile.channels, _lanes_for(tile)), _flat(x)
    for channel in range(tile.channels):
        store(columns, (channel + 1) * _lanes_for(tile) - LANES, splat(0))
    for query in range(tile.queries):
        at = _offset(x, tile.query + query, part, tile)
        for channel in range(tile.channels):
            columns[np.uint64(channel), np.uint64(query)] = (
                np.float32(factor) * flat[np.uint64(at + channel)]
            )
    return columns


@inlined
def _put_columns(columns: Array, x: Array, part: int, tile: _Tile, factor: float) -> None:
    flat = _flat(x)
    for query in range(tile.queries):
        at = _offset(x, tile.query + query, part, tile)
        for channel in range(tile.channels):
            flat[np.uint64(at + channel)] = (
                np.float32(factor) * columns[np.uint64(channel), np.uint64(query)]
            )


@_expanded
def _flat(x: Array) -> Array:
    return _matrix(x, 1, x.size)[0]


@_expanded
def _times(
    x: Array, part: int, tile: _Tile, is_transposed: bool, right: Array, buffer: Array
) -> Array:
    """The graph's keys or values, or their transpose, times ``right``."""
    steps = (np.intp(1), x.shape[1]) if is_transposed else (x.shape[1], np.intp(1))
    out = _matrix(buffer, tile.channels if is_transposed else tile.size, right.shape[1])
    start = _offset(x, 0, part, tile)
    product((x, start, steps[0], steps[1]), right, out[:0], out, (x, start, x, start))
    return out


@inlined
def _pair(tile: _Tile, query: int, key: int) -> int:
    return tile.first_pair + (tile.query + query) * tile.size + key


@_expanded
def _logits(x: Array, bias: Array, tile: _Tile, for_queries: Array, buffer: Array) -> Array:
    queries = _columns(x, _QUERY, tile, tile.channels**-0.5, for_queries)
    logits = _times(x, _KEY, tile, False, queries, buffer)
    for query in range(tile.queries if len(bias) else 0):
        for key in range(tile.size):
            logits[key, query] += bias[_pair(tile, query, key), tile.head]
    return logits


@inlined
def _dropped(x: Vector, tile: _Tile, key: int, lane: int, mask: MaskWords, scale: float) -> Vector:
    if not mask[2]:
        return x
    index = tile.first_pair * tile.heads + (tile.head * tile.size + key) * tile.size
    return where(kept(index + tile.query + lane, mask), x * scale, 0)


@inlined
def _statistic(softmax: Array, which: int, tile: _Tile, lane: int) -> int:
    return (2 * tile.head + which) * softmax.shape[1] + tile.start + tile.query + lane


@kernel
def _forward(
    first: int,
    last: int,
    sizes: Array,
    nodes: int,
    heads: int,
    channels: int,
    mask: MaskWords,
    scale: float,
    for_queries: Array,
    for_weights: Array,
    for_sums: Array,
    projections_at: Address,
    bias_at: Address,
    out_at: Address,
    softmax_at: Address,
) -> None:
    x, out = (
        matrix_at(projections_at, nodes, 3 * heads * channels),
        matrix_at(out_at, nodes, heads * channels),
    )
    bias, softmax = matrix_at(bias_at, 1, heads), matrix_at(softmax_at, 2 * heads, nodes)
    start = first_pair = 0
    for size in sizes:
        stop = min(size, last - start) if channels else 0
        for head in range(heads):
            for query in range(max(first - start, 0), stop, BLOCK):
                tile = _Tile(
                    start, size, first_pair, heads, channels, head, query, min(BLOCK, stop - query)
                )
                weights, width = _logits(x, bias, tile, for_queries, for_weights), _lanes_for(tile)
                for lane in range(0, width, LANES):
                    top, total = splat(-np.inf), splat(0)
                    for key in range(size):
                        logit = load(weights, key * width + lane)
                        top = where(logit > top, logit, top)
                    for key in range(size):
                        weight = exp(load(weights, key * width + lane) - top)
                        total += weight
                        store(weights, key * width + lane, weight)
                    norm, left = 1 / total, tile.queries - lane
                    for key in range(size):
                        weight = load(weights, key * width + lane) * norm
                        store(
                            weights,
                            key * width + lane,
                            _dropped(weight, tile, key, lane, mask, scale),
                        )
                    store_first(softmax, _statistic(softmax, 0, tile, lane), top, left)
                    store_first(softmax, _statistic(softmax, 1, tile, lane), norm, left)
                _put_columns(_times(x, _VALUE, tile, True, weights, for_sums), out, 0, tile, 1.0)
        start, first_pair = start + size, first_pair + size * size


@inlined
def _add_for_keys(
    weights: Array,
    x: Array,
    tile: _Tile,
    factor: float,
    sums: Array,
    part: int,
    buffers: tuple[Array, Array],
) -> None:
    """Add ``weights`` times the queries' rows of ``x`` to that part of each key's ``sums``."""
    rows, out = (
        _matrix(buffers[0], tile.queries, tile.channels),
        _matrix(buffers[1], tile.size, tile.channels),
    )
    for query in range(tile.queries):
        for at in range(0, tile.channels, LANES):
            row = load_first(x, _offset(x, tile.query + query, 0, tile) + at, tile.channels - at)
            store_first(rows, query * tile.channels + at, row * factor, tile.channels - at)
    zero = np.intp(0)
    product((weights, zero, weights.shape[1], np.intp(1)), rows, out[:0], out, (x, zero, x, zero))
    for key in range(tile.size):
        for at in range(0, tile.channels, LANES):
            cell, left = _offset(sums, key, part, tile) + at, tile.channels - at
            total = load_first(sums, cell, left) + load_first(out, key * tile.channels + at, left)
            store_first(sums, cell, total, left)


@kernel
def _backward(
    first: int,
    last: int,
    sizes: Array,
    nodes: int,
    heads: int,
    channels: int,
    mask: MaskWords,
    scale: float,
    for_columns: Array,
    for_weights: Array,
    for_sums: Array,
    for_slopes: Array,
    for_rows: Array,
    projections_at: Address,
    bias_at: Address,
    out_at: Address,
    softmax_at: Address,
    grad_at: Address,
    sums_at: Address,
    grad_bias_at: Address,
) -> None:
    x, sums = (
        matrix_at(projections_at, nodes, 3 * heads * channels),
        matrix_at(sums_at, nodes, 3 * heads * channels),
    )
    bias, grad_bias = matrix_at(bias_at, 1, heads), matrix_at(grad_bias_at, 1, heads)
    grad, softmax = (
        matrix_at(grad_at, nodes, heads * channels),
        matrix_at(softmax_at, 2 * heads, nodes),
    )
    start = first_pair = 0
    for size in sizes:
        stop = min(size, last - start) if channels else 0
        for head in range(heads):
            for query in range(max(first - start, 0), stop, BLOCK):
                tile = _Tile(
                    start, size, first_pair, heads, channels, head, query, min(BLOCK, stop - query)
                )
                weights, width = _logits(x, bias, tile, for_columns, for_weights), _lanes_for(tile)
                slopes = _times(
                    x, _VALUE, tile, False, _columns(grad, 0, tile, 1.0, for_columns), for_slopes
                )
                for lane in range(0, width, LANES):
                    left, mean_pull = tile.queries - lane, splat(0)
                    top = load_first(softmax, _statistic(softmax, 0, tile, lane), left)
                    norm = load_first(softmax, _statistic(softmax, 1, tile, lane), left)
                    for key in range(size):
                        at = key * width + lane
                        weight = exp(load(weights, at) - top) * norm
                        pull = _dropped(weight, tile, key, lane, mask, scale) * load(slopes, at)
                        mean_pull += pull
                        store(weights, at, weight)
                        store(slopes, at, pull)
                    for key in range(size):
                        at = key * width + lane
                        weight = load(weights, at)
                        store(slopes, at, load(slopes, at) - weight * mean_pull)
                        store(weights, at, _dropped(weight, tile, key, lane, mask, scale))
                for own in range(tile.queries if len(bias) else 0):
                    for key in range(size):
                        grad_bias[_pair(tile, own, key), head] = slopes[key, own]
                factor, buffers = channels**-0.5, (for_rows, for_sums)
                _put_columns(
                    _times(x, _KEY, tile, True, slopes, for_sums), sums, _QUERY, tile, factor
                )
                _add_for_keys(slopes, x, tile, factor, sums, _KEY, buffers)
                _add_for_keys(weights, grad, tile, 1.0, sums, _VALUE, buffers)
        start, first_pair = start + size, first_pair + size * size
