"""The ``table`` and ``figure`` commands."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from gatpos_bench.cli import options
from gatpos_bench.errors import InputError
from gatpos_bench.results.rows import split_at_commas
from gatpos_bench.results.store import DEFAULT_OUT

_Suite = Annotated[
    str | None,
    Option(metavar="NAME_OR_FILE", help="Follow this suite's sections, or else take its rows."),
]
_Rows = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Rows in order, each with a title if you like: 'Ours=cnn+rwse,gcn'.",
        show_default="all, your own first",
    ),
]
_Datasets = Annotated[
    list[str] | None,
    Option(metavar="C,D", help="Datasets in order, likewise: 'Cora=cora,texas'."),
]


def table(
    suite: _Suite = None,
    rows: _Rows = None,
    datasets: _Datasets = None,
    file: Annotated[
        str | None,
        Option(metavar="PATH", help="A .tex or .md file.", show_default="standard output"),
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="latex|markdown", help="Of the text.", show_default="the file's, or latex"),
    ] = None,
    label: Annotated[
        str | None, Option(help="For references.", show_default="tab: and the file's name")
    ] = None,
    caption: Annotated[str | None, Option(help="Your words, before the protocol.")] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="ROW|control",
            help="Test each row against this one, or against its control.",
            show_default="the best",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="M,N", help="A column for each of these that a dataset records."),
    ] = None,
    decimals: Annotated[
        int | None, Option(metavar="N", help="Of scores in percent.", show_default="2")
    ] = None,
    costs: Annotated[
        bool, Option("--costs", help="Show each row's parameters and time too.")
    ] = False,
    components: Annotated[
        str | None, Option(metavar="embedder|layer|baseline", help="Rank these, in place of rows.")
    ] = None,
    out: options.Out = DEFAULT_OUT,
) -> None:
    """Make a paper's table of the rows and datasets that you choose, with caption and tests."""
    from gatpos_bench.api.paper import write_tables

    made = write_tables(
        suite,
        out,
        rows=_names("rows", rows),
        datasets=_names("datasets", datasets),
        file=file,
        format=format,
        label=label,
        caption=caption,
        against=against,
        metrics=_names("metrics", metrics),
        decimals=decimals,
        costs=costs or None,
        components=components,
    )
    for written, text, _ in made:
        if written is None:
            print(text)


def figure(
    kind: Annotated[
        str | None,
        Argument(
            metavar="[KIND]",
            help="sweep; from a run with --save, curves, degree or homophily; or a plot of the "
            "pages: components, cost, gains, family-gains, gain-against-homophily or timing.",
            show_default="the suite's figures, or sweep",
        ),
    ] = None,
    suite: _Suite = None,
    rows: _Rows = None,
    datasets: _Datasets = None,
    file: Annotated[
        str | None,
        Option(metavar="PATH", help="A .pdf, .svg or .png file.", show_default="in OUT/figures"),
    ] = None,
    setting: Annotated[
        str | None, Option(metavar="KEY", help="A sweep's setting, such as rwse.steps.")
    ] = None,
    show: Annotated[
        str | None,
        Option(
            help="For a sweep, test_score or val_score. For curves, val_score, val_loss or "
            "train_loss."
        ),
    ] = None,
    width: Annotated[
        float | None,
        Option(
            metavar="INCHES",
            help="As it will be printed.",
            show_default="3.3, or what a plot of the pages needs",
        ),
    ] = None,
    out: options.Out = DEFAULT_OUT,
) -> None:
    """Draw a paper's figure of the rows and datasets that you choose, and print its caption."""
    from gatpos_bench.api import paper

    chosen = _names("rows", rows), _names("datasets", datasets)
    captions = paper.figure(
        kind, *chosen, suite=suite, file=file, setting=setting, show=show, width=width, out=out
    )
    for path, caption in captions.items():
        print(f"{path}: {caption}")


def _names(option: str, given: list[str] | None) -> list[str] | None:
    """Read a list that is separated by commas, repeated, or both."""
    names = [name for value in given or () for name in split_at_commas(value)]
    if given and not names:
        raise InputError(f"--{option} is empty")
    return names or None
