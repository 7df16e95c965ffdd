from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


def pseudo_coordinates(adjacency: ops.SparseMatrix) -> tuple[Tensor, Tensor]:
    """The distinct coordinates, ``[pairs, 2]``, and the one that each entry has.

    Coordinates depend on two degrees alone, so there are far fewer of them than edges.
    """
    pattern = adjacency.pattern
    base, degree = pattern.longest_row + 1, pattern.row_lengths
    codes = degree[pattern.rows] * base + degree[pattern.columns]
    pairs, pair_of_entry = codes.unique(return_inverse=True)
    return torch.stack([pairs // base, pairs % base], dim=1).rsqrt(), pair_of_entry


class MoNetLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernels: int, dimensions: int) -> None:
        super().__init__()
        self.transform = nn.Sequential(nn.Linear(2, dimensions), nn.Tanh())
        self.means = nn.Parameter(0.1 * torch.randn(kernels, 1, dimensions))
        self.inverse_scales = nn.Parameter(torch.ones(kernels, 1, dimensions))
        self.weights = nn.ParameterList(
            ops.glorot(in_channels, out_channels) for _ in range(kernels)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        mean = graph.adjacency(self_loops=True, norm="mean")
        coordinates, pair_of_entry = graph.cached(
            "pseudo_coordinates", lambda: pseudo_coordinates(mean)
        )
        offsets = (self.transform(coordinates) - self.means) * self.inverse_scales
        gaussians = torch.exp(-0.5 * offsets.square().sum(2))
        out: Tensor = self.bias
        for gaussian, weight in zip(gaussians, self.weights, strict=True):
            patch = mean.with_values(mean.values * gaussian.index_select(0, pair_of_entry))
            out = out + ops.aggregate(ops.linear(h, weight), patch)
        return out


class MoNet(Layered):
    r"""The mixture model network of Monti et al. (2017).

    Eq. 2.17 to 2.19 of Ma (2020): :math:`h'_v = \sum_j \mathrm{mean}_u\, w_j(c_{vu}) W_j h_u`
    over :math:`v` and its neighbours, where :math:`w_j` is a Gaussian with a learned mean and a
    learned diagonal covariance. The pseudo-coordinates are
    :math:`c_{vu} = \tanh(B [\deg(v)^{-1/2}, \deg(u)^{-1/2}] + b)`. The paper sums over
    neighbours; the mean is PyG's choice, and keeps the output of a hub in scale.

    It is tested against PyG's ``GMMConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    class Config(Layered.Config, MemoryLimit):
        width: Annotated[PositiveInt, Choice(16, 32, 64)] = 16
        """Channels of each hidden layer."""
        kernels: Annotated[PositiveInt, Choice(1, 3, 5)] = 3
        """Gaussians in each layer."""
        dimensions: Annotated[PositiveInt, Choice(2, 3)] = 2
        """Dimensions of the transformed pseudo-coordinates."""

    def __init__(self, config: Config, context: Context) -> None:
        layer = partial(MoNetLayer, kernels=config.kernels, dimensions=config.dimensions)
        super().__init__(config, context, layer)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # Backward keeps two vectors an edge for each kernel of each layer.
        floats = 2 * config.layers * config.kernels * config.width * graph.num_edges
        return config.reason_to_decline("its messages", 4 * floats)
