from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, DropoutRate, Graph


class GGNN(Baseline):
    r"""The gated graph neural network of Li et al. (2016).

    :math:`m_v = W \sum_{u \in N(v)} h_u + b` and :math:`h'_v = \mathrm{GRU}(m_v, h_v)`, with the
    same weights at every step. The first state is a linear map of the features, where the paper
    pads them with zeros, so that the state can be narrower than they are.

    It has one type and direction of edge, and a linear classifier. It is tested against PyG's
    ``GatedGraphConv`` with tied weights.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    capturable = True

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(16, 32, 64, 128)] = 32
        """Channels of a node's state."""
        steps: Annotated[PositiveInt, Choice(1, 2, 4, 8)] = 2
        """Rounds of message passing."""
        aggregation: Annotated[Literal["sum", "mean"], Choice("sum", "mean")] = "sum"
        """How a node combines its messages."""
        dropout: DropoutRate = 0.5
        """Dropout on the features and on the last state."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.steps, self.dropout = config.steps, config.dropout
        self.averages = config.aggregation == "mean"
        self.encoder = ops.Linear(context.graph.num_features, config.width)
        self.message = ops.Linear(config.width, config.width)
        self.update = ops.GRUCell(config.width, config.width)
        self.output = ops.Linear(config.width, context.num_classes)

    def forward(self, graph: Graph) -> Tensor:
        adjacency = graph.adjacency(norm="mean" if self.averages else None)
        h = self.encoder(ops.dropout(graph.features, self.dropout, self.training))
        for _ in range(self.steps):
            h = self.update(self.message(self.gather(h, adjacency, graph)), h)
        return self.output(ops.dropout(h, self.dropout, self.training))

    def gather(self, h: Tensor, adjacency: ops.SparseMatrix, graph: Graph) -> Tensor:
        """What each node receives from its neighbours, before the linear map."""
        return ops.aggregate(h, adjacency)
