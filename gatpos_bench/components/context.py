"""What a component is told when it is built. Tensors here are on the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from gatpos_bench.components.graph import Graph


class NoLabelsError(RuntimeError):
    """A component has used the labels of nodes in a task that has none."""


class _AbsentLabels(Tensor):
    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NoLabelsError("it reads the classes of nodes, and this dataset has none")

    def __repr__(self) -> str:  # type: ignore[override]
        return "(no labels)"


def absent_labels() -> Tensor:
    """An empty tensor would let a component that needs labels run, and be silently useless."""
    return torch.empty(0, dtype=torch.int64).as_subclass(_AbsentLabels)


class Origin(NamedTuple):
    """The graph on which a model was trained, as seen from a new one."""

    graph: Graph
    places: Tensor
    """The number that each of its nodes has in the new graph, or -1 if it is not there."""


class CannotMoveError(ValueError):
    """A component cannot give its outputs on a new graph the meaning that they had in training."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """The graph and the training labels. No component sees any other label."""

    graph: Graph
    """For a set of graphs, the training graphs. ``forward`` is then given batches."""
    num_classes: int
    """The channels that the model must give each node. Before a head, it is a hidden width."""
    train_nodes: Tensor
    train_labels: Tensor
    queries: str = "nodes"
    """What the task asks about, ``"nodes"``, ``"pairs"`` or ``"graphs"``."""
    joined_channels: int = 0
    """For a baseline with an embedder, how many of the graph's last features are positions."""
    pair_channels: int = 0
    """For a baseline whose ``forward`` takes ``pair_positions``, their width. With 0, none come."""
    origin: Origin | None = None
    """Set when a trained model is built again on a new graph, such as that of unseen nodes."""


@dataclass(frozen=True, kw_only=True)
class EmbedderContext(Context):
    """What an embedder is told."""

    layers_left_out: int = 0
    """How many of its layers the embedder leaves to the refiners that follow it."""

    def depth(self, layers: int) -> int:
        """How many layers to build, for an embedder whose settings say ``layers``."""
        return max(1, layers - self.layers_left_out)


@dataclass(frozen=True, kw_only=True)
class RefinerContext(Context):
    """What a refiner is told."""

    position_channels: int
    layer: int
    """The attention layer, counted from 0, that receives this refiner's output."""
    depth: int


@dataclass(frozen=True, kw_only=True)
class LayerContext(Context):
    """What an attention layer is told."""

    in_channels: int
    position_channels: int
    """0 under the embedder ``none``."""
    heads: int
    out_channels: int
    """Channels of each head."""
    attention_dropout: float
    layer: int
    """Counted from 0."""
    depth: int
