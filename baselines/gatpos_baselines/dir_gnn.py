from collections.abc import Mapping
from functools import partial, reduce
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import (
    Baseline,
    Choice,
    Context,
    Graph,
    Quick,
    reason_to_doubt_directions,
)

Convolution = Literal["gcn", "sage"]


def one_way_adjacency(graph: Graph, outgoing: bool, convolution: Convolution) -> ops.SparseMatrix:
    """Row ``v`` weighs the nodes that point to ``v``, or, if ``outgoing``, that it points to."""
    matrix = graph.directed().adjacency()
    matrix = matrix.transposed if outgoing else matrix
    rows, columns = matrix.pattern.rows, matrix.pattern.columns
    row_degrees = matrix.pattern.row_lengths[rows]
    if convolution == "sage":
        return matrix.with_values(1 / row_degrees)
    return matrix.with_values((row_degrees * columns.bincount()[columns]).rsqrt())


class OneWayLayer(nn.Module):
    """``share`` times a convolution that follows the edges in one direction."""

    def __init__(
        self, in_channels: int, width: int, outgoing: bool, convolution: Convolution, share: float
    ) -> None:
        super().__init__()
        self.kind, self.share = (outgoing, convolution), share
        self.weight = ops.glorot(in_channels, width)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        adjacency = graph.cached(self.kind, partial(one_way_adjacency, graph, *self.kind))
        weight = self.share * self.weight
        if isinstance(h, Tensor) and h.size(1) < weight.size(1):
            out = ops.linear(ops.aggregate(h, adjacency), weight)
        else:
            out = ops.aggregate(ops.linear(h, weight), adjacency)
        return out.add_(self.bias, alpha=self.share)


class DirectedLayer(nn.Module):
    def __init__(
        self, in_channels: int, width: int, alpha: float, convolution: Convolution
    ) -> None:
        super().__init__()
        self.ways = nn.ModuleList(
            OneWayLayer(in_channels, width, outgoing, convolution, share)
            for outgoing, share in ((False, 1 - alpha), (True, alpha))
            if share > 0
        )
        self.own = ops.Linear(in_channels, width) if convolution == "sage" else None

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        out = reduce(torch.add, (way(h, graph) for way in self.ways))
        return out if self.own is None else out + self.own(h)


class DirGNN(Baseline):
    r"""Dir-GNN, of Rossi et al. (2023): separate weights for incoming and outgoing edges.

    With :math:`A_{uv} = 1` for an edge from :math:`u` to :math:`v`, and
    :math:`S = D_{out}^{-1/2} A D_{in}^{-1/2}`, a layer is
    :math:`H' = \mathrm{ReLU}(\alpha S H W_{out} + (1 - \alpha) S^\top H W_{in} + b)`, of shape
    ``[N, width]``. A linear layer maps the elementwise maximum over the layers to the logits.
    It sees the dataset's directions whatever ``data.directed`` says.

    The defaults are those of the authors' comparison of directed and undirected networks.

    Chameleon, Squirrel and their filtered versions have those of their ``best_hyperparams.yml``.
    Departures: Glorot's initialisation, no self-loops, features normalised where the dataset's
    preset says so, at most 1,500 epochs, and no GAT variant. It is tested against PyG's
    ``DirGNNConv``.

    Many programs store an undirected edge once, from its earlier node. If the nodes are sorted by
    class, such directions give the labels away. So it declines a graph in which every edge follows
    the order of the nodes, unless ``trust_order`` is set.
    """

    preset: ClassVar[Mapping[str, Any]] = {
        "train.lr": 1e-3,
        "train.weight_decay": 0.0,
        "data.directed": True,  # So that the pages say that it saw directions.
    }

    capturable = True
    equivariant = True

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(32, 64, 128, 256), Quick(32)] = 64
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(2, 3, 4, 5, 6)] = 3
        """Directed convolutions."""
        alpha: Annotated[float, Field(ge=0, le=1), Choice(0.0, 0.5, 1.0)] = 0.5
        """The weight of the nodes that a node points to. Those that point to it get the rest."""
        convolution: Annotated[Convolution, Choice("gcn", "sage")] = "gcn"
        """`sage` takes the mean in each direction, and adds a linear map of the node itself."""
        unit_length: Annotated[bool, Choice(True, False)] = True
        """Scale each node's vector to length 1 after each layer."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.2, 0.5)] = 0.0
        """Dropout on each layer's output."""
        trust_order: bool = False
        """Run even if every edge follows the order of the nodes, as citations in time do."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.dropout, self.unit_length = config.dropout, config.unit_length
        inputs = [context.graph.num_features] + [config.width] * (config.layers - 1)
        self.layers = nn.ModuleList(
            DirectedLayer(n, config.width, config.alpha, config.convolution) for n in inputs
        )
        self.output = ops.Linear(config.width, context.num_classes)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        doubt = reason_to_doubt_directions(graph, "dir-gnn.trust_order=true")
        return None if config.trust_order else doubt

    def forward(self, graph: Graph) -> Tensor:
        h, states = graph.features, []
        for layer in self.layers:
            h = ops.activate(layer(h, graph), "relu", dropout=self.dropout, training=self.training)
            h = F.normalize(h) if self.unit_length else h
            states.append(h)
        # The maximum, in a form whose backward pass takes a third of the time of torch's.
        return self.output(reduce(lambda best, h: best + (h - best).relu(), states))
