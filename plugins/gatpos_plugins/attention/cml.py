from __future__ import annotations

import torch
from pydantic import PositiveInt
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Graph, Refiner, RefinerContext, per_graph
from gatpos_plugins.attention.cnn import CNNAttention
from gatpos_plugins.auxiliary import proximity_loss
from gatpos_plugins.hops import pairs_at_distance


@per_graph
def _relative_pairs(graph: Graph, hops: int, limit: int) -> tuple[Tensor, Tensor]:
    """How many pairs each node starts, and each pair's difference: a batch renumbers neither."""
    first, second = pairs_at_distance(graph, hops, limit)
    return first.bincount(minlength=graph.num_nodes), second - first


def _pairs(graph: Graph, hops: int, limit: int) -> Tensor:
    if not graph.is_set:
        return pairs_at_distance(graph.to("cpu"), hops, limit).to(graph.device)
    counts, differences = _relative_pairs(graph, hops, limit)
    first = torch.repeat_interleave(counts)
    return torch.stack([first, first + differences])


class HopRefiner(Refiner):
    """A dense layer whose output learns which nodes are as many hops away as its layer is deep."""

    embedder_layers_replaced = 1

    def __init__(self, config: CMLAttention.Config, context: RefinerContext) -> None:
        super().__init__(config, context)
        self.negatives, self.max_pairs = config.negatives, config.max_pairs
        self.hops = context.layer + 1
        self.layer = ops.Linear(context.position_channels, context.position_channels)

    def forward(self, positions: Tensor, graph: Graph) -> Tensor:
        return self.layer(ops.activate(positions, "relu"))

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        anchors, positives = self.sample_pairs(graph)
        return proximity_loss(output, anchors, positives, graph, self.negatives)

    def sample_pairs(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """Evenly spaced pairs from a random start: all equally likely, and still in order."""
        settings = self.hops, self.max_pairs
        anchors, positives = graph.cached(settings, lambda: _pairs(graph, *settings))
        count, total = graph.num_edges, len(anchors)
        if total <= count:
            return anchors, positives
        steps = torch.arange(0, count * total, total, device=graph.device)
        chosen = (steps + ops.random_integers(total, 1, graph.device)) // count
        return anchors.index_select(0, chosen), positives.index_select(0, chosen)


class CMLAttention(CNNAttention):
    """As cnn, with the positions of layer l trained to predict the nodes l hops away.

    Ma (2020), eq. 3.12 and 3.13. Each step samples as many such pairs as the graph has edges.

    A dense layer updates the positions, in place of the embedder's second layer. The pairs are
    drawn uniformly among those exactly l hops apart within one graph, or from a fixed uniform
    sample if there are over four million. Eq. 3.13 has a mistake in its indices, so this follows
    the thesis's text.
    """

    capturable = True
    deferred_input = True
    refiner = HopRefiner
    without_positions = "cnn"

    class Config(CNNAttention.Config):
        negatives: PositiveInt = 1
        """Non-adjacent nodes drawn for each pair (Q)."""
        max_pairs: PositiveInt = 4_000_000
        """The most pairs kept for a layer and graph; of more, a uniform sample is kept."""
