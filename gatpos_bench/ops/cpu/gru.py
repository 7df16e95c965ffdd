"""CPU kernels of a GRU cell's gates."""

from __future__ import annotations

import torch
from torch import Tensor

from gatpos_bench.ops.cpu.launch import Array, arrays, inlined, kernel, over_range
from gatpos_bench.ops.cpu.simd import LANES, fma
from gatpos_bench.ops.cpu.vector_math import Vector, load_first, sigmoid, store_first, tanh


def forward(of_x: Tensor, of_h: Tensor, h: Tensor) -> Tensor:
    out = torch.empty_like(h)
    tensors = arrays(of_x, of_h, h, out)
    over_range(h.size(0), h.size(1), lambda *rows: _forward(*rows, *tensors))
    return out


def backward(of_x: Tensor, of_h: Tensor, h: Tensor, grad: Tensor) -> list[Tensor]:
    grads = [torch.empty_like(each) for each in (of_x, of_h, h)]
    tensors = arrays(of_x, of_h, h, grad, *grads)
    over_range(h.size(0), h.size(1), lambda *rows: _backward(*rows, *tensors))
    return grads


@inlined
def _gates(of_x: Array, of_h: Array, at: int, width: int, count: int) -> tuple[Vector, ...]:
    """The reset gate, the update gate, what is reset, and the new state."""
    reset = sigmoid(load_first(of_x, at, count) + load_first(of_h, at, count))
    keep = sigmoid(load_first(of_x, at + width, count) + load_first(of_h, at + width, count))
    old = load_first(of_h, at + 2 * width, count)
    return reset, keep, old, tanh(fma(reset, old, load_first(of_x, at + 2 * width, count)))


@kernel
def _forward(first: int, last: int, of_x: Array, of_h: Array, h: Array, out: Array) -> None:
    width = h.shape[1]
    for row in range(first, last):
        for channel in range(0, width, LANES):
            own, count = row * width + channel, width - channel
            _, keep, _, new = _gates(of_x, of_h, own + 2 * row * width, width, count)
            store_first(out, own, fma(keep, load_first(h, own, count) - new, new), count)


@kernel
def _backward(
    first: int,
    last: int,
    of_x: Array,
    of_h: Array,
    h: Array,
    grad: Array,
    grad_of_x: Array,
    grad_of_h: Array,
    grad_h: Array,
) -> None:
    width = h.shape[1]
    for row in range(first, last):
        for channel in range(0, width, LANES):
            own, at, count = row * width + channel, 3 * row * width + channel, width - channel
            reset, keep, old, new = _gates(of_x, of_h, at, width, count)
            upstream = load_first(grad, own, count)
            of_new = upstream * (1 - keep) * (1 - new * new)
            of_keep = upstream * (load_first(h, own, count) - new) * keep * (1 - keep)
            for each in (grad_of_x, grad_of_h):
                store_first(each, at, of_new * old * reset * (1 - reset), count)
                store_first(each, at + width, of_keep, count)
            store_first(grad_of_x, at + 2 * width, of_new, count)
            store_first(grad_of_h, at + 2 * width, of_new * reset, count)
            store_first(grad_h, own, upstream * keep, count)
