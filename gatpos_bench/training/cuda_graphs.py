"""What capturing needs of torch's CUDA graphs and streams."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from gatpos_bench import ops


def memory_pool() -> Any:
    return torch.cuda.graph_pool_handle()


def capture(
    run: Callable[[], object], device: torch.device, pool: Any = None
) -> Callable[[], None]:
    """Record the kernels that ``run`` launches, without running them, and return their replay."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(device)
    try:
        with torch.cuda.graph(graph, pool=pool, stream=_capture_stream(device)):
            run()
    finally:
        torch.cuda.set_stream(stream)  # torch does not go back to it if the capture fails.
    return graph.replay


def check_that_replays_draw_afresh(device: torch.device) -> None:
    ones = torch.ones(1, 256, device=device)
    # A stream of its own leaves the trial's where it was.
    with ops.random_stream(0, device):
        mask = ops.dropout(ones, 0.5)
        replay = capture(lambda: mask.copy_(ops.dropout(ones, 0.5)), device)
        replay()
        first = mask.clone()
        replay()
        if torch.equal(first, mask):
            raise RuntimeError("two replays drew the same dropout mask")


@contextmanager
def on_capture_stream(device: torch.device) -> Iterator[None]:
    """Warm up where capture will run, since cuBLAS and autograd keep state for each stream."""
    current, side = torch.cuda.current_stream(device), _capture_stream(device)
    side.wait_stream(current)
    with torch.cuda.stream(side):
        yield
    current.wait_stream(side)


@contextmanager
def waits_refused() -> Iterator[None]:
    """Within, whatever would wait for the device raises RuntimeError."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls the mode a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
