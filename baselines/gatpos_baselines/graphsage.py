from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph

Aggregator = Literal["mean", "pool", "lstm"]


def sample_neighbours(graph: Graph, count: int, at_random: bool) -> Tensor:
    """``[N, count]`` neighbours of each node, or arbitrary nodes for one that has none.

    They are drawn uniformly with replacement, or else spread evenly over the node's list, which
    is repeated if it is shorter than ``count``.
    """
    pattern = graph.adjacency().pattern
    degree = pattern.row_lengths.clamp(min=1).unsqueeze(1)
    if at_random:
        draws = ops.random_integers(2**31, graph.num_nodes * count, graph.device).view(-1, count)
    else:
        draws = torch.arange(count, device=graph.device) * degree.clamp(min=count) // count
    # The extra entry is for the nodes without neighbours that come after the last edge.
    sources = nn.functional.pad(graph.edge_index[0], (0, 1))
    return sources[pattern.indptr[:-1].unsqueeze(1) + draws % degree]


class MeanLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.own = ops.Linear(in_channels, out_channels)
        self.neighbours = ops.Linear(in_channels, out_channels, bias=False)

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        # In this order and in place, a large graph's layer holds two tensors at once, not three.
        received = ops.aggregate(self.neighbours(h), graph.adjacency(norm="mean"))
        return received.add_(self.own(h))


class PoolLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, width: int, samples: int) -> None:
        super().__init__()
        self.samples = samples
        self.own = ops.Linear(in_channels, out_channels)
        self.project = ops.Linear(in_channels, width)
        self.neighbours = ops.Linear(width, out_channels, bias=False)

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        sampled = sample_neighbours(graph, self.samples, at_random=self.training)
        rows = self.project(h).index_select(0, sampled.flatten()).unflatten(0, sampled.shape)
        has_neighbours = graph.adjacency().pattern.row_lengths.unsqueeze(1) > 0
        return self.own(h) + self.neighbours(self.reduce(rows)) * has_neighbours

    def reduce(self, rows: Tensor) -> Tensor:
        """Map ``[N, samples, width]`` to ``[N, width]``."""
        return rows.amax(1).relu()


class LSTMLayer(PoolLayer):
    def __init__(self, in_channels: int, out_channels: int, width: int, samples: int) -> None:
        super().__init__(in_channels, out_channels, width, samples)
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def reduce(self, rows: Tensor) -> Tensor:
        _, (last_state, _) = self.lstm(rows)
        return last_state[0]


class GraphSAGE(Layered):
    r"""GraphSAGE, of Hamilton et al. (2017), with the mean, pool or LSTM aggregator.

    Eq. 2.20 and 2.21 of Ma (2020): :math:`h'_v = W [h_v \| \mathrm{AGG}(\{h_u, u \in N(v)\})]`.
    The mean is over all neighbours, which is cheaper than sampling them. The other aggregators
    read a linear map of a sample: a new one in each training step, and a fixed one in evaluation.
    The paper's mini-batches are ``train.fanout``. States are not scaled to unit length.

    Training is otherwise full-batch. The mean leaves out the node itself. All three aggregators are
    tested against PyG's ``SAGEConv``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    equivariant = False  # Pool and LSTM pick the neighbours that they read by their numbers.

    class Config(Layered.Config, MemoryLimit):
        aggregator: Annotated[Aggregator, Choice("mean", "pool", "lstm")] = "mean"
        """How a node combines its neighbours."""
        samples: Annotated[PositiveInt, Choice(5, 10, 25)] = 10
        """Neighbours that the pool and LSTM aggregators read."""

    def __init__(self, config: Config, context: Context) -> None:
        sizes = {"width": config.width, "samples": config.samples}
        layers: dict[str, Callable[[int, int], nn.Module]] = {
            "mean": MeanLayer,
            "pool": partial(PoolLayer, **sizes),
            "lstm": partial(LSTMLayer, **sizes),
        }
        super().__init__(config, context, layers[config.aggregator])

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        vectors_per_sample = {"mean": 0, "pool": 3, "lstm": 12}[config.aggregator] * config.layers
        floats = vectors_per_sample * config.width * config.samples * graph.num_nodes
        return config.reason_to_decline("its sampled neighbours", 4 * floats)
