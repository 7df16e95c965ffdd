from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Config, Graph, LayerContext


class GATv2Attention(AttentionLayer):
    r"""GATv2's dynamic attention, with positions in the scores.

    Brody et al. (2022), eq. 7, with positions added as Ma (2020) adds them in eq. 3.9:

    .. math::
        \alpha_{vu} = \mathrm{softmax}_{u \in N(v) \cup \{v\}}\,
            a^\top \mathrm{LeakyReLU}(W_t h_v + U_t p_v + W_s h_u + U_s p_u),
        \qquad h'_v = \sum_u \alpha_{vu} W_s h_u

    Unlike GAT's, this score can depend on how two positions lie to each other. Edge features
    add :math:`V_k e_{vu}` inside the LeakyReLU, and :math:`V e_{vu}` to the message.

    The score has no biases, and source and target have separate weights. It is tested against PyG's
    ``GATv2Conv``, which has no edge term in its messages.
    """

    capturable = True
    sparse_input = True

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.heads, self.dropout = context.heads, context.attention_dropout
        width = context.heads * context.out_channels
        self.source, self.target = (ops.glorot(context.in_channels, width) for _ in range(2))
        self.source_position = ops.glorot(context.position_channels, width)
        self.target_position = ops.glorot(context.position_channels, width)
        shape = context.heads, context.out_channels
        self.vector = ops.glorot(*shape)
        self.edges = ops.EdgeTerms(
            context.graph.num_edge_features, edge_keys=shape, edge_values=shape
        )

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        values = ops.linear(h, self.source)
        keys, queries = values, ops.linear(h, self.target)
        if positions.numel():
            keys = ops.linear(positions, self.source_position).add_(keys)
            queries += ops.linear(positions, self.target_position)
        queries, keys, values = (x.unflatten(1, (self.heads, -1)) for x in (queries, keys, values))
        return ops.dynamic_attention(
            queries,
            keys,
            values,
            graph.adjacency(self_loops=True),
            vector=self.vector,
            dropout=self.dropout,
            training=self.training,
            **self.edges(graph.edge_features(self_loops=True)),
        )
