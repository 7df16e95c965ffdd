"""One model on one split with one seed, from its construction to its scores."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from torch import Tensor

from gatpos_bench.components import Metric
from gatpos_bench.training.builder import Builder
from gatpos_bench.training.jackknife import scores_without_groups
from gatpos_bench.training.loop import Observer, Training, fit
from gatpos_bench.training.probes.batches import refuse_mixed_graphs
from gatpos_bench.training.probes.reach import refuse_longer_reach, sampler_for
from gatpos_bench.training.trainer import Trainer

_ROUNDING = 1e-4
_EVALUATIONS_TO_SHOW_CHANCE = 5


class Experiment(Builder):
    """Trains and scores a model, and refuses the scores of one that turns out to be unsound."""

    def build(self, pretrain: bool = True) -> Trainer:
        """The untrained model. Under ``train.fanout``, a probe first finds how far it reads."""
        return self.trainer(pretrain, sampler_for(self))

    def run(self, observer: Observer | None = None) -> Training:
        with self.seeded():
            started = time.perf_counter()
            trainer = self.build()
            built = time.perf_counter()
            training = fit(trainer, self.tuning.is_hopeless if self.tuning else None, observer)
            training = replace(training, precomputation_seconds=built - started)
            if not training.diverged:
                training = self._scored(training)
            if training.scores:
                _refuse_unrestored_state(training)
                refuse_mixed_graphs(training.trainer)
                refuse_longer_reach(training.trainer)
        return training

    def _scored(self, training: Training) -> Training:
        trainer, task = training.trainer, self.dataset.task
        sets = {"train": [trainer.train], "val": trainer.val}
        if self.tuning is None:
            sets["test"] = self.batches("test")
        answers = {
            part: [(trainer.predict(batch), batch.targets) for batch in batches]
            for part, batches in sets.items()
        }
        # An argmax over NaN would pass for a prediction.
        if not all(logits.isfinite().all() for each in answers.values() for logits, _ in each):
            return training
        # A search never reads the test set, and its records are not stored.
        test = answers.setdefault("test", answers["val"])
        return replace(
            training,
            scores={part: _score(task.data.metric, each) for part, each in answers.items()},
            other_scores={each.name: _score(each, answers["test"]) for each in task.other_metrics},
            scores_without_group=None if self.tuning else scores_without_groups(task, test),
        )


def _score(metric: Metric, answers: Sequence[tuple[Tensor, Tensor]]) -> float:
    return fmean(metric.checked((metric.official or metric.score)(*each)) for each in answers)


def _refuse_unrestored_state(training: Training) -> None:
    """The restored network must repeat its epoch's validation loss, unless it samples there."""
    validate, expected = training.trainer.validate, float(training.history[training.best_epoch, 1])
    loss = float(validate()[0])
    if math.isclose(loss, expected, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
        return
    repeats = (float(validate()[0]) for _ in range(_EVALUATIONS_TO_SHOW_CHANCE))
    if all(abs(again - loss) < abs(expected - loss) / 100 for again in repeats):
        raise RuntimeError(
            f"the selected epoch had a validation loss of {expected:.4f}, but has {loss:.4f} when "
            "restored. Keep all that training changes in parameters, buffers or get_extra_state()."
        )
