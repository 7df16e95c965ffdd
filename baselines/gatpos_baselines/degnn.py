from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.memory import MemoryLimit
from gatpos_baselines.pair_subgraphs import pair_subgraphs
from gatpos_baselines.subgraphs import (
    enclosing_subgraphs,
    landing_probabilities,
    mean_weights,
    rings,
)
from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, DropoutRate, Graph, Quick


class DEGNN(Baseline):
    r"""The GNN with distance encoding of Li et al. (2020), run on each target's own subgraph.

    Eq. 2.44 and 2.45 of Ma (2020). For the target :math:`t`, node :math:`v` starts from a linear
    map of :math:`[x_v \| \zeta(v | t)]`, where :math:`\zeta` is the one-hot distance from
    :math:`t`, or the probabilities that walks from :math:`t` land on :math:`v`. A layer is
    :math:`h'_v = \mathrm{ReLU}(W [h_v \| \mathrm{mean}_{u \in N(v)} h_u] + b)`, and the target's
    last state is classified. Subgraphs are cut to ``max_nodes``, the same way in every trial.

    On links the target is a pair :math:`(s, t)`, and its subgraph never has the edge between them.
    :math:`\zeta` is the mean of the two ends' encodings, and an MLP on
    :math:`[h_s + h_t \| |h_s - h_t|]` gives the logit. So ``nodes``, ``[n]``, give
    ``[n, num_classes]``, and ``pairs``, ``[2, n]``, give ``[n]``.

    Departures from the authors' code:

    - Subgraphs keep the nearest nodes, and on links the shared neighbours first. On dense graphs
      most then hold first neighbours only, so shortest paths say little.
    - The authors have ``TAGConv``, layer normalisation, an MLP head and a subgraph one hop wider.
    - Their readout of a pair adds the maximum, which is a linear function of the two terms here.
    """

    # Each query has a subgraph, so the large batches that links otherwise take would not fit.
    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.batch_size": 256}

    equivariant = False  # Which nodes a full subgraph leaves out depends on their numbers.

    class Config(MemoryLimit):
        encoding: Annotated[Literal["spd", "landing"], Choice("spd", "landing")] = "spd"
        """Shortest-path distance, or landing probabilities."""
        max_distance: PositiveInt = 3
        """The distance at which the one-hot code is capped, or the steps of the longest walk."""
        hops: Annotated[PositiveInt, Choice(1, 2, 3)] = 2
        """The radius of a subgraph."""
        max_nodes: Annotated[int, Field(ge=2), Choice(16, 32, 64, 128), Quick(16)] = 32
        """The most nodes in a subgraph."""
        width: Annotated[PositiveInt, Choice(32, 64, 128)] = 32
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(1, 2, 3)] = 2
        """Rounds of aggregation."""
        dropout: DropoutRate = 0.5
        """Dropout on the features and on each layer's output."""

    members: Tensor
    links: Tensor

    def __init__(self, config: Config, context: Context, aggregations: int = 1) -> None:
        super().__init__(config, context)
        self.encoding, self.max_distance = config.encoding, config.max_distance
        self.dropout, width = config.dropout, config.width
        self.hops, self.max_nodes = config.hops, config.max_nodes
        self.num_targets = 2 if context.queries == "pairs" else 1
        if self.num_targets == 1:
            members, links = enclosing_subgraphs(context.graph, self.hops, self.max_nodes)
            self.register_buffer("members", members, persistent=False)
            self.register_buffer("links", links, persistent=False)
        self.from_features = ops.Linear(context.graph.num_features, width)
        self.from_distances = ops.Linear(config.max_distance + 1, width, bias=False)
        self.layers = nn.ModuleList(
            ops.Linear((1 + aggregations) * width, width) for _ in range(config.layers)
        )
        self.output = (
            ops.Linear(width, context.num_classes)
            if self.num_targets == 1
            else nn.Sequential(ops.Linear(2 * width, width), nn.ReLU(), ops.Linear(width, 1))
        )

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # A byte for each pair of slots and eight for each slot, copied on the way to the cache.
        size = graph.num_nodes * config.max_nodes * (config.max_nodes + 8)
        return config.reason_to_decline("its subgraphs", 4 * size)

    def forward(
        self, graph: Graph, nodes: Tensor | None = None, pairs: Tensor | None = None
    ) -> Tensor:
        if pairs is None:
            return self.output(self._targets(graph, self.members[nodes], self.links[nodes])[:, 0])
        subgraphs = pair_subgraphs(graph, pairs, self.hops, self.max_nodes)
        one, other = self._targets(graph, *subgraphs).unbind(1)
        return self.output(torch.cat([one + other, (one - other).abs()], dim=1)).squeeze(1)

    def _targets(self, graph: Graph, members: Tensor, links: Tensor) -> Tensor:
        """The last states of each subgraph's targets, ``[B, num_targets, width]``."""
        links = links.float()
        projected = self.from_features(ops.dropout(graph.features, self.dropout, self.training))
        h = projected.index_select(0, members.flatten()).unflatten(0, members.shape)
        h = h + self.from_distances(self.encode(links))
        aggregations = self.aggregations(links)
        for layer in self.layers:
            # Of the last layer's states, only the targets' are used.
            slots = slice(self.num_targets) if layer is self.layers[-1] else slice(None)
            joined = torch.cat([h[:, slots], *(a[:, slots] @ h for a in aggregations)], dim=2)
            h = ops.dropout(layer(joined).relu(), self.dropout, self.training)
        return h

    def encode(self, links: Tensor) -> Tensor:
        """Each slot's distance encoding from the targets, ``[B, size, max_distance + 1]``."""
        if self.encoding == "landing":
            codes = landing_probabilities(links, self.max_distance, self.num_targets)
        else:
            nearer = rings(links, self.max_distance - 1, self.num_targets)
            codes = [*nearer, 1 - torch.stack(nearer).sum(0)]
        return torch.stack(codes, dim=1).mean(2).mT

    def aggregations(self, links: Tensor) -> list[Tensor]:
        """The weights, ``[B, size, size]``, of each sum that a layer takes."""
        return [mean_weights(links)]
