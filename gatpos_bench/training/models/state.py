"""All that a network holds, and a copy of it that can be put back.

``state_dict`` is not enough. It leaves out buffers that are not persistent and plain attributes,
and loading it fails when a buffer has changed its shape.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

_SCALARS = (bool, int, float, str, type(None), np.number, np.bool_)


def buffers_and_attributes(network: nn.Module) -> dict[str, Any]:
    """By dotted path. Of the attributes, only tensors, arrays of numbers and scalars count."""
    return {
        f"{prefix}.{name}".removeprefix("."): value
        for prefix, module in network.named_modules()
        for name, value in (*module._buffers.items(), *_plain_attributes(module))
        if not is_lazy(value)
    }


def has_extra_state(module: nn.Module) -> bool:
    return type(module).get_extra_state is not nn.Module.get_extra_state


def count_parameters(network: nn.Module) -> int:
    return sum(each.numel() for each in network.parameters() if not is_lazy(each))


def is_close(old: Tensor, new: Tensor, tolerance: float = 1e-3) -> bool:
    """Relative to the largest output. Another order of the nodes changes the order of sums."""
    return not old.numel() or bool((old - new).abs().max() <= tolerance * old.abs().max())


class Snapshot:
    """Keeps which object each name stood for, and what that object held.

    So it undoes a change in place as well as an assignment, and tied weights stay tied.
    """

    def __init__(self, network: nn.Module) -> None:
        modules = list(network.modules())
        self._registered: list[tuple[Any, dict[str, Any]]] = [
            (table, dict(table.items()))
            for module in modules
            for table in (module._parameters, module._buffers, module._modules)
        ]
        self._attributes = [(vars(module), dict(_plain_attributes(module))) for module in modules]
        self._names = [(module, set(vars(module))) for module in modules]
        values = {id(x): x for _, kept in self._tables() for x in kept.values()}.values()
        self._tensors = [
            (x, x.detach().clone()) for x in values if isinstance(x, Tensor) and not is_lazy(x)
        ]
        self._arrays = [(x, x.copy()) for x in values if isinstance(x, np.ndarray)]
        self._extra_states = [
            (module, copy.deepcopy(module.get_extra_state()))
            for module in modules
            if has_extra_state(module)
        ]

    @torch.no_grad()
    def restore(self, in_place: bool = False) -> None:
        """``in_place`` keeps addresses, for CUDA graphs, and lets the snapshot be used again."""
        for table, kept in self._registered:
            for name in set(table.keys()) - set(kept):
                del table[name]
        for module, names in self._names:
            for name in dict(_plain_attributes(module)).keys() - names:
                delattr(module, name)
        for table, kept in self._tables():
            for name, value in kept.items():
                if name not in table or table[name] is not value:
                    table[name] = value
        for tensor, content in self._tensors:
            is_alike = (tensor.shape, tensor.dtype) == (content.shape, content.dtype)
            if tensor.layout is torch.strided and in_place and is_alike and tensor.is_contiguous():
                tensor.data.copy_(content)
            elif tensor.layout is torch.strided:
                tensor.data = content.clone() if in_place else content
            else:
                tensor.resize_as_sparse_(content).copy_(content)
        for array, values in self._arrays:
            if array.flags.writeable:
                array[...] = values
        for module, state in self._extra_states:
            module.set_extra_state(state)

    def differs_only_in_place(self) -> bool:
        """Whether all that has changed since lies inside tensors, where a CUDA graph can follow."""
        return not self._extra_states and all(
            name in table and table[name] is value
            for table, kept in self._tables()
            for name, value in kept.items()
        )

    def update_where(self, condition: Tensor) -> None:
        """Take the tensors' present contents if ``condition`` holds, without reading it."""
        for tensor, content in self._tensors:
            if tensor.layout is torch.strided:
                torch.where(condition, tensor, content, out=content)

    def _tables(self) -> list[tuple[Any, dict[str, Any]]]:
        return self._registered + self._attributes


def _plain_attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for name, value in vars(module).items():
        is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
        if name != "training" and (is_array or isinstance(value, (Tensor, *_SCALARS))):
            yield name, value
