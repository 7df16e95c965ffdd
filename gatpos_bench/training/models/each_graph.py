"""Applies an embedder that learns nothing to each graph of a set, as if that were its only one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.components import Embedder, EmbedderContext, Graph
from gatpos_bench.components.graph import whole_set_of
from gatpos_bench.components.pairs import all_pairs, rows_for_pairs
from gatpos_bench.components.per_graph import for_each_graph, gather
from gatpos_bench.components.precompute import own_generators, stored
from gatpos_bench.registry.code_versions import code_version
from gatpos_bench.registry.plugins import Plugin
from gatpos_bench.support.code_hashes import module_version
from gatpos_bench.training.models.several import on_pairs
from gatpos_bench.training.models.weights import checksums
from gatpos_bench.training.probes.parts import give_the_same, is_fixed, outputs_of

_WIDTHS, _NODES, _EDGES = range(3)
_Work = Callable[[Graph], tuple[Tensor, ...]]


class OnEachGraph(Embedder):
    """The embedder is built on each graph once, and its outputs are gathered into batches.

    So one that keeps the positions of the graph that it was built on needs no code for sets. Its
    width may depend on the graph. That of the widest training graph is kept, since nothing could
    be learnt about further channels.
    """

    def __init__(
        self,
        plugin: Plugin,
        config: Any,
        context: EmbedderContext,
        example: Embedder,
        is_random: bool,
    ) -> None:
        super().__init__(config, context)
        self._plugin, self._config, self._context = plugin, config, context
        # What it holds may come from a source that neither its code nor its files show.
        self._held = sorted((path, str(each)) for path, each in checksums(example).items())
        self._seed = int(torch.randint(2**31, ())) if is_random else 0
        widths = self._gathered(context.graph, _WIDTHS)
        self.out_channels, self.edge_channels, self.pair_channels = widths.amax(0).tolist()

    def forward(self, graph: Graph) -> Tensor:
        return _with_width(self._gathered(graph, _NODES), self.out_channels)

    def edge_positions(self, graph: Graph) -> Tensor:
        return _with_width(self._gathered(graph, _EDGES), self.edge_channels)

    def pair_positions(self, graph: Graph, pairs: Tensor) -> Tensor:
        """Those of all pairs are computed only if a model asks, since they may be many."""
        table = _with_width(self._gathered(graph, 0, self._on_all_pairs), self.pair_channels)
        return table if pairs is all_pairs(graph) else rows_for_pairs(table, graph, pairs)

    def _gathered(self, graph: Graph, part: int, on_one: _Work | None = None) -> Tensor:
        (whole, _), on_one = whole_set_of(graph), on_one or self._on_one
        starts, *rows = whole.cached(on_one, partial(self._compute, whole, on_one))
        return cast(Tensor, gather([starts[part], rows[part]], graph))

    def _compute(self, whole: Graph, on_one: _Work) -> list[Tensor]:
        on_cpu, plugin = whole.to("cpu"), self._plugin
        work = partial(for_each_graph, on_cpu, on_one)
        results: Iterable[Tensor]
        # Each trial draws its own noise, and a class in a script may rest on any variable.
        if self._seed or plugin.in_process:
            with own_generators(self._seed):
                results = work()
        else:
            code = (
                plugin.name,
                code_version(plugin.target),
                module_version(__name__),
                on_one.__name__,
            )
            told = self._context.num_classes, self._context.layers_left_out
            settings = [code, self._config.model_dump(mode="json"), told, self._held]
            results = stored(plugin.target, on_cpu, settings, work)
        return [each.to(whole.device) for each in results]

    def _on_one(self, graph: Graph) -> tuple[Tensor, ...]:
        embedder = self._built_on(graph)
        widths = [embedder.out_channels, embedder.edge_channels, embedder.pair_channels]
        return torch.tensor([widths]), *outputs_of(embedder, graph)

    @torch.no_grad()
    def _on_all_pairs(self, graph: Graph) -> tuple[Tensor, ...]:
        return (on_pairs(self._built_on(graph), graph, all_pairs(graph)),)

    def _built_on(self, graph: Graph) -> Embedder:
        return self._plugin.target(self._config, replace(self._context, graph=graph)).eval()


def build_embedder(plugin: Plugin, config: Any, context: EmbedderContext) -> Embedder:
    graph, build = context.graph, partial(plugin.target, config)
    if not graph.is_set:
        return build(context)
    largest = replace(context, graph=graph.select_graphs(graph.graph_sizes.argmax().view(1)))
    example = build(largest)
    if (example.out_channels or example.edge_channels) and is_fixed(example, largest.graph):
        is_random = not give_the_same(example.eval(), build(largest).eval(), largest.graph)
        return OnEachGraph(plugin, config, context, example, is_random)
    return build(context)


def _with_width(rows: Tensor, width: int) -> Tensor:
    return rows if rows.size(1) == width else F.pad(rows, (0, width - rows.size(1)))
