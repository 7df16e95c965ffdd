from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.gcn import GCNLayer
from gatpos_baselines.within_graphs import linear_attention
from gatpos_bench import ops
from gatpos_bench.components import (
    Baseline,
    Choice,
    Context,
    DropoutRate,
    Graph,
    Quick,
    normalisation,
    pool,
)

Features = Tensor | ops.SparseMatrix
Network = Literal["plain", "residual"]
UnitLength = Literal["graph", "node"]


class SimpleAttention(nn.Module):
    def __init__(self, width: int, unit_length: UnitLength, maps_values: bool) -> None:
        super().__init__()
        self.unit_length = unit_length
        self.queries, self.keys = ops.Linear(width, width), ops.Linear(width, width)
        self.values = ops.Linear(width, width) if maps_values else nn.Identity()

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        q, k = self._scaled(self.queries(h), graph), self._scaled(self.keys(h), graph)
        v = self.values(h).unsqueeze(1)
        sums, weights = linear_attention(q.unsqueeze(1), k.unsqueeze(1), v, graph)
        sizes = graph.graph_sizes[graph.graph_of_node].view(-1, 1, 1)
        # The divisor is 0 if every key opposes the query, as a graph's only node may have it.
        return ((v + sums / sizes) / (1 + weights / sizes).clamp(min=1e-6)).squeeze(1)

    def _scaled(self, h: Tensor, graph: Graph) -> Tensor:
        if self.unit_length == "node":
            return F.normalize(h)
        squared_norms = pool(h.square().sum(1, keepdim=True), graph).clamp(min=1e-24)
        return h * squared_norms.rsqrt().index_select(0, graph.graph_of_node)


class SGFormer(Baseline):
    r"""SGFormer, of Wu et al. (2023): one layer of linear global attention, beside a GCN.

    In a graph of :math:`n` nodes, with :math:`Q` and :math:`K` of Frobenius norm 1, attention gives
    :math:`D^{-1} (V + Q K^\top V / n)`, of shape ``[n, width]``, where
    :math:`D = \mathrm{diag}(1 + Q K^\top \mathbf 1 / n)`. That is mixed with the output of a GCN
    on the same features. A linear layer gives the logits.

    The authors have two networks. The ``plain`` one, for graphs of up to some 30,000 nodes, takes
    the attention's input as :math:`V`, and its GCN has only ReLU and dropout between the layers.
    The ``residual`` one, for larger graphs, learns :math:`V`, and has normalisation and residuals
    in both branches. The defaults follow the authors' run on Cora.

    That run has four layers. Both branches share one dropout rate and one weight decay here, and
    have Glorot's initialisation.

    With the whole matrices scaled to length 1, the other nodes weigh at most 1 / n beside a node's
    own 1, so attention changes little on a large graph. ``unit_length=node`` scales each row, as
    PyG's ``SGFormer`` does, against which it is tested. PyG counts a batch's padding among the
    keys; here a graph gets the output that it has alone.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 5e-4}

    capturable = True
    equivariant = True

    class Config(Baseline.Config):
        network: Annotated[Network, Choice("plain", "residual")] = "plain"
        """The authors' network for small graphs, or that for large ones."""
        width: Annotated[PositiveInt, Choice(64, 128, 256), Quick(32)] = 64
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(2, 3, 4)] = 2
        """Graph convolutions."""
        graph_weight: Annotated[float, Field(ge=0, le=1), Choice(0.5, 0.8)] = 0.8
        """The GCN's share of the mixture. Attention has the rest."""
        unit_length: Annotated[UnitLength, Choice("graph", "node")] = "graph"
        """Scale queries and keys for each graph, as the authors do, or each node, as PyG does."""
        input_dropout: DropoutRate = 0.0
        """Dropout on the features."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.3, 0.5)] = 0.5
        """Dropout on each layer's output."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.input_dropout, self.dropout = config.input_dropout, config.dropout
        self.graph_weight, self.is_plain = config.graph_weight, config.network == "plain"
        if self.is_plain:
            self._build_plain(config, context.graph.num_features)
        else:
            self._build_residual(config, context.graph.num_features)
        self.output = ops.Linear(config.width, context.num_classes)

    def _build_plain(self, config: Config, features: int) -> None:
        width = config.width
        self.global_input: nn.Module = ops.Linear(features, width)
        self.attention = SimpleAttention(width, config.unit_length, maps_values=False)
        inputs = [features] + [width] * (config.layers - 1)
        self.convolutions = nn.ModuleList(GCNLayer(channels, width) for channels in inputs)

    def _build_residual(self, config: Config, features: int) -> None:
        width = config.width
        self.global_input = nn.Sequential(ops.Linear(features, width), nn.LayerNorm(width))
        self.attention = SimpleAttention(width, config.unit_length, maps_values=True)
        self.attention_norm = nn.LayerNorm(width)
        self.local_input = nn.Sequential(ops.Linear(features, width), normalisation("batch", width))
        self.convolutions = nn.ModuleList(GCNLayer(width, width) for _ in range(config.layers))
        self.norms = nn.ModuleList(normalisation("batch", width) for _ in range(config.layers))

    def forward(self, graph: Graph) -> Tensor:
        features = ops.dropout(graph.features, self.input_dropout, self.training)
        branches = self._plain if self.is_plain else self._residual
        attended, local = branches(features, graph)
        return self.output(attended.lerp(local, self.graph_weight))

    def _plain(self, features: Features, graph: Graph) -> tuple[Tensor, Tensor]:
        attended = self.attention(self._activate(self.global_input(features)), graph)
        first, *others = self.convolutions
        h = first(features, graph)
        for convolution in others:
            h = convolution(self._activate(h), graph)
        return ops.dropout(attended, self.dropout, self.training), h

    def _residual(self, features: Features, graph: Graph) -> tuple[Tensor, Tensor]:
        h = self._activate(self.global_input(features))
        attended = self._activate(self.attention_norm((h + self.attention(h, graph)) / 2))
        h = first = self._activate(self.local_input(features))
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            h = first + self._activate(norm(convolution(h, graph)))
        return attended, h

    def _activate(self, h: Tensor) -> Tensor:
        return ops.activate(h, "relu", dropout=self.dropout, training=self.training)
