from typing import Annotated

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import (
    Choice,
    Embedder,
    Graph,
    exceeds_memory,
    laplacian_eigenpairs,
    per_graph,
)
from gatpos_plugins.fixed_positions import StructuralEmbedder


class LaplacianEigenvectors(StructuralEmbedder):
    r"""The smoothest eigenvectors of the normalised Laplacian.

    Belkin and Niyogi (2003), as positions after Dwivedi et al. (2020): with
    :math:`I - D^{-1/2} A D^{-1/2} = U \Lambda U^\top`, a position is a node's row of the
    eigenvectors with the smallest non-zero eigenvalues, times :math:`\sqrt N`.

    Each component has a zero eigenvalue, and all are passed over. Edges count in both directions.
    Channels are zero where the graph has too few eigenvectors. In a set, each graph has its own
    eigenvectors, its own :math:`N` and its own random signs.

    Random signs are off on a single graph, since training and test then see the same vectors. The
    basis of a repeated eigenvalue is fixed by ``laplacian_eigenpairs``, so it is the same on every
    machine, but changes if the nodes are renumbered.
    """

    capturable = True
    equivariant = False  # Node numbers choose among the bases of a repeated eigenvalue.

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(8, 16, 32, 64)] = 64
        """Eigenvectors."""
        flip_signs: Annotated[bool, Choice(False, True)] = False
        """Give each eigenvector a random sign in each training step."""
        unit_length: Annotated[bool, Choice(False, True)] = False
        """Leave out the factor, which gives each channel a mean square of 1."""

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return exceeds_solver(graph, config.width)

    def encode(self, graph: Graph) -> Tensor:
        vectors = laplacian_eigenvectors(graph, self.config.width)
        if not self.config.unit_length:
            return vectors
        return vectors * graph.graph_sizes.rsqrt().index_select(0, graph.graph_of_node).unsqueeze(1)

    def forward(self, graph: Graph) -> Tensor:
        vectors = super().forward(graph)
        if not (self.training and self.config.flip_signs):
            return vectors
        bits = ops.random_integers(2, graph.num_graphs * self.out_channels, graph.device)
        signs = 2 * bits.view(graph.num_graphs, self.out_channels) - 1
        return vectors * (signs.index_select(0, graph.graph_of_node) if graph.is_set else signs)


def exceeds_solver(graph: Graph, count: int) -> str | None:
    """A reason to decline a graph, or a set, whose ``count`` eigenvectors need too much memory."""
    solver_bytes = 8 * int(graph.graph_sizes.max()) * (3 * count + 20)
    return exceeds_memory("the solver's vectors", solver_bytes) or exceeds_memory(
        "the eigenvectors", 4 * graph.num_nodes * count
    )


@per_graph
def laplacian_eigenvectors(graph: Graph, count: int) -> Tensor:
    """``[N, count]``, by rising eigenvalue, each with its largest entry positive."""
    _, vectors = laplacian_eigenpairs(graph, count)
    return F.pad((vectors * graph.num_nodes**0.5).float(), (0, count - vectors.size(1)))
