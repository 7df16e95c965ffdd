"""The pretend card beneath Python: what each operator may be given, and whether it waits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gatpos_bench.checks.pretend_card.state import CardState, is_on_card, storage_of, tensors_in

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_PRODUCTS = {"mm", "bmm", "addmm", "mv", "dot", "baddbmm", "addmv"}
_TAKE_HOST_SCALARS = {"fill_", "masked_fill", "masked_fill_", "index_fill", "index_fill_", "where"}
_WAITING = {
    "_linalg_check_errors",
    "_linalg_eigh",
    "_linalg_svd",
    "histc",
    "_unique2",
    "unique_dim",
}
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Operators(TorchDispatchMode):
    def __init__(self, card: CardState) -> None:
        super().__init__()
        self.card = card

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs or {})

    def _run(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        card, call = self.card, self.card.call
        if operator.overloadpacket.__name__ == "lift_fresh":
            # A Python number or list, which torch first holds on the host.
            if call.wants_card and call.name not in ("__getitem__", "__setitem__"):
                storage_of(args[0]).is_on_card = True
            return operator(*args)
        given = list(tensors_in((args, kwargs)))
        hosts = [x for x in given if not is_on_card(x)]
        if has_card := len(hosts) < len(given):
            self._check(operator, args, kwargs, hosts)
        wants_card = call.wants_card if call.names_device or not given else has_card
        # Neither launches a kernel, so a capture has nothing to replay.
        if operator.is_view or torch.Tag.inplace_view in operator.tags or not wants_card:
            return operator(*args, **kwargs)
        if card.tape is not None:
            card.undo += [(x, x.clone()) for x in _written_by(operator, args, kwargs)]
        out, known = operator(*args, **kwargs), {id(storage_of(x)) for x in given}
        for storage in map(storage_of, tensors_in(out)):
            if id(storage) not in known:
                storage.is_on_card = True
        if card.tape is not None:
            card.tape.append((operator, *map(_frozen, (args, kwargs, out))))
        return out

    def _check(
        self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any], hosts: list[Tensor]
    ) -> None:
        name = operator.overloadpacket.__name__
        if name in _INDEXING:
            self._check_indexing(name, args, hosts)
            return
        if name == "copy_":
            if hosts and (hosts[0].dim() or hosts[0] is args[0]):
                self.card.wait(name)
        elif hosts:
            is_pointwise = torch.Tag.pointwise in operator.tags or "foreach" in name
            writes_host = name.endswith("_") and any(args[0] is x for x in hosts)
            may_mix = (is_pointwise or name in _TAKE_HOST_SCALARS) and not writes_host
            if not may_mix or any(x.dim() for x in hosts):
                raise RuntimeError(f"Expected all tensors to be on the same device ({operator})")
        if name in _PRODUCTS and not (args[0].is_floating_point() or args[0].is_complex()):
            raise RuntimeError(f"{name}_cuda is not implemented for {args[0].dtype}")
        is_known = kwargs.get("output_size") is not None or self.card.call.name == "one_hot"
        if name in _WAITING or (_WAITING_TAGS.intersection(operator.tags) and not is_known):
            self.card.wait(f"`{self.card.call.name or name}`")

    def _check_indexing(self, name: str, args: Sequence[Any], hosts: list[Tensor]) -> None:
        if not is_on_card(args[0]):
            raise RuntimeError("indices should be either on cpu or on the same device (cpu)")
        if any(x.dim() and not is_on_card(x) for x in tensors_in(args[2:3])):
            raise RuntimeError(f"Expected all tensors to be on the same device ({name})")
        indices = list(tensors_in(args[1]))
        is_mask = any(x.dtype is torch.bool for x in indices)
        is_fill = is_mask and len(indices) == 1 and name != "index" and not is_on_card(args[2])
        if (hosts or is_mask) and not is_fill:
            self.card.wait("an index by a mask" if is_mask else "an index or value from the host")


def _written_by(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """Batch norm writes to its running statistics, although its schema does not say so."""
    written = (
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(operator._schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write) or "running_" in argument.name
    )
    return list(tensors_in(list(written)))


def _frozen(value: Any) -> Any:
    """A graph keeps addresses and shapes, and the values of host scalars."""
    if isinstance(value, Tensor):
        return torch.ops.aten.alias(value) if is_on_card(value) else value.clone()
    if isinstance(value, dict):
        return {key: _frozen(each) for key, each in value.items()}
    return [_frozen(each) for each in value] if isinstance(value, list | tuple) else value
