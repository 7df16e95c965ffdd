from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator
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
    DropoutRate,
    Graph,
    Normalisation,
    Quick,
    normalisation,
)

Local = Literal["gcn", "gine", "gated-gcn"]


class Plain(nn.Module):
    """Local message passing that reads the edges' features, and keeps no state on them."""

    def __init__(self, config: "GPS.Config", edge_channels: int) -> None:
        super().__init__()
        width, self.dropout = config.width, config.dropout
        self.layer: nn.Module
        if config.local == "gine":
            self.layer = GINLayer(width, width, width, False, edge_channels)
        elif edge_channels:
            self.layer = EdgeGCNLayer(width, width, edge_channels)
        else:
            self.layer = GCNLayer(width, width)

    def forward(self, h: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        return h + ops.dropout(self.layer(h, graph), self.dropout, self.training), edges


class Gated(nn.Module):
    """Local message passing that also updates a state on each edge, for the next layer."""

    def __init__(self, config: "GPS.Config", is_last: bool) -> None:
        super().__init__()
        self.layer = GatedLayer(config.width)
        settings = config.width, config.norm, config.dropout
        self.update = Update(*settings, residual=True)
        self.edge_update = None if is_last else Update(*settings, residual=True)

    def forward(self, h: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        out, scores = self.layer(h, edges, graph)
        return self.update(out, h), self.edge_update(scores, edges) if self.edge_update else edges


class GPSLayer(nn.Module):
    def __init__(self, config: "GPS.Config", local: nn.Module) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.dropout, self.attention_dropout = config.dropout, config.attention_dropout
        self.local = local
        self.project, self.merge = ops.DenseLinear(width, 3 * width), ops.DenseLinear(width, width)
        self.widen, self.narrow = (
            ops.DenseLinear(width, 2 * width),
            ops.DenseLinear(2 * width, width),
        )
        self.local_norm, self.global_norm, self.output_norm = (
            normalisation(config.norm, width) for _ in range(3)
        )

    def forward(
        self, h: Tensor, edges: Tensor, graph: Graph, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        local, edges = self.local(h, edges, graph)
        heads = ops.attention_within_graphs(
            self.project(h).unflatten(1, (3, self.heads, -1)),
            graph.graph_sizes,
            bias=bias,
            dropout=self.attention_dropout,
            training=self.training,
        )
        attended, local = (
            self._drop(self.merge(heads.flatten(1))),
            ops.normalise(local, self.local_norm),
        )
        h = ops.normalise(attended, self.global_norm, residual=h, skip=local)
        hidden = ops.activate(self.widen(h), "relu", dropout=self.dropout, training=self.training)
        return ops.normalise(self._drop(self.narrow(hidden)), self.output_norm, residual=h), edges

    def _drop(self, h: Tensor) -> Tensor:
        return ops.dropout(h, self.dropout, self.training)


class GPS(Baseline):
    r"""GraphGPS, of Rampášek et al. (2022): message passing beside attention over the whole graph.

    A layer computes :math:`M = \mathrm{Norm}(H + \mathrm{MPNN}(H, E)) + \mathrm{Norm}(H +
    \mathrm{Attention}(H))` and then :math:`H' = \mathrm{Norm}(M + \mathrm{MLP}(M))`, each of shape
    ``[N, width]``. Linear layers map the features in and the output out. The paper's encodings are
    embedders here, as in ``gps+rwse``. Pair positions, as in ``gps+spd``, add a linear function of
    themselves to each head's logits, as Graphormer's do.

    The defaults are for the nodes of one graph. Sets of graphs have the authors' network for ZINC.

    Departures from the authors' code: ReLU everywhere, batch normalisation inside GINE's MLP, edge
    features mapped anew in each layer, dropout on the features, and the dataset's schedule and
    batch size. Attention is always the full softmax, so by default a graph of over about 15,000
    nodes is declined. It is tested against PyG's ``GPSConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 1e-3, "train.weight_decay": 5e-4}

    backbone = True
    equivariant = True

    class Config(MemoryLimit):
        width: Annotated[PositiveInt, Choice(32, 64, 128), Quick(16)] = 64
        """Channels of each layer, which the heads share."""
        heads: Annotated[PositiveInt, Choice(1, 4, 8)] = 1
        """Heads of the global attention."""
        layers: Annotated[PositiveInt, Choice(2, 4, 10), Quick(2)] = 4
        """GPS layers."""
        local: Annotated[Local, Choice("gcn", "gine", "gated-gcn")] = "gcn"
        """The message passing. Each uses edge features, if there are any."""
        norm: Annotated[Normalisation, Choice("none", "batch", "layer")] = "none"
        """The normalisation after each of a layer's three parts."""
        input_dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.2, 0.5)] = 0.2
        """Dropout on the features."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.2, 0.5)] = 0.5
        """Dropout on each part's output, and within the MLP."""
        attention_dropout: DropoutRate = 0.0
        """Dropout on the weights of the global attention."""
        pair_bias: bool = True
        """Bias the global attention by the embedder's pair positions, if it has any."""

        @model_validator(mode="after")
        def _heads_share_the_width(self) -> Self:
            if self.width % self.heads:
                raise ValueError(f"{self.heads} heads cannot share a width of {self.width}")
            return self

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.input_dropout = config.input_dropout
        edge_channels, is_gated = context.graph.num_edge_features, config.local == "gated-gcn"
        self.input = ops.Linear(context.graph.num_features, config.width)
        self.edge_input = ops.Linear(edge_channels, config.width) if is_gated else nn.Identity()
        self.layers = nn.ModuleList(
            GPSLayer(config, Gated(config, left == 0) if is_gated else Plain(config, edge_channels))
            for left in reversed(range(config.layers))
        )
        self.output = ops.Linear(config.width, context.num_classes)
        biased = config.layers if config.pair_bias and context.pair_channels else 0
        self.biases = nn.ModuleList(
            ops.Linear(context.pair_channels, config.heads, bias=False) for _ in range(biased)
        )

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # The kernels keep no weights, but their reference does, and time grows with them too.
        copies = config.layers * (3 if config.attention_dropout else 1)
        weights = copies * config.heads * int(graph.graph_sizes.square().sum())
        per_edge = 6 if config.local == "gated-gcn" else min(graph.num_edge_features, 1)
        floats = weights + per_edge * config.layers * config.width * graph.num_edges
        return config.reason_to_decline("its global attention and its messages", 4 * floats)

    def forward(self, graph: Graph, pair_positions: Tensor | None = None) -> Tensor:
        h = self.input(ops.dropout(graph.features, self.input_dropout, self.training))
        edges = self.edge_input(graph.edge_attr)
        for depth, layer in enumerate(self.layers):
            is_biased = self.biases and pair_positions is not None
            bias = self.biases[depth](pair_positions) if is_biased else None
            h, edges = layer(h, edges, graph, bias)
        return self.output(h)
