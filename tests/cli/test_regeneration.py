"""The commands of the leaderboard's workflow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gatpos_bench import load_results
from gatpos_bench.results.requests import Request, read_requests, write_requests
from tests.report.boards import Board

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(sys.platform != "linux", reason="the workflow runs on Linux")
@pytest.mark.slow
def test_shards_of_a_grid_merge_into_pages_that_pass_the_check(cli, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("board").mkdir()
    request = Request(models=["ml*"], datasets=["toy-homophilous", "toy-positional"], quick=True)
    write_requests(Path("board"), [request])
    for shard in "12":
        shutil.copytree("board", shard)
        subprocess.run([ROOT / ".ci/leaderboard", shard, f"{shard}/2", "5"], check=True)
        assert len(load_results(shard)) == 1
    assert cli("merge 1 2 --out board").exit_code == 0
    assert sorted(load_results("board").dataset) == ["toy-homophilous", "toy-positional"]
    assert cli("report --check --out board").exit_code == 0

    Path("board/requests.toml").write_text("no-such-key = 1")
    assert subprocess.run([ROOT / ".ci/leaderboard", "board", "1/2", "5"]).returncode != 0


@pytest.mark.skipif(sys.platform != "linux", reason="the workflow runs on Linux")
@pytest.mark.parametrize("folders", [["shards"], ["shards/shard-2", "shards/shard-7"]])
def test_the_merge_step_takes_one_surviving_shard_or_several(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    for number, folder in enumerate(folders):
        Board().add(f"graph-{number}", "gcn", 50).store(tmp_path / folder)
    workflow = yaml.safe_load((ROOT / ".github/workflows/leaderboard.yml").read_text())
    [step] = [s for s in workflow["jobs"]["pull-request"]["steps"] if s.get("name") == "Merge"]
    subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, check=True)
    assert len(load_results(tmp_path / "leaderboards")) == 10 * len(folders)


def test_the_published_requests_ask_for_every_published_row(cli):
    """The last of them is --all, which the weekly run goes on with. It is left out here."""
    copy = shutil.copytree(ROOT / "leaderboards", Path("published"))
    *named, everything = read_requests(copy)
    assert everything == Request(merge=False)
    write_requests(copy, named)
    result = cli("run --repeat published --dry-run")
    assert result.exit_code == 0, result.stderr
    assert "trials would run" in result.stdout
    assert "no stored request" not in result.stderr
    # Beside the request of the whole cross, the dry run does not list the rows.
    write_requests(copy, [each for each in named if each.models or each.suite])
    assert "cnn+planetoid-t (frozen)" in cli("run --repeat published --dry-run").stdout


def test_the_published_requests_are_not_merged_into_an_authors_folder():
    """After a new run in leaderboards/, give its request the line `merge = false`."""
    assert {request.merge for request in read_requests(ROOT / "leaderboards")} == {False}


def test_a_glob_does_not_pass_for_the_request_of_a_row_with_other_settings(inline):
    inline("run --models gcn --datasets toy-homophilous --splits 1 --set train.epochs=2 --out out")
    everything = Request(models=["cnn+*", "gcn+*", "gin+*"], datasets=["toy-homophilous"], splits=1)
    write_requests(Path("out"), [everything])
    warning = " ".join(inline("run --repeat out --dry-run").stderr.split())
    assert "no stored request" in warning
    assert "gcn (train.epochs=2)" in warning
