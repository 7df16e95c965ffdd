"""Names, settings, variants, keys and skips: all that is settled before training."""

from dataclasses import replace
from pathlib import Path

import pytest

from gatpos_baselines.gcn import GCN
from gatpos_bench.components import Dataset, RemoteFile
from gatpos_bench.errors import InputError
from gatpos_bench.registry.plugins import Kind, Registry, installed
from gatpos_bench.registry.suites import Suite
from gatpos_bench.results.manifest import Manifest
from gatpos_bench.results.record import Status
from gatpos_bench.runs.job import Job
from gatpos_bench.runs.planning.grid import Grid, Request
from gatpos_bench.runs.planning.history import History, State
from gatpos_bench.runs.planning.plan import make_plan
from gatpos_plugins.embedders.sage import SAGE
from tests.support import registry_with

TOY = "toy-homophilous"


def grid(*models, datasets=(TOY,), registry=None, save=False, suite=None, **options):
    content = suite.model_dump(exclude_defaults=True) if isinstance(suite, Suite) else suite
    request = Request(suite=content, models=models, datasets=datasets, **options)
    return Grid(request, registry or installed(), save)


def cells_of(grid):
    return [cell for dataset in grid.datasets for cell in grid.cells(dataset)]


def names_of(grid):
    return [dataset.name for dataset in grid.datasets]


def plan(*models, **options):
    return make_plan(grid(*models, **options), Path())


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        (["GAT-POS-C-PT", "gat-pos-c-pt", "CNN + Planetoid-T"], ["cnn+planetoid-t"]),
        (["GAT-POS-CML-*"], ["cml+planetoid-i", "cml+planetoid-t", "cnn+none"]),
        (["gat-pos-cg-gs", "GCN"], ["cg+planetoid-i", "gcn"]),
        (["c[gn]*+sage"], ["cg+sage", "cnn+sage", "cnn+none"]),
        (["gcn+plan*"], ["gcn+planetoid-i", "gcn+planetoid-t", "gcn"]),
    ],
)
def test_names_aliases_and_globs(typed, names):
    assert [model.name for model in grid(*typed).models] == names


def test_the_smoke_test_of_everything_crosses_only_a_plugin_with_the_backbones():
    models = grid(quick=True, registry=registry_with(mine=type("Mine", (SAGE,), {}))).models
    assert {"gcn", "cnn+sage", "gcn+mine"} <= {model.name for model in models}
    assert {m.embedder_name for m in models if m.has_positions and not m.is_stacked} == {"mine"}


def test_all_crosses_the_attention_layers_and_the_backbones():
    registry, names = installed(), {model.name for model in grid().models}
    embedders = set(registry.names(Kind.EMBEDDER))
    crosses = {f"{a}+{e}" for a in registry.names(Kind.ATTENTION) for e in embedders}
    crosses |= {f"{b}+{e}" for b in ("gcn", "gin", "gps", "gnn-plus") for e in embedders - {"none"}}
    assert names == crosses | set(registry.names(Kind.BASELINE))
    assert {model.name for model in grid("sage").models if "sage" in model.name} == {
        n for n in names if n.endswith("+sage")
    }


@pytest.mark.parametrize(
    ("dataset", "stack", "gat", "gcn", "normalize"),
    [
        ("cora", (8, 8), (8, 1), 16, True),
        ("citeseer", (8, 8), (8, 1), 16, True),
        ("pubmed", (8, 8), (8, 8), 64, True),
        ("chameleon", (16, 32), (48, 1), 48, True),
        ("squirrel", (16, 8), (48, 1), 48, True),
        ("actor", (16, 32), (32, 1), 32, True),
        ("squirrel-filtered", (16, 8), (48, 1), 48, False),
        ("tolokers", (8, 8), (8, 1), 16, False),
    ],
)
def test_the_thesis_settings_apply_without_a_suite(dataset, stack, gat, gcn, normalize):
    cells = cells_of(grid("cg+sage", "gat", "gcn", datasets=[dataset]))
    cross, of_gat, of_gcn = (cell.settings.flat() for cell in cells)
    assert (cross["stack.heads"], cross["stack.width"]) == stack
    assert (of_gat["gat.width"], of_gat["gat.output_heads"]) == gat
    assert of_gcn["gcn.width"] == gcn
    assert [s["train.lr"] for s in (cross, of_gat, of_gcn)] == [5e-3, 0.05, 0.05]
    assert {s["data.normalize"] for s in (cross, of_gat, of_gcn)} == {normalize}
    assert {cell.cell.variant for cell in cells} == {""}


def test_the_thesis_suites():
    joint, frozen = (grid(suite=name, datasets=()) for name in ("thesis", "thesis-frozen"))
    assert {cell.cell.variant for cell in cells_of(joint)} == {""}
    assert len(joint.datasets) == 6
    assert {model.name for model in joint.models} >= {*joint.aliases.values(), "gcn", "gat"}
    assert [cell.cell.variant for cell in cells_of(frozen) if cell.cell.dataset == "actor"] == [
        ""
    ] + ["frozen"] * 9
    quoted = {(p.cell, p.mean) for p in joint.published()}
    assert (("cnn+planetoid-t", "", "chameleon"), 67.76) in quoted
    assert (("cnn+planetoid-t", "frozen", "chameleon"), 65.75) in quoted


def test_a_variant_names_only_the_changes_that_reach_its_model():
    settings = {"train.frozen": "true", "sage.width": "32", "stack.heads": "4", "train.lr": "5e-2"}
    cells = cells_of(grid("gcn", "cnn+none", "cg+sage", settings=settings))
    of_control = "stack.heads=4, train.lr=0.05"
    assert [cell.cell.variant for cell in cells] == [
        "",
        of_control,
        f"frozen, sage.width=32, {of_control}",
    ]
    assert cells[2].control_variant == of_control


def test_later_sources_win(tmp_path):
    suite = tmp_path / "mine.toml"
    suite.write_text(
        'models = ["gcn"]\n[settings]\ngcn.width = 5\n"gcn.layers" = 3\ntrain.epochs = 99'
    )
    [cell] = cells_of(
        grid(suite=str(suite), datasets=["actor"], settings={"gcn.layers": 4}, quick=True)
    )
    values = cell.settings.flat()
    assert (values["gcn.width"], values["gcn.layers"], values["train.epochs"]) == (5, 4, 5)
    assert cell.cell.variant == "quick, gcn.layers=4, gcn.width=5"


def test_controls_and_crosses_that_equal_another():
    planned = plan(
        "gcn", "gcn+sage", "gcn+none", "cg+none", "cnn+none", "cml+sage", "transformer+sage"
    )
    assert {cell.model: cell.control for cell in planned.cells} == {
        "gcn": None,
        "gcn+sage": "gcn",
        "cnn+none": None,
        "cml+sage": "cnn+none",
        "transformer+sage": "cnn+none",
    }
    reasons = {skip.model: skip.reason for skip in planned.skips}
    assert reasons == {"gcn+none": "it equals gcn", "cg+none": "it equals cnn+none"}


class Choosy(SAGE):
    @classmethod
    def declines_graph(cls, config, graph):
        return "it needs features" if graph.num_features == 1 else None

    @classmethod
    def declines_partner(cls, name, partner):
        return "it cannot be refined" if partner.refiner else None


def test_a_component_declines_a_graph_or_a_partner():
    planned = plan(
        "cnn+choosy",
        "cg+choosy",
        datasets=[TOY, "toy-positional"],
        registry=registry_with(choosy=Choosy),
    )
    assert [cell.cell for cell in planned.cells] == [("cnn+choosy", "", TOY)]
    assert {skip.reason for skip in planned.skips} == {
        "choosy declines cg: it cannot be refined",
        "choosy declines this graph: it needs features",
    }


class GCNWithNewSetting(GCN):
    class Config(GCN.Config):
        novelty: int = 0


def test_keys_are_stable_and_a_new_default_changes_none():
    trials = plan("gcn", seeds=2).trials
    assert len({trial.key for trial in trials}) == 20
    assert trials[0].key == "bf2cf75c5ddd4455522c"
    plugins = (
        replace(p, target=GCNWithNewSetting) if p.name == "gcn" else p for p in installed().plugins
    )
    later = plan("gcn", registry=Registry(plugins)).trials[0]
    assert later.key == trials[0].key
    assert later.code_version != trials[0].code_version


def test_what_counts_as_done():
    planned = plan("gcn", splits=5)
    trials = planned.trials
    scores = {"val_score": 0.5, "test_score": 0.5}
    history = History(
        [
            trials[0].record(Status.OK, **scores),
            trials[0].record(Status.ERROR),
            replace(trials[1], code_version="old").record(Status.OK, **scores),
            replace(trials[2], key="old").record(Status.OK, **scores),
            trials[3].record(Status.OOM),
        ],
        planned.manifest(Manifest(), Path(), []),
    )
    states = [State.DONE, State.STALE, State.STALE, State.FAILED, State.NEW]
    assert [history.state(trial) for trial in trials] == states


def test_a_record_of_one_split_without_its_groups_is_repeated_unless_old_ones_are_kept():
    planned = plan("gcn", splits=2)
    trials, manifest = planned.trials, planned.manifest(Manifest(), Path(), [])
    scores = {"val_score": 0.5, "test_score": 0.5}
    records = [trials[1].record(Status.OK, **scores, test_scores_without_group={})]
    records += [trial.record(Status.OK, **scores) for trial in trials]
    for splits, first in {1: State.UNGROUPED, 2: State.DONE}.items():
        facts = {
            trials[0].cell.dataset: planned.datasets[TOY].model_copy(update={"splits": splits})
        }
        history = History(records, manifest.updated(Manifest(datasets=facts)))
        assert [history.state(trial) for trial in trials] == [first, State.DONE]
    job = Job(Request(), installed(), Path())
    assert State.UNGROUPED in job.states_to_run - replace(job, keep_stale=True).states_to_run


def test_a_large_dataset_runs_only_when_named():
    class Huge(Dataset):
        def files(self):
            return [RemoteFile(path="x", url="", sha256="", size=200_000_001)]

    registry = registry_with(huge=Huge)
    assert "huge" not in names_of(grid("gcn", datasets=(), registry=registry))
    assert "huge" in names_of(grid("gcn", datasets=["huge"], registry=registry))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'model = ["gcn"]', "model: Extra inputs"),
        (b'models = "gcn"', "models: Input should be a valid list"),
        (b"models = [gcn]", "line 1"),
        (b"", "is empty"),
        (b"format = 2\nnovelty = 1", "format 2"),
        ('models = ["gcn"]'.encode("utf-16"), "UTF-8"),
        (b'[[presets]]\ndatasets = ["*"]\nsettings = {}', "only an installed suite"),
        (b"settings.train.lrr = 1", "Did you mean 'train.lr'"),
    ],
)
def test_a_bad_suite_file_is_explained(content, message, tmp_path):
    (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        grid(suite=str(tmp_path / "s.toml"))


def test_a_suite_file_saved_on_windows(tmp_path):
    (tmp_path / "s.toml").write_bytes(b'\xef\xbb\xbfmodels = ["GCN"]\r\nsplits = 2\r\n')
    assert len(plan(suite=str(tmp_path / "s.toml")).trials) == 2


def test_a_setting_that_reaches_only_some_rows_names_the_others(capsys):
    plan("cnn+sage", "cnn+random", "cnn+none", settings={"train.frozen": True})
    assert capsys.readouterr().err.strip().endswith("these rows are not frozen: cnn+random")


def test_a_misspelt_preset_is_pointed_out(capsys):
    typo = type("Typo", (GCN,), {"preset": {"lr": 0.1}})
    grid("typo", registry=registry_with(typo=typo))
    assert "preset of typo is partly ignored: unknown setting 'lr'" in capsys.readouterr().err


def test_presets_for_links_do_not_clash_with_those_of_a_dataset_of_nodes():
    [cell] = cells_of(grid("gcn", datasets=["chameleon"]))
    assert cell.settings.flat()["gcn.width"] == 48
