"""Applies a trained network to a graph that it was not built on.

The network is built a second time, on that graph, and given all that training changed in the first.
Whatever a component computes from its graph when it is built is then right for the new one, and the
component needs no code for that.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gatpos_bench.training.models.network import Network
from gatpos_bench.training.models.state import has_extra_state
from gatpos_bench.training.models.weights import changed_by_training


class BoundToGraphError(ValueError):
    """The network has learnt something whose size is that of its training graph."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is learnt for the nodes of one graph, and fits no other")
        self.path = path


def share_what_was_learnt(trained: Network, rebuilt: Network) -> None:
    """Call it before each use of ``rebuilt``, since training may have assigned to a buffer."""
    for path, module in trained.named_modules():
        counterpart = rebuilt.get_submodule(path)
        for name, child in module.named_children():
            if getattr(counterpart, name, None) is None:
                setattr(counterpart, name, child)  # It was made in a forward pass.
        if has_extra_state(module):
            counterpart.set_extra_state(module.get_extra_state())
    parameters = dict(trained.named_parameters(remove_duplicate=False))
    # What was shared once may since have gone back to its first value.
    unshared = {k: x for k, x in trained.as_built.items() if k not in rebuilt.shared}
    changed = changed_by_training(trained, unshared)
    rebuilt.shared.update(changed)
    for path, value in (parameters | changed).items():
        owner, _, name = path.rpartition(".")
        module = rebuilt.get_submodule(owner)
        if _sizes_differ(path, getattr(module, name, None), value, trained, rebuilt):
            raise BoundToGraphError(path)
        setattr(module, name, value)
    rebuilt.train()  # A module may drop what it cached for evaluation here.


def _sizes_differ(path: str, own: Any, learnt: Any, trained: Network, rebuilt: Network) -> bool:
    if isinstance(own, nn.Parameter) and isinstance(learnt, Tensor):
        return not (is_lazy(own) or is_lazy(learnt)) and own.shape != learnt.shape
    # A buffer may grow in training, so it is the two as they were built that must agree.
    first, second = trained.as_built.get(path), rebuilt.as_built.get(path)
    return first is not None and second is not None and first.shapes != second.shapes
