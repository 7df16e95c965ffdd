"""What follows the two products of a GRU cell, in one pass."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.linear import linear
from gatpos_bench.ops.shapes import expect_shape


class GRUCell(nn.GRUCell):
    """:class:`torch.nn.GRUCell`, with its initialisation and its ``state_dict``, but faster."""

    def forward(self, x: Tensor, h: Tensor) -> Tensor:  # type: ignore[override]
        expect_shape("h", h, x.size(0), self.hidden_size)
        of_x = linear(x, self.weight_ih.T, self.bias_ih)
        return GRU(of_x, linear(h, self.weight_hh.T, self.bias_hh), h)


def _reference(of_x: Tensor, of_h: Tensor, h: Tensor) -> Tensor:
    """The first two have a block of columns for the reset gate, the update gate and the state."""
    (reset_x, keep_x, new_x), (reset_h, keep_h, new_h) = of_x.chunk(3, 1), of_h.chunk(3, 1)
    new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return new.lerp(h, (keep_x + keep_h).sigmoid())


class _FusedGRU(KernelFunction):
    """Backward forms the gates again."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *tensors: Tensor) -> Tensor:
        ctx.kernels, inputs = kernels, [each.contiguous() for each in tensors]
        ctx.save_for_backward(*inputs)
        return kernels.forward(*inputs)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.kernels.backward(*ctx.saved_tensors, grad)


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    yield draw.parameter(70, 57), draw.parameter(70, 57), draw.parameter(70, 19)


GRU = Op("gru", _reference, _FusedGRU.apply, _examples)
