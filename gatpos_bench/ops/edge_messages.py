"""Aggregation of messages to which each edge adds a term of its own."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.sparse import SparseMatrix


def _reference(x: Tensor, matrix: SparseMatrix, terms: Tensor, relu: bool) -> Tensor:
    messages = x.index_select(0, matrix.pattern.columns) + terms
    weighed = matrix.values.unsqueeze(1) * (messages.relu() if relu else messages)
    return weighed.new_zeros(matrix.shape[0], x.size(1)).index_add(0, matrix.pattern.rows, weighed)


class _FusedEdgeMessages(KernelFunction):
    """Backward forms each message again, so none is kept."""

    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, x: Tensor, matrix: SparseMatrix, terms: Tensor, relu: bool
    ) -> Tensor:
        ctx.kernels, ctx.pattern, ctx.relu = kernels, matrix.pattern, bool(relu)
        inputs = matrix.values.contiguous(), x.contiguous(), terms.contiguous()
        ctx.save_for_backward(*inputs)
        return kernels.forward(ctx.pattern, *inputs, ctx.relu)

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x, grad_terms = ctx.kernels.backward(ctx.pattern, *ctx.saved_tensors, grad, ctx.relu)
        return None, grad_x, None, grad_terms, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    tall = SparseMatrix.from_dense(draw.normal(24, 5).relu())
    for matrix, channels, relu in ((draw.adjacency(), 37, True), (tall, 150, False)):
        terms = draw.parameter(len(matrix.values), channels)
        yield draw.parameter(matrix.shape[1], channels), matrix, terms, relu


EDGE_MESSAGES = Op("edge_messages", _reference, _FusedEdgeMessages.apply, _examples)
