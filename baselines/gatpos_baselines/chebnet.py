from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class ChebLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, order: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            ops.glorot(in_channels, out_channels) for _ in range(order + 1)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        # The scaled Laplacian is the negative of this.
        adjacency = graph.adjacency(norm="symmetric")
        constant, *middle, current = (ops.linear(h, weight) for weight in self.weights)
        # Clenshaw's recurrence sums the series from its last term, so only the narrow outputs of
        # the weights are propagated, and never the wide input.
        previous = torch.zeros_like(current)
        for term in reversed(middle):
            current, previous = term - 2 * ops.aggregate(current, adjacency) - previous, current
        return constant - ops.aggregate(current, adjacency) - previous + self.bias


class ChebNet(Layered):
    r"""The Chebyshev spectral network of Defferrard et al. (2016).

    Eq. 2.11 and 2.12 of Ma (2020): :math:`H' = \sum_{k=0}^{K} T_k(\tilde L) H W_k + b`, where
    :math:`\tilde L = 2 L / \lambda_{max} - I` and :math:`L = I - D^{-1/2} A D^{-1/2}`.
    As in PyG, :math:`\lambda_{max}` is taken to be its upper bound, 2.

    There is no graph pooling. On a directed graph it normalises by in-degrees, so a node that
    receives nothing sends nothing. It is tested against PyG's ``ChebConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    capturable = True

    class Config(Layered.Config):
        order: Annotated[PositiveInt, Choice(1, 2, 3)] = 2
        """The degree of the polynomial, and so the hops that a layer reaches."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context, partial(ChebLayer, order=config.order))
