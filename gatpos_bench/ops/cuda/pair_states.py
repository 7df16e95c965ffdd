"""CUDA kernels of GRIT's pair states. Each program takes a tile of entries and channels."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gatpos_bench.ops.cuda.edge_messages import tiling
from gatpos_bench.ops.cuda.gates import own_ends, sums_at_ends
from gatpos_bench.ops.cuda.launch import Pointer, Scalar, launch
from gatpos_bench.ops.pair_states import ROOT_SMOOTHING
from gatpos_bench.ops.sparse import SparsePattern


def forward(
    pattern: SparsePattern, queries: Tensor, keys: Tensor, gates: Tensor, shifts: Tensor
) -> Tensor:
    out = torch.empty_like(gates)
    _launch(_forward, pattern, queries, keys, gates, shifts, out)
    return out


def backward(
    pattern: SparsePattern, queries: Tensor, keys: Tensor, gates: Tensor, out: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    of_ends, *of_entries = (torch.empty_like(gates) for _ in range(3))
    _launch(_backward, pattern, queries, keys, gates, out, grad, of_ends, *of_entries)
    return *sums_at_ends(of_ends, pattern), *of_entries


def _launch(kernel: triton.JITFunction, pattern: SparsePattern, *tensors: Tensor) -> None:
    count, width = tensors[-1].shape
    tiles, sizes = tiling(width)
    grid, arguments = (triton.cdiv(count, sizes["ENTRIES"]), tiles), (*tensors, count, width)
    launch(kernel, grid, pattern.rows, pattern.columns, *arguments, EPS=ROOT_SMOOTHING, **sizes)


@triton.jit
def _forward(
    rows: Pointer,
    columns: Pointer,
    queries: Pointer,
    keys: Pointer,
    gates: Pointer,
    shifts: Pointer,
    out: Pointer,
    count: Scalar,
    width: Scalar,
    EPS: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    ends, cells, valid = own_ends(rows, columns, queries, keys, count, width, ENTRIES, CHANNELS)
    gated = ends * tl.load(gates + cells, valid, 0.0)
    states = gated * tl.rsqrt(tl.abs(gated) + EPS) + tl.load(shifts + cells, valid, 0.0)
    tl.store(out + cells, tl.where(states < 0, 0.0, states), valid)


@triton.jit
def _backward(
    rows: Pointer,
    columns: Pointer,
    queries: Pointer,
    keys: Pointer,
    gates: Pointer,
    out: Pointer,
    grad: Pointer,
    grad_ends: Pointer,
    grad_gates: Pointer,
    grad_shifts: Pointer,
    count: Scalar,
    width: Scalar,
    EPS: tl.constexpr,
    ENTRIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    ends, cells, valid = own_ends(rows, columns, queries, keys, count, width, ENTRIES, CHANNELS)
    gate = tl.load(gates + cells, valid, 0.0)
    pulls = tl.where(tl.load(out + cells, valid, 0.0) > 0, tl.load(grad + cells, valid, 0.0), 0.0)
    tl.store(grad_shifts + cells, pulls, valid)
    size = tl.abs(ends * gate) + EPS
    pulls *= (size + EPS) * tl.rsqrt(size) / (2 * size)
    tl.store(grad_gates + cells, pulls * ends, valid)
    tl.store(grad_ends + cells, pulls * gate, valid)
