from collections.abc import Mapping
from math import ceil
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.within_graphs import outer_sums
from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, Graph, Quick, normalisation, pool


class Nodes:
    """The first level: the batch's own nodes and sparse edges, without padding."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.sizes = graph, graph.graph_sizes
        self.degrees = graph.adjacency().pattern.row_lengths.unsqueeze(1).float()
        self.squared_norms = pool(self.degrees, graph).flatten()

    def propagate(self, h: Tensor) -> Tensor:
        return ops.aggregate(h, self.graph.adjacency())

    def outer_sums(self, left: Tensor, right: Tensor) -> Tensor:
        return outer_sums(left, right, self.graph)

    def mean(self, h: Tensor) -> Tensor:
        return pool(h, self.graph, "mean")

    def max(self, h: Tensor) -> Tensor:
        return pool(h, self.graph, "max")


class Clusters:
    """A later level: ``K`` clusters in each graph, with an adjacency ``[num_graphs, K, K]``."""

    def __init__(self, adjacency: Tensor) -> None:
        self.adjacency, self.sizes = adjacency, adjacency.size(1)
        self.degrees = adjacency.sum(2).view(-1, 1)
        self.squared_norms = adjacency.square().sum((1, 2))

    def propagate(self, h: Tensor) -> Tensor:
        return (self.adjacency @ self._by_graph(h)).flatten(0, 1)

    def outer_sums(self, left: Tensor, right: Tensor) -> Tensor:
        return self._by_graph(left).mT @ self._by_graph(right)

    def mean(self, h: Tensor) -> Tensor:
        return self._by_graph(h).mean(1)

    def max(self, h: Tensor) -> Tensor:
        return self._by_graph(h).amax(1)

    def _by_graph(self, h: Tensor) -> Tensor:
        return h.unflatten(0, (-1, self.sizes))


Level = Nodes | Clusters


def coarsen(h: Tensor, logits: Tensor, level: Level) -> tuple[Tensor, Clusters, Tensor, Tensor]:
    """The clusters' vectors and adjacency, and each graph's link loss and entropy."""
    shares, clusters = logits.softmax(1), logits.size(1)
    products = level.outer_sums(shares, torch.cat([h, level.propagate(shares), shares], dim=1))
    vectors, adjacency, overlaps = products.split([h.size(1), clusters, clusters], dim=2)
    # |A - S S'|^2 = |A|^2 - 2 trace(S' A S) + |S' S|^2, which needs nothing of size N by N.
    traces = adjacency.diagonal(dim1=1, dim2=2).sum(1)
    squared_errors = level.squared_norms - 2 * traces + overlaps.square().sum((1, 2))
    link_loss = squared_errors.clamp(min=1e-12).sqrt() / level.sizes**2
    entropy = level.mean(-(shares * logits.log_softmax(1)).sum(1, keepdim=True)).flatten()
    return vectors.flatten(0, 1), Clusters(adjacency), link_loss, entropy


class SAGELayer(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.own = ops.Linear(in_channels, width)
        self.neighbours = ops.Linear(in_channels, width, bias=False)
        self.norm = normalisation("batch", width)

    def forward(self, h: Tensor | ops.SparseMatrix, level: Level) -> Tensor:
        means = level.propagate(self.neighbours(h)) / level.degrees.clamp(min=1)
        return self.norm(ops.activate(means, "relu", residual=self.own(h)))


class SAGE(nn.ModuleList):
    """Gives the outputs of all its layers, side by side."""

    def __init__(self, in_channels: int, width: int, layers: int) -> None:
        super().__init__(SAGELayer(n, width) for n in [in_channels] + [width] * (layers - 1))

    def forward(self, h: Tensor | ops.SparseMatrix, level: Level) -> Tensor:
        return torch.cat([h := layer(h, level) for layer in self], dim=1)


class DiffPool(Baseline):
    r"""DiffPool, of Ying et al. (2018): it learns to merge the nodes of each graph into clusters.

    At each level, one GraphSAGE gives vectors :math:`Z` and another gives the shares :math:`S`,
    ``[nodes, clusters]``, whose rows sum to 1. The next level has the features :math:`S^\top Z`
    and the adjacency :math:`S^\top A S`. The maxima of each level's :math:`Z` are joined and
    mapped to ``[num_graphs, num_classes]``.

    The auxiliary loss of a graph of :math:`n` nodes is :math:`\|A - S S^\top\|_F / n^2` plus the
    mean entropy of the rows of :math:`S`, summed over the levels. A batch has its graphs' mean.

    Each graph has the losses that PyG's ``dense_diff_pool`` gives it alone; PyG's own shrink when a
    batch is padded. The layers are mean-SAGE with batch normalisation over real nodes, without
    scaling to unit length. No graph is left out for its size, and edge features are not used.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 1e-3}

    equivariant = True

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(32, 64, 128), Quick(16)] = 64
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(2, 3)] = 3
        """Layers of each GraphSAGE."""
        poolings: Annotated[PositiveInt, Choice(1, 2)] = 1
        """How many times the graph is coarsened."""
        ratio: Annotated[float, Field(gt=0, le=1), Choice(0.1, 0.25)] = 0.1
        """Clusters, as a share of the largest training graph and then of the level before."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        joined = config.layers * config.width
        inputs = [context.graph.num_features] + [joined] * config.poolings
        self.embedders = nn.ModuleList(SAGE(n, config.width, config.layers) for n in inputs)
        self.assigners = nn.ModuleList(SAGE(n, config.width, config.layers) for n in inputs[:-1])
        self.to_clusters, size = nn.ModuleList(), int(context.graph.graph_sizes.max())
        for _ in range(config.poolings):
            size = max(2, ceil(round(config.ratio * size, 6)))
            self.to_clusters.append(ops.Linear(joined, size))
        self.output = ops.Linear(len(inputs) * joined, context.num_classes)
        self._losses: list[Tensor] = []

    def forward(self, graph: Graph, graphs: Tensor) -> Tensor:
        level: Level = Nodes(graph)
        h, readouts, self._losses = graph.features, [], []
        stages = zip(self.embedders, self.assigners, self.to_clusters, strict=False)
        for embedder, assigner, to_clusters in stages:
            vectors = embedder(h, level)
            readouts.append(level.max(vectors))
            h, level, link_loss, entropy = coarsen(vectors, to_clusters(assigner(h, level)), level)
            self._losses.append((link_loss + entropy).mean())
        readouts.append(level.max(self.embedders[-1](h, level)))
        return self.output(torch.cat(readouts, dim=1)).relu()

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        """That of the last ``forward``, whose assignments the output does not hold."""
        losses, self._losses = self._losses, []
        return torch.stack(losses).sum()
