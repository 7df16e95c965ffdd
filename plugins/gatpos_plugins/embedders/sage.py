from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import EmbedderContext, Graph
from gatpos_plugins.auxiliary import MeanSAGE, SkipGramEmbedder, proximity_loss


class SAGE(SkipGramEmbedder):
    r"""Positions computed from a neighbourhood's features by mean-GraphSAGE layers.

    Ma (2020), eq. 3.5, after Hamilton et al. (2017):
    :math:`p^t_v = \sigma(W^t [p^{t-1}_v \| \mathrm{mean}_{u \in N(v)} p^{t-1}_u])` from
    :math:`p^0_v = x_v`, with no activation after the last layer. The loss draws a node towards its
    neighbours or, as in Hamilton et al., towards the nodes of short random walks from it.

    Each edge then begins a walk of 1 to ``walk_steps`` steps, whose ends form a pair. A walk that
    returns to its start is replaced by the edge.
    """

    capturable = True
    takes_subgraphs = True

    class Config(SkipGramEmbedder.Config):
        walk_steps: PositiveInt = 1
        """A positive is up to this many random steps away. With 1, the positives are the edges."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.walk_steps = config.walk_steps
        self.first = MeanSAGE(context.graph.num_features, config.width)
        self.layers = nn.ModuleList(
            MeanSAGE(config.width, config.width) for _ in range(context.depth(config.layers) - 1)
        )

    def forward(self, graph: Graph) -> Tensor:
        positions = self.first(graph.features, graph)
        for layer in self.layers:
            positions = layer(ops.activate(positions, self.config.activation), graph)
        return positions

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        anchors, positives = graph.adjacency().pattern.rows, walk_ends(graph, self.walk_steps)
        return proximity_loss(output, anchors, positives, graph, self.config.negatives)


def walk_ends(graph: Graph, most_steps: int) -> Tensor:
    """For each edge, the end of a walk that begins with it and takes 1 to ``most_steps`` steps.

    A walk waits at a node without neighbours. One that ends at its start counts as its first step.
    """
    edges = graph.adjacency().pattern
    if most_steps == 1 or not graph.num_edges:
        return edges.columns
    ends = edges.columns
    further_steps = ops.random_integers(most_steps, graph.num_edges, graph.device)
    for step in range(most_steps - 1):
        degrees = edges.row_lengths[ends]
        ranks = (ops.random_integers(2**31, graph.num_edges, graph.device) * degrees) >> 31
        moves = (step < further_steps) & (degrees > 0)
        ends = edges.columns[(edges.indptr[ends] + ranks) * moves].where(moves, ends)
    return ends.where(ends != edges.rows, edges.columns)
