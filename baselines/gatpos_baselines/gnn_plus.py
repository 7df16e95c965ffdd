from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.gated_gcn import GatedLayer
from gatpos_baselines.gcn import EdgeGCNLayer, GCNLayer
from gatpos_baselines.gin import GINLayer
from gatpos_baselines.layered import Update
from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import (
    Baseline,
    Choice,
    Context,
    Graph,
    Normalisation,
    Quick,
    normalisation,
)

Convolution = Literal["gcn", "gin", "gated-gcn"]


class PlusLayer(nn.Module):
    def __init__(self, config: "GNNPlus.Config", edge_channels: int, is_last: bool) -> None:
        super().__init__()
        width, self.dropout = config.width, config.dropout
        self.convolution: nn.Module
        if config.convolution == "gated-gcn":
            self.convolution = GatedLayer(width)
        elif config.convolution == "gin":
            self.convolution = GINLayer(width, width, width, False, edge_channels)
        elif edge_channels:
            self.convolution = EdgeGCNLayer(width, width, edge_channels)
        else:
            self.convolution = GCNLayer(width, width)
        settings = width, config.norm, config.dropout
        self.update = Update(*settings, residual=True)
        updates_edges = config.convolution == "gated-gcn" and not is_last
        self.edge_update = Update(*settings, residual=True) if updates_edges else None
        self.widen, self.narrow = ops.Linear(width, 2 * width), ops.Linear(2 * width, width)
        self.norm_before, self.norm_after = (normalisation(config.norm, width) for _ in range(2))

    def forward(self, h: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        if isinstance(self.convolution, GatedLayer):
            out, scores = self.convolution(h, edges, graph)
            edges = self.edge_update(scores, edges) if self.edge_update else edges
        else:
            out = self.convolution(h, graph)
        h = ops.normalise(self.update(out, h), self.norm_before)
        hidden = ops.activate(self.widen(h), "relu", dropout=self.dropout, training=self.training)
        out = ops.dropout(self.narrow(hidden), self.dropout, self.training)
        return ops.normalise(out, self.norm_after, residual=h), edges


class GNNPlus(Baseline):
    r"""GNN+, of Luo et al. (2025): a classic convolution in a transformer's block.

    A layer maps ``[N, width]`` to the same shape:

    .. math::
        M = \mathrm{Norm}(H + \mathrm{ReLU}(\mathrm{Norm}(\mathrm{Conv}(H, E)))),
        \qquad H' = \mathrm{Norm}(M + \mathrm{MLP}(M))

    Linear layers map the features in and the output out. The paper's model is ``gnn-plus+rwse``.

    The defaults are for the nodes of one graph. Sets of graphs have a deeper network.

    Both are ours, and were not searched.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 3e-3, "train.weight_decay": 5e-4}

    backbone = True
    equivariant = True

    class Config(MemoryLimit):
        width: Annotated[PositiveInt, Choice(32, 64, 128, 256), Quick(16)] = 64
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(2, 4, 8, 12), Quick(2)] = 2
        """Convolutions, each with its feed-forward block."""
        convolution: Annotated[Convolution, Choice("gcn", "gin", "gated-gcn")] = "gcn"
        """The message passing. Each uses edge features, if there are any."""
        norm: Annotated[Normalisation, Choice("none", "batch", "layer")] = "none"
        """The normalisation of the convolution's output, and before and after the MLP."""
        input_dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.2, 0.5)] = 0.5
        """Dropout on the features."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.2, 0.5)] = 0.5
        """Dropout on each part's output, and within the MLP."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.input_dropout = config.input_dropout
        edge_channels, is_gated = context.graph.num_edge_features, config.convolution == "gated-gcn"
        self.input = ops.Linear(context.graph.num_features, config.width)
        self.edge_input = ops.Linear(edge_channels, config.width) if is_gated else nn.Identity()
        self.layers = nn.ModuleList(
            PlusLayer(config, edge_channels, left == 0) for left in reversed(range(config.layers))
        )
        self.output = ops.Linear(config.width, context.num_classes)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        per_edge = 6 if config.convolution == "gated-gcn" else min(graph.num_edge_features, 1)
        floats = per_edge * config.layers * config.width * graph.num_edges
        return config.reason_to_decline("its messages", 4 * floats)

    def forward(self, graph: Graph) -> Tensor:
        h = self.input(ops.dropout(graph.features, self.input_dropout, self.training))
        edges = self.edge_input(graph.edge_attr)
        for layer in self.layers:
            h, edges = layer(h, edges, graph)
        return self.output(h)
