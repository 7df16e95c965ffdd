"""A network's state as safetensors files, so that loading one reads no pickle.

One file is the ``state_dict``, as far as that holds ordinary tensors. A second, which most models
do not need, has the rest of it, and each other buffer or attribute that training has changed.
A third can take what a new build gives again, which may be derived from the graph.
"""

from __future__ import annotations

import json
import zlib
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gatpos_bench.results.saved import BUFFERS, OTHER_STATE, WEIGHTS
from gatpos_bench.training.models.state import buffers_and_attributes, is_close

_OUTLINE = "outline"
_ROUNDING = 1e-5
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class Checksum(NamedTuple):
    shapes: list[torch.Size]
    content: object


def checksums(network: nn.Module) -> dict[str, Checksum]:
    """Taken before training, they show which buffers and attributes a new build would not give."""
    return {path: _checksum(value) for path, value in buffers_and_attributes(network).items()}


def changed_by_training(network: nn.Module, before: Mapping[str, Checksum]) -> dict[str, Any]:
    held = buffers_and_attributes(network)
    return {k: x for k, x in held.items() if k not in before or _checksum(x) != before[k]}


def state_files(
    network: nn.Module, before_training: Mapping[str, Checksum], left_out: Collection[str] = ()
) -> dict[str, bytes]:
    """``left_out`` names buffers and attributes that go into a file of their own."""
    stored = {k: x for k, x in network.state_dict(keep_vars=True).items() if not is_lazy(x)}
    others = changed_by_training(network, before_training) | stored
    apart = {path: others.pop(path) for path in left_out}
    ordinary = [path for path, x in others.items() if path in stored and _is_ordinary(x)]
    weights = {path: _own_copy(others.pop(path)) for path in ordinary}
    files = {WEIGHTS: safetensors.torch.save(weights)}
    return files | {k: packed(x) for k, x in ((OTHER_STATE, others), (BUFFERS, apart)) if x}


def unlearnt_buffers(network: nn.Module, before_training: Mapping[str, Checksum]) -> list[str]:
    """The entries of the ``state_dict`` that a new build gives again."""
    held, changed = buffers_and_attributes(network), changed_by_training(network, before_training)
    return [path for path in network.state_dict() if path in held and path not in changed]


def packed(values: Mapping[str, Any]) -> bytes:
    """A safetensors file of numbers, text, tensors and arrays, in lists and dictionaries."""
    tensors: dict[str, Tensor] = {}
    outline = json.dumps({name: _encode(value, tensors) for name, value in values.items()})
    tensors[_OUTLINE] = torch.frombuffer(bytearray(outline.encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def unpacked(file: bytes, device: torch.device) -> dict[str, Any]:
    tensors = safetensors.torch.load(file)
    outline = json.loads(tensors[_OUTLINE].numpy().tobytes())
    return {name: _decode(value, tensors, device) for name, value in outline.items()}


def load_state(
    network: nn.Module,
    files: Mapping[str, bytes],
    device: torch.device,
    rehearse: Callable[[], object],
) -> dict[str, Checksum]:
    """Load the state, and return the checksums of the loaded buffers that were never learnt.

    ``rehearse`` runs a forward pass, for a network that builds parts of itself in its first.
    """
    state: dict[str, Any] = safetensors.torch.load(files[WEIGHTS])
    if OTHER_STATE in files:
        state |= unpacked(files[OTHER_STATE], device)
    unlearnt = unpacked(files[BUFFERS], device) if BUFFERS in files else {}
    # Earlier releases kept those among the weights, where only their values can tell.
    for path, built in buffers_and_attributes(network).items():
        if _differ_by_rounding(built, state.get(path)):
            unlearnt[path] = state[path]
    state |= unlearnt
    if state.keys() - network.state_dict(keep_vars=True) - buffers_and_attributes(network).keys():
        rehearse()
    stored, held = network.state_dict(keep_vars=True), buffers_and_attributes(network)
    # Assigning lets a buffer have another shape than it was built with, or be None.
    for path in {path for path in state if path in held or path not in stored}:
        owner, _, name = path.rpartition(".")
        value = state[path].to(device) if isinstance(state[path], Tensor) else state[path]
        setattr(network.get_submodule(owner), name, value)
    stored = network.state_dict(keep_vars=True)
    as_built = {path: value for path, value in stored.items() if is_lazy(value) or path in held}
    network.load_state_dict(as_built | {path: state[path] for path in state if path in stored})
    return {path: _checksum(value) for path, value in unlearnt.items()}


def _differ_by_rounding(built: Any, loaded: Any) -> bool:
    if not (_is_ordinary(built) and _is_ordinary(loaded) and built.is_floating_point()):
        return False
    return built.shape == loaded.shape and is_close(built.cpu(), loaded.cpu(), _ROUNDING)


def _is_ordinary(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout is torch.strided and not value.is_complex()


def _own_copy(tensor: Tensor) -> Tensor:
    # safetensors refuses tensors that share memory, as tied weights do.
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def _checksum(value: object) -> Checksum:
    tensors: dict[str, Tensor] = {}
    outline = json.dumps(_encode(value, tensors))
    contents = [zlib.crc32(x.flatten().view(torch.uint8).numpy().data) for x in tensors.values()]
    return Checksum([x.shape for x in tensors.values()], (outline, contents))


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """A JSON scalar, or a list of a kind and its parts. Tensors are added to ``tensors``."""
    parts: Any
    if _is_ordinary(value):
        tensors[str(len(tensors))] = _own_copy(value)
        return ["tensor", str(len(tensors) - 1)]
    if isinstance(value, Tensor) and value.layout is torch.strided:
        kind, parts = "complex", [value.real, value.imag]
    elif isinstance(value, Tensor):
        entries = value.to_sparse().coalesce()
        layout = str(value.layout).removeprefix("torch.")
        kind, parts = "sparse", [layout, entries.indices(), entries.values(), list(value.shape)]
    elif isinstance(value, np.ndarray | np.number | np.bool_):
        kind, parts = "array", [torch.from_numpy(np.array(value, order="C"))]
    elif isinstance(value, bool | int | float | str | None):
        return value
    elif isinstance(value, bytes):
        kind, parts = "bytes", [value.hex()]
    elif isinstance(value, dict):
        kind, parts = "dict", value.items()
    elif type(value) in _COLLECTIONS.values():
        kind, parts = type(value).__name__, value
    else:
        raise TypeError(
            f"a {type(value).__name__} cannot be saved without pickle. Let get_extra_state() "
            "return numbers, text, tensors and arrays, in lists and dictionaries."
        )
    return [kind, *(_encode(part, tensors) for part in parts)]


def _decode(outline: Any, tensors: Mapping[str, Tensor], device: torch.device) -> Any:
    if not isinstance(outline, list):
        return outline
    kind, *parts = (_decode(part, tensors, device) for part in outline)
    match kind:
        case "tensor":
            return tensors[parts[0]].to(device)
        case "complex":
            return torch.complex(*parts)
        case "sparse":
            entries = torch.sparse_coo_tensor(*parts[1:], check_invariants=True).coalesce()
            return entries.to_sparse(layout=getattr(torch, parts[0]))
        case "array":
            return parts[0].cpu().numpy()[()]
        case "bytes":
            return bytes.fromhex(parts[0])
        case "dict":
            return dict(parts)
    return _COLLECTIONS[kind](parts)
