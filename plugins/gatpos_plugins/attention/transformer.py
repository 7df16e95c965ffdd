from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Config, Graph, LayerContext


class TransformerAttention(AttentionLayer):
    r"""GAT with positions joined to the features before the first layer.

    Ma (2020), eq. 3.6. With :math:`\tilde h = [h \| p]` in the first layer and :math:`h` after:

    .. math::
        \alpha_{vu} = \mathrm{softmax}_{u \in N(v) \cup \{v\}}\,
            \mathrm{LeakyReLU}(a^\top [W \tilde h_v \| W \tilde h_u]),
        \qquad h'_v = \sum_u \alpha_{vu} W \tilde h_u

    The harness's residual carries :math:`h` alone, as it does for every layer. Edge features
    enter as they do in ``cnn``.

    Despite the name, which is the thesis's, a node attends only to its neighbours, unless
    ``stack.neighbourhood=all``.
    """

    capturable = True
    sparse_input = True
    without_positions = "cnn"

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.heads, self.dropout = context.heads, context.attention_dropout
        self.position_channels = context.position_channels if context.layer == 0 else 0
        width = context.heads * context.out_channels
        self.weight = ops.glorot(context.in_channels + self.position_channels, width)
        self.vectors = ops.glorot(2, context.heads, context.out_channels)
        self.edges = ops.EdgeTerms(
            context.graph.num_edge_features,
            edge_scores=(context.heads,),
            edge_values=(context.heads, context.out_channels),
        )

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        if self.position_channels:
            # W [h || p] in two parts, so that h stays sparse.
            for_h, for_positions = self.weight.split([h.shape[1], self.position_channels])
            values = ops.linear(h, for_h).addmm_(positions, for_positions)
        else:
            values = ops.linear(h, self.weight)
        return ops.additive_attention(
            values.unflatten(1, (self.heads, -1)),
            graph.adjacency(self_loops=True),
            vectors=self.vectors,
            dropout=self.dropout,
            training=self.training,
            **self.edges(graph.edge_features(self_loops=True)),
        )
