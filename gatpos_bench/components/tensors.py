"""The forms in which a graph holds its tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.ops import SparseMatrix, SparsePattern
from gatpos_bench.ops.indices import places_in_runs
from gatpos_bench.ops.joined import JoinedMatrix

Held = TypeVar("Held")
Features = Tensor | SparseMatrix

# Up to this share of non-zeros, a sparse first layer is faster than a dense one.
SPARSE_UP_TO = 0.15


class Watched(Generic[Held]):
    """A value, and whether its tensors have been written to since. torch counts such writes."""

    def __init__(self, value: Held) -> None:
        self.value = value
        self._versions_at_start = self._versions()

    def is_modified(self) -> bool:
        return self._versions() != self._versions_at_start

    def _versions(self) -> list[int]:
        value = self.value
        held = parts_of(cast(Features, value.sparse if isinstance(value, JoinedMatrix) else value))
        return [x._version for x in held if isinstance(x, Tensor) and not x.is_inference()]


def parts_of(x: Features) -> list[Tensor]:
    return [x.pattern.indptr, x.pattern.columns, x.values] if isinstance(x, SparseMatrix) else [x]


def mapped(function: Callable[[Tensor], Tensor], x: Features) -> Features:
    if isinstance(x, Tensor):
        return function(x)
    indptr, columns, values = map(function, parts_of(x))
    return SparseMatrix(SparsePattern(indptr, columns, x.shape), values)


def encoded(x: Features) -> Features:
    """An integer column of categories becomes a column for each category up to its largest."""
    if isinstance(x, SparseMatrix) or x.dtype != torch.int64:
        return x
    starts = starts_of(x.amax(0) + 1 if len(x) else x.new_zeros(x.size(1)))
    indptr = torch.arange(len(x) + 1, device=x.device) * x.size(1)
    pattern = SparsePattern(indptr, (x + starts[:-1]).flatten().int(), (len(x), int(starts[-1])))
    return SparseMatrix(pattern, torch.ones(x.numel(), device=x.device))


def in_faster_form(x: Features) -> Features:
    non_zeros = parts_of(x)[-1].count_nonzero()
    if non_zeros > SPARSE_UP_TO * (x.shape[0] * x.shape[1]):
        return x.to_dense()
    return x if isinstance(x, SparseMatrix) else SparseMatrix.from_dense(x)


def rows_of(x: Features, rows: Tensor, is_padded: bool = False) -> Features:
    """If ``is_padded``, the last row takes whatever entries make their number a fixed one."""
    if isinstance(x, Tensor):
        return x.index_select(0, rows)
    shape = rows.size(0), x.shape[1]
    if is_padded:
        rows, total = rows[:-1], shape[0] * x.pattern.longest_row
    places, lengths = places_in_runs(x.pattern.indptr, rows, total if is_padded else None)
    columns, values = (each.index_select(0, places) for each in parts_of(x)[1:])
    return SparseMatrix(SparsePattern._derived(starts_of(lengths), columns, shape), values)


def columns_of(edge_index: Tensor, edges: Tensor) -> Tensor:
    """``edge_index[:, edges]``, at which brackets and ``index_select`` are slow on a CPU."""
    return edge_index.gather(1, edges.expand(2, -1))


def starts_of(lengths: Tensor) -> Tensor:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return torch.constant_pad_nd(lengths.cumsum(0), (1, 0))


def sorted_edges(edge_index: Tensor, features: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """Without self-loops, by target. A repeated edge comes once, with the mean of its features."""
    if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < num_nodes:
        raise IndexError(f"edge_index names a node outside 0 to {num_nodes - 1}")
    is_kept = edge_index[0] != edge_index[1]
    cells = cells_of(edge_index, num_nodes)[is_kept]
    if features.size(1):
        cells, places, counts = cells.unique(return_inverse=True, return_counts=True)
        sums = features.new_zeros(len(cells), features.size(1)).double()
        means = sums.index_add(0, places, features[is_kept].double()) / counts.unsqueeze(1)
    else:
        cells = distinct(cells)
        means = features.new_zeros(len(cells), 0)
    return edges_of(cells, num_nodes), means.to(features.dtype)


def distinct(integers: Tensor) -> Tensor:
    """As ``unique``, which on a CPU takes several times the memory and the time."""
    if integers.device.type != "cpu":
        return integers.unique()
    rising = np.sort(integers.numpy())
    is_first = np.ones(len(rising), bool)
    np.not_equal(rising[1:], rising[:-1], out=is_first[1:])
    return torch.from_numpy(rising[is_first])


def cells_of(edge_index: Tensor, num_nodes: int) -> Tensor:
    """A number for each edge, which rises along sorted edges."""
    return edge_index[0].long().add(edge_index[1], alpha=num_nodes)


def edges_of(cells: Tensor, num_nodes: int) -> Tensor:
    """The inverse of :func:`cells_of`."""
    sources, targets = edges = cells.new_empty(2, len(cells))
    torch.floor_divide(cells, num_nodes, out=targets)
    torch.sub(cells, targets, alpha=num_nodes, out=sources)
    return edges


def places_among(known: Tensor, cells: Tensor) -> Tensor:
    """Where each of ``cells`` is among the rising ``known`` ones, or ``len(known)`` if nowhere."""
    places = torch.searchsorted(known, cells)
    return places.where(F.pad(known, (0, 1), value=-1)[places] == cells, len(known))
