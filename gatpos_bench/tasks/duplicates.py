"""Finds test items that a model could answer by recognising one from its training set.

The fingerprint of a set is the sum, modulo 2**64, of a random number for each member.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gatpos_bench.components import Graph, GraphSetData, NodeData, Split
from gatpos_bench.components.tensors import cells_of, distinct
from gatpos_bench.support.colours import mixed
from gatpos_bench.tasks.task import mean_over

_ROUNDS = 8
"""Of colour refinement. Graphs that differ only beyond this many edges pass for duplicates."""


def duplicate_share(fingerprints: Tensor, splits: Sequence[Split]) -> float:
    return mean_over(splits, lambda s: torch.isin(fingerprints[s.test], fingerprints[s.train]))


def node_fingerprints(data: NodeData) -> Tensor:
    """Numbers that are equal for nodes with the same label and the same, non-empty, out-edges."""
    num_nodes = data.num_nodes
    cells = distinct(cells_of(data.edge_index.flip(0), num_nodes))
    sources, targets = cells // num_nodes, cells % num_nodes
    generator = torch.Generator().manual_seed(0)
    as_target, as_label, unique = torch.randint(2**62, (3, num_nodes + 1), generator=generator)
    fingerprints = as_label[data.y.unique(return_inverse=True)[1]]
    fingerprints = fingerprints.index_add(0, sources, as_target[targets])
    return torch.where(torch.bincount(sources, minlength=num_nodes) > 0, fingerprints, unique[:-1])


def graph_fingerprints(data: GraphSetData) -> Tensor:
    """Numbers that are equal for graphs with one target that colour refinement cannot separate."""
    graph = Graph(torch.ones(data.num_nodes, 1), data.edge_index, data.edge_attr).undirected()
    sources, targets = graph.edge_index
    colours, of_edges = _of_rows(data.x), _of_rows(graph.edge_attr)
    for _ in range(_ROUNDS):
        colours = _mixed(colours.index_add(0, targets, _mixed(colours[sources] + of_edges)))
    return _of_rows(data.y).index_add(0, data.graph_of_node, colours)


def _of_rows(table: Tensor) -> Tensor:
    numbers = torch.ones(len(table), dtype=torch.int64)
    for column in table.to_dense().reshape(len(table), table.shape[1:].numel()).T:
        numbers = _mixed(numbers + column.double().view(torch.int64))
    return numbers


def _mixed(numbers: Tensor) -> Tensor:
    """torch cannot sum unsigned numbers, so the colours live in int64."""
    return torch.from_numpy(mixed(numbers.numpy().view(np.uint64)).view(np.int64))
