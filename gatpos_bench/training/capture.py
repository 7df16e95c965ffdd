"""Runs epochs: on a GPU, as replays of captured CUDA graphs where the model allows it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.errors import describe, is_out_of_memory
from gatpos_bench.tasks.task import Draw
from gatpos_bench.training import cuda_graphs
from gatpos_bench.training.rehearsal import reason_against_steps, reason_against_validation
from gatpos_bench.training.stopping import EarlyStopping
from gatpos_bench.training.trainer import Trainer

# These build the optimiser's state and the graph's derived forms, and compile the kernels.
CALLS_BEFORE_CAPTURE = 3
# Epochs between two looks at early stopping, each of which waits for the device.
EPOCHS_PER_POLL = 16

Work = Callable[..., Sequence[Tensor]]


class Epochs:
    """An epoch is a CUDA graph for each draw of the task, and one for validation.

    Warming up and capturing waste no step, so a captured run trains as an eager one does.
    """

    def __init__(self, trainer: Trainer, spent: int = 0) -> None:
        """``spent`` is how many of ``train.epochs`` the network has behind it."""
        self.trainer, self.device = trainer, trainer.graph.device
        config = trainer.config.model_copy(update={"epochs": trainer.config.epochs - spent})
        sign = trainer.task.data.metric.sign
        self.stopping = EarlyStopping(trainer.network, config, self.device, sign)
        self.steps, self.validation = (Replays(trainer, trainer.is_capturable) for _ in range(2))
        self._draws = 0

    @property
    def is_captured(self) -> bool:
        return self.steps.is_captured

    def run_some(self) -> int:
        """Run as many epochs as may pass before early stopping is consulted, and count them."""
        count = 1
        if self.validation.is_captured and self._draws == 1:
            count = min(EPOCHS_PER_POLL, self.stopping.epochs_before_next_look)
        for _ in range(count):
            self.run_one()
        return count

    def run_one(self) -> None:
        self._draws = 0
        loss = self.trainer.train_epoch(self._take)
        # Only the steps' rehearsal shows that training changes nothing but the insides of tensors.
        if self.steps.is_due and not self.steps.is_captured:
            self.validation.is_possible = self.steps.is_possible
        if self.validation.is_due and self.steps.is_captured:
            self.validation.rehearse(
                partial(reason_against_validation, self.trainer, self.stopping)
            )
        [val_loss] = self.validation.run(None, self._validate, [loss])
        self.trainer.schedule.end_epoch(val_loss)

    def _take(self, draw: Draw) -> Sequence[Tensor]:
        self._draws += 1
        trainer, steps = self.trainer, self.steps
        if not steps.is_possible:
            return trainer.take(draw)
        fixed = trainer.task.with_fixed_shapes(draw, trainer.train)
        if steps.is_due:
            steps.rehearse(partial(reason_against_steps, trainer, draw, fixed))
        chosen = fixed if steps.has_passed else draw
        return steps.run(chosen.size, lambda *x: trainer.steps(chosen.make(*x)), chosen.drawn)

    def _validate(self, train_loss: Tensor) -> list[Tensor]:
        self.stopping.is_captured = self.validation.has_passed
        self.trainer.shares_state = not self.validation.has_passed
        try:
            val_loss, val_score = self.trainer.validate()
        finally:
            self.trainer.shares_state = True
        self.stopping.update(train_loss, val_loss, val_score)
        return [val_loss]


class Replays:
    """One kind of work, with a CUDA graph for each of its sizes once it has passed a rehearsal."""

    def __init__(self, trainer: Trainer, is_possible: bool) -> None:
        self.is_possible, self.has_passed = is_possible, False
        self.reason: str | None = None
        """What the rehearsal found against a capture."""
        self._network, self._device, self._calls = trainer.network, trainer.graph.device, 0
        self._graphs: dict[Hashable, Work | None] = {}
        self._pool = cuda_graphs.memory_pool() if is_possible else None

    @property
    def is_due(self) -> bool:
        return self._calls >= CALLS_BEFORE_CAPTURE

    @property
    def is_captured(self) -> bool:
        return self.is_possible and any(self._graphs.values())

    def rehearse(self, find_reason: Callable[[], str | None]) -> None:
        if self.is_possible and not self.has_passed:
            with cuda_graphs.on_capture_stream(self._device):
                self.reason = find_reason()
            self.is_possible = self.has_passed = self.reason is None

    def run(self, size: Hashable, work: Work, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        key = size, *(each.shape for each in inputs)
        if self.has_passed and key in self._graphs:
            self._graphs[key] = self._graphs[key] or self._captured(work, inputs)
            if replay := self._graphs[key]:
                return replay(*inputs)
        inputs = [each.to(self._device, non_blocking=True) for each in inputs]
        if not self.is_possible:
            return work(*inputs)
        # Each size runs once as it is, since Triton compiles a kernel anew for some shapes.
        self._calls += 1
        if self.has_passed:
            self._graphs[key] = None
        with cuda_graphs.on_capture_stream(self._device):
            return work(*inputs)

    def _captured(self, work: Work, examples: Sequence[Tensor]) -> Work | None:
        inputs = [each.to(self._device, copy=True, non_blocking=True) for each in examples]
        outputs: list[Tensor] = []
        try:
            if not self.is_captured:
                cuda_graphs.check_that_replays_draw_afresh(self._device)
            run = cuda_graphs.capture(
                lambda: outputs.extend(work(*inputs)), self._device, self._pool
            )
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise  # The trial is then tried again, alone on its card.
            # The recorded backward pass never ran, so its gradients hold whatever was in memory.
            self._network.zero_grad()
            self.is_possible = self.has_passed = False
            message = f"epochs run without a CUDA graph. {describe(error)}"
            warnings.warn(message, ops.KernelWarning, stacklevel=2)
            return None

        def replay(*given: Tensor) -> list[Tensor]:
            for kept, new in zip(inputs, given, strict=True):
                kept.copy_(new, non_blocking=True)
            run()
            # The graphs share their memory, so the next replay may overwrite these.
            return [each.clone() for each in outputs]

        return replay
