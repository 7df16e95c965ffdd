"""Writes the package of a new plugin from the files in ``templates``."""

from __future__ import annotations

import re
import shutil
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

from gatpos_bench.errors import InputError, unknown
from gatpos_bench.registry.plugins import Kind, entry_point_group, installed
from gatpos_bench.tasks.catalog import all_tasks

_PAIR_EMBEDDER = "pair-embedder"
_FIRST_RUNS: dict[str, str] = {
    Kind.EMBEDDER: "--models cnn+$name,cnn+none",
    _PAIR_EMBEDDER: "--models dot-product+$name,dot-product+none --set stack.neighbourhood=all",
    Kind.ATTENTION: "--models $name+planetoid-t,$name+none",
    Kind.BASELINE: "--models $name,gcn",
    Kind.DATASET: "--models gcn,mlp --datasets $name",
}
_COMPARED: dict[str, tuple[str, str]] = {
    Kind.EMBEDDER: ("gcn+$name", "gcn"),
    _PAIR_EMBEDDER: ("dot-product+$name", "dot-product+none"),
    Kind.ATTENTION: ("$name+none", "cnn+none"),
    Kind.BASELINE: ("$name", "mlp"),
    Kind.DATASET: ("gcn", "mlp"),
}
_RANKED_ON = "chameleon-filtered,ns,proteins"


def write_plugin(typed: str, form: str, parent: Path, task: str = "nodes") -> str:
    """Write the folder ``parent / typed``, and return what to do next.

    ``form`` is a kind of plugin, or ``pair-embedder``.
    """
    kind = Kind.EMBEDDER if form == _PAIR_EMBEDDER else Kind(form)
    name, folder = typed.lower(), parent / typed
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 40:
        raise InputError(
            f"{typed!r} cannot name a plugin. Use up to 40 letters and digits, beginning with a "
            "letter, with single hyphens or underscores between them."
        )
    if installed().free_name(name, kind) != name:
        raise InputError(f"the name {name!r} is taken. `gatpos-bench list` shows those that are.")
    if task not in all_tasks():
        raise unknown("task", task, all_tasks())
    # Most components serve every task, and have one template.
    own = f"{form}-{task}"
    component = own if _template(own).is_file() else form
    words = re.split("[_-]", name)
    module = "_".join(["gatpos_plugin", *words])
    values = {
        "name": name,
        "folder": typed,
        "kind": kind,
        "group": entry_point_group(kind),
        "package": module.replace("_", "-"),
        "module": module,
        "class_name": "".join(word.capitalize() for word in (*words, kind)),
        "first_run": Template(_FIRST_RUNS[form]).substitute(name=name),
        "ranked": "--all" if kind is Kind.DATASET else f"--models {name}",
        "datasets": name if kind is Kind.DATASET else _RANKED_ON,
        "model": Template(_COMPARED[form][0]).substitute(name=name),
        "other": _COMPARED[form][1],
    }
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"src/{module}/__init__.py": component,
        f"tests/test_{module}.py": "test",
        ".github/workflows/benchmark.yml": "workflow",
    }
    try:
        folder.mkdir()
    except FileExistsError:
        raise InputError(f"{folder} already exists, and was left as it is") from None
    try:
        for path, template in templates.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(_render(template, values), encoding="utf-8")
    except OSError:
        shutil.rmtree(folder)
        raise
    return _render("next_steps", values).rstrip()


def _render(template: str, values: dict[str, str]) -> str:
    return Template(_template(template).read_text(encoding="utf-8")).substitute(values)


def _template(name: str) -> Traversable:
    return files(__name__).joinpath("templates", f"{name}.txt")
