"""What ``table`` and ``figure`` return: a string and a dictionary that a notebook can show."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from gatpos_bench.report.markdown import as_markdown
from gatpos_bench.report.plots.plot import Plot
from gatpos_bench.report.table import Table


class MadeTable(NamedTuple):
    file: str | None
    text: str
    table: Table


class TableText(str):
    """The LaTeX or markdown of one or more tables."""

    _markdown = ""

    @classmethod
    def of(cls, made: Sequence[MadeTable]) -> TableText:
        text = cls("\n".join(each.text for each in made))
        text._markdown = "\n\n".join(as_markdown(each.table) for each in made)
        return text

    def _repr_html_(self) -> str:
        return MarkdownIt().enable("table").render(self._markdown)


class Figures(dict[Path, str]):
    """The caption of each file that was written."""

    def __init__(self) -> None:
        self.plots: dict[Path, Plot] = {}

    def _repr_html_(self) -> str:
        return "".join(
            f'<figure><img src="data:image/svg+xml;base64,{_encoded(plot)}">'
            f"<figcaption>{escape(self.get(path, ''))}</figcaption></figure>"
            for path, plot in self.plots.items()
        )


def _encoded(plot: Plot) -> str:
    return b64encode(plot.picture(".svg", None)).decode()
