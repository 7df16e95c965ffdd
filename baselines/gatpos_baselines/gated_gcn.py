from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import PositiveInt
from torch import Tensor, nn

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
    VirtualNode,
)


class GatedLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.message, self.as_target = (ops.DenseLinear(width, width) for _ in range(3))
        self.as_source, self.edge = (ops.DenseLinear(width, width, bias=False) for _ in range(2))

    def forward(self, h: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Map ``[N, width]`` and ``[E, width]`` to the same shapes."""
        adjacency = graph.adjacency()
        scores = ops.add_ends(self.edge(edges), self.as_target(h), self.as_source(h), adjacency)
        return self.own(h).add_(ops.gated_mean(self.message(h), adjacency, scores)), scores


class GatedGCN(Baseline):
    r"""The residual gated network of Bresson and Laurent (2017), with a state on each edge.

    In the form of Dwivedi et al. (2023), an edge from :math:`u` to :math:`v` has the scores
    :math:`s_{vu} = C e_{vu} + D h_v + E h_u`, one for each channel, and

    .. math::
        h'_v = h_v + \mathrm{ReLU}(\mathrm{Norm}(A h_v + \frac{\sum_u \sigma(s_{vu}) \odot B h_u}
        {\sum_u \sigma(s_{vu}) + 10^{-6}})), \quad
        e'_{vu} = e_{vu} + \mathrm{ReLU}(\mathrm{Norm}(s_{vu})).

    The first states, ``[N, width]`` and ``[E, width]``, are linear maps of the features. Edges
    without features all start alike. A linear layer gives the output.

    The defaults are for the nodes of one graph. Sets of graphs have the authors' deeper network.

    Departures from the authors' code: dropout acts on the first node states and on what a layer
    adds, the three terms of a score share one bias, and the input layers have Glorot's
    initialisation. It is tested against PyG's ``ResGatedGraphConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 5e-4}

    capturable = True

    class Config(MemoryLimit):
        width: Annotated[PositiveInt, Choice(32, 64, 128), Quick(16)] = 64
        """Channels of a node's state, and of an edge's."""
        layers: Annotated[PositiveInt, Choice(2, 4, 8), Quick(2)] = 2
        """Gated convolutions."""
        input_dropout: DropoutRate = 0.0
        """Dropout on the features."""
        dropout: DropoutRate = 0.7
        """Dropout on the nodes' first states, and on what each layer adds to the states."""
        norm: Normalisation = "none"
        """The normalisation of each layer's outputs."""
        residual: bool = True
        """Add each layer's inputs to its outputs."""
        virtual_node: bool = False
        """Between the layers, exchange messages with a node that is joined to the whole graph."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.input_dropout, self.dropout = config.input_dropout, config.dropout
        graph, width = context.graph, config.width
        between = [width] * (config.layers - 1)
        update = partial(Update, norm=config.norm, dropout=config.dropout, residual=config.residual)
        self.input_layer = ops.Linear(graph.num_features, width)
        self.edge_input_layer = ops.Linear(max(graph.num_edge_features, 1), width, bias=False)
        self.layers = nn.ModuleList(map(GatedLayer, [*between, width]))
        self.updates = nn.ModuleList(map(update, [*between, width]))
        self.edge_updates = nn.ModuleList(map(update, between))
        self.virtual_nodes = nn.ModuleList(map(VirtualNode, between if config.virtual_node else []))
        self.output_layer = ops.Linear(width, context.num_classes)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # Backward keeps up to five vectors an edge for each layer, and works on three more.
        floats = (5 * config.layers + 3) * config.width * graph.num_edges
        return config.reason_to_decline("its edge states", 4 * floats)

    def forward(self, graph: Graph) -> Tensor:
        features = ops.dropout(graph.features, self.input_dropout, self.training)
        h = ops.dropout(self.input_layer(features), self.dropout, self.training)
        given = graph.edge_attr if graph.num_edge_features else h.new_ones(graph.num_edges, 1)
        edges, state = self.edge_input_layer(given), None
        for depth, layer in enumerate(self.layers):
            out, scores = layer(h, edges, graph)
            h = self.updates[depth](out, h)
            if depth < len(self.edge_updates):
                edges = self.edge_updates[depth](scores, edges)
            if depth < len(self.virtual_nodes):
                h, state = self.virtual_nodes[depth](h, state, graph)
        return self.output_layer(h)
