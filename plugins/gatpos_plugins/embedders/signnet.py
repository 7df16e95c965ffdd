from typing import Annotated

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import Choice, Embedder, EmbedderContext, Graph, pool
from gatpos_plugins.embedders.laplacian import exceeds_solver, laplacian_eigenvectors
from gatpos_plugins.fixed_positions import StructuralEmbedder
from gatpos_plugins.signal_gin import SignalGIN, exceeds_activations


class SignNet(StructuralEmbedder):
    r"""A learned function of the Laplacian's eigenvectors that does not depend on their signs.

    Lim et al. (2023). A GIN :math:`\phi` maps an eigenvector ``[N, 1]`` to ``[N, hidden_width]``,
    and an MLP :math:`\rho` maps the joined results to ``[N, width]``:

    .. math::
        p = \rho(\|_{i=1}^k \, \phi(u_i) + \phi(-u_i))

    The eigenvectors are those of ``laplacian``. One that a small graph lacks gives zeros. There is
    no auxiliary loss, so the labels alone train it.

    The GIN sees neither eigenvalues nor features, and both signs share its batch normalisation. The
    output does depend on the basis of a repeated eigenvalue. A graph or batch whose activations
    would take over 1 GB is declined.
    """

    capturable = True
    equivariant = False  # Node numbers choose among the bases of a repeated eigenvalue.

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(8, 16, 32, 64)] = 16
        """Channels of a position."""
        eigenvectors: Annotated[PositiveInt, Choice(4, 8, 16, 32)] = 8
        """Eigenvectors (k)."""
        hidden_width: Annotated[PositiveInt, Choice(16, 32, 64)] = 32
        """Channels of the GIN, and of the MLP's hidden layer."""
        layers: Annotated[PositiveInt, Choice(2, 3, 4, 8)] = 3
        """Layers of the GIN."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.out_channels, hidden = config.width, config.hidden_width
        self.phi = SignalGIN(1, hidden, config.layers)
        self.rho = nn.Sequential(
            ops.Linear(config.eigenvectors * hidden, hidden),
            nn.ReLU(),
            ops.Linear(hidden, config.width),
        )

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_solver(graph, config.eigenvectors) or exceeds_activations(
            graph, 2 * config.eigenvectors, config.hidden_width, config.layers
        )

    def encode(self, graph: Graph) -> Tensor:
        return laplacian_eigenvectors(graph, self.config.eigenvectors)

    def forward(self, graph: Graph) -> Tensor:
        vectors = super().forward(graph)
        # In one pass, both signs share the statistics of batch normalisation.
        plus, minus = self.phi(torch.cat([vectors, -vectors], 1).unsqueeze(2), graph).chunk(2, 1)
        exists = (pool(vectors.abs(), graph) > 0).index_select(0, graph.graph_of_node)
        return self.rho(((plus + minus) * exists.unsqueeze(2)).flatten(1))
