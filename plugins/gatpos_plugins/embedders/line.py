from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import Choice, EmbedderContext, Graph
from gatpos_plugins.node_tables import TableEmbedder, small_table


class LINE(TableEmbedder):
    r"""Positions of two halves: alike for neighbours, and alike for nodes that share neighbours.

    Tang et al. (2015); Ma (2020), eq. 2.36 to 2.42. For a sampled edge :math:`(v, u)`, the first
    half :math:`f` raises :math:`\sigma(f_u^\top f_v)`, and the second half :math:`s` raises
    :math:`\sigma(c_u^\top s_v)` with context vectors :math:`c`, both against noise nodes.
    Edges count in both directions.

    Departures from the paper: both halves train at once and are joined without normalising, and
    nodes of low degree get no added neighbours.
    """

    capturable = True

    class Config(TableEmbedder.Config):
        width: Annotated[int, Field(gt=0, multiple_of=2), Choice(32, 64, 128, 256)] = 128
        """Channels of a position, half of them for each order of proximity."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        shape = context.graph.num_nodes, config.width // 2
        self.first_order, self.second_order = small_table(*shape), small_table(*shape)
        self.contexts = nn.Parameter(torch.zeros(shape))

    def forward(self, graph: Graph) -> Tensor:
        return torch.cat([self.first_order, self.second_order], dim=1)

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        edges = graph.undirected().edge_index
        pairs = edges[:, ops.random_integers(edges.size(1), self.num_pairs, graph.device)]
        first = self.pair_loss(self.first_order, None, pairs)
        return first + self.pair_loss(self.second_order, self.contexts, pairs)
