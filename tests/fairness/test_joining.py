"""A cross starts as its control, and differs from it in nothing but the positions."""

from dataclasses import replace

import pytest
import torch
from torch_geometric.nn import SGConv

from gatpos_bench import ops
from gatpos_bench.components import AttentionLayer, Baseline, Embedder, Graph
from gatpos_bench.data.paths import dataset_in_memory
from gatpos_bench.ops.joined import join
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind, installed
from gatpos_bench.tasks.loading import LoadedDataset
from gatpos_bench.tasks.nodes import NodeClassification
from gatpos_bench.tasks.unseen_nodes import UnseenNodes
from gatpos_bench.training.probes.fitness import reason_it_cannot
from gatpos_bench.training.pruning import TuningRun
from gatpos_bench.training.settings.presets import preset_values
from gatpos_plugins.attention.cnn import CNNAttention
from tests.support import (
    dataset_named,
    experiment_of,
    logits_of,
    registry_with,
    settings_of,
    undirected,
)

BODIES = [
    "gcn",
    "gin",
    "mlp",
    "h2gcn",
    *sorted({*installed().names(Kind.ATTENTION)} - {"extended"}),
]


def untrained(model, dataset="toy-homophilous", values=None, registry=None):
    experiment = experiment_of(model, dataset, values, registry)
    with experiment.seeded():
        return experiment.build().network.eval(), experiment.graph


def effect_of_positions(network, graph):
    before = logits_of(network, graph)
    network.positions.embedder.positions.normal_()
    return (logits_of(network, graph) - before).abs().max() / before.abs().max()


@pytest.mark.parametrize("body", BODIES)
def test_as_its_control_a_cross_is_blind_to_its_positions(body):
    network, graph = untrained(f"{body}+random")
    assert network.first_trains_as_control
    assert effect_of_positions(network, graph) > 0.05
    network.uses_positions = False
    assert effect_of_positions(network, graph) == 0


@pytest.mark.parametrize("body", BODIES)
def test_under_a_schedule_the_positions_at_first_change_next_to_nothing(body):
    network, graph = untrained(f"{body}+random", values={"train.schedule": "cosine"})
    assert not network.first_trains_as_control
    assert effect_of_positions(network, graph) < 2e-3


@pytest.mark.parametrize("dataset", ["toy-homophilous", "toy-links", "toy-unseen"])
def test_the_first_training_is_the_same_whatever_the_positions_are(dataset):
    def history(is_shuffled):
        values = {"train.epochs": 8, "train.shuffle_positions": is_shuffled}
        result = experiment_of("gcn+rwse", dataset, values).run()
        assert result.epochs_as_control == 8
        return result.history[:8], result.history[8:12]

    (first, second), (same, other) = history(False), history(True)
    assert torch.equal(first, same)
    assert (second[:, :2] != other[:, :2]).all()


@pytest.mark.parametrize("epochs", [20, 21])
def test_no_state_of_a_cross_has_more_epochs_behind_it_than_its_control_may_have(epochs):
    """Positions of zero would otherwise gain whatever a longer training does."""

    class Zeros(Embedder):
        out_channels = 1

        def forward(self, graph):
            return torch.zeros(graph.num_nodes, 1)

    values = {"train.epochs": epochs, "train.select": "loss", "train.lr": 1e-3}
    trial = experiment_of("linear+zeros", values=values, registry=registry_with(zeros=Zeros))
    first, second = trial.run().history[:, 1].split(epochs)
    assert len(second) == epochs - 10
    assert first.argmin() == epochs - 1
    assert first[9] > second[0] > first[11]
    assert abs(second[-1] - first[-1]) < 0.2 * (first[9] - first[-1])


def test_each_training_of_a_cross_has_the_controls_patience():
    values = {"train.lr": 1e-12, "train.patience": 4, "train.min_epochs": 7}
    assert len(experiment_of("linear", values=values).run().history) == 7
    assert len(experiment_of("linear+degree", values=values).run().history) == 7 + 7


@pytest.mark.parametrize(
    ("dataset", "model", "helps"),
    [("toy-positional", "gcn+laplacian", True), ("toy-homophilous", "linear+random", False)],
)
def test_validation_decides_whether_the_positions_are_used(dataset, model, helps):
    values = {"train.epochs": 60, "train.lr": 0.05, "train.select": "loss"}
    result = experiment_of(model, dataset, values).run()
    assert result.best_epoch == result.history[:, 1].argmin()
    assert (result.best_epoch >= result.epochs_as_control) == helps
    assert result.trainer.network.uses_positions == helps


def test_the_embedder_waits_untrained_while_the_cross_is_its_control():
    experiment = experiment_of("gcn+planetoid-t", values={"train.lr": 0.05})
    with experiment.seeded():
        trainer = experiment.build()
        before = [each.clone() for each in trainer.network.positions.parameters()]
        trainer.network.uses_positions = False
        trainer.train_epoch()
    assert all(map(torch.equal, before, trainer.network.positions.parameters()))


def test_the_thesiss_models_and_no_others_join_plainly():
    registry, dataset = installed(), dataset_named("toy-homophilous").plugin
    bodies, embedders = ["gcn", *registry.names(Kind.ATTENTION)], registry.names(Kind.EMBEDDER)
    models = (Model.named(f"{body}+{each}", registry) for body in bodies for each in embedders)
    plain = {
        model.name
        for model in models
        if preset_values(model, dataset, NodeClassification, registry).get("train.join") == "plain"
    }
    assert plain == set(registry.suites()["thesis"].aliases.values())


def test_sparse_features_stay_sparse_and_give_what_dense_ones_would():
    x, positions = torch.randn(30, 40) * (torch.rand(30, 40) < 0.1), torch.randn(30, 3)
    joined = join(ops.SparseMatrix.from_dense(x), positions.requires_grad_())
    dense, weight = torch.cat([x, positions], dim=1), torch.randn(43, 5)
    assert isinstance(joined, ops.SparseMatrix)
    assert torch.equal(joined.to_dense(), dense)
    for product in ops.linear(joined, weight), ops.aggregate(weight, joined):
        torch.testing.assert_close(product, dense @ weight)
        [gradient] = torch.autograd.grad(product.sum(), positions)
        torch.testing.assert_close(gradient, weight[40:].sum(1).expand(30, 3))
    dropped = ops.dropout(joined, 0.5).to_dense()
    assert torch.equal(dropped, 2 * dense * (dropped != 0))
    assert 0 < dropped[:, 40:].count_nonzero() < positions.numel()


def test_a_layer_that_takes_distances_between_positions_gets_them_whole():
    class Distances(AttentionLayer):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.shape = context.heads, context.out_channels
            self.values = ops.Linear(context.in_channels, context.heads * context.out_channels)

        def forward(self, h, positions, graph):
            adjacency = graph.adjacency(self_loops=True)
            gaps = positions[adjacency.pattern.rows] - positions[adjacency.pattern.columns]
            logits = -gaps.square().sum(1, keepdim=True).expand(-1, self.shape[0])
            values = self.values(h).unflatten(1, self.shape)
            return ops.aggregate_heads(values, adjacency, ops.edge_softmax(logits, adjacency))

    network, _ = untrained("distances+laplacian", registry=registry_with(distances=Distances))
    assert not network.gains


class Cached(Baseline):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.layer = SGConv(context.graph.num_features, context.num_classes, cached=True)

    def forward(self, graph):
        return self.layer(graph.x, graph.edge_index)


class CachedInBatches(Cached):
    def forward(self, graph, nodes):
        return super().forward(graph)[nodes]


class ThroughNumPy(Cached):
    def forward(self, graph):
        return self.layer(torch.from_numpy(graph.x.numpy()), graph.edge_index)


@pytest.mark.parametrize("body", [Cached, CachedInBatches, ThroughNumPy])
def test_a_baseline_that_gives_its_features_no_gradient_gets_the_positions_whole(body):
    values = {"train.epochs": 40, "train.lr": 0.05, "laplacian.width": 4}
    trial = experiment_of("cached+laplacian", "toy-positional", values, registry_with(cached=body))
    assert trial.run().scores["val"] > 0.9


@pytest.mark.parametrize(("body", "takes_them"), [("gcn", False), ("gin", False), ("grit", True)])
def test_edge_positions_never_turn_a_body_into_another(body, takes_them):
    network, _ = untrained(f"{body}+rrwp")
    control, _ = untrained(f"{body}+none" if takes_them else body)
    assert network.has_edge_positions == takes_them
    assert [*map(type, network.body.modules())] == [*map(type, control.body.modules())]


def test_a_layer_names_its_honest_control():
    def control(name):
        return Model.named(name, installed()).control

    assert control("extended+laplacian") == "extended+random"
    assert control("extended+random") == "cnn+none"
    assert not untrained("extended+laplacian")[0].gains


def test_the_placebo_deals_every_row_to_another_node_and_changes_no_weight():
    real, graph = untrained("gcn+laplacian")
    placebo, _ = untrained("gcn+laplacian", values={"train.shuffle_positions": True})
    [rows], [dealt] = (each.positions.dealt(each.embed(graph), graph) for each in (real, placebo))
    assert sorted(rows.tolist()) == sorted(dealt.tolist())
    assert (rows == dealt).all(1).float().mean() < 0.02
    assert all(map(torch.equal, real.parameters(), placebo.parameters()))


@pytest.mark.parametrize("dataset", ["toy-homophilous", "toy-links", "toy-unseen", "toy-graphs"])
def test_the_placebo_covers_edge_positions_and_repeats_in_evaluation(dataset):
    values = {"train.shuffle_positions": True, "train.epochs": 2, "train.min_epochs": 0}
    trainer = experiment_of("grit+rrwp", dataset, values).run().trainer
    positions, graph = trainer.network.eval().positions, trainer.graph
    assert torch.equal(positions.on_edges(graph), positions.on_edges(graph))
    assert not torch.equal(positions.on_edges(graph), positions.embedder.edge_positions(graph))


def test_on_a_set_noise_is_drawn_afresh_in_each_step():
    network, graph = untrained("gin+random", "toy-graphs")
    assert torch.equal(network.embed(graph)[0], network.embed(graph)[0])
    assert not torch.equal(network.train().embed(graph)[0], network.embed(graph)[0])


@pytest.mark.parametrize("values", [{}, {"rwse.standardise": False, "train.position_width": 4}])
def test_a_channel_that_was_constant_in_training_is_not_blown_up(values):
    data = dataset_named("toy-graphs").data
    squares = undirected(*((n, n - n % 4 + (n + 1) % 4) for n in range(4 * data.num_graphs)))
    graphs = torch.arange(4 * data.num_graphs) // 4
    x = torch.ones(len(graphs), 1)
    data = replace(data, x=x, edge_index=squares, edge_attr=None, graph_of_node=graphs)
    values = values | {"train.join": "plain", "train.epochs": 8, "train.batch_size": 2}
    dataset = LoadedDataset(dataset_in_memory(data, "squares"), data)
    result = experiment_of("mlp+rwse", dataset, values | {"train.select": "last"}).run()
    network = result.trainer.network.eval()
    triangle = Graph(x[:3], undirected((0, 1), (1, 2), (0, 2)), None, torch.zeros(3).long())
    _, [positions] = network.projections(triangle, network.embed(triangle))
    assert positions.abs().max() < 2


def test_a_search_reads_the_epochs_in_which_positions_count():
    experiment = experiment_of("gcn+rwse", values={"train.epochs": 16})
    result = replace(experiment, tuning=TuningRun("loss", thresholds=((7, 0.0),))).run()
    assert len(result.history) == 16 + 7
    assert torch.equal(result.telling_history, result.history[16:])


def test_an_adoption_gets_the_first_losses_of_a_cross_from_five_epochs():
    experiment = experiment_of("gcn+rwse", values={"train.epochs": 12})
    short = replace(experiment, tuning=TuningRun("loss", thresholds=((5, 0.0),))).run()
    assert len(short.history) == 5
    assert torch.equal(short.first_losses, experiment.run().first_losses)
    other = experiment_of("gcn+rwse", values={"train.epochs": 12, "rwse.standardise": False})
    assert not torch.equal(short.first_losses, other.run().first_losses)


def test_a_try_sees_what_a_layer_does_with_positions():
    class Shifted(CNNAttention):
        def forward(self, h, positions, graph):
            return super().forward(h, positions.roll(1, 0), graph)

    settings = settings_of("shifted+rwse", {}, registry_with(shifted=Shifted), UnseenNodes)
    assert "in another order" in reason_it_cannot(settings)


def test_the_network_for_unseen_nodes_follows_when_positions_are_switched_back_on():
    trainer = experiment_of("gcn+rwse", "toy-unseen").build()

    def predictions(uses_positions):
        trainer.network.uses_positions = uses_positions
        return trainer.predict(trainer.val[0])

    first, without, again = map(predictions, (True, False, True))
    assert torch.equal(first, again)
    assert not torch.equal(first, without)
