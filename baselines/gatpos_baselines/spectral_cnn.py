from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph, Quick, laplacian_eigenpairs


def fourier_basis(graph: Graph, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The low frequencies of the normalised Laplacian of the graph, made undirected.

    Each component has an eigenvector of eigenvalue 0, and they may be thousands. So the result is
    each node's component, the sum of those eigenvectors, and then up to ``count`` non-zero
    eigenvalues with their eigenvectors, ``[N, count]``.
    """
    from scipy.sparse import csgraph

    links = graph.undirected().to_scipy()
    _, component = csgraph.connected_components(links, directed=False)
    degree = np.maximum(links.sum(1), 1)
    null_vectors = np.sqrt(degree / np.bincount(component, degree)[component])

    values, vectors = laplacian_eigenpairs(graph, count + 1)
    # A part of an eigenspace would depend on the order of the nodes, so it is left out whole.
    kept = int((values < values[count]).sum()) if len(values) > count else count
    return (
        torch.from_numpy(component).long(),
        torch.from_numpy(null_vectors).float(),
        values[:kept].float(),
        vectors[:, :kept].float(),
    )


def cubic_splines(points: Tensor, count: int) -> Tensor:
    """``[points, count]``: B-splines with even knots from 0 to the last of the sorted points."""
    from scipy.interpolate import BSpline

    knots = np.pad(np.linspace(0, 1, count - 2), 3, mode="edge")
    return torch.from_numpy(BSpline(knots, np.eye(count), 3)(points / points[-1:])).float()


class SplineFilters(nn.Module):
    """Filters each of ``splines`` signals with its own spline of the eigenvalue, and sums them."""

    component: Tensor
    null_vectors: Tensor
    basis: Tensor
    gains: Tensor

    def __init__(self, graph: Graph, frequencies: int, splines: int) -> None:
        super().__init__()
        component, null_vectors, values, basis = fourier_basis(graph, frequencies)
        self.register_buffer("component", component, persistent=False)
        self.register_buffer("null_vectors", null_vectors.unsqueeze(1), persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("gains", cubic_splines(values, splines), persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        """Map ``[N, splines, channels]`` to ``[N, channels]``."""
        spectra = torch.tensordot(self.basis.T, signals, dims=1)
        waves = self.basis @ (self.gains.unsqueeze(2) * spectra).sum(1)
        # At the eigenvalue 0 the first spline is 1, and the others are 0.
        levels = torch.zeros_like(waves).index_add(
            0, self.component, self.null_vectors * signals[:, 0]
        )
        return waves + self.null_vectors * levels.index_select(0, self.component)


class SpectralLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, filters: SplineFilters) -> None:
        super().__init__()
        self.filters = filters
        self.weight = ops.glorot(in_channels, filters.gains.size(1) * out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        signals = ops.linear(h, self.weight).unflatten(1, (-1, len(self.bias)))
        return self.filters(signals) + self.bias


class SpectralCNN(Layered):
    r"""The spectral network of Bruna et al. (2014).

    Eq. 2.7 of Ma (2020), for many channels: :math:`h'_j = \sum_i V g_{ij}(\Lambda) V^\top h_i`,
    where :math:`V` holds the lowest eigenvectors of the normalised Laplacian, and each
    :math:`g_{ij}` is a cubic spline. The splines are functions of the eigenvalue rather than of
    its rank, so that no result depends on the basis of a repeated eigenvalue. A directed graph is
    made undirected.

    Each component's eigenvector of eigenvalue 0 is kept besides the ``frequencies``. A repeated
    eigenvalue at the cut is left out whole.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 5e-5}

    class Config(Layered.Config, MemoryLimit):
        width: Annotated[PositiveInt, Choice(16, 32, 64)] = 16
        """Channels of each hidden layer."""
        frequencies: Annotated[PositiveInt, Choice(64, 128, 256, 512), Quick(16)] = 256
        """The most eigenvectors, besides those of eigenvalue 0."""
        splines: Annotated[int, Field(ge=4), Choice(4, 8, 16)] = 4
        """Coefficients of each filter."""

    def __init__(self, config: Config, context: Context) -> None:
        filters = SplineFilters(context.graph, config.frequencies, config.splines)
        super().__init__(config, context, partial(SpectralLayer, filters=filters))

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # The solver works on about six doubles a node for each eigenvector.
        doubles = 6 * min(config.frequencies, graph.num_nodes) * graph.num_nodes
        return config.reason_to_decline("its eigenvectors", 8 * doubles)
