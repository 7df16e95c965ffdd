"""Small graphs, and short ways to build what the harness builds."""

from pathlib import Path

import torch

from gatpos_bench.components import Context, Graph
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind, Plugin, Registry, installed
from gatpos_bench.tasks.loading import load_dataset
from gatpos_bench.tasks.nodes import NodeClassification
from gatpos_bench.tasks.targets import Classes
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.models.network import Network
from gatpos_bench.training.settings.resolved import Settings

CPU = torch.device("cpu")


def undirected(*edges):
    one_way = torch.tensor(edges, dtype=torch.long).view(-1, 2).T
    return torch.cat([one_way, one_way.flip(0)], dim=1)


def small_graph(density=1.0):
    """A triangle with a tail of three nodes, a separate pair, and an isolated node."""
    generator = torch.Generator().manual_seed(1)
    x = torch.randn(9, 20, generator=generator) * (torch.rand(9, 20, generator=generator) < density)
    return Graph(x, undirected((0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5), (6, 7)))


def context_of(graph, num_classes=3):
    nodes = torch.arange(0, graph.num_nodes, 2)
    return Context(
        graph=graph, num_classes=num_classes, train_nodes=nodes, train_labels=nodes % num_classes
    )


def registry_with(**components):
    """The installed plugins, and these classes under these names."""
    from gatpos_bench import components as api

    kinds = {
        api.Embedder: Kind.EMBEDDER,
        api.AttentionLayer: Kind.ATTENTION,
        api.Baseline: Kind.BASELINE,
        api.Dataset: Kind.DATASET,
    }
    extra = [
        Plugin(name, kind, "tests", "0", target)
        for name, target in components.items()
        for base, kind in kinds.items()
        if issubclass(target, base)
    ]
    return Registry([*installed().plugins, *extra])


def settings_of(model, values=None, registry=None, task=NodeClassification):
    values = {**task.preset, **(values or {})}
    return Settings.resolve(Model.named(model, registry or installed()), values, task)


def build_network(model, graph, values=None, registry=None):
    """A network in evaluation mode, with no parameter left at zero to hide a mistake."""
    network = Network(settings_of(model, values, registry), context_of(graph), Classes(3)).eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return network


def logits_of(network, graph):
    return network(graph, network.embed(graph), torch.arange(graph.num_nodes))[0]


def dataset_named(name, data_dir=Path()):
    return load_dataset(installed().get(name, Kind.DATASET), data_dir)


def experiment_of(model, dataset="toy-homophilous", values=None, registry=None, split=0, seed=0):
    loaded = dataset_named(dataset) if isinstance(dataset, str) else dataset
    return Experiment(
        settings_of(model, values, registry, type(loaded.task)), loaded, split, seed, CPU
    )
