from typing import Annotated

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Choice, Graph, LayerContext
from gatpos_plugins.attention.node_scores import CNNWithNodeScores, head_products


class CRFAttention(CNNWithNodeScores):
    r"""Structured attention, in which a node's neighbours sway each other's weights.

    A direction of Ma (2020), section 5.2. For each node :math:`v` and head, a conditional random
    field has a hub :math:`s = \pm 1`, and a gate :math:`z_u \in \{0, 1\}` for each
    :math:`u \in N(v) \cup \{v\}`. With :math:`e_{vu}` the score of ``cnn``:

    .. math::
        P(s, z) \propto \exp\big(s \theta_v / 2 + \textstyle\sum_u z_u (e_{vu} + s J_{vu})\big),
        \qquad \theta_v = w^\top W h_v + b,
        \qquad J_{vu} = \gamma \tanh(b_0^\top W h_u + b_1^\top W h_v)

        \alpha_{vu} = \mathrm{softmax}_u\, \mathrm{logit}\, P(z_u = 1),
        \qquad h'_v = \sum_u \alpha_{vu} W h_u

    Belief propagation on this star is exact, and linear in the edges. At :math:`J = 0` the layer
    is ``cnn``, and edge features reach its scores and messages as they do there.

    The thesis gives no equations, so these are ours, after Kim et al. (2017). A star has no edges
    between neighbours, so without positions the layer is still bounded by the 1-WL test. The hub's
    bias starts at 1, because an undecided hub gives the couplings almost no gradient. To see what
    the coupled gates add, compare ``crf+none`` with ``cnn+none``. It is tested against the
    enumeration of all states.
    """

    capturable = True

    class Config(AttentionLayer.Config):
        max_coupling: Annotated[NonNegativeFloat, Choice(0.5, 1.0, 2.0, 4.0)] = 1.0
        """The most by which the hub can move a neighbour's logit (gamma)."""

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.max_coupling = config.max_coupling
        self.coupling_vectors = ops.glorot(2, context.heads, context.out_channels)
        self.field_vector = ops.glorot(1, context.heads, context.out_channels)
        # An undecided hub gives J no gradient, and small features alone would leave it undecided.
        self.field_bias = nn.Parameter(torch.ones(context.heads))

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        values = self.content(h).unflatten(1, (self.heads, -1))
        adjacency = graph.adjacency(self_loops=True)
        edge_terms = self.edges(graph.edge_features(self_loops=True))
        logits = ops.star_logits(
            self.node_scores(values, positions),
            head_products(values, self.coupling_vectors),
            head_products(values, self.field_vector).squeeze(1) + self.field_bias,
            adjacency,
            edge_scores=edge_terms.get("edge_scores"),
            max_coupling=self.max_coupling,
        )
        weights = ops.dropout(self.weights_of(logits, adjacency), self.dropout, self.training)
        edge_values = edge_terms.get("edge_values")
        return ops.aggregate_heads(values, adjacency, weights, edge_values=edge_values)

    def weights_of(self, logits: Tensor, adjacency: ops.SparseMatrix) -> Tensor:
        return ops.edge_softmax(logits, adjacency)


class CRFFilter(CRFAttention):
    r"""The field of ``crf`` as a filter: each neighbour counts by the chance that its gate is open.

    Ma (2020), section 5.2. Nothing is normalised, so the output grows with the degree:

    .. math::
        h'_v = \sum_{u \in N(v) \cup \{v\}} P(z_u = 1)\, W h_u
    """

    capturable = True

    def weights_of(self, logits: Tensor, adjacency: ops.SparseMatrix) -> Tensor:
        return logits.sigmoid()
