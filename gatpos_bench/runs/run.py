"""A whole run: plan, execute what is not done, and store each record as it comes."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, filterfalse, takewhile

from gatpos_bench.errors import InputError
from gatpos_bench.execution.dispatch import dispatch, time_limit
from gatpos_bench.execution.in_process import run_in_process
from gatpos_bench.execution.limits import Limits
from gatpos_bench.execution.resources import ResourceOptions, Resources
from gatpos_bench.execution.trial import Trial, TrialOutput, checkpoint_path
from gatpos_bench.report.pages import refuse_foreign_pages
from gatpos_bench.report.wording import count
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.results.manifest import read_manifest, write_manifest
from gatpos_bench.results.record import Record, Status
from gatpos_bench.results.requests import write_requests
from gatpos_bench.results.saved import write_saved
from gatpos_bench.results.store import (
    RecordWriter,
    exclusive_writer,
    read_records,
    refuse_without_records,
)
from gatpos_bench.runs.balanced import Unfolding
from gatpos_bench.runs.installed import publish, read_results
from gatpos_bench.runs.job import Job
from gatpos_bench.runs.planning.grid import Grid
from gatpos_bench.runs.planning.history import History
from gatpos_bench.runs.planning.plan import Plan
from gatpos_bench.runs.planning.questions import Questions
from gatpos_bench.runs.queue import FAILURES_TO_GIVE_UP, TrialQueue
from gatpos_bench.support.console import complain, progress, say, warn
from gatpos_bench.support.debugging import is_debugging


@dataclass(frozen=True)
class RunSummary:
    plan: Plan
    results: Leaderboard
    failures: int
    interrupted: bool


def run_job(job: Job, machine: ResourceOptions) -> RunSummary:
    grids, out, stop = job.grids, job.out, threading.Event()
    with machine.acquire() as resources:
        for grid in grids:
            refuse_limits_in_process(grid, resources)
        with exclusive_writer(out) as writer:
            with time_limit(resources.max_seconds, stop) as expired:
                records = list(read_records(out))
                queue = TrialQueue(job.states_to_run)
                plan, first, later = _prepare(job, records, queue, resources, stop)
                failures = 0
                if first or not plan.is_whole:
                    records.clear()  # More will come, and the workers may need the memory.
                    outcomes = _outcomes(queue, first, later, job, resources, stop)
                    failures = _store(plan, queue, outcomes, writer)
            if expired.is_set():
                say("The time is up. Finished trials are stored, and the same command resumes.")
            results = read_results(out, records)
            publish(out, results)
    return RunSummary(plan, results, failures, stop.is_set() and not expired.is_set())


def refuse_limits_in_process(grid: Grid, resources: Resources) -> None:
    if grid.has_in_process_cells and (resources.client or resources.limits != Limits()):
        raise InputError(
            "a class or graph that exists only in this process trains in it, so it can have no "
            "scheduler, timeout or max_memory. Install it as a plugin, or save it to files."
        )


def preview(job: Job, machine: ResourceOptions) -> tuple[Plan, History]:
    """What a run would find. It writes and downloads nothing."""
    earlier, stop = read_manifest(job.out), threading.Event()
    if job.stale:
        refuse_without_records(job.out)
    with machine.acquire(connect=False) as resources, time_limit(resources.max_seconds, stop):
        plan = job.plan(Questions.within(resources, job.registry, stop), earlier, download=False)
    records = list(read_records(job.out))
    history = History.read(job.out, plan.manifest(earlier, job.out, records), records)
    plan.trials = job.shard.select(plan.trials)
    return plan, history


def _prepare(
    job: Job,
    records: Sequence[Record],
    queue: TrialQueue,
    resources: Resources,
    stop: threading.Event,
) -> tuple[Plan, list[Trial], Iterator[Trial]]:
    """With the trials to run: those that are planned now, and those that will be as they come."""
    out, earlier = job.out, read_manifest(job.out)
    questions = Questions.within(resources, job.registry, stop)
    questions.partners = job.partners
    plan = job.plan(questions, earlier, later=job.unfolding_grids)
    refuse_foreign_pages(out, plan.datasets)
    manifest = plan.manifest(earlier, out, records)
    history = History.read(out, manifest, records)
    write_requests(out, job.requests_after(plan, earlier, history))
    write_manifest(out, manifest)
    states = {trial: history.state(trial) for trial in job.shard.select(plan.trials)}
    first = queue.add(states, keeps_order=any(grid.is_open_ended for grid in job.grids))
    if states or plan.is_whole:
        counts = ", ".join(f"{n} {state}" for state, n in Counter(states.values()).items())
        say(f"Running {len(first)} of {len(states)} trials ({counts or 'none planned'}).")
    if plan.is_whole:
        return plan, first, iter(())
    for grid in job.unfolding_grids:
        sizes = f"{len(grid.models)} models on {count(len(grid.datasets), 'dataset')}"
        say(f"Running {sizes}, in rounds. Whenever you stop it, the results are a fair part.")
    stages = Unfolding(plan, questions, out, manifest, records).states(
        job.unfolding_grids, job.shard
    )
    return plan, first, (x for states in stages for x in queue.add(states, keeps_order=True))


def _outcomes(
    queue: TrialQueue,
    first: Sequence[Trial],
    later: Iterator[Trial],
    job: Job,
    resources: Resources,
    stop: threading.Event,
) -> Generator[TrialOutput]:
    def is_here(trial: Trial) -> bool:
        return is_debugging() or job.is_in_process(trial.cell)

    def offered(trials: Iterable[Trial]) -> Iterator[Trial]:
        placed = partial(replace, out=str(job.out.absolute()), tensorboard=job.tensorboard)
        return map(placed, queue.offer(trials))

    if here := list(filter(is_here, first)):
        yield from run_in_process(offered(here), resources.placements[0], job.registry, stop)
    elsewhere = offered(
        chain(filterfalse(is_here, first), takewhile(lambda _: not stop.is_set(), later))
    )
    yield from dispatch(lambda: next(elsewhere, None), resources.executor(stop), stop)


def _store(
    plan: Plan, queue: TrialQueue, outcomes: Generator[TrialOutput], writer: RecordWriter
) -> int:
    failures = 0
    with (
        progress("Trials", len(queue.trials) if plan.is_whole else None) as advance,
        closing(outcomes),
    ):
        for outcome in outcomes:
            record, trial = outcome.record, queue.trials[outcome.record.key]
            writer.append(record)
            checkpoint_path(writer.out, record.key).unlink(missing_ok=True)
            if outcome.files:
                names = plan.datasets[record.dataset].names_hash
                write_saved(writer.out, record, outcome.files, trial.dataset_path, names)
            dropped = queue.note(record)
            if record.status is Status.OK:
                scale = plan.datasets[record.dataset].scale
                score = scale.text(record.val_score or 0) + ("%" if scale.bounded else "")
                advance(1, scale.labelled(f"{trial}: validation {score}"))
                continue
            failures += 1
            log = f" See {writer.write_log(record, outcome.log)}" if outcome.log else ""
            complain(f"{trial}: {record.error}.{log}")
            if is_debugging():
                say(outcome.log or "")
                break
            if dropped:
                warn(
                    f"{trial.cell.row} failed {FAILURES_TO_GIVE_UP} times in the same way on "
                    f"{trial.cell.dataset}, so {dropped} more trials are left for the next run"
                )
            advance(1 + dropped, f"{trial}: {record.status}")
    return failures
