"""GINE's sum over neighbours, without a tensor that has the hidden width for each edge."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.edge_messages import EDGE_MESSAGES
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.linear import linear
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix

# The kernel goes through an edge's features one by one, which suits a few categories.
_MAX_EDGE_FEATURES = 16


def gine_sum(
    x: Tensor,
    adjacency: SparseMatrix,
    edge_features: Tensor,
    edge_weight: Tensor,
    eps: Tensor | float = 0.0,
) -> Tensor:
    r"""Return :math:`(1 + \epsilon) x_v + \sum_u A_{vu} \mathrm{ReLU}(x_u + e_{vu} W)`.

    Args:
        x: ``[N, channels]``.
        adjacency: :math:`A`, ``[N, N]``.
        edge_features: :math:`e`, ``[entries, k]``, a row for each entry of ``adjacency``.
        edge_weight: :math:`W`, ``[k, channels]``.
        eps: :math:`\epsilon`, one number, which may be learned.
    """
    expect_shape("x", x, adjacency.shape[0], None)
    expect_shape("adjacency", adjacency, x.size(0), x.size(0))
    expect_shape("edge_features", edge_features, adjacency.values.size(0), None)
    expect_shape("edge_weight", edge_weight, edge_features.size(1), x.size(1))
    eps = eps.reshape(1) if isinstance(eps, Tensor) else x.new_full([1], eps)
    if edge_features.requires_grad or edge_weight.size(0) > _MAX_EDGE_FEATURES:
        received = EDGE_MESSAGES(x, adjacency, linear(edge_features, edge_weight), True)
        return (1 + eps) * x + received
    return GINE(x, adjacency, edge_features, edge_weight, eps)


def _reference(
    x: Tensor, matrix: SparseMatrix, features: Tensor, weight: Tensor, eps: Tensor
) -> Tensor:
    received = EDGE_MESSAGES.reference(x, matrix, features @ weight, True)
    return (1 + eps) * x + received


class _FusedGine(KernelFunction):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, x: Tensor, matrix: SparseMatrix, *others: Tensor
    ) -> Tensor:
        ctx.kernels, ctx.pattern = kernels, matrix.pattern
        inputs = [each.contiguous() for each in (matrix.values, x, *others)]
        ctx.save_for_backward(*inputs)
        return kernels.forward(ctx.pattern, *inputs)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x, grad_weight, grad_eps = ctx.kernels.backward(ctx.pattern, *ctx.saved_tensors, grad)
        return None, grad_x, None, None, grad_weight, grad_eps


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    matrix = SparseMatrix.from_dense((draw.normal(7, 7) - 0.5).relu())
    features = draw.normal(len(matrix.values), 3).relu()
    yield draw.parameter(7, 70), matrix, features, draw.parameter(3, 70), draw.parameter(1)


GINE = Op("gine", _reference, _FusedGine.apply, _examples)
