"""Exact belief propagation on the star of each node and its neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern


def star_logits(
    scores: Tensor,
    couplings: Tensor,
    fields: Tensor,
    adjacency: SparseMatrix,
    *,
    edge_scores: Tensor | None = None,
    max_coupling: float = 1.0,
    negative_slope: float = 0.2,
) -> Tensor:
    r"""The logit of :math:`P(z_u = 1)` for each entry :math:`u` of each row :math:`v`.

    A row has a hub :math:`s = \pm 1`, and each of its entries a gate :math:`z_u \in \{0, 1\}`:

    .. math::
        P(s, z) \propto \exp\big(s \theta_v / 2 + \textstyle\sum_u z_u (e_{vu} + s J_{vu})\big)

        e_{vu} = \mathrm{LeakyReLU}(a_{u,0} + a_{v,1} + a_{vu}),
        \qquad J_{vu} = \gamma \tanh(b_{u,0} + b_{v,1})

    Args:
        scores: :math:`a` for a node as source and as target, ``[N, 2, heads]``.
        couplings: :math:`b`, in the same form.
        fields: :math:`\theta`, ``[N, heads]``.
        adjacency: ``[N, N]``, with ``E`` entries. Only its pattern counts.
        edge_scores: :math:`a_{vu}`, ``[E, heads]``.
        max_coupling: :math:`\gamma`. At 0, the logits are :math:`e`.
        negative_slope: The slope of the LeakyReLU below zero.

    Returns:
        ``[E, heads]``.
    """
    expect_shape("fields", fields, adjacency.shape[0], None)
    num_nodes, heads = fields.shape
    expect_shape("adjacency", adjacency, num_nodes, num_nodes)
    expect_shape("scores", scores, num_nodes, 2, heads)
    expect_shape("couplings", couplings, num_nodes, 2, heads)
    if edge_scores is not None:
        expect_shape("edge_scores", edge_scores, len(adjacency.values), heads)
    constants = adjacency.pattern, float(max_coupling), float(negative_slope)
    return STAR_LOGITS(scores, couplings, fields, edge_scores, *constants)


def _reference(
    scores: Tensor,
    couplings: Tensor,
    fields: Tensor,
    edge_scores: Tensor | None,
    pattern: SparsePattern,
    max_coupling: float,
    slope: float,
) -> Tensor:
    def of_both_ends(x: Tensor) -> Tensor:
        return x[:, 0].index_select(0, pattern.columns) + x[:, 1].index_select(0, pattern.rows)

    score = of_both_ends(scores) if edge_scores is None else of_both_ends(scores) + edge_scores
    score, coupling = F.leaky_relu(score, slope), max_coupling * of_both_ends(couplings).tanh()
    upward = _message(score, coupling)
    hubs = fields.index_add(0, pattern.rows, coupling + upward)
    return score + _message(hubs.index_select(0, pattern.rows) - upward, coupling)


def _message(x: Tensor, coupling: Tensor) -> Tensor:
    """``softplus(x + J) - softplus(x - J) - J``, which serves both directions of an edge.

    A hub's ``x`` grows with its degree, so that difference would lose its digits. This form
    subtracts no large numbers.
    """
    rest = x - coupling
    return torch.logaddexp(F.logsigmoid(rest) + coupling, F.logsigmoid(-rest) - coupling)


class _FusedStarLogits(KernelFunction):
    """Keeps only each hub's logit, from which backward computes the messages again."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        scores, couplings, fields, edge_scores = (
            x if x is None else x.contiguous() for x in arguments[:4]
        )
        ctx.kernels, ctx.constants = kernels, arguments[4:]
        out, hubs = kernels.forward(scores, couplings, fields, edge_scores, *ctx.constants)
        ctx.save_for_backward(scores, couplings, hubs, edge_scores)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = ctx.kernels.backward(grad, *ctx.saved_tensors, *ctx.constants)
        return None, *grads, None, None, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    for heads, has_edge_scores in ((1, False), (18, True)):
        pattern = draw.adjacency().pattern
        scores, couplings = (draw.parameter(draw.num_nodes, 2, heads) for _ in range(2))
        edge_scores = draw.parameter(len(pattern.columns), heads) if has_edge_scores else None
        yield (
            scores,
            couplings,
            draw.parameter(draw.num_nodes, heads),
            edge_scores,
            pattern,
            1.5,
            0.2,
        )


STAR_LOGITS = Op("star_logits", _reference, _FusedStarLogits.apply, _examples)
