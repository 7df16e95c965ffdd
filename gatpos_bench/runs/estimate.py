"""How long trials will take on this machine.

The logarithm of a trial's seconds is a sum of terms: for its task, its components and its dataset's
size. ``costs.json`` has them as measured on one machine. Records from this one then correct them.
"""

from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge

from gatpos_bench.execution.machine import hardware_name
from gatpos_bench.execution.resources import ResourceOptions
from gatpos_bench.execution.trial import Trial
from gatpos_bench.results.manifest import DatasetFacts
from gatpos_bench.results.record import Cell, Record, Status
from gatpos_bench.results.store import read_records
from gatpos_bench.runs.planning.plan import Plan
from gatpos_bench.support.process_state import thread_limit

KNOWN_TERMS = Path(__file__).with_name("costs.json")
START_SECONDS = 0.25
"""What a trial takes beside its training: a fork, a record, and its share of the planning."""
_SHARED = 3.0
"""Terms that many trials share are held back less by the ridge."""
_FEWEST_EPOCHS = 150


class CostModel:
    def __init__(
        self, datasets: Mapping[str, DatasetFacts], terms: Mapping[str, float] | None = None
    ) -> None:
        self._datasets = datasets
        if terms is None:
            stored = json.loads(KNOWN_TERMS.read_text())
            terms = stored["terms"]
            terms["all"] += math.log(yardstick_seconds() / stored["yardstick_seconds"]) / _SHARED
        self.terms = dict(terms)

    def learn(self, records: Iterable[Record]) -> None:
        """What a cell's records took replaces its estimate, and corrects those of its like."""
        seconds = defaultdict(list)
        for record in records:
            if record.status is Status.OK and record.seconds and record.dataset in self._datasets:
                seconds[record.cell, _share_of_epochs(record.settings)].append(record.seconds)
        if not seconds:
            return
        rows = [self._features(cell) for cell, _ in seconds]
        misses = [
            math.log(fmean(each) / share) - self._sum(row)
            for ((_, share), each), row in zip(seconds.items(), rows, strict=True)
        ]
        table = DictVectorizer()
        ridge = Ridge(alpha=0.5, fit_intercept=False, tol=1e-8).fit(
            table.fit_transform(rows), misses
        )
        for name, change in zip(table.feature_names_, ridge.coef_, strict=True):
            self.terms[name] = self.terms.get(name, 0.0) + float(change)

    def seconds(self, trial: Trial | Record) -> float:
        whole = math.exp(self._sum(self._features(trial.cell)))
        return START_SECONDS + whole * _share_of_epochs(trial.settings)

    def _sum(self, features: Mapping[str, float]) -> float:
        return sum(self.terms.get(name, 0.0) * value for name, value in features.items())

    def _features(self, cell: Cell) -> dict[str, float]:
        facts, (body, *embedders) = self._datasets[cell.dataset], cell.model.split("+")
        # Below these sizes, the time is that of Python.
        size = math.log1p((facts.edges + 4 * facts.nodes) / 20_000)
        features = {"all": _SHARED, facts.task: _SHARED, f"size of {facts.task}": size * _SHARED}
        features |= {"features": math.log1p(facts.features / 500), f"on {cell.dataset}": 1}
        features |= {
            "constant features": facts.has_constant_features,
            "cross": cell.model.count("+") > ("none" in embedders),
        }
        for part in (body, *embedders):
            features |= {part: 1, f"{part} on {facts.task}": 0.7, f"size for {part}": 0.3 * size}
        if not facts.graphs:
            features[f"pairs for {body}"] = 0.3 * math.log1p((facts.nodes / 500) ** 2)
        return {name: float(value) for name, value in features.items()} | {
            f"{cell.row} on {cell.dataset}": 0.7
        }


class Forecast(NamedTuple):
    model: CostModel
    workers: int

    @classmethod
    def of(cls, plan: Plan, out: Path, machine: ResourceOptions) -> Forecast:
        with machine.acquire(connect=False) as resources:
            placements = resources.placements
        model, hardware = (
            CostModel(plan.datasets),
            hardware_name(torch.device(placements[0].device)),
        )
        model.learn(record for record in read_records(out) if record.hardware == hardware)
        return cls(model, len(placements))


def yardstick_seconds() -> float:
    """Of a fixed piece of work that is, like an epoch, partly Python and partly arithmetic."""
    x, times = torch.from_numpy(np.ones((500, 64), np.float32)), []
    with thread_limit(1):
        for _ in range(15):
            started = time.process_time()
            for _ in range(200):
                (x * x + x).relu().sum(0).tolist()
            times.append(time.process_time() - started)
    return max(min(times), 1e-4)


def _share_of_epochs(settings: Mapping[str, object]) -> float:
    """Few trainings stop before this many, so a lower cap shortens them in proportion."""
    cap = settings.get("train.epochs")
    if settings.get("train.schedule") == "cosine":
        return float(cap) / 60 if isinstance(cap, int) else 1
    return min(1, (cap + 5) / _FEWEST_EPOCHS) if isinstance(cap, int) else 1
