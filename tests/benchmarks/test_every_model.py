"""The wide benchmark: an epoch of every model that PyG also has, on each task, small and large."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.settings.presets import preset_values
from tests.benchmarks.pyg.training import peer_of
from tests.support import dataset_named, experiment_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")

LAYERS = ["cnn+none", "gatv2+none", "dot-product+none"]
ON_ALL = [
    *("gcn", "gcn-tuned", "gin", "graphsage", "gat", *LAYERS, "gated-gcn", "gnn-plus"),
    *("chebnet", "gpr-gnn", "ggnn", "monet", "polynormer", "mlp"),
]
ON_ONE_GRAPH = [*ON_ALL, "sgformer"]
ON_SETS = [*ON_ALL, "gps", "top-k-pool", "sagpool", "diffpool"]
MODELS = {
    "citeseer": [*ON_ONE_GRAPH, "gps", "linkx"],
    "minesweeper": [*ON_ONE_GRAPH, "linkx"],
    "chameleon-filtered": ["dir-gnn"],
    "pubmed@unseen": ON_ONE_GRAPH,
    "usair": ON_ONE_GRAPH,
    "heart-pubmed": ON_ONE_GRAPH,
    "ogbg-molbace": [*ON_SETS, "mpnn"],
    "nci1": ON_SETS,
}
# The same tasks and kinds of features, on graphs that need no files.
TOYS = {
    "toy-homophilous": [*ON_ONE_GRAPH, "gps", "linkx"],
    "toy-unseen": ["gcn"],
    "toy-links": ["gcn", "cnn+none"],
    "toy-graphs": [*ON_SETS, "mpnn"],
}
# These are the defaults, in place of a dataset's preset, but Polynormer's global layers are in use.
USUAL = {"gat.output_heads": 1, "polynormer.local_steps": 0}
USUAL |= {"polynormer.heads": 1, "polynormer.width": 64}
USUAL |= {"polynormer.local_layers": 3, "dir-gnn.alpha": 0.5, "dir-gnn.layers": 3}
USUAL |= {f"linkx.{key}": 1 for key in ("layers", "adjacency_layers", "feature_layers")}
DEEP = {"gcn-tuned": "gcn-tuned", "graphsage": "graphsage"} | dict.fromkeys(LAYERS, "stack")


def cases(models):
    return [(model, dataset) for dataset, names in models.items() for model in names]


def race(duel, experiment, subject, case):
    with experiment.seeded():
        trainer = experiment.build()
        duel(subject, case, ours=Epochs(trainer).run_one, pyg=peer_of(trainer).epoch)


@pytest.mark.parametrize(("model", "dataset"), cases(MODELS))
def test_epoch(duel, preset_experiment, model, dataset):
    race(duel, preset_experiment(model, dataset, USUAL), f"an epoch on {dataset}", model)


@pytest.mark.parametrize("dataset", ["minesweeper", "tolokers"])
@pytest.mark.parametrize("model", DEEP)
def test_four_layers(duel, preset_experiment, model, dataset):
    experiment = preset_experiment(model, dataset, {f"{DEEP[model]}.layers": 4})
    race(duel, experiment, "an epoch of four layers", f"{model} on {dataset}")


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("model", "dataset"), cases(TOYS))
def test_the_peer_is_the_same_model(model, dataset, where):
    data = dataset_named(dataset)
    values = preset_values(
        Model.named(model, installed()), data.plugin, type(data.task), installed()
    )
    experiment = experiment_of(model, data, values | USUAL)
    experiment = replace(experiment, device=torch.device(where))
    with experiment.seeded():
        trainer = experiment.build()
        trainer.train_epoch()
        peer = peer_of(trainer)
        ours, theirs = trainer.predict(trainer.val[0]), peer.validation_predictions()
        # Of nodes whose scores tie, PyG keeps whichever was rounded up.
        tolerance = 1e-2 if model in ("top-k-pool", "sagpool") else 1e-3
        assert_close(ours, theirs, rtol=0, atol=tolerance * ours.abs().max().item())
        assert torch.tensor(peer.epoch()).isfinite().all()


def test_the_cost_of_positions(duel, preset_experiment):
    trials = {model: preset_experiment(model, "cora") for model in ("gcn", "gcn+laplacian")}
    with trials["gcn"].seeded():
        epochs = {model: Epochs(trial.build()).run_one for model, trial in trials.items()}
        duel("an epoch with and without positions", "cora", **epochs)
