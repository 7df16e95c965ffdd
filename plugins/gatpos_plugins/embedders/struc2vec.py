import numpy as np
import torch
from torch import Tensor

from gatpos_bench.components import EmbedderContext, Graph, precomputed_from_structure
from gatpos_plugins.node_tables import noise_table
from gatpos_plugins.structural_walks import Hops, exceeds_context_graph, rounds_of_walks
from gatpos_plugins.walks import WalkEmbedder


class Struc2vec(WalkEmbedder):
    r"""As deepwalk, with walks between nodes of like surroundings, however far apart they are.

    Ribeiro et al. (2017), with its three optimisations. Layer :math:`k` of a context graph joins
    two nodes with weight :math:`e^{-f_k(u, v)}`, where :math:`f_k` compares the degrees found up
    to :math:`k` hops from each. Skip-gram on walks through the layers gives ``[N, width]``.

    The walks are those of ``geom-gcn-s``, and the table is trained as that of ``deepwalk`` is.
    """

    capturable = True

    class Config(WalkEmbedder.Config):
        hops: Hops = 3
        """How far from a node degrees are compared."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        # These walks do not visit a node in proportion to its degree.
        self.noise = noise_table(self.walks.flatten().bincount())

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:  # type: ignore[override]
        return super().declines_graph(config, graph) or exceeds_context_graph(graph, config.hops)

    def corpus(self, config: Config, graph: Graph) -> Tensor:
        return structural_walks(graph, config.hops, config.walks_per_node, config.walk_length)


@precomputed_from_structure
def structural_walks(graph: Graph, hops: int, per_node: int, length: int) -> Tensor:
    """``[per_node * N, length]``."""
    if graph.num_nodes == 1:
        return torch.zeros(per_node, length, dtype=torch.int32)
    rounds = rounds_of_walks(graph, hops, per_node, length, np.random.default_rng(0))
    return torch.from_numpy(np.concatenate(list(rounds)))
