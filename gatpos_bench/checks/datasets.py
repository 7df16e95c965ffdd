"""The checks of a dataset. Each is named for what it asks."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from gatpos_bench.checks.check import CheckFailed, CheckSkipped
from gatpos_bench.components.soundness import UnsoundDataError
from gatpos_bench.errors import BenchError
from gatpos_bench.registry.plugins import Plugin, installed
from gatpos_bench.tasks.labelled import LabelledTask
from gatpos_bench.tasks.loading import LoadedDataset, load_dataset
from gatpos_bench.tasks.metric_version import sample_scores
from gatpos_bench.training.settings.resolved import check_keys


@dataclass
class DatasetUnderTest:
    plugin: Plugin
    data_dir: Path

    @cached_property
    def outcome(self) -> LoadedDataset | BaseException:
        """What loading gave. ``NodeData`` checks itself, so most faults are errors of loading."""
        try:
            loaded = load_dataset(self.plugin, self.data_dir)
            # Its tensors may have been changed since it was built.
            replace(loaded.data)
        except (BenchError, UnsoundDataError) as error:
            return error.__cause__ or error
        return loaded

    def loaded(self) -> LoadedDataset:
        if not isinstance(self.outcome, LoadedDataset):
            raise CheckSkipped("another check's fault keeps it from loading")
        return self.outcome

    def sound_in(self, part: str, advice: str) -> LoadedDataset:
        if isinstance(self.outcome, UnsoundDataError) and self.outcome.part == part:
            raise CheckFailed(f"{self.outcome}. {advice}")
        return self.loaded()


def loads(dataset: DatasetUnderTest) -> None:
    """The dataset loads."""
    if not isinstance(dataset.outcome, LoadedDataset | UnsoundDataError):
        error = dataset.outcome
        raise (
            CheckFailed(str(error)) if isinstance(error, BenchError) else CheckFailed.raised(error)
        )


def finite_features(dataset: DatasetUnderTest) -> None:
    """Its features are finite."""
    dataset.sound_in("features", "Fill in missing values, and convert with .float().")


def labels_in_range(dataset: DatasetUnderTest) -> None:
    """Its classes are numbered without gaps."""
    advice = "Number the classes from 0 without gaps, as y.unique(return_inverse=True) does."
    loaded = dataset.sound_in("labels", advice)
    if not (isinstance(loaded.task, LabelledTask) and loaded.task.has_classes):
        raise CheckSkipped("it has no classes")
    data = loaded.data
    used = len(data.y[data.y >= 0].unique())
    if used < data.num_classes:
        raise CheckFailed(f"Labels reach {data.num_classes - 1}, in {used} classes. {advice}")


def edges_in_range(dataset: DatasetUnderTest) -> None:
    """Its edges join nodes that exist."""
    dataset.sound_in("edges", "Map each end of an edge to its node's row of x, counted from 0.")


def disjoint_splits(dataset: DatasetUnderTest) -> None:
    """Each set has labelled nodes, edges or graphs, and none is in two."""
    dataset.sound_in(
        "splits", "Give each set some labelled nodes, edges or graphs, and none of them two sets."
    )


def same_on_every_load(dataset: DatasetUnderTest) -> None:
    """It loads alike each time."""
    first = dataset.loaded()
    # A worker's global generators are in another state than this process's.
    for generator in (random, np.random, torch.default_generator):
        generator.seed()
    if first.content_hash != load_dataset(dataset.plugin, dataset.data_dir).content_hash:
        raise CheckFailed(
            "Two loads differ, so no trial could be run or resumed. Draw from a generator with "
            "a fixed seed, such as torch.Generator().manual_seed(0)."
        )


def scores_in_range(dataset: DatasetUnderTest) -> None:
    """Its metric gives scores from 0 to 1, unless it says that it is not bounded."""
    data = dataset.loaded().data
    for score in sample_scores(dataset.loaded().task):
        try:
            if not math.isnan(score):
                data.metric.checked(score)
        except ValueError as error:
            raise CheckFailed(f"{error}. Return a share, or say `bounded=False`.") from None


def known_preset(dataset: DatasetUnderTest) -> None:
    """Its preset names settings that exist."""
    check_keys(dataset.plugin.target.preset, installed())


DATASET_CHECKS = (
    loads,
    finite_features,
    labels_in_range,
    edges_in_range,
    disjoint_splits,
    same_on_every_load,
    scores_in_range,
    known_preset,
)
