"""The base classes of the trainable components."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import config
from gatpos_bench.components.context import Context, EmbedderContext, LayerContext, RefinerContext
from gatpos_bench.components.graph import Graph
from gatpos_bench.components.pairs import edges_and_loops

NO_POSITIONS = "none"
"""The name of the embedder that gives no positions, and so makes every cross's control."""


class Module(nn.Module):
    """A module that may add a label-free term to the training loss."""

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        """Optional: an auxiliary loss, given this module's own output."""
        raise NotImplementedError

    @classmethod
    def has_loss(cls) -> bool:
        return cls.loss is not Module.loss


class Component(nn.Module):
    """A module that is registered by name, and built from its settings and a context.

    The first line of its docstring is its summary in ``gatpos-bench list``.
    """

    class Config(config.Config):
        """Subclass this, under the same name, to declare settings."""

    capturable: ClassVar[bool] = False
    """Whether an epoch may be captured as a CUDA graph and replayed. Not inherited.

    Say so only if ``forward`` and ``loss``, and a refiner's, never wait for the device, keep every
    shape fixed, and draw random numbers only from the ops or from torch on the device. Where the
    graph changes from step to step, the harness finds out for itself whether that still holds.
    """

    equivariant: ClassVar[bool | None] = None
    """Whether numbering the nodes in another order only reorders the output.

    On unseen nodes, a component is built again on the new graph and given its learnt weights. It
    is skipped there if it fails a test of this, unless it says False: that it makes arbitrary
    choices, such as noise or the breaking of ties. An embedder's channels must keep their meaning
    on the new graph all the same. With True, ``gatpos-bench check`` fails it instead of noting
    the skip.
    """

    takes_subgraphs: ClassVar[bool | None] = None
    """Whether it is right on the subgraphs that ``train.fanout`` samples. Not inherited.

    Most components need not say. A layer or baseline is tried on a small graph, and skipped if it
    fails there, has a ``loss``, or keeps something for each node or edge. An embedder or refiner is
    given the whole graph in every step, and the subgraph's rows are taken from its output.

    With True, ``forward`` and ``loss``, and a refiner's, are given the subgraph, and read any table
    through ``graph.select_rows``. With False, a layer or baseline is skipped without a try.
    """

    unused_weights: ClassVar[Sequence[str]] = ()
    """Parameters that ``gatpos-bench check`` lets go without a gradient, as globs on their names.

    Some of PyG's layers hold weights that they use only with certain arguments:
    ``unused_weights = ("conv.lin_skip.*",)``.
    """

    def __init__(self, config: Any, context: Context) -> None:
        super().__init__()

    @classmethod
    def declines_graph(cls, config: Any, graph: Graph) -> str | None:
        """Optional: the reason why this component cannot run on ``graph``."""
        return None

    @classmethod
    def declines_partner(cls, name: str, partner: type[Component]) -> str | None:
        """Optional: the reason why this component cannot be in one model with another.

        Args:
            name: The registered name of the other component, such as ``"none"``.
            partner: Its class.
        """
        return None


class Embedder(Component, Module):
    """Gives positions to nodes, to pairs of nodes, or to both.

    One with a ``loss`` can be trained jointly or frozen.
    """

    out_channels: int = 0
    """The width of a node's position; set it in ``__init__``."""

    pair_channels: int = 0
    """The width of what :meth:`pair_positions` gives, if the embedder has that method."""

    def __init__(self, config: Any, context: EmbedderContext) -> None:
        super().__init__(config, context)

    def forward(self, graph: Graph) -> Tensor:
        """Return ``[N, out_channels]``. An embedder of pairs or edges alone needs no code here."""
        if self.out_channels or not self.edge_channels:
            raise NotImplementedError
        return torch.zeros(graph.num_nodes, 0, device=graph.device)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        """Optional: relative positions, for edges, attention over all pairs, and predicted links.

        Args:
            graph: As for ``forward``.
            pairs: ``[2, n]``, sources and then targets. In a set, a pair lies within one graph.

        Returns:
            ``[n, pair_channels]``.
        """
        raise NotImplementedError

    @classmethod
    def declines_pairs(cls, config: Any, graph: Graph) -> str | None:
        """Optional: the reason why, on ``graph``, it can serve the edges but no other pairs."""
        return None

    @cached_property
    def edge_channels(self) -> int:
        """The width of what :meth:`edge_positions` gives. Set it if there are no pair positions."""
        return self.pair_channels

    def edge_positions(self, graph: Graph) -> Tensor:
        """``[E + N, edge_channels]``, a row for each entry of the adjacency with self-loops.

        Override it for positions that only edges have, or to compute those of edges more cheaply.
        """
        return self.pair_positions(graph, edges_and_loops(graph))


class Refiner(Module):
    """Updates the positions between two attention layers, keeping their width.

    It is built from the settings of the attention layer that supplies it. One with a ``loss``
    is pretrained and frozen together with the embedder.
    """

    embedder_layers_replaced: ClassVar[int] = 0
    """How many of the embedder's layers the refiners stand in for.

    The embedder is told so in ``context.layers_left_out``. One that ignores it keeps its depth.
    """

    def __init__(self, config: Any, context: RefinerContext) -> None:
        super().__init__()

    def forward(self, positions: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError


class AttentionLayer(Component):
    """One attention layer. The harness adds dropout, residual, bias and activation around it."""

    sparse_input: ClassVar[bool] = False
    """Whether ``h`` may be an ``ops.SparseMatrix``, which ``ops.Linear`` takes."""

    deferred_input: ClassVar[bool] = False
    """Whether ``h`` goes to one ``ops.Linear`` and nowhere else. Not inherited.

    If that product is narrow, ``h`` may then be an object that stands for the last layer's
    activation, and that is computed in the same pass as the product.
    """

    refiner: ClassVar[type[Refiner] | None] = None

    without_positions: ClassVar[str | None] = None
    """The name of the layer that this one equals when there are no positions, if any."""

    control_embedder: ClassVar[str | None] = None
    """The embedder of its honest control, such as ``"random"``, if that is not ``"none"``.

    Name one if any positions at all change what the layer is, as when they choose further
    neighbours. Such a layer gets the positions at their full size from the first step.
    """

    out_edge_channels: int = 0
    """If it is set, ``forward`` also returns the edge features that the next layers get.

    They are ``[E + N, out_edge_channels]``, a row for each entry of the adjacency with self-loops.
    """

    def __init__(self, config: Any, context: LayerContext) -> None:
        super().__init__(config, context)

    def forward(self, h: Any, positions: Tensor, graph: Graph) -> Tensor | tuple[Tensor, Tensor]:
        """Map ``[N, in_channels]`` and ``[N, position_channels]`` to ``[N, heads, channels]``."""
        raise NotImplementedError

    def attention_weights(self, h: Any, positions: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Edges from source to target, ``[2, n]``, and their weights, ``[n, heads]``.

        A layer that calls one of the attention ops needs no code for this. Others may override it.
        """
        with ops.recorded_attention() as found:
            self(h, positions, graph)
        if len(found) != 1:
            raise NotImplementedError(
                f"{type(self).__name__} calls {len(found)} attention ops, and not just one, so it "
                "needs an attention_weights() of its own"
            )
        return found[0]


class Baseline(Component, Module):
    """A whole model. ``forward(graph)`` returns logits of shape ``[N, num_classes]``.

    One whose ``forward`` also takes ``nodes`` returns the logits of those nodes only, and is
    trained in mini-batches of them. One that takes ``pairs``, ``[2, n]``, predicts links without
    the harness's head: it returns a logit for each pair, ``[n]``. One that takes ``graphs``, each
    node's graph, pools by itself: it returns ``[graph.num_graphs, num_classes]``. One that takes
    ``pair_positions`` gets an embedder's, for each of ``all_pairs(graph)``.
    """

    preset: ClassVar[Mapping[str, Any]] = {}
    """Settings of the harness that suit this model, such as ``{"train.lr": 0.01}``."""

    backbone: ClassVar[bool] = False
    """Whether ``--all`` and globs cross it with the embedders. Not inherited."""

    def fit_epoch(self, graph: Graph, queries: Tensor, targets: Tensor, weights: Tensor) -> None:
        """Optional: learn without gradients. It is called in each epoch, on the whole training set.

        Such a baseline has no head. Its ``forward(graph, queries)`` returns ``[n, num_classes]``
        for the nodes, pairs or graphs that ``context.queries`` names. Values come standardised, and
        ``weights`` says how much each target counts, which is 0 for a blank.
        """
        raise NotImplementedError

    def param_groups(self) -> list[dict[str, Any]]:
        """Optional: groups for the optimiser, to give some parameters their own options."""
        return [{"params": list(self.parameters())}]
