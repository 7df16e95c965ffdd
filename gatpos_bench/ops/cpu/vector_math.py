"""Functions of SIMD vectors, accurate to a few units in the last place. NaN stays NaN."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from gatpos_bench.ops.cpu.launch import Array, inlined
from gatpos_bench.ops.cpu.simd import (
    LANES,
    fma,
    lane_sum,
    load,
    load_masked,
    pair_sums,
    prefetch,
    shift_into_exponent,
    splat,
    store,
    store_masked,
    where,
)

Vector: TypeAlias = Any
# Four vectors side by side, whose independent sums hide the latency of each other's.
Block: TypeAlias = tuple[Vector, Vector, Vector, Vector]
BLOCK = 4 * LANES
_FLOATS_PER_CACHE_LINE = 16
# How many floats ahead to fetch an array that is gone through in order. The processor's own
# prefetching stops at every page.
AHEAD = 1024

# Adding this rounds to an integer, which lands in the low bits with the exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH


@inlined
def load_first(array: Array, offset: int, count: int) -> Vector:
    """Load ``count`` lanes, or all if there are fewer, and zero the rest."""
    # Masks are not free even with AVX-512: a masked load does not train the prefetcher.
    if count < LANES:
        return load_masked(array, offset, count)
    return load(array, offset)


@inlined
def store_first(array: Array, offset: int, value: Vector, count: int) -> None:
    if count < LANES:
        store_masked(array, offset, value, count)
    else:
        store(array, offset, value)


@inlined
def add_first(array: Array, offset: int, value: Vector, count: int) -> None:
    store_first(array, offset, load_first(array, offset, count) + value, count)


@inlined
def load_block(array: Array, offset: int) -> Block:
    a, b = load(array, offset), load(array, offset + LANES)
    return a, b, load(array, offset + 2 * LANES), load(array, offset + 3 * LANES)


@inlined
def store_block(array: Array, offset: int, block: Block) -> None:
    for index in range(4):
        store(array, offset + index * LANES, block[index])


@inlined
def zero_block() -> Block:
    return splat(0), splat(0), splat(0), splat(0)


@inlined
def fma_block(factor: Vector, x: Block, y: Block) -> Block:
    a, b = fma(factor, x[0], y[0]), fma(factor, x[1], y[1])
    return a, b, fma(factor, x[2], y[2]), fma(factor, x[3], y[3])


@inlined
def prefetch_block(array: Array, offset: int) -> None:
    for index in range(0, BLOCK, _FLOATS_PER_CACHE_LINE):
        prefetch(array, offset + index)


@inlined
def dot(a: Array, a_offset: int, b: Array, b_offset: int, length: int) -> float:
    total, blocked, whole = splat(0), length - length % BLOCK, length - length % LANES
    for at in range(0, blocked, BLOCK):
        x, y = load_block(a, a_offset + at), load_block(b, b_offset + at)
        total += fma(x[0], y[0], x[1] * y[1]) + fma(x[2], y[2], x[3] * y[3])
    for at in range(blocked, whole, LANES):
        total = fma(load(a, a_offset + at), load(b, b_offset + at), total)
    if whole < length:
        rest = load_masked(a, a_offset + whole, length - whole)
        total = fma(rest, load_masked(b, b_offset + whole, length - whole), total)
    return lane_sum(total)


@inlined
def _four_dots(a: Array, a_offset: int, b: Array, b_offset: int, count: int, length: int) -> Vector:
    """Four successive dot products, each spread over a quarter of the lanes."""
    p = q = r = s = splat(0)
    if count <= 0:
        return p
    # Past ``count``, the last is repeated.
    one, two, three = (
        min(1, count - 1) * length,
        min(2, count - 1) * length,
        min(3, count - 1) * length,
    )
    for at in range(0, length, LANES):
        x, y, left = a_offset + at, b_offset + at, length - at
        # All told, these cover as many floats as the four products read.
        for line in range(4):
            prefetch(a, a_offset + AHEAD + 4 * at + line * LANES)
            prefetch(b, b_offset + AHEAD + 4 * at + line * LANES)
        p = fma(load_first(a, x, left), load_first(b, y, left), p)
        q = fma(load_first(a, x + one, left), load_first(b, y + one, left), q)
        r = fma(load_first(a, x + two, left), load_first(b, y + two, left), r)
        s = fma(load_first(a, x + three, left), load_first(b, y + three, left), s)
    return pair_sums(pair_sums(p, q), pair_sums(r, s))


@inlined
def head_dots(a: Array, a_offset: int, b: Array, b_offset: int, count: int, length: int) -> Vector:
    """``count`` successive dot products of ``length`` floats, one in each lane.

    They share a tree of additions, which is far cheaper than summing the lanes of each.
    """
    if count == 1:
        return splat(dot(a, a_offset, b, b_offset, length))
    if LANES == 16 and length == 8 and count == LANES:
        # Two fill a vector, so the tree is one level lower.
        low = _four_dots(a, a_offset, b, b_offset, 4, LANES)
        return pair_sums(low, _four_dots(a, a_offset + BLOCK, b, b_offset + BLOCK, 4, LANES))
    step = 4 * length
    dots = _four_dots(a, a_offset, b, b_offset, count, length)
    if LANES > 4:
        dots = pair_sums(
            dots, _four_dots(a, a_offset + step, b, b_offset + step, count - 4, length)
        )
    if LANES > 8:
        third = _four_dots(a, a_offset + 2 * step, b, b_offset + 2 * step, count - 8, length)
        fourth = _four_dots(a, a_offset + 3 * step, b, b_offset + 3 * step, count - 12, length)
        dots = pair_sums(dots, pair_sums(third, fourth))
    return dots


@inlined
def leaky_relu(x: Vector, slope: float) -> Vector:
    return where(x > 0, x, x * slope)


@inlined
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """A power of two ``scale`` and a small ``excess`` with ``exp(x) = scale * (1 + excess)``."""
    x = where(x < -87.0, -87.0, x)
    rounded = fma(x, _LOG2_E, _ROUNDER)
    exponent = rounded - _ROUNDER
    rest = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    return shift_into_exponent(rounded), fma(fma(series, rest, 0.5), rest * rest, rest)


@inlined
def exp(x: Vector) -> Vector:
    """For ``x`` up to 88."""
    scale, excess = _exp_parts(x)
    return fma(scale, excess, scale)


@inlined
def expm1(x: Vector) -> Vector:
    """For ``x`` up to 88."""
    scale, excess = _exp_parts(x)
    return fma(scale, excess, scale - 1.0)


@inlined
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(where(x < -87, 87, 0 - x)))


@inlined
def tanh(x: Vector) -> Vector:
    excess = expm1(where(x > 40, 80, x + x))
    return excess / (excess + 2)


@inlined
def log1p(x: Vector) -> Vector:
    """For ``x`` from 0 to 1, as ``2 artanh(x / (2 + x))``."""
    ratio = x / (x + 2.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 13, 2 / 11), square, 2 / 9), square, 2 / 7)
    return ratio * fma(fma(fma(series, square, 2 / 5), square, 2 / 3), square, 2.0)
