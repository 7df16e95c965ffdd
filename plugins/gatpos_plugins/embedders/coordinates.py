from torch import Tensor

from gatpos_bench.components import Embedder, EmbedderContext, Graph


class Coordinates(Embedder):
    """The positions that the dataset supplies, such as a node's row and column in a grid.

    Ma (2020), section 5.2, asks how learned positions compare with the fixed encodings that
    sequences, grids and trees have. These are handed on unchanged, ``[N, k]``.

    It declines a dataset without coordinates.
    """

    capturable = True
    equivariant = True

    def __init__(self, config: Embedder.Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.out_channels = context.graph.coordinates.size(1)

    @classmethod
    def declines_graph(cls, config: Embedder.Config, graph: Graph) -> str | None:
        return None if graph.coordinates.size(1) else "its dataset supplies no coordinates"

    def forward(self, graph: Graph) -> Tensor:
        return graph.coordinates
