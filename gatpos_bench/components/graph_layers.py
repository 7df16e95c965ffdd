"""Small modules that the harness's stack and the baselines have in common."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components.graph import Graph
from gatpos_bench.ops.pooling import POOLING
from gatpos_bench.ops.shapes import expect_shape

Normalisation = Literal["none", "batch", "layer"]
Pooling = Literal["sum", "mean", "max"]


def normalisation(kind: Normalisation, channels: int) -> nn.Module:
    """Batch normalisation over the nodes, layer normalisation of each node, or neither."""
    return {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}[kind](channels)


def pool(h: Tensor, graph: Graph, pooling: Pooling = "sum") -> Tensor:
    """Map ``[N, channels]`` to ``[num_graphs, channels]``."""
    expect_shape("h", h, graph.num_nodes, None)
    if pooling == "max":
        return POOLING(h, graph.graph_sizes, True)
    # On a GPU, `aggregate` shares the nodes of one large graph among many programs.
    sums = (
        POOLING(h, graph.graph_sizes, False)
        if graph.is_set
        else ops.aggregate(h, graph.membership())
    )
    return sums / graph.graph_sizes.clamp(min=1).unsqueeze(1) if pooling == "mean" else sums


def softmax_within_graphs(scores: Tensor, graph: Graph) -> Tensor:
    """Normalise each column of ``[N, channels]`` over the nodes of each graph."""
    graphs = graph.graph_of_node
    weights = (scores - pool(scores.detach(), graph, "max").index_select(0, graphs)).exp()
    return weights / pool(weights, graph).index_select(0, graphs)


class VirtualNode(nn.Module):
    r"""A node that is joined to all others of its graph (Gilmer et al. 2017), between two layers.

    :math:`s' = s + \mathrm{MLP}(\mathrm{LayerNorm}(s + \sum_v h_v))` and :math:`h'_v = h_v + s'`.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.hidden, self.output = ops.Linear(channels, channels), ops.Linear(channels, channels)

    def forward(self, h: Tensor, state: Tensor | None, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return the nodes' vectors and the new state, given the last one's state or None."""
        sums = pool(h, graph)
        state = torch.zeros_like(sums) if state is None else state
        state = state + self.output(self.hidden(self.norm(state + sums)).relu())
        return h + state.index_select(0, graph.graph_of_node), state
