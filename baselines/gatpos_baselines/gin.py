from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class GINLayer(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int,
        learn_eps: bool,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        self.eps = nn.Parameter(torch.zeros(())) if learn_eps else 0.0
        self.weight = ops.glorot(in_channels, width)
        self.norm = nn.BatchNorm1d(width)
        self.output = ops.Linear(width, out_channels)
        self.edge = ops.Linear(edge_channels, in_channels, bias=False) if edge_channels else None

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        if self.edge is None:
            # The MLP's first weight commutes with the sum, and applying it first keeps `h` sparse.
            h = ops.linear(h, self.weight)
            summed = (1 + self.eps) * h + ops.aggregate(h, graph.adjacency())
        else:
            h = ops.gine_sum(
                h.to_dense(), graph.adjacency(), graph.edge_attr, self.edge.weight, self.eps
            )
            summed = ops.linear(h, self.weight)
        return self.output(ops.normalise(summed, self.norm, "relu"))


class GIN(Layered):
    r"""The graph isomorphism network of Xu et al. (2019).

    Eq. 2.24 of Ma (2020): :math:`h'_v = \mathrm{MLP}((1 + \epsilon) h_v + \sum_{u \in N(v)} h_u)`.
    The MLP has one hidden layer, with batch normalisation. Only the last layer gives the output,
    where the paper reads out every layer.

    With edge features it is the GINE of Hu et al. (2020): a neighbour sends
    :math:`\mathrm{ReLU}(h_u + W e_{vu})`, and there is always an input layer.

    The edge term has no bias. It is tested against PyG's ``GINConv`` and ``GINEConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    backbone = True
    capturable = True

    class Config(Layered.Config):
        learn_eps: Annotated[bool, Choice(True, False)] = True
        """Learn the extra weight of a node's own state, or leave it at 0."""

    def __init__(self, config: Config, context: Context) -> None:
        edge_channels = context.graph.num_edge_features
        if edge_channels:
            # Otherwise each edge's first message would be as wide as the features.
            config = config.model_copy(update={"input_layer": True})
        layer = partial(
            GINLayer, width=config.width, learn_eps=config.learn_eps, edge_channels=edge_channels
        )
        super().__init__(config, context, layer)
