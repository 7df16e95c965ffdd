from dataclasses import replace

import networkx as nx
import pytest
import torch

from gatpos_bench.components import GraphSetData, Split
from gatpos_bench.tasks.duplicates import graph_fingerprints
from gatpos_bench.tasks.graphs import WholeGraphs
from tests.support import undirected


def set_of(graphs, labels):
    """The last graph is the test set, and the one before it the validation set."""
    whole, rows = nx.disjoint_union_all(graphs), torch.arange(len(graphs))
    return GraphSetData(
        x=torch.ones(len(whole), 1),
        edge_index=undirected(*whole.edges),
        graph_of_node=torch.repeat_interleave(torch.tensor([len(each) for each in graphs])),
        y=torch.tensor(labels),
        splits=[Split(rows < rows[-2], rows == rows[-2], rows == rows[-1])],
    )


def share(data):
    return WholeGraphs(data).facts()["duplicate_share"]


def test_no_two_small_trees_pass_for_duplicates():
    trees = [*nx.nonisomorphic_trees(10)]
    data = set_of([nx.path_graph(2), *trees], [1] + [0] * len(trees))
    assert len(graph_fingerprints(data).unique()) == 1 + 106


@pytest.mark.parametrize("change", [None, "y", "x", "edge_attr"])
def test_a_renumbered_copy_is_a_duplicate_unless_a_target_or_a_feature_differs(change):
    path, renumbered = nx.path_graph(4), nx.empty_graph(4)
    renumbered.add_edges_from([(2, 0), (0, 3), (3, 1)])
    data = set_of([path, nx.star_graph(3), nx.cycle_graph(4), renumbered], [0, 1, 1, 0])
    data = replace(data, edge_attr=torch.zeros(data.edge_index.size(1), 2))
    if change:
        getattr(data, change)[-1] += 1
    assert share(data) == (change is None)


@pytest.mark.parametrize(
    ("last", "is_duplicate"), [([(1, 0), (0, 2)], True), ([(0, 1), (3, 2)], False)]
)
def test_the_direction_in_which_an_edge_is_listed_decides_nothing(last, is_duplicate):
    data = set_of([nx.empty_graph(4)] * 3 + [nx.path_graph(4)], [0, 1, 1, 0])
    edges = torch.cat([torch.tensor([(0, 1), (0, 2)]), torch.tensor(last) + 12]).T
    assert share(replace(data, edge_index=edges)) == is_duplicate
