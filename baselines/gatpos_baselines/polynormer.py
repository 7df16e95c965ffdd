from collections.abc import Mapping
from functools import reduce
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.gat import GATLayer
from gatpos_baselines.within_graphs import linear_attention
from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, Graph, Quick


class Gated(nn.Module):
    """What both kinds of layer hold: the second factor of their product, and its weight."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # With Glorot's larger weights in place of torch's, the authors' depth barely learns.
        self.gate, self.norm = ops.DenseLinear(channels, channels), nn.LayerNorm(channels)
        self.beta = nn.Parameter(torch.zeros(channels))


class LocalLayer(Gated):
    def __init__(self, heads: int, width: int, dropout: float) -> None:
        super().__init__(channels := heads * width)
        self.dropout = dropout
        self.attention = GATLayer(channels, heads, width, dropout=0.0)
        self.own = ops.DenseLinear(channels, channels)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        out, own = self.attention(h, graph).flatten(1), self.own(h)
        out = ops.activate(out, "relu", residual=own, dropout=self.dropout, training=self.training)
        return self.norm(self.gate(h).relu() * out).lerp(out, self.beta.sigmoid())


class GlobalLayer(Gated):
    def __init__(self, heads: int, width: int) -> None:
        super().__init__(channels := heads * width)
        self.shape = heads, width
        self.keys, self.values = (
            ops.DenseLinear(channels, channels),
            ops.DenseLinear(channels, channels),
        )

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        keys = self.keys(h).sigmoid().unflatten(1, self.shape)
        sums, weights = linear_attention(keys, keys, self.values(h).view_as(keys), graph)
        means = (sums / weights.clamp(min=1e-12)).flatten(1)
        return self.norm(means) * (self.gate(h) + self.beta.sigmoid())


class Polynormer(Baseline):
    r"""Polynormer, of Deng et al. (2024): local and then global attention, each times a gate.

    With :math:`\beta = \sigma(b)` learned for each layer and channel, a local layer is
    :math:`(1 - \beta) \mathrm{LayerNorm}(\mathrm{ReLU}(H W) \odot Z) + \beta Z`, where
    :math:`Z = \mathrm{ReLU}(\mathrm{GAT}(H) + H R)`. The sum of their outputs enters the global
    layers, :math:`\mathrm{ReLU}((\mathrm{LayerNorm}(A V) \odot (H W + \beta)) U)`. In these,
    :math:`A` is :math:`\sigma(K) \sigma(K)^\top` within each graph, with rows scaled to sum to 1,
    and is applied in linear time. Each state is ``[N, heads * width]``.

    The local layers first train alone, and if validation selects one of those epochs, they are the
    model. The default network is smaller than the authors', which are for 7,000 nodes or more.

    Departures from the authors' code: the warm-up counts steps, and training goes on from its last
    epoch with the same output layer. Each beta starts at one half, the input layer has Glorot's
    initialisation, and one dropout rate serves all layers. It is tested against PyG's
    ``Polynormer`` on single graphs, since that counts a batch's padding among the keys.
    """

    preset: ClassVar[Mapping[str, Any]] = {
        "train.lr": 0.01,
        "train.weight_decay": 5e-4,
        # The score falls when the global layers join, and takes long to recover.
        "train.patience": 200,
    }

    equivariant = True

    class Config(Baseline.Config):
        heads: Annotated[PositiveInt, Choice(1, 2, 8)] = 1
        """Heads of each layer."""
        width: Annotated[PositiveInt, Choice(32, 64, 256), Quick(16)] = 64
        """Channels of each head."""
        local_layers: Annotated[PositiveInt, Choice(3, 5, 7, 10), Quick(2)] = 3
        """Layers that attend to a node's neighbours."""
        global_layers: Annotated[NonNegativeInt, Choice(0, 1, 2, 3)] = 2
        """Layers that attend to a node's whole graph."""
        local_steps: Annotated[NonNegativeInt, Quick(0)] = 100
        """Steps of training before the global layers join in. On one graph, a step is an epoch."""
        input_dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.15, 0.5)] = 0.15
        """Dropout on the features."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.3, 0.5, 0.7)] = 0.5
        """Dropout in each layer."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.input_dropout, self.dropout = config.input_dropout, config.dropout
        self.local_steps, self.steps = config.local_steps, 0
        heads, width, channels = config.heads, config.width, config.heads * config.width
        self.input = ops.Linear(context.graph.num_features, channels)
        self.local_layers = nn.ModuleList(
            LocalLayer(heads, width, config.dropout) for _ in range(config.local_layers)
        )
        self.global_layers = nn.ModuleList(
            GlobalLayer(heads, width) for _ in range(config.global_layers)
        )
        self.norm = nn.LayerNorm(channels) if config.global_layers else nn.Identity()
        # The authors' global layers share this one.
        self.mix = ops.DenseLinear(channels, channels) if config.global_layers else nn.Identity()
        self.output = ops.DenseLinear(channels, context.num_classes)

    def forward(self, graph: Graph) -> Tensor:
        h = self.input(ops.dropout(graph.features, self.input_dropout, self.training))
        h = ops.dropout(h, self.dropout, self.training)
        total = reduce(torch.add, (h := layer(h, graph) for layer in self.local_layers))
        self.steps += self.training
        return self.output(total if self.is_local else self._attend_globally(total, graph))

    @property
    def is_local(self) -> bool:
        return self.local_steps > 0 and self.steps <= self.local_steps

    def _attend_globally(self, h: Tensor, graph: Graph) -> Tensor:
        h = self.norm(h)
        for layer in self.global_layers:
            h = self.mix(layer(h, graph))
            h = ops.activate(h, "relu", dropout=self.dropout, training=self.training)
        return h
