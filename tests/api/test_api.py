import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gatpos_bench
from gatpos_baselines.mlp import MLP
from gatpos_bench.components import Embedder
from gatpos_bench.errors import InputError
from gatpos_bench.results.store import read_records
from gatpos_plugins.embedders.planetoid_transductive import PlanetoidTransductive
from tests.support import dataset_named, experiment_of
from tests.user_files import write_graph

TOY, SHORT = "toy-homophilous", {"train.epochs": 8}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Mine(MLP):
    pass


class Table(PlanetoidTransductive):
    pass


class Noise(Embedder):
    out_channels = 3

    def __init__(self, config, context):
        super().__init__(config, context)
        self.register_buffer("drawn", torch.randn(context.graph.num_nodes, 3), persistent=False)

    def forward(self, graph):
        return self.drawn


def run(models, datasets=TOY, **options):
    defaults = {"splits": 1, "settings": SHORT, "device": "cpu", "jobs": 1}
    return gatpos_bench.run(models, datasets, **defaults | options)


def toy_as_pyg():
    toy = dataset_named(TOY).data
    masks = {f"{name}_mask": mask for name, mask in toy.splits[0]._asdict().items()}
    return Data(x=toy.x, edge_index=toy.edge_index, y=toy.y, **masks)


@pytest.mark.slow
def test_a_class_on_a_data_object_scores_as_its_installed_twin():
    trials = run([("cnn", Table), Mine], toy_as_pyg())
    assert list(trials.model) == ["cnn+table", "mine"]
    assert all(re.fullmatch(r"graph-\w{8}", name) for name in trials.dataset)
    settings = {"cnn+planetoid-t": SHORT, "mlp": MLP.preset | SHORT}
    twins = (experiment_of(name, TOY, values).run() for name, values in settings.items())
    assert list(trials.test_score) == [twin.scores["test"] for twin in twins]
    assert trials.peak_memory_bytes.isna().all()
    pd.testing.assert_frame_equal(gatpos_bench.load_results(), trials)
    assert "cnn+table" in gatpos_bench.write_report().read_text()


def test_a_class_is_never_resumed_nor_averaged_with_its_past_but_a_graph_is_resumed():
    run([Mine, MLP], {"toy": toy_as_pyg()}, seeds=2)
    trials = run([Mine, MLP], {"toy": toy_as_pyg()})
    assert [r.model for r in read_records(Path("leaderboards"))][4:] == ["mine"]
    assert list(trials.model) == ["mine", "mlp", "mlp"]


def test_a_class_never_takes_a_plugins_row():
    trials = run(type("GCN", (MLP,), {}), settings={**SHORT, "local-gcn.width": 3})
    assert (trials.model.item(), trials.parameters.item()) == ("local-gcn", 97 * 3 + 4 * 4)


def test_the_process_is_left_as_it_was(monkeypatch):
    def state():
        is_flushing = float(torch.tensor(2e-38) / 4) == 0
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return torch.get_num_threads(), is_flushing, generators, sys.modules["__main__"].__spec__

    monkeypatch.setattr("gatpos_bench.execution.execute.configure_process", pytest.fail)
    torch.set_flush_denormal(False)
    before = state()
    folder = run(Mine, threads=2, save=True).saved.item()
    gatpos_bench.load_model(folder, model=Mine).predict()
    assert state() == before


def test_it_runs_off_the_main_thread():
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(run, Mine).result().status.item() == "ok"


def test_a_failure_is_a_row_and_an_interrupt_keeps_what_is_finished():
    def raising(name, error):
        def forward(self, graph):
            raise error

        return type(name, (MLP,), {"forward": forward})

    assert run(raising("Faulty", KeyError("k"))).error.item().startswith("KeyError: 'k'")
    with pytest.raises(KeyboardInterrupt):
        run([Mine, raising("Stopped", KeyboardInterrupt), ("cnn", Table)])
    assert list(gatpos_bench.load_results().model) == ["faulty", "mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "choose what to run"),
        ({"models": torch.nn.Linear}, "not a subclass of Embedder"),
        ({"models": torch.nn.ReLU()}, "not an instance of ReLU"),
        ({"models": "gcn", "datasets": []}, "datasets is empty"),
        ({"models": "gcn", "datasets": Mine}, "not of the kind dataset"),
        ({"models": "gcn", "datasets": Data(x=torch.ones(3, 1))}, "PyG Data with edge_index"),
        ({"models": "gcn", "splits": 0}, "splits: .* greater than 0"),
        ({"models": "gcn", "backend": "fast"}, "backend is one of"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        run(**arguments)
    assert not list(Path().iterdir())


def saved_table(folder, name):
    text = dict.fromkeys(["id", "split", "label", "prediction"], str)
    return pd.read_csv(Path(folder, name), dtype=text, keep_default_na=False)


@pytest.mark.parametrize(
    ("model", "settings"),
    [(("cml", Table), {"train.frozen": True, "train.pretrain_epochs": 3}), (("gcn", Noise), {})],
)
def test_a_saved_model_gives_the_saved_predictions_and_the_recorded_score(model, settings):
    graph = write_graph("pets", nodes=60)
    trial = run(model, graph, save=True, splits=2, settings=SHORT | settings).iloc[1]
    loaded = gatpos_bench.load_model(trial.saved, model=model)
    tables = {"predictions.csv": loaded.predict(), "positions.csv": loaded.positions()}
    for name, table in tables.items():
        saved = saved_table(Path(trial.predictions).parent, name)
        pd.testing.assert_frame_equal(saved, table.reset_index(), check_dtype=False, rtol=1e-6)
    predictions = loaded.predict()
    assert predictions.loc["059", ["split", "label"]].tolist() == ["", ""]
    test = predictions[predictions.split == "test"]
    assert (test.label == test.prediction).mean() == trial.test_score
    curves = saved_table(trial.saved, "curves.csv")
    assert len(curves) == trial.epochs
    assert curves.val_loss[trial.best_epoch] == pytest.approx(trial.val_loss)


def test_saving_repeats_only_unsaved_trials_and_loading_refuses_what_does_not_fit():
    graph = toy_as_pyg()
    folders = [run("mlp", {"toy": graph}, save=save).saved.item() for save in (False, True, True)]
    assert pd.isna(folders[0])
    assert len(list(read_records(Path("leaderboards")))) == 2
    assert len(gatpos_bench.load_model(folders[1]).predict()) == graph.num_nodes
    with pytest.raises(InputError, match="is not the data on which"):
        gatpos_bench.load_model(folders[1], dataset="toy-positional")
    with pytest.raises(InputError, match="holds no saved model"):
        gatpos_bench.load_model("leaderboards")
    Path(folders[1], "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="cannot be loaded into mlp"):
        gatpos_bench.load_model(folders[1], dataset=graph)


def test_names_stay_text_and_no_path_is_stored(tmp_path):
    graph = write_graph("a|b <b>", classes=("=1+1", "-1", "NA"), ids=("@x", "'+y", "a|b"))
    Path(graph, "dataset.toml").write_text("[nodes]\nmissing = []")
    folder, table = run(Mine, graph, save=True).loc[0, ["saved", "predictions"]]
    saved = saved_table(Path(table).parent, "predictions.csv")
    assert list(saved.id[:4]) == ["'@x", "''+y", "a|b", "003"]
    assert set(saved.label) == {"'=1+1", "-1", "NA", ""}
    assert gatpos_bench.load_model(folder, model=Mine).predict().label["@x"] == "=1+1"
    for page in Path("leaderboards").rglob("*.md"):
        assert r"a\|b \<b\>" in page.read_text() or page.name == "components.md"
        assert "<b>" not in page.read_text()
    for path in Path("leaderboards").rglob("*.*"):
        assert path.is_dir() or tmp_path.name.encode() not in path.read_bytes()


SCRIPT = """
import sys
import gatpos_bench

print("started")
gatpos_bench.load_results, gatpos_bench.write_report, gatpos_bench.compare
assert "torch" not in sys.modules
trials = gatpos_bench.run("gcn", "./pets", quick=True, save=True, jobs=1, device="cpu")
print(trials.status.item(), len(gatpos_bench.load_model(trials.saved.item()).predict()))
"""


def test_an_unguarded_script_runs_once_although_it_starts_a_worker():
    write_graph("pets")
    Path("script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout.split() == ["started", "ok", "24"], result.stderr
