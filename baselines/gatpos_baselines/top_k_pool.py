from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from gatpos_baselines.node_dropping import NodeDropping
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class SumLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.own = ops.Linear(in_channels, out_channels)
        self.neighbours = ops.Linear(in_channels, out_channels, bias=False)

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        return self.own(h) + ops.aggregate(self.neighbours(h), graph.adjacency())


class Projection(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.direction = ops.glorot(width, 1)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        return ops.linear(h, self.direction / self.direction.norm())


class TopKPool(NodeDropping):
    r"""Top-k pooling (Gao and Ji 2019; Cangea et al. 2018): keeps the nodes that project highest.

    After a convolution :math:`h'_v = \mathrm{ReLU}(W h_v + U \sum_{u \in N(v)} h_u + b)`, the
    scores are :math:`y = H p / \|p\|`, ``[N, 1]``. Each graph keeps its best
    :math:`\lceil kn \rceil` nodes, with the vectors :math:`h_v \tanh y_v` and the edges among them.
    The settings are those of PyG's example for PROTEINS.

    It has Glorot's initialisation, and dropping nodes adds no edges. It is tested against PyG's
    ``TopKPooling``.

    Atoms with the same surroundings tie. The first is kept, and scores within 0.001% of a graph's
    largest count as equal. So the choice depends on the order of the nodes and not on rounding. On
    ``csl`` and ``exp``, a score above chance can come from that order.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 5e-4, "train.weight_decay": 0.0}

    class Config(NodeDropping.Config):
        ratio: Annotated[float, Field(gt=0, le=1), Choice(0.25, 0.5, 0.8)] = 0.8
        """The share of each graph's nodes that a pooling keeps."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context, SumLayer, Projection)
