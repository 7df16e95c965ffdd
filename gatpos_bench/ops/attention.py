"""Additive graph attention: scores, softmax, dropout and aggregation in one pass."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.pairwise_attention import PAIRWISE_ATTENTION, Terms, attend
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.recording import is_recording
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.ops.sparse import SparseMatrix


def additive_attention(
    values: Tensor,
    adjacency: SparseMatrix,
    *,
    vectors: Tensor | None = None,
    scores: Tensor | None = None,
    edge_scores: Tensor | None = None,
    edge_values: Tensor | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    r"""Average each node's neighbours with the attention weights of GAT.

    .. math::
        \alpha_{vu} = \mathrm{softmax}_u\, \mathrm{LeakyReLU}(
            a_0^\top x_u + s_{u,0} + a_1^\top x_v + s_{v,1} + t_{vu}),
        \qquad y_v = \sum_u \alpha_{vu} (x_u + m_{vu})

    Args:
        values: The messages :math:`x`, ``[N, heads, channels]``.
        adjacency: ``[N, N]``. Only its pattern counts; a node with an empty row gets zeros.
        vectors: :math:`a` for a node as source and as target, ``[2, heads, channels]``.
        scores: Further terms :math:`s` for a node as source and as target, ``[N, 2, heads]``.
        edge_scores: :math:`t`, ``[entries, heads]``, a row for each entry of the adjacency.
        edge_values: :math:`m`, ``[entries, heads, channels]``.
        negative_slope: The slope of the LeakyReLU below zero, at least 0.
        dropout: The share of attention weights dropped while ``training``.

    Returns:
        ``[N, heads, channels]``.
    """
    expect_shape("values", values, adjacency.shape[0], None, None)
    num_nodes, heads, channels = values.shape
    vectors = values.new_zeros(2, heads, channels) if vectors is None else vectors
    expect_shape("adjacency", adjacency, num_nodes, num_nodes)
    expect_shape("vectors", vectors, 2, heads, channels)
    if scores is not None:
        expect_shape("scores", scores, num_nodes, 2, heads)
    if negative_slope < 0:
        raise ValueError(f"negative_slope is at least 0, not {negative_slope}")
    if edge_scores is None and edge_values is None and not is_recording():
        mask = DropoutMask.draw(dropout, training, values.device)
        return ATTENTION(values, vectors, scores, adjacency.pattern, negative_slope, mask)
    if edge_scores is not None:
        expect_shape("edge_scores", edge_scores, len(adjacency.values), heads)
    terms = Terms(values, None, None, vectors, None, edge_values, scores, edge_scores)
    return attend(terms, adjacency, negative_slope, dropout, training)


def _reference(values: Tensor, vectors: Tensor, scores: Tensor | None, *constants: Any) -> Tensor:
    return PAIRWISE_ATTENTION.reference(*Terms(values, vector=vectors, scores=scores), *constants)


class _FusedAttention(KernelFunction):
    """Stores nothing per edge, and takes no dot product per edge.

    Forward also takes a second weighted sum, which gives the derivative of each node's output by
    its own target score. Backward then needs one pass, over the transposed graph, in which it
    rebuilds the weights from each row's softmax statistics.
    """

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, differentiate: bool, *arguments: Any) -> Tensor:
        values, vectors, scores, *ctx.constants = arguments
        values, vectors = values.contiguous(), vectors.contiguous()
        scores = None if scores is None else scores.contiguous()
        out, *saved = kernels.forward(values, vectors, scores, *ctx.constants, differentiate)
        ctx.kernels = kernels
        ctx.save_for_backward(values, vectors, out, *saved)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *grads, grad_scores = ctx.kernels.backward(grad, *ctx.saved_tensors, *ctx.constants)
        return (
            None,
            None,
            *grads,
            grad_scores if ctx.needs_input_grad[4] else None,
            None,
            None,
            None,
        )


def _fused(kernels: ModuleType, *arguments: Any) -> Tensor:
    return _FusedAttention.apply(kernels, torch.is_grad_enabled(), *arguments)


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    # The CPU kernel has paths of their own for one head, narrow or wide, for heads that fill one
    # vector or half of one, and for large scores, which wide heads have here.
    shapes = (1, 5), (18, 7), (5, 16), (1, 64), (2, 8)
    for (heads, channels), mask in zip(shapes, [*[draw.mask()] * 4, DropoutMask()], strict=True):
        yield (
            draw.parameter(draw.num_nodes, heads, channels),
            draw.parameter(2, heads, channels),
            draw.parameter(draw.num_nodes, 2, heads) if mask.key is not None else None,
            draw.adjacency().pattern,
            0.2,
            mask,
        )


ATTENTION = Op("attention", _reference, _fused, _examples)
