"""CPU kernels of aggregation with a term for each edge."""

from __future__ import annotations

import torch
from torch import Tensor

from gatpos_bench.ops.cpu.launch import Array, arrays, kernel, over_rows
from gatpos_bench.ops.cpu.simd import LANES, fma, splat, where
from gatpos_bench.ops.cpu.vector_math import add_first, load_first, store_first
from gatpos_bench.ops.sparse import SparsePattern


def forward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, terms: Tensor, relu: bool
) -> Tensor:
    out = x.new_empty(pattern.shape[0], x.size(1))
    arguments = arrays(pattern.indptr, pattern.columns, weights, x, terms, out)
    over_rows(pattern, x.size(1), lambda first, last: _forward(first, last, relu, *arguments))
    return out


def backward(
    pattern: SparsePattern, weights: Tensor, x: Tensor, terms: Tensor, grad: Tensor, relu: bool
) -> tuple[Tensor, Tensor]:
    """Each thread scatters into sums of its own, so that no batch has to be transposed."""
    grad_terms = torch.empty_like(terms)
    arguments = arrays(pattern.indptr, pattern.columns, weights, x, terms, grad, grad_terms)

    def run(first: int, last: int) -> Tensor:
        grad_x = torch.zeros_like(x)
        _backward(first, last, relu, *arguments, grad_x.numpy())
        return grad_x

    own, *others = over_rows(pattern, x.size(1), run)
    return sum(others, own), grad_terms


@kernel
def _forward(
    first: int,
    last: int,
    relu: bool,
    indptr: Array,
    columns: Array,
    weights: Array,
    x: Array,
    terms: Array,
    out: Array,
) -> None:
    width = x.shape[1]
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        for channel in range(0, width, LANES):
            total, left = splat(0), width - channel
            for entry in range(start, stop):
                message = load_first(x, columns[entry] * width + channel, left)
                message += load_first(terms, entry * width + channel, left)
                if relu:
                    message = where(message < 0, 0, message)
                total = fma(weights[entry], message, total)
            store_first(out, row * width + channel, total, left)


@kernel
def _backward(
    first: int,
    last: int,
    relu: bool,
    indptr: Array,
    columns: Array,
    weights: Array,
    x: Array,
    terms: Array,
    grad: Array,
    grad_terms: Array,
    grad_x: Array,
) -> None:
    width = x.shape[1]
    for row in range(first, last):
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], columns[entry] * width
            for channel in range(0, width, LANES):
                at, own, left = source + channel, entry * width + channel, width - channel
                slope = load_first(grad, row * width + channel, left) * weight
                if relu:
                    message = load_first(x, at, left) + load_first(terms, own, left)
                    slope = where(message > 0, slope, 0)
                store_first(grad_terms, own, slope, left)
                add_first(grad_x, at, slope, left)
