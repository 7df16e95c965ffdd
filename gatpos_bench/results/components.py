"""Ranks the embedders, the attention layers and the baselines of each task.

Scores of all metrics are put on one scale first: a share of the *headroom*, which is the distance
from the constant predictor's score to a perfect one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from gatpos_bench.results.effects import Effects, Observation, Uncertainty, fit_effects
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.manifest import SAME_FEATURES_NOTE, DatasetFacts
from gatpos_bench.results.means import repeats, unfit
from gatpos_bench.results.record import TEST_GROUPS, Record
from gatpos_bench.results.statistics import SIGNIFICANCE, Estimate, mean_of, widening_for
from gatpos_bench.results.untrained import is_at_chance


class Kind(StrEnum):
    EMBEDDER = "embedder"
    LAYER = "layer"
    BASELINE = "baseline"


class Evidence(NamedTuple):
    """One trial of a component. An embedder's comes with its control's, on that split and seed."""

    component: str
    partner: str
    record: Record
    control: Record | None = None


class Standing(NamedTuple):
    component: str
    effect: float
    low: float | None
    high: float | None
    datasets: int
    trials: int
    epoch_ratio: float | None
    """An epoch's time, over that of the control or of the dataset's median component."""
    precomputation_seconds: float | None


class Pairing(NamedTuple):
    dataset: str
    model: str
    excess: Estimate


@dataclass(frozen=True)
class Ranking:
    """The components of one kind on one task."""

    task: str
    title: str
    kind: Kind
    variant: str
    """The settings that all its trials have changed, if any."""
    evidence: Mapping[str, Sequence[Evidence]]
    """By dataset."""
    facts: Mapping[str, DatasetFacts]

    @cached_property
    def on_datasets(self) -> dict[str, Effects]:
        return {name: _fit(each, self.facts[name]) for name, each in self.evidence.items()}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The datasets that are in no mean, with the reasons. If all would be, they all count."""
        facts = {name: self.facts[name] for name in self.evidence}
        reasons = unfit(facts) if len(unfit(facts)) < len(facts) else {}
        # What a few components did on a dataset would otherwise be credited to all the others.
        sizes = {name: len(_names(self.evidence[name])) for name in facts if name not in reasons}
        reasons |= {
            k: f"too few {self.kind}s" for k, n in sizes.items() if 2 * n < max(sizes.values())
        }
        return reasons | repeats({k: each for k, each in facts.items() if k not in reasons})

    @property
    def counted(self) -> list[str]:
        return [dataset for dataset in self.evidence if dataset not in self.left_out]

    @cached_property
    def overall(self) -> Effects:
        """The datasets take the place of partners, so a component gains nothing by missing one."""
        fits = {dataset: self.on_datasets[dataset] for dataset in self.counted}
        if len(fits) == 1:
            return next(iter(fits.values()))
        return fit_effects(
            [
                Observation(component, dataset, 0, value)
                for dataset, fit in fits.items()
                for component, value in zip(fit.components, fit.values, strict=True)
            ]
        )

    def estimate(self, weights: Mapping[str, float]) -> tuple[float, Estimate | None]:
        """Over the datasets. Its error is at least what those within the datasets give."""
        value, between = self.overall.weighted(weights)
        named = {name for name, weight in weights.items() if abs(weight) > 0.5}
        fits = (self.on_datasets[dataset] for dataset in self.counted)
        parts = [
            fit.weighted(_among(weights, fit))[1] for fit in fits if named <= {*fit.components}
        ]
        known = [part for part in parts if part]
        within = mean_of(known) if known and len(known) == len(parts) else None
        errors = [each._replace(gain=value) for each in (between, within) if each]
        return value, max(errors, key=Estimate.margin, default=None)

    def is_tentative(self, standing: Standing) -> bool:
        return 2 * standing.datasets < len(self.counted)

    def weights_for(self, component: str, effects: Effects) -> dict[str, float]:
        """An embedder is measured from its controls, and the others from the mean of their kind."""
        if self.kind is Kind.EMBEDDER:
            return {component: 1.0}
        weights = dict.fromkeys(effects.components, -1 / len(effects.components))
        return weights | {component: 1 + weights[component]}

    @cached_property
    def standings(self) -> list[Standing]:
        """The best first."""
        found = [self._standing(component) for component in self.overall.components]
        return sorted(found, key=lambda each: (-round(each.effect, 9), each.component))

    @cached_property
    def pairings(self) -> list[Pairing]:
        """Those that depart from their two components, under Bonferroni's correction."""
        tested = [
            Pairing(dataset, f"{partner}+{component}", excess)
            for dataset, fit in self.on_datasets.items()
            for (component, partner), excess in fit.pairings.items()
        ]
        clear = (each for each in tested if each.excess.p_value * len(tested) < SIGNIFICANCE)
        return sorted(clear, key=lambda each: (-round(abs(each.excess.gain), 9), each[:2]))

    def _standing(self, component: str) -> Standing:
        effect, estimate = self.estimate(self.weights_for(component, self.overall))
        own = [x for name in self.counted for x in self.evidence[name] if x.component == component]
        ratios = [ratio for each in own if (ratio := self._epoch_ratio(each))]
        before = [x for each in own if (x := each.record.precomputation_seconds) is not None]
        return Standing(
            component,
            effect,
            estimate and effect - estimate.margin(),
            estimate and effect + estimate.margin(),
            len({each.record.dataset for each in own}),
            len(own),
            median(ratios) if ratios else None,
            median(before) if before else None,
        )

    def _epoch_ratio(self, trial: Evidence) -> float | None:
        """Times from different kinds of machine, or releases, are never set against each other."""
        record, control = trial.record, trial.control
        usual = self._usual_epochs.get((record.dataset, record.machine))
        if control:
            usual = control.seconds_per_epoch if control.machine == record.machine else None
        return record.seconds_per_epoch / usual if usual and record.seconds_per_epoch else None

    @cached_property
    def _usual_epochs(self) -> dict[tuple[str, str], float]:
        times: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for dataset, trials in self.evidence.items():
            for each in trials:
                times[dataset, each.record.machine][each.component].append(
                    each.record.seconds_per_epoch or 0
                )
        return {k: median(map(median, each.values())) for k, each in times.items() if len(each) > 1}


def rankings(results: Leaderboard) -> list[Ranking]:
    """For each task, those of the kinds of which it has two components or more."""
    facts = results.manifest.datasets
    groups: dict[tuple[str, str, str], list[CellResult]] = defaultdict(list)
    for result in filter(_counts, results.cells.values()):
        if headroom(own := facts[result.cell.dataset]):
            groups[own.task_order, own.task, own.task_title].append(result)
    found, controls = [], {result.control for result in results.cells.values()}
    for (_, task, title), cells in sorted(groups.items()):
        for kind in Kind:
            # A cross that is a control, such as extended+random, stands for its layer alone.
            own_cells = [x for x in cells if kind is not Kind.EMBEDDER or x.cell not in controls]
            trials = [each for cell in own_cells for each in _evidence(kind, cell, results)]
            variant = _of_one_variant(trials)
            evidence: dict[str, list[Evidence]] = defaultdict(list)
            for each in trials:
                if each.record.variant == variant:
                    evidence[each.record.dataset].append(each)
            # Alone on a dataset, a layer or a baseline has nothing to be measured from.
            fewest = 1 if kind is Kind.EMBEDDER else 2
            evidence = {name: _comparable(each, facts[name]) for name, each in evidence.items()}
            kept = {k: x for k, x in sorted(evidence.items()) if len(_names(x)) >= fewest}
            ranking = Ranking(task, title, kind, variant, kept, facts)
            if len({name for each in ranking.counted for name in _names(kept[each])}) > 1:
                found.append(ranking)
    return found


def usual_partners(results: Leaderboard) -> dict[str, set[str]]:
    """By dataset: the bodies and embedders with which a new component would be ranked there."""
    partners: dict[str, set[str]] = defaultdict(set)
    for ranking in rankings(results):
        for dataset, trials in ranking.evidence.items():
            partners[dataset] |= {each.partner for each in trials if each.partner}
    return partners


def headroom(facts: DatasetFacts) -> float | None:
    """None for a score that has no perfect value, or that a constant already has."""
    if facts.lower_is_better:
        return facts.majority_score if 0 < facts.majority_score < np.inf else None
    return 1 - facts.majority_score if facts.bounded and facts.majority_score < 1 else None


def _comparable(trials: Sequence[Evidence], facts: DatasetFacts) -> list[Evidence]:
    """Of one dataset, those with partners on which the components can be set against each other."""
    by_partner = defaultdict(list)
    for each in trials:
        by_partner[each.partner].append(each)
    groups = list(by_partner.values())
    # A control that cannot learn at all lets any embedder gain nearly the whole headroom.
    if SAME_FEATURES_NOTE in facts.notes and trials[0].control:
        controls = ([each.control for each in own if each.control] for own in groups)
        is_blind = [is_at_chance(own, facts) for own in controls]
        if not (all(is_blind) and facts.generated):
            groups = [own for own, blind in zip(groups, is_blind, strict=True) if not blind]
    # Where most share a partner, the effect of a rare one could not be told from its components'.
    most = max((len(_names(own)) for own in groups), default=0)
    if 2 * most > len({each.component for own in groups for each in own}):
        groups = [own for own in groups if 2 * len(_names(own)) >= most]
    return [each for own in groups for each in own]


def _names(trials: Sequence[Evidence]) -> set[str]:
    return {each.component for each in trials}


def _counts(result: CellResult) -> bool:
    """Other partners speak for an untrained cross. A model alone would be excused its worst."""
    is_excused = result.not_trained and result.control
    return bool(result.finished) and not (result.is_stale or result.cell.is_quick or is_excused)


def _of_one_variant(trials: Sequence[Evidence]) -> str:
    """The standard settings, unless other ones have been tried on more components."""
    tried = Counter(variant for variant, _ in {(x.record.variant, x.component) for x in trials})
    return min(tried, key=lambda variant: (-tried[variant], variant), default="")


def _evidence(kind: Kind, result: CellResult, results: Leaderboard) -> Iterator[Evidence]:
    body, _, embedder = result.cell.model.partition("+")
    control = results.cells.get(result.control) if result.control else None
    is_layer = bool(embedder) and (result.control is None or "+" in result.control.model)
    if (kind is Kind.BASELINE and not embedder) or (kind is Kind.LAYER and is_layer):
        yield from (Evidence(body, embedder, record) for record in result.finished)
    # A gain over an untrained control, or one with positions, is not one that positions bring.
    is_fair = control and _counts(control) and not (control.not_trained or control.control)
    if kind is Kind.EMBEDDER and control and is_fair:
        paired = {(record.split, record.seed): record for record in control.finished}
        for record in result.finished:
            other = paired.get((record.split, record.seed))
            # Such a body has no way to take in positions that are only for pairs.
            if other and not (
                record.ignores_edge_features and record.parameters == other.parameters
            ):
                yield Evidence(embedder, body, record, other)


def _among(weights: Mapping[str, float], fit: Effects) -> dict[str, float]:
    """The same comparison on a dataset that may lack some of the components that it averages."""
    kept = {name: weight for name, weight in weights.items() if name in fit.components}
    lost = sum(weights.values()) - sum(kept.values())
    return {name: weight + lost / len(kept) for name, weight in kept.items()}


def _fit(trials: Sequence[Evidence], facts: DatasetFacts) -> Effects:
    factor = facts.scale.sign / (headroom(facts) or 1)

    def observed(trial: Evidence) -> Observation:
        record, origin = (
            trial.record,
            trial.control.test_score if trial.control else facts.majority_score,
        )
        value = factor * ((record.test_score or 0) - (origin or 0))
        return Observation(*trial[:2], record.seed if facts.has_one_split else record.split, value)

    overlap = 0 if facts.has_one_split else facts.test_share / facts.train_share
    effects = fit_effects(_with_seeds_averaged(map(observed, trials)), overlap)
    if not (facts.has_one_split and effects.uncertainties):
        return effects
    items = _of_test_items(trials, effects.components, factor, facts.metric)
    return replace(effects, uncertainties=[*effects.uncertainties, items] if items else ())


def _with_seeds_averaged(observations: Iterator[Observation]) -> list[Observation]:
    values = defaultdict(list)
    for each in observations:
        values[each[:3]].append(each.value)
    return [Observation(*place, fmean(own)) for place, own in values.items()]


def _of_test_items(
    trials: Sequence[Evidence], components: Sequence[str], factor: float, metric: str
) -> Uncertainty | None:
    """On one fixed split: the jackknife over groups of test items, as in ``fixed_split_test``."""

    def without_groups(record: Record | None) -> Sequence[float]:
        return (
            (record.test_scores_without_group or {}).get(metric, ())
            if record
            else [0] * TEST_GROUPS
        )

    rows = defaultdict(list)
    for each in trials:
        own, control = without_groups(each.record), without_groups(each.control)
        if len(own) == len(control) == TEST_GROUPS:
            rows[each.component].append(factor * np.subtract(own, control))
    if len(rows) < len(components):
        return None
    covariance = np.atleast_2d(np.cov([np.mean(rows[name], axis=0) for name in components]))
    scale = widening_for(metric) * (TEST_GROUPS - 1) ** 2 / TEST_GROUPS
    return Uncertainty(scale * covariance, TEST_GROUPS - 1)
