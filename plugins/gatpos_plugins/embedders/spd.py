from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from scipy.sparse import csgraph
from torch import Tensor

from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    exceeds_memory,
    precomputed_from_structure,
    with_progress,
)

_SOURCES_AT_ONCE = 256


class ShortestPaths(Embedder):
    """The length of the shortest path between two nodes, as a category.

    The spatial encoding of Graphormer (Ying et al. 2021). A pair has a channel for each distance
    from 0 to ``max_distance``, which also stands for longer ones, and a last one for no path.

    Nodes get no position, and all edges get the same. So it tells a model something only on links,
    under ``stack.neighbourhood=all``, and in ``gps``.

    It takes graphs of up to 31,000 nodes.
    """

    capturable = True
    equivariant = True
    distances: Tensor

    class Config(Embedder.Config):
        max_distance: Annotated[int, Field(ge=1, le=254), Choice(5, 10, 18)] = 18
        """The longest distance that has a channel of its own."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.pair_channels = config.max_distance + 2
        table = all_distances(context.graph, config.max_distance)
        self.register_buffer("distances", table, persistent=False)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_memory("its distances", int(graph.graph_sizes.max()) ** 2)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        return F.one_hot(self.distances[pairs[1], pairs[0]].long(), self.pair_channels).float()


@precomputed_from_structure
def all_distances(graph: Graph, longest: int) -> Tensor:
    """``[N, N]``, a byte each. Edges count in both directions, and no path is ``longest + 1``."""
    adjacency, size = graph.to_scipy(), graph.num_nodes
    table = np.empty((size, size), np.uint8)
    for first in with_progress(range(0, size, _SOURCES_AT_ONCE), "blocks of distances"):
        sources = np.arange(first, min(first + _SOURCES_AT_ONCE, size))
        found = csgraph.dijkstra(adjacency, directed=False, indices=sources, unweighted=True)
        table[sources] = np.where(np.isinf(found), longest + 1, np.minimum(found, longest))
    return torch.from_numpy(table)
