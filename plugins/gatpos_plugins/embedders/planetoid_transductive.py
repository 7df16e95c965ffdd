import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import EmbedderContext, Graph
from gatpos_plugins.auxiliary import SkipGramEmbedder


class PlanetoidTransductive(SkipGramEmbedder):
    r"""A learned table of positions, followed by dense layers.

    Ma (2020), eq. 3.5, after Yang et al. (2016): :math:`p^t_v = \sigma(W^t p^{t-1}_v)` from a
    one-hot :math:`p^0_v`, with no activation after the last layer.

    It is trained with the skip-gram loss of eq. 3.8, as are ``planetoid-i`` and ``sage``. Unlike
    the thesis's, their layers have biases, and the loss is a mean over pairs. On a set of graphs,
    negatives come from the whole batch. A table that starts as small as Glorot's scores lower in
    validation.
    """

    capturable = True
    takes_subgraphs = True

    class Config(SkipGramEmbedder.Config):
        table_std: PositiveFloat = 1.0
        """Standard deviation of the table's initial values."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        width = config.width
        self.table = nn.Parameter(config.table_std * torch.randn(context.graph.num_nodes, width))
        self.layers = nn.ModuleList(
            ops.Linear(width, width) for _ in range(context.depth(config.layers) - 1)
        )

    def forward(self, graph: Graph) -> Tensor:
        positions = graph.select_rows(self.table)
        for layer in self.layers:
            positions = layer(ops.activate(positions, self.config.activation))
        return positions
