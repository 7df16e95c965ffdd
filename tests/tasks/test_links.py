from dataclasses import replace

import pytest
import torch

import gatpos_bench
from gatpos_baselines.mlp import MLP
from gatpos_bench.components import MRR, Baseline, LinkData, link_splits
from gatpos_bench.components.link_data import pair_keys
from gatpos_bench.training.probes.fitness import reason_it_cannot
from gatpos_bench.training.pruning import TuningRun
from tests.pins.cases import ONE_OF_EACH
from tests.support import registry_with
from tests.tasks.samples import LINKS, TOY, experiment_on, generator

[SPLIT] = LINKS.splits


def keys(pairs):
    return set(pair_keys(pairs, TOY.num_nodes).flatten().tolist())


@pytest.fixture(scope="module")
def noise():
    """Nothing in it can predict an edge. Its 600 test edges give an AUC an error of 0.017."""
    edges = torch.randint(1000, (2, 6000), generator=generator())
    return LinkData(
        x=torch.randn(1000, 16, generator=generator()), splits=link_splits(edges, 1000, 1)
    )


@pytest.mark.parametrize("model", ONE_OF_EACH)
@pytest.mark.slow
def test_no_model_predicts_the_links_of_a_random_graph(model, noise):
    values = {"train.epochs": 8, "train.lr": 0.02, "train.select": "last"}
    experiment = experiment_on(noise, model, values)
    if experiment.settings.reason_by_tags():
        assert experiment.settings.model.body.tags.takes == {"graphs"}
    elif experiment.settings.reason_to_decline(experiment.whole_graph):
        assert "coordinates" in model
    else:
        assert experiment.run().scores["test"] == pytest.approx(0.5, abs=0.06)


def test_that_test_would_notice_held_out_edges_in_the_graph(noise):
    experiment = experiment_on(noise, "gcn", {"train.epochs": 8, "head.scorer": "dot"})
    vars(experiment)["sets"] = noise.splits[0]._replace(train=torch.cat(noise.splits[0][:3], dim=1))
    assert experiment.run().scores["test"] > 0.6


@pytest.mark.parametrize("hidden", [0, 0.3])
@pytest.mark.parametrize("model", ["gcn+laplacian", "transformer+deepwalk", "cml+sage", "h2gcn"])
def test_the_held_out_edges_change_no_training_loss(model, hidden):
    swapped = SPLIT._replace(
        val=SPLIT.test_negatives,
        test=SPLIT.val_negatives,
        val_negatives=SPLIT.test,
        test_negatives=SPLIT.val,
    )
    first, second = (
        experiment_on(replace(LINKS, splits=[split]), model, {"task.hidden_edges": hidden}).run()
        for split in (SPLIT, swapped)
    )
    assert torch.equal(first.history[:, 0], second.history[:, 0])
    assert not torch.equal(first.history[:, 1], second.history[:, 1])


@pytest.mark.parametrize("scorer", ["mlp", "dot"])
def test_a_model_for_nodes_learns_links_and_scores_both_directions_alike(scorer):
    values = {"train.epochs": 60, "train.lr": 0.01, "head.scorer": scorer}
    training = experiment_on(LINKS, "gcn", values).run()
    assert training.scores["test"] > 0.65
    [batch], predict = training.trainer.val, training.trainer.predict
    assert torch.equal(predict(batch), predict(replace(batch, queries=batch.queries.flip(0))))


@pytest.mark.parametrize("model", ["cnn+none", "cnn+laplacian", "gat"])
def test_a_model_that_averages_equal_features_scores_exactly_chance(model):
    training = experiment_on(replace(LINKS, x=torch.ones(400, 1)), model).run()
    assert set(training.scores.values()) == {0.5}


def test_the_order_and_direction_of_training_edges_change_nothing():
    shuffled = SPLIT.train.flip(0)[:, torch.randperm(SPLIT.train.size(1))]
    first, second = (
        experiment_on(replace(LINKS, splits=[split]), "gcn")
        for split in (SPLIT, SPLIT._replace(train=shuffled))
    )
    assert first.dataset.content_hash == second.dataset.content_hash
    assert torch.equal(first.run().history, second.run().history)


def epochs(count=2, **values):
    experiment = experiment_on(LINKS, "gcn", {k.replace("__", "."): v for k, v in values.items()})
    settings, [train] = experiment.settings, experiment.batches("train")
    task = experiment.dataset.task
    return [list(task.epoch(train, settings.sections, settings.batch_size)) for _ in range(count)]


def test_negatives_are_fresh_and_avoid_the_training_edges_alone():
    drawn = [
        keys(batch.queries[:, batch.targets == 0])
        for [batch] in epochs(task__negatives=3, task__hidden_edges=0)
    ]
    assert len(drawn[0] & drawn[1]) < 0.2 * len(drawn[0])
    assert not drawn[0] & keys(SPLIT.train)
    assert drawn[0] & keys(SPLIT.test)


def test_mini_batches_cover_each_edge_once():
    [batches] = epochs(1, train__batch_size=500, task__hidden_edges=0, task__supervised_edges=0)
    edges = torch.cat([batch.queries[:, batch.targets == 1] for batch in batches], dim=1)
    assert max(len(batch.targets) for batch in batches) == 500
    assert (edges.size(1), keys(edges)) == (SPLIT.train.size(1), keys(SPLIT.train))


def test_hidden_edges_are_the_ones_that_are_predicted():
    [[batch]] = epochs(1, task__hidden_edges=0.25)
    predicted = keys(batch.queries[:, batch.targets == 1])
    assert len(predicted) == round(0.25 * SPLIT.train.size(1))
    assert keys(batch.messages.edge_index) == keys(SPLIT.train) - predicted


def test_a_search_redraws_validation_edges_from_outside_the_test_set():
    inner = replace(experiment_on(LINKS, "gcn"), tuning=TuningRun("loss", 1)).sets
    assert keys(inner.train) | keys(inner.val) == keys(SPLIT.train) | keys(SPLIT.val)
    assert len(keys(inner.val)) == len(keys(SPLIT.val)) > len(keys(inner.val) & keys(SPLIT.val))


class SameClass(Baseline):
    """Knows the answer, and has no parameters."""

    def forward(self, graph, pairs):
        return (pairs[0] % 4 == pairs[1] % 4).float()


def test_a_model_without_parameters_is_scored_and_saved_with_negatives_for_each_edge(tmp_path):
    edges = SPLIT.test[:, SPLIT.test[0] % 4 == SPLIT.test[1] % 4]
    others = (edges[1].unsqueeze(1) + torch.tensor([1, 2, 3])) % TOY.num_nodes
    negatives = torch.stack([edges[0].unsqueeze(1).expand_as(others), others])
    is_free = ~torch.isin(pair_keys(negatives, 400), pair_keys(TOY.edge_index, 400)).any(1)
    split = SPLIT._replace(test=edges[:, is_free], test_negatives=negatives[:, is_free])
    data = replace(LINKS, splits=[split], metric=MRR, node_ids=[f"n{i}" for i in range(400)])
    [trial] = gatpos_bench.run(SameClass, data, save=True, out=tmp_path).itertuples()
    assert (trial.status, trial.epochs, trial.parameters, trial.test_score) == ("ok", 1, 0, 1)
    assert not any(key.startswith("head.") for key in trial.settings)
    table = gatpos_bench.load_model(trial.saved, model=SameClass, dataset=data).predict()
    test = table[table.split == "test"]
    assert len(test) == 4 * is_free.sum()
    assert (test.label == test.score).all()
    assert test.index[0] == tuple(f"n{node}" for node in split.test[:, 0].tolist())


class UsesLabels(MLP):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.nodes, self.labels = context.train_nodes, context.train_labels

    def forward(self, graph):
        return super().forward(graph).index_put((self.nodes, self.labels), torch.ones(()))


class FewClasses(MLP):
    def __init__(self, config, context):
        assert context.num_classes < 10, "too many classes"
        super().__init__(config, context)


@pytest.mark.parametrize(
    ("component", "reason"),
    [(UsesLabels, "it uses the labels of nodes"), (FewClasses, "too many classes")],
)
def test_a_model_for_nodes_that_cannot_predict_links_is_skipped(component, reason):
    experiment = experiment_on(LINKS, "mine", registry=registry_with(mine=component))
    assert reason in reason_it_cannot(experiment.settings)


def test_a_model_that_is_simply_broken_is_not_skipped():
    broken = type("Broken", (MLP,), {"forward": lambda self, graph: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        reason_it_cannot(experiment_on(LINKS, "mine", registry=registry_with(mine=broken)).settings)


def test_a_model_for_pairs_is_skipped_on_nodes():
    settings = experiment_on(TOY, "mine", registry=registry_with(mine=SameClass)).settings
    assert settings.reason_by_tags() == "mine predicts only for pairs, and this task is about nodes"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"val": SPLIT.train[:, :5].flip(0)}, "listed twice"),
        ({"test_negatives": SPLIT.train}, "is an edge"),
        ({"test": SPLIT.test + 400}, "outside 0 to 399"),
        ({"val": SPLIT.val.T}, "shape"),
        ({"val": SPLIT.val[:, :0]}, "no pairs"),
        ({"train": torch.zeros(2, 1).long()}, "self-loop"),
        ({"val_negatives": SPLIT.test_negatives.unsqueeze(2)}, "shape"),
    ],
)
def test_unsound_links_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(LINKS, splits=[SPLIT._replace(**change)])
