from typing import Annotated

import torch
from pydantic import PositiveInt
from torch import Tensor

from gatpos_bench.components import Choice, Embedder, EmbedderContext, Graph
from gatpos_plugins.fixed_positions import FixedEmbedder, fixed_noise


class RandomPositions(FixedEmbedder):
    r"""Noise, which tells nodes apart and says nothing of the graph: a sanity control.

    :math:`p_v \sim \mathcal{N}(0, I)`, drawn once in each trial. An embedder that does no better
    owes its gain to naming the nodes (Sato et al. 2021, Abboud et al. 2021), not to placing them.
    On a set of graphs it is drawn afresh in each step, as in those papers. A model would otherwise
    learn the training graphs' noise by heart.

    In evaluation there, a node's noise is fixed by its number within its graph.
    """

    capturable = True
    equivariant = False  # A new node gets new noise.

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(16, 32, 64, 128)] = 64
        """Channels of a position."""
        redraw: bool = True
        """On a set of graphs, draw new noise in each training step."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.out_channels, self.is_redrawn = config.width, config.redraw and context.graph.is_set
        self.seed = torch.initial_seed() % 2**32
        if not self.is_redrawn:
            self.fix(torch.randn(context.graph.num_nodes, config.width))

    def forward(self, graph: Graph) -> Tensor:
        if not self.is_redrawn:
            return self.positions
        if self.training:
            return torch.randn(graph.num_nodes, self.out_channels, device=graph.device)
        draw = self.out_channels, self.seed
        return graph.cached(draw, lambda: fixed_noise(graph, *draw))
