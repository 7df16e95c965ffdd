"""The ``data`` commands."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from tabulate import tabulate

from gatpos_bench.cli import options
from gatpos_bench.errors import DatasetUnavailableError, InputError
from gatpos_bench.support.console import complain
from gatpos_bench.support.folders import data_folder

if TYPE_CHECKING:
    from gatpos_bench.tasks.loading import LoadedDataset

app = typer.Typer(no_args_is_help=True, help="Download or describe datasets.")

_NAMES = typer.Argument(metavar="DATASET...", help="Names, globs or paths, with any views.")


@app.command()
def fetch(
    datasets: Annotated[list[str] | None, _NAMES] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that `run --all` uses.")] = False,
    data_dir: options.DataDir = None,
) -> None:
    """Download datasets, and check that they are intact and load."""
    if everything == bool(datasets):
        raise InputError("name the datasets, or else give --all")
    folder = data_folder(data_dir)

    def confirm(loaded: LoadedDataset) -> None:
        print(f"{loaded.plugin.name} is ready in {loaded.plugin.path or folder}")

    _for_each(datasets, folder, confirm)


@app.command()
def info(datasets: Annotated[list[str], _NAMES], data_dir: options.DataDir = None) -> None:
    """Show size, homophily, splits, a constant answer's score, and how the files were read."""
    from gatpos_bench.report.wording import fact_sheet
    from gatpos_bench.tasks.facts import measure

    def show(loaded: LoadedDataset) -> None:
        rows = fact_sheet(facts := measure(loaded))
        if facts.notes:
            rows["Notes"] = "\n".join(facts.notes)
        sheet = tabulate(rows.items(), tablefmt="plain", disable_numparse=True)
        print(f"{loaded.plugin.name}: {loaded.plugin.summary}\n{sheet}\n")

    _for_each(datasets, data_folder(data_dir), show)


def _for_each(
    names: list[str] | None, data_dir: Path, act: Callable[[LoadedDataset], None]
) -> None:
    from gatpos_bench.data.selection import default_datasets, select_datasets
    from gatpos_bench.registry.plugins import installed
    from gatpos_bench.tasks.loading import load_dataset

    failed = False
    if names:
        plugins = select_datasets(options.split_names(names, "DATASET"), installed())
    else:
        plugins = default_datasets(installed(), quick=False)
    for plugin in plugins:
        try:
            act(load_dataset(plugin, data_dir))
        except DatasetUnavailableError as error:
            complain(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)
