"""CPU kernels of batch normalisation. Channels are independent, so threads share those."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from gatpos_bench.ops.batch_norm import Steps
from gatpos_bench.ops.cpu.channels import over_channels
from gatpos_bench.ops.cpu.launch import Array, MaskWords, inlined, kernel, mask_words
from gatpos_bench.ops.cpu.memory import Address, addresses, matrix_at
from gatpos_bench.ops.cpu.simd import LANES, fma, kept, prefetch, where
from gatpos_bench.ops.cpu.vector_math import Vector, add_first, exp, expm1, load_first, store_first
from gatpos_bench.ops.elementwise import ELU, RELU

# Sums over this many rows are in single precision, and their totals in double.
_ROWS_AT_ONCE = 64
_ROWS_AHEAD = 8


def forward(
    x: Tensor,
    residual: Tensor | None,
    bias: Tensor | None,
    skip: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
    steps: Steps,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, ``x + residual``, and each channel's centre and inverse deviation."""
    out, rows, width = _output_like(x, steps)
    summed = x if residual is None else torch.empty_like(x)
    statistics, totals = np.empty((2, width), np.float32), np.zeros((2, width))
    measured = addresses(x, residual, summed, bias, mean, variance)
    applied = addresses(summed, scale, shift, skip, out)
    constants = steps.activation_code, mask_words(steps.mask), steps.mask.scale

    def run(first: int, last: int) -> None:
        _measure(first, last, rows, statistics, totals, *measured, *steps[:3])
        _apply(first, last, rows, statistics, *applied, *constants)

    over_channels(rows, width, run)
    return out, summed, torch.from_numpy(statistics)


def backward(
    grad: Tensor, summed: Tensor, statistics: Tensor, scale: Tensor, shift: Tensor, steps: Steps
) -> tuple[Tensor, ...]:
    """The gradients of ``x``, the bias, the scale and the shift."""
    grad_x, rows, width = _output_like(grad, steps)
    sums, totals = np.empty((3, width), np.float32), np.zeros((2, width))
    tensors = addresses(grad, summed, statistics, scale, shift, grad_x)
    constants = steps.uses_batch, steps.activation_code, mask_words(steps.mask), steps.mask.scale
    over_channels(
        rows, width, lambda *own: _backward(*own, rows, sums, totals, *tensors, *constants)
    )
    return grad_x, *map(torch.from_numpy, sums)


def _output_like(x: Tensor, steps: Steps) -> tuple[Tensor, int, int]:
    """With the rows and channels that are to be filled."""
    if steps.real_rows is None:
        return torch.empty_like(x), x.size(0), x.size(1)
    return torch.zeros_like(x), min(int(steps.real_rows), x.size(0)), x.size(1)


@inlined
def _standardised(x: Array, at: int, statistics: Array, channel: int, count: int) -> Vector:
    centred = load_first(x, at, count) - load_first(statistics, channel, count)
    return centred * load_first(statistics, statistics.shape[1] + channel, count)


@inlined
def _affine(x: Vector, scale: Array, shift: Array, channel: int, count: int) -> Vector:
    return fma(x, load_first(scale, channel, count), load_first(shift, channel, count))


@kernel
def _measure(
    first: int,
    last: int,
    rows: int,
    statistics: Array,
    totals: Array,
    x_at: Address,
    residual_at: Address,
    summed_at: Address,
    bias_at: Address,
    mean_at: Address,
    variance_at: Address,
    uses_batch: bool,
    momentum: float,
    eps: float,
) -> None:
    width = statistics.shape[1]
    x, residual = matrix_at(x_at, rows, width), matrix_at(residual_at, rows, width)
    summed, bias = matrix_at(summed_at, rows, width), matrix_at(bias_at, 1, width)
    means, variances = matrix_at(mean_at, 1, width)[0], matrix_at(variance_at, 1, width)[0]
    for start in range(0, rows if uses_batch or len(residual) else 0, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, rows)
        statistics[:, first:last] = 0
        for row in range(start, stop):
            for channel in range(first, last, LANES):
                at, count = row * width + channel, last - channel
                prefetch(x, at + _ROWS_AHEAD * width)
                value = load_first(x, at, count)
                if len(residual):
                    value += load_first(residual, at, count)
                    store_first(summed, at, value, count)
                # Measured from one of the rows, squares lose nothing to a large mean.
                value -= load_first(summed, start * width + channel, count)
                add_first(statistics, channel, value, count)
                add_first(statistics, width + channel, value * value, count)
        for channel in range(first, last):
            origin, total = np.float64(summed[start, channel]), np.float64(statistics[0, channel])
            origins = (stop - start) * origin
            totals[0, channel] += total + origins
            totals[1, channel] += statistics[1, channel] + (2 * total + origins) * origin
    for channel in range(first, last):
        offset = np.float64(bias[0, channel]) if len(bias) else 0.0
        centre, variance = means[channel] - offset, np.float64(variances[channel])
        if uses_batch:
            centre = totals[0, channel] / rows
            variance = abs(totals[1, channel] / rows - centre * centre)
            means[channel] += momentum * (centre + offset - means[channel])
            variances[channel] += momentum * (variance * rows / (rows - 1) - variances[channel])
        statistics[0, channel], statistics[1, channel] = centre, 1 / math.sqrt(variance + eps)


@kernel
def _apply(
    first: int,
    last: int,
    rows: int,
    statistics: Array,
    x_at: Address,
    scale_at: Address,
    shift_at: Address,
    skip_at: Address,
    out_at: Address,
    activation: int,
    mask: MaskWords,
    dropout_scale: float,
) -> None:
    width = statistics.shape[1]
    x, skip = matrix_at(x_at, rows, width), matrix_at(skip_at, rows, width)
    scale, shift = matrix_at(scale_at, 1, width), matrix_at(shift_at, 1, width)
    out = matrix_at(out_at, rows, width)
    for row in range(rows):
        for channel in range(first, last, LANES):
            at, count = row * width + channel, last - channel
            prefetch(out, at + _ROWS_AHEAD * width)
            standard = _standardised(x, at, statistics, channel, count)
            value = _affine(standard, scale, shift, channel, count)
            if activation == ELU:
                value = where(value < 0, expm1(value), value)
            elif activation == RELU:
                value = where(value < 0, 0, value)
            if mask[2]:
                value = where(kept(at, mask), value * dropout_scale, 0)
            if len(skip):
                value += load_first(skip, at, count)
            store_first(out, at, value, count)


@kernel
def _backward(
    first: int,
    last: int,
    rows: int,
    sums: Array,
    totals: Array,
    grad_at: Address,
    x_at: Address,
    statistics_at: Address,
    scale_at: Address,
    shift_at: Address,
    grad_x_at: Address,
    uses_batch: bool,
    activation: int,
    mask: MaskWords,
    dropout_scale: float,
) -> None:
    """``sums`` gets the gradients of the bias, the scale and the shift."""
    width = sums.shape[1]
    grad, x = matrix_at(grad_at, rows, width), matrix_at(x_at, rows, width)
    scale, shift = matrix_at(scale_at, 1, width), matrix_at(shift_at, 1, width)
    statistics, grad_x = matrix_at(statistics_at, 2, width), matrix_at(grad_x_at, rows, width)
    for start in range(0, rows, _ROWS_AT_ONCE):
        sums[:, first:last] = 0
        for row in range(start, min(start + _ROWS_AT_ONCE, rows)):
            for channel in range(first, last, LANES):
                at, count = row * width + channel, last - channel
                prefetch(x, at + _ROWS_AHEAD * width)
                prefetch(grad_x, at + _ROWS_AHEAD * width)
                standard = _standardised(x, at, statistics, channel, count)
                value = _affine(standard, scale, shift, channel, count)
                slope = load_first(grad, at, count)
                if activation == ELU:
                    slope = where(value < 0, slope * exp(value), slope)
                elif activation == RELU:
                    slope = where(value > 0, slope, 0)
                if mask[2]:
                    slope = where(kept(at, mask), slope * dropout_scale, 0)
                store_first(grad_x, at, slope, count)
                add_first(sums, width + channel, slope * standard, count)
                add_first(sums, 2 * width + channel, slope, count)
        for channel in range(first, last):
            totals[0, channel] += sums[1, channel]
            totals[1, channel] += sums[2, channel]
    for channel in range(first, last):
        sums[0, channel] = scale[0, channel] * statistics[1, channel]
        sums[1, channel], sums[2, channel] = totals[0, channel], totals[1, channel]
    for row in range(rows):
        for channel in range(first, last, LANES):
            at, count = row * width + channel, last - channel
            slope = load_first(grad_x, at, count)
            if uses_batch:
                of_scale = load_first(sums, width + channel, count)
                of_shift = load_first(sums, 2 * width + channel, count)
                pull = fma(_standardised(x, at, statistics, channel, count), of_scale, of_shift)
                slope = fma(pull, -1 / rows, slope)
            store_first(grad_x, at, slope * load_first(sums, channel, count), count)
    for channel in range(first, last):
        sums[0, channel] *= 0 if uses_batch else sums[2, channel]
