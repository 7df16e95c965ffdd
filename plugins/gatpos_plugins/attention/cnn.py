import torch
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Config, Graph, LayerContext


class CNNAttention(AttentionLayer):
    r"""GAT with positions in every layer's scores, and never in its messages.

    Ma (2020), eq. 3.9:

    .. math::
        \alpha_{vu} = \mathrm{softmax}_{u \in N(v) \cup \{v\}}\,
            \mathrm{LeakyReLU}(a^\top [W h_v + U p_v \| W h_u + U p_u]),
        \qquad h'_v = \sum_u \alpha_{vu} W h_u

    Edge features add :math:`b^\top e_{vu}` inside the LeakyReLU, and :math:`V e_{vu}` to the
    message.

    The name is from the thesis's GAT-POS-CNN. It is no convolutional network: ``cnn+none`` is a
    GAT with residuals. It cannot learn where all nodes have the same features, since a weighted
    mean of equal messages is the same under any weights.

    It is tested against PyG's ``GATConv`` with ``edge_dim``, which has no edge term in its
    messages.
    """

    capturable = True
    deferred_input = True
    sparse_input = True

    def __init__(self, config: Config, context: LayerContext) -> None:
        super().__init__(config, context)
        self.heads, self.dropout = context.heads, context.attention_dropout
        width = context.heads * context.out_channels
        self.content = ops.Linear(context.in_channels, width, bias=False)
        self.vectors = ops.glorot(2, context.heads, context.out_channels)
        self.position = ops.glorot(context.position_channels, width)
        self.edges = ops.EdgeTerms(
            context.graph.num_edge_features,
            edge_scores=(context.heads,),
            edge_values=(context.heads, context.out_channels),
        )

    def forward(self, h: Tensor | ops.SparseMatrix, positions: Tensor, graph: Graph) -> Tensor:
        return ops.additive_attention(
            self.content(h).unflatten(1, (self.heads, -1)),
            graph.adjacency(self_loops=True),
            vectors=self.vectors,
            scores=self._position_scores(positions) if positions.numel() else None,
            dropout=self.dropout,
            training=self.training,
            **self.edges(graph.edge_features(self_loops=True)),
        )

    def _position_scores(self, positions: Tensor) -> Tensor:
        # Scores need only (U^T a) . p, which is far narrower than U p.
        by_head = self.position.unflatten(1, (1, self.heads, -1))
        folded = torch.sum(by_head * self.vectors, dim=-1).flatten(1)
        return ops.linear(positions, folded).unflatten(1, (2, self.heads))
