import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatpos_baselines.ggnn import GGNN
from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import Context, Graph


def incidence(adjacency: ops.SparsePattern) -> tuple[ops.SparseMatrix, ops.SparsePattern]:
    """Two sparse products that stand in for the slower gather and scatter over edges.

    The first is ``[E, 2 N]``: for an edge from ``u`` to ``v``, it adds rows ``2 v`` and
    ``2 u + 1``. The second is ``[N, E]``, and lists the edges that enter each node.
    """
    num_nodes, num_edges = adjacency.shape[0], len(adjacency.columns)
    edges = torch.arange(num_edges, device=adjacency.columns.device)
    ends = torch.cat([2 * adjacency.rows, 2 * adjacency.columns + 1])
    return (
        ops.SparseMatrix.from_coordinates(edges.repeat(2), ends, (num_edges, 2 * num_nodes)),
        ops.SparsePattern(adjacency.indptr, edges.int(), (num_nodes, num_edges)),
    )


class EdgeNetwork(nn.Module):
    r"""Sums :math:`h_u (W_0 + \sum_k e_{vuk} W_k)` without making a matrix for each edge."""

    def __init__(self, width: int, edge_channels: int) -> None:
        super().__init__()
        self.weights = ops.glorot(1 + edge_channels, width, width)

    def forward(self, h: Tensor, adjacency: ops.SparseMatrix, graph: Graph) -> Tensor:
        count = len(self.weights)
        pattern = graph.cached(("widened", count), lambda: _widened(adjacency.pattern, count))
        shares = adjacency.values.unsqueeze(1) * F.pad(graph.edge_attr, (1, 0), value=1.0)
        mapped = ops.linear(h, self.weights.transpose(0, 1).flatten(1)).reshape(-1, h.size(1))
        return ops.aggregate(mapped, ops.SparseMatrix(pattern, shares.flatten()))


def _widened(pattern: ops.SparsePattern, count: int) -> ops.SparsePattern:
    """With ``count`` columns side by side in the place of each."""
    steps = torch.arange(count, device=pattern.columns.device)
    columns = count * pattern.columns.unsqueeze(1) + steps
    shape = pattern.shape[0], count * pattern.shape[1]
    return ops.SparsePattern(count * pattern.indptr, columns.flatten(), shape)


class MPNN(GGNN):
    r"""The message passing neural network of Gilmer et al. (2017).

    :math:`m_v = W \sum_{u \in N(v)} M_{vu} + b` and :math:`h'_v = \mathrm{GRU}(m_v, h_v)`, with
    the same weights at every step. With edge features, the message is the paper's edge network,
    :math:`M_{vu} = A(e_{vu}) h_u`, where the matrix :math:`A` is an affine function of the
    features. Without them, it is a layer on both ends, :math:`\mathrm{ReLU}(U [h_v \| h_u] + c)`.

    An affine edge network loses nothing for a single category, such as a bond type. The readout is
    the harness's, and not set2set. It is tested against PyG's ``NNConv``.
    """

    class Config(GGNN.Config, MemoryLimit):
        pass

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        edge_channels = context.graph.num_edge_features
        self.edge_network = EdgeNetwork(config.width, edge_channels) if edge_channels else None
        if self.edge_network is None:
            self.as_target = ops.Linear(config.width, config.width)
            self.as_source = ops.Linear(config.width, config.width, bias=False)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        # One vector an edge is kept for each step. The rest is for backward and the incidences.
        floats = ((config.steps + 4) * config.width + 64) * graph.num_edges
        return config.reason_to_decline("its messages", 4 * floats)

    def gather(self, h: Tensor, adjacency: ops.SparseMatrix, graph: Graph) -> Tensor:
        if self.edge_network is not None:
            return self.edge_network(h, adjacency, graph)
        to_edges, to_nodes = graph.cached("incidence", lambda: incidence(adjacency.pattern))
        ends = torch.stack([self.as_target(h), self.as_source(h)], dim=1).flatten(0, 1)
        hidden = ops.aggregate(ends, to_edges).relu_()
        return ops.aggregate(hidden, ops.SparseMatrix(to_nodes, adjacency.values))
