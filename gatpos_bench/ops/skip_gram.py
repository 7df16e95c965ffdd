"""The skip-gram loss with negative sampling."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.indices import as_integers
from gatpos_bench.ops.shapes import expect_shape


def skip_gram_loss(
    positions: Tensor, anchors: Tensor, positives: Tensor, negatives: Tensor
) -> Tensor:
    r"""The mean, over pairs of an anchor :math:`v` and a positive :math:`u`, of

    .. math::
        -\log \sigma(p_v^\top p_u) - \sum_{n} \log \sigma(-p_v^\top p_n)

    where :math:`n` runs over the pair's negatives. It is 0 when there are no pairs.

    Args:
        positions: ``[N, channels]``.
        anchors: Node indices, ``[pairs]``. Fastest when equal ones are adjacent.
        positives: Node indices, ``[pairs]``.
        negatives: Node indices, ``[pairs, Q]``; -1 stands for no sample.
    """
    expect_shape("positions", positions, None, None)
    expect_shape("anchors", anchors, None)
    expect_shape("positives", positives, len(anchors))
    expect_shape("negatives", negatives, len(anchors), None)
    total = SKIP_GRAM(
        positions,
        as_integers("anchors", anchors),
        as_integers("positives", positives),
        as_integers("negatives", negatives),
    )
    return total / max(len(anchors), 1)


def _reference(positions: Tensor, anchors: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    centres = positions.index_select(0, anchors)
    total = F.softplus(-(centres * positions.index_select(0, positives)).sum(-1)).sum()
    for column in negatives.unbind(1):
        similarity = (centres * positions.index_select(0, column.clamp(min=0))).sum(-1)
        total = total + (F.softplus(similarity) * (column >= 0)).sum()
    return total


class _FusedSkipGram(KernelFunction):
    """Forward finds the gradient too, while each pair's positions are in the cache."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *tensors: Tensor) -> Tensor:
        total, gradient = kernels.loss_and_gradient(*(x.contiguous() for x in tensors))
        ctx.save_for_backward(gradient)
        return total

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, grad * ctx.saved_tensors[0], None, None, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for channels, samples in ((5, 1), (70, 3)):
        negatives = draw.nodes(150, samples) - 1
        yield draw.parameter(draw.num_nodes, channels), draw.nodes(150), draw.nodes(150), negatives


SKIP_GRAM = Op(
    "skip_gram", _reference, _FusedSkipGram.apply, _examples, integer_arguments=(1, 2, 3)
)
