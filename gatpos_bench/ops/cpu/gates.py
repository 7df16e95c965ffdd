"""CPU kernels of GatedGCN's steps. Threads share the channels, so no batch has to be transposed."""

from __future__ import annotations

import torch
from torch import Tensor

from gatpos_bench.ops.cpu.channels import over_channels
from gatpos_bench.ops.cpu.launch import Array, arrays, inlined, kernel
from gatpos_bench.ops.cpu.simd import LANES, float_at, fma, index_at, prefetch, splat
from gatpos_bench.ops.cpu.vector_math import (
    AHEAD,
    Vector,
    add_first,
    load_first,
    sigmoid,
    store_first,
)
from gatpos_bench.ops.gates import SMALLEST_TOTAL
from gatpos_bench.ops.sparse import SparsePattern


def add_ends(edges: Tensor, targets: Tensor, sources: Tensor, pattern: SparsePattern) -> Tensor:
    out = torch.empty_like(edges)
    tensors = arrays(pattern.indptr, pattern.columns, edges, targets, sources, out)
    over_channels(edges.size(0), edges.size(1), lambda *own: _add_ends(*own, *tensors))
    return out


def sums_at_ends(edges: Tensor, pattern: SparsePattern) -> tuple[Tensor, Tensor]:
    (rows, columns), (count, width) = pattern.shape, edges.shape
    sums = edges.new_empty(rows, width), edges.new_zeros(columns, width)
    tensors = arrays(pattern.indptr, pattern.columns, edges, *sums)
    over_channels(count, width, lambda *own: _sums_at_ends(*own, *tensors))
    return sums


def forward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, scores: Tensor
) -> tuple[Tensor, Tensor]:
    out, totals = (x.new_empty(pattern.shape[0], x.size(1)) for _ in range(2))
    tensors = arrays(pattern.indptr, pattern.columns, weights, x, scores, out, totals)
    over_channels(scores.size(0), x.size(1), lambda *own: _forward(*own, *tensors))
    return out, totals


def backward(
    pattern: SparsePattern,
    weights: Tensor,
    x: Tensor,
    scores: Tensor,
    out: Tensor,
    totals: Tensor,
    grad: Tensor,
) -> tuple[Tensor, Tensor]:
    grads = torch.zeros_like(x), torch.empty_like(scores)
    tensors = arrays(pattern.indptr, pattern.columns, weights, x, scores, out, totals, grad, *grads)
    over_channels(scores.size(0), x.size(1), lambda *own: _backward(*own, *tensors))
    return grads


@inlined
def _sigmoid(scores: Array, at: int, count: int) -> Vector:
    prefetch(scores, at + AHEAD)
    return sigmoid(load_first(scores, at, count))


@kernel
def _add_ends(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    edges: Array,
    targets: Array,
    sources: Array,
    out: Array,
) -> None:
    width = edges.shape[1]
    for row in range(len(indptr) - 1):
        for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
            source = index_at(columns, entry) * width
            for channel in range(first, last, LANES):
                at, left = entry * width + channel, last - channel
                prefetch(edges, at + AHEAD)
                prefetch(out, at + AHEAD)
                ends = load_first(targets, row * width + channel, left)
                ends += load_first(sources, source + channel, left)
                store_first(out, at, load_first(edges, at, left) + ends, left)


@kernel
def _sums_at_ends(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    edges: Array,
    targets: Array,
    sources: Array,
) -> None:
    width = edges.shape[1]
    for row in range(len(indptr) - 1):
        for channel in range(first, last, LANES):
            total, left = splat(0), last - channel
            for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
                prefetch(edges, entry * width + channel + AHEAD)
                term = load_first(edges, entry * width + channel, left)
                total += term
                at = index_at(columns, entry) * width + channel
                add_first(sources, at, term, left)
            store_first(targets, row * width + channel, total, left)


@kernel
def _forward(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    weights: Array,
    x: Array,
    scores: Array,
    out: Array,
    totals: Array,
) -> None:
    width = x.shape[1]
    for row in range(len(indptr) - 1):
        for channel in range(first, last, LANES):
            sums, total, left = splat(0), splat(0), last - channel
            for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
                gate = _sigmoid(scores, entry * width + channel, left) * float_at(weights, entry)
                sums = fma(
                    gate, load_first(x, index_at(columns, entry) * width + channel, left), sums
                )
                total += gate
            total += SMALLEST_TOTAL
            store_first(totals, row * width + channel, total, left)
            store_first(out, row * width + channel, sums / total, left)


@kernel
def _backward(
    first: int,
    last: int,
    indptr: Array,
    columns: Array,
    weights: Array,
    x: Array,
    scores: Array,
    out: Array,
    totals: Array,
    grad: Array,
    grad_x: Array,
    grad_scores: Array,
) -> None:
    width = x.shape[1]
    for row in range(len(indptr) - 1):
        for channel in range(first, last, LANES):
            here, left = row * width + channel, last - channel
            pull = load_first(grad, here, left) / load_first(totals, here, left)
            mean = load_first(out, here, left)
            for entry in range(index_at(indptr, row), index_at(indptr, row + 1)):
                own, at = entry * width + channel, index_at(columns, entry) * width + channel
                prefetch(grad_scores, own + AHEAD)
                gate = _sigmoid(scores, own, left)
                share = gate * pull * float_at(weights, entry)
                add_first(grad_x, at, share, left)
                excess = load_first(x, at, left) - mean
                store_first(grad_scores, own, share * excess * (1 - gate), left)
