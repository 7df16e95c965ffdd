from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Config, Graph, Refiner, RefinerContext
from gatpos_plugins.attention.cnn import CNNAttention
from gatpos_plugins.auxiliary import MeanSAGE


class SAGERefiner(Refiner):
    """One more layer of the auxiliary model (eq. 3.5), trained by the supervised loss only."""

    embedder_layers_replaced = 1

    def __init__(self, config: Config, context: RefinerContext) -> None:
        super().__init__(config, context)
        self.layer = MeanSAGE(context.position_channels, context.position_channels)

    def forward(self, positions: Tensor, graph: Graph) -> Tensor:
        return self.layer(ops.activate(positions, "relu"), graph)


class CGAttention(CNNAttention):
    """As cnn, with positions updated between layers by a mean-GraphSAGE layer.

    Ma (2020), eq. 3.10 and 3.11. The positions' receptive field grows with the features'.

    The labels alone train that layer, even under ``train.frozen``. It takes the place of the
    embedder's second layer. Eq. 3.10 has a mistake in its indices, so this follows the thesis's
    text.
    """

    capturable = True
    deferred_input = True
    takes_subgraphs = True
    refiner = SAGERefiner
    without_positions = "cnn"
