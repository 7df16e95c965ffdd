"""Writes the pages of ``docs/reference`` from the code, as markdown that reads without the site."""

from __future__ import annotations

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import EnumType
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel
from sphinx.pycode import ModuleAnalyzer

from gatpos_bench.checks.datasets import DATASET_CHECKS
from gatpos_bench.checks.models import MODEL_CHECKS
from gatpos_bench.cli import app
from gatpos_bench.components import Choice, LogUniform
from gatpos_bench.data import description
from gatpos_bench.registry.plugins import OWN_PACKAGE, Kind, Plugin, installed
from gatpos_bench.results.manifest import read_manifest
from gatpos_bench.results.record import Record
from gatpos_bench.training.settings.resolved import harness_configs

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs/reference"
NOTICE = "<!-- Written by docs/generate.py. Edit the code's docstrings, and not this page. -->"


def pages() -> dict[str, str]:
    """The text of each, by its file's name."""
    blocks = {
        "commands": ["# Commands", *commands(app, "gatpos-bench")],
        "settings": settings(),
        "embedders": components("Embedders", Kind.EMBEDDER),
        "layers": components("Attention layers", Kind.ATTENTION),
        "baselines": components("Baselines", Kind.BASELINE),
        "datasets": datasets(),
        "files": files(),
        "checks": checks(),
    }
    return {
        f"{name}.md": "\n\n".join([NOTICE, *filter(None, own)]) + "\n"
        for name, own in blocks.items()
    }


def commands(group: typer.Typer, line: str) -> Iterator[str]:
    """From the functions' signatures, since Typer's own objects differ between its versions."""
    for command in group.registered_commands:
        function = command.callback
        yield from (f"## {line} {command.name or function.__name__}", markdown(function.__doc__))
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        yield table(["Argument", "Meaning", "Default"], map(_parameter, parameters))
    for each in group.registered_groups:
        yield from commands(each.typer_instance, f"{line} {each.name}")


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "These are the harness's settings, and each component's are on its own page. "
        "[Presets](../guides/running.md#settings) change the defaults for some tasks, models and "
        "datasets. [`tune`](../guides/tuning.md) searches those that have a search space."
    )
    for section, config in harness_configs():
        yield from (f"## `{section}`: {config.__doc__.rstrip('.')}", _settings(section, config))


def components(title: str, kind: Kind) -> Iterator[str]:
    plugins = _built_in(kind)
    yield f"# {title}"
    yield "[Models](../concepts/models.md) says how they are put together, and what Ma (2020) is."
    yield table(["Name", "Summary"], ((f"[`{x.name}`](#{x.name})", x.summary) for x in plugins))
    for plugin in plugins:
        yield from (f"## {plugin.name}", markdown(plugin.target.__doc__))
        if preset := getattr(plugin.target, "preset", None):
            yield f"It sets {', '.join(f'`{key}={_value(x)}`' for key, x in preset.items())}."
        yield _settings(plugin.name, plugin.target.Config)


def datasets() -> Iterator[str]:
    known = read_manifest(ROOT / "leaderboards").datasets

    def row(plugin: Plugin) -> list[str]:
        source, facts = plugin.target.source, known.get(plugin.name)
        sizes = [f"{facts.nodes:,}", f"{facts.edges:,}"] if facts else ["", ""]
        return [f"`{plugin.name}`", plugin.summary, *sizes, f"{source.credit} ({source.licence})"]

    yield "# Datasets and suites"
    yield (
        "[Datasets](../concepts/datasets.md) describes the splits and the pitfalls. Sizes are "
        "given for those on the leaderboard, and `gatpos-bench data info NAME` measures any."
    )
    heads = ["Name", "Summary", "Nodes", "Edges", "Credit and licence"]
    yield table(heads, map(row, _built_in(Kind.DATASET)))
    yield "## Suites"
    yield table(["Name", "Summary"], ((f"`{x.name}`", x.summary) for x in _built_in(Kind.SUITE)))


def files() -> Iterator[str]:
    yield from ("# Files", "## dataset.toml")
    yield "Every key is optional. [Your own data](../guides/your-data.md) has examples."
    sections = {
        "At the top": (description.Description, description.MoleculeKeys.model_fields),
        "At the top, for molecules": (description.MoleculeKeys, ()),
        "Under `[nodes]`": (description.NodeColumns, ()),
        "Under `[edges]`": (description.EdgeColumns, ()),
    }
    for title, (model, others) in sections.items():
        meanings = _meanings(model).items()
        yield table(
            [title, "Meaning"], ((f"`{k}`", x) for k, x in meanings if x and k not in others)
        )
    yield from ("## Records", markdown(Record.__doc__))
    yield table(["Field", "Meaning"], ((f"`{k}`", x) for k, x in _meanings(Record).items()))
    yield (
        "A model that [read files](../guides/plugins.md#checkpoints-and-other-files) also has "
        "`files_read`, with a hash of each path and content."
    )


def checks() -> Iterator[str]:
    yield "# Checks"
    yield (
        "`gatpos-bench check NAME` runs these. A check is skipped on a graph or task that a run "
        "would skip, and if an earlier check has already reported its fault."
    )
    for title, functions in (("Of a model", MODEL_CHECKS), ("Of a dataset", DATASET_CHECKS)):
        rows = ((f"`{each.__name__}`", markdown(each.__doc__)) for each in functions)
        yield table([title, "Asks that"], rows)


def markdown(docstring: str | None) -> str:
    """Of the little reStructuredText that these docstrings use."""
    text = inspect.cleandoc(docstring or "") + "\n"
    text = re.sub(
        r"\.\. math::\n((?: {4}.*\n|\n(?= {4}))+)",
        lambda found: "\n".join(
            f"$$\n{part.strip()}\n$$\n" for part in textwrap.dedent(found[1]).split("\n\n")
        ),
        text,
    )
    text = re.sub(r":math:`(.+?)`", lambda x: f"${' '.join(x[1].split())}$", text, flags=re.S)
    return text.replace("``", "`").strip()


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    whole = [heads, ["---"] * len(heads), *lines] if lines else []
    return "\n".join(f"| {' | '.join(line)} |" for line in whole)


def _built_in(kind: Kind) -> list[Plugin]:
    return [
        each for each in installed().plugins if (each.kind, each.package) == (kind, OWN_PACKAGE)
    ]


def _settings(section: str, config: type[BaseModel]) -> str:
    schema, defaults = config.model_json_schema(), config().model_dump(mode="json")

    def row(name: str, field: Any) -> list[str]:
        kinds = schema["properties"][name].get("anyOf", [schema["properties"][name]])
        words = [f"`{word}`" for kind in kinds for word in kind.get("enum", ())]
        meaning = markdown(field.description) + (f" It takes {', '.join(words)}." if words else "")
        spaces = [_space(each) for each in field.metadata if isinstance(each, Choice | LogUniform)]
        return [f"`{section}.{name}`", f"`{_value(defaults[name])}`", meaning, "".join(spaces)]

    rows = (row(*each) for each in config.model_fields.items())
    return table(["Setting", "Default", "Meaning", "Search space"], rows)


def _space(space: Choice | LogUniform) -> str:
    if isinstance(space, Choice):
        return ", ".join(map(_value, space.values))
    return f"{space.low:g} to {space.high:g}"


def _meanings(model: type[BaseModel]) -> Mapping[str, str]:
    docs = ModuleAnalyzer.for_module(model.__module__).find_attr_docs()
    owners = [each.__name__ for each in model.__mro__]
    return {
        name: markdown(" ".join(next((docs[x, name] for x in owners if (x, name) in docs), ())))
        for name in model.model_fields
    }


def _value(value: object) -> str:
    return json.dumps(value).strip('"')


def _parameter(parameter: inspect.Parameter) -> list[str]:
    kind, info = get_args(parameter.annotation)
    kind = next((each for each in get_args(kind) if each is not type(None)), kind)
    words = "|".join(each.value for each in kind) if isinstance(kind, EnumType) else ""
    usage = info.metavar or words or parameter.name.upper()
    if isinstance(info, typer.models.OptionInfo):
        # Within Annotated, the first argument of Option is its name.
        own = info.default if isinstance(info.default, str) else parameter.name.replace("_", "-")
        flag = f"--{own.removeprefix('--')}"
        usage = flag if kind is bool else f"{flag} {usage}"
        if parameter.default is True:
            usage += f", --no-{own}"
    is_plain = kind is bool or parameter.default in (None, parameter.empty)
    default = "" if is_plain else f"`{parameter.default}`"
    shown = _escaped(info.show_default) if isinstance(info.show_default, str) else default
    return [f"`{usage}`", _escaped(info.help or ""), shown]


def _escaped(text: str) -> str:
    return re.sub(r"([*$<])", r"\\\1", text)


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
