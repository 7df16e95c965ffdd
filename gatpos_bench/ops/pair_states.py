"""The state that GRIT gives each pair of nodes, in one pass over the pairs."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern

ROOT_SMOOTHING = 0.01


def pair_states(
    queries: Tensor, keys: Tensor, gates: Tensor, shifts: Tensor, adjacency: SparseMatrix
) -> Tensor:
    r"""Return :math:`\mathrm{ReLU}(\rho((q_v + k_u) \odot g_{vu}) + s_{vu})` for each entry.

    :math:`\rho(x) = x / \sqrt{|x| + 0.01}` is the signed root, smoothed so that its slope at 0 is
    finite. Queries and keys are ``[N, channels]``. Gates, shifts and the result are
    ``[entries, channels]``.
    """
    expect_shape("gates", gates, adjacency.values.size(0), None)
    expect_shape("shifts", shifts, *gates.shape)
    expect_shape("queries", queries, adjacency.shape[0], gates.size(1))
    expect_shape("keys", keys, adjacency.shape[1], gates.size(1))
    return PAIR_STATES(queries, keys, gates, shifts, adjacency.pattern)


def _reference(
    queries: Tensor, keys: Tensor, gates: Tensor, shifts: Tensor, pattern: SparsePattern
) -> Tensor:
    gated = (queries.index_select(0, pattern.rows) + keys.index_select(0, pattern.columns)) * gates
    return (gated * (gated.abs() + ROOT_SMOOTHING).rsqrt() + shifts).relu()


class _FusedPairStates(KernelFunction):
    """Backward forms each root again, and reads from the result where the ReLU was open."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        *tensors, ctx.pattern = arguments
        ctx.kernels = kernels
        *factors, shifts = (each.contiguous() for each in tensors)
        out = kernels.forward(ctx.pattern, *factors, shifts)
        ctx.save_for_backward(*factors, out)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.kernels.backward(ctx.pattern, *ctx.saved_tensors, grad), None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    pattern = draw.adjacency().pattern
    rows = draw.num_nodes, draw.num_nodes, len(pattern.columns), len(pattern.columns)
    yield *(draw.parameter(count, 19) for count in rows), pattern


PAIR_STATES = Op("pair_states", _reference, _FusedPairStates.apply, _examples)
