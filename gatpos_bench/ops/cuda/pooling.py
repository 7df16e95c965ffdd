"""CUDA kernel of the sum or maximum over each graph of a batch."""

import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, launch

_ROWS, _CHANNELS = 32, 64


def pool(h: Tensor, sizes: Tensor, takes_largest: bool) -> Tensor:
    out = h.new_empty(len(sizes), h.size(1))
    grid = len(sizes), triton.cdiv(h.size(1), _CHANNELS)
    launch(_pool, grid, h, sizes, sizes.cumsum(0), out, *h.shape, takes_largest, _ROWS, _CHANNELS)
    return out


@triton.jit
def _pool(
    h: Pointer,
    sizes: Pointer,
    ends: Pointer,
    out: Pointer,
    num_rows: Scalar,
    width: Scalar,
    TAKES_LARGEST: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    graph = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    end = tl.load(ends + graph)
    first, last = end - tl.load(sizes + graph), tl.minimum(end, num_rows)
    neutral = float("-inf") if TAKES_LARGEST else 0.0
    total = tl.full((ROWS, CHANNELS), neutral, tl.float32)
    for start in range(first, last, ROWS):
        rows = (start + tl.arange(0, ROWS)).to(tl.int64)[:, None]
        valid = (rows < last) & (at < width)[None, :]
        part = tl.load(h + rows * width + at[None, :], valid, neutral)
        total = tl.maximum(total, part) if TAKES_LARGEST else total + part
    pooled = tl.where(first < last, tl.max(total, 0), 0.0) if TAKES_LARGEST else tl.sum(total, 0)
    tl.store(out + graph * width + at, pooled, at < width)
