"""``gatpos-bench run`` as a function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gatpos_bench.api.arguments import Datasets, ModelLike
from gatpos_bench.api.requests import raise_for_gaps, request_for
from gatpos_bench.api.results import trial_frame
from gatpos_bench.errors import InputError
from gatpos_bench.execution.resources import ResourceOptions
from gatpos_bench.results.store import output_folder
from gatpos_bench.runs.job import Job
from gatpos_bench.runs.queue import Shard
from gatpos_bench.runs.run import run_job
from gatpos_bench.support.backends import Backend
from gatpos_bench.support.console import warn

if TYPE_CHECKING:
    from distributed import Client


def run(
    models: ModelLike | Sequence[ModelLike] | None = None,
    datasets: Datasets | None = None,
    *,
    suite: str | Path | None = None,
    splits: int | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    quick: bool = False,
    repeat: str | Path | None = None,
    stale: bool = False,
    keep_stale: bool = False,
    save: bool = False,
    debug: bool = False,
    tensorboard: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    threads: int = 1,
    backend: Backend | str = Backend.AUTO,
    timeout: str | float | None = None,
    max_memory: str | int | None = None,
    max_time: str | float | None = None,
    shard: str | None = None,
    scheduler: str | Client | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Train models on datasets, store a record of each trial, and write the leaderboard.

    The keywords are the options of ``gatpos-bench run``, and ``settings`` is its ``--set``.

    Args:
        models: One or a list of: a name, alias or glob; a component's class; or a cross as a
            tuple, such as ``("cnn", MyEmbedder)``. A class that is not installed trains in this
            process, and its trials are run again on every call.
        datasets: One or a list of: a name or glob; a path; a ``Dataset`` class; the data that
            one returns; a PyG ``Data``; or a set of graphs, as a PyG dataset or a list of ``Data``.
            A dictionary gives them their names.
        timeout, max_memory, max_time: Text as on the command line, or seconds and bytes.
        scheduler: An address, or a Dask ``Client``, which brings its own TLS settings.

    Returns:
        The trials of the cells that were asked for, as :func:`load_results` gives them. A trial
        that failed is a row with its ``status`` and ``error``.

    Example:
        >>> trials = gatpos_bench.run(["gcn", "gcn+rwse"], "cora", splits=3, out="study")
        >>> trials.groupby("model").test_score.mean()
    """
    if not (models or suite or repeat or stale):
        raise InputError("choose what to run, with models or a suite; '*' is every model")
    request, registry = request_for(
        models, datasets, suite, settings, sweep, splits=splits, seeds=seeds, quick=quick
    )
    folder = output_folder(Path(out) if out else None, quick)
    source = Path(repeat) if repeat else None
    job = Job(
        request, registry, folder, source, stale, keep_stale, save, Shard.parse(shard), tensorboard
    )
    machine = ResourceOptions(
        device=device,
        jobs=jobs,
        threads=threads,
        backend=backend,
        timeout=timeout,
        max_memory=max_memory,
        max_time=max_time,
        scheduler=scheduler,
        data_dir=data_dir,
        debug=debug,
    )
    summary = run_job(job, machine)
    if summary.interrupted:
        raise KeyboardInterrupt
    for skip in summary.plan.skips:
        warn(f"{skip.cell.row} was skipped on {skip.dataset}: {skip.reason}")
    raise_for_gaps(summary.plan, folder)
    return trial_frame((summary.results.cells[entry.cell] for entry in summary.plan.cells), folder)
