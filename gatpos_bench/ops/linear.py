"""Linear layers that take sparse or dense input."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from gatpos_bench.ops.activated_product import DeferredActivation
from gatpos_bench.ops.dense_product import DENSE_PRODUCT, beats_blas
from gatpos_bench.ops.joined import JoinedMatrix
from gatpos_bench.ops.narrow_product import MAX_CHANNELS, NARROW_PRODUCT
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix
from gatpos_bench.ops.sparse_product import aggregate

LinearInput = Tensor | SparseMatrix | DeferredActivation


def linear(x: LinearInput, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``x @ weight + bias``, for a ``weight`` of shape ``[in_channels, out_channels]``."""
    expect_shape("weight", weight, x.shape[-1], None)
    if bias is not None:
        expect_shape("bias", bias, weight.size(1))
    if isinstance(x, JoinedMatrix):
        for_sparse, for_dense = weight.split([x.sparse.shape[1], x.dense.size(1)])
        out = aggregate(for_sparse, x.sparse) + linear(x.dense, for_dense)
    elif isinstance(x, SparseMatrix):
        out = aggregate(weight, x)
    elif isinstance(x, DeferredActivation):
        out = x.times(weight)
    elif x.dim() == 2 and weight.size(1) <= MAX_CHANNELS:
        out = NARROW_PRODUCT(x, weight)
    elif x.dim() == 2 and beats_blas(x, weight):
        return DENSE_PRODUCT(x, weight, bias)
    else:
        out = x @ weight
    return out if bias is None else out.add_(bias)


def glorot(*shape: int) -> nn.Parameter:
    """A parameter drawn uniformly with Glorot's bound for its last two axes, as PyG does."""
    bound = (6 / max(1, shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linear(nn.Module):
    """A Glorot-initialised linear layer for dense input or a :class:`SparseMatrix`.

    Unlike :class:`torch.nn.Linear`, its weight is ``[in_channels, out_channels]``, so that each
    non-zero feature reads one contiguous row.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = glorot(in_channels, out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def forward(self, x: Tensor | SparseMatrix) -> Tensor:
        return linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.weight.size(0)}, {self.weight.size(1)}, bias={self.bias is not None}"


class DenseLinear(nn.Linear):
    """:class:`torch.nn.Linear`, with its initialisation and its ``state_dict``, but faster."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)
