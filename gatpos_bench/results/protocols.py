"""How the harness has changed the way it trains, and which stored results that outdates.

To change a result in the harness, raise ``PROTOCOL`` and say here which earlier records it
affects. All others stay current.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatpos_bench.results.manifest import DatasetFacts
    from gatpos_bench.results.record import Record

PROTOCOL = 3

KEYED_FROM: dict[str, Any] = {"train.join": "plain"}
"""Keys take these for the defaults, so that the thesis's models have the keys that they had."""

_THESIS_MODELS = {
    *(f"{layer}+planetoid-{kind}" for layer in ("transformer", "cnn", "cml") for kind in "it"),
    *("transformer+sage", "cnn+sage", "cg+planetoid-i"),
}


def reason_it_is_outdated(record: Record, facts: DatasetFacts | None) -> str | None:
    """Why today's harness would give another result for the same components and settings."""
    if record.protocol not in range(1, PROTOCOL + 1):
        return "this version of gatpos-bench trains otherwise"
    if record.protocol == PROTOCOL or facts is None:
        return None
    if record.protocol == 2:
        joining = record.settings.get("train.join"), record.settings.get("train.schedule")
        is_affected = joining == ("gradual", "constant")
        return "a cross now trains to the end as its control first" if is_affected else None
    has_learnt = bool(record.parameters) or record.epochs != 1
    if facts.task == "links" and has_learnt:
        return "training on links now hides the predicted edges from all parts of a model"
    if facts.has_constant_features and facts.task != "graphs" and has_learnt:
        return "constant features now get no dropout, and more time to train"
    if record.control is None or record.model in _THESIS_MODELS:
        return None
    if record.parameters and not record.model.startswith("extended+"):
        return "positions are now joined so that a model starts as its control"
    return None if facts.task == "nodes" else "positions are now given otherwise on new graphs"
