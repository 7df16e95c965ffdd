"""Prediction for whole graphs, which are trained in mini-batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import (
    Choice,
    Config,
    Context,
    DropoutRate,
    Graph,
    GraphSetData,
    NodeData,
    Split,
    pool,
    softmax_within_graphs,
)
from gatpos_bench.components.context import absent_labels
from gatpos_bench.components.cutting import Capacity
from gatpos_bench.components.graph import select_graphs, starts_of_graphs, whole_set_of
from gatpos_bench.components.tensors import Features
from gatpos_bench.data.new_data import NewData
from gatpos_bench.data.sample import sample_graph_set
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.tasks.duplicates import duplicate_share, graph_fingerprints
from gatpos_bench.tasks.labelled import LabelledTask
from gatpos_bench.tasks.targets import Names, Target
from gatpos_bench.tasks.task import (
    Batch,
    Draw,
    Head,
    Part,
    Perceptron,
    Sections,
    draws_of,
    mean_over,
    names,
)

_SIZE_STEP = 1.1
"""Between one size of padded batches and the next. Each size needs a CUDA graph of its own."""


class GraphHeadConfig(Config):
    """How the vectors of a graph's nodes become its prediction."""

    width: Annotated[PositiveInt, Choice(32, 64, 128)] = 64
    """Channels that the body gives each node."""
    pooling: Annotated[Literal["sum", "mean", "max", "attention"], Choice("sum", "mean")] = "sum"
    """The readout. Attention is a mean under a learnt softmax over the graph's nodes."""
    layers: Annotated[PositiveInt, Choice(1, 2, 3)] = 2
    """Linear layers of the MLP after the readout."""
    dropout: DropoutRate = 0.0
    """Dropout within the MLP."""


class GraphHead(Head):
    """A readout, unless the body pools by itself, and an MLP.

    A sum is divided by the mean size of the training graphs. That one number loses nothing, and
    without it the first outputs are tens of times too large.
    """

    scale: Tensor

    def __init__(
        self, sections: Sections, context: Context, target: Target, is_answered: bool
    ) -> None:
        super().__init__(sections, context, target, is_answered)
        config = self.config = sections["head"]
        attends = config.pooling == "attention" and not is_answered
        self.gate = ops.Linear(config.width, 1, bias=False) if attends else None
        self.layers = Perceptron([config.width] * config.layers + [target.channels], config.dropout)
        mean_size = context.graph.num_nodes / context.graph.num_graphs
        self.register_buffer("scale", torch.tensor(1 / mean_size if config.pooling == "sum" else 1))

    def forward(self, h: Tensor, queries: Tensor, graph: Graph) -> Tensor:
        if self.gate is None:
            return self.layers(self.scale * pool(h, graph, self.config.pooling))
        return self.layers(pool(h * softmax_within_graphs(self.gate(h), graph), graph))

    def argument(self, queries: Tensor, graph: Graph) -> Tensor:
        return graph.graph_of_node

    def from_answers(self, answers: Tensor, queries: Tensor) -> Tensor:
        expect_shape("the output for `graphs`", answers, len(queries), self.config.width)
        return self.layers(answers)

    def nodes_read(self, queries: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        return torch.arange(graph.num_nodes, device=graph.device), queries


@dataclass(frozen=True)
class GraphBatch(Batch):
    """It asks about each of its graphs, in order."""

    _pieces: dict[int, list[Batch]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, graph: Graph, targets: Tensor) -> Self:
        queries = torch.arange(graph.num_graphs, device=graph.device)
        return cls(graph, queries, targets.to(graph.device))

    def select(self, places: Tensor) -> Batch:
        return self.of(self.graph.select_graphs(places), self.targets[places])

    def pieces(self, size: int) -> Sequence[Batch]:
        """They are kept, with all that is derived from their graphs, for the next epoch."""
        if size not in self._pieces:
            self._pieces[size] = [self.select(places) for places in self.queries.split(size)]
        return self._pieces[size]


class WholeGraphs(LabelledTask):
    """A model is built from the training graphs, and is then given batches of any."""

    name, title, queries, unit = "graphs", "Whole graphs", "graphs", "graph"
    data_type = GraphSetData
    head_type = GraphHead
    sections: ClassVar[Mapping[str, type[Config]]] = {"head": GraphHeadConfig}
    replaced_by_answers = "head.pooling"
    preset: ClassVar[Mapping[str, Any]] = {
        "train.batch_size": 64,
        "train.lr": 3e-3,
        "train.weight_decay": 0.0,
        "train.epochs": 60,
        "train.schedule": "cosine",
        "stack.layers": 4,
        "stack.norm": "batch",
        "stack.dropout": 0.0,
        "stack.attention_dropout": 0.0,
    }
    preset_on_constant_features: ClassVar[Mapping[str, Any]] = {}  # It runs its schedule out.
    has_node_labels = False
    has_mini_batches = True
    data: GraphSetData

    @classmethod
    def of_sample(cls, sample: NodeData) -> Self:
        return cls(sample_graph_set(sample))

    def graph(self, x: Tensor) -> Graph:
        return Graph(x, self.data.edge_index, self.data.edge_attr, self.data.graph_of_node)

    def new_graph(self, new: NewData, x: Features) -> Graph:
        return Graph(x, new.edge_index, new.edge_attr, new.graph_of_node)

    def largest_step(self, graph: Graph, batch_size: int | None) -> Graph:
        return graph.select_graphs(graph.graph_sizes.argsort(descending=True)[:batch_size])

    def contents(self) -> Iterator[Tensor]:
        yield from super().contents()
        yield self.data.graph_of_node

    def facts(self) -> dict[str, Any]:
        return super().facts() | {
            "graphs": self.data.num_graphs,
            "test_size": round(mean_over(self.data.splits, lambda split: split.test.sum())),
            "duplicate_share": duplicate_share(graph_fingerprints(self.data), self.data.splits),
        }

    def training_nodes(self, split: Split) -> Tensor:
        return split.train[self.data.graph_of_node].nonzero().flatten()

    def context(self, split: Split, graph: Graph, sections: Sections) -> Context:
        return Context(
            graph=graph.clone().select_graphs(split.train.nonzero().flatten()),
            num_classes=sections["head"].width,
            train_nodes=absent_labels(),
            train_labels=absent_labels(),
            queries=self.queries,
        )

    def batches(self, part: Part, split: Split, graph: Graph, training_graph: Graph) -> list[Batch]:
        mask = getattr(split, part)
        if part == "train":
            return [GraphBatch.of(training_graph, self.data.y[mask])]
        return [self._batch(mask.nonzero().flatten(), training_graph)]

    def draws(self, train: Batch, sections: Sections, batch_size: int | None) -> Iterable[Draw]:
        """The batches are of nearly one size, since a last small one would upset batch norm."""
        count = len(train.targets)
        order, (sizes, _) = torch.randperm(count), _sizes_on_the_host(train.graph)
        # Batch norm cannot train on a single node, so a graph of one never comes alone.
        most = count if int(sizes.min()) > 1 else max(1, count // 2)
        batches = min(math.ceil(count / (batch_size or count)), most)
        return draws_of(train, order.tensor_split(batches))

    def with_fixed_shapes(self, draw: Draw, train: Batch) -> Draw:
        """Its batch is padded to the least of a few sizes, in the proportions of the whole set."""
        whole, [graphs] = train.graph, draw.drawn
        nodes, edges = _sizes_on_the_host(whole)[:, graphs].sum(1).tolist()
        share = max(nodes / whole.num_nodes, edges / max(whole.num_edges, 1))
        share = _SIZE_STEP ** math.ceil(math.log(share, _SIZE_STEP))
        # The filler's edges always have some nodes to spread over. One count is odd and the other
        # even, so that a tensor's rows tell which it has.
        capacity = Capacity(
            nodes=math.ceil(1.05 * share * whole.num_nodes + 2) | 1,
            edges=2 * math.ceil(share * whole.num_edges / 2),
        )
        return Draw(partial(_padded, train, capacity), draw.drawn, capacity)

    def row_names(self) -> Names:
        return names(self.data.graph_ids, self.data.num_graphs)

    def node_names(self) -> Names:
        """A graph's name, and the node's number within it."""
        graphs = self.data.graph_of_node.numpy()
        places = np.arange(len(graphs)) - np.searchsorted(graphs, graphs)
        return self.row_names()[graphs] + "/" + places.astype(str).astype(object)

    def predict_all(
        self, split: Split, graph: Graph, training_graph: Graph, predict: Callable[[Batch], Tensor]
    ) -> Tensor:
        return predict(self._batch(torch.arange(self.data.num_graphs), training_graph)).cpu()

    def batch_of_all(self, graph: Graph) -> Batch:
        return GraphBatch.of(graph, self.blank_targets(graph.num_graphs))

    def _batch(self, graphs: Tensor, training_graph: Graph) -> Batch:
        """From the trial's own copy of the set, which holds what was computed for each graph."""
        whole, _ = whole_set_of(training_graph)
        return GraphBatch.of(whole.select_graphs(graphs), self.data.y[graphs])


def _sizes_on_the_host(whole: Graph) -> Tensor:
    """``[2, num_graphs]``: each graph's nodes and edges."""
    return whole.cached("sizes", lambda: torch.stack(starts_of_graphs(whole)).diff().cpu())


def _padded(train: Batch, capacity: Capacity, graphs: Tensor) -> list[Batch]:
    batch = select_graphs(train.graph, graphs, capacity)
    nodes, edges = (each.diff()[graphs].sum() for each in starts_of_graphs(train.graph))
    real_rows = {capacity.edges: edges, sum(capacity): nodes + edges, capacity.nodes: nodes}
    return [replace(GraphBatch.of(batch, train.targets[graphs]), real_rows=real_rows)]
