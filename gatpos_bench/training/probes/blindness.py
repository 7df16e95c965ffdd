"""Finds the layers that cannot tell nodes apart if all have the same features."""

from __future__ import annotations

from dataclasses import replace

import torch

from gatpos_bench.data.sample import sample_graph
from gatpos_bench.training.models.state import is_close
from gatpos_bench.training.probes.probe import Probe, Traits
from gatpos_bench.training.settings.resolved import Settings


def is_blind(settings: Settings, traits: Traits) -> bool:
    """A layer that only averages its neighbours is, whatever positions it weighs them by."""
    sample = sample_graph()
    probe = Probe.on_sample(
        settings, replace(sample, x=torch.ones(sample.num_nodes, 1)), traits, {}
    )
    with probe.quietly():
        trainer = probe.trainer()
        outputs = trainer.predict(trainer.train)
    return is_close(outputs, outputs[:1].expand_as(outputs), 1e-4)
