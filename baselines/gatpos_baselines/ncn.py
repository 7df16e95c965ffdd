import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.shared_neighbours import shared_neighbours
from gatpos_bench import ops
from gatpos_bench.components import Baseline, CannotMoveError, Choice, Context, DropoutRate, Graph


class NormalisedLayer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.linear, self.norm = ops.Linear(width, width), nn.LayerNorm(width)
        self.dropout = dropout

    def forward(self, h: Tensor) -> Tensor:
        h = self.norm(self.linear(h))
        return ops.activate(h, "relu", dropout=self.dropout, training=self.training)


def is_featureless(context: Context) -> bool:
    """Whether all nodes of the training graph have the same features, apart from positions."""
    graph = context.origin.graph if context.origin else context.graph
    own = context.graph.num_features - context.joined_channels
    x = graph.features
    return isinstance(x, Tensor) and bool((x[:, :own] == x[:1, :own]).all())


class NCN(Baseline):
    r"""The neural common neighbour model of Wang et al. (2024), which predicts links.

    A GCN without activations gives each node a vector, :math:`H = \hat A^L (X W + b)`, of shape
    ``[N, width]``. Pairs, ``[2, n]``, then get logits, ``[n]``, from

    .. math::
        s(u, v) = \mathrm{MLP}\big(f(h_u \odot h_v) + g(\sum_{w \in N(u) \cap N(v)} h_w)\big)

    where :math:`f` and :math:`g` are small networks. In training, the edges that are being
    predicted are first taken out of the graph, as a held-out edge is.

    On a graph without features, each node adds a learned vector to its row of :math:`X W`.

    That follows the authors on ogbl-ddi, and ties the model to its graph; ``node_vectors=false``
    frees it. Without an embedder it derives nothing in advance, so it can safely take
    ``task.supervised_edges=0``, which is the authors' protocol and can score several points more.

    It is smaller than the authors' model, with one layer fewer on the sum of shared neighbours, no
    network on those neighbours, no edge dropout and one learning rate. NCNC is not included.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(64, 128, 256)] = 64
        """Channels of a node's vector, and of each layer that scores a pair."""
        layers: Annotated[PositiveInt, Choice(1, 2, 3)] = 1
        """Rounds of propagation."""
        feature_dropout: DropoutRate = 0.5
        """Dropout on the features."""
        dropout: DropoutRate = 0.5
        """Dropout on their linear map."""
        node_vectors: bool = True
        """If the graph has no features, learn a vector for each node. They fit no other graph."""
        pair_dropout: DropoutRate = 0.1
        """Dropout in the layers that score a pair."""
        max_removed: Annotated[float, Field(ge=0.01, lt=1)] = 0.35
        """A step that predicts a larger share of the edges is scored in parts of about this."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.config, width = config, config.width
        self.from_features = ops.Linear(context.graph.num_features, width)
        self.from_ends = NormalisedLayer(width, config.pair_dropout)
        # Normalising the sum itself would lose the number of its terms.
        self.from_shared = nn.Sequential(
            ops.Linear(width, width), nn.ReLU(), NormalisedLayer(width, config.pair_dropout)
        )
        self.output = nn.Sequential(
            NormalisedLayer(width, config.pair_dropout), ops.Linear(width, 1)
        )
        self.node_vectors: nn.Parameter | None = None
        if config.node_vectors and is_featureless(context):
            if context.origin:
                raise CannotMoveError("it learns a vector for each node of a featureless graph")
            vectors = torch.empty(context.graph.num_nodes, width)
            self.node_vectors = nn.Parameter(nn.init.orthogonal_(vectors))

    def forward(self, graph: Graph, pairs: Tensor) -> Tensor:
        h = self.from_features(
            ops.dropout(graph.features, self.config.feature_dropout, self.training)
        )
        if self.node_vectors is not None:
            h = h + graph.select_rows(self.node_vectors)
        if not self.training:
            return self._score(h, graph, pairs)
        h, rest = ops.dropout(h, self.config.dropout), graph.without_edges(pairs)
        share = 1 - rest.num_edges / graph.num_edges if graph.num_edges else 0
        if share <= self.config.max_removed:
            return self._score(h, rest, pairs)
        # Without all of its targets at once, the graph would have few neighbours left to share.
        order = torch.randperm(pairs.size(1)).to(graph.device)
        count = min(math.ceil(share / self.config.max_removed), len(order))
        parts = pairs[:, order].tensor_split(count, dim=1)
        scores = [self._score(h, graph.without_edges(part), part) for part in parts]
        return torch.cat(scores)[order.argsort()]

    def _score(self, h: Tensor, graph: Graph, pairs: Tensor) -> Tensor:
        for _ in range(self.config.layers):
            h = ops.aggregate(h, graph.adjacency(self_loops=True, norm="symmetric"))
        ends = self.from_ends(h.index_select(0, pairs[0]) * h.index_select(0, pairs[1]))
        shared = self.from_shared(ops.aggregate(h, shared_neighbours(graph, pairs)))
        return self.output(ends + shared).squeeze(1)
