from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Choice, Embedder, EmbedderContext, Graph, Quick
from gatpos_plugins.fixed_positions import fixed_noise
from gatpos_plugins.signal_gin import DenseLayer, SignalGIN, exceeds_activations


class PEARL(Embedder):
    r"""The mean output of a GNN over samples of noise on the nodes; it needs no eigenvectors.

    R-PEARL of Kanatsoulis et al. (2025). Each sample :math:`q \sim \mathcal{N}(0, I)`, ``[N]``,
    passes a learned filter in :math:`S = D^{-1/2} A D^{-1/2}` and a GIN :math:`\Phi`, which gives
    ``[N, width]``:

    .. math::
        p = \frac{1}{M} \sum_{m=1}^M \Phi(\sigma(\sum_{k=0}^{K} S^k q_m h_k^\top))

    Training draws new noise in each step. In evaluation a node's noise is fixed by its number
    within its graph. There is no auxiliary loss, so the labels alone train it.

    Departures from the paper: the filter is a polynomial in the normalised adjacency and not in the
    Laplacian, and samples are averaged where the authors' code sums them. A graph or batch whose
    activations would take over 1 GB is declined.
    """

    capturable = True
    equivariant = False  # Only the limit of many samples is.

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(8, 16, 32, 64)] = 16
        """Channels of a position."""
        samples: Annotated[int, Field(ge=2), Choice(16, 32, 64, 128), Quick(4)] = 32
        """Samples of noise (M)."""
        steps: Annotated[PositiveInt, Choice(2, 4, 8, 12), Quick(2)] = 8
        """The highest power of the filter (K)."""
        hidden_width: Annotated[PositiveInt, Choice(16, 32, 64)] = 32
        """Channels of the filter and of the GIN."""
        layers: Annotated[PositiveInt, Choice(1, 2, 4)] = 2
        """Layers of the GIN."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.config, self.out_channels = config, config.width
        self.filter = DenseLayer(config.steps + 1, config.hidden_width)
        self.gin = SignalGIN(config.hidden_width, config.hidden_width, config.layers)
        self.output = ops.Linear(config.hidden_width, config.width)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_activations(graph, config.samples, config.hidden_width, config.layers + 1)

    def forward(self, graph: Graph) -> Tensor:
        shape = graph.num_nodes, self.config.samples
        if self.training:
            powers = [torch.randn(shape, device=graph.device)]
        else:
            powers = [graph.cached(shape, lambda: fixed_noise(graph, self.config.samples))]
        shift = graph.undirected().adjacency(norm="symmetric")
        for _ in range(self.config.steps):
            powers.append(ops.aggregate(powers[-1], shift))
        filtered = self.filter(torch.stack(powers, dim=2).flatten(0, 1)).view(*shape, -1)
        return self.output(self.gin(filtered, graph).mean(1))
