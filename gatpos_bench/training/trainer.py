"""The steps of an epoch. Nothing here knows one task from another, or sees a test label."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gatpos_bench.components import ACCURACY, MAE, RMSE, Context, Graph
from gatpos_bench.components.metrics import never_waits
from gatpos_bench.tasks.task import Batch, Task
from gatpos_bench.tasks.ties import tied
from gatpos_bench.training.models.network import Network
from gatpos_bench.training.models.transfer import share_what_was_learnt
from gatpos_bench.training.optimizer import adam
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
        self._rebuild = rebuild
        self._rebuilt: WeakKeyDictionary[Graph, Network] = WeakKeyDictionary()

    @property
    def is_capturable(self) -> bool:
        """Whether an epoch can be a CUDA graph."""
        return (
            self.graph.device.type == "cuda"
            and self.may_be_captured
            and self.network.is_capturable
            and self.sampler is None
            and self.schedule.is_constant
            and never_waits(self.task.data.metric)
            and self.task.has_constant_epochs(*self._epoch)
        )

    def restart_optimizer(self) -> None:
        network = self.network
        self.optimizer = adam([network], network.param_groups(), self.config, self.graph.device)
        self.schedule = Schedule(self.optimizer, self.config)

    def train_epoch(self) -> Tensor:
        """Take a step for each batch, and return the mean loss."""
        if self.network.fits_itself:
            with self.phase("optimiser"):
                self.network.eval().fit_epoch(self.train)
        self.network.train()
        batches = self.task.epoch(*self._epoch)
        batches = map(self.sampler.step, batches) if self.sampler else batches
        return _mean([self._step(batch) for batch in batches])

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
        size = self.config.batch_size if network.takes else piece.queries.size(-1)
        parts = piece.queries.split(size, -1)
        return torch.cat([network(graph, positions, part, piece.messages)[0] for part in parts])

    def network_for(self, batch: Batch) -> Network:
        if batch.context is None:
            return self.network
        if batch.graph not in self._rebuilt:
            self._rebuilt[batch.graph] = self._rebuild(batch.context)
        share_what_was_learnt(self.network, self._rebuilt[batch.graph])
        return self._rebuilt[batch.graph]

    def _rows(self, batch: Batch) -> Tensor:
        forward = partial(self.outputs, self.network_for(batch))
        if self.sampler:
            return torch.cat(self.sampler.evaluate(batch, forward))
        return torch.cat([forward(piece) for piece in batch.pieces(self.config.batch_size)])

    def _tied(self, rows: Tensor) -> Tensor:
        if self.task.data.metric.name in (MAE.name, RMSE.name):
            return rows  # An error ranks nothing.
        # What is learnt is a sum of terms near 1. A heuristic's scores may all be tiny.
        target = self.network.target
        return target(tied(target.standardised(rows), unit=float(self.network.has_weights)))

    def _step(self, batch: Batch) -> Tensor:
        loss, *auxiliary = self.losses(batch)
        for term in auxiliary:
            loss = loss.add(term, alpha=self.config.auxiliary_weight)
        if self.network.has_weights:
            with self.phase("backward"):
                loss.backward()
            with self.phase("optimiser"):
                self.optimizer.step()
                self.optimizer.zero_grad()
        return loss.detach()


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean()
