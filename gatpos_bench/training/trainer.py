"""The steps of an epoch. Nothing here knows one task from another, or sees a test label."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gatpos_bench.components import ACCURACY, MAE, RMSE, Context, Graph
from gatpos_bench.ops.padding import padded
from gatpos_bench.tasks.task import Batch, Draw, Task
from gatpos_bench.tasks.ties import tied
from gatpos_bench.training.models.network import Network
from gatpos_bench.training.models.transfer import share_what_was_learnt
from gatpos_bench.training.optimizer import Adam
from gatpos_bench.training.sampling import Sampler
from gatpos_bench.training.schedule import Schedule
from gatpos_bench.training.settings.resolved import Settings


class Trainer:
    """Trains and evaluates one network.

    Args:
        rebuild: Makes the network anew, for a batch whose graph is not the training graph.
        sampler: Under ``train.fanout``, cuts each batch's graph down to what its queries need.
    """

    def __init__(
        self,
        network: Network,
        task: Task,
        settings: Settings,
        train: Batch,
        val: Sequence[Batch],
        rebuild: Callable[[Context], Network],
        sampler: Sampler | None = None,
    ) -> None:
        self.network, self.task, self.train, self.val = network, task, train, val
        self.config, self.graph, self.sampler = settings.train, train.graph, sampler
        self.restart_optimizer()
        # `profile` replaces this, to time the phases of an epoch.
        self.phase: Callable[[str], AbstractContextManager[object]] = nullcontext
        self.sections = settings.sections
        self._epoch = train, settings.sections, settings.batch_size
        self.epochs_trained, self.may_be_captured = 0, True
        self.shares_state = True
        """Off while training changes tensors only in place, which a rebuilt network sees."""
        self._rebuild, self._had_weights = rebuild, False
        self._rebuilt: WeakKeyDictionary[Graph, Network] = WeakKeyDictionary()

    @property
    def is_capturable(self) -> bool:
        """Whether its steps may be CUDA graphs, if a rehearsal finds nothing against it."""
        return (
            self.graph.device.type == "cuda"
            and self.may_be_captured
            and self.network.is_capturable
            and self.sampler is None
        )

    @property
    def _has_weights(self) -> bool:
        """The network's answer walks through its modules, so a yes is kept."""
        self._had_weights = self._had_weights or self.network.has_weights
        return self._had_weights

    def restart_optimizer(self) -> None:
        network = self.network
        self.optimizer = Adam([network], network.param_groups(), self.config, self.graph.device)
        self.schedule = Schedule(self.optimizer, self.config)

    def train_epoch(self, take: Callable[[Draw], Sequence[Tensor]] | None = None) -> Tensor:
        """Take a step for each batch, and return the mean loss. ``take`` gives a draw's losses."""
        if self.network.fits_itself:
            with self.phase("optimiser"):
                self.network.eval().fit_epoch(self.train)
        self.network.train()
        losses = map(take or self.take, self.task.draws(*self._epoch))
        return _mean([loss for each in losses for loss in each])

    def take(self, draw: Draw) -> list[Tensor]:
        return self.steps(draw.batches(self.graph.device))

    def steps(self, batches: Iterable[Batch]) -> list[Tensor]:
        """Take one for each batch, and return their losses."""
        batches = map(self.sampler.step, batches) if self.sampler else batches
        return [self._step(batch) for batch in batches]

    def gradients(self, batch: Batch) -> Tensor:
        """Give the weights theirs, and return the whole loss."""
        with padded(batch.real_rows):
            loss, *auxiliary = self.losses(batch)
        for term in auxiliary:
            loss = loss.add(term, alpha=self.config.auxiliary_weight)
        if self._has_weights:
            with self.phase("backward"):
                loss.backward()
        return loss.detach()

    def losses(self, batch: Batch) -> list[Tensor]:
        """The task's, and then each auxiliary one."""
        with self.phase("embedder"):
            positions = self.network.embed_if_used(batch.graph)
        with self.phase("auxiliary loss"):
            position_losses = self.network.position_losses(batch.graph, positions)
        with self.phase("forward"):
            predictions, body_losses = self.network(
                batch.graph, positions, batch.queries, batch.messages
            )
            predictions = predictions[:-1] if batch.real_rows else predictions
            loss = self.network.target.loss(predictions, batch.targets)
            return [loss, *position_losses, *body_losses]

    def validate(self) -> tuple[Tensor, Tensor]:
        """The validation loss, which is the task's alone, and the validation score."""
        with self.phase("validation"):
            target, metric = self.network.target, self.task.data.metric
            losses, scores = [], []
            for batch in self.val:
                rows = self._rows(batch)
                losses.append(target.loss(target.arranged(rows, batch.targets), batch.targets))
                # Accuracy ranks nothing, so its epochs can do without the sorting.
                rows = rows if metric is ACCURACY else self._tied(rows)
                scores.append(metric.score(target.arranged(rows, batch.targets), batch.targets))
            return _mean(losses), _mean(scores)

    def predict(self, batch: Batch) -> Tensor:
        """In the shape that the metric takes."""
        return self.network.target.arranged(self._tied(self._rows(batch)), batch.targets)

    @torch.no_grad()
    def outputs(self, network: Network, piece: Batch) -> Tensor:
        """A row for each query, in evaluation."""
        graph, positions = piece.graph, network.eval().embed_if_used(piece.graph)
        parts = (
            piece.queries.split(self.config.batch_size, -1) if network.takes else [piece.queries]
        )
        return _joined([network(graph, positions, part, piece.messages)[0] for part in parts])

    def network_for(self, batch: Batch) -> Network:
        if batch.context is None:
            return self.network
        if batch.graph not in self._rebuilt:
            self._rebuilt[batch.graph] = self._rebuild(batch.context)
        if self.shares_state:
            share_what_was_learnt(self.network, self._rebuilt[batch.graph])
        return self._rebuilt[batch.graph]

    def _rows(self, batch: Batch) -> Tensor:
        forward = partial(self.outputs, self.network_for(batch))
        if self.sampler:
            return torch.cat(self.sampler.evaluate(batch, forward))
        return _joined([forward(piece) for piece in batch.pieces(self.config.batch_size)])

    def _tied(self, rows: Tensor) -> Tensor:
        if self.task.data.metric.name in (MAE.name, RMSE.name):
            return rows  # An error ranks nothing.
        # What is learnt is a sum of terms near 1. A heuristic's scores may all be tiny.
        target = self.network.target
        return target(tied(target.standardised(rows), unit=float(self._has_weights)))

    def _step(self, batch: Batch) -> Tensor:
        loss = self.gradients(batch)
        if self._has_weights:
            with self.phase("optimiser"):
                self.optimizer.step()
                self.optimizer.zero_grad()
        return loss


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean()
