from functools import cached_property, partial
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Choice, Graph, LayerContext
from gatpos_plugins.attention.node_scores import CNNWithNodeScores
from gatpos_plugins.nearest import NearestLists

MAX_PAIRS = 10**10
"""Those of one graph with 100,000 nodes. A search compares every pair."""


class _Extension:
    """The matrices that a graph and its lists give to attend over."""

    def __init__(self, graph: Graph, lists: Tensor) -> None:
        self.graph, self.lists = graph, lists
        self.listed = ops.SparseMatrix.from_coordinates(lists[1], lists[0], (graph.num_nodes,) * 2)

    @cached_property
    def joined(self) -> tuple[ops.SparseMatrix, Tensor]:
        """The graph's entries and then the listed ones in one matrix, and the order of its entries.

        It has each node twice, and the second copy sends along the listed entries.
        """
        size, own = self.graph.num_nodes, self.graph.adjacency(self_loops=True).pattern
        rows = torch.cat([own.rows, self.lists[1]])
        columns = torch.cat([own.columns, self.lists[0] + size])
        pattern, order = ops.SparsePattern.from_coordinates(rows, columns, (2 * size, 2 * size))
        return ops.SparseMatrix(pattern, torch.ones(len(order), device=order.device)), order


class ExtendedAttention(CNNWithNodeScores):
    r"""``cnn`` in which each node also attends to its nearest non-neighbours by position.

    A direction of Ma (2020), section 3.4.1, after Pei et al. (2020). :math:`F(v)` holds the
    :math:`k` non-neighbours whose positions have the highest cosine with :math:`p_v`. With
    :math:`e_{vu}` the score of ``cnn``, and a learned :math:`\beta` for each head, the joint
    normalisation is

    .. math::
        \alpha_{vu} = \mathrm{softmax}_{u \in N(v) \cup \{v\} \cup F(v)}
            (e_{vu} + \beta\, [u \in F(v)]),
        \qquad h'_v = \sum_u \alpha_{vu} W h_u

    The separate one takes a softmax over :math:`F(v)` and another over the rest, and gives the
    first the share :math:`\sigma(\beta)`. A pair from :math:`F(v)` has no edge features.

    The thesis gives no equations, so these are ours. Its control is ``extended+random``, since a
    comparison with ``cnn`` would mix two effects: attending to more nodes, and choosing them by
    position. Judge it on the filtered Chameleon and Squirrel, since on the originals a node's
    nearest nodes are its duplicates.

    - No gradient passes through the search. Its lists are restored with the best epoch and saved.
      Fixed positions are searched once, a new graph gets its own lists, and a batch is searched
      within each graph.
    - Ties are broken by a fixed scrambling of the nodes' numbers. Under ``degree`` or ``rwse``, the
      output therefore depends on the order of the nodes.
    - The search compares all pairs, so a graph of over 100,000 nodes is declined.
    """

    sparse_input = True
    without_positions = "cnn"
    control_embedder = "random"  # Any positions give it more nodes to attend to.
    equivariant = False  # Nodes that are equally near are told apart by their numbers.

    class Config(AttentionLayer.Config):
        neighbours: Annotated[NonNegativeInt, Choice(2, 5, 10)] = 5
        """Non-neighbours that each node attends to (k)."""
        normalisation: Annotated[Literal["joint", "separate"], Choice("joint", "separate")] = (
            "joint"
        )
        """One softmax over both kinds of neighbour, or one for each and a learned mixture."""
        refresh: PositiveInt = 25
        """Training steps between two searches, where the positions change."""

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.is_joint, self.nearest = config.normalisation == "joint", None
        self._extension: _Extension | None = None
        if config.neighbours and context.position_channels:
            self.nearest = NearestLists(context.graph, config.neighbours, config.refresh)
            self.preference = nn.Parameter(torch.zeros(context.heads))

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        pairs = int(graph.graph_sizes.square().sum())
        if config.neighbours and pairs > MAX_PAIRS:
            return f"its search would compare {pairs:.1e} pairs, of at most {MAX_PAIRS:.0e}"
        return None

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        if self.nearest is None:
            return super().forward(h, positions, graph)
        near, far, gate = self._parts(h, positions, graph)
        return near.lerp(far, gate.unsqueeze(2))

    def attention_weights(
        self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph
    ) -> tuple[Tensor, Tensor]:
        if self.nearest is None:
            return super().attention_weights(h, positions, graph)
        with ops.recorded_attention() as found:
            *_, gate = self._parts(h, positions, graph)
        (near, of_near), *_, (far, of_far) = found
        weights = of_near * (1 - gate)[near[1]], of_far * gate[far[1]]
        return torch.cat([near, far], dim=1), torch.cat(weights)

    def _parts(
        self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The means over the neighbours and over the listed nodes, and the share of the latter."""
        assert self.nearest is not None
        values = self.content(h).unflatten(1, (self.heads, -1))
        scores = self.node_scores(values, positions)
        extension = self._extend(graph, self.nearest(positions, graph))
        edge_terms = self.edges(graph.edge_features(self_loops=True))
        attend = partial(
            ops.additive_attention, scores=scores, dropout=self.dropout, training=self.training
        )
        near = attend(values, graph.adjacency(self_loops=True), **edge_terms)
        if self.is_joint:
            share = _share_of_softmax(scores, edge_terms.get("edge_scores"), extension)
        else:
            share = (extension.listed.pattern.row_lengths > 0).unsqueeze(1) / 2
        # The gate is sigmoid(beta + logit(share)), in a form that allows a share of 0.
        preferred = share * self.preference.exp()
        gate = preferred / (preferred + (1 - share))
        return near, attend(values, extension.listed), gate

    def _extend(self, graph: Graph, lists: Tensor) -> _Extension:
        last = self._extension
        if last is None or last.graph is not graph or last.lists is not lists:
            self._extension = last = _Extension(graph, lists)
        return last


def _share_of_softmax(scores: Tensor, edge_scores: Tensor | None, extension: _Extension) -> Tensor:
    """What one softmax over both kinds of neighbour gives to the listed ones, ``[N, heads]``."""
    (size, _, heads), (matrix, order) = scores.shape, extension.joined
    if edge_scores is not None:
        edge_scores = F.pad(edge_scores, (0, 0, 0, extension.lists.size(1))).index_select(0, order)
    is_copy = F.pad(scores.new_ones(size, heads, 1), (0, 0, 0, 0, size, 0))
    twice = scores.repeat(2, 1, 1)
    shares = ops.additive_attention(is_copy, matrix, scores=twice, edge_scores=edge_scores)
    return shares[:size, :, 0]
