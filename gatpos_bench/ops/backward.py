"""What the autograd functions of all kernels share."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

Backward = Callable[[Any, Tensor], tuple[Tensor | None, ...]]


class _Unrecorded:
    """Stands in for the context of a call that nothing will differentiate."""

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass


class KernelFunction(torch.autograd.Function):
    """Starts faster than torch's, whose preparations take as long as a small kernel."""

    @classmethod
    def apply(cls, *arguments: Any) -> Any:
        if (
            torch._C._are_functorch_transforms_active()
            or torch.autograd.forward_ad._current_level >= 0
        ):
            return super().apply(*arguments)  # It says why these cannot work.
        if not torch.is_grad_enabled():
            return cls.forward(_Unrecorded(), *arguments)
        return super(torch.autograd.Function, cls).apply(*arguments)  # type: ignore[misc]


def kernel_backward(backward: Backward) -> Backward:
    """Hand ``backward`` a gradient that a kernel can read, and refuse to be differentiated."""

    @wraps(backward)
    def checked(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # torch's once_differentiable would often take the second derivative for zero instead.
        if torch.is_grad_enabled():
            raise RuntimeError(
                "the kernels have no second derivative; for create_graph=True, call the ops "
                'inside ops.use_backend("reference")'
            )
        if grad.layout is not torch.strided or grad.is_neg() or not grad.is_contiguous():
            grad = grad.to_dense().resolve_neg().contiguous()
        return backward(ctx, grad)

    return checked
