"""A pretend CUDA card, for a machine without one. Its tensors hold real values, in host memory.

Within ``with PretendCard() as card:``, ``device="cuda"`` works, and the ops use their references.
The card refuses what a real one would: mixed devices, ``.numpy()``, a generator of the CPU, and a
wait for the device during a capture. It replays a captured graph's operators without running any
Python, and ``card.waits`` counts the waits by their source line. It knows nothing of speed, memory,
streams or rounding.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Self
from unittest import mock

import torch
import torch._dynamo  # A dispatch mode imports it, which must come before torch.cuda is patched.

from gatpos_bench import ops
from gatpos_bench.checks.pretend_card.functions import Functions
from gatpos_bench.checks.pretend_card.operators import Operators
from gatpos_bench.checks.pretend_card.state import CardState, tensors_in, unobserved

_group_by_device = torch._C._group_tensors_by_device_and_dtype


class PretendCard(ExitStack, CardState):
    """Enter it to have a card, and then read its ``waits``."""

    def __init__(self) -> None:
        ExitStack.__init__(self)
        CardState.__init__(self)

    def __enter__(self) -> Self:
        stream = mock.Mock()
        stand_ins: dict[str, Any] = {
            **dict.fromkeys(["set_device", "set_stream", "synchronize", "empty_cache"], _nothing),
            **dict.fromkeys(["reset_peak_memory_stats", "graph_pool_handle"], _nothing),
            **dict.fromkeys(["Stream", "current_stream"], lambda *_: stream),
            **dict.fromkeys(["stream", "device"], lambda *_: nullcontext()),
            "max_memory_allocated": lambda *_: 0,
            "device_count": lambda: 1,
            "get_device_name": lambda *_: "pretend card",
            "is_current_stream_capturing": lambda: self.tape is not None,
            "get_sync_debug_mode": lambda: self.sync_debug_mode,
            "set_sync_debug_mode": lambda mode: setattr(self, "sync_debug_mode", mode),
            "CUDAGraph": _Graph,
            "graph": self._capture,
        }
        self.enter_context(mock.patch.multiple(torch.cuda, **stand_ins))
        self.enter_context(mock.patch.object(torch._C, _group_by_device.__name__, _grouped))
        self.enter_context(ops.use_backend("reference"))
        self.enter_context(Functions(self))
        self.enter_context(Operators(self))
        return self

    @contextmanager
    def _capture(self, graph: _Graph, **_: object) -> Iterator[None]:
        graph.tape, self.undo, generator = [], [], torch.get_rng_state()
        self.tape = graph.tape
        try:
            yield
        finally:
            self.tape = None
            with unobserved():
                for tensor, before in reversed(self.undo):  # A capture runs nothing.
                    tensor.data.copy_(before)
            torch.set_rng_state(generator)


class _Graph:
    tape: list[tuple[Any, ...]]

    def replay(self) -> None:
        with unobserved(), torch.no_grad():
            for operator, args, kwargs, out in self.tape:
                if "empty" in operator.__name__:
                    continue
                results = tensors_in(operator(*args, **kwargs))
                for kept, new in zip(tensors_in(out), results, strict=True):
                    if kept.data_ptr() != new.data_ptr():
                        kept.data.copy_(new)


def _nothing(*_: object, **__: object) -> None:
    pass


def _grouped(*args: Any, **kwargs: Any) -> dict[Any, Any]:
    """torch groups an optimiser's tensors in C++, which sees their real device."""
    groups = _group_by_device(*args, **kwargs).items()
    return {(next(tensors_in(group)).device, dtype): group for (_, dtype), group in groups}
