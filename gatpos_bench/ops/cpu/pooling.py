"""CPU kernel of the sum or maximum over each graph of a batch."""

from __future__ import annotations

from torch import Tensor

from gatpos_bench.ops.cpu.channels import load_part, over_channels, store_part
from gatpos_bench.ops.cpu.launch import Array, arrays, inlined, kernel
from gatpos_bench.ops.cpu.simd import where
from gatpos_bench.ops.cpu.vector_math import BLOCK, Vector, fma_block, zero_block


def pool(h: Tensor, sizes: Tensor, takes_largest: bool) -> Tensor:
    out = h.new_empty(sizes.size(0), h.size(1))
    tensors = arrays(h, sizes, out)
    over_channels(
        h.size(0), h.size(1), lambda first, last: _pool(first, last, takes_largest, *tensors)
    )
    return out


@inlined
def _larger(a: Vector, b: Vector) -> Vector:
    """NaN if either is."""
    return where(a > b, a, where(b > a, b, 0.5 * a + 0.5 * b))


@kernel
def _pool(first: int, last: int, takes_largest: bool, h: Array, sizes: Array, out: Array) -> None:
    (rows, width), stop = h.shape, 0
    for graph in range(len(sizes)):
        start, stop = stop, stop + sizes[graph]
        if not start <= stop <= rows:
            raise IndexError("the graphs have more nodes than there are rows")
        for channel in range(first, last, BLOCK):
            total, count = zero_block(), last - channel
            for row in range(start, stop):
                x = load_part(h, row * width + channel, count)
                if takes_largest and row > start:
                    a, b = _larger(x[0], total[0]), _larger(x[1], total[1])
                    total = a, b, _larger(x[2], total[2]), _larger(x[3], total[3])
                else:
                    total = fma_block(1, x, total)
            store_part(out, graph * width + channel, total, count)
