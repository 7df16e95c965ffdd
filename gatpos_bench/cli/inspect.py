"""The ``inspect`` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gatpos_bench.cli import options


def inspect(
    embedder: Annotated[
        str, Argument(metavar="EMBEDDER", help="A name, or several as one: 'laplacian+rwse'.")
    ],
    overrides: options.Overrides = None,
    format_: options.TableOrJson = options.Shown.TABLE,
    brec: Annotated[
        bool, Option(help="Count the pairs of BREC that it separates, which needs a download.")
    ] = True,
    data_dir: options.DataDir = None,
    out: Annotated[
        Path | None, Option(help="Keep the card in this output folder, for its components.md.")
    ] = None,
) -> None:
    """Say what an embedder knows, how stable it is and what it costs, before any benchmark."""
    settings = options.parse_overrides(overrides)

    from gatpos_bench.api.inspecting import inspect_embedder

    card = inspect_embedder(embedder, settings=settings, brec=brec, data_dir=data_dir, out=out)
    print(card.model_dump_json(indent=2) if format_ is options.Shown.JSON else card)
    if not (card.brec or card.stability or card.probes or card.growth):
        raise Exit(1)
