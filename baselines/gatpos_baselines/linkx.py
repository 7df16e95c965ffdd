from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, DropoutRate, Graph


class BatchNormMLP(nn.Module):
    """Linear layers, with ReLU, batch normalisation and dropout between them, in that order."""

    def __init__(
        self, in_channels: int, width: int, out_channels: int, layers: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        hidden = [width] * (layers - 1)
        self.layers = nn.ModuleList(
            map(ops.Linear, [in_channels, *hidden], [*hidden, out_channels])
        )
        self.norms = nn.ModuleList(map(nn.BatchNorm1d, hidden))

    def forward(self, h: Tensor | ops.SparseMatrix) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=False):
            h = ops.dropout(norm(layer(h).relu()), self.dropout, self.training)
        return self.layers[-1](h)


class LINKX(Baseline):
    r"""LINKX, of Lim et al. (2021): MLPs on a node's features and on its row of the adjacency.

    :math:`Y = \mathrm{MLP}_f(\mathrm{ReLU}(W [h_A \| h_X] + h_A + h_X))`, with
    :math:`h_A = \mathrm{MLP}_A(A)` and :math:`h_X = \mathrm{MLP}_X(X)`. Weight decay is
    decoupled from the gradient, because the authors train with AdamW.

    It has Glorot's initialisation. The presets were chosen on validation among far fewer candidates
    than the authors' 384. It is tested against PyG's ``LINKX``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 1e-3}

    capturable = True

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(64, 128, 256, 512)] = 64
        """Channels of each hidden layer."""
        layers: Annotated[PositiveInt, Choice(1, 2, 3, 4)] = 1
        """Linear layers of the final MLP."""
        adjacency_layers: Annotated[PositiveInt, Choice(1, 2)] = 1
        """Linear layers of the MLP on the adjacency."""
        feature_layers: Annotated[PositiveInt, Choice(1, 2)] = 1
        """Linear layers of the MLP on the features."""
        dropout: DropoutRate = 0.5
        """Dropout between the layers of the final MLP."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        graph, width = context.graph, config.width
        self.adjacency_mlp = BatchNormMLP(graph.num_nodes, width, width, config.adjacency_layers)
        self.feature_mlp = BatchNormMLP(graph.num_features, width, width, config.feature_layers)
        self.mix = ops.Linear(2 * width, width)
        self.final_mlp = BatchNormMLP(
            width, width, context.num_classes, config.layers, config.dropout
        )

    def forward(self, graph: Graph) -> Tensor:
        links, features = self.adjacency_mlp(graph.adjacency()), self.feature_mlp(graph.features)
        mixed = self.mix(torch.cat([links, features], dim=1))
        return self.final_mlp(ops.activate(mixed, "relu", residual=links + features))

    def param_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "decoupled_weight_decay": True}]
