"""The rows of a request: each model under each swept value, the variants, and their controls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

from gatpos_bench.errors import InputError
from gatpos_bench.registry.models import Model, select_models
from gatpos_bench.registry.plugins import OWN_PACKAGE, Registry
from gatpos_bench.registry.suites import Suite, Variant
from gatpos_bench.results.requests import Request
from gatpos_bench.results.rows import comparable
from gatpos_bench.support.console import warn
from gatpos_bench.training.settings.resolved import Settings

MAX_SWEEP_POINTS = 10_000


@dataclass(frozen=True)
class AskedRow:
    """A model, and the settings that it has beyond those of all rows."""

    model: Model
    from_suite: Mapping[str, Any] = field(default_factory=dict)
    from_user: Mapping[str, Any] = field(default_factory=dict)
    variant: Variant | None = None
    control_of: Model | None = None

    def control(self, registry: Registry) -> AskedRow:
        assert self.model.control is not None
        control = Model.named(self.model.control, registry)
        return AskedRow(control, self.from_suite, self.from_user, control_of=self.model)

    def names(self, settings: Settings) -> tuple[str, ...]:
        """A variant that lists no models names only those that its settings reach."""
        if self.variant is None:
            return ()
        reached = self.variant.settings.keys() & map(str.lower, settings.flat())
        is_named = reached or self.variant.models or not self.variant.settings
        return (self.variant.name,) if is_named else ()


def rows_of(
    request: Request, suite: Suite, registry: Registry, aliases: Mapping[str, str]
) -> list[AskedRow]:
    """Several may come to the same cell, as a swept setting need not reach every model."""
    select = partial(select_models, registry=registry, aliases=aliases)
    has_only_variants = suite.variants and all(variant.models for variant in suite.variants)
    models = select(request.models or suite.models or ([] if has_only_variants else ["*"]))
    if request.quick and not (request.models or suite.models):
        models = [model for model in models if _is_in_smoke_test(model)]
    if not models and (request.sweep or suite.sweep):
        raise InputError("a sweep applies to the suite's `models`, and it lists none")
    rows = [AskedRow(model, *point) for model, point in product(models, _sweep(request, suite))]
    for variant in suite.variants:
        own, named = select(variant.models) or models, _unless_overridden(variant, request)
        rows += (
            AskedRow(model, variant.settings, variant=named)
            for model in own
            if not request.models or model in models
        )
    if request.sweep or suite.sweep or suite.variants:
        rows += [
            row.control(registry)
            for row in rows
            if row.model.control and not row.model.reason_to_skip()
        ]
    return rows


def with_controls(rows: Sequence[AskedRow], registry: Registry) -> list[AskedRow]:
    """For rows that all have the same settings."""
    by_name = {row.model.name: row for row in rows}
    for row in rows:
        while (
            row.model.control
            and row.model.control not in by_name
            and not row.model.reason_to_skip()
        ):
            row = AskedRow(Model.named(row.model.control, registry))
            by_name[row.model.name] = row
    return list(by_name.values())


def _is_in_smoke_test(model: Model) -> bool:
    """Built-in backbones run alone, since their crosses would make it take a third longer."""
    is_built_in = all(part.package == OWN_PACKAGE for part in model.parts)
    return model.is_stacked or not (model.has_positions and is_built_in)


def _unless_overridden(variant: Variant, request: Request) -> Variant | None:
    """Its name would otherwise move to a row that lacks the settings for which it stands."""
    for key in sorted(variant.settings.keys() & request.settings.keys()):
        if comparable(str(variant.settings[key])) != comparable(str(request.settings[key])):
            warn(f"{key} is set, so the rows of the variant {variant.name!r} run without its name")
            return None
    return variant


def _sweep(request: Request, suite: Suite) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The suite's values and the user's, at each point."""
    for key in request.sweep.keys() & request.settings.keys():
        raise InputError(f"{key} is both set and swept")
    given = {*request.settings, *request.sweep}
    of_suite = {key: values for key, values in suite.sweep.items() if key not in given}
    size = math.prod(map(len, [*of_suite.values(), *request.sweep.values()]))
    if size > MAX_SWEEP_POINTS:
        raise InputError(f"a sweep has at most {MAX_SWEEP_POINTS:,} combinations, not {size:,}")
    return product(_points(of_suite), _points(request.sweep))


def _points(sweep: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]
