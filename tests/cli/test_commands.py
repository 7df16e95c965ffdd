import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gatpos_bench.results.manifest import write_manifest
from gatpos_bench.results.store import exclusive_writer, read_records
from tests.records import manifest, record

SUBCLASS = "from gatpos_baselines.mlp import MLP\nclass Mine(MLP):\n    'My model.'\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--models gcnn", "Did you mean 'gcn'?"),
        ("--models cnn+planetoid_t", "Did you mean 'cnn+planetoid-"),
        ("--models GATPOS-C-PT", "Did you mean 'GAT-POS-C-PT'?"),
        ("--models gcn+wavelet", "list` shows what there is"),
        ("--all --set train.gamma=1", "list` shows what there is"),
        ("--models 'zz*'", "no model matches"),
        ("--models gcn --datasets cora,chamelon", "Did you mean 'chameleon'?"),
        ("--models gcn --datasets ''", "--datasets is empty"),
        ("--suite theses", "Did you mean 'thesis'?"),
        ("--suite absent.toml", "No such file"),
        ("--all --set train.lrr=1", "Did you mean 'train.lr'?"),
        ("--all --set lr=1", "Did you mean 'train.lr'?"),
        ("--all --set train.lr=fast", "train.lr: Input should be a valid number"),
        ("--all --set train.lr=nan", "finite"),
        ("--all --set stack.dropout=1", "less than 1"),
        ("--all --set train.lr", "KEY=VALUE"),
        ("--all --set train.lr=1 --set Train.LR=2", "train.lr is given twice, as '1' and as '2'"),
        ("--all --set train.watch=caf\udce9", "is not UTF-8 text"),
        ("--models gcn --set stack.heads=2", "none of the chosen models"),
        ("--models cnn+random --set train.frozen=true", "needs an embedder or refiner with a loss"),
        ("--models cnn+sage --set train.pretrain_epochs=3", "needs train.frozen=true"),
        ("--models gcn --device gpu", "auto, cpu, cuda"),
        ("--models gcn --device cuda:99", "GPUs"),
        ("--all --seeds 1000000000", "at most 1000 seeds"),
        ("--all --models gcn", "choose what to run"),
        ("", "choose what to run"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_written(cli, arguments, message):
    result = cli(f"run {arguments}")
    assert result.exit_code == 2
    assert message in result.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("setting", ["train.batch_size=3", "head.width=8"])
def test_a_setting_of_another_task_is_refused_once_the_data_has_shown_its_own(cli, setting):
    result = cli(f"run --models gcn --datasets toy-homophilous --set {setting}")
    assert result.exit_code == 2
    assert "applies to none of the chosen models and datasets" in result.stderr
    assert not Path("leaderboards/manifest.json").exists()


def test_a_dry_run_lists_trials_and_skips_and_touches_nothing(cli):
    result = cli("run --models gcn,cg+none --datasets toy-positional,cora --seeds 2 --dry-run")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert {"gcn toy-positional 20 20 new", "gcn cora ? to be downloaded"} <= set(lines)
    assert "cg+none all it equals cnn+none" in lines
    assert list(Path().iterdir()) == []


def test_a_newer_record_is_refused_and_left_alone(cli):
    path = Path("leaderboards/results/x.jsonl")
    path.parent.mkdir(parents=True)
    path.write_text('{"format": 7}\n')
    for command in ("run --models gcn --datasets toy-positional", "report"):
        result = cli(command)
        assert result.exit_code == 2
        assert "x.jsonl, line 1, has format 7" in result.stderr
    assert path.read_text() == '{"format": 7}\n'
    assert not Path("leaderboards/manifest.json").exists()


def test_a_second_run_on_a_folder_stops(cli):
    with exclusive_writer(Path("out")):
        result = cli("run --models gcn --quick --out out")
    assert (result.exit_code, "another run is writing" in result.stderr) == (2, True)


def test_an_unavailable_dataset_fails_a_run_only_when_named(cli):
    named, unnamed = cli("run --models cg+none --datasets texas"), cli("run --models cg+none")
    assert (named.exit_code, unnamed.exit_code) == (1, 0)
    assert unnamed.stderr.count("error: texas: cannot download") == 1
    assert cli("data fetch texas").exit_code == 1


def test_a_missing_extra_is_met_with_packages_that_pip_can_find(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    result = cli("tune --models gcn --datasets cora --trials 1")
    assert result.exit_code == 2
    assert re.search(r'pip install "optuna>=[\d.]+"$', result.stderr)


def test_data_info(cli):
    output = " ".join(cli("data info toy-homophilous").stdout.split())
    for fact in (
        "Nodes 400",
        "Homophily 0.854",
        "50.0% / 25.0% / 25.0%",
        "Majority-class",
        "Credit",
    ):
        assert fact in output


def test_list_shows_package_summary_and_settings(cli, install):
    install("lab", SUBCLASS, baselines={"Mine": "Mine"})
    [entry] = [e for e in json.loads(cli("list --format json").stdout) if e["name"] == "mine"]
    assert (entry["kind"], entry["package"], entry["summary"]) == ("baseline", "lab", "My model.")
    assert entry["settings"]["width"] == {
        "default": 64,
        "description": "Channels of each hidden layer.",
    }
    assert "mine lab My model. width=64" in " ".join(cli("list").stdout.split())


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("assert False, 'needs a GPU'", "needs a GPU"),
        ("raise SystemExit('bye')", "SystemExit: bye"),
        ("class Mine: pass", "not a subclass of gatpos_bench.components.Baseline"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_work(cli, install, source, error):
    install("lab", source, baselines={"mine": "Mine"})
    listed, named = cli("list"), cli("run --models mine")
    rest = cli("run --all --datasets toy-homophilous --quick --dry-run")
    assert [result.exit_code for result in (listed, rest, named)] == [0, 0, 2]
    for output in (listed.stdout, rest.stderr, named.stderr):
        assert error in output
    assert "cnn+sage" in rest.stdout


def test_a_plugin_with_a_built_in_name_is_told_to_take_another(cli, install):
    install("lab", SUBCLASS, baselines={"gps": "Mine"})
    result = cli("run --models gps --datasets toy-graphs --quick --dry-run")
    assert result.exit_code == 2
    assert "Give the plugin's entry point another name" in result.stderr
    assert cli("run --models gcn --datasets toy-graphs --quick --dry-run").exit_code == 0


def test_two_plugins_with_one_name_are_an_error_that_names_both(cli, install):
    install("lab", SUBCLASS, baselines={"GCN": "Mine"})
    for command in ("list", "run --all --quick", "run --models gcn --quick"):
        result = cli(command)
        assert result.exit_code == 2
        assert "'gcn' is registered by gatpos-bench (baseline) and by lab" in result.stderr
    assert cli("run --models mlp --quick --dry-run").exit_code == 0


def test_report_check_notices_an_edited_page(cli):
    out = Path("leaderboards")
    assert cli("report").exit_code == 2
    with exclusive_writer(out) as writer:
        writer.append(record())
    write_manifest(out, manifest("gcn"))
    assert [cli(c).exit_code for c in ("report --check", "report", "report --check")] == [1, 0, 0]
    (out / "README.md").write_text((out / "README.md").read_text().replace("50.00", "90.00"))
    assert cli("report --check").exit_code == 1
    assert len(list(read_records(out))) == 1


@pytest.mark.parametrize("command", [["--help"], ["run", "--help"], ["report", "--out", "."]])
def test_help_and_report_do_not_import_torch(command, tmp_path):
    write_manifest(tmp_path, manifest("gcn"))
    line = [sys.executable, "-X", "importtime", "-m", "gatpos_bench", *command]
    if "report" in command:  # The first loads the plugins, to judge the records by their code.
        subprocess.run(line, cwd=tmp_path, capture_output=True, check=True)
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "gatpos_plugins"}
