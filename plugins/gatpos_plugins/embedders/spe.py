from typing import Annotated

import torch
from pydantic import PositiveInt
from scipy.sparse import csgraph
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    exceeds_memory,
    per_graph,
)
from gatpos_plugins.signal_gin import SignalGIN, exceeds_activations
from gatpos_plugins.spectral_kernels import filtered, full_spectrum


class SPE(Embedder):
    r"""Learned functions of the Laplacian, which are stable when its eigenvectors are not.

    Huang et al. (2024). An MLP :math:`\phi` maps each eigenvalue to ``filters`` numbers, and a GIN
    :math:`\rho` reads each column of the resulting matrices as a signal on the graph:

    .. math::
        P = (U \mathrm{diag}(\phi_c(\lambda)) U^\top)_c, \qquad p = \sum_u \rho(P_{\cdot u})

    It uses all eigenvectors, so no choice of signs or bases matters. Here the sum is a mean over
    the node's connected component, and :math:`P` is also given as the pairs' positions.

    It learns on all pairs, so it suits only small graphs.
    """

    equivariant = True

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(8, 16, 32)] = 16
        """Channels of a node's position, and of the GIN."""
        filters: Annotated[PositiveInt, Choice(4, 8, 16)] = 8
        """Functions of the eigenvalues, and so channels of a pair's position."""
        layers: Annotated[PositiveInt, Choice(1, 2, 4)] = 2
        """Layers of the GIN."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.out_channels, self.pair_channels = config.width, config.filters
        # torch's random biases spread the kinks over the eigenvalues, which lie in [0, 2].
        self.phi = nn.Sequential(nn.Linear(1, 32), nn.ReLU(), ops.Linear(32, config.filters))
        self.rho = SignalGIN(config.filters, config.width, config.layers)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        longest = int(graph.graph_sizes.max())
        padded = 4 * graph.num_graphs * longest**2 * config.filters
        return exceeds_activations(graph, longest, config.width, config.layers) or exceeds_memory(
            "its matrices", 4 * padded
        )

    def forward(self, graph: Graph) -> Tensor:
        rows = self._rows(graph)
        is_reached = reachable(graph)[:, None, : rows.size(1)]
        if graph.num_nodes == 1:  # Batch normalisation cannot train on one row.
            rows, is_reached = rows.expand(-1, 2, -1), is_reached.expand(-1, -1, 2)
        shares = is_reached / is_reached.sum(2, keepdim=True)
        return (shares @ self.rho(rows, graph)).squeeze(1)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        if not graph.is_set:
            values, vectors = spectra(graph)
            return filtered(vectors, self.phi(values.unsqueeze(1)), pairs)
        rows, sizes = self._rows(graph), graph.graph_sizes
        firsts = (sizes.cumsum(0) - sizes)[graph.graph_of_node[pairs[1]]]
        return rows.flatten(0, 1).index_select(0, pairs[1] * rows.size(1) + pairs[0] - firsts)

    def _rows(self, graph: Graph) -> Tensor:
        """``[N, longest, filters]``: each node's row of its graph's matrices, padded with zeros."""
        values, vectors = spectra(graph)
        longest = int(graph.graph_sizes.max())
        exists = torch.arange(longest, device=graph.device) < graph.graph_sizes.unsqueeze(1)
        cells = exists.flatten().nonzero().flatten()

        def padded(rows: Tensor) -> Tensor:
            zeros = rows.new_zeros(exists.numel(), rows.size(1))
            return zeros.index_copy(0, cells, rows).unflatten(0, exists.shape)

        bases, filters = padded(vectors[:, :longest]), padded(self.phi(values.unsqueeze(1)))
        scaled = (bases.mT.unsqueeze(3) * filters.unsqueeze(2)).flatten(2)
        products = bases @ scaled if graph.is_set else ops.linear(bases[0], scaled[0])
        return products.view(exists.numel(), longest, -1).index_select(0, cells)


@per_graph
def spectra(graph: Graph) -> tuple[Tensor, Tensor]:
    return full_spectrum(graph)


@per_graph
def reachable(graph: Graph) -> Tensor:
    _, components = csgraph.connected_components(graph.to_scipy(), directed=False)
    return torch.from_numpy(components[:, None] == components)
