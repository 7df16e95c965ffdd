from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor

from gatpos_baselines.gcn import GCNLayer
from gatpos_baselines.layered import PlainLayers
from gatpos_baselines.stochastic_gcn import StochasticGCN
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class Hop(NamedTuple):
    """What a layer's ``receivers`` read of the layer below. Each sender has a column."""

    receivers: Tensor
    senders: Tensor
    for_means: ops.SparseMatrix
    """Its weights keep the mean of the sum over all neighbours."""
    for_noise: ops.SparseMatrix
    """Its weights keep the variance of that sum."""


def sample_hop(graph: Graph, receivers: Tensor, count: int) -> Hop:
    """Each receiver reads itself and ``count`` of its neighbours."""
    drawn = ops.sample_neighbours(receivers, graph.adjacency(), count)
    own = torch.arange(len(receivers), device=graph.device)
    rows = torch.cat([own, drawn.pattern.rows])
    sources = torch.cat([receivers, drawn.pattern.columns])
    factors = torch.cat([drawn.values.new_ones(len(own)), drawn.values])
    degrees = graph.adjacency(self_loops=True).pattern.row_lengths
    weights = (degrees[receivers[rows]] * degrees[sources]).rsqrt()
    senders, columns = sources.unique(return_inverse=True)
    pattern, order = ops.SparsePattern.from_coordinates(rows, columns, (len(own), len(senders)))
    matrices = (ops.SparseMatrix(pattern, (weights * f)[order]) for f in (factors, factors.sqrt()))
    return Hop(receivers, senders, *matrices)


class VRGCN(StochasticGCN):
    r"""The stochastic GCN of Chen, Zhu and Song (2018), whose past activations reduce its variance.

    Their CVD+PP. Let :math:`\mu_u` be a node's activation :math:`h_u` without dropout, and
    :math:`\bar\mu_u` its value when it was last computed. With :math:`R` the number of neighbours
    over the number that were drawn,

    .. math::
        (\hat A H)_v \approx \sum_{u} \hat A_{vu} \bar\mu_u + \sum_{u\ \mathrm{drawn}}
            \hat A_{vu} (R\, (\mu_u - \bar\mu_u) + \sqrt R\, (h_u - \mu_u))

    Only the drawn nodes are computed. A node always draws itself, with :math:`R = 1`. The first
    layer sums the features of all neighbours, and dropout follows each sum, as in the paper.
    Evaluation samples nothing, and is the GCN's.

    The first layer's sum is computed in each step, where the paper stores it. The history starts at
    zero and is not saved. It declines sets of graphs.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    takes_subgraphs = False

    class Config(PlainLayers):
        neighbours: Annotated[PositiveInt, Choice(1, 2, 5)] = 2
        """Neighbours drawn for each node, in each layer but the first."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.neighbours = config.neighbours
        # Like an optimiser's state, it serves training alone. So it is no buffer, and is not saved.
        self.history: dict[int, Tensor] = {}

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        return "it keeps a history for each node of one graph" if graph.is_set else None

    def estimate(self, graph: Graph, nodes: Tensor) -> Tensor:
        hops = []
        for _ in self.layers[1:]:
            hops.append(sample_hop(graph, nodes, self.neighbours))
            nodes = hops[-1].senders
        adjacency = graph.adjacency(self_loops=True, norm="symmetric")
        h = mean = ops.aggregate(graph.x, ops.sample_neighbours(nodes, adjacency))
        for depth, hop in enumerate(reversed(hops)):
            h = self._transform(depth, ops.dropout(h, self.dropout)).relu()
            mean = self._transform(depth, mean).relu()
            if depth not in self.history:
                self.history[depth] = mean.new_zeros(graph.num_nodes, mean.size(1))
            history = self.history[depth]
            past = ops.aggregate(history, ops.sample_neighbours(hop.receivers, adjacency))
            change = ops.aggregate(mean - history[hop.senders], hop.for_means)
            noise = ops.aggregate(h - mean, hop.for_noise)
            history[hop.senders] = mean.detach()
            mean = past + change
            h = mean + noise
        return self._transform(-1, ops.dropout(h, self.dropout))

    def _transform(self, depth: int, summed: Tensor) -> Tensor:
        layer = self.layers[depth]
        assert isinstance(layer, GCNLayer)
        return ops.linear(summed, layer.weight) + layer.bias
