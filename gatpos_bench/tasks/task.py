"""The task, its batches and its head: all that the harness knows of what is predicted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import Config, Context, Graph, Metric, NodeData, Origin, Split
from gatpos_bench.components.tensors import Features
from gatpos_bench.data.new_data import NewData
from gatpos_bench.tasks.targets import Names, Target

Part = Literal["train", "val", "test"]
Sections = Mapping[str, Any]


@dataclass(frozen=True)
class Batch:
    """A graph, what to predict on it, and the right answers."""

    graph: Graph
    queries: Tensor
    """Nodes or graphs ``[n]``, or pairs of nodes ``[2, n]``."""
    targets: Tensor
    """Those of each query in order. They have the shape that the metric takes."""
    context: Context | None = None
    """Set if the graph is not the training graph. The model is then built again from this."""
    messages: Graph | None = None
    """The graph along whose edges the body passes messages, if those are not ``graph``'s."""
    real_rows: Mapping[int, Tensor] | None = None
    """Set if the graph is padded, as ``ops.padding`` takes it. The last query is then a filler."""

    def select(self, places: Tensor) -> Batch:
        return replace(self, queries=self.queries[..., places], targets=self.targets[places])

    def pieces(self, size: int) -> Sequence[Batch]:
        """For evaluation: with ``size`` queries each, if that makes their graphs smaller."""
        return [self]


@dataclass(frozen=True)
class Draw:
    """Some steps of an epoch: what the host drew for them, and how a device makes their batches.

    A CUDA graph holds ``make`` and the steps, and is replayed for other draws of the same shapes.
    """

    make: Callable[..., Iterable[Batch]]
    drawn: Sequence[Tensor] = ()
    """The arguments of ``make``, on the CPU, so that every device trains alike."""
    size: Hashable = None
    """All that decides the shapes of the batches, beside those of ``drawn``."""

    def batches(self, device: torch.device) -> Iterable[Batch]:
        return self.make(*(each.to(device, non_blocking=True) for each in self.drawn))


class Head(nn.Module):
    """Turns what the body gives into a row of ``target.channels`` outputs for each query.

    Args:
        is_answered: Whether the body answers the queries itself, and gives no node vectors.
    """

    def __init__(
        self, sections: Sections, context: Context, target: Target, is_answered: bool
    ) -> None:
        super().__init__()

    def forward(self, h: Tensor, queries: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError

    def from_answers(self, answers: Tensor, queries: Tensor) -> Tensor:
        raise NotImplementedError

    def argument(self, queries: Tensor, graph: Graph) -> Tensor:
        """What a body that answers is given."""
        return queries

    def nodes_read(self, queries: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """The nodes whose vectors ``forward`` needs, and the queries for an ``h`` of just those."""
        return queries.unique(return_inverse=True)


class Perceptron(nn.ModuleList):
    """Linear layers of these widths, with ReLU and dropout between them."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__(ops.Linear(*shape) for shape in pairwise(widths))
        self.dropout = dropout

    def forward(self, h: Tensor) -> Tensor:
        for depth, layer in enumerate(self):
            if depth:
                h = ops.activate(h, "relu", dropout=self.dropout, training=self.training)
            h = layer(h)
        return h


class Task(ABC):
    """One kind of prediction, on one dataset. To add a kind, subclass this in a file of its own.

    A ``split`` is one of ``data.splits``, and a ``graph`` is that of :meth:`graph`, with the
    features prepared. No method may hand that graph on, since every trial starts from it.
    """

    name: ClassVar[str]
    """As suites name it."""
    title: ClassVar[str]
    data_type: ClassVar[type]
    split_type: ClassVar[type] = Split
    queries: ClassVar[str]
    """What a batch asks about. A baseline whose ``forward`` has this argument answers by itself."""
    head_type: ClassVar[type[Head]]
    sections: ClassVar[Mapping[str, type[Config]]] = {}
    """Its own settings, under ``head`` and ``task``."""
    replaced_by_answers: ClassVar[str] = "head"
    """The section or setting that has no effect on a baseline that answers by itself."""
    preset: ClassVar[Mapping[str, Any]] = {}
    """Settings that suit it better than the defaults. Every other preset comes after these."""
    preset_on_constant_features: ClassVar[Mapping[str, Any]] = {
        "train.min_epochs": 400,
        "train.position_dropout": 0.5,
    }
    """Further ones, if all nodes have the same features. A model then starts on a long plateau."""

    has_node_labels: ClassVar[bool] = True
    has_directions: ClassVar[bool] = True
    has_new_graphs: ClassVar[bool] = False
    """Whether a model is built again for each graph that it is scored on."""
    has_mini_batches: ClassVar[bool] = False
    """Whether ``train.batch_size`` applies to every model, or just to one that takes queries."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @classmethod
    @abstractmethod
    def of_sample(cls, sample: NodeData) -> Self:
        """This task on a small graph of labelled nodes, for checks of a component."""

    @abstractmethod
    def graph(self, x: Tensor) -> Graph:
        """The dataset's graph under these features, with the directions that it gives edges."""

    @abstractmethod
    def contents(self) -> Iterator[Tensor]:
        """All that can change a score, whatever the order of the edges. Keys hash it."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The fields of ``DatasetFacts`` that depend on the task."""

    @abstractmethod
    def validation_targets(self, split: Any) -> Tensor: ...

    @abstractmethod
    def target(self, split: Any) -> Target:
        """What the predictions mean. Only the training set may shape it."""

    @abstractmethod
    def inner_split(self, split: Any, seed: int) -> Any:
        """For a search: the training and validation sets drawn again, as far as they can be."""

    @abstractmethod
    def context(self, split: Any, graph: Graph, sections: Sections) -> Context:
        """All that training may see. Its ``num_classes`` is what the head wants of the body."""

    @abstractmethod
    def batches(self, part: Part, split: Any, graph: Graph, training_graph: Graph) -> list[Batch]:
        """The fixed batches on which a set is scored, on the device of ``training_graph``."""

    @abstractmethod
    def predictions(
        self,
        split: Any,
        graph: Graph,
        training_graph: Graph,
        predict: Callable[[Batch], Tensor],
        target: Target,
    ) -> pd.DataFrame:
        """The table of ``predictions.csv``. ``target`` is that of the trained network."""

    @abstractmethod
    def predict_new(
        self, new: NewData, graph: Graph, predict: Callable[[Batch], Tensor], target: Target
    ) -> pd.DataFrame:
        """As :meth:`predictions`, for all that ``new`` asks about. ``graph`` is its graph."""

    def batch_of_all(self, graph: Graph) -> Batch:
        """It asks about each node or graph. Its targets only give the predictions their shape."""
        raise NotImplementedError

    def new_graph(self, new: NewData, x: Features) -> Graph:
        """As :meth:`graph`, for data that a trained model is applied to."""
        return Graph(x, new.edge_index, new.edge_attr, None, new.coordinates)

    def built_from(self, graph: Graph, sections: Sections) -> Graph:
        """The part of a graph from which a model derives positions and all else that it keeps."""
        return graph

    def context_on_new(self, context: Context, graph: Graph, places: Tensor) -> Context:
        """``places`` has the number in ``graph`` of each node of the training graph, or -1."""
        origin = Origin(context.graph, places)
        if context.origin is not None:
            first, earlier = context.origin
            origin = Origin(first, places[earlier].where(earlier >= 0, -1))
        return replace(context, graph=graph, origin=origin)

    @property
    def keeps_training_nodes(self) -> bool:
        """Whether each graph that a model is built again on has the nodes that it trained on."""
        return True

    @property
    def other_metrics(self) -> Sequence[Metric]:
        """Those that are recorded for the test set, beside the dataset's own."""
        return ()

    @property
    def needs_threshold(self) -> bool:
        """Whether the likeliest class would seldom be a rare one, though those are what count."""
        return False

    def balanced_target(self, split: Any) -> Target:
        """As :meth:`target`, with a loss in which each class of the training set counts alike."""
        return self.target(split)

    def all_names(self) -> list[Sequence[str] | None]:
        """The ids and class names that the data gives, for saved predictions."""
        return [self.data.node_ids]

    def breakdown(
        self, split: Any, graph: Graph, training_graph: Graph, predict: Callable[[Batch], Tensor]
    ) -> pd.DataFrame:
        """The table of ``breakdown.csv``: the test scores of groups of queries, if any."""
        return pd.DataFrame()

    def notes(self) -> Iterator[str]:
        """What the harness does to the data that its owner might not expect."""
        yield from ()

    def largest_step(self, graph: Graph, batch_size: int | None) -> Graph:
        """The graph by which a component decides whether it can run."""
        return graph

    def training_nodes(self, split: Any) -> Tensor:
        """Those of the dataset that the training graph has, in its order."""
        return torch.arange(self.data.num_nodes)

    def nodes_in_order(self, split: Any) -> Tensor:
        """All nodes of the dataset, in the order that they have in a graph that a model gets."""
        return torch.arange(self.data.num_nodes)

    def draws(self, train: Batch, sections: Sections, batch_size: int | None) -> Iterable[Draw]:
        """Those of one epoch, given the batch of the training set."""
        if batch_size is None:
            return [Draw(lambda: [train])]
        return draws_of(train, torch.randperm(len(train.targets)).split(batch_size))

    def with_fixed_shapes(self, draw: Draw, train: Batch) -> Draw:
        """A draw with the same losses, whose batches have shapes that many others share."""
        return draw

    def epoch(self, train: Batch, sections: Sections, batch_size: int | None) -> Iterator[Batch]:
        """The batches of one epoch's steps."""
        for draw in self.draws(train, sections, batch_size):
            yield from draw.batches(train.graph.device)

    def node_names(self) -> Names:
        return names(self.data.node_ids, self.data.num_nodes)


def draws_of(train: Batch, parts: Iterable[Tensor]) -> list[Draw]:
    """A step for each of these parts of the training set."""
    return [Draw(partial(_selected, train), [places]) for places in parts]


def _selected(train: Batch, places: Tensor) -> list[Batch]:
    return [train.select(places)]


def names(given: Sequence[str] | None, count: int) -> Names:
    return np.array([str(name) for name in (range(count) if given is None else given)], object)


def mean_over(splits: Sequence[Any], figure: Callable[[Any], Tensor | float]) -> float:
    """For a dataset's facts: a figure, or the mean of a tensor of them, over the splits."""
    mean = fmean(float(torch.as_tensor(figure(s)).double().mean()) for s in splits)
    # Six decimals would leave nothing of the error of a small target.
    return round(mean, 6) if abs(mean) >= 0.1 else float(f"{mean:.6g}")
