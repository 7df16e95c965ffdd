"""Reads an output folder. Nothing here needs the data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from gatpos_bench.errors import BenchError, InputError
from gatpos_bench.report import component_comparison, pages
from gatpos_bench.report.comparison import in_words
from gatpos_bench.report.formats import Format
from gatpos_bench.results.components import Standing, rankings
from gatpos_bench.results.families import compare_rows
from gatpos_bench.results.leaderboard import CellResult, Leaderboard, other_metrics
from gatpos_bench.results.manifest import read_manifest
from gatpos_bench.results.record import Record
from gatpos_bench.results.saved import PREDICTIONS, saved_cards, saved_files
from gatpos_bench.results.statistics import Comparison
from gatpos_bench.results.store import DEFAULT_OUT
from gatpos_bench.runs import installed

_FIRST = ["model", "variant", "dataset", "split", "seed", "status", "val_score", "test_score"]


def load_results(out: str | Path = DEFAULT_OUT) -> pd.DataFrame:
    """Read the trials that the pages rest on.

    Args:
        out: The output folder.

    Returns:
        A row for each trial, with the fields of its record. ``stale`` marks those of a cell that
        has no current trial, ``saved`` is the folder of a saved model, ``predictions`` is the file
        of its predictions, and ``lower_is_better`` gives the direction of the scores. Each of
        ``other_test_scores`` is also a column, such as ``test_mrr``.

    Raises:
        InputError: If the folder holds no records.

    Example:
        >>> gatpos_bench.load_results().groupby(["dataset", "model"]).test_score.mean()
    """
    return trial_frame(installed.read_existing(Path(out)).cells.values(), Path(out))


def write_report(out: str | Path = DEFAULT_OUT, format: str | Sequence[str] | None = None) -> Path:
    """Write the leaderboard's pages from the stored records.

    Args:
        out: The output folder.
        format: An export to write as well, or several: ``"latex"``, ``"csv"`` or ``"html"``.

    Returns:
        The path of the first export, or without one that of the front page.

    Raises:
        InputError: If the folder holds no records, another command is writing to it, or a page
            would overwrite a file that gatpos-bench did not write.

    Example:
        >>> gatpos_bench.write_report("leaderboards", format="html")
        PosixPath('leaderboards/leaderboard.html')
    """
    formats = _formats(format)
    installed.report(Path(out), formats)
    return Path(out) / (formats[0].file_name if formats else pages.OVERVIEW)


def check_report(out: str | Path = DEFAULT_OUT, format: str | Sequence[str] | None = None) -> None:
    """Raise BenchError unless the files are those that :func:`write_report` would write."""
    results = installed.read_existing(Path(out))
    if outdated := pages.outdated_pages(Path(out), results, _formats(format)):
        raise BenchError(
            f"these pages do not follow from the records: {', '.join(map(str, outdated))}. "
            "`gatpos-bench report` writes them again."
        )


def rank_components(
    out: str | Path = DEFAULT_OUT, *, against: str | Path | None = None
) -> pd.DataFrame:
    """Rank the embedders, the attention layers and the baselines of each task.

    Args:
        out: The output folder. Its grid need not be complete.
        against: Another folder whose results count too, such as the published one.

    Returns:
        The rows of ``components.md``, the best first within each ``task`` and ``kind``. A
        ``component``'s ``effect`` and its 95% interval, from ``low`` to ``high``, are shares of the
        distance from a constant prediction to a perfect one. An embedder's is its gain over the
        control, and the others' their lead over the mean of their kind. With too few trials, the
        interval is NaN.

    Raises:
        InputError: If the folder holds no records.

    Example:
        >>> gatpos_bench.rank_components().query("kind == 'embedder'").head(3)
    """
    rows = [
        {"task": ranking.task, "kind": str(ranking.kind), **standing._asdict()}
        for ranking in rankings(_read(out, against))
        for standing in ranking.standings
    ]
    frame = pd.DataFrame(rows, columns=["task", "kind", *Standing._fields])
    return frame.astype(dict.fromkeys(["effect", "low", "high"], float))


def compare(
    model: str, other: str, out: str | Path = DEFAULT_OUT, *, against: str | Path | None = None
) -> pd.DataFrame:
    """Test whether one row has a better test score than another, on each dataset and over all.

    Args:
        model: A model, an alias or a variant's name. Settings may follow in brackets, as in
            ``"cnn+rwse (rwse.steps=8)"``. Two embedders or two attention layers are compared over
            all their partners, in the unit of :func:`rank_components`.
        other: What to compare it with.
        out: The output folder.
        against: Another folder whose results count too, such as the published one.

    Returns:
        A row for each dataset, with the ``gain``, its interval and its ``verdict``. A positive
        gain means that ``model`` did better, so where ``lower_is_better`` it is the fall of the
        score. ``covers`` gives the limit of a verdict on one split.

        The last rows have no ``dataset``. Each is the mean over several datasets with the same
        ``task``, ``metric`` and ``over``, and ``note`` says why a dataset is in no mean. Errors
        are in their targets' units, and are in no mean.

    Raises:
        InputError: If a name means no row or several, or the two have finished no split in common.

    Example:
        >>> gatpos_bench.compare("cnn+rwse", "gcn")[["dataset", "gain", "verdict"]]
    """
    return comparison_frame(comparisons(model, other, out, against))


def comparisons(
    model: str, other: str, out: str | Path, against: str | Path | None
) -> list[Comparison]:
    results, names = _read(out, against), [name.strip().lower() for name in (model, other)]
    models = {cell.model for cell in results.cells}
    parts = {part for name in models if "+" in name for part in name.partition("+")[::2]}
    if parts.issuperset(names) and models.isdisjoint(names) and names[0] != names[1]:
        if found := component_comparison.compare_components(rankings(results), *names):
            return found
        raise InputError(
            f"{model} and {other} are not ranked together on any dataset. They need trials with "
            "the same settings, partners and controls that learn."
        )
    if (absent := {*names} - parts - models) and {*names} & (parts - models):
        raise InputError(f"there are no results of {min(absent)}. --against adds another folder's.")
    return compare_rows(results, model, other)


def comparison_frame(found: Sequence[Comparison]) -> pd.DataFrame:
    rows = [
        asdict(each) | {"covers": each.covers, "lower_is_better": each.scale.lower_is_better}
        for each in found
    ]
    return pd.DataFrame(rows).drop(columns="scale")


def describe_comparisons(found: Sequence[Comparison]) -> str:
    """As a table with a legend, for the terminal."""
    is_of_components = found[0].metric == component_comparison.HEADROOM
    return (component_comparison.in_words if is_of_components else in_words)(found)


def trial_frame(cells: Iterable[CellResult], out: Path) -> pd.DataFrame:
    cells, manifest = list(cells), read_manifest(out)
    tasks = {dataset: facts.task for dataset, facts in manifest.datasets.items()}
    saved, predictions = {}, {}
    for folder, card in saved_cards(out):
        saved[card.record.identity] = str(folder)
        if table := saved_files(folder, card).get(PREDICTIONS):
            predictions[card.record.identity] = str(table)
    rows = [
        {
            **{f"test_{metric}": score for metric, score in record.other_test_scores.items()},
            **record.model_dump(),
            "status": str(record.status),
            "stale": result.is_stale,
            "saved": saved.get(record.identity),
            "predictions": predictions.get(record.identity),
            "task": tasks.get(record.dataset),
            "lower_is_better": result.scale.lower_is_better,
        }
        for result in cells
        for record in result.records
    ]
    columns = [*_FIRST, *Record.model_fields, "stale", "saved", "predictions", "task"]
    columns.append("lower_is_better")
    columns += (f"test_{metric}" for metric in other_metrics(cells))
    return pd.DataFrame(rows, columns=[*dict.fromkeys(columns)])


def _read(out: str | Path, against: str | Path | None) -> Leaderboard:
    return installed.read_beside(Path(out), None if against is None else Path(against))


def _formats(given: str | Sequence[str] | None) -> list[Format]:
    try:
        return [Format(each) for each in ([given] if isinstance(given, str) else given or [])]
    except (TypeError, ValueError):
        raise InputError(f"format must be one of {', '.join(Format)}, not {given!r}") from None
