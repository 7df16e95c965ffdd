"""What surrounds the epochs, beside PyG: encodings, a run through each interface, prediction."""

import subprocess
import sys
from itertools import count

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data

import gatpos_bench
from tests.benchmarks.pyg.training import peer_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")

TRANSFORMS = {
    "rwse": lambda config: T.AddRandomWalkPE(config.steps),
    "laplacian": lambda config: T.AddLaplacianEigenvectorPE(config.width, is_undirected=True),
}
RUNS = {"citeseer": ("gcn", 10, 200), "ogbg-molbace": ("gin", 1, 30)}
"""The model, its splits and its epochs."""


@pytest.mark.parametrize("dataset", ["citeseer", "minesweeper", "ogbg-molbace"])
@pytest.mark.parametrize("embedder", TRANSFORMS)
def test_precomputation(duel, preset_experiment, embedder, dataset, monkeypatch, tmp_path):
    """Ours is all that comes before the first epoch, with an empty cache."""
    numbers, experiment = count(), preset_experiment(f"gcn+{embedder}", dataset)
    whole, transform = (
        experiment.whole_graph,
        TRANSFORMS[embedder](experiment.settings.sections[embedder]),
    )
    graphs = (
        map(whole.select_graphs, torch.arange(whole.num_graphs).split(1))
        if whole.is_set
        else [whole]
    )
    graphs = [Data(edge_index=each.edge_index, num_nodes=each.num_nodes) for each in graphs]

    def ours():
        monkeypatch.setenv("GATPOS_BENCH_CACHE", str(tmp_path / str(next(numbers))))
        preset_experiment(f"gcn+{embedder}", dataset).build()

    duel(
        "precomputation",
        f"{embedder} on {dataset}",
        ours=ours,
        pyg=lambda: [*map(transform, graphs)],
    )


@pytest.mark.parametrize("interface", ["command", "python"])
@pytest.mark.parametrize("dataset", RUNS)
def test_a_whole_run(duel, preset_experiment, real_data, dataset, interface, tmp_path, device):
    """Ours also plans, hashes, tests and writes its pages. The peer is given its data."""
    (model, splits, epochs), numbers = RUNS[dataset], count()
    settings = {"train.epochs": epochs, "train.min_epochs": epochs}
    trainers = [preset_experiment(model, dataset, split=split).build() for split in range(splits)]

    def ours():
        options = {"splits": splits, "seeds": 1, "jobs": 1, "device": device.type}
        options |= {"out": tmp_path / str(next(numbers)), "data_dir": real_data}
        if interface == "python":
            gatpos_bench.run(model, dataset, settings=settings, **options)
            return
        line = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        line += [f"--set={key}={value}" for key, value in settings.items()]
        python("-m", "gatpos_bench", "run", "--models", model, "--datasets", dataset, *line)

    def pyg():
        if interface == "command":
            python("-c", "import torch_geometric.nn")
        for peer in map(peer_of, trainers):
            for _ in range(epochs):
                peer.epoch()

    duel("a whole run", f"{model} on {dataset}, by {interface}", ours=ours, pyg=pyg)


@pytest.mark.parametrize("dataset", RUNS)
def test_prediction(duel, preset_experiment, dataset):
    trainer = preset_experiment(RUNS[dataset][0], dataset).build()
    peer, [val] = peer_of(trainer), trainer.val
    duel(
        "a prediction", dataset, ours=lambda: trainer.predict(val), pyg=peer.validation_predictions
    )


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
