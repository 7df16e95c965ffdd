import numpy as np
import torch
from torch import Tensor

from gatpos_bench.components import (
    EmbedderContext,
    Graph,
    all_pairs,
    exceeds_memory,
    per_graph,
    rows_for_pairs,
)
from gatpos_plugins.spectral_kernels import exceeds_spectrum, filtered, full_spectrum
from gatpos_plugins.walk_probabilities import WalkProbabilityEmbedder, walk_probabilities


class RRWP(WalkProbabilityEmbedder):
    r"""Relative positions: the chances that a random walk leads from one node to another.

    Ma et al. (2023). With :math:`M = D^{-1} A`, the pair from :math:`u` to :math:`v` gets
    ``[steps + 1]`` channels:

    .. math::
        P_{vu} = (I, M, M^2, \dots, M^K)_{vu}

    A node's own position is :math:`P_{vv}` without the constant first channel, which is ``rwse``.

    A pair's chances are not standardised. Pairs other than edges are served on graphs of up to
    7,900 nodes.
    """

    capturable = True
    equivariant = True

    def __init__(self, config: WalkProbabilityEmbedder.Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.pair_channels = config.steps + 1

    @classmethod
    def declines_graph(cls, config: WalkProbabilityEmbedder.Config, graph: Graph) -> str | None:
        size = 4 * (graph.num_edges + graph.num_nodes) * (config.steps + 1)
        return exceeds_memory("the edges' positions", size) or super().declines_graph(config, graph)

    def encode(self, graph: Graph) -> Tensor:
        entries = self.edge_positions(graph)
        return entries[entries[:, 0] == 1, 1:]

    @classmethod
    def declines_pairs(cls, config: WalkProbabilityEmbedder.Config, graph: Graph) -> str | None:
        reason = exceeds_spectrum(graph)
        return reason and f"{reason}. On links, set task.pair_positions=false to use its edges'"

    def edge_positions(self, graph: Graph) -> Tensor:
        return on_edges(graph, self.config.steps, self.config.directed)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        steps, directed = self.config.steps, self.config.directed
        if graph.is_set:
            return rows_for_pairs(on_all_pairs(graph, steps, directed), graph, pairs)
        if directed:
            return _by_walking(graph.to("cpu"), pairs.cpu(), steps, directed).to(graph.device)
        # Each step of link prediction has new pairs, and walking from every node takes too long.
        values, vectors = graph.cached("spectrum", lambda: _spectrum_on_device(graph))
        powers = (1 - values).unsqueeze(1) ** torch.arange(1, steps + 1, device=graph.device)
        roots = graph.undirected().degrees.sqrt()
        scales = (roots[pairs[0]] / roots[pairs[1]].clamp(min=1)).unsqueeze(1)
        return _with_identity(pairs, filtered(vectors, powers, pairs) * scales)


@per_graph
def on_edges(graph: Graph, steps: int, directed: bool) -> Tensor:
    entries = graph.adjacency(self_loops=True).pattern
    return _by_walking(graph, torch.stack([entries.columns, entries.rows]), steps, directed)


@per_graph
def on_all_pairs(graph: Graph, steps: int, directed: bool) -> Tensor:
    return _by_walking(graph, all_pairs(graph), steps, directed)


def _by_walking(graph: Graph, pairs: Tensor, steps: int, directed: bool) -> Tensor:
    walks = pairs.flip(0).numpy().astype(np.intp)
    return _with_identity(pairs, walk_probabilities(graph, walks, steps, directed))


def _with_identity(pairs: Tensor, probabilities: Tensor) -> Tensor:
    return torch.cat([(pairs[0] == pairs[1]).unsqueeze(1), probabilities], dim=1)


def _spectrum_on_device(graph: Graph) -> list[Tensor]:
    return [each.to(graph.device) for each in full_spectrum(graph)]
