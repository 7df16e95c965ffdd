import math
from typing import Annotated

import torch
from pydantic import NonNegativeInt, PositiveInt
from scipy.sparse import csgraph
from torch import Tensor

from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    exceeds_memory,
    precomputed_from_structure,
)
from gatpos_plugins.anchors import anchors_of, choose_anchors
from gatpos_plugins.fixed_positions import FixedEmbedder

EXACT_UP_TO, BAND_RATIO = 12, 1.25
BANDS_IN_A_SET = 20
"""All graphs of a set need the same channels. These reach a distance of 57."""


class AnchorDistances(FixedEmbedder):
    r"""Shortest-path distances to a few anchor nodes: an adaptation of distance encoding.

    Li et al. (2020), as in Ma (2020), eq. 2.44, encode a node by its distance from the node being
    classified. An embedder gives one vector a node, so fixed anchors :math:`a` stand in for that:

    .. math::
        p_v = \|_a \, \mathrm{onehot}(d(v, a))

    Beyond 12 steps, distances share bands that each reach a quarter further than the last, so a
    long graph needs few channels. One more band is for the nodes of other components. Edges count
    in both directions. ``degnn`` is the method itself.

    The anchors are the nodes of highest degree, no two adjacent, and they stay the same when the
    graph grows.
    """

    capturable = True
    equivariant = False  # Chance breaks ties between anchors.

    class Config(Embedder.Config):
        anchors: Annotated[PositiveInt, Choice(8, 16, 32, 64)] = 16
        """Nodes of high degree that distances are measured from."""
        max_distance: Annotated[NonNegativeInt, Choice(0, 3, 6)] = 0
        """Longer distances count as this one, and none share a band. With 0, none is cut off."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        distances = anchor_distances(context.graph, anchors_of(context, config.anchors))
        if config.max_distance:
            levels, last = distances, config.max_distance
        else:
            levels, last = bands(distances), _last_band(context, config.anchors)
        self.fix((levels.clamp(max=last).unsqueeze(2) == torch.arange(last + 1)).flatten(1))

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        channels = config.anchors * ((config.max_distance or EXACT_UP_TO) + 1)
        return exceeds_memory("the positions", 4 * graph.num_nodes * channels)


def bands(distances: Tensor) -> Tensor:
    beyond = ((distances / EXACT_UP_TO).log() / math.log(BAND_RATIO) - 1e-4).ceil()
    return distances.where(distances <= EXACT_UP_TO, EXACT_UP_TO + beyond)


def _last_band(context: EmbedderContext, anchors: int) -> int:
    """One past the furthest in the training graph."""
    if context.graph.is_set:
        return BANDS_IN_A_SET
    graph = context.origin.graph if context.origin else context.graph
    known = bands(anchor_distances(graph, choose_anchors(graph, anchors).tolist()))
    return 1 + int(max(known[known.isfinite()].unique().tolist(), default=0))


@precomputed_from_structure
def anchor_distances(graph: Graph, anchors: list[int]) -> Tensor:
    """``[N, anchors]``, infinite between components."""
    distances = csgraph.dijkstra(graph.undirected().to_scipy(), indices=anchors)
    return torch.from_numpy(distances.T).float().contiguous()
