"""CUDA kernels of batch normalisation. The sums over rows are torch's, which repeat exactly."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.batch_norm import Steps, moments, update_statistics
from gatpos_bench.ops.cuda.elementwise import activated
from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.cuda.random import drop
from gatpos_bench.ops.elementwise import ELU, RELU

_BLOCK = 1024
_RELU, _ELU = tl.constexpr(RELU), tl.constexpr(ELU)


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
    summed, out = x if residual is None else x + residual, torch.empty_like(x)
    if steps.uses_batch:
        spread, centre = moments(summed, steps.real_rows)
        with_bias = centre if bias is None else centre + bias
        update_statistics(mean, variance, with_bias, spread, len(x), steps)
    else:
        spread, centre = variance, mean if bias is None else mean - bias
    statistics = torch.stack([centre, (spread + steps.eps).rsqrt()])
    grid, constants = _launch_of(x, steps)
    launch(_forward, grid, summed, statistics, scale, shift, skip, out, steps.real_rows, *constants)
    return out, summed, statistics


def backward(
    grad: Tensor, summed: Tensor, statistics: Tensor, scale: Tensor, shift: Tensor, steps: Steps
) -> tuple[Tensor, ...]:
    terms, grad_x = grad.new_empty(2, *grad.shape), torch.empty_like(grad)
    grid, constants = _launch_of(grad, steps)
    launch(_slopes, grid, summed, statistics, scale, shift, grad, *terms, *constants)
    grad_scale, grad_shift = sums = terms.sum(1)
    share = 1 / len(grad) if steps.uses_batch else 0.0
    inputs = summed, statistics, scale, terms[1], sums, steps.real_rows
    launch(_backward, grid, *inputs, grad_x, share, grad.numel(), grad.size(1), _BLOCK)
    grad_bias = torch.zeros_like(scale) if steps.uses_batch else scale * statistics[1] * grad_shift
    return grad_x, grad_bias, grad_scale, grad_shift


def _launch_of(x: Tensor, steps: Steps) -> tuple[tuple[int], tuple[object, ...]]:
    dropout = steps.mask.key, steps.mask.threshold, steps.mask.scale
    constants = x.numel(), x.size(1), *dropout, steps.activation_code, _BLOCK
    return (triton.cdiv(x.numel(), _BLOCK),), constants


@triton.jit
def _standardised(x: Pointer, statistics: Pointer, at: Tile, size: Scalar, width: Scalar) -> Tile:
    centred = tl.load(x + at, at < size, 0.0) - tl.load(statistics + at % width)
    return centred * tl.load(statistics + width + at % width)


@triton.jit
def _forward(
    x: Pointer,
    statistics: Pointer,
    scale: Pointer,
    shift: Pointer,
    skip: Pointer,
    out: Pointer,
    real_rows: Pointer,
    size: Scalar,
    width: Scalar,
    key: Pointer,
    threshold: Scalar,
    dropout_scale: Scalar,
    ACTIVATION: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    standard = _standardised(x, statistics, at, size, width)
    value = standard * tl.load(scale + at % width) + tl.load(shift + at % width)
    value = drop(activated(value, ACTIVATION), at, key, threshold, dropout_scale)
    if skip is not None:
        value += tl.load(skip + at, at < size, 0.0)
    if real_rows is not None:
        value = tl.where(at < tl.load(real_rows) * width, value, 0.0)
    tl.store(out + at, value, at < size)


@triton.jit
def _slopes(
    x: Pointer,
    statistics: Pointer,
    scale: Pointer,
    shift: Pointer,
    grad: Pointer,
    for_scale: Pointer,
    for_shift: Pointer,
    size: Scalar,
    width: Scalar,
    key: Pointer,
    threshold: Scalar,
    dropout_scale: Scalar,
    ACTIVATION: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    standard = _standardised(x, statistics, at, size, width)
    value = standard * tl.load(scale + at % width) + tl.load(shift + at % width)
    slope = drop(tl.load(grad + at, at < size, 0.0), at, key, threshold, dropout_scale)
    if ACTIVATION == _ELU:
        slope *= tl.exp(tl.minimum(value, 0.0))
    if ACTIVATION == _RELU:
        slope = tl.where(value > 0, slope, 0.0)
    tl.store(for_scale + at, slope * standard, at < size)
    tl.store(for_shift + at, slope, at < size)


@triton.jit
def _backward(
    x: Pointer,
    statistics: Pointer,
    scale: Pointer,
    slopes: Pointer,
    sums: Pointer,
    real_rows: Pointer,
    grad_x: Pointer,
    share: Scalar,
    size: Scalar,
    width: Scalar,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    channel, standard = at % width, _standardised(x, statistics, at, size, width)
    pull = standard * tl.load(sums + channel) + tl.load(sums + width + channel)
    factor = tl.load(scale + channel) * tl.load(statistics + width + channel)
    if real_rows is None:
        pull *= share
    else:
        count = tl.load(real_rows)
        pull = tl.where(at < count * width, pull / count.to(tl.float32), 0.0)
    tl.store(grad_x + at, factor * (tl.load(slopes + at, at < size, 0.0) - pull), at < size)
