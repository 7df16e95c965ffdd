import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Graph, LayerContext

MAX_LOGIT = 5.0


class GRITAttention(AttentionLayer):
    r"""GRIT's attention, in which a state on each pair of nodes gates the scores and is updated.

    Ma et al. (2023). For each head, with :math:`\rho` the signed square root:

    .. math::
        \hat e_{vu} = \mathrm{ReLU}(\rho((W_q h_v + W_k h_u) \odot W_w e_{vu}) + W_b e_{vu}),
        \qquad \alpha_{vu} = \mathrm{softmax}_u\, a^\top \hat e_{vu},
        \qquad y_v = \sum_u \alpha_{vu} (W h_u + \hat e_{vu})

    The heads are then joined and scaled by degree:
    :math:`h'_v = W_o ((\theta_1 + \theta_2 \log(1 + d_v)) \odot y_v)`. The first states are a
    linear map of the edge features, and the next layer's are
    :math:`\mathrm{BatchNorm}(e_{vu} + W_e \hat e_{vu})`.

    On sets of graphs, its preset is the paper's network: ``stack.neighbourhood=all``, with identity
    residuals and a feed-forward block. On one large graph, :math:`u` is a neighbour or :math:`v`.

    The paper adds a node's position to its features once, and its residual carries the sum. So the
    first layer joins :math:`p_v` to :math:`h_v`, and adds a projection of it to :math:`h'_v`.

    Cross it with ``rrwp``. It stores several vectors for each pair, so it needs more memory than
    the other layers. Departures from the paper:

    - A pair's state enters the message without a matrix of its own, since the output projection
      comes next and does that job.
    - The signed root is smoothed to x / sqrt(abs(x) + 0.01), and logits are clamped to ±5 as in the
      authors' code.
    - The gate's bias starts at 1, and the degree scaler as the identity.
    """

    capturable = True
    sparse_input = True

    class Config(AttentionLayer.Config):
        update_edges: bool = True
        """Pass a state on each pair from layer to layer. Otherwise each reads the edge features."""

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.heads, self.dropout = context.heads, context.attention_dropout
        width, edge_channels = context.heads * context.out_channels, context.graph.num_edge_features
        self.query = ops.Linear(context.in_channels, width)
        self.key, self.value = (
            ops.Linear(context.in_channels, width, bias=False) for _ in range(2)
        )
        self.edge_input: nn.Module = nn.Identity()
        if config.update_edges and context.layer == 0:
            self.edge_input, edge_channels = ops.Linear(edge_channels, width), width
        self.gate, self.shift = (ops.Linear(edge_channels, width) for _ in range(2))
        # An edge without features would otherwise start with a closed gate, and never open it.
        self.gate.bias = nn.Parameter(torch.ones(width))
        self.vector = ops.glorot(context.heads, context.out_channels)
        self.by_degree = nn.Parameter(torch.stack([torch.ones(width), torch.zeros(width)]))
        self.output = ops.Linear(width, width, bias=False)
        channels = context.position_channels if context.layer == 0 else 0
        self.position = ops.glorot(4, channels, width) if channels else None
        """From a node's position to its query, key, value and output."""
        if config.update_edges and context.layer < context.depth - 1:
            self.out_edge_channels = edge_channels
            self.edge_output = ops.Linear(width, edge_channels, bias=False)
            self.edge_norm = nn.BatchNorm1d(edge_channels)

    def forward(
        self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph
    ) -> Tensor | tuple[Tensor, Tensor]:
        adjacency = graph.adjacency(self_loops=True)
        features = graph.edge_features(self_loops=True)
        queries, keys, values, carried = self.query(h), self.key(h), self.value(h), 0
        if self.position is not None:
            *terms, carried = positions @ self.position
            queries, keys, values = map(torch.add, (queries, keys, values), terms)

        gates, shifts = (self._from_edges(features, each) for each in (self.gate, self.shift))
        states = ops.pair_states(queries, keys, gates, shifts, adjacency)
        # One product with a block for each head is faster than a product and a sum.
        by_head = torch.eye(self.heads, device=graph.device).unsqueeze(1) * self.vector.unsqueeze(2)
        logits = ops.linear(states, by_head.flatten(0, 1)).clamp(-MAX_LOGIT, MAX_LOGIT)
        weights = ops.dropout(ops.edge_softmax(logits, adjacency), self.dropout, self.training)
        sums = ops.aggregate_heads(
            self._by_head(values), adjacency, weights, edge_values=self._by_head(states)
        )

        log_degrees = (1 + graph.degrees).log().unsqueeze(1)
        scaled = sums.flatten(1) * (self.by_degree[0] + self.by_degree[1] * log_degrees)
        heads = self._by_head(self.output(scaled) + carried)
        if not self.out_edge_channels:
            return heads
        update = self.edge_output(states)
        return heads, ops.normalise(update, self.edge_norm, residual=self.edge_input(features))

    def _from_edges(self, features: Tensor, layer: ops.Linear) -> Tensor:
        """``layer(edge_input(features))``. Edges have few features, so the two maps are joined."""
        first = self.edge_input
        if not isinstance(first, ops.Linear):
            return layer(features)
        return ops.linear(features, first.weight @ layer.weight, layer(first.bias))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.heads, -1))
