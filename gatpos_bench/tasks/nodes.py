"""Prediction for the nodes of a graph that is fully known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import pandas as pd
import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import Context, Graph, NodeData, Split
from gatpos_bench.components.context import absent_labels
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.support.process_state import ENDS_WITH_ITS_TRIAL
from gatpos_bench.tasks.breakdown import by_degree, by_homophily, local_homophily, score_groups
from gatpos_bench.tasks.duplicates import duplicate_share, node_fingerprints
from gatpos_bench.tasks.labelled import LabelledTask
from gatpos_bench.tasks.targets import Classes, Names, Target
from gatpos_bench.tasks.task import Batch, Head, Part, Sections

HIDDEN_WIDTH = 64
"""Of the body's output, unless the targets are classes. A body may end in a softmax."""


class NodeHead(Head):
    """The body gives the logits of classes itself. Other targets need a linear layer."""

    def __init__(
        self, sections: Sections, context: Context, target: Target, is_answered: bool
    ) -> None:
        super().__init__(sections, context, target, is_answered)
        self.width, has_logits = context.num_classes, isinstance(target, Classes)
        self.output = nn.Identity() if has_logits else ops.Linear(self.width, target.channels)

    def forward(self, h: Tensor, queries: Tensor, graph: Graph) -> Tensor:
        return self.output(h.index_select(0, queries))

    def from_answers(self, answers: Tensor, queries: Tensor) -> Tensor:
        expect_shape("the output for `nodes`", answers, len(queries), self.width)
        return self.output(answers)


class NodeClassification(LabelledTask):
    """A model sees the whole graph, and the labels of the training nodes."""

    name, title, queries, unit = "nodes", "Node classification", "nodes", "node"
    data_type: ClassVar[type] = NodeData
    head_type = NodeHead
    data: NodeData

    @classmethod
    def of_sample(cls, sample: NodeData) -> Self:
        return cls(cls.data_type(**vars(sample)))

    def graph(self, x: Tensor) -> Graph:
        return Graph(x, self.data.edge_index, self.data.edge_attr, None, self.data.coordinates)

    def contents(self) -> Iterator[Tensor]:
        yield from super().contents()
        if self.data.coordinates is not None:
            yield self.data.coordinates

    def context(self, split: Split, graph: Graph, sections: Sections) -> Context:
        # A fork has its own copy for nothing, and a graph that needs sampling may take gigabytes.
        is_own = ENDS_WITH_ITS_TRIAL.get() and sections["train"].fanout
        own = graph if is_own else graph.clone()
        return self._context_on(own, self.training_nodes(split), split)

    def batches(self, part: Part, split: Split, graph: Graph, training_graph: Graph) -> list[Batch]:
        mask, device = getattr(split, part), training_graph.device
        nodes, labels = mask.nonzero().flatten(), self.data.y[mask]
        return [Batch(training_graph, nodes.to(device), labels.to(device))]

    def row_names(self) -> Names:
        return self.node_names()

    def predict_all(
        self, split: Split, graph: Graph, training_graph: Graph, predict: Callable[[Batch], Tensor]
    ) -> Tensor:
        nodes = torch.arange(self.data.num_nodes, device=training_graph.device)
        return predict(Batch(training_graph, nodes, self.data.y)).cpu()

    def breakdown(
        self, split: Split, graph: Graph, training_graph: Graph, predict: Callable[[Batch], Tensor]
    ) -> pd.DataFrame:
        y, test, edges = self.data.y, split.test, graph.undirected().edge_index
        edges = edges[:, test[edges[1]]]
        groups = {"degree": by_degree(edges[1].bincount(minlength=len(y))[test])}
        if self.has_classes:
            groups["homophily"] = by_homophily(local_homophily(edges, y)[test])
        predicted = self.predict_all(split, graph, training_graph, predict)[test]
        arranged = self.target(split).arranged(predicted.view(len(predicted), -1), y[test])
        return score_groups(groups, arranged, y[test], self.data.metric)

    def facts(self) -> dict[str, Any]:
        if not self.has_classes:
            return super().facts()
        edges = self.undirected_edges()
        return super().facts() | {
            "homophily": _homophily(edges, self.data.y),
            "chance_homophily": _chance_homophily(edges, self.data.y),
            "duplicate_share": duplicate_share(node_fingerprints(self.data), self.data.splits),
        }

    @cached_property
    def _body_width(self) -> int:
        return self.data.num_classes if self.has_classes else HIDDEN_WIDTH

    def _context_on(self, graph: Graph, nodes: Tensor, split: Split) -> Context:
        """``graph`` has these ``nodes`` of the dataset."""
        is_training = split.train[nodes]
        return Context(
            graph=graph,
            num_classes=self._body_width,
            train_nodes=is_training.nonzero().flatten(),
            train_labels=self.data.y[nodes[is_training]] if self.has_classes else absent_labels(),
        )


def _homophily(edges: Tensor, labels: Tensor) -> float | None:
    """The mean share of a node's labelled neighbours that have its label."""
    mean = local_homophily(edges, labels).nanmean()
    return None if mean.isnan() else round(float(mean), 6)


def _chance_homophily(edges: Tensor, labels: Tensor) -> float | None:
    """The same, if each neighbour were the end of a random edge."""
    ends = edges[1, (labels[edges] >= 0).all(0)]
    if not len(ends):
        return None
    share_of_ends = labels[ends].bincount().double() / len(ends)
    return round(float(share_of_ends[labels[ends.unique()]].mean()), 6)
