"""The mixed model behind the ranking of components, on grids whose truth is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gatpos_bench.results.effects import Observation, fit_effects

COMPONENTS, PARTNERS, SPLITS = 24, 14, 10
NAMES = [f"c{number:02}" for number in range(COMPONENTS)]


def simulate(rng, spread=1.0):
    """A whole grid, and each component's true mean over its partners."""
    own, partner = np.linspace(-4, 4, COMPONENTS), rng.normal(0, 1.5, PARTNERS)
    cells = own[:, None] + partner + rng.normal(0, 0.7, (COMPONENTS, PARTNERS))
    of_splits = rng.normal(0, 1, SPLITS) + rng.normal(0, 0.7, (PARTNERS, SPLITS))
    noise = rng.normal(0, 1, (COMPONENTS, PARTNERS, SPLITS)) * np.reshape(spread, (-1, 1, 1))
    values = cells[..., None] + of_splits + rng.normal(0, 0.4, (COMPONENTS, 1, SPLITS)) + noise
    return values, cells.mean(axis=1)


def in_rounds(values, rounds):
    """As a run deals them. Fourteen rounds are a tenth of the grid."""
    places = (
        (c, (c + r + r // SPLITS) % PARTNERS, r % SPLITS)
        for r, c in product(range(rounds), range(COMPONENTS))
    )
    return [Observation(NAMES[c], f"p{p}", s, values[c, p, s]) for c, p, s in places]


def covers(effects, weights, truth):
    value, estimate = effects.weighted(weights)
    return abs(value - truth) <= estimate.margin()


@pytest.mark.slow
@pytest.mark.parametrize(
    "spread", [1.0, np.resize([0.5, 1, 1, 3], COMPONENTS)], ids=["even", "not"]
)
def test_a_tenth_of_the_grid_recovers_the_order_with_honest_intervals(spread):
    rng, alone, apart, agreement = np.random.default_rng(0), [], [], []
    for _ in range(30):
        values, truth = simulate(rng, spread)
        effects = fit_effects(in_rounds(values, 14))
        agreement.append(stats.spearmanr(effects.values, truth).statistic)
        for c, name in enumerate(NAMES):
            alone.append(covers(effects, {name: 1}, truth[c]))
            apart.append(covers(effects, {name: 1, NAMES[c - 1]: -1}, truth[c] - truth[c - 1]))
    assert np.mean(agreement) > 0.97
    assert 0.93 <= np.mean(alone) < 0.995
    assert 0.93 <= np.mean(apart) < 0.995


def test_a_component_gains_nothing_from_having_met_only_strong_partners():
    strength = {"weak": 0, "middling": 10, "strong": 20}
    met = {"lucky": ["strong"], "a": strength, "b": strength, "c": strength}
    noise = np.random.default_rng(0).normal
    effects = fit_effects(
        [
            Observation(name, partner, split, strength[partner] + noise(0, 0.1))
            for name, partners in met.items()
            for partner, split in product(partners, range(5))
        ]
    )
    assert effects.values == pytest.approx([10] * 4, abs=0.2)


def test_few_trials_give_means_without_intervals():
    trials = [("a", "strong", 0, 10.0), ("a", "weak", 0, 0.0), ("b", "strong", 0, 11.0)]
    effects = fit_effects([Observation(*each) for each in trials])
    assert effects.weighted({"b": 1, "a": -1}) == (pytest.approx(1, abs=1e-3), None)


@pytest.mark.filterwarnings("ignore")
def test_the_fit_is_that_of_statsmodels():
    import statsmodels.formula.api as formulas

    values, _ = simulate(np.random.default_rng(1))
    kept = np.random.default_rng(2).random(values.shape) < 0.7
    observations = [
        Observation(NAMES[c], f"p{p}", s, values[c, p, s])
        for c, p, s in product(range(5), range(4), range(4))
        if kept[c, p, s]
    ]
    terms = ["C(partner)", "C(split)"]
    terms += ["C(component):C(partner)", "C(component):C(split)", "C(partner):C(split)"]
    theirs = formulas.mixedlm(
        "value ~ 0 + C(component)",
        pd.DataFrame(observations),
        groups=np.zeros(len(observations)),
        re_formula="0",
        vc_formula={term: f"0 + {term}" for term in terms},
    ).fit()
    [random] = theirs.random_effects.values()
    # Ours are means over the partners at hand, and theirs over a population of partners.
    expected = [
        theirs.fe_params.iloc[c]
        + random.filter(regex=r"^C\(partner\)\[").sum() / 4
        + random.filter(regex=rf"^C\(component\):C\(partner\).*{NAMES[c]}").sum() / 4
        for c in range(5)
    ]
    assert fit_effects(observations).values == pytest.approx(expected, abs=0.02)
