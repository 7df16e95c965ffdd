"""Brings a folder's manifest up to date with the installed code and presets, for every command.

No data is read. While no code has changed since the last command, no plugin is imported either.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from gatpos_bench.errors import InputError
from gatpos_bench.report.formats import Format
from gatpos_bench.report.pages import write_pages
from gatpos_bench.results.cards import read_cards
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.results.manifest import (
    Manifest,
    PlannedCell,
    origin_of,
    read_manifest,
    write_manifest,
)
from gatpos_bench.results.profiles import read_profiles
from gatpos_bench.results.record import Cell, Record, digest
from gatpos_bench.results.requests import read_requests
from gatpos_bench.results.staleness import CODE_HAS_CHANGED, Judge
from gatpos_bench.results.store import (
    exclusive_writer,
    read_records,
    record_files,
    refuse_without_records,
)
from gatpos_bench.runs.memo import Memo
from gatpos_bench.support import stamps
from gatpos_bench.support.console import warn
from gatpos_bench.support.private_paths import is_path


def read_results(out: Path, records: Sequence[Record] = ()) -> Leaderboard:
    """``records`` are all of the folder's, if the caller has read them already."""
    records = records or list(read_records(out))
    manifest = as_installed(out, read_manifest(out), records)
    results = Leaderboard.collect(manifest, records)
    return replace(results, profiles=read_profiles(out), cards=read_cards(out))


def read_beside(out: Path, against: Path | None) -> Leaderboard:
    """With the results of another folder too, as if ``out`` had been merged into that one."""
    if against is None:
        return read_existing(out)
    if not record_files(against):
        refuse_without_records(against)
    boards = [read_existing(folder) for folder in (against, out) if record_files(folder)]
    records = [each for board in boards for cell in board.cells.values() for each in cell.records]
    merged = Leaderboard.collect(reduce(Manifest.updated, (x.manifest for x in boards)), records)
    return replace(merged, cards=[card for board in boards for card in board.cards])


def read_existing(out: Path) -> Leaderboard:
    """Raises InputError if the folder holds no results."""
    results = read_results(out)
    if not results.datasets:
        refuse_without_records(out)
    judge = Judge(results.manifest)
    stale = (result.records[-1] for result in results.cells.values() if result.is_stale)
    for model in sorted({r.model for r in stale if CODE_HAS_CHANGED in judge.why_stale(r)}):
        warn(f"the code of {model} has changed since its results. `run --stale` repeats them.")
    return results


def report(out: Path, formats: Collection[Format] = ()) -> None:
    """Under the lock, so that no older pages replace those of a command that ends meanwhile."""
    if not record_files(out):
        read_existing(out)  # It refuses a wrong folder, before the lock writes to it.
    with exclusive_writer(out):
        publish(out, read_existing(out), formats, redraw=True)


def publish(
    out: Path, results: Leaderboard, formats: Collection[Format] = (), redraw: bool = False
) -> None:
    """Write the pages, and the manifest by which they were judged. The caller holds the lock."""
    write_pages(out, results, formats, redraw)
    if results.manifest != read_manifest(out):
        write_manifest(out, results.manifest)


def as_installed(
    out: Path,
    manifest: Manifest,
    records: Iterable[Record],
    paths: Mapping[str, Path] | None = None,
    afresh: Collection[str] = (),
) -> Manifest:
    """What it says of a model or dataset that is not installed stays as it is.

    Args:
        out: The folder.
        manifest: Its manifest, perhaps with a plan that is not yet stored.
        records: Those whose settings are to be compared with today's.
        paths: Where datasets lie, beyond what the folder's requests say.
        afresh: The models about which nothing is to be recalled.
    """
    paths = dataset_paths(out, manifest) | dict(paths or {})
    descriptions = (f for p in paths.values() for f in (p.glob("*.toml") if p.is_dir() else [p]))
    memo = Memo(("folder", str(out.resolve())), filter(Path.exists, descriptions))
    packages: set[str] = set()
    versions = {}
    for model in manifest.code_versions:
        with suppress(InputError):  # A plugin that fails to load is tried again next time.
            find_out = partial(_ask, "code_version", model, packages)
            if version := memo.recall(model, find_out, model in afresh):
                versions[model] = version
    plans = {entry.cell: entry for entry in manifest.cells if entry.model in versions}
    outdated: dict[Cell, dict[str, str]] = {}
    for record in _one_for_each_setup(records, plans):
        planned, path = plans[record.cell], paths.get(record.dataset)
        facts, settings = manifest.datasets.get(record.dataset), digest(record.settings)
        if facts is None or (path is None and record.dataset in manifest.origins):
            continue
        question = record.key, settings, planned.searched, facts.has_constant_features, str(path)
        find_out = partial(_ask, "changed_settings", record, planned, facts, path, packages)
        with suppress(InputError):
            change = memo.recall(question, find_out, record.model in afresh)
            outdated.setdefault(record.cell, {}).update({settings: change} if change else {})
    memo.rest_on(stamps.editable_code(packages))
    memo.save()
    cells = [plans[c].model_copy(update={"outdated_settings": v}) for c, v in outdated.items()]
    return manifest.updated(Manifest(code_versions=versions, cells=cells), keep_larger=False)


def dataset_paths(out: Path, manifest: Manifest, others: Iterable[Path] = ()) -> dict[str, Path]:
    """Where the datasets that were given as paths lie, by the requests or among ``others``."""
    if not manifest.origins:
        return {}
    typed = (name for each in read_requests(out) for name in each.read_from(out).datasets)
    asked = (path for name in set(filter(is_path, typed)) for path in _without_views(Path(name)))
    found = {origin_of(path, out): path for path in (*others, *asked) if path.exists()}
    return {name: found[origin] for name, origin in manifest.origins.items() if origin in found}


def _without_views(path: Path) -> Iterator[Path]:
    """A file's own name may hold an @ too."""
    parts = path.name.split("@")
    return (path.parent / "@".join(parts[: count + 1]) for count in range(len(parts)))


def _one_for_each_setup(
    records: Iterable[Record], plans: Mapping[Cell, PlannedCell]
) -> Iterable[Record]:
    """Of a cell's records with equal settings the first, or the first that its plan made."""
    chosen: dict[tuple[Cell, str], Record] = {}
    for record in (record for record in records if record.cell in plans):
        place, made = (record.cell, str(record.settings)), plans[record.cell].made
        if place not in chosen or (not made(chosen[place]) and made(record)):
            chosen[place] = record
    return chosen.values()


def _ask(question: str, *arguments: object) -> Any:
    """The answers need torch, which takes longer to import than a table takes to make."""
    return getattr(import_module("gatpos_bench.runs.recorded"), question)(*arguments)
