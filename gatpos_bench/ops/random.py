"""Counter-based randomness: a draw is a hash of a key and an element's index.

A backward pass recomputes a dropout mask instead of storing it, and every back end and device
draws the same numbers.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Bits = TypeVar("Bits", int, Tensor, Any)

# The multipliers of Chris Wellons's "lowbias32" integer mixer.
MULTIPLIERS = (0x7FEB352D, 0x846CA68B)
KEY_SALTS = (0x1E3779B9, 0x05EBCA6B)
_LOW_WORD = 0xFFFFFFFF

# The seed and step, and what advances them.
_stream: ContextVar[tuple[Tensor, Tensor] | None] = ContextVar("stream", default=None)


@contextmanager
def random_stream(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Make the ops draw from the stream of ``seed``. Outside, they follow ``torch.manual_seed``.

    Seed and step live in a tensor, so each replay of a captured CUDA graph draws afresh.
    """
    state, advance = (torch.tensor(x, device=device) for x in ([seed & _LOW_WORD, 0], [0, 1]))
    token = _stream.set((state, advance))
    try:
        yield
    finally:
        _stream.reset(token)


@contextmanager
def stream_restored() -> Iterator[None]:
    """What the ops draw within, they draw again afterwards."""
    state = stream_state()
    before = None if state is None else state.clone()
    try:
        yield
    finally:
        if state is not None and before is not None:
            state.copy_(before)


def stream_state() -> Tensor | None:
    """The tensor that holds the seed and the step, if there is a stream."""
    stream = _stream.get()
    return None if stream is None else stream[0]


def next_key(device: torch.device) -> Tensor:
    """Advance the stream and return its seed and step."""
    if (stream := _stream.get()) is None:
        return torch.randint(_LOW_WORD, (2,), device=device)
    state, advance = stream
    return state.add_(advance).to(device, copy=True)


def scramble(index: Bits, first: Bits, second: Bits | int) -> Bits:
    """Hash an index and two key words to 32 bits. The kernels mirror this bit for bit."""
    bits = (index + first) & _LOW_WORD
    bits = (((bits ^ (bits >> 16)) * MULTIPLIERS[0]) & _LOW_WORD) ^ second
    bits = ((bits ^ (bits >> 15)) * MULTIPLIERS[1]) & _LOW_WORD
    return bits ^ (bits >> 16)


def key_words(seed: Bits, step: Bits) -> tuple[Bits, Bits]:
    first = scramble(seed, seed, KEY_SALTS[0])
    second = scramble(seed, first, KEY_SALTS[1])
    return scramble(step, first, second), scramble(step, second, first)


def random_bits(key: Tensor, shape: Sequence[int]) -> Tensor:
    """32 random bits for each element, held in int64."""
    if key.is_cpu and type(key) is Tensor:
        # NumPy starts each of the many small operators several times faster.
        bits = scramble(np.arange(int(math.prod(shape))), *key_words(*key.tolist()))
        return torch.from_numpy(bits).view(shape)
    index = torch.arange(math.prod(shape), device=key.device).view(shape)
    return scramble(index, *key_words(key[0], key[1]))


def random_integers(high: int, count: int, device: torch.device) -> Tensor:
    """Draw ``count`` integers from 0 to ``high - 1``, for ``high`` up to 2**31."""
    # A tensor is not checked, since reading it would wait for its device.
    if not isinstance(high, Tensor) and not 0 <= operator.index(high) <= 2**31:
        raise ValueError(f"high is at least 0 and at most 2**31, not {high}")
    return (random_bits(next_key(device), (count,)) * high) >> 32


@dataclass(frozen=True)
class DropoutMask:
    """A dropout mask, described rather than stored. One without a key keeps everything."""

    rate: float = 0.0
    key: Tensor | None = None

    @classmethod
    def draw(cls, rate: float, training: bool, device: torch.device) -> DropoutMask:
        if not 0 <= rate < 1:
            raise ValueError(f"a dropout rate is at least 0 and below 1, not {rate}")
        return cls(float(rate), next_key(device)) if training and rate else cls()

    @cached_property
    def words(self) -> tuple[int, int]:
        """Its key's, for a kernel on the host."""
        assert self.key is not None
        return key_words(*self.key.tolist())

    @property
    def threshold(self) -> int:
        """An element is kept when its random bits reach this."""
        return int(self.rate * 2**32)

    @property
    def scale(self) -> float:
        return 1 / (1 - self.rate)

    def apply(self, x: Tensor) -> Tensor:
        if self.key is None:
            return x
        return torch.where(random_bits(self.key, x.shape) >= self.threshold, x * self.scale, 0)
