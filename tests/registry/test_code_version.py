import ast
import hashlib
import importlib
import sys

import pytest

from gatpos_bench.registry.code_versions import code_version
from gatpos_bench.results.protocols import PROTOCOL
from gatpos_bench.support import code_hashes
from gatpos_bench.training.settings.sections import HARNESS_SECTIONS

FILES = {
    "__init__.py": "",
    "model.py": (
        "from gatpos_bench.components import Baseline\n"
        "from . import helper\n"
        "class Model(Baseline):\n"
        "    'Summary.'\n"
        "    def forward(self, graph):\n"
        "        from sample.lazy import late\n"
    ),
    "helper.py": "from sample.deep import DEPTH\nWIDTH = 1\n",
    "deep.py": "DEPTH = 1\n",
    "lazy.py": "import beside\nlate = 1\nraise SystemExit\n",
    "../beside.py": "SCALE = 1\nraise SystemExit\n",
    "unrelated.py": "OTHER = 1\n",
}


def version_of(folder, files, monkeypatch):
    (folder / "sample").mkdir(parents=True)
    for name, text in files.items():
        (folder / "sample" / name).write_text(text)
    monkeypatch.syspath_prepend(folder)
    code_hashes._parse.cache_clear()
    try:
        return code_version(importlib.import_module("sample.model").Model)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
            del sys.modules[name]


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("model.py", "'Summary.'", '"""Other words."""  # and a comment\n', False),
        ("helper.py", "WIDTH = 1", "WIDTH = (\n    1\n)", False),
        ("unrelated.py", "1", "2", False),
        ("model.py", "graph", "other", True),
        ("helper.py", "1", "1.0", True),
        ("deep.py", "1", "2", True),
        ("lazy.py", "1", "2", True),
        ("../beside.py", "1", "2", True),
    ],
)
def test_which_edits_change_the_version(file, old, new, matters, tmp_path, monkeypatch):
    before = version_of(tmp_path / "a", FILES, monkeypatch)
    after = version_of(tmp_path / "b", FILES | {file: FILES[file].replace(old, new)}, monkeypatch)
    assert (before != after) == matters


def test_the_canonical_form_is_the_same_on_every_python():
    source = (
        "class A(B):\n"
        "    def f(self, *, x: int = 1, y=None) -> None:\n"
        "        return f'{x:>{y}} {x=}' 'é', u'a', {**x}, x[::2], ...\n"
    )
    form = code_hashes.canonical_form(ast.parse(source))
    assert hashlib.sha256(form.encode()).hexdigest()[:12] == "37b353229479"


def test_changing_a_harness_default_needs_a_new_protocol_number():
    defaults = {name: config().model_dump() for name, config in HARNESS_SECTIONS.items()}
    assert (PROTOCOL, defaults) == (
        3,
        {
            "train": {
                "lr": 5e-3,
                "weight_decay": 5e-4,
                "epochs": 1500,
                "patience": 100,
                "min_epochs": 0,
                "join": "gradual",
                "position_dropout": 0,
                "shuffle_positions": False,
                "watch": "both",
                "select": "score",
                "class_weights": "none",
                "auxiliary_weight": 1,
                "frozen": False,
                "pretrain_epochs": 500,
                "pretrain_weight_decay": 0.0,
                "batch_size": 256,
                "fanout": 0,
                "evaluation_gigabytes": 4,
                "optimizer": "adam",
                "schedule": "constant",
                "warmup_epochs": 0,
                "plateau_patience": 10,
                "clip_norm": 0,
                "parameters": 0,
                "feature_width": 0,
                "position_width": 0,
            },
            "stack": {
                "layers": 2,
                "heads": 8,
                "width": 8,
                "output_heads": 1,
                "activation": "elu",
                "residual": True,
                "dropout": 0.5,
                "attention_dropout": 0.5,
                "norm": "none",
                "feed_forward": 0,
                "virtual_node": False,
                "input_layer": False,
                "output_layer": False,
                "neighbourhood": "edges",
                "max_gigabytes": 8,
            },
            "data": {"normalize": False, "directed": False},
        },
    )
