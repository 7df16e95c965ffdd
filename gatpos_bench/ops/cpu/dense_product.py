"""CPU kernels of a tall dense matrix times a layer's weights.

With few channels, BLAS spends half of its time waiting for memory. These kernels go through the
tall matrices once, a few rows at a time, and fetch the next rows while they multiply.
"""

from __future__ import annotations

from typing import TypeAlias

import numba
import numpy as np
import torch
from torch import Tensor

from gatpos_bench.ops.cpu.launch import Array, inlined, kernel, over_range
from gatpos_bench.ops.cpu.memory import Address, addresses, matrix_at, on_stack
from gatpos_bench.ops.cpu.simd import (
    LANES,
    broadcast,
    load,
    load_masked,
    prefetch,
    store,
    store_masked,
)
from gatpos_bench.ops.cpu.vector_math import Block, fma_block, zero_block

# A tile of the output stays in registers. AVX-512 has 32 of them, and AVX2 has 16.
_TILE_ROWS = 6
_VECTORS = 4 if LANES == 16 else 2
_TILE_WIDTH = _VECTORS * LANES
# A panel, the part of the right matrix that these tiles read, fits in the first-level cache.
_PANEL_ROWS = 96
_PANEL_SIZE = _PANEL_ROWS * _TILE_WIDTH
# The weights are copied into panels again for each of these.
_ROWS_AT_ONCE = 192
_ROWS_AHEAD = 2 * _TILE_ROWS

# A matrix in an array: its first offset, and the steps to its next row and its next column.
Strided: TypeAlias = tuple[Array, int, int, int]
# Two arrays that will soon be needed, each with the offset from which to fetch it.
Ahead: TypeAlias = tuple[Array, int, Array, int]


def forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    (rows, inner), width = x.shape, weight.size(1)
    out = x.new_empty(rows, width)
    tensors = addresses(x, weight, bias, out)
    over_range(rows, inner + width, lambda *own: _forward(*own, inner, width, *tensors))
    return out


def backward(
    grad: Tensor, x: Tensor, weight: Tensor, for_x: bool, for_bias: bool
) -> tuple[Tensor | None, Tensor, Tensor | None]:
    """The gradients of the input, the weight and the bias."""
    (rows, inner), width = x.shape, weight.size(1)
    grad_x = torch.empty_like(x) if for_x else None
    tensors = addresses(grad, x, weight, grad_x)

    def run(first: int, last: int) -> tuple[Tensor, Array]:
        grad_weight, grad_bias = torch.empty_like(weight), np.zeros(width * for_bias, np.float32)
        transposed = np.empty((width, inner), np.float32)
        _backward(first, last, transposed, grad_bias, grad_weight.data_ptr(), *tensors)
        return grad_weight, grad_bias

    (grad_weight, grad_bias), *others = over_range(rows, inner + width, run)
    for of_weight, of_bias in others:
        grad_weight += of_weight
        grad_bias += of_bias
    return grad_x, grad_weight, torch.from_numpy(grad_bias) if for_bias else None


@inlined
def _load(array: Array, at: int, count: int) -> Block:
    """Up to a tile's width. Vectors past that are copies, which the compiler drops."""
    second, third, fourth = (1 * LANES, 2 % _VECTORS * LANES, 3 % _VECTORS * LANES)
    if count >= _TILE_WIDTH:
        a, b = load(array, at), load(array, at + second)
        return a, b, load(array, at + third), load(array, at + fourth)
    a, b = load_masked(array, at, count), load_masked(array, at + second, count - second)
    c = load_masked(array, at + third, count - third)
    return a, b, c, load_masked(array, at + fourth, count - fourth)


@inlined
def _store(array: Array, at: int, block: Block, count: int) -> None:
    if count >= _TILE_WIDTH:
        for index in range(_VECTORS):
            store(array, at + index * LANES, block[index])
    else:
        for index in range(_VECTORS):
            store_masked(array, at + index * LANES, block[index], count - index * LANES)


@inlined
def _tile(left: Strided, rows: int, panel: Array, terms: int, ahead: Ahead) -> tuple[Block, ...]:
    """Rows past ``rows`` repeat the last."""
    (array, start, row_step, term_step), top = left, rows - 1
    r1, r2, r3 = min(1, top) * row_step, min(2, top) * row_step, min(3, top) * row_step
    r4, r5 = min(4, top) * row_step, min(5, top) * row_step
    a = b = c = d = e = f = zero_block()
    for term in range(terms):
        at, part = start + term * term_step, _load(panel, term * _TILE_WIDTH, _TILE_WIDTH)
        prefetch(ahead[0], ahead[1] + term * _TILE_ROWS)
        prefetch(ahead[2], ahead[3] + term * _TILE_ROWS)
        a = fma_block(broadcast(array, at), part, a)
        b = fma_block(broadcast(array, at + r1), part, b)
        c = fma_block(broadcast(array, at + r2), part, c)
        d = fma_block(broadcast(array, at + r3), part, d)
        e = fma_block(broadcast(array, at + r4), part, e)
        f = fma_block(broadcast(array, at + r5), part, f)
    return a, b, c, d, e, f


@numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True)
def product(left: Strided, right: Array, base: Array, out: Array, ahead: Ahead) -> None:
    """``out = base + left @ right``, where ``base`` is ``out`` itself, one row, or no row."""
    (array, start, row_step, term_step), (height, width) = left, out.shape
    panel = matrix_at(on_stack(_PANEL_SIZE), _PANEL_ROWS, _TILE_WIDTH)
    for first in range(0, len(right), _PANEL_ROWS):
        terms, so_far = min(_PANEL_ROWS, len(right) - first), out if first else base
        step = width if len(so_far) > 1 else 0
        for channel in range(0, width, _TILE_WIDTH):
            count = width - channel
            for term in range(terms):
                part = _load(right, (first + term) * width + channel, count)
                _store(panel, term * _TILE_WIDTH, part, _TILE_WIDTH)
            for row in range(0, height, _TILE_ROWS):
                rows, done = min(_TILE_ROWS, height - row), first * height + row * terms
                own = array, start + row * row_step + first * term_step, row_step, term_step
                later = ahead[0], ahead[1] + done, ahead[2], ahead[3] + done
                tile = _tile(own, rows, panel, terms, later)
                for index in range(_TILE_ROWS):
                    if index < rows:
                        total = tile[index]
                        if len(so_far):
                            before = _load(so_far, (row + index) * step + channel, count)
                            total = fma_block(1, total, before)
                        _store(out, (row + index) * width + channel, total, count)


@kernel
def _forward(
    first: int,
    last: int,
    inner: int,
    width: int,
    x_at: Address,
    weight_at: Address,
    bias_at: Address,
    out_at: Address,
) -> None:
    x, out = matrix_at(x_at, last, inner), matrix_at(out_at, last, width)
    weight, bias = matrix_at(weight_at, inner, width), matrix_at(bias_at, 1, width)
    for row in range(first, last, _ROWS_AT_ONCE):
        ahead = x, (row + _ROWS_AHEAD) * inner, out, (row + _ROWS_AHEAD) * width
        left = x, row * inner, inner, np.intp(1)
        product(left, weight, bias, out[row : row + _ROWS_AT_ONCE], ahead)


@kernel
def _backward(
    first: int,
    last: int,
    transposed: Array,
    grad_bias: Array,
    grad_weight_at: Address,
    grad_at: Address,
    x_at: Address,
    weight_at: Address,
    grad_x_at: Address,
) -> None:
    width, inner = transposed.shape
    grad_weight = matrix_at(grad_weight_at, inner, width)
    grad_weight[:] = 0
    x, grad_x = matrix_at(x_at, last, inner), matrix_at(grad_x_at, last, inner)
    grad, weight = matrix_at(grad_at, last, width), matrix_at(weight_at, inner, width)
    for term in range(inner):
        for channel in range(width):
            transposed[channel, term] = weight[term, channel]
    for row in range(first, last, _ROWS_AT_ONCE):
        stop, one = min(row + _ROWS_AT_ONCE, last), np.intp(1)
        if len(grad_x):
            ahead = x, row * inner, grad_x, (row + _ROWS_AHEAD) * inner
            product((grad, row * width, width, one), transposed, x[:0], grad_x[row:stop], ahead)
        ahead = grad, stop * width, grad, stop * width
        product((x, row * inner, one, inner), grad[row:stop], grad_weight, grad_weight, ahead)
        for channel in range(0, len(grad_bias), _TILE_WIDTH):
            total, count = zero_block(), width - channel
            for term in range(row, stop):
                total = fma_block(1, _load(grad, term * width + channel, count), total)
            _store(grad_bias, channel, fma_block(1, total, _load(grad_bias, channel, count)), count)
