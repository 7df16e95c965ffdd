"""Fits the effects of components to an incomplete grid of trials, by a linear mixed model.

``value = component + partner + split + their three pairwise interactions + noise``. The components
are fixed effects, and all other terms are random, with variances by restricted maximum likelihood.

A test holds the fit to statsmodels' ``MixedLM``. That takes seconds for one dataset of a partial
grid, and the pages fit every dataset after every run.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, sparse
from threadpoolctl import ThreadpoolController

from gatpos_bench.results.statistics import Estimate, sum_of

Floats = NDArray[np.float64]

FEWEST_SPARE_VALUES = 10
"""Beyond one for each component. With fewer, the variances are too uncertain for an interval."""
_TERMS = {
    "partner": ["partner"],
    "split": ["split"],
    "pairing": ["component", "partner"],
    "component by split": ["component", "split"],
    "partner by split": ["partner", "split"],
}
_NOISE = "noise"
_OF_ONE_COMPONENT = "pairing", "component by split", _NOISE
_MOST_ITERATIONS, _SETTLED = 40, 1e-3
_SMALLEST_SHARE = 1e-6
_thread_pools = cache(ThreadpoolController)


class Observation(NamedTuple):
    component: str
    partner: str
    split: Hashable
    value: float


class Uncertainty(NamedTuple):
    """What one source of variation adds to the covariance of the effects."""

    covariance: Floats
    degrees_of_freedom: float


@dataclass(frozen=True)
class Effects:
    """Each component's expected value, as a mean over all the partners that the data has."""

    components: Sequence[str]
    values: Floats
    uncertainties: Sequence[Uncertainty] = ()
    pairings: Mapping[tuple[str, str], Estimate] = field(default_factory=dict)
    """How far a component does better with a partner than the two would suggest."""

    def weighted(self, weights: Mapping[str, float]) -> tuple[float, Estimate | None]:
        """A weighted sum of effects, such as a difference, and the same with its error if known."""
        vector = np.array([weights.get(name, 0.0) for name in self.components])
        value = float(vector @ self.values)
        errors = [
            Estimate(0, math.sqrt(max(vector @ each.covariance @ vector, 0)), each[1])
            for each in self.uncertainties
        ]
        return value, sum_of(errors)._replace(gain=value) if errors else None


def fit_effects(observations: Sequence[Observation], test_to_train: float = 0.0) -> Effects:
    """``test_to_train`` widens the errors for splits that overlap, as in ``corrected_t_test``."""
    table = pd.DataFrame(observations)
    components = sorted(set(table.component))
    if len(table) - len(components) < FEWEST_SPARE_VALUES:
        return Effects(components, _additive_fit(table))
    # Beside a busy core, threads that wait for each other take a hundred times as long.
    with _thread_pools().limit(limits=1):
        return _MixedModel(table).effects(components, test_to_train)


def _additive_fit(table: pd.DataFrame) -> Floats:
    """By least squares. What cannot be told from a partner's effect goes to the component."""
    own, partners = (_indicators(_levels(table, [x])).toarray() for x in ("component", "partner"))
    design, count = np.hstack([own, partners]), own.shape[1]
    ridge = np.diag([0] * count + [_SMALLEST_SHARE] * partners.shape[1])
    solution = np.linalg.solve(design.T @ design + ridge, design.T @ table.value.to_numpy())
    return solution[:count] + solution[count:].mean()


class _MixedModel:
    """Solves Henderson's equations, and updates the variances by Fellner and Schall's rule."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.y = table, table.value.to_numpy()
        self.levels = {"component": _levels(table, ["component"])}
        for term, columns in _TERMS.items():
            levels = _levels(table, columns)
            # Otherwise it cannot be told from a constant, from the noise, or from an earlier term.
            is_new = not any(_are_alike(levels, other) for other in self.levels.values())
            if 0 < levels.max() < len(table) - 1 and is_new:
                self.levels[term] = levels
        designs = {term: _indicators(levels) for term, levels in self.levels.items()}
        ends = np.cumsum([each.shape[1] for each in designs.values()])
        self.columns = {
            t: slice(end - d.shape[1], end)
            for (t, d), end in zip(designs.items(), ends, strict=True)
        }
        self.design = sparse.hstack(list(designs.values()), format="csr")
        self.random = list(designs)[1:]
        self._fit()

    def _fit(self) -> None:
        products, total = (self.design.T @ self.design).toarray(), max(self.y.var(), 1e-18)
        self.variances = dict.fromkeys([*self.random, _NOISE], total / (1 + len(self.random)))
        for _ in range(_MOST_ITERATIONS):
            self.used, self.penalties = self.variances, np.zeros(len(products))
            for term in self.random:
                self.penalties[self.columns[term]] = self.used[_NOISE] / self.used[term]
            self.inverse = _inverse(products + np.diag(self.penalties))
            self.solution = self.inverse @ (self.design.T @ self.y)
            self.residuals = self.y - self.design @ self.solution
            fitted = 1 - self.penalties * self.inverse.diagonal()
            self.freedom = {term: fitted[self.columns[term]].sum() for term in self.random}
            self.freedom[_NOISE] = len(self.y) - fitted.sum()
            deviations = {term: self.solution[self.columns[term]] for term in self.random}
            self.variances = {
                term: max(each @ each / max(self.freedom[term], 1e-9), _SMALLEST_SHARE * total)
                for term, each in (deviations | {_NOISE: self.residuals}).items()
            }
            changes = (abs(self.variances[term] - old) for term, old in self.used.items())
            if max(changes) < _SETTLED * sum(
                self.used[t] for t in self.used if t in _OF_ONE_COMPONENT
            ):
                return

    def effects(self, components: Sequence[str], test_to_train: float) -> Effects:
        count, partners = len(components), self.table.partner.nunique()
        wanted = np.zeros((count, len(self.solution)))
        wanted[:, self.columns["component"]] = np.eye(count)
        if "partner" in self.random:
            wanted[:, self.columns["partner"]] = 1 / partners
        if "pairing" in self.random:
            wanted[
                self.levels["component"], self.columns["pairing"].start + self.levels["pairing"]
            ] = 1 / partners
        weights = wanted @ self.inverse
        # The estimate's error, as a sum over the random effects and over the noise.
        shares = {term: (weights * self.penalties)[:, self.columns[term]] for term in self.random}
        shares[_NOISE] = (self.design @ weights.T).T
        unit = {term: share @ share.T for term, share in shares.items()}
        if "pairing" in self.random:
            met = self.table.groupby("component").partner.nunique().to_numpy()
            unit["pairing"] += np.diag(partners - met) / partners**2
        for term, overlap in self._overlaps(count, partners):
            unit[term] = unit[term] + test_to_train * overlap
        spread = np.sqrt(self._excess_spread())
        uncertainties = [
            Uncertainty(
                self.used[term]
                * each
                * (np.outer(spread, spread) if term in _OF_ONE_COMPONENT else 1),
                max(self.freedom[term], 1),
            )
            for term, each in unit.items()
        ]
        return Effects(components, wanted @ self.solution, uncertainties, dict(self._pairings()))

    def _overlaps(self, count: int, partners: int) -> Iterator[tuple[str, Floats]]:
        """How each term makes the effects on one split vary together."""
        own, shared = np.eye(count), np.ones((count, count))
        known = {"split": shared, "component by split": own, "partner by split": shared / partners}
        yield from ((term, each) for term, each in known.items() if term in self.random)
        # Where the two cannot be told apart, the noise may all belong to the split.
        yield _NOISE, own / partners if "component by split" in self.random else own

    def _excess_spread(self) -> Floats:
        """For each component, how many times more its values vary than most, or else 1."""
        own = self.residuals.copy()
        for term in set(self.random).intersection(_OF_ONE_COMPONENT):
            own += self.solution[self.columns[term]][self.levels[term]]
        squares = pd.Series(own**2).groupby(self.levels["component"])
        spare = (squares.size() - 1).to_numpy()
        pooled = max(squares.sum().sum() / spare.sum(), 1e-300)
        return np.maximum(squares.sum().to_numpy() / np.maximum(spare, 1) / pooled, 1)

    def _pairings(self) -> Iterator[tuple[tuple[str, str], Estimate]]:
        if "pairing" not in self.random:
            return
        columns, freedom = self.columns["pairing"], max(self.freedom[_NOISE], 1)
        errors = np.sqrt(self.used[_NOISE] * self.inverse.diagonal()[columns])
        pairs = self.table.groupby(_TERMS["pairing"]).size().index
        for pair, value, error in zip(pairs, self.solution[columns], errors, strict=True):
            yield pair, Estimate(float(value), float(error), freedom)


def _inverse(positive_definite: Floats) -> Floats:
    upper, _ = linalg.lapack.dpotri(linalg.cholesky(positive_definite, check_finite=False))
    return upper + np.triu(upper, 1).T


def _levels(table: pd.DataFrame, columns: list[str]) -> NDArray[np.intp]:
    return np.asarray(table.groupby(columns).ngroup(), np.intp)


def _are_alike(first: NDArray[np.intp], second: NDArray[np.intp]) -> bool:
    return bool(first.max() == second.max() == len({*zip(first, second, strict=True)}) - 1)


def _indicators(levels: NDArray[np.intp]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))
