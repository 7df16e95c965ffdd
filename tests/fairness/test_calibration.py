"""On every task, useless positions cost nothing, and needed ones beat their placebo."""

from statistics import fmean

import networkx as nx
import numpy as np
import pytest
import torch

from gatpos_bench.components import (
    GraphSetData,
    LinkData,
    NodeData,
    Split,
    UnseenNodeData,
    link_splits,
)
from gatpos_bench.data.paths import dataset_in_memory
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.tasks.loading import LoadedDataset
from gatpos_bench.training.settings.presets import preset_values
from tests.support import experiment_of

TASKS = ["nodes", "unseen", "links", "graphs"]
BODIES = {"gcn": "gcn", "transformer": "cnn+none"}
"""Each with its control."""
SEEDS = 2
SHORTER = {"train.epochs": 120, "train.min_epochs": 0, "train.lr": 0.01}


def thirds(count):
    return [Split(*(torch.arange(count) // 4 % 3 == part for part in range(3)))]


def features_of(classes, tell, random):
    noise = random.standard_normal((len(classes), 8))
    return torch.from_numpy(noise + 2.5 * tell * np.eye(8)[classes]).float()


def rings(tell, random):
    """A graph is one ring of 12, or two of 6, which message passing cannot tell apart."""
    labels, nodes = np.arange(96) % 2, np.arange(96 * 12)
    length = np.where(labels, 6, 12).repeat(12)
    return GraphSetData(
        x=features_of(labels.repeat(12), tell, random) if tell else torch.ones(len(nodes), 1),
        edge_index=torch.from_numpy(
            np.stack([nodes, nodes - nodes % length + (nodes + 1) % length])
        ),
        graph_of_node=torch.from_numpy(nodes // 12),
        y=torch.from_numpy(labels),
        splits=thirds(96),
    )


def dataset_of(task, features_suffice):
    """Four communities, whose features name them or are noise. Else rings."""
    random, classes = np.random.RandomState(0), np.arange(480) % 4
    chance = np.where(classes[:, None] == classes, 0.07, 0.001)
    edges = torch.from_numpy(np.triu(random.random_sample(chance.shape) < chance, 1)).nonzero().T
    x = features_of(classes, True, random) if features_suffice else torch.ones(480, 1)
    if task == "graphs":
        data = rings(features_suffice, random)
    elif task == "nodes" and not features_suffice:
        # On communities any names would do, since labels spread along the edges of a known graph.
        graphs = rings(False, random)
        place = graphs.graph_of_node
        split = Split(*(mask[place] for mask in graphs.splits[0]))
        data = NodeData(x=graphs.x, edge_index=graphs.edge_index, y=graphs.y[place], splits=[split])
    elif task == "links" and not features_suffice:
        # On communities, names would do as well as any positions here too.
        grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(20, 24))
        splits = link_splits(torch.tensor([*grid.edges]).T, len(grid), 1)
        data = LinkData(x=torch.ones(len(grid), 1), splits=splits)
    elif task == "links":
        data = LinkData(x=x, splits=link_splits(edges, 480, 1))
    else:
        kind = NodeData if task == "nodes" else UnseenNodeData
        data = kind(x=x, edge_index=edges, y=torch.from_numpy(classes), splits=thirds(480))
    return LoadedDataset(dataset_in_memory(data, task), data)


def mean_score(model, dataset, values=(), **settings):
    task, is_featureless = type(dataset.task), dataset.data.x.size(1) == 1
    standard = preset_values(
        Model.named(model, installed()), dataset.plugin, task, installed(), is_featureless
    )
    shorter = {"train.epochs": 15, "train.batch_size": 8} if task.name == "graphs" else SHORTER
    own = {f"train.{name}": value for name, value in settings.items()}
    values = standard | shorter | own | dict(values)
    runs = (experiment_of(model, dataset, values, seed=seed).run() for seed in range(SEEDS))
    return fmean(run.scores["test"] for run in runs)


def margin_on(task):
    """On links, names alone go most of the way to a perfect score on any graph."""
    return 0.05 if task == "links" else 0.1


def cross_of(body, task):
    return f"{body}+{'rwse' if task in ('nodes', 'graphs') else 'de-spd'}"


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("task", TASKS)
def test_where_features_suffice_the_placebo_is_level_with_the_control(task, body):
    dataset = dataset_of(task, features_suffice=True)
    control = mean_score(BODIES[body], dataset)
    assert control > 0.8
    assert mean_score(cross_of(body, task), dataset, shuffle_positions=True) > control - 0.03


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("task", TASKS)
def test_where_positions_are_needed_they_beat_the_placebo(task, body):
    dataset, cross = dataset_of(task, features_suffice=False), cross_of(body, task)
    placebo = mean_score(cross, dataset, shuffle_positions=True)
    assert mean_score(cross, dataset) > placebo + margin_on(task)


ALL_PAIRS = {"stack.neighbourhood": "all", "stack.layers": 2, "stack.heads": 2}
WITH_PAIR_POSITIONS = [
    ("links", "gcn+resistance", "gcn", {}),
    ("graphs", "dot-product+spd", "dot-product+none", ALL_PAIRS),
    ("nodes", "gatv2+rrwp", "gatv2+none", {}),
]
"""They reach the scorer of links, attention over all pairs, and attention along the edges."""


@pytest.mark.parametrize(("task", "cross", "control", "values"), WITH_PAIR_POSITIONS)
def test_pair_positions_that_say_nothing_cost_nothing(task, cross, control, values):
    dataset = dataset_of(task, features_suffice=True)
    without = mean_score(control, dataset, values)
    assert without > 0.8
    assert mean_score(cross, dataset, values, shuffle_positions=True) > without - 0.03


@pytest.mark.parametrize(("task", "cross", "control", "values"), WITH_PAIR_POSITIONS)
def test_pair_positions_that_are_needed_beat_the_placebo(task, cross, control, values):
    dataset = dataset_of(task, features_suffice=False)
    placebo = mean_score(cross, dataset, values, shuffle_positions=True)
    assert mean_score(cross, dataset, values) > placebo + margin_on(task)
