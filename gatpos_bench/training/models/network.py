"""Assembles a model's components into one network with the interface that the loop trains."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, cast

import torch
from torch import Tensor, nn

from gatpos_bench.components import Baseline, Context, EmbedderContext, Graph, RefinerContext
from gatpos_bench.components.graph import of_one_step
from gatpos_bench.components.pairs import completed
from gatpos_bench.ops.joined import join
from gatpos_bench.ops.shapes import expect_shape
from gatpos_bench.tasks.targets import Target
from gatpos_bench.tasks.task import Batch, Head, Perceptron
from gatpos_bench.training.models.each_graph import build_embedder
from gatpos_bench.training.models.gains import SMALL_GAIN, Gain
from gatpos_bench.training.models.inputs import Projections
from gatpos_bench.training.models.placebo import Placebo
from gatpos_bench.training.models.positions import Positions
from gatpos_bench.training.models.several import Several
from gatpos_bench.training.models.stack import AttentionStack
from gatpos_bench.training.models.weights import checksums
from gatpos_bench.training.probes.parts import BodyProbe, part_to_try
from gatpos_bench.training.settings.resolved import Settings

Body = AttentionStack | Baseline

_GRAPHS_AT_ONCE = 1024
_LINK_WIDTH = 32


class Network(nn.Module):
    """Positions, if the model has an embedder; a body; and the task's head."""

    def __init__(self, settings: Settings, context: Context, target: Target) -> None:
        super().__init__()
        model, task = settings.model, settings.task
        self.fits_itself = model.body.tags.fits_itself
        if self.fits_itself:
            context = replace(context, num_classes=target.channels)
        self.channels, self.takes = context.num_classes, model.body.tags.takes
        self.task, self.target = task, target
        self.is_capturable = not self.takes and all(part.tags.capturable for part in model.parts)
        self.positions = stages = build_positions(settings, context)
        sizes = (stages.channels, len(stages.stages)) if stages else (0, 0)
        self.projections = Projections(settings.train, context.graph.num_features, *sizes)
        self.gains = nn.ModuleList()
        self.first_trains_as_control = False
        self.uses_positions = True
        """While it is off, the body gets zeros in their place, and the network is its control."""
        self.edge_gain: Gain | None = None
        self.attends_to_all = settings.attends_to_all
        self.has_edge_positions = bool(stages and stages.embedder.edge_channels)
        pair_channels = stages.embedder.pair_channels if stages else 0
        self.gives_body_pairs = bool(pair_channels) and model.body.tags.takes_pair_positions
        if self.gives_body_pairs:
            context = replace(context, pair_channels=pair_channels)
        build = partial(_build_body, settings, context, self.projections.position_channels)
        answered = next((kind for kind in (task.queries, "nodes") if kind in self.takes), None)
        probe = BodyProbe(build, self.projections.position_channels, model.is_stacked, answered)
        is_sampled, is_gradual = settings.train.fanout > 0, settings.joins_gradually
        with torch.no_grad():
            if (
                stages
                and is_gradual
                and self.has_edge_positions
                and not (context.graph.num_edge_features or self.attends_to_all)
            ):
                graph, _ = self.projections(part_to_try(context.graph, is_sampled), [])
                self.has_edge_positions = probe.keeps_its_form(graph, stages.embedder.edge_channels)
            # The pairs of a whole set may be too many, and a learnt embedder may need all of them.
            is_costly = self.attends_to_all or (pair_channels and self.has_weights)
            graph = part_to_try(context.graph, False) if is_costly else context.graph
            if graph.num_nodes == 1:
                self.eval()  # Batch normalisation cannot train on one node.
            positions = [] if model.is_stacked else self.embed_all(graph)
            graph, positions = self._inputs(graph, positions)
        self.body = build(_join(graph, positions))
        has_weights = any(parameter.requires_grad for parameter in self.body.parameters())
        scores_links = bool(pair_channels) and settings.scores_pair_positions
        if is_gradual and has_weights and probe.can_open_a_gain(part_to_try(graph, is_sampled)):
            self._add_gains(settings, self.gives_body_pairs or scores_links)
        head_type = Head if self.fits_itself else task.head_type
        self.head = head_type(settings.sections, context, target, task.queries in self.takes)
        self.link_scorer = (
            Perceptron([pair_channels, _LINK_WIDTH, 1], 0.0) if scores_links else None
        )
        if stages:
            stages.keep_relative_positions(context.graph)
        self.as_built = checksums(self)
        self.shared: set[str] = set()
        """On a new graph: the buffers and attributes that it has taken from the trained network."""

    @property
    def has_weights(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def learns(self) -> bool:
        return self.has_weights or self.fits_itself

    def embed(self, graph: Graph) -> list[Tensor]:
        return self.positions(graph) if self.positions else []

    def embed_if_used(self, graph: Graph) -> list[Tensor]:
        return self.embed(graph) if self.uses_positions else []

    def embed_all(self, graph: Graph) -> list[Tensor]:
        """As :meth:`embed`, for a whole set, which may be too large for one pass."""
        if not self.positions or graph.num_graphs <= _GRAPHS_AT_ONCE:
            return self.embed(graph)
        parts = map(graph.select_graphs, torch.arange(graph.num_graphs).split(_GRAPHS_AT_ONCE))
        return [torch.cat(stage) for stage in zip(*map(self.embed, parts), strict=True)]

    def position_losses(self, graph: Graph, positions: list[Tensor]) -> list[Tensor]:
        return self.positions.losses(positions, graph) if self.positions and positions else []

    def forward(
        self, graph: Graph, positions: list[Tensor], queries: Tensor, messages: Graph | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """A prediction for each query and, in training, the body's auxiliary losses.

        The body sees only the edges of ``messages``, if that is given.
        """
        own, (graph, positions) = graph, self._inputs(graph, positions, messages)
        if isinstance(self.body, AttentionStack):
            output = self.body(graph, positions)
            outputs = self.head(output, queries, graph)
        else:
            graph = _join(graph, positions)
            output, outputs = self._ask_baseline(own, graph, queries)
        if self.positions and self.link_scorer is not None and self.uses_positions:
            scores = self.link_scorer(self._gained(self.positions.on_links(own, queries)))
            outputs = outputs + self.head.from_answers(scores.flatten(), queries)
        if isinstance(self.body, AttentionStack) or not (self.training and self.body.has_loss()):
            return self.target(outputs), []
        # A loss on the edges of `messages` would teach it those that later steps predict.
        given = graph if messages is None else graph.with_edges(own.edge_index)
        return self.target(outputs), [self.body.loss(output, given)]

    @torch.no_grad()
    def fit_epoch(self, train: Batch) -> None:
        """For a body that learns without gradients."""
        if self.has_weights:
            raise ValueError(
                "this baseline learns without gradients, so nothing before it can be trained. "
                "Use fixed positions, or set train.frozen=true for an embedder with a loss."
            )
        graph = _join(*self._inputs(train.graph, self.embed_all(train.graph)))
        targets, weights = (
            self.target.standardised(train.targets),
            self.target.weights(train.targets),
        )
        cast(Baseline, self.body).fit_epoch(graph, train.queries, targets, weights)

    def param_groups(self) -> list[dict[str, Any]]:
        if isinstance(self.body, AttentionStack):
            return [{"params": list(self.parameters())}]
        others = (module for module in self.children() if module is not self.body)
        groups = ({"params": list(module.parameters())} for module in others)
        return [*self.body.param_groups(), *(group for group in groups if group["params"])]

    def _inputs(
        self, graph: Graph, positions: list[Tensor], messages: Graph | None = None
    ) -> tuple[Graph, list[Tensor]]:
        joined = graph
        if self.positions:
            positions = self.positions.dealt(positions, graph) if self.uses_positions else []
        if self.attends_to_all:
            joined = completed(messages or graph)
        if self.positions and self.has_edge_positions:
            rows_on = (
                self.positions.on_all_pairs if self.attends_to_all else self.positions.on_edges
            )
            rows = [joined.edge_features(self_loops=True), self._gained(rows_on(graph))]
            joined = joined.with_edge_features(torch.cat(rows, dim=1), self_loops=True)
        if messages is not None and not self.attends_to_all:
            joined = (
                messages if joined is graph else of_one_step(joined.with_edges(messages.edge_index))
            )
        joined, positions = self.projections(joined, positions)
        if not self.uses_positions:
            shape = graph.num_nodes, self.projections.position_channels
            positions = [torch.zeros(shape, device=graph.device)]
        elif self.gains:
            positions = [gain(each) for gain, each in zip(self.gains, positions, strict=True)]
        return joined, positions

    def _gained(self, relative_positions: Tensor) -> Tensor:
        if not self.uses_positions:
            return torch.zeros_like(relative_positions)
        return relative_positions if self.edge_gain is None else self.edge_gain(relative_positions)

    def _add_gains(self, settings: Settings, uses_pairs: bool) -> None:
        assert self.positions is not None
        # A schedule is run once, so the positions come in during that run, from a small gain.
        self.first_trains_as_control = settings.train.schedule == "constant"
        first = 1.0 if self.first_trains_as_control else SMALL_GAIN
        if channels := self.projections.position_channels:
            # Without the features' dropout, noise is learnt by heart. A baseline applies its own.
            dropout = settings.stack.dropout if settings.model.is_stacked else 0.0
            dropout = max(dropout, settings.train.position_dropout)
            self.gains.extend(Gain(channels, first, dropout) for _ in self.positions.stages)
        if self.has_edge_positions or uses_pairs:
            self.edge_gain = Gain(self.positions.embedder.edge_channels, first)
        self.first_trains_as_control &= bool(self.gains or self.edge_gain)

    def _ask_baseline(self, own: Graph, graph: Graph, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The body's output on ``graph``, and the head's. Positions come from ``own``."""
        body: Callable[..., Tensor] = self.body
        if self.positions and self.gives_body_pairs:
            body = partial(body, pair_positions=self._gained(self.positions.on_all_pairs(own)))
        if self.fits_itself:
            output = body(graph, queries)
            expect_shape("the output for `queries`", output, queries.size(-1), self.channels)
            return output, output
        if self.task.queries in self.takes:
            output = body(graph, **{self.task.queries: self.head.argument(queries, graph)})
            return output, self.head.from_answers(output, queries)
        if "nodes" in self.takes:
            nodes, queries = self.head.nodes_read(queries, graph)
            output, rows = body(graph, nodes=nodes), len(nodes)
        else:
            output, rows = body(graph), graph.num_nodes
        expect_shape(f"the output of {type(self.body).__name__}", output, rows, self.channels)
        return output, self.head(output, queries, graph)


def _join(graph: Graph, positions: list[Tensor]) -> Graph:
    return graph.with_features(join(graph.features, *positions)) if positions else graph


def _build_body(settings: Settings, context: Context, position_channels: int, graph: Graph) -> Body:
    plugin, context = settings.model.body, replace(context, graph=graph)
    build = partial(plugin.target, settings.sections[plugin.name])
    if settings.model.is_stacked:
        return AttentionStack(build, settings.stack, context, position_channels)
    return build(replace(context, joined_channels=position_channels))


def build_positions(settings: Settings, context: Context) -> Positions | None:
    body, plugins = settings.model.body, settings.model.embedders
    if not plugins:
        return None
    refiner = body.tags.refiner if settings.model.is_stacked else None
    refined_layers = range(1, settings.stack.layers) if refiner else range(0)
    left_out = refiner.embedder_layers_replaced if refiner and refined_layers else 0
    embedder_context = EmbedderContext(**vars(context), layers_left_out=left_out)
    parts = [build_embedder(x, settings.sections[x.name], embedder_context) for x in plugins]
    embedder = parts[0] if len(parts) == 1 else Several(parts, embedder_context)
    contexts = (
        RefinerContext(
            **vars(context),
            position_channels=embedder.out_channels,
            layer=layer,
            depth=settings.stack.layers,
        )
        for layer in refined_layers
    )
    config = settings.sections[body.name]
    refiners = [refiner(config, each) for each in contexts] if refiner else []
    is_shuffled = settings.train.shuffle_positions and settings.model.has_positions
    placebo = Placebo(context.graph) if is_shuffled else None
    if is_shuffled or (refiners and not body.tags.takes_subgraphs):
        return Positions(embedder, refiners, 1 + len(refiners), placebo)
    # Frozen stages add no hops, so they need the whole graph also where the network is rebuilt.
    frozen = takewhile(lambda each: settings.is_frozen and each.has_loss(), (embedder, *refiners))
    count = max(len(list(frozen)), 0 if all(x.tags.takes_subgraphs for x in plugins) else 1)
    return Positions(embedder, refiners, on_whole_graph=count)
