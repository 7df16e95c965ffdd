"""CPU kernels of GRIT's pair states. Threads share the channels, as in GatedGCN's."""

from __future__ import annotations

import torch
from torch import Tensor

from gatpos_bench.ops.cpu.channels import over_channels
from gatpos_bench.ops.cpu.launch import Array, arrays, inlined, kernel
from gatpos_bench.ops.cpu.simd import LANES, fma, index_at, prefetch, sqrt, where
from gatpos_bench.ops.cpu.vector_math import AHEAD, Vector, add_first, load_first, store_first
from gatpos_bench.ops.pair_states import ROOT_SMOOTHING
from gatpos_bench.ops.sparse import SparsePattern


def forward(
    pattern: SparsePattern, queries: Tensor, keys: Tensor, gates: Tensor, shifts: Tensor
) -> Tensor:
    out = torch.empty_like(gates)
    tensors = arrays(pattern.indptr, pattern.columns, queries, keys, gates, shifts, out)
    over_channels(gates.size(0), gates.size(1), lambda *own: _forward(*own, *tensors))
    return out


def backward(
    pattern: SparsePattern, queries: Tensor, keys: Tensor, gates: Tensor, out: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    grads = *map(torch.zeros_like, (queries, keys)), *map(torch.empty_like, (gates, gates))
    tensors = arrays(pattern.indptr, pattern.columns, queries, keys, gates, out, grad, *grads)
    over_channels(gates.size(0), gates.size(1), lambda *own: _backward(*own, *tensors))
    return grads


@inlined
def _smoothed_size(x: Vector) -> Vector:
    return where(x < 0, 0 - x, x) + ROOT_SMOOTHING


@inlined
def _stream(array: Array, at: int, count: int) -> Vector:
    prefetch(array, at + AHEAD)
    return load_first(array, at, count)


@kernel
def _forward(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    queries: Array,
    keys: Array,
    gates: Array,
    shifts: Array,
    out: Array,
) -> None:
    width = gates.shape[1]
    for row in range(len(indptr) - 1):
        for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
            source = index_at(columns, entry) * width
            for channel in range(first, last, LANES):
                at, left = entry * width + channel, last - channel
                prefetch(out, at + AHEAD)
                ends = load_first(queries, row * width + channel, left)
                ends += load_first(keys, source + channel, left)
                gated = ends * _stream(gates, at, left)
                state = gated / sqrt(_smoothed_size(gated)) + _stream(shifts, at, left)
                store_first(out, at, where(state < 0, 0, state), left)


@kernel
def _backward(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    queries: Array,
    keys: Array,
    gates: Array,
    out: Array,
    grad: Array,
    grad_queries: Array,
    grad_keys: Array,
    grad_gates: Array,
    grad_shifts: Array,
) -> None:
    width = gates.shape[1]
    for row in range(len(indptr) - 1):
        for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
            source = index_at(columns, entry) * width
            for channel in range(first, last, LANES):
                at, left = entry * width + channel, last - channel
                here, there = row * width + channel, source + channel
                prefetch(grad_gates, at + AHEAD)
                prefetch(grad_shifts, at + AHEAD)
                ends = load_first(queries, here, left) + load_first(keys, there, left)
                gate = _stream(gates, at, left)
                pull = where(_stream(out, at, left) > 0, _stream(grad, at, left), 0)
                store_first(grad_shifts, at, pull, left)
                size = _smoothed_size(ends * gate)
                pull *= fma(size, 0.5, ROOT_SMOOTHING / 2) / (size * sqrt(size))
                store_first(grad_gates, at, pull * ends, left)
                add_first(grad_queries, here, pull * gate, left)
                add_first(grad_keys, there, pull * gate, left)
