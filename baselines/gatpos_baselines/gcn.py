from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class GCNLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = ops.glorot(in_channels, out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        adjacency = graph.adjacency(self_loops=True, norm="symmetric")
        return ops.aggregate(ops.linear(h, self.weight), adjacency).add_(self.bias)


class EdgeGCNLayer(GCNLayer):
    def __init__(self, in_channels: int, out_channels: int, edge_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.relu = True
        # The last row is for self-loops.
        self.edge = ops.Linear(edge_channels + 1, out_channels, bias=False)

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        adjacency = graph.adjacency(self_loops=True, norm="symmetric")
        is_loop = (adjacency.pattern.rows == adjacency.pattern.columns).unsqueeze(1)
        terms = self.edge(torch.cat([graph.edge_features(self_loops=True), is_loop], dim=1))
        h = ops.linear(h, self.weight, self.bias)
        return ops.aggregate(h, adjacency, edge_values=terms, relu=self.relu)


class GCN(Layered):
    r"""The graph convolutional network of Kipf and Welling (2017).

    Their eq. 2: :math:`H' = \mathrm{ReLU}(\tilde D^{-1/2} \tilde A \tilde D^{-1/2} H W + b)`
    with :math:`\tilde A = A + I`. The settings are those of Ma (2020).

    With edge features it takes the form of Hu et al. (2020) for OGB: the same weights sum the
    messages :math:`\mathrm{ReLU}(h_u W + b + e_{vu} W_e)`, and a self-loop's also has a learned
    vector inside the ReLU. A layer that gives the model's output has no ReLU.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.05, "train.weight_decay": 5e-5}

    backbone = True
    capturable = True

    class Config(Layered.Config):
        width: Annotated[PositiveInt, Choice(16, 32, 48, 64, 128)] = 16
        """Channels of each hidden layer."""

    def __init__(self, config: Config, context: Context) -> None:
        edge_channels = context.graph.num_edge_features
        with_edges = partial(EdgeGCNLayer, edge_channels=edge_channels)
        super().__init__(config, context, with_edges if edge_channels else GCNLayer)
        if isinstance(last := self.layers[-1], EdgeGCNLayer):
            last.relu = config.output_layer
