"""Draws every plot, for a page or for print."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import singledispatch
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from gatpos_bench.report import wording
from gatpos_bench.report.plots.components import ComponentPlot
from gatpos_bench.report.plots.gains import (
    WIDEST_SHARE,
    FamilyGains,
    GainHomophilyPlot,
    GainMap,
    Share,
)
from gatpos_bench.report.plots.labels import label_points, shortened, wrap
from gatpos_bench.report.plots.lines import draw_chart
from gatpos_bench.report.plots.plot import PRINT_MARK, Chart, Plot
from gatpos_bench.report.plots.styles import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PAGE_POINTS,
    PAGE_STYLE,
    PRINT_STYLE,
    RED,
    SKY,
)
from gatpos_bench.report.plots.times import PhasePlot, ScoreTimePlot
from gatpos_bench.results.profiles import PHASES
from gatpos_bench.results.statistics import Verdict
from gatpos_bench.support.console import warn

_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_METADATA: dict[str, dict[str, Any]] = {
    ".pdf": {"Creator": PRINT_MARK, "CreationDate": None},
    ".svg": {"Creator": PRINT_MARK, "Date": None},
    ".png": {"Software": PRINT_MARK},
}
_VERDICTS: dict[Verdict, dict[str, Any]] = {
    Verdict.BETTER: {"color": BLUE, "marker": "^"},
    Verdict.UNCLEAR: {"color": GREY, "marker": "o", "mfc": "white"},
    Verdict.WORSE: {"color": RED, "marker": "v"},
}
_ROLES = {"baseline": (ORANGE, "s"), "control": (GREEN, "D"), "cross": (BLUE, "o")}
_BY_DUPLICATES = {
    False: (BLUE, "o", "best cross by validation, with its 95% interval"),
    True: (RED, "s", "the same, where most test items have a duplicate in training"),
}
# Of the range of the scores, so that gains that are only noise stay pale.
_NARROWEST_LIMIT = 0.05


def for_page(plot: Plot) -> bytes:
    """SVG with the plot's title, and with its fingerprint for ``report --check``."""
    with style.context(PAGE_STYLE, after_reset=True), warnings.catch_warnings():
        # Text stays text in the file, so the reader's fonts set it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(layout="constrained")
        wrap(figure.suptitle(plot.title, x=0.01, ha="left", fontsize=11))
        _draw(plot, figure, None)
        return _saved(
            figure, ".svg", {"Date": None, "Creator": None, "Description": plot.fingerprint}
        )


def for_print(plot: Plot, suffix: str, width: float | None) -> bytes:
    """In small type, with its fonts embedded."""
    with style.context(PRINT_STYLE, after_reset=True), warnings.catch_warnings(record=True) as met:
        warnings.simplefilter("always", UserWarning)
        figure = Figure(layout="constrained")
        _draw(plot, figure, width)
        image = _saved(figure, suffix, _METADATA[suffix])
    for message in dict.fromkeys(str(each.message) for each in met):
        warn(message)
    return image


def _saved(figure: Figure, suffix: str, metadata: Mapping[str, Any]) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=suffix[1:], metadata=metadata)
    return _NOT_XML.sub(b"?", image.getvalue()) if suffix == ".svg" else image.getvalue()


def _scaled(size: float) -> float:
    """A size that suits a page, in proportion to the type that is in use."""
    return size * (rcParams["font.size"] / PAGE_POINTS)


def _resize(figure: Figure, width: float | None, natural: float = 8, height: float = 5) -> None:
    figure.set_size_inches(width or _scaled(natural), _scaled(height))


@singledispatch
def _draw(plot: Plot, figure: Figure, width: float | None) -> None:
    raise TypeError(f"nothing draws a {type(plot).__name__}")


_draw.register(Chart, draw_chart)


@_draw.register
def _family_gains(plot: FamilyGains, figure: Figure, width: float | None) -> None:
    lines = dict.fromkeys(mark[:2] for mark in plot.marks)
    # An empty line stands for its group's heading.
    rows = [row for g, its in groupby(lines, lambda each: each[0]) for row in [(g, ""), *its]]
    _resize(figure, width, max(6, 3 + 1.55 * len(plot.families)), 1.6 + 0.19 * len(rows))
    panels = figure.subplots(1, len(plot.families), sharey=True, squeeze=False)[0]
    for axes, (name, embedders) in zip(panels, plot.families, strict=True):
        heading = name if [name] == embedders else f"{name}\n({', '.join(embedders)})"
        axes.set_title(heading, fontsize="medium")
        axes.set(xlim=(-1.08 * WIDEST_SHARE, 1.08 * WIDEST_SHARE), ylim=(len(rows) - 0.4, -0.6))
        axes.set_xticks([-50, 0, 50], ["-50", "0", "+50"])
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
        sharing = defaultdict(list)
        for mark in (each for each in plot.marks if each.embedder in embedders):
            sharing[rows.index(mark[:2])].append(mark)
        for place, (_, line) in enumerate(rows):
            if line:
                axes.axhspan(place - 0.5, place + 0.5, color="0.96", linewidth=0, zorder=0)
            _draw_marks(axes, place, sharing[place])
    # A heading is cut short at its end, since the task and the backbone come first.
    titles = [
        shortened(line) or textwrap.shorten(group, 60, placeholder="…") for group, line in rows
    ]
    panels[0].set_yticks(range(len(rows)), titles)
    for label, (_, line) in zip(panels[0].get_yticklabels(), rows, strict=True):
        label.set(fontsize=_scaled(8.5), weight="normal" if line else "bold")
    wrap(
        figure.supxlabel("Gain, in % of the control's distance from a perfect score", size="medium")
    )
    keys = [panels[0].plot([], [], ms=5, label=v, **look)[0] for v, look in _VERDICTS.items()]
    # On a page it stands beside the title.
    corner: Any = "upper right" if figure.get_suptitle() else "outside upper right"
    figure.legend(handles=keys, loc=corner, ncols=len(keys), borderaxespad=0.2)


def _draw_marks(axes: Axes, place: int, marks: Sequence[Share]) -> None:
    for number, mark in enumerate(marks):
        height, look = place - 0.5 + (number + 0.5) / len(marks), _VERDICTS[mark.verdict]
        share, low, high = mark.shares
        axes.plot([low, high], [height] * 2, color=look["color"], linewidth=1.2)
        axes.plot([share], [height], ms=5, **look)
        # On the side that the interval leaves freer.
        is_left = low + high >= 0
        axes.text(
            -1.04 * WIDEST_SHARE if is_left else 1.04 * WIDEST_SHARE,
            height,
            mark.figure,
            ha="left" if is_left else "right",
            va="center_baseline",
            fontsize=_scaled(7.5) / len(marks) ** 0.5,
            color="0.45" if mark.verdict is Verdict.UNCLEAR else look["color"],
        )


@_draw.register
def _components(plot: ComponentPlot, figure: Figure, width: float | None) -> None:
    _resize(figure, width, natural=6, height=1.1 + 0.2 * len(plot.bars))
    axes = figure.subplots()
    axes.axvline(0, color="0.3", linewidth=0.8)
    for place, (_, effect, ends) in enumerate(plot.bars):
        direction = Verdict.BETTER if effect > 0 else Verdict.WORSE
        look = _VERDICTS[direction if ends and ends[0] * ends[1] > 0 else Verdict.UNCLEAR]
        axes.plot(ends, [place] * len(ends), color=look["color"], linewidth=1.2)
        axes.plot([effect], [place], ms=5, **look)
    axes.set_yticks(range(len(plot.bars)), [shortened(bar.component) for bar in plot.bars])
    axes.set_ylim(len(plot.bars) - 0.4, -0.6)
    axes.grid(color="0.93")
    wrap(axes.set_xlabel("Gain over the control, in % of the headroom, with its 95% interval"))


@_draw.register
def _gain_map(plot: GainMap, figure: Figure, width: float | None) -> None:
    layers = plot.layers or sorted({tile.layer for tile in plot.tiles})
    embedders = sorted({tile.embedder for tile in plot.tiles})
    pitch = 0.45 + 0.1 * plot.scale.brief_decimals
    _resize(figure, width, max(5.5, 2.6 + pitch * len(embedders)), 2 + 0.36 * len(layers))
    axes, gains = figure.subplots(), np.full((len(layers), len(embedders)), np.nan)
    narrowest = plot.scale.shown(_NARROWEST_LIMIT * plot.scale.size)
    limit = max(narrowest, *(abs(tile.gain) for tile in plot.tiles))
    for tile in plot.tiles:
        row, column = layers.index(tile.layer), embedders.index(tile.embedder)
        gains[row, column] = tile.gain
        printed = plot.scale.printed(tile.gain, signed=True, brief=True)
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{printed}*" if tile.is_clear else printed,
            ha="center",
            va="center",
            color="white" if abs(tile.gain) > 0.6 * limit else "black",
            weight="bold" if tile.is_clear else "normal",
        )
    mesh = axes.pcolormesh(
        gains, cmap="RdBu", vmin=-limit, vmax=limit, edgecolors="white", linewidth=1.5
    )
    axes.set_xticks(
        np.arange(len(embedders)) + 0.5,
        embedders,
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks(np.arange(len(layers)) + 0.5, layers)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set(xlabel="Embedder", ylabel="Attention")
    axes.set_title("* its 95% interval excludes zero", loc="left", fontsize=_scaled(8))
    units = wording.units_of_gains([plot.scale])
    label = f"Fall, in {units}" if plot.scale.lower_is_better else units.capitalize()
    wrap(figure.colorbar(mesh).ax.set_ylabel(label))


@_draw.register
def _gain_homophily(plot: GainHomophilyPlot, figure: Figure, width: float | None) -> None:
    _resize(figure, width)
    axes = figure.subplots()
    axes.hlines(0, 0, 1, color="0.3", linewidth=0.8)
    others = [(each.homophily, gain) for each in plot.columns for gain in each.gains[1:]]
    if others:
        axes.plot(*zip(*others, strict=True), ".", color=GREY, ms=4, label="other crosses")
    for has_many_duplicates, (colour, marker, label) in _BY_DUPLICATES.items():
        if chosen := [c for c in plot.columns if c.has_many_duplicates == has_many_duplicates]:
            x, y, margins = zip(*((c.homophily, c.gains[0], c.margin) for c in chosen), strict=True)
            axes.errorbar(x, y, margins, fmt=marker, color=colour, lw=1, label=label)
    axes.set(xlim=(0, 1), ylabel="Gain over the control (points of test score)")
    wrap(axes.set_xlabel("Homophily: the share of a node's neighbours that have its label"))
    figure.legend(loc="outside lower center")
    points = [(each.dataset, each.homophily, each.gains[0]) for each in plot.columns]
    label_points(axes, points, size=_scaled(8.5), avoid=axes.collections)


@_draw.register
def _score_time(plot: ScoreTimePlot, figure: Figure, width: float | None) -> None:
    _resize(figure, width)
    axes = figure.subplots()
    for kind, (colour, marker) in _ROLES.items():
        if chosen := [point[1:4] for point in plot.points if point.kind == kind]:
            seconds, scores, spreads = np.transpose(chosen)
            axes.vlines(seconds, scores - spreads, scores + spreads, colour, lw=0.8, alpha=0.3)
            axes.plot(seconds, scores, marker, color=colour, ms=4.5, label=kind)
    axes.set(xscale="log", xmargin=0.15, ymargin=0.08)
    wrap(axes.set_xlabel(f"Median seconds a trial, on {plot.machine}"))
    what = "Test score (%)" if plot.scale.bounded else "Test score"
    axes.set_ylabel(plot.scale.labelled(f"{what}, mean ± standard deviation"))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.93")
    figure.legend(loc="outside lower center", ncols=len(_ROLES))
    label_points(axes, [point[:3] for point in plot.points], size=_scaled(7))


@_draw.register
def _phases(plot: PhasePlot, figure: Figure, width: float | None) -> None:
    places = range(len(plot.seconds))
    _resize(figure, width, height=1.5 + 0.28 * len(places))
    axes, ends = figure.subplots(), np.zeros(len(places))
    lengths = 1e3 * np.array(list(plot.seconds.values())).T
    colours = (ORANGE, RED, SKY, BLUE, GREY, GREEN)
    for phase, length, colour in zip(PHASES, lengths, colours, strict=True):
        axes.barh(places, length, left=ends, color=colour, label=phase)
        ends = ends + length
    axes.set_yticks(places, list(plot.seconds))
    axes.set(xlabel="Milliseconds an epoch (medians)", ylim=(len(places) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=len(PHASES))
