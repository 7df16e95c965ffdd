"""The pretend card as Python sees it: a tensor's device, moves, and the functions that name one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gatpos_bench.checks.pretend_card.state import (
    Call,
    CardState,
    is_on_card,
    storage_of,
    tensors_in,
)

_ON_CARD = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}


class Functions(TorchFunctionMode):
    def __init__(self, card: CardState) -> None:
        super().__init__()
        self.card = card

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            field = getattr(func.__self__, "__name__", "")
            return _ON_CARD[field] if field in _ON_CARD and is_on_card(args[0]) else func(*args)
        if func is torch.device or name in ("_parse_to", "size", "dim", "__len__", "numel"):
            return func(*args, **options)
        if name in ("numpy", "__array__", "tolist") and is_on_card(args[0]):
            if name != "tolist" and not options.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            self.card.wait(name)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **options)
        if func is Tensor.backward or func is torch.autograd.grad:
            return self._backward(func, *args, **options)
        if name == "copy_" and options.get("non_blocking") and is_on_card(args[0]):
            return func(args[0], self._moved("cuda", args[1], non_blocking=True))
        return self._made(func, name, args, options)

    def _made(
        self, func: Callable[..., Any], name: str, args: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        given, asked = list(tensors_in((args, options))), options.get("device")
        wants_card = any(map(is_on_card, given))
        if asked is not None and torch.device(asked).type != "meta":
            wants_card, options["device"] = torch.device(asked).type == "cuda", "cpu"
        if wants_card and options.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name not in ("tensor", "as_tensor", "new_tensor", "asarray"):
            with self.card.within(Call(wants_card, asked is not None, name)):
                return func(*args, **options)
        out = func(*args, **options)
        if name != "new_tensor" and asked is None and not isinstance(args[0], Tensor):
            wants_card = False
        return (
            out if is_on_card(out) == wants_card else _Move.apply(out, self.card, wants_card, False)
        )

    def _moved(
        self, name: str, x: Tensor, *args: Any, copy: bool = False, **options: Any
    ) -> Tensor:
        dtype, wants_card = None, name == "cuda"
        if args and isinstance(args[0], Tensor):
            dtype, wants_card = args[0].dtype, is_on_card(args[0])
        elif name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*args, **options)
            if device is not None and device.type == "meta":
                return x.to(*args, **options)
            wants_card = is_on_card(x) if device is None else device.type == "cuda"
        if wants_card != is_on_card(x):
            x, copy = _Move.apply(x, self.card, wants_card, options.get("non_blocking")), False
        return x.to(dtype or x.dtype, copy=copy)

    def _backward(
        self, func: object, outputs: Any, inputs: Any = None, *_: Any, **options: Any
    ) -> Any:
        """The engine is called directly, so that custom backward functions see this mode too."""
        outputs, inputs = tuple(tensors_in(outputs)), tuple(tensors_in(inputs))
        seeds = tuple(tensors_in(options.get("gradient", options.get("grad_outputs"))))
        is_grad, create = func is torch.autograd.grad, bool(options.get("create_graph"))
        keep = create or bool(options.get("retain_graph"))
        with self.card.within(Call(any(map(is_on_card, outputs)))), self:
            seeds = seeds or tuple(map(torch.ones_like, outputs))
            found = torch.autograd.Variable._execution_engine.run_backward(
                outputs, seeds, keep, create, inputs, True, not is_grad
            )
        if is_grad and options.get("materialize_grads"):
            pairs = zip(inputs, found, strict=True)
            return tuple(torch.zeros_like(x) if grad is None else grad for x, grad in pairs)
        return found


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, card: CardState, to_card: bool, non_blocking: bool) -> Tensor:
        ctx.card, ctx.to_card = card, to_card
        what = "a copy to the card" if to_card else "a copy to the host"
        (card.refuse_in_capture if to_card and non_blocking else card.wait)(what)
        with torch._C._DisableTorchDispatch():
            out = x.detach().clone()
        storage_of(out).is_on_card = to_card
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Move.apply(grad, ctx.card, not ctx.to_card, False), None, None, None
