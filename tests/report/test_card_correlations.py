"""Whether the report cards predict the gains."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from gatpos_bench.report.pages import Report
from gatpos_bench.results.card_correlations import FEWEST_EMBEDDERS, correlations
from gatpos_bench.results.cards import Reading, ReportCard, StoredCard
from gatpos_bench.results.components import rankings
from tests.records import code_of
from tests.report.boards import table_rows
from tests.report.test_components import board_of

GAINS = {f"e{number:02}": 0.015 * number for number in range(12)}
NOISE = np.random.default_rng(1).integers(5, size=len(GAINS)) / 5


def card_of(name, noise):
    readings = {"gain": GAINS[name], "noise": noise, "nothing": 0.25}
    probes = {key: Reading(accuracy=value, chance=0.25) for key, value in readings.items()}
    return ReportCard(embedder=name, settings={}, probes=probes)


CARDS = {name: card_of(name, noise) for name, noise in zip(GAINS, NOISE, strict=True)}


@pytest.fixture(scope="module")
def results():
    return board_of(GAINS).results


def test_they_are_spearmans_correlations(results):
    telling, noise = correlations(rankings(results), CARDS)
    assert telling[1:] == ("Reads gain", pytest.approx(1), len(GAINS), True)
    assert (noise.value, noise.p_value) == pytest.approx(spearmanr(NOISE, [*GAINS.values()]))
    assert not noise.is_clear


def test_a_few_embedders_give_none(results):
    assert correlations(rankings(results), dict([*CARDS.items()][: FEWEST_EMBEDDERS - 1])) == []


def test_the_page_has_them(results):
    stored = [
        StoredCard(model=f"deep+{name}", code_version=code_of(f"deep+{name}"), card=card)
        for name, card in CARDS.items()
    ]
    page = Report.of(replace(results, cards=stored)).texts["components.md"]
    [row] = table_rows(page, "Do the cards predict the gains?")
    assert list(row) == ["Task", "Reads gain", "Reads noise"]
    assert row["Reads gain"] == "**+1.00**"
