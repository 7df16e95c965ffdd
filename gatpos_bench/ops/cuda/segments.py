"""Cuts long rows into segments, so that a hub is shared among many programs.

A row's first segment writes to the output. The others write to rows of an overflow buffer, which
a second kernel adds in a fixed order.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.launch import Pointer, Scalar, Tile, launch
from gatpos_bench.ops.sparse import SparsePattern

SEGMENT_LENGTH = 128


@dataclass(frozen=True)
class Segments:
    table: Tensor
    """For each segment: its row, its first entry, its end, and its overflow row or -1."""
    first_of_row: Tensor
    """Each row's first segment, and then the number of segments."""
    split_rows: Tensor
    """All that have several segments, and perhaps some others."""

    def __len__(self) -> int:
        return len(self.table)

    def overflow_for(self, out: Tensor) -> Tensor:
        return out.new_empty(len(self) - len(out), *out.shape[1:])

    def add_overflow(self, out: Tensor, overflow: Tensor) -> None:
        width = out.shape[1:].numel()
        grid = len(self.split_rows), triton.cdiv(width, 64)
        launch(_add_overflow, grid, self.split_rows, self.first_of_row, overflow, out, width)


_segments: WeakKeyDictionary[SparsePattern, Segments] = WeakKeyDictionary()


def segments_of(pattern: SparsePattern) -> Segments:
    if pattern not in _segments:
        # An empty row has a segment too, which writes its zeros.
        counts = ((pattern.row_lengths + SEGMENT_LENGTH - 1) // SEGMENT_LENGTH).clamp(min=1)
        # To ask how many there are would wait for the device. So there are always as many as there
        # could be, and the rows share the empty ones.
        height = len(counts)
        extra = len(pattern.columns) // SEGMENT_LENGTH
        unused = height + extra - counts.sum()
        counts += (unused + torch.arange(height, device=counts.device)) // max(height, 1)
        first_of_row = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        rows = torch.repeat_interleave(counts, output_size=height + extra)
        numbers = torch.arange(len(rows), device=rows.device)
        starts = pattern.indptr[rows] + (numbers - first_of_row[rows]) * SEGMENT_LENGTH
        stops = torch.minimum(starts + SEGMENT_LENGTH, pattern.indptr[rows + 1])
        spills = torch.where(numbers > first_of_row[rows], numbers - rows - 1, -1)
        table = torch.stack([rows, starts, stops, spills], dim=1)
        split_rows = counts.topk(min(extra, height), sorted=False).indices
        _segments[pattern] = Segments(table, first_of_row, split_rows)
    return _segments[pattern]


@triton.jit
def own_segment(table: Pointer) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    entry = table + 4 * tl.program_id(0).to(tl.int64)
    return tl.load(entry), tl.load(entry + 1), tl.load(entry + 2), tl.load(entry + 3)


@triton.jit
def store_share(
    out: Pointer,
    overflow: Pointer,
    row: Scalar,
    spill: Scalar,
    width: Scalar,
    at: Tile,
    share: Tile,
    valid: Tile,
) -> None:
    if spill < 0:
        tl.store(out + row * width + at, share, valid)
    else:
        tl.store(overflow + spill * width + at, share, valid)


@triton.jit
def _add_overflow(
    split_rows: Pointer, first_of_row: Pointer, overflow: Pointer, out: Pointer, width: Scalar
) -> None:
    row = tl.load(split_rows + tl.program_id(0))
    first, last = tl.load(first_of_row + row) - row, tl.load(first_of_row + row + 1) - row - 1
    at = tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.load(out + row * width + at, at < width, 0.0)
    for start in range(first, last, 16):
        spills = start + tl.arange(0, 16)[:, None]
        valid = (spills < last) & (at < width)[None, :]
        total += tl.sum(tl.load(overflow + spills * width + at[None, :], valid, 0.0), 0)
    tl.store(out + row * width + at, total, at < width)
