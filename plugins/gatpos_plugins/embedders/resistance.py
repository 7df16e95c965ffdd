import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    exceeds_memory,
    precomputed_from_structure,
)


class Resistance(Embedder):
    r"""The electrical resistance between two nodes, if each edge has a resistance of 1.

    Zhang et al. (2023). With :math:`L^+` the pseudo-inverse of the Laplacian :math:`D - A`:

    .. math::
        R_{vu} = L^+_{vv} + L^+_{uu} - 2 L^+_{vu}

    It falls with each further path, and is 1 on an edge only if that is a bridge. As in the paper,
    a model gets it through Gaussian basis functions. Here they are fixed, and evenly spaced in
    :math:`\log(1 + R)`. A last channel marks a pair with no path. Nodes get no position.

    It takes graphs of up to 11,000 nodes.
    """

    capturable = True
    equivariant = True
    resistances: Tensor

    class Config(Embedder.Config):
        functions: Annotated[int, Field(ge=2), Choice(8, 16, 32)] = 16
        """Gaussian basis functions."""
        largest: PositiveFloat = 20.0
        """The centre of the last function, which also stands for any larger resistance."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.pair_channels, self.largest = config.functions + 1, config.largest
        self.register_buffer("resistances", all_resistances(context.graph), persistent=False)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_memory("the Laplacian's inverse", 8 * int(graph.graph_sizes.max()) ** 2)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        resistances = self.resistances[pairs[1], pairs[0]].unsqueeze(1)
        centres = torch.arange(self.pair_channels - 1, device=pairs.device)
        spacing = math.log1p(self.largest) / (len(centres) - 1)
        places = resistances.clamp(max=self.largest).log1p() / spacing
        bumps, is_apart = (-0.5 * (places - centres).square()).exp(), resistances.isinf()
        return torch.cat([bumps * ~is_apart, is_apart], dim=1)


@precomputed_from_structure
def all_resistances(graph: Graph) -> Tensor:
    """``[N, N]``, infinite between components. Edges count in both directions."""
    table = np.full((graph.num_nodes, graph.num_nodes), np.inf, np.float32)
    for nodes, adjacency in graph.connected_components():
        # The constant makes the Laplacian invertible, and cancels in each difference.
        shifted = torch.from_numpy(np.diag(adjacency.sum(axis=1)) - adjacency + 1 / len(nodes))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(shifted)).numpy()
        diagonal = inverse.diagonal()
        table[np.ix_(nodes, nodes)] = diagonal[:, None] + diagonal - 2 * inverse
    return torch.from_numpy(table)
