"""Decides whether a row was trained at all. If it was not, its score says nothing of its model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from gatpos_bench.results.manifest import SAME_FEATURES_NOTE, DatasetFacts
from gatpos_bench.results.record import Record

NOT_TRAINED = "not trained"

# These are shares of the way from the constant predictor's score to a perfect one.
_ROUNDING = 1e-5
_NEAR_CONSTANT = 0.05
_NEARLY_PERFECT = 0.9


def why_not_trained(finished: Sequence[Record], facts: DatasetFacts, is_cross: bool) -> str:
    """Empty if it was. Validation decides, since a choice by test score would bias the tests."""
    progress = fmean(_progress(record, facts) for record in finished)
    if not is_cross and _has_nothing_to_learn_from(progress, facts):
        return ""
    has_weights = finished[0].parameters != 0
    if progress < -_ROUNDING or (has_weights and progress <= _ROUNDING):
        return f"it is no better than the {facts.majority_name} in validation"
    idle = sum(_kept_its_start(record, facts) for record in finished)
    if has_weights and 2 * idle >= len(finished):
        return f"{idle} of {len(finished)} trials selected their first epoch"
    return ""


def is_at_chance(finished: Sequence[Record], facts: DatasetFacts) -> bool:
    """Whether it is about as good as the constant predictor, in validation."""
    return fmean(_progress(record, facts) for record in finished) <= _NEAR_CONSTANT


def _has_nothing_to_learn_from(progress: float, facts: DatasetFacts) -> bool:
    """Without positions, a constant's score may be all that the data allows."""
    if SAME_FEATURES_NOTE in facts.notes:
        # One answer for all nodes need not be the very one that the constant predictor gives.
        return abs(progress) <= _NEAR_CONSTANT
    return bool(facts.generated) and abs(progress) <= _ROUNDING


def _kept_its_start(record: Record, facts: DatasetFacts) -> bool:
    """One epoch of many steps can solve an easy task, and then leaves nothing to improve."""
    went_on = (record.epochs or 0) > 1
    return went_on and record.best_epoch == 0 and _progress(record, facts) < _NEARLY_PERFECT


def _progress(record: Record, facts: DatasetFacts) -> float:
    """0 for the constant predictor's validation score, and 1 for a perfect one."""
    sign, score = facts.scale.sign, record.val_score or 0
    if record.split < len(facts.majority_val_scores):
        constant = facts.majority_val_scores[record.split]
    else:
        # An earlier release stored only its test score, so the row must fail on both sets.
        constant = facts.majority_score
        score = max(score, record.test_score or 0, key=lambda each: sign * each)
    if facts.lower_is_better:
        way = constant
    else:
        way = 1 - constant if facts.bounded else max(abs(constant), abs(score))
    # Where the constant gives no measure, the row has the benefit of the doubt.
    return sign * (score - constant) / way if 0 < way < math.inf else 1
