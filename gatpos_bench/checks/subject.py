"""Makes a whole model of one component, and trains it briefly on small generated graphs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.checks.check import CheckSkipped
from gatpos_bench.components import (
    Baseline,
    Context,
    Embedder,
    EmbedderContext,
    Graph,
    NodeData,
)
from gatpos_bench.components.pairs import all_pairs, edges_and_loops
from gatpos_bench.data.sample import sample_graph
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind, Plugin
from gatpos_bench.tasks.catalog import all_tasks
from gatpos_bench.tasks.graphs import WholeGraphs
from gatpos_bench.tasks.nodes import NodeClassification
from gatpos_bench.tasks.task import Task
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.probes.probe import sample_dataset
from gatpos_bench.training.settings.resolved import Settings, quick_values

POSITION_CHANNELS = 7
_STACK = {"stack.heads": 3, "stack.width": 4, "stack.output_heads": 2}


class _Positions(Embedder):
    """The partner of an attention layer."""

    out_channels = POSITION_CHANNELS

    def __init__(self, config: Any, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.table = nn.Parameter(torch.randn(context.graph.num_nodes, self.out_channels))

    def forward(self, graph: Graph) -> Tensor:
        return self.table


class _Smoothed(Embedder):
    """Its partner on new graphs, where a table has no meaning."""

    out_channels = POSITION_CHANNELS

    def forward(self, graph: Graph) -> Tensor:
        return ops.aggregate(graph.x[:, : self.out_channels], graph.adjacency())


class Readout(Baseline):
    """The partner of an embedder. It reads every kind of position."""

    def __init__(self, config: Any, context: Context) -> None:
        super().__init__(config, context)
        self.output = ops.Linear(context.graph.num_features, context.num_classes)
        self.edges = ops.EdgeTerms(context.graph.num_edge_features, sums=(context.num_classes,))
        self.pairs = ops.EdgeTerms(context.pair_channels, sums=(context.num_classes,))

    def forward(self, graph: Graph, pair_positions: Tensor | None = None) -> Tensor:
        output = self.output(graph.features)
        for terms in self.edges(graph.edge_features(self_loops=True)).values():
            output = output.index_add(0, edges_and_loops(graph)[1], terms, alpha=0.1)
        if pair_positions is not None:
            terms = self.pairs(pair_positions)["sums"]
            output = output.index_add(0, all_pairs(graph)[1], terms, alpha=0.01)
        return output


@dataclass(frozen=True)
class ComponentUnderTest:
    plugin: Plugin

    @property
    def tasks(self) -> list[type[Task]]:
        """Those that its tags allow. Most checks use the first."""
        model = self.settings(NodeClassification).model
        tasks = sorted(all_tasks().values(), key=lambda task: task is not NodeClassification)
        return [task for task in tasks if not Settings.resolve(model, {}, task).reason_by_tags()]

    def settings(self, task: type[Task] | None = None, embedder: Plugin | None = None) -> Settings:
        """The component's own settings, with every loop cut short as ``--quick`` does."""
        task = task or self.tasks[0]
        if self.plugin.kind is Kind.EMBEDDER:
            model = Model(stand_in(Kind.BASELINE, Readout), self.plugin)
        elif self.plugin.kind is Kind.ATTENTION:
            partner = _Smoothed if task.has_new_graphs or task is WholeGraphs else _Positions
            model = Model(self.plugin, embedder or stand_in(Kind.EMBEDDER, partner))
        else:
            model = Model(self.plugin)
        preset = _STACK if model.is_stacked else model.body.target.preset
        # Behind a gain near 0, no fault in the use of positions would show.
        values = {**task.preset, **preset, **quick_values(model, task), "train.join": "plain"}
        return Settings.resolve(model, values, task)

    def experiment(
        self, data: NodeData | None = None, settings: Settings | None = None, device: str = "cpu"
    ) -> Experiment:
        settings = settings or self.settings()
        try:
            dataset = sample_dataset(settings.task, data or sample_graph())
        except ValueError as error:
            raise CheckSkipped(str(error)) from None
        experiment = Experiment(settings, dataset, device=torch.device(device))
        if reason := settings.reason_to_decline(experiment.whole_graph):
            raise CheckSkipped(reason)
        return experiment


def stand_in(kind: Kind, target: type) -> Plugin:
    return Plugin("(partner)", kind, "gatpos-bench", "", target)


@contextmanager
def pretend_card() -> Iterator[None]:
    """A component that needs a real card, for kernels of its own, skips the check."""
    from gatpos_bench.checks.pretend_card import PretendCard  # It takes seconds to import.

    try:
        with PretendCard():
            yield
    except Exception as error:
        if re.search("driver|compiled with CUDA|CUDA enabled", str(error)):
            raise CheckSkipped("it needs a real GPU") from None
        raise
