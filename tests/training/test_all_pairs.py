"""Attention over all pairs, and the other ways in which a model gets pair positions."""

import math

import pytest
import torch
import torch.nn.functional as F

from gatpos_bench import ops
from gatpos_bench.components import Graph, all_pairs, count_pairs
from gatpos_bench.tasks.links import LinkPrediction
from gatpos_plugins.embedders.spe import SPE
from tests.baselines.graph_sets import assert_close, each_alone, graph_set
from tests.support import build_network, logits_of, settings_of, small_graph, undirected

ALL = {"stack.neighbourhood": "all", "stack.heads": 3, "stack.width": 4}
LAYERS = ["cnn", "transformer", "gatv2", "dot-product", "grit"]


def dense(rows, graph):
    sources, targets = all_pairs(graph)
    table = rows.new_zeros(graph.num_nodes, graph.num_nodes, rows.size(1))
    return table.index_put((targets, sources), rows)


def masked_softmax(logits, graph):
    is_apart = graph.graph_of_node[:, None] != graph.graph_of_node
    return logits.masked_fill(is_apart.unsqueeze(2), -torch.inf).softmax(1)


def test_all_pairs_are_those_within_a_graph_by_target():
    graphs = graph_set()
    expected = (graphs.graph_of_node[:, None] == graphs.graph_of_node).nonzero().T.flip(0)
    assert torch.equal(all_pairs(graphs), expected)
    assert count_pairs(graphs) == expected.size(1)


def test_attention_over_all_pairs_is_a_dense_masked_softmax():
    graphs = graph_set(edge_features=2)
    network, seen = build_network("dot-product+spd", graphs, ALL), []
    layer, (sources, targets) = network.body.blocks[0].attention, graphs.edge_index
    layer.register_forward_hook(lambda _, inputs, output: seen.append(output))
    logits_of(network, graphs)

    own = torch.zeros(graphs.num_nodes, graphs.num_nodes, 4)
    own[targets, sources, :3] = F.pad(graphs.edge_attr, (0, 1), value=1)
    own[..., 3] = torch.eye(graphs.num_nodes)
    positions = network.edge_gain(network.positions.on_all_pairs(graphs))
    terms = torch.cat([own, dense(positions, graphs)], dim=2) @ layer.edges.weights["edge_keys"]
    maps = layer.query, layer.key, layer.value
    q, k, v, e = (x.unflatten(-1, (3, 4)) for x in (*(graphs.x @ w for w in maps), terms))
    weights = masked_softmax((q[:, None] * (k + e)).sum(3) / math.sqrt(4), graphs)
    assert_close(seen[0], (weights.unsqueeze(3) * (v + e)).sum(1))


@pytest.mark.parametrize("sizes", [(5, 1, 19, 7, 2, 12, 6), (11,)], ids=["batch", "one"])
def test_a_bias_is_added_to_the_logits_of_its_pair(sizes):
    graphs = graph_set(sizes)
    q, k, v = torch.randn(3, graphs.num_nodes, 2, 4)
    bias = torch.randn(count_pairs(graphs), 2, requires_grad=True)
    weights = masked_softmax((q[:, None] * k).sum(3) / 2 + dense(bias, graphs), graphs)
    ours = ops.attention_within_graphs(torch.stack([q, k, v], 1), graphs.graph_sizes, bias=bias)
    theirs = (weights.unsqueeze(3) * v).sum(1)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each.square().sum(), bias) for each in (ours, theirs)))


@pytest.mark.parametrize(
    "model",
    [*(f"{layer}+spd" for layer in LAYERS), "grit+rrwp", "gatv2+spe", "gps+resistance+rwse"],
)
def test_a_graph_has_the_same_output_in_any_batch(model):
    graphs = graph_set(edge_features=2)
    network = build_network(model, graphs, {} if model.startswith("gps") else ALL)
    alone = [logits_of(network, each) for each in each_alone(graphs)]
    backwards = graphs.select_graphs(torch.arange(graphs.num_graphs).flip(0))
    assert_close(logits_of(network, backwards), torch.cat(alone[::-1]))


def test_grit_passes_its_edge_states_on_and_scales_by_the_real_degrees():
    graphs = graph_set(edge_features=2)
    network, seen = build_network("grit+rrwp", graphs, ALL), []
    for block in network.body.blocks:
        block.attention.register_forward_hook(lambda _, given, out: seen.append((given[2], out)))
    logits_of(network, graphs)
    (first, (_, states)), (second, _) = seen
    assert states.shape == (count_pairs(graphs), 12)
    assert_close(second.edge_features(self_loops=True), states)
    assert first.degrees.tolist() == second.degrees.tolist() == graphs.degrees.tolist()


@pytest.mark.parametrize("model", ["dot-product+none", "grit+rrwp"])
def test_a_graph_whose_pairs_do_not_fit_is_declined(model):
    x, members = torch.ones(40_000, 1), torch.arange(40_000) // 20
    settings = settings_of(model, ALL)
    assert "GB" in settings.reason_to_decline(Graph(x, undirected()))
    assert settings.reason_to_decline(Graph(x, undirected(), None, members)) is None


def test_a_link_has_the_same_positions_in_both_directions():
    graph = small_graph()
    positions = build_network("gcn+rrwp", graph).positions
    pairs = torch.randint(graph.num_nodes, (2, 50))
    assert_close(positions.on_links(graph, pairs), positions.on_links(graph, pairs.flip(0)))


def test_an_embedder_can_decline_all_pairs_but_the_edges():
    graph = Graph(torch.ones(10_000, 1), undirected((0, 1)))

    def reason(values):
        return settings_of("gcn+rrwp", values, task=LinkPrediction).reason_to_decline(graph)

    assert "task.pair_positions=false" in reason({})
    assert reason({"task.pair_positions": False}) is None


def test_a_layer_whose_control_has_node_positions_needs_some_itself():
    assert "spd gives none" in settings_of("extended+spd").model.reason_to_skip()
    assert settings_of("extended+spd+rwse").model.reason_to_skip() is None


def test_learnt_positions_of_pairs_are_not_computed_for_a_whole_set_at_once(monkeypatch):
    sizes, rows = [], SPE._rows
    monkeypatch.setattr(SPE, "_rows", lambda self, g: sizes.append(g.num_graphs) or rows(self, g))
    build_network("gin+spe", graph_set([2] * 300, edge_features=2))
    assert 0 < max(sizes) < 300


@pytest.mark.parametrize("part", ["dir-gnn", "magnetic-laplacian"])
def test_directions_that_follow_the_order_of_the_nodes_are_declined(part):
    model = part if part == "dir-gnn" else f"cnn+{part}"
    x, path = torch.ones(40, 1), torch.arange(40).unfold(0, 2, 1).T
    for edges in (path, path.flip(0)):
        graph = Graph(x, edges).undirected()
        assert f"{part}.trust_order=true" in settings_of(model).reason_to_decline(graph)
        assert settings_of(model, {f"{part}.trust_order": True}).reason_to_decline(graph) is None
    for edges in (torch.randperm(40)[path], torch.cat([path, path.flip(0)], dim=1)):
        assert settings_of(model).reason_to_decline(Graph(x, edges).undirected()) is None
