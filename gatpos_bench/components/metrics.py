"""Scores, computed on the logits' device without waiting for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Metric:
    """``score`` maps logits ``[n, classes]`` and labels ``[n]`` to a scalar.

    For regression or several labels, the predictions have the shape of the targets.

    For links, class 1 is an edge and class 0 a negative. Where each of ``P`` edges has ``K``
    negatives of its own, the labels are ``[P, 1 + K]`` and the logits ``[P, 1 + K, 2]``.
    """

    name: str
    score: Callable[[Tensor, Tensor], Tensor]
    official: Callable[[Tensor, Tensor], float] | None = None
    """A benchmark's own scorer. It gives the recorded scores; ``score`` still runs every epoch."""
    lower_is_better: bool = False
    bounded: bool = True
    """Whether it runs from 0 to 1, and is shown in percent. An error is in the target's units."""

    @property
    def sign(self) -> int:
        """Scores times this are higher where they are better."""
        return -1 if self.lower_is_better else 1

    def checked(self, score: float | Tensor) -> float:
        """The score as a number. Raises ValueError if it lies outside the metric's range."""
        if self.bounded and not -_ROUNDING <= float(score) <= 1 + _ROUNDING:
            raise ValueError(
                f"the metric {self.name!r} gave {float(score):g}, but a score runs from 0 to 1"
            )
        return float(score)


def _accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(-1) == labels).double().mean()


def _margins(logits: Tensor) -> Tensor:
    """They are in the order of the probabilities of class 1, but do not round to 0 or 1."""
    return logits[..., 1] - logits[..., 0]


def _roc_auc(logits: Tensor, labels: Tensor) -> Tensor:
    """The Mann-Whitney statistic, in which tied nodes share their mean rank."""
    if logits.dim() == labels.dim():
        return _mean_over_labels(_roc_auc, logits, labels)
    margins, labels = _margins(logits).flatten(), labels.flatten()
    # Blanks come last, and so are below no other.
    margins, labels, known = margins.where(labels >= 0, torch.inf), labels == 1, (labels >= 0).sum()
    ordered = margins.sort().values
    below = torch.searchsorted(ordered, margins)
    up_to = torch.searchsorted(ordered, margins, right=True)
    positives = labels.sum().double()
    rank_sum = ((below + up_to + 1) * labels).sum().double() / 2
    return (rank_sum - positives * (positives + 1) / 2) / (positives * (known - positives))


def _mean_over_labels(
    score: Callable[[Tensor, Tensor], Tensor], logits: Tensor, labels: Tensor
) -> Tensor:
    """As in OGB, a label counts only if it is 0 somewhere and 1 somewhere."""
    columns = zip(F.pad(logits.unsqueeze(2), (1, 0)).unbind(1), labels.unbind(1), strict=True)
    scores = torch.stack([score(*column) for column in columns])
    return scores.where((labels == 0).any(0) & (labels == 1).any(0), torch.nan).nanmean()


def _ahead(margins: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry, how many of the ``rivals`` in its row lie above it, and at or above it."""
    ordered, size = margins.where(rivals, -torch.inf).sort().values, margins.size(-1)
    above = size - torch.searchsorted(ordered, margins, right=True)
    return above, size - torch.searchsorted(ordered, margins)


def _mean_over_positives(values: Tensor, labels: Tensor) -> Tensor:
    return (values.double() * labels).sum() / labels.sum()


def _average_precision(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.dim() == labels.dim():
        return _mean_over_labels(_average_precision, logits, labels)
    margins, labels = _margins(logits).flatten(), labels.flatten()
    positives, everyone = (_ahead(margins, rivals)[1] for rivals in (labels == 1, labels >= 0))
    return _mean_over_positives(positives.double() / everyone.clamp(min=1), labels == 1)


def _f1(logits: Tensor, labels: Tensor) -> Tensor:
    """That of class 1 of two. Else the mean over the classes or labels that are true or named."""
    if logits.dim() == labels.dim():
        is_named, is_true = (logits > 0) & (labels >= 0), labels == 1
    else:
        classes = torch.arange(int(logits.size(-1) == 2), logits.size(-1), device=logits.device)
        is_named, is_true = (each.reshape(-1, 1) == classes for each in (logits.argmax(-1), labels))
    scores = 2 * (is_named & is_true).sum(0).double() / (is_named.sum(0) + is_true.sum(0))
    return scores.nanmean().nan_to_num()


def _mrr(logits: Tensor, labels: Tensor) -> Tensor:
    """As in OGB, an edge that ties with negatives takes the mean of its best and worst rank."""
    above, at_or_above = _ahead(_margins(logits), labels == 0)
    return _mean_over_positives(2 / (2 + above + at_or_above).double(), labels)


def _hits(k: int, logits: Tensor, labels: Tensor) -> Tensor:
    """As in OGB, a tie counts against an edge if negatives are shared, and else by half."""
    above, at_or_above = _ahead(_margins(logits), labels == 0)
    ahead = at_or_above if labels.dim() == 1 else (above + at_or_above) / 2
    return _mean_over_positives(ahead + 1 <= k, labels)


def _mae(predictions: Tensor, targets: Tensor) -> Tensor:
    return (predictions.double() - targets).abs().mean()


def _rmse(predictions: Tensor, targets: Tensor) -> Tensor:
    """As in OGB, several columns give the mean of their errors."""
    return (predictions.double() - targets).square().mean(0).sqrt().mean()


ACCURACY = Metric("accuracy", _accuracy)
ROC_AUC = Metric("roc_auc", _roc_auc)
AVERAGE_PRECISION = Metric("average_precision", _average_precision)
F1 = Metric("f1", _f1)
MRR = Metric("mrr", _mrr)
MAE = Metric("mae", _mae, lower_is_better=True, bounded=False)
RMSE = Metric("rmse", _rmse, lower_is_better=True, bounded=False)


@cache
def hits_at(k: int) -> Metric:
    """The share of edges that rank among the first ``k`` beside their negatives."""
    if k < 1:
        raise ValueError(f"Hits@K needs a K of 1 or more, not {k}")
    return Metric(f"hits@{k}", partial(_hits, k))
