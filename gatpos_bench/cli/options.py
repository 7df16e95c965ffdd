"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from enum import StrEnum
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic_core import from_json
from typer import Context, Option

from gatpos_bench.errors import InputError
from gatpos_bench.results.requests import Request
from gatpos_bench.results.rows import split_at_commas
from gatpos_bench.results.setting_tables import by_lower_case_key
from gatpos_bench.support.backends import Backend
from gatpos_bench.support.environment import environment_restored


def _hide_unused_gpus(context: Context, device: str) -> str:
    """Wherever torch sees a card, an optimiser's step opens a context on it, even for the CPU."""
    if device.strip().lower() == "cpu":
        context.with_resource(environment_restored())
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return device


Models = Annotated[
    list[str] | None,
    Option("--models", metavar="A,B", help="Names, aliases or globs, such as 'gcn,cnn+*'."),
]
Datasets = Annotated[
    list[str] | None,
    Option("--datasets", metavar="C,D", help="Names, globs, or paths of your own graphs."),
]
SuiteChoice = Annotated[
    str | None, Option(metavar="NAME_OR_FILE", help="An installed suite, or a TOML file.")
]
Share = Annotated[str | None, Option(metavar="I/N", help="Take share I of N, counted from 1.")]
Overrides = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, such as train.lr=0.01. Repeatable."
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="auto|cpu|cuda[:N,..]",
        callback=_hide_unused_gpus,
        help="auto takes a GPU if there is one.",
    ),
]
Threads = Annotated[int, Option(min=1, max=256, metavar="N", help="CPU threads for each trial.")]
BackendChoice = Annotated[Backend, Option(help="The kernels that the ops use.")]
Jobs = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", help="Workers.", show_default="one a core, four a GPU"),
]
Timeout = Annotated[
    str | None, Option(metavar="TIME", help="End a trial that takes longer, such as 90s or 2h.")
]
MaxMemory = Annotated[
    str | None, Option(metavar="SIZE", help="End a trial whose worker holds more, such as 8GB.")
]
MaxTime = Annotated[
    str | None, Option(metavar="TIME", help="Stop after this long. The same command resumes.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Send trials to the workers of a Dask scheduler.")
]
TlsFile = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="For the scheduler, as in `dask worker`.")
]


class Shown(StrEnum):
    TABLE = "table"
    JSON = "json"


TableOrJson = Annotated[Shown, Option("--format", help="A table, or JSON.")]
Against = Annotated[
    Path | None, Option(metavar="FOLDER", help="Count its results too, such as the published ones.")
]
Out = Annotated[Path, Option(help="Folder of records and pages.")]
DataDir = Annotated[
    Path | None,
    Option(
        help="Folder of raw data.", show_default="$GATPOS_BENCH_DATA or the user's cache folder"
    ),
]

_RESOURCES: dict[str, tuple[Any, Any]] = {
    "device": (Device, "auto"),
    "jobs": (Jobs, None),
    "threads": (Threads, 1),
    "backend": (BackendChoice, Backend.AUTO),
    "timeout": (Timeout, None),
    "max_memory": (MaxMemory, None),
    "max_time": (MaxTime, None),
    "scheduler": (Scheduler, None),
    **dict.fromkeys(["tls_ca_file", "tls_cert", "tls_key"], (TlsFile, None)),
    "data_dir": (DataDir, None),
}
_Command = TypeVar("_Command", bound=Callable[..., None])


def with_resources(*names: str) -> Callable[[_Command], _Command]:
    """Give a command's ``**resources`` these options of ``ResourceOptions``, or else all."""

    def decorate(command: _Command) -> _Command:
        declared = signature(command, eval_str=True)
        *own, _ = declared.parameters.values()
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=option)
            for name, (option, default) in _RESOURCES.items()
            if name in names or not names
        ]
        vars(command)["__signature__"] = declared.replace(parameters=[*own, *shared])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
        return command

    return decorate


def request_for(
    models: list[str] | None,
    datasets: list[str] | None,
    overrides: list[str] | None,
    sweep: list[str] | None = None,
    **options: str | int | None,
) -> Request:
    return Request.of(
        models=split_names(models, "--models"),
        datasets=split_names(datasets, "--datasets"),
        settings=parse_overrides(overrides),
        sweep=parse_sweep(sweep),
        **options,
    )


def split_names(values: Iterable[str] | None, option: str) -> list[str]:
    """Read lists that are separated by commas, repeated, or both."""
    # A path may have a comma in it.
    lists = ([value] if os.path.exists(value) else value.split(",") for value in values or ())  # noqa: PTH110
    names = [name.strip() for listed in lists for name in listed if name.strip()]
    # An unset shell variable must not quietly mean everything.
    if values and not names:
        raise InputError(f"{option} is empty")
    return names


def parse_overrides(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Values stay text for the setting's own type to read, except null, lists and tables."""
    try:
        return by_lower_case_key(map(_parse_assignment, assignments or ()))
    except ValueError as error:
        raise InputError(f"--set: {error}") from None


def parse_sweep(assignments: Iterable[str] | None) -> dict[str, list[Any]]:
    try:
        return by_lower_case_key(map(_parse_values, assignments or ()))
    except ValueError as error:
        raise InputError(f"--sweep: {error}") from None


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.lr=0.01, not {assignment!r}")
    return key, _parse_value(value, f"--set {assignment}")


def _parse_values(assignment: str) -> tuple[str, list[Any]]:
    key, _, listed = assignment.partition("=")
    if not (values := split_at_commas(listed)):
        raise InputError(f"--sweep takes KEY=A,B,C, such as rwse.steps=4,8,16, not {assignment!r}")
    return key.strip(), [_parse_value(value, f"--sweep {assignment}") for value in values]


def _parse_value(value: str, place: str) -> Any:
    is_json = value == "null" or value.startswith(("[", "{"))
    try:
        return from_json(value.encode()) if is_json else value
    except ValueError as error:
        raise InputError(f"{place}: the value is not JSON ({error})") from None
