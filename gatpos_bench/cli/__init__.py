"""The command line. Commands import the harness when they run, so that ``--help`` is quick."""

from __future__ import annotations

import atexit
import gc
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gatpos_bench.cli import (
    check,
    compare,
    data,
    inspect,
    listing,
    merge,
    new_plugin,
    paper,
    predict,
    profile,
    report,
    run,
    tune,
    verify,
)
from gatpos_bench.errors import BenchError
from gatpos_bench.support.console import complain
from gatpos_bench.support.streams import reserve_stdout, results_flushed


def _skip_last_collection() -> None:
    # Triton's bindings would report all that they made as leaked.
    if "triton" not in sys.modules:
        gc.freeze()


class _Commands(TyperGroup):
    """Turns the failures that a user can act on into a message and an exit status."""

    def main(self, *args: Any, **options: Any) -> Any:
        reserve_stdout()
        # Imports make a million lasting objects, which the collector would walk again and again.
        gc.set_threshold(20_000)
        atexit.register(_skip_last_collection)
        return super().main(*args, **options)

    def invoke(self, ctx: Any) -> Any:
        try:
            with results_flushed():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BenchError, OSError) as error:
            complain(str(error))
            raise typer.Exit(getattr(error, "exit_status", 1)) from None


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("run")(run.run)
app.command("list")(listing.list_components)
app.add_typer(data.app, name="data")
app.command("report")(report.report)
app.command("verify")(verify.verify)
app.command("compare")(compare.compare)
app.command("table")(paper.table)
app.command("figure")(paper.figure)
app.command("predict")(predict.predict)
app.command("profile")(profile.profile)
app.command("tune")(tune.tune)
app.command("merge")(merge.merge)
app.command("check")(check.check)
app.command("inspect")(inspect.inspect)
app.command("new-plugin")(new_plugin.new_plugin)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("gatpos-bench"))
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find out whether a positional encoding, attention layer or graph network is really better."""
