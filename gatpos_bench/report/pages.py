"""Renders all pages of an output folder, and writes or checks them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from gatpos_bench.errors import InputError
from gatpos_bench.report import (
    components_page,
    dataset_page,
    exports,
    front_page,
    overview,
    reproduction,
    timing_page,
)
from gatpos_bench.report.formats import Format
from gatpos_bench.report.layout import Layout, read_layout
from gatpos_bench.report.plots.plot import PAGE_MARK, Plot
from gatpos_bench.report.score_grid import page_path
from gatpos_bench.report.standings import all_standings, by_task
from gatpos_bench.results.components import rankings
from gatpos_bench.results.families import Families
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.support.folders import replace_file

OVERVIEW = overview.PATH
_NOTICE = "Written by `gatpos-bench report` from results/. Edits here are overwritten."
_MARKS = {
    ".md": f"<!-- {_NOTICE} -->\n\n",
    ".html": f"<!doctype html>\n<!-- {_NOTICE} -->\n",
    ".tex": f"% {_NOTICE}\n",
    ".csv": "model,variant,dataset,metric,",
}
"""How each kind of file that is ours begins."""


@dataclass(frozen=True)
class Report:
    texts: dict[str, str]
    """By path in the output folder."""
    plots: list[Plot]

    @classmethod
    def of(
        cls,
        results: Leaderboard,
        formats: Collection[Format] = (),
        svg_of: Callable[[Plot], bytes] = lambda _: b"",
        layout: Layout | None = None,
    ) -> Report:
        """Nothing is drawn here: ``svg_of`` gives the pictures that the HTML export embeds."""
        families = Families(results)
        sections = by_task(results, all_standings(results, families))
        everywhere = [standings for section in sections for standings in section.everywhere]
        pages = [front_page.render(results, sections, layout, families)] if layout else []
        pages.append(overview.render(results, sections, is_front=layout is None))
        pages.append(components_page.render(results, rankings(results), families))
        pages += (dataset_page.render(results, standings) for standings in everywhere)
        if results.manifest.published:
            pages.append(reproduction.render(results))
        pages.append(timing_page.render(results))
        texts = {page.path: _MARKS[".md"] + page.text for page in pages}
        writers = {
            Format.LATEX: lambda: _MARKS[".tex"] + exports.latex_document(sections),
            Format.HTML: lambda: _MARKS[".html"] + exports.html_page(pages, svg_of),
            Format.CSV: lambda: exports.csv_table(everywhere),
        }
        texts |= {each.file_name: writers[each]() for each in formats}
        return cls(texts, [plot for page in pages for plot in page.plots])


def refuse_foreign_pages(out: Path, datasets: Iterable[str]) -> None:
    """Stop before overwriting a file that someone else wrote, such as a project's own README."""
    pages = [OVERVIEW, components_page.PATH, timing_page.PATH, reproduction.PATH]
    if read_layout(out):
        pages.append(overview.PATH_BEHIND_FRONT)
    _refuse_foreign(out / name for name in (*pages, *map(page_path, datasets)))


def write_pages(
    out: Path, results: Leaderboard, formats: Collection[Format] = (), redraw: bool = False
) -> None:
    """Drawing is slow, so a plot whose figures are unchanged is kept, unless ``redraw`` is set."""

    def svg_of(plot: Plot) -> bytes:
        return plot.svg if redraw else _stored_svg(out, plot) or plot.svg

    report = Report.of(results, _with_earlier(formats, out), svg_of, read_layout(out))
    _refuse_foreign(out / name for name in report.texts)
    for name, text in report.texts.items():
        _update(out / name, text.encode())
    for plot in report.plots:
        _update(out / plot.path, svg_of(plot))
    for path in _leftovers(out, report):
        path.unlink()


def outdated_pages(out: Path, results: Leaderboard, formats: Collection[Format] = ()) -> list[Path]:
    """Plots are compared by their fingerprints, since their bytes change with matplotlib."""
    report = Report.of(results, _with_earlier(formats, out), layout=read_layout(out))
    return [
        *(
            out / name
            for name, text in report.texts.items()
            if _gist(_read(out / name)) != _gist(text)
        ),
        *(out / plot.path for plot in report.plots if not _stored_svg(out, plot)),
        *_leftovers(out, report),
    ]


def _update(path: Path, content: bytes) -> None:
    """A file that is as it should be keeps its time, by which make and the like go."""
    if not (path.is_file() and path.read_bytes() == content):
        replace_file(path, content)


def _with_earlier(formats: Collection[Format], out: Path) -> list[Format]:
    """An export is kept up to date once it exists, so that none is left with old numbers."""
    return [each for each in Format if each in formats or _is_ours(out / each.file_name)]


def _stored_svg(out: Path, plot: Plot) -> bytes | None:
    svg = _read(out / plot.path).encode()
    return svg if plot.is_drawn_in(svg) else None


def _leftovers(out: Path, report: Report) -> list[Path]:
    """What an earlier report wrote, and this one would leave with old numbers."""
    plots = {*out.glob("plots/*.svg")} - {out / plot.path for plot in report.plots}
    pages = {out / name for name in {overview.PATH_BEHIND_FRONT} - report.texts.keys()}
    return sorted([*(path for path in plots if PAGE_MARK in _read(path)), *filter(_is_ours, pages)])


def _refuse_foreign(paths: Iterable[Path]) -> None:
    for path in paths:
        if _read(path) and not _is_ours(path):
            raise InputError(
                f"{path} was not written by gatpos-bench and would be overwritten. "
                "Move it, or choose another --out."
            )


def _is_ours(path: Path) -> bool:
    return _read(path).startswith(_MARKS[path.suffix].strip())


def _gist(text: str) -> list[str]:
    return exports.without_images(text).splitlines()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
