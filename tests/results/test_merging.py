from itertools import permutations

import pytest
from typer.testing import CliRunner

from gatpos_bench import load_results, merge
from gatpos_bench.cli import app
from gatpos_bench.errors import InputError
from gatpos_bench.results.manifest import write_manifest
from gatpos_bench.results.store import exclusive_writer, read_records
from tests.records import FACTS, contents, manifest, record


@pytest.fixture
def folder(tmp_path):
    def folder(name, *records, **changes):
        with exclusive_writer(tmp_path / name) as writer:
            for each in records:
                writer.append(each)
        write_manifest(writer.out, manifest(*{each.model for each in records}, **changes))
        return writer.out

    return folder


def test_neither_order_nor_steps_change_a_byte(folder, tmp_path):
    sources = [
        folder("a", record(0, day=3), record(1, status="error", day=9)),
        folder("b", record(1, 0.7, day=2), record(0, day=3), seeds=2),
        folder("c", record(0, model="mlp", note="a field of a later version")),
    ]
    merge(sources, tmp_path / "first")
    for number, order in enumerate(permutations(sources)):
        for source in order:
            assert merge([source], tmp_path / f"steps{number}") == []
        assert merge(order, tmp_path / f"once{number}") == []
        for out in (f"steps{number}", f"once{number}"):
            assert contents(tmp_path / out) == contents(tmp_path / "first")
    assert len(list(read_records(tmp_path / "first"))) == 4
    assert [*load_results(tmp_path / "first").status] == ["ok"] * 3
    assert b"a field of a later version" in contents(tmp_path / "first")["results/graph.jsonl"]


def test_a_conflict_is_reported_and_both_records_are_kept(folder, tmp_path):
    older = folder("a", record(0, 0.9, day=1), record(1, day=1))
    newer = folder("b", record(0, 0.6, day=2), record(1, day=2))
    out = tmp_path / "out"
    assert merge([newer, older], out) == ["gcn on graph, split 0, seed 0"]
    again = CliRunner().invoke(app, f"merge {older} {newer} --out {out}")
    assert again.exit_code == 1
    assert "conflict: gcn on graph, split 0, seed 0" in again.stderr
    assert len(list(read_records(out))) == 4
    assert [*load_results(out).test_score] == [0.6, 0.5]


def with_data(content):
    return {"datasets": {"graph": FACTS.model_copy(update={"data_hash": content})}}


def test_a_shard_that_could_not_renew_a_dataset_wastes_no_other(folder):
    out = folder("out", record(2))
    merge([folder("a", record(2)), folder("b", record(1, data_hash="x"), **with_data("x"))], out)
    assert load_results(out).query("not stale").split.tolist() == [1]


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        (lambda name: {"code_versions": {"gcn": name}}, "the code of gcn"),
        (with_data, "the data of graph"),
    ],
)
def test_folders_of_different_plans_are_refused(folder, changes, what):
    out = folder("out", record(2))
    before = contents(out)
    with pytest.raises(InputError, match=f"a and .*b differ in {what}"):
        merge([folder(name, record(0), **changes(name)) for name in "ab"], out)
    assert contents(out) == before


def test_newer_code_outdates_what_the_output_held_and_shares_no_mean_with_it(folder, capsys):
    old = [record(split, 0.1, code_version="old") for split in range(2)]
    out = folder("out", *old, code_versions={"gcn": "old"})
    merge([folder("a", record(0, 0.8))], out)
    assert "the code of gcn is now that of the merged folders" in capsys.readouterr().err
    assert [*load_results(out).test_score] == [0.8]
    assert len(list(read_records(out))) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", None, "is not an output folder"),
        ("results/graph.jsonl", "<<<<<<< HEAD\n", "line 1, is not a line of JSON"),
        ("results/graph.jsonl", '{"format": 2}\n', "has format 2"),
    ],
)
def test_a_bad_folder_changes_nothing(folder, name, content, message):
    out, bad = folder("out", record(2)), folder("b", record(1))
    (bad / name).unlink()
    if content:
        (bad / name).write_text(content)
    before = contents(out)
    with pytest.raises(InputError, match=message):
        merge([folder("a", record(0)), bad], out)
    assert contents(out) == before
