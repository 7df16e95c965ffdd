from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from scipy import sparse
from torch import Tensor

from gatpos_baselines.memory import MemoryLimit
from gatpos_bench import ops
from gatpos_bench.components import (
    Baseline,
    Choice,
    Context,
    DropoutRate,
    Graph,
    per_graph,
    with_progress,
)

_PAIRS_PER_BLOCK = 4_000_000
# The most that a pair takes, which is while the matrix is sorted into its transpose.
_BYTES_PER_PAIR = 56


def _second_neighbours(graph: Graph) -> Iterator[sparse.csr_array]:
    """Blocks of rows of the matrix that marks the nodes exactly two hops away."""
    pattern = graph.adjacency(self_loops=True).pattern
    entries = np.ones(len(pattern.columns), bool), pattern.columns.numpy(), pattern.indptr.numpy()
    step = sparse.csr_array(entries, shape=pattern.shape)
    most_reached = np.minimum(step @ pattern.row_lengths.numpy(), graph.num_nodes)
    block_of_node = most_reached.cumsum() // _PAIRS_PER_BLOCK
    blocks = np.split(np.arange(graph.num_nodes), np.flatnonzero(np.diff(block_of_node)) + 1)
    for nodes in with_progress(blocks, "two-hop neighbours"):
        near = step[nodes]
        yield (near @ step) > near


@per_graph
def two_hop_neighbours(graph: Graph) -> tuple[Tensor, Tensor]:
    """How many each node has, and which they are, numbered within their own graph."""
    pairs = sparse.vstack(list(_second_neighbours(graph)), format="csr")
    pairs.sort_indices()
    return torch.from_numpy(pairs.indptr).long().diff(), torch.from_numpy(pairs.indices).int()


def two_hop_pattern(graph: Graph) -> ops.SparsePattern:
    counts, columns = two_hop_neighbours(graph)
    if graph.is_set:
        first_nodes = graph.membership().pattern.indptr[graph.graph_of_node]
        columns = columns + first_nodes.repeat_interleave(counts)
    return ops.SparsePattern(F.pad(counts.cumsum(0), (1, 0)), columns, graph.adjacency().shape)


def _normalized(pattern: ops.SparsePattern) -> ops.SparseMatrix:
    degree = pattern.row_lengths
    scale = torch.where(degree > 0, degree.rsqrt(), 0)
    values = scale.index_select(0, pattern.rows) * scale.index_select(0, pattern.columns)
    return ops.SparseMatrix(pattern, values)


class H2GCN(Baseline):
    r"""H2GCN, of Zhu et al. (2020), which keeps a node apart from its two rings of neighbours.

    :math:`R_0 = \sigma(X W_e)` and :math:`R_k = [\bar A_1 R_{k-1} \| \bar A_2 R_{k-1}]`, where
    :math:`\bar A_i` joins the nodes exactly :math:`i` hops apart and is normalised symmetrically.
    The logits are :math:`[R_0 \| \dots \| R_K] W_c`.

    It has the authors' defaults, with rounds and weight decay chosen on validation from their grid.
    On a directed graph it normalises by in-degrees.
    """

    # The authors' penalty is 5e-4 times the squared weights, whose gradient is twice that.
    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 1e-3}

    capturable = True

    class Config(MemoryLimit):
        width: Annotated[PositiveInt, Choice(16, 32, 64)] = 64
        """Channels of the first embedding. Each round doubles them."""
        rounds: Annotated[PositiveInt, Choice(1, 2)] = 2
        """Rounds of aggregation: the paper's H2GCN-1 or H2GCN-2."""
        activation: Annotated[Literal["relu", "identity"], Choice("relu", "identity")] = "relu"
        """The activation of the first embedding."""
        dropout: DropoutRate = 0.5
        """Dropout on the classifier's input."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.rounds, self.dropout = config.rounds, config.dropout
        self.activation = config.activation
        graph, joined_width = context.graph, config.width * (2 ** (config.rounds + 1) - 1)
        self.embedding = ops.Linear(graph.num_features, config.width, bias=False)
        self.output = ops.Linear(joined_width, context.num_classes, bias=False)
        self.two_hops = two_hop_pattern(graph)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        pairs = 0
        for block in _second_neighbours(graph):
            pairs += block.nnz
            if reason := config.reason_to_decline("its two-hop graph", _BYTES_PER_PAIR * pairs):
                return reason
        return None

    def forward(self, graph: Graph) -> Tensor:
        rings = (
            graph.adjacency(norm="symmetric"),
            graph.cached("two_hops", lambda: self._far(graph)),
        )
        states = [ops.activate(self.embedding(graph.features), self.activation)]
        for _ in range(self.rounds):
            states.append(torch.cat([ops.aggregate(states[-1], ring) for ring in rings], dim=1))
        return self.output(ops.dropout(torch.cat(states, dim=1), self.dropout, self.training))

    def _far(self, graph: Graph) -> ops.SparseMatrix:
        # Link prediction hides other edges in each epoch, which is too often to search again.
        pattern = two_hop_pattern(graph) if graph.is_set else self.two_hops.to(graph.device)
        return _normalized(pattern)
