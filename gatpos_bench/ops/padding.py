"""Tells the ops which rows of a padded batch are real. Only steps for a CUDA graph are padded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

_real_rows: ContextVar[Mapping[int, Tensor] | None] = ContextVar("real rows", default=None)


@contextmanager
def padded(real_rows: Mapping[int, Tensor] | None) -> Iterator[None]:
    """For a tensor with as many rows as a key, its value says how many come before the padding."""
    token = _real_rows.set(real_rows)
    try:
        yield
    finally:
        _real_rows.reset(token)


def real_rows_of(x: Tensor) -> Tensor | None:
    """None if it has no padding."""
    counts = _real_rows.get()
    return counts.get(x.size(0)) if counts else None
