"""``gatpos-bench inspect`` as a function."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatpos_bench.api.arguments import Names, Part
from gatpos_bench.errors import InputError
from gatpos_bench.inspection.card import report_card
from gatpos_bench.inspection.subject import Subject
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind
from gatpos_bench.report.pages import refuse_foreign_pages
from gatpos_bench.results.cards import ReportCard, StoredCard
from gatpos_bench.results.manifest import Manifest, read_manifest, write_manifest
from gatpos_bench.results.setting_tables import dotted
from gatpos_bench.results.store import exclusive_writer
from gatpos_bench.runs.installed import publish, read_results
from gatpos_bench.support.folders import data_folder
from gatpos_bench.training.settings.resolved import check_keys


def inspect_embedder(
    embedder: Part | tuple[Part, ...],
    *,
    settings: Mapping[str, Any] | None = None,
    brec: bool = True,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
) -> ReportCard:
    """Measure what an embedder knows, how stable it is and what it costs, with no benchmark.

    Args:
        embedder: A name such as ``"rwse"`` or ``"laplacian+rwse"``, a subclass of ``Embedder``, or
            a tuple of these, which is inspected as one embedder.
        settings: Changes to the embedder's defaults, as for ``--set``.
        brec: Whether to count the pairs of BREC that it separates. Only this needs a download.
        data_dir: The folder of raw data.
        out: An output folder that is to keep the card, for its ``components.md``.

    Returns:
        The report card. It prints as a table, and ``model_dump()`` gives plain values. A part that
        could not be measured is None, and ``unmeasured`` has the reason.

    Raises:
        InputError: A name or a setting is wrong.

    Example:
        >>> inspect_embedder("rwse", settings={"rwse.steps": 8}).probes["cycles"].chance
        0.25
    """
    names = Names()
    parts = embedder if isinstance(embedder, tuple | list) else (embedder,)
    joined = "+".join(map(names.of_model, parts))
    plugins = [names.registry.get(name.strip(), Kind.EMBEDDER) for name in joined.split("+")]
    try:
        values = dotted(settings or {})
    except ValueError as error:
        raise InputError(str(error)) from None
    check_keys(values, names.registry)
    model = Model(names.registry.get("linear", Kind.BASELINE), *plugins)
    if out is not None and (values or model.in_process):
        raise InputError("a folder keeps only the card of an installed embedder with its defaults")
    card = report_card(Subject(plugins, values), data_folder(data_dir) if brec else None)
    if out is not None:
        _store(StoredCard(model=model.name, code_version=model.code_version, card=card), Path(out))
    return card


def _store(stored: StoredCard, out: Path) -> None:
    with exclusive_writer(out):
        refuse_foreign_pages(out, ())
        stored.write(out)
        news = Manifest(code_versions={stored.model: stored.code_version})
        write_manifest(out, read_manifest(out).updated(news))
        publish(out, read_results(out))
