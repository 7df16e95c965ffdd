"""CUDA kernels of a GRU cell's gates."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch

_BLOCK = 1024


def forward(of_x: Tensor, of_h: Tensor, h: Tensor) -> Tensor:
    out, grid = torch.empty_like(h), (triton.cdiv(h.numel(), _BLOCK),)
    launch(_forward, grid, of_x, of_h, h, out, h.numel(), h.size(1), _BLOCK)
    return out


def backward(of_x: Tensor, of_h: Tensor, h: Tensor, grad: Tensor) -> list[Tensor]:
    grads, grid = [*map(torch.empty_like, (of_x, of_h, h))], (triton.cdiv(h.numel(), _BLOCK),)
    launch(_backward, grid, of_x, of_h, h, grad, *grads, h.numel(), h.size(1), _BLOCK)
    return grads


@triton.jit
def _gates(
    of_x: Pointer, of_h: Pointer, at: Tile, width: Scalar, valid: Tile
) -> tuple[Tile, Tile, Tile, Tile]:
    """The reset gate, the update gate, what is reset, and the new state."""
    reset = tl.sigmoid(tl.load(of_x + at, valid, 0.0) + tl.load(of_h + at, valid, 0.0))
    keep = tl.sigmoid(
        tl.load(of_x + at + width, valid, 0.0) + tl.load(of_h + at + width, valid, 0.0)
    )
    old = tl.load(of_h + at + 2 * width, valid, 0.0)
    summed = reset * old + tl.load(of_x + at + 2 * width, valid, 0.0)
    return reset, keep, old, 2 * tl.sigmoid(2 * summed) - 1


@triton.jit
def _forward(
    of_x: Pointer,
    of_h: Pointer,
    h: Pointer,
    out: Pointer,
    size: Scalar,
    width: Scalar,
    BLOCK: tl.constexpr,
) -> None:
    own = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    _, keep, _, new = _gates(of_x, of_h, own + 2 * (own - own % width), width, own < size)
    tl.store(out + own, new + keep * (tl.load(h + own, own < size, 0.0) - new), own < size)


@triton.jit
def _backward(
    of_x: Pointer,
    of_h: Pointer,
    h: Pointer,
    grad: Pointer,
    grad_of_x: Pointer,
    grad_of_h: Pointer,
    grad_h: Pointer,
    size: Scalar,
    width: Scalar,
    BLOCK: tl.constexpr,
) -> None:
    own = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    at, valid = own + 2 * (own - own % width), own < size
    reset, keep, old, new = _gates(of_x, of_h, at, width, valid)
    upstream = tl.load(grad + own, valid, 0.0)
    of_new = upstream * (1 - keep) * (1 - new * new)
    of_reset = of_new * old * reset * (1 - reset)
    of_keep = upstream * (tl.load(h + own, valid, 0.0) - new) * keep * (1 - keep)
    tl.store(grad_of_x + at, of_reset, valid)
    tl.store(grad_of_h + at, of_reset, valid)
    tl.store(grad_of_x + at + width, of_keep, valid)
    tl.store(grad_of_h + at + width, of_keep, valid)
    tl.store(grad_of_x + at + 2 * width, of_new, valid)
    tl.store(grad_of_h + at + 2 * width, of_new * reset, valid)
    tl.store(grad_h + own, upstream * keep, valid)
