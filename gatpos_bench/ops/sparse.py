"""Sparse matrices in compressed-row form: adjacencies and bag-of-words features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from gatpos_bench.ops.indices import (
    MAX_SIDE,
    as_integers,
    counts_of,
    host_kernels,
    repeated_numbers,
)


@dataclass(frozen=True, eq=False)
class SparsePattern:
    """Where the entries of a matrix lie, sorted by row and then by column.

    Matrices that differ only in their values share one pattern and what is derived from it.
    """

    indptr: Tensor
    columns: Tensor
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        # The kernels trust a pattern, so none comes from outside unchecked.
        indptr = as_integers("indptr", self.indptr, torch.int64)
        columns = _checked_indices("column", self.columns, self.shape[1])
        if indptr.shape != (self.shape[0] + 1,) or indptr.device != columns.device:
            raise ValueError(f"indptr must have shape [{self.shape[0] + 1}] on {columns.device}")
        if (starts := _readable(indptr)) is not None and (
            starts[0] != 0 or starts[-1] != len(columns) or (starts[1:] < starts[:-1]).any()
        ):
            raise ValueError(f"indptr must rise from 0 to the number of entries, {len(columns)}")
        object.__setattr__(self, "indptr", indptr)
        object.__setattr__(self, "columns", columns)

    @classmethod
    def _derived(cls, indptr: Tensor, columns: Tensor, shape: tuple[int, int]) -> SparsePattern:
        """For the harness: one that is right by construction. A check would wait for a GPU."""
        pattern = object.__new__(cls)
        vars(pattern).update(indptr=indptr, columns=columns.int(), shape=shape)
        return pattern

    @classmethod
    def from_coordinates(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]
    ) -> tuple[SparsePattern, Tensor]:
        """Return the pattern, and the order that sorts the given entries into it."""
        rows = _checked_indices("row", rows, shape[0])
        columns = _checked_indices("column", columns, shape[1])
        if len(rows) != len(columns):
            raise ValueError(f"there are {len(rows)} row indices and {len(columns)} column indices")
        order = torch.argsort(rows.long() * shape[1] + columns, stable=True)
        indptr = F.pad(counts_of(rows, shape[0]).cumsum(0), (1, 0))
        return cls._derived(indptr, columns[order], shape), order.int()

    @cached_property
    def row_lengths(self) -> Tensor:
        return self.indptr.diff()

    @cached_property
    def longest_row(self) -> int:
        return int(self.row_lengths.max()) if self.shape[0] else 0

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return repeated_numbers(self.row_lengths, self.columns.size(0)).int()

    @cached_property
    def has_rising_columns(self) -> bool:
        """Whether each row is in order and repeats no entry."""
        return bool(((self.columns.diff() > 0) | (self.rows.diff() > 0)).all())

    @cached_property
    def transposed(self) -> tuple[SparsePattern, Tensor]:
        """The transpose, and for each of its entries the position of that entry here."""
        shape = self.shape[1], self.shape[0]
        if kernels := host_kernels(self.columns):
            indptr, columns, order = kernels.transposed(self.indptr, self.columns, shape[0])
        else:
            order = self.columns.argsort(stable=True).int()
            indptr = F.pad(counts_of(self.columns, shape[0]).cumsum(0), (1, 0))
            columns = self.rows.index_select(0, order)
        return self._derived(indptr, columns, shape), order

    def to(self, device: torch.device | str) -> SparsePattern:
        return self._derived(self.indptr.to(device), self.columns.to(device), self.shape)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern and one value for each of its entries. Repeated entries add up.

    In an adjacency, row ``v`` lists the nodes that send messages to ``v``.
    """

    pattern: SparsePattern
    values: Tensor

    def __post_init__(self) -> None:
        if self.values.shape != self.pattern.columns.shape:
            raise ValueError(
                f"expected {len(self.pattern.columns)} values, got {list(self.values.shape)}"
            )

    @classmethod
    def from_coordinates(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int], values: Tensor | None = None
    ) -> SparseMatrix:
        """Build a matrix from entries in any order; ``values`` default to 1."""
        pattern, order = SparsePattern.from_coordinates(rows, columns, shape)
        if values is None:
            return cls(pattern, torch.ones(len(order), device=order.device))
        if values.shape != order.shape:
            raise ValueError(f"expected {len(order)} values, got {list(values.shape)}")
        return cls(pattern, values.index_select(0, order))

    @classmethod
    def from_dense(cls, dense: Tensor) -> SparseMatrix:
        rows, columns = dense.nonzero(as_tuple=True)
        return cls.from_coordinates(
            rows, columns, (len(dense), dense.size(1)), dense[rows, columns]
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def transposed(self) -> SparseMatrix:
        # torch counts the writes to a tensor, unless it was made in inference mode.
        can_keep = not (self.values.requires_grad or self.values.is_inference())
        version = self.values._version if can_keep else None
        if version is None or version not in self._transposes:
            pattern, order = self.pattern.transposed
            self._transposes.clear()
            self._transposes[version] = SparseMatrix(pattern, self.values.index_select(0, order))
        return self._transposes[version]

    @cached_property
    def _transposes(self) -> dict[int | None, SparseMatrix]:
        """The last transpose, under the version of the values from which it was made."""
        return {}

    def with_values(self, values: Tensor) -> SparseMatrix:
        return SparseMatrix(self.pattern, values)

    def to(self, device: torch.device | str) -> SparseMatrix:
        return SparseMatrix(self.pattern.to(device), self.values.to(device))

    def to_dense(self) -> Tensor:
        cells = self.pattern.rows.long() * self.shape[1] + self.pattern.columns
        flat = self.values.new_zeros(self.shape[0] * self.shape[1])
        return flat.index_add(0, cells, self.values).view(self.shape)


def _checked_indices(name: str, indices: Tensor, size: int) -> Tensor:
    if size > MAX_SIDE:
        raise ValueError(f"a sparse matrix has at most {MAX_SIDE:,} {name}s, not {size:,}")
    if indices.ndim != 1:
        raise ValueError(f"{name} indices must have one axis, not {indices.ndim}")
    indices = as_integers(f"{name} indices", indices)
    held = _readable(indices)
    if held is not None and not 0 <= int(held.min()) <= int(held.max()) < size:
        raise IndexError(f"a {name} index lies outside 0 to {size - 1}")
    return indices


def _readable(x: Tensor) -> Tensor | NDArray[np.integer] | None:
    """None unless it holds a value that the host can see; a CUDA graph's capture runs nothing."""
    if not x.numel() or x.is_meta or (x.is_cuda and torch.cuda.is_current_stream_capturing()):
        return None
    # On arrays as small as a batch's, NumPy takes a fraction of torch's time.
    return x.numpy() if x.is_cpu and type(x) is Tensor else x
