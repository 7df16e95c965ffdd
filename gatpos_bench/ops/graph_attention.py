"""Scaled dot-product attention among all the nodes of each graph of a batch."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gatpos_bench.ops.backward import KernelFunction, kernel_backward
from gatpos_bench.ops.dispatch import Op
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.indices import as_integers
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.shapes import expect_shape


def attention_within_graphs(
    projections: Tensor,
    sizes: Tensor,
    *,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    r"""Average each node's graph under :math:`\mathrm{softmax}_u(q_v^\top k_u / \sqrt C + b_{vu})`.

    Nothing is padded, and nothing is stored for a pair of nodes.

    Args:
        projections: Each node's query, key and value, ``[N, 3, heads, C]``.
        sizes: The number of nodes in each graph, such as ``graph.graph_sizes``.
        bias: :math:`b`, ``[pairs, heads]``, a row for each of ``all_pairs(graph)``.
        dropout: The share of attention weights dropped while ``training``.

    Returns:
        ``[N, heads, C]``.
    """
    expect_shape("projections", projections, None, 3, None, None)
    expect_shape("sizes", sizes, None)
    sizes = as_integers("sizes", sizes, torch.int64)
    # To read them would wait for a GPU, whose kernels keep within their tensors instead.
    if sizes.is_cpu and ((sizes < 0).any() or sizes.sum() != projections.size(0)):
        raise ValueError(f"sizes must be counts that add up to {projections.size(0)}")
    if bias is not None:
        pairs = int(sizes.square().sum()) if sizes.is_cpu else None
        expect_shape("bias", bias, pairs, projections.size(2))
    mask = DropoutMask.draw(dropout, training, projections.device)
    return GRAPH_ATTENTION(projections, sizes, bias, mask)


def _reference(
    projections: Tensor, sizes: Tensor, bias: Tensor | None, mask: DropoutMask
) -> Tensor:
    """The mask's elements are in the order of graph, head, key and query."""
    _, _, heads, channels = projections.shape
    counts, values, weights = sizes.tolist(), [], []
    biases = None if bias is None else bias.split([count * count for count in counts])
    for graph, part in enumerate(projections.split(counts)):
        query, key, value = part.permute(1, 2, 0, 3)
        logits = key @ query.mT * max(channels, 1) ** -0.5
        if biases:
            logits = logits + biases[graph].view(len(part), len(part), heads).permute(2, 1, 0)
        values.append(value)
        weights.append(logits.softmax(1))
    if not weights:
        return projections[:, 2]
    dropped = mask.apply(torch.cat([each.flatten() for each in weights]))
    parts = zip(dropped.split([each.numel() for each in weights]), weights, values, strict=True)
    return torch.cat([(flat.view_as(each).mT @ x).transpose(0, 1) for flat, each, x in parts])


class _FusedGraphAttention(KernelFunction):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *arguments: Any) -> Tensor:
        *tensors, ctx.mask = arguments
        ctx.kernels, inputs = kernels, [x if x is None else x.contiguous() for x in tensors]
        out, softmax = kernels.forward(*inputs, ctx.mask)
        ctx.save_for_backward(*inputs, out, softmax)
        return out

    @staticmethod
    @kernel_backward
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_projections, grad_bias = ctx.kernels.backward(grad, *ctx.saved_tensors, ctx.mask)
        return None, grad_projections, None, grad_bias, None


def _examples(draw: Examples) -> Iterator[tuple[Any, ...]]:
    sizes = torch.tensor([3, 0, 70, 1], device=draw.device)
    yield draw.parameter(74, 3, 2, 5), sizes, draw.parameter(4910, 2), draw.mask()
    yield draw.parameter(74, 3, 1, 20), sizes, None, DropoutMask()


GRAPH_ATTENTION = Op(
    "graph_attention", _reference, _FusedGraphAttention.apply, _examples, integer_arguments=(1,)
)
