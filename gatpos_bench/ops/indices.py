"""Indices in the type that kernels read, and arithmetic on them that need not wait for a GPU."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

MAX_SIDE = 2**31 - 1


def as_integers(name: str, indices: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
    """Dense, contiguous ``indices``. One that ``dtype`` cannot hold becomes its nearest limit.

    It so stays out of range rather than wrap to some node, and no device has to be waited for.
    """
    if indices.dtype is dtype and indices.layout is torch.strided and not indices.is_neg():
        return indices.contiguous()
    # An empty list makes a tensor of floats.
    is_fractional = indices.is_floating_point() or indices.is_complex()
    if (is_fractional or indices.dtype == torch.bool) and indices.numel():
        raise TypeError(f"{name} must be integers, not {indices.dtype}")
    indices = indices.to_dense().resolve_neg()
    if indices.dtype != dtype:
        wide, limits = indices.long(), torch.iinfo(dtype)
        if indices.dtype == torch.uint64:
            wide = wide.where(wide >= 0, limits.max)
        indices = wide.clamp(limits.min, limits.max).to(dtype)
    return indices.contiguous()


def counts_of(indices: Tensor, size: int) -> Tensor:
    """As ``bincount``, for indices below ``size``, without waiting for a GPU."""
    if indices.is_cpu:
        return indices.bincount(minlength=size)
    ones = torch.ones_like(indices, dtype=torch.int64)
    return ones.new_zeros(size).index_add_(0, indices, ones)


def repeated_numbers(lengths: Tensor, total: int) -> Tensor:
    """0 as often as the first of the ``lengths``, then 1, and so on. They add up to ``total``."""
    if kernels := host_kernels(lengths):
        return kernels.repeated_numbers(lengths, total)
    return torch.repeat_interleave(lengths, output_size=total)


def places_in_runs(starts: Tensor, runs: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """The places that the chosen ``runs`` cover, in their order, and the length of each.

    With ``total``, nothing waits for a GPU. One more run then fills up to that many places, with
    any that exist.
    """
    if total is None and (kernels := host_kernels(starts)) and host_kernels(runs):
        return kernels.places_in_runs(starts, runs)
    firsts = starts.index_select(0, runs)
    lengths = starts[1:].index_select(0, runs) - firsts
    if total is not None:
        firsts = torch.cat([firsts, firsts.new_zeros(1)])
        lengths = torch.cat([lengths, total - lengths.sum(0, keepdim=True)])
    shifts = (firsts + lengths - lengths.cumsum(0)).repeat_interleave(lengths, output_size=total)
    places = shifts.add_(torch.arange(len(shifts), device=shifts.device))
    return places if total is None else places.minimum(starts[-1:] - 1), lengths


def host_kernels(x: Tensor) -> ModuleType | None:
    """The compiled forms of these functions, if they can read ``x``."""
    is_plain = x.is_cpu and type(x) is Tensor and x.is_contiguous() and x.dim() == 1
    return _compiled() if is_plain else None


@cache
def _compiled() -> ModuleType:
    """Numba takes a while to import, and many commands never need it."""
    return import_module("gatpos_bench.ops.cpu.indexing")
