from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from gatpos_baselines.gcn import GCNLayer
from gatpos_baselines.layered import PlainLayers
from gatpos_baselines.stochastic_gcn import StochasticGCN
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph

_DRAWS = 2**31


def importance_sample(graph: Graph, targets: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Draw nodes that send to ``targets``. Return them, and the weights that remove the bias."""
    rows = _rows(graph, targets.unique())
    senders, places = rows.pattern.columns.unique(return_inverse=True)
    importance = rows.values.new_zeros(len(senders)).index_add(0, places, rows.values.square())
    cumulative = importance.double().cumsum(0)
    uniform = ops.random_integers(_DRAWS, count, graph.device).double() / _DRAWS
    drawn = torch.searchsorted(cumulative, uniform * cumulative[-1], right=True)
    return senders[drawn].long(), importance.sum() / (count * importance[drawn])


def _rows(graph: Graph, targets: Tensor) -> ops.SparseMatrix:
    return ops.sample_neighbours(targets, graph.adjacency(self_loops=True, norm="symmetric"))


def _block(graph: Graph, targets: Tensor, senders: Tensor) -> ops.SparseMatrix:
    """The adjacency's rows for ``targets``, with only the columns of the rising ``senders``."""
    rows = _rows(graph, targets)
    places = torch.searchsorted(senders, rows.pattern.columns).clamp(max=len(senders) - 1)
    kept = (senders[places] == rows.pattern.columns).nonzero().flatten()
    return ops.SparseMatrix.from_coordinates(
        rows.pattern.rows[kept], places[kept], (len(targets), len(senders)), rows.values[kept]
    )


class FastGCN(StochasticGCN):
    r"""FastGCN, of Chen et al. (2018): a GCN trained on a sample of nodes in each layer.

    :math:`h'_v = \frac{1}{t} \sum_{j=1}^t \hat A_{v u_j} h_{u_j} W / q(u_j)`, with :math:`t`
    nodes drawn from :math:`q(u) \propto \|\hat A_{:, u}\|^2`. As in the authors' code, that norm
    is over the rows which the layer above needs. Evaluation samples nothing, and is the GCN's.
    Nodes are drawn from the whole graph, where the authors keep to the training nodes.

    On a set of graphs they come from the whole batch, so raise ``samples`` to about its number of
    nodes. It is tested against PyG's ``GCNConv``, in evaluation and as the limit of large samples.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 5e-5}

    takes_subgraphs = False

    class Config(PlainLayers):
        samples: Annotated[PositiveInt, Choice(100, 400, 1600)] = 400
        """Nodes drawn for each layer of a training step."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.samples = config.samples

    def estimate(self, graph: Graph, nodes: Tensor) -> Tensor:
        hops = []
        for _ in self.layers:
            sources, weights = importance_sample(graph, nodes, self.samples)
            hops.append((sources, weights.unsqueeze(1), nodes))
            nodes = sources

        h = graph.x.index_select(0, nodes)
        for depth, layer in enumerate(self.layers):
            assert isinstance(layer, GCNLayer)
            sources, weights, targets = hops.pop()
            h = ops.activate(h, "relu" if depth else "identity", dropout=self.dropout)
            sent = ops.linear(h, layer.weight) * weights
            senders, places = sources.unique(return_inverse=True)
            summed = sent.new_zeros(len(senders), sent.size(1)).index_add(0, places, sent)
            h = ops.aggregate(summed, _block(graph, targets, senders)) + layer.bias
        return h
