"""Lets positions into a model so that those which say nothing cost nothing."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from gatpos_bench import ops

SMALL_GAIN = 1e-4
"""Not 0, so that a gradient reaches the embedder from the first step."""


class Gain(nn.Module):
    """A learned factor for each channel, and dropout."""

    def __init__(self, channels: int, first_gain: float, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(torch.full([channels], first_gain))

    def forward(self, positions: Tensor) -> Tensor:
        return ops.dropout(positions * self.weight, self.dropout, self.training)
