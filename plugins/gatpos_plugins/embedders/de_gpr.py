from typing import Annotated

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    exceeds_memory,
    precomputed_from_structure,
)
from gatpos_plugins.anchors import anchors_of
from gatpos_plugins.fixed_positions import FixedEmbedder


class GeneralisedPageRank(FixedEmbedder):
    r"""Generalised PageRank scores from a few anchor nodes: an adaptation of distance encoding.

    Li et al. (2020), as in Ma (2020), eq. 2.44, encode a node by the chance that a walk from the
    node being classified lands on it. An embedder gives one vector a node, so the walks start
    from fixed anchors :math:`a` instead:

    .. math::
        p_{va} \propto \sum_{k=1}^{K} \gamma^k (W^k)_{va}, \qquad W = A D^{-1}

    Each anchor's scores are scaled to a mean square of 1, and edges count in both directions.
    ``degnn`` is the method itself.

    The anchors are those of ``de-spd``. The weights of the steps are PageRank's, and are not
    learned.
    """

    capturable = True
    equivariant = False  # Chance breaks ties between anchors.

    class Config(Embedder.Config):
        anchors: Annotated[PositiveInt, Choice(16, 32, 64, 128)] = 64
        """Nodes of high degree that walks start from; each gives one channel."""
        steps: Annotated[PositiveInt, Choice(3, 5, 10, 20)] = 10
        """The longest walk (K)."""
        damping: Annotated[PositiveFloat, Choice(0.5, 0.85, 1.0)] = 0.85
        """The weight of a step relative to the one before (gamma)."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        anchors = anchors_of(context, config.anchors)
        self.fix(pagerank_scores(context.graph, anchors, config.steps, config.damping))

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_memory("the scores", 8 * graph.num_nodes * config.anchors)


@precomputed_from_structure
def pagerank_scores(graph: Graph, anchors: list[int], steps: int, damping: float) -> Tensor:
    """The scaled scores, ``[N, anchors]``."""
    adjacency = graph.undirected().to_scipy()
    degrees = np.maximum(adjacency.sum(axis=0), 1)[:, None]
    landed = (np.arange(graph.num_nodes)[:, None] == np.array(anchors)).astype(float)
    scores = np.zeros_like(landed)
    for _ in range(steps):
        landed = damping * (adjacency @ (landed / degrees))
        scores += landed
    scale = np.sqrt(np.mean(scores**2, axis=0))
    return torch.from_numpy(scores / np.where(scale > 0, scale, 1)).float()
