"""Runs epochs: on a GPU, as replays of one captured CUDA graph where the model allows it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from gatpos_bench import ops
from gatpos_bench.errors import describe, is_out_of_memory
from gatpos_bench.training.models.state import Snapshot
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

# These build the optimiser's state and the graph's derived forms, and compile the kernels.
EPOCHS_BEFORE_CAPTURE = 3
# Replays between two looks at early stopping, each of which waits for the device.
REPLAYS_PER_POLL = 16


class Epochs:
    """Warming up and capturing waste no step, so a captured run trains as an eager one does."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.device = trainer, trainer.graph.device
        sign = trainer.task.data.metric.sign
        self.stopping = EarlyStopping(trainer.network, trainer.config, self.device, sign)
        self._warm_ups_left = EPOCHS_BEFORE_CAPTURE if trainer.is_capturable else 0
        self._replay: Callable[[], None] | None = None

    @property
    def is_captured(self) -> bool:
        return self._replay is not None

    def run_some(self) -> int:
        """Run as many epochs as may pass before early stopping is consulted, and count them."""
        count = 1
        if self.is_captured:
            count = min(REPLAYS_PER_POLL, self.stopping.epochs_before_it_can_stop)
        for _ in range(count):
            self.run_one()
        return count

    def run_one(self) -> None:
        if not self._warm_ups_left:
            (self._replay or self._epoch)()
            return
        before = Snapshot(self.trainer.network)
        with on_capture_stream(self.device):
            self._epoch()
        self._warm_ups_left -= 1
        if not self._warm_ups_left:
            self._try_to_capture(before)

    def _epoch(self) -> None:
        train_loss, (val_loss, val_score) = self.trainer.train_epoch(), self.trainer.validate()
        self.stopping.update(train_loss, val_loss, val_score)
        self.trainer.schedule.end_epoch(val_loss)

    def _try_to_capture(self, before_last_epoch: Snapshot) -> None:
        states = before_last_epoch, self.stopping.best_state
        try:
            if not all(state.differs_only_in_place() for state in states if state):
                raise RuntimeError("the model assigns to its state, which a replay would not do")
            _check_that_replays_draw_afresh(self.device)
            self.stopping.is_captured = True
            self._replay = capture(self._epoch, self.device)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise  # The trial is then tried again, alone on its card.
            # The recorded backward pass never ran, so its gradients hold whatever was in memory.
            self.trainer.network.zero_grad()
            self.stopping.is_captured = False
            message = f"epochs run without a CUDA graph. {describe(error)}"
            warnings.warn(message, ops.KernelWarning, stacklevel=2)


def _check_that_replays_draw_afresh(device: torch.device) -> None:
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


def capture(run: Callable[[], object], device: torch.device) -> Callable[[], None]:
    """Record the kernels that ``run`` launches, without running them, and return their replay."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(device)
    try:
        with torch.cuda.graph(graph, stream=_capture_stream(device)):
            run()
    finally:
        torch.cuda.set_stream(stream)  # torch does not go back to it if the capture fails.
    return graph.replay


@contextmanager
def on_capture_stream(device: torch.device) -> Iterator[None]:
    """Warm up where capture will run, since cuBLAS and autograd keep state for each stream."""
    current, side = torch.cuda.current_stream(device), _capture_stream(device)
    side.wait_stream(current)
    with torch.cuda.stream(side):
        yield
    current.wait_stream(side)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
