from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Config, Graph, LayerContext


class DotProductAttention(AttentionLayer):
    r"""Scaled dot-product attention over neighbours, with positions in the scores.

    Vaswani et al. (2017), eq. 1, restricted to the graph's edges, with positions added as
    Ma (2020) adds them in eq. 3.9:

    .. math::
        \alpha_{vu} = \mathrm{softmax}_{u \in N(v) \cup \{v\}}\,
            (W_q h_v + U_q p_v)^\top (W_k h_u + U_k p_u) / \sqrt C,
        \qquad h'_v = \sum_u \alpha_{vu} W h_u

    Edge features add one term, :math:`V e_{vu}`, to both key and message (Shi et al. 2021).

    It has no output projection, feed-forward block or layer normalisation of its own. It is tested
    against PyG's ``TransformerConv``.
    """

    capturable = True
    sparse_input = True

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.heads, self.dropout = context.heads, context.attention_dropout
        width = context.heads * context.out_channels
        self.query, self.key, self.value = (
            ops.glorot(context.in_channels, width) for _ in range(3)
        )
        self.query_position = ops.glorot(context.position_channels, width)
        self.key_position = ops.glorot(context.position_channels, width)
        shape = context.heads, context.out_channels
        self.edges = ops.EdgeTerms(context.graph.num_edge_features, edge_keys=shape)

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        queries, keys, values = (ops.linear(h, x) for x in (self.query, self.key, self.value))
        if positions.numel():
            queries += ops.linear(positions, self.query_position)
            keys += ops.linear(positions, self.key_position)
        queries, keys, values = (x.unflatten(1, (self.heads, -1)) for x in (queries, keys, values))
        edge_terms = self.edges(graph.edge_features(self_loops=True)).get("edge_keys")
        return ops.dot_product_attention(
            queries,
            keys,
            values,
            graph.adjacency(self_loops=True),
            edge_keys=edge_terms,
            edge_values=edge_terms,
            dropout=self.dropout,
            training=self.training,
        )
