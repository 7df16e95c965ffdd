"""The ``run`` command."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from gatpos_bench.cli import options
from gatpos_bench.errors import InputError
from gatpos_bench.support.console import say


@options.with_resources()
def run(
    everything: Annotated[bool, Option("--all", help="Every model on every dataset.")] = False,
    suite: options.SuiteChoice = None,
    models: options.Models = None,
    datasets: options.Datasets = None,
    splits: Annotated[
        int | None, Option(min=1, metavar="N", help="The first N splits.", show_default="all")
    ] = None,
    seeds: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Seeds for each split.", show_default="the dataset's"),
    ] = None,
    overrides: options.Overrides = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,C", help="A row for each value, with its control. Repeatable."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A smoke test: a few epochs, on small generated graphs.")
    ] = False,
    repeat: Annotated[
        Path | None, Option(metavar="FOLDER", help="Run the requests that made this folder.")
    ] = None,
    stale: Annotated[
        bool, Option("--stale", help="Repeat the trials whose records in --out are stale.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would run, and for how long; write nothing.")
    ] = False,
    keep_stale: Annotated[
        bool,
        Option("--keep-stale", help="Do not repeat trials whose records are stale or ungrouped."),
    ] = False,
    save: Annotated[
        bool, Option("--save", help="Keep weights, learning curves, positions and predictions.")
    ] = False,
    debug: Annotated[
        bool, Option("--debug", help="Train in this process, for breakpoint() and tracebacks.")
    ] = False,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Write curves to OUT/tensorboard while trials train.")
    ] = False,
    against: options.Against = None,
    shard: options.Share = None,
    out: Annotated[
        Path | None,
        Option(help="Folder of records and pages.", show_default="leaderboards, or its quick/"),
    ] = None,
    **resources: Any,
) -> None:
    """Train models on datasets, store a record of each trial, and write the leaderboard.

    Trials that are done are not repeated, so the same command resumes a run.
    """
    has_names = suite is not None or bool(models)
    if (everything and (has_names or repeat or stale)) or not (
        everything or has_names or repeat or stale
    ):
        raise InputError("choose what to run, with either --all, or --suite or --models")
    request = options.request_for(
        models, datasets, overrides, sweep, suite=suite, splits=splits, seeds=seeds, quick=quick
    )

    from gatpos_bench.cli import summaries
    from gatpos_bench.execution.resources import ResourceOptions
    from gatpos_bench.registry.plugins import installed
    from gatpos_bench.report.pages import OVERVIEW
    from gatpos_bench.results.components import usual_partners
    from gatpos_bench.results.saved import PRIVATE_FOLDER, SAVED_FOLDER
    from gatpos_bench.results.store import output_folder
    from gatpos_bench.runs.installed import read_beside, read_existing
    from gatpos_bench.runs.job import Job
    from gatpos_bench.runs.queue import Shard
    from gatpos_bench.runs.run import preview, run_job

    out, machine = output_folder(out, quick), ResourceOptions(debug=debug, **resources)
    job = Job(
        request, installed(), out, repeat, stale, keep_stale, save, Shard.parse(shard), tensorboard
    )
    if dry_run:
        from gatpos_bench.runs.estimate import Forecast

        plan, history = preview(job, machine)
        summaries.show_plan(plan, history, job.states_to_run, Forecast.of(plan, out, machine))
        raise Exit(1 if plan.has_failed else 0)
    if against:
        job = replace(job, partners=usual_partners(read_existing(against)))
    summary = run_job(job, machine)
    beside = read_beside(out, against) if against else None
    summaries.show_results(summary.plan, summary.results, beside)
    say(f"Pages are in {out / OVERVIEW}")
    if save:
        say(f"Models are in {out / SAVED_FOLDER}, and their predictions in {out / PRIVATE_FOLDER}")
    if summary.interrupted:
        say("Interrupted. Finished trials are stored, and the same command resumes.")
        raise Exit(130)
    if summary.failures or summary.plan.has_failed:
        raise Exit(1)
