"""A trial that is stopped goes on from its checkpoint, and ends as if nothing had happened."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gatpos_bench.execution import monitor
from gatpos_bench.execution.execute import execute
from gatpos_bench.execution.trial import Placement
from gatpos_bench.registry.plugins import installed
from gatpos_bench.results.store import read_records
from gatpos_bench.support import console
from gatpos_bench.training.capture import Epochs
from tests.planning.test_planning import plan
from tests.processes import outcomes, start_command, wait_until

TASKS = ["toy-homophilous", "toy-unseen", "toy-links", "toy-graphs"]
MEASURED = {"train_score", "val_score", "test_score", "val_loss", "epochs", "best_epoch"}
MEASURED |= {"status", "first_losses", "hit_epoch_cap", "epochs_as_control"}
PRETRAINED = """
from pathlib import Path
from gatpos_baselines.mlp import MLP

class Scaled(MLP):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.scale = float(Path("scale.txt").read_text())

    def forward(self, graph):
        return self.scale * super().forward(graph)
"""


class Killed(BaseException):
    pass


@pytest.fixture
def attempt(monkeypatch):
    """Run a trial for at most so many epochs. Give its outcome, if any, and the epochs run."""
    monkeypatch.setenv(monitor.CHECKPOINT_SECONDS, "0")
    run_some = Epochs.run_some

    def attempt(trial, most=None, device="cpu"):
        epochs = []

        def counted(self):
            if len(epochs) == most:
                raise Killed
            epochs.append(run_some(self))
            return epochs[-1]

        with monkeypatch.context() as patch:
            patch.setattr(Epochs, "run_some", counted)
            try:
                record = execute(trial, Placement(Path(), device), installed()).record
            except Killed:
                return None, len(epochs)
        assert record.status == "ok", record.error
        return record.model_dump(include=MEASURED), len(epochs)

    return attempt


def trial_of(model, dataset, **settings):
    values = {"train.epochs": 12} | settings
    return plan(model, datasets=[dataset], splits=1, settings=values).trials[0]


@pytest.mark.parametrize("dataset", TASKS)
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("gin", {"train.schedule": "plateau", "train.plateau_patience": 1}),
        ("gcn+random", {}),
        ("cnn+sage", {"stack.norm": "batch"}),
    ],
)
def test_killed_twice_it_ends_as_an_undisturbed_trial(attempt, tmp_path, dataset, model, settings):
    trial = trial_of(model, dataset, **settings)
    undisturbed, epochs = attempt(trial)
    trial = replace(trial, out=str(tmp_path))
    # A cross has five epochs of trial first, so the kills land in both of its trainings.
    most = 12 if epochs > 12 else 4
    assert [attempt(trial, most), attempt(trial, most)] == [(None, most)] * 2
    resumed, rest = attempt(trial)
    assert resumed == undisturbed
    assert rest <= epochs - 7


def test_a_checkpoint_of_other_code_or_a_damaged_one_is_not_used(attempt, tmp_path):
    trial = replace(trial_of("gcn", "toy-homophilous"), out=str(tmp_path))
    attempt(replace(trial, protocol=1), 6)
    undisturbed, epochs = attempt(trial)
    assert epochs == 12
    trial.checkpoint.write_bytes(trial.checkpoint.read_bytes()[:-100])
    assert attempt(trial) == (undisturbed, 12)


def test_a_checkpoint_is_dropped_when_a_file_that_the_model_read_has_changed(attempt, cli, install):
    install("lab", PRETRAINED, baselines={"scaled": "Scaled"})
    Path("scale.txt").write_text("1")
    Path("out").mkdir()
    trial = replace(trial_of("scaled", "toy-homophilous"), out="out")
    attempt(trial, 6)
    assert attempt(trial)[1] == 6
    Path("scale.txt").write_text("20")
    assert attempt(trial)[1] == 12


def test_a_long_trial_says_how_it_goes_and_writes_its_curves(inline, monkeypatch):
    monkeypatch.setattr(monitor, "_SECONDS_BETWEEN_NEWS", 0)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)
    line = "run --models gcn --datasets toy-links --splits 1 --set train.epochs=7 --tensorboard"
    assert "split 0, seed 0: epoch 1, loss " in inline(line).stderr
    [folder] = Path("leaderboards/tensorboard/toy-links").glob("gcn*/split-0-seed-0")
    [record], curves = read_records(Path("leaderboards")), EventAccumulator(str(folder)).Reload()
    scores = curves.Scalars("score/validation")
    assert [each.step for each in scores] == list(range(7))
    assert scores[record.best_epoch].value == pytest.approx(record.val_score, abs=1e-5)


LONG = "--models gcn --datasets toy-links --splits 1 --jobs 1 --device cpu "
LONG += "--set train.epochs=600 --set train.patience=600"


def wait_for_checkpoint(process):
    before = [path.stat().st_mtime_ns for path in Path("out").rglob("*.safetensors")]

    def is_new():
        assert process.poll() is None
        return [path.stat().st_mtime_ns for path in Path("out").rglob("*.safetensors")] > before

    wait_until(is_new)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it signals a group of processes")
def test_a_job_is_killed_then_requeues_itself_and_gets_the_same_score(inline, monkeypatch):
    monkeypatch.setenv(monitor.CHECKPOINT_SECONDS, "0.02")
    run = start_command(f"run {LONG} --out out")
    wait_for_checkpoint(run)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()

    Path("scontrol").write_text('#!/bin/sh\necho "$@" > requeued\n')
    Path("scontrol").chmod(0o755)
    for folder in (Path.cwd(), Path(sys.executable).parent):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    script = Path(__file__).parents[2] / "examples/requeue.sbatch"
    job = subprocess.Popen(["bash", script, *LONG.split(), "--out", "out"])
    wait_for_checkpoint(job)
    job.send_signal(signal.SIGUSR1)
    job.wait()
    assert Path("requeued").read_text() == "requeue 42\n"
    assert not outcomes(Path("out"))

    monkeypatch.delenv(monitor.CHECKPOINT_SECONDS)
    for out in ("out", "undisturbed"):
        assert inline(f"run {LONG} --out {out}").exit_code == 0
    assert outcomes(Path("out")) == outcomes(Path("undisturbed"))
    assert not list(Path("out").rglob("*.safetensors"))


@pytest.mark.gpu
@pytest.mark.parametrize("dataset", TASKS)
def test_on_a_gpu_it_goes_on_within_rounding(attempt, tmp_path, dataset):
    trial = trial_of("gcn+rwse", dataset, **{"train.lr": 1e-3, "train.select": "last"})
    undisturbed, _ = attempt(trial, device="cuda:0")
    trial = replace(trial, out=str(tmp_path))
    assert attempt(trial, 13, "cuda:0")[0] is None
    assert trial.checkpoint.exists()
    resumed, _ = attempt(trial, device="cuda:0")
    assert resumed["epochs"] == undisturbed["epochs"]
    assert resumed["val_loss"] == pytest.approx(undisturbed["val_loss"], rel=1e-2)
