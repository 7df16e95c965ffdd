import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt
from torch import Tensor

from gatpos_baselines.geom_gcn.model import GeomGCN
from gatpos_baselines.geom_gcn.neighbourhoods import Floats, Plane, structural_neighbourhoods
from gatpos_bench import ops
from gatpos_bench.components import Graph, Quick, precomputed_from_structure
from gatpos_plugins.structural_walks import Hops, exceeds_context_graph, rounds_of_walks

# As in the authors' code, word2vec's defaults.
NEGATIVES, FIRST_RATE, LAST_RATE = 5, 0.025, 1e-4


class GeomGCNStruc2vec(GeomGCN):
    r"""Geom-GCN on a struc2vec embedding, which brings together nodes of like surroundings.

    Pei et al. (2020), with the embedding of Ribeiro et al. (2017) and its three optimisations.
    Layer :math:`k` of a context graph joins two nodes with weight :math:`e^{-f_k(u, v)}`, where
    :math:`f_k` compares the degrees found up to :math:`k` hops from each. Skip-gram on walks
    through the layers places the nodes. The walks' sizes are the defaults of the authors' code.

    Degrees within 10% of each other count as equal, and neighbours' degrees break ties. One pass of
    negative sampling replaces the hierarchical softmax. The network is that of ``geom-gcn-i``.
    """

    capturable = True

    class Config(GeomGCN.Config):
        hops: Hops = 3
        """How far from a node degrees are compared."""
        walks_per_node: Annotated[PositiveInt, Quick(1)] = 10
        """Walks that start at each node."""
        walk_length: Annotated[int, Field(ge=2), Quick(10)] = 80
        """Nodes in a walk."""
        window: PositiveInt = 10
        """The most steps between the two nodes of a pair."""

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_context_graph(graph, config.hops)

    @classmethod
    def neighbourhoods(cls, config: Config, graph: Graph) -> Tensor:
        return struc2vec_neighbourhoods(
            graph, config.hops, config.walks_per_node, config.walk_length, config.window
        )


@precomputed_from_structure
def struc2vec_neighbourhoods(
    graph: Graph, hops: int, walks_per_node: int, walk_length: int, window: int
) -> Tensor:
    points = struc2vec(graph, hops, walks_per_node, walk_length, window)
    return structural_neighbourhoods(graph, points, Plane())


def struc2vec(graph: Graph, hops: int, walks_per_node: int, length: int, window: int) -> Floats:
    size, random = graph.num_nodes, np.random.default_rng(0)
    points, contexts = random.uniform(-0.25, 0.25, (size, 2)), np.zeros((size, 2))
    if size == 1:
        return points
    rates = np.linspace(FIRST_RATE, LAST_RATE, walks_per_node * size).reshape(-1, size)
    rounds = rounds_of_walks(graph, hops, walks_per_node, length, random)
    for rate_of_walk, walks in zip(rates, rounds, strict=True):
        weights = np.bincount(walks.ravel()) ** 0.75
        noise = random.choice(len(weights), 32 * size, p=weights / weights.sum()).astype(np.int32)
        skip_gram(points, contexts, walks, rate_of_walk, window, noise, random)
    return points


@ops.cached_njit(error_model="numpy")
def skip_gram(
    points: Floats,
    contexts: Floats,
    walks: NDArray[np.int32],
    rates: Floats,
    window: int,
    noise: NDArray[np.int32],
    random: np.random.Generator,
) -> None:
    """word2vec's SGD with negative sampling, in two dimensions. ``noise`` is in random order."""
    length = walks.shape[1]
    for row in range(len(walks)):
        slot = int(random.random() * len(noise))
        for centre in range(length):
            node, reach = walks[row, centre], 1 + int(random.random() * window)
            for place in range(max(centre - reach, 0), min(centre + reach + 1, length)):
                if place == centre:
                    continue
                x, y, step_x, step_y = points[node, 0], points[node, 1], 0.0, 0.0
                for draw in range(NEGATIVES + 1):
                    slot = slot + 1 if slot + 1 < len(noise) else 0
                    other = noise[slot] if draw else walks[row, place]
                    chance = 1 / (1 + math.exp(-x * contexts[other, 0] - y * contexts[other, 1]))
                    weight = rates[row] * ((draw == 0) - chance)
                    step_x += weight * contexts[other, 0]
                    step_y += weight * contexts[other, 1]
                    contexts[other, 0] += weight * x
                    contexts[other, 1] += weight * y
                points[node, 0], points[node, 1] = x + step_x, y + step_y
