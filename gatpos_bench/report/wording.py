"""How figures, names and limits are put into words. All of it is plain text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from gatpos_bench.results import row_marks
from gatpos_bench.results.leaderboard import CellResult, Score
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.scale import Scale
from gatpos_bench.results.statistics import FEWEST_SEEDS, SEEDS_COVER, Comparison, Verdict

DAGGER, UP, DOWN, MINUS = "†", "↑", "↓", "\N{MINUS SIGN}"
OVER_SEEDS = "over seeds"
ONE_SPLIT = "one split"
SEED_TEST = "t-test over seeds and test items"
SEED_LIMIT = f"A verdict on {ONE_SPLIT} covers {SEEDS_COVER}."
UNTESTED = (
    f"A row is not tested there if it or the best has fewer than {FEWEST_SEEDS} seeds, or has "
    "records of a release that did not measure the test items' share of the noise."
)

_OWN_UNITS = "the target's units"
_METRIC_NAMES = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "mrr": "MRR",
    "mae": "MAE",
    "rmse": "RMSE",
}


def figure(value: float | None, style: str, scale: float = 1) -> str:
    return "" if value is None else format(value * scale, style)


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("s") else "s")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def listing(names: Iterable[object], most: int | None = None) -> str:
    """Each name once, as in "a, b and c". Beyond the ``most``, they are only counted."""
    shown = list(dict.fromkeys(map(str, names)))
    if most is not None and len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def sentences(*parts: str) -> str:
    return " ".join(
        each if each.endswith((".", "!", "?")) else f"{each}." for each in parts if each
    )


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric) or re.sub("^hits@", "Hits@", metric)


def metric_label(facts: DatasetFacts) -> str:
    return facts.scale.labelled(metric_name(facts.metric))


def metric_heading(metric: str, scale: Scale) -> str:
    return f"{metric_name(metric)} {DOWN if scale.lower_is_better else UP}"


def units_of_scores(scales: Collection[Scale], bounded: str = "percent") -> str:
    """To follow "in"."""
    if all(scale.bounded for scale in scales):
        return bounded
    if any(scale.bounded for scale in scales):
        return f"{bounded} (errors in {_OWN_UNITS})"
    return _OWN_UNITS


def units_of_gains(scales: Collection[Scale]) -> str:
    return units_of_scores(scales, "points of test score")


def on_falls(scales: Collection[Scale]) -> str:
    if not any(scale.lower_is_better for scale in scales):
        return ""
    return "Where lower is better, a gain is a fall, so a positive one is always better."


def split_marked(name: str, is_on_one_split: bool) -> str:
    return f"{name} ({ONE_SPLIT})" if is_on_one_split else str(name)


def any_over_seeds(comparisons: Iterable[Comparison]) -> bool:
    return any(each.is_tested_over_seeds for each in comparisons)


def on_seeds(comparisons: Iterable[Comparison]) -> str:
    """To follow a description of the test over splits."""
    if not any_over_seeds(comparisons):
        return ""
    return f"On a dataset with one fixed split, the test is a {SEED_TEST} instead. {SEED_LIMIT}"


def mean_and_spread(score: Score | None, scale: Scale) -> str:
    if score is None:
        return ""
    if not scale.bounded:
        decimals = scale.fitting(score.mean).decimals
        return " ± ".join(
            f"{each:.{decimals}f}" for each in (score.mean, score.std) if each is not None
        )
    spread = "" if score.std is None else f" ± {scale.text(score.std)}"
    return f"{scale.text(score.mean)}{spread}"


def is_over_seeds(result: CellResult) -> bool:
    """Whether its score has a spread, and that is over seeds."""
    score = result.score("test_score")
    return score is not None and score.over == "seeds" and score.std is not None


def qualifiers(result: CellResult) -> list[str]:
    """What goes beside any of a cell's scores."""
    return [
        *([OVER_SEEDS] if is_over_seeds(result) else []),
        *(mark.words for mark in row_marks.among([result])),
        *filter(None, [result.scope]),
        *result.caveats(),
    ]


def score_with_caveats(result: CellResult) -> str:
    score = mean_and_spread(result.score("test_score"), result.scale)
    caveats = "; ".join(qualifiers(result))
    return f"{score} ({caveats})" if score and caveats else score or caveats


def gain(comparison: Comparison) -> str:
    return comparison.scale.text(comparison.gain, signed=True)


def interval(comparison: Comparison) -> str:
    if comparison.low is None or comparison.high is None:
        return ""
    return " to ".join(
        comparison.scale.text(end, signed=True) for end in (comparison.low, comparison.high)
    )


def verdict_limits(comparison: Comparison) -> str:
    """To follow a verdict: the largest gain that it leaves open, and whether it is of one split."""
    limits = []
    if comparison.verdict is Verdict.UNCLEAR:
        limits.append(f"gain at most {comparison.scale.text(comparison.high or 0)}")
    if comparison.is_tested_over_seeds:
        limits.append(ONE_SPLIT)
    return f" ({'; '.join(limits)})" if limits else ""


def fact_sheet(facts: DatasetFacts) -> dict[str, str]:
    shares = (f"{share:.1%}" for share in (facts.train_share, facts.val_share, facts.test_share))
    majority, items = facts.majority_name.capitalize().replace(" ", "-"), plural(facts.unit)
    sheet = {
        "Task": facts.task_title,
        "Graphs": figure(facts.graphs, ","),
        "Nodes": _total(facts.nodes, facts.graphs),
        "Edges": _total(facts.edges, facts.graphs),
        "Features": f"{facts.features:,}",
        "Edge features": figure(facts.edge_features or None, ","),
        "Classes": figure(facts.classes, ","),
        "Homophily": figure(facts.homophily, ".3f"),
        "Homophily by chance": figure(facts.chance_homophily, ".3f"),
        "Splits": str(facts.splits),
        "Train / validation / test": f"{' / '.join(shares)} of the {items}",
        **facts.details,
        "Metric": metric_label(facts),
        f"{majority} score": facts.scale.text(facts.majority_score),
        f"Test {items} with a duplicate in training": figure(facts.duplicate_share, ".1%"),
        "Credit": facts.credit,
        "Source": facts.url,
        "Licence": facts.licence,
        "Notes": " ".join(facts.notes),
    }
    return {name: value for name, value in sheet.items() if value}


def _total(number: int, graphs: int | None) -> str:
    return f"{number:,} in all, {number / graphs:,.1f} a graph" if graphs else f"{number:,}"
