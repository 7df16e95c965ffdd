"""A paper's tables and figures. They need no data, and only a suite needs the plugins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from gatpos_bench.api.display import Figures, MadeTable, TableText
from gatpos_bench.errors import InputError, encodable, first_problem
from gatpos_bench.report.latex import PACKAGES, Room, as_latex
from gatpos_bench.report.markdown import as_markdown
from gatpos_bench.report.paper.page_plots import caption_of, page_plots
from gatpos_bench.report.paper.saved_charts import saved_chart
from gatpos_bench.report.paper.selection import Source
from gatpos_bench.report.paper.sweep import sweep_charts
from gatpos_bench.report.paper.table import make_table
from gatpos_bench.report.plots.plot import PRINT_MARK, Plot
from gatpos_bench.results.paper_specs import TABLE_SUFFIXES, FigureSpec, Spec, TableSpec
from gatpos_bench.results.store import DEFAULT_OUT
from gatpos_bench.runs import installed
from gatpos_bench.support.console import say
from gatpos_bench.support.folders import replace_file

if TYPE_CHECKING:
    from gatpos_bench.registry.suites import Suite

Names = str | Sequence[str] | Mapping[str, str] | None
_Spec = TypeVar("_Spec", bound=Spec)

_NOTICE = "Written by `gatpos-bench table`. Edits here are overwritten."
_CHOICES = {"rows", "datasets", "file", "kind", "setting", "components"}
"""Any of these describes one table or figure, in place of the suite's sections."""


def table(
    rows: Names = None,
    datasets: Names = None,
    *,
    suite: str | Path | None = None,
    file: str | Path | None = None,
    format: str | None = None,
    label: str | None = None,
    caption: str | None = None,
    against: str | None = None,
    metrics: str | Sequence[str] | None = None,
    decimals: int | None = None,
    costs: bool | None = None,
    components: str | None = None,
    out: str | Path = DEFAULT_OUT,
) -> TableText:
    """Make a paper's table of chosen rows and datasets, with its tests and caption.

    Args:
        rows: Names in the order wanted, or a dictionary from titles to names. By default all,
            with your own first.
        datasets: Likewise. By default those on which your own rows ran.
        suite: A suite's name or file. Its ``[[tables]]`` are made, unless ``rows``, ``datasets``
            or ``file`` describe another table of its rows.
        file: A ``.tex`` or ``.md`` file to write the table to.
        format: ``"latex"`` or ``"markdown"``. By default that of the file, or LaTeX.
        label: For references. By default ``tab:`` and the file's name.
        caption: Your own words, which the protocol follows.
        against: The row that the others are tested against, or ``"control"`` for each row's own
            control. By default the best row.
        metrics: A column for each of these that a dataset records, in place of its own metric.
        decimals: Of scores in percent. By default 2.
        costs: Whether to show each row's parameters and time too.
        components: ``"embedder"``, ``"layer"`` or ``"baseline"``, for their ranking on each task.
        out: The output folder that holds the results.

    Returns:
        The text of the table, or of all the suite's tables. A notebook shows it as a table.

    Raises:
        InputError: If a name is unknown, no cell has a whole and current result, or the file
            holds something that gatpos-bench did not write.

    Example:
        >>> print(gatpos_bench.table({"Ours": "cnn+rwse", "GCN": "gcn"}, ["cora", "texas"]))
    """
    made = write_tables(
        suite,
        out,
        rows=rows,
        datasets=datasets,
        file=file,
        format=format,
        label=label,
        caption=caption,
        against=against,
        metrics=metrics,
        decimals=decimals,
        costs=costs,
        components=components,
    )
    return TableText.of(made)


def figure(
    kind: str | None = None,
    rows: Names = None,
    datasets: Names = None,
    *,
    suite: str | Path | None = None,
    file: str | Path | None = None,
    setting: str | None = None,
    show: str | None = None,
    width: float | None = None,
    out: str | Path = DEFAULT_OUT,
) -> Figures:
    """Draw a paper's figure, and write it to a file.

    Args:
        kind: ``"sweep"``, which is the default; from a run with ``save=True``, ``"curves"``,
            ``"degree"`` or ``"homophily"``; or a plot of the pages: ``"components"``, ``"cost"``,
            ``"gains"``, ``"family-gains"``, ``"gain-against-homophily"`` or ``"timing"``.
        rows: As for :func:`table`. A plot of the pages takes no titles.
        datasets: Likewise.
        suite: A suite's name or file. Its ``[[figures]]`` are drawn, unless ``kind``, ``rows``,
            ``datasets``, ``file`` or ``setting`` describe another figure of its rows.
        file: A ``.pdf``, ``.svg`` or ``.png`` file. By default a PDF in ``out/figures``.
        setting: The setting of a sweep, such as ``"rwse.steps"``.
        show: For a sweep, ``"test_score"`` or ``"val_score"``. For curves, ``"val_score"``,
            ``"val_loss"`` or ``"train_loss"``. By default the first.
        width: In inches, as it will be printed. By default 3.3, or for a plot of the pages what
            it needs.
        out: The output folder that holds the results.

    Returns:
        Each file that was written, with its caption. A notebook shows the figures.

    Raises:
        InputError: If the folder lacks what the figure needs, or the file holds something that
            gatpos-bench did not write.

    Example:
        >>> gatpos_bench.figure("sweep", setting="rwse.steps", file="steps.pdf")
    """
    choices = {"kind": kind, "rows": rows, "datasets": datasets, "file": file, "setting": setting}
    options = {**choices, "show": show, "width": width}
    found, source_for = _open(suite, Path(out))
    pictures, captions = [], Figures()
    for asked in _specs(FigureSpec, found.figures if found else [], options):
        source, spec = source_for(asked)
        for plot in _plots(source, spec, list(found.sweep) if found else [], Path(out)):
            path = _path(spec.file) if spec.file else Path(out, "figures", f"{plot.name}.pdf")
            pictures.append((path, plot.picture(path.suffix.lower(), spec.width)))
            captions[path], captions.plots[path] = caption_of(plot, source), plot
    _write(pictures, PRINT_MARK)
    return captions


def write_tables(suite: str | Path | None, out: str | Path, **options: Any) -> list[MadeTable]:
    """As :func:`table`, but it returns each table's file, if it has one, with its text."""
    found, source_for = _open(suite, Path(out))
    made = []
    for spec in _specs(TableSpec, found.tables if found else [], options):
        built = make_table(*source_for(spec))
        if spec.is_markdown:
            text = f"<!-- {_NOTICE} -->\n\n{as_markdown(built)}"
        else:
            text = (
                f"% {_NOTICE}\n% The preamble needs {PACKAGES}\n{''.join(as_latex(built, Room()))}"
            )
        made.append(MadeTable(spec.file, encodable(text), built))
    if labels := _repeated(each.table.label for each in made if each.text.startswith("%")):
        raise InputError(f"two tables have the label {labels[0]}. Give each a `label` or a `file`.")
    _write([(_path(file), text.encode()) for file, text, _ in made if file], _NOTICE)
    return made


def _plots(source: Source, spec: FigureSpec, swept: Sequence[str], out: Path) -> Sequence[Plot]:
    if spec.kind == "sweep":
        return sweep_charts(source, spec, swept)
    if spec.needs_saved_trials:
        return [saved_chart(source, spec, out)]
    return page_plots(source, spec, out)


def _open(
    suite: str | Path | None, out: Path
) -> tuple[Suite | None, Callable[[_Spec], tuple[Source, _Spec]]]:
    results = installed.read_existing(out)
    if suite is None:
        return None, lambda spec: (Source(results), spec)
    # This imports torch.
    from gatpos_bench.api.suite_rows import SuiteRows

    rows = SuiteRows(str(suite), results)
    return rows.suite, rows.source_for


def _specs(kind: type[_Spec], sections: Sequence[_Spec], options: Mapping[str, Any]) -> list[_Spec]:
    given = {
        name: str(value) if isinstance(value, PurePath) else value
        for name, value in options.items()
        if value is not None
    }
    stated = [] if given.keys() & _CHOICES else [s.model_dump(exclude_unset=True) for s in sections]
    for section in stated:
        if section.get("file") and (suffix := TABLE_SUFFIXES.get(given.get("format", ""))):
            section["file"] = str(PurePath(section["file"]).with_suffix(suffix))
    try:
        return [kind.model_validate(section | given) for section in stated or [{}]]
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def _path(file: str) -> Path:
    return Path(file).expanduser()


def _repeated(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def _write(files: Sequence[tuple[Path, bytes]], mark: str) -> None:
    """All or none. A file without the ``mark`` may be the paper itself."""
    if twice := _repeated(path.absolute() for path, _ in files):
        raise InputError(f"{twice[0]} would be written twice. Give each a `file` of its own.")
    for path, _ in files:
        if path.exists() and path.stat().st_size and mark.encode() not in path.read_bytes():
            raise InputError(
                f"{path} was not written by gatpos-bench and would be overwritten. Move it, or "
                "choose another file."
            )
    for path, content in files:
        replace_file(path, content)
        say(f"Wrote {path}")
