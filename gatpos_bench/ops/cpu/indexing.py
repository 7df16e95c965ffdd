"""Index arithmetic of a batch, on which torch's operators would spend more time starting."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from gatpos_bench.ops.cpu.launch import Array, kernel


def places_in_runs(starts: Tensor, runs: Tensor) -> tuple[Tensor, Tensor]:
    arrays, lengths = (starts.numpy(), runs.numpy()), np.empty(len(runs), np.int64)
    places = np.empty(_measure_runs(*arrays, lengths), np.int64)
    _list_runs(*arrays, places)
    return torch.from_numpy(places), torch.from_numpy(lengths)


def repeated_numbers(lengths: Tensor, total: int) -> Tensor:
    numbers = np.empty(total, np.int64)
    _repeat(lengths.numpy(), numbers)
    return torch.from_numpy(numbers)


def transposed(indptr: Tensor, columns: Tensor, width: int) -> list[Tensor]:
    """Its ``indptr`` and ``columns``, and each entry's place before. It counts, and never sorts."""
    results = np.zeros(width + 2, np.int64), *np.empty((2, len(columns)), np.int32)
    _transpose(indptr.numpy(), columns.numpy(), *results)
    return [*map(torch.from_numpy, (results[0][:-1], *results[1:]))]


@kernel
def _measure_runs(starts: Array, runs: Array, lengths: Array) -> int:
    total = 0
    for index, run in enumerate(runs):
        if not 0 <= run < len(starts) - 1:
            raise IndexError("a chosen row or graph does not exist")
        lengths[index] = starts[run + 1] - starts[run]
        total += lengths[index]
    return total


@kernel
def _list_runs(starts: Array, runs: Array, places: Array) -> None:
    at = np.uint64(0)
    for run in runs:
        for place in range(starts[run], starts[run + 1]):
            places[at] = place
            at += np.uint64(1)


@kernel
def _repeat(lengths: Array, numbers: Array) -> None:
    start = 0
    for number, length in enumerate(lengths):
        for at in range(start, min(start + length, len(numbers))):
            numbers[np.uint64(at)] = number
        start += max(length, 0)


@kernel
def _transpose(indptr: Array, columns: Array, starts: Array, rows: Array, order: Array) -> None:
    """Each row's start is first put one place late, and has moved up when the row is full."""
    for column in columns:
        starts[np.uint64(column + 2)] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            cursor = np.uint64(columns[entry] + 1)
            at = np.uint64(starts[cursor])
            rows[at], order[at] = row, entry
            starts[cursor] += 1
