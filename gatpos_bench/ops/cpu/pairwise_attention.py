"""CPU kernels of attention that scores each edge by itself, with or without terms of its own.

The kernels take one *slab* of channels at a time. That is one head, or as many as fill
a vector exactly. A head's weight is held in the lane of each of its channels.
An array without rows stands for None.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatpos_bench.ops.cpu.launch import (
    Array,
    MaskWords,
    arrays,
    inlined,
    kernel,
    mask_words,
    over_rows,
    scratch,
)
from gatpos_bench.ops.cpu.memory import Address, addresses, matrix_at
from gatpos_bench.ops.cpu.simd import (
    LANES,
    fma,
    group_sums,
    index_at,
    kept,
    load,
    load_masked,
    permute,
    prefetch,
    splat,
    store,
    store_masked,
    where,
)
from gatpos_bench.ops.cpu.vector_math import Vector, exp, leaky_relu, load_first, store_first
from gatpos_bench.ops.pairwise_attention import Terms
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.sparse import SparsePattern

TAKES_EDGE_TERMS = True
_PREFETCH_EDGES = 8
# The vectors that each slab keeps while backward goes through a row.
_OWN, _TOP, _TOTAL, _NORM, _MEAN_PULL, _KEPT = range(6)


class _Slab(NamedTuple):
    heads: int
    """Those of the layer."""
    width: int
    head: int
    """The first of the slab's ``size`` heads."""
    size: int
    start: int
    """The first of its ``span`` channels."""
    span: int
    group: int
    """The lanes that share a head."""


def forward(
    terms: Terms, pattern: SparsePattern, slope: float, mask: DropoutMask
) -> tuple[Tensor, Tensor]:
    num_nodes, heads, channels = terms.values.shape
    out, softmax = torch.empty_like(terms.values), terms.values.new_empty(num_nodes, 2, heads)
    arguments = *_shared(terms, pattern, slope, mask), addresses(out, softmax)

    def run(first: int, last: int) -> None:
        _forward(_is_one_vector(out), first, last, scratch(pattern.longest_row, LANES), *arguments)

    over_rows(pattern, heads * channels, run)
    return out, softmax


def backward(
    grad: Tensor,
    terms: Terms,
    out: Tensor,
    softmax: Tensor,
    pattern: SparsePattern,
    slope: float,
    mask: DropoutMask,
) -> Terms:
    """Each thread scatters into sums of its own, so that no batch has to be transposed."""
    arguments = *_shared(terms, pattern, slope, mask), addresses(out, softmax, grad)
    _, heads, channels = out.shape
    given = {name: x for name, x in terms._asdict().items() if x is not None}
    summed = [name for name in given if name in ("values", "keys", "vector", "scores")]
    written = {name: torch.empty_like(x) for name, x in given.items() if name not in summed}

    def run(first: int, last: int) -> dict[str, Tensor]:
        sums = {name: torch.zeros_like(given[name]) for name in summed}
        _backward(
            _is_one_vector(out),
            first,
            last,
            scratch(heads, _KEPT * LANES),
            *arguments,
            addresses(*Terms(**sums, **written)),
        )
        return sums

    sums, *others = over_rows(pattern, heads * channels, run)
    for other in others:
        sums = {name: each.add_(other[name]) for name, each in sums.items()}
    return Terms(**sums, **written)


def _shared(
    terms: Terms, pattern: SparsePattern, slope: float, mask: DropoutMask
) -> tuple[object, ...]:
    _, heads, channels = terms.values.shape
    graph, constants = arrays(pattern.indptr, pattern.columns), (float(slope), mask.scale)
    return (
        *graph,
        heads,
        channels,
        _lanes(channels),
        *constants,
        mask_words(mask),
        addresses(*terms),
    )


def _is_one_vector(x: Tensor) -> bool:
    """Whether each slab is."""
    _, heads, channels = x.shape
    return channels > 0 and LANES % channels == 0 and heads * channels % LANES == 0


@cache
def _lanes(channels: int) -> Array:
    """Two permutations: from a slab's heads to their channels' lanes, and back."""
    group, lanes = _group.py_func(channels), np.arange(LANES, dtype=np.int32)
    return np.concatenate([lanes // group, np.minimum(lanes * group, LANES - 1)])


@inlined
def _group(channels: int) -> int:
    return channels if channels and LANES % channels == 0 else LANES


@inlined
def _slab(heads: int, channels: int, group: int, index: int, is_one_vector: bool) -> _Slab:
    each = LANES // group
    head = index * each
    if is_one_vector:
        return _Slab(heads, heads * channels, head, each, index * LANES, LANES, group)
    count = min(each, heads - head)
    return _Slab(heads, heads * channels, head, count, head * channels, count * channels, group)


@inlined
def _keep(state: Array, slab: int, which: int, value: Vector) -> None:
    store(state, (slab * _KEPT + which) * LANES, value)


@inlined
def _kept(state: Array, slab: int, which: int) -> Vector:
    return load(state, (slab * _KEPT + which) * LANES)


@inlined
def _matrices(given: tuple[Address, ...], nodes: int, edges: int, heads: int, width: int) -> Terms:
    return Terms(
        matrix_at(given[0], nodes, width),
        matrix_at(given[1], nodes, width),
        matrix_at(given[2], nodes, width),
        matrix_at(given[3], 1, width),
        matrix_at(given[4], edges, width),
        matrix_at(given[5], edges, width),
        matrix_at(given[6], 2 * nodes, heads),
        matrix_at(given[7], edges, heads),
    )


@inlined
def _part(x: Array, row: int, slab: _Slab, at: int) -> Vector:
    return load_first(x, row * slab.width + slab.start + at, slab.span - at)


@inlined
def _put(x: Array, row: int, slab: _Slab, at: int, value: Vector) -> None:
    store_first(x, row * slab.width + slab.start + at, value, slab.span - at)


@inlined
def _add(x: Array, row: int, slab: _Slab, at: int, value: Vector) -> None:
    _put(x, row, slab, at, _part(x, row, slab, at) + value)


@inlined
def _with_term(x: Array, source: int, terms: Array, edge: int, slab: _Slab, at: int) -> Vector:
    part = _part(x, source, slab, at)
    return part + _part(terms, edge, slab, at) if len(terms) else part


@inlined
def _by_head(x: Array, row: int, slab: _Slab, lanes: Array) -> Vector:
    return permute(load_masked(x, row * slab.heads + slab.head, slab.size), lanes, 0)


@inlined
def _put_by_head(x: Array, row: int, slab: _Slab, lanes: Array, value: Vector) -> None:
    store_masked(x, row * slab.heads + slab.head, permute(value, lanes, LANES), slab.size)


@inlined
def _dot(a: Array, row: int, b: Array, other_row: int, slab: _Slab) -> Vector:
    total = splat(0)
    for at in range(0, slab.span, LANES):
        total = fma(_part(a, row, slab, at), _part(b, other_row, slab, at), total)
    return group_sums(total, slab.group)


@inlined
def _target_score(x: Terms, node: int, slab: _Slab, lanes: Array) -> Vector:
    """GAT's. The other kinds have none."""
    if len(x.queries):
        return splat(0)
    score = _dot(x.vector, 1, x.values, node, slab)
    return score + _by_head(x.scores, 2 * node + 1, slab, lanes) if len(x.scores) else score


@inlined
def _score(
    x: Terms, node: int, source: int, edge: int, slab: _Slab, lanes: Array, slope: float
) -> Vector:
    """For GAT, without the target's part and before the LeakyReLU."""
    if not len(x.queries):
        score = _dot(x.vector, 0, x.values, source, slab)
        if len(x.scores):
            score += _by_head(x.scores, 2 * source, slab, lanes)
        return score + _by_head(x.edge_scores, edge, slab, lanes) if len(x.edge_scores) else score
    total = splat(0)
    for at in range(0, slab.span, LANES):
        query = _part(x.queries, node, slab, at)
        key = _with_term(x.keys, source, x.edge_keys, edge, slab, at)
        if len(x.vector):
            total = fma(_part(x.vector, 0, slab, at), leaky_relu(query + key, slope), total)
        else:
            total = fma(query, key, total)
    return group_sums(total, slab.group)


@inlined
def _dropped(
    weight: Vector, edge: int, slab: _Slab, lanes: Array, mask: MaskWords, scale: float
) -> Vector:
    if not mask[2]:
        return weight
    return weight * permute(where(kept(edge * slab.heads + slab.head, mask), scale, 0), lanes, 0)


@inlined
def _coming(columns: Array, edge: int) -> int:
    return index_at(columns, min(edge + _PREFETCH_EDGES, len(columns) - 1))


@kernel
def _forward(is_one_vector: bool, *arguments: Any) -> None:
    """The usual slab gets a copy of the code in which the compiler knows its size."""
    if is_one_vector:
        _forward_rows(True, *arguments)
    else:
        _forward_rows(False, *arguments)


@kernel
def _backward(is_one_vector: bool, *arguments: Any) -> None:
    if is_one_vector:
        _backward_rows(True, *arguments)
    else:
        _backward_rows(False, *arguments)


@inlined
def _forward_rows(
    is_one_vector: bool,
    first: int,
    last: int,
    weights: Array,
    indptr: Array,
    columns: Array,
    heads: int,
    channels: int,
    lanes: Array,
    slope: float,
    scale: float,
    mask: MaskWords,
    given: tuple[Address, ...],
    results: tuple[Address, ...],
) -> None:
    nodes, width, group = len(indptr) - 1, heads * channels, _group(channels)
    slabs = -(-heads // (LANES // group))
    x = _matrices(given, nodes, len(columns), heads, width)
    out, softmax = matrix_at(results[0], nodes, width), matrix_at(results[1], 2 * nodes, heads)
    outer_slope = 1.0 if len(x.queries) else slope
    for node in range(first, last):
        start, stop = index_at(indptr, node), index_at(indptr, node + 1)
        for index in range(slabs):
            slab = _slab(heads, channels, group, index, is_one_vector)
            own, top, total = _target_score(x, node, slab, lanes), splat(-np.inf), splat(0)
            for edge in range(start, stop):
                prefetch(x.values, _coming(columns, edge) * width + slab.start)
                score = own + _score(x, node, index_at(columns, edge), edge, slab, lanes, slope)
                logit = leaky_relu(score, outer_slope)
                top = where(logit > top, logit, top)
                store(weights, (edge - start) * LANES, logit)
            for edge in range(start, stop):
                weight = exp(load(weights, (edge - start) * LANES) - top)
                total += weight
                weight = _dropped(weight, edge, slab, lanes, mask, scale)
                store(weights, (edge - start) * LANES, weight)
            norm = 1 / where(total < 1, 1, total)  # It is less only for a row without edges.
            _put_by_head(softmax, 2 * node, slab, lanes, top)
            _put_by_head(softmax, 2 * node + 1, slab, lanes, norm)
            for at in range(0, slab.span, LANES):
                total = splat(0)
                for edge in range(start, stop):
                    source = index_at(columns, edge)
                    message = _with_term(x.values, source, x.edge_values, edge, slab, at)
                    total = fma(load(weights, (edge - start) * LANES), message, total)
                _put(out, node, slab, at, total * norm)


@inlined
def _backward_rows(
    is_one_vector: bool,
    first: int,
    last: int,
    state: Array,
    indptr: Array,
    columns: Array,
    heads: int,
    channels: int,
    lanes: Array,
    slope: float,
    scale: float,
    mask: MaskWords,
    given: tuple[Address, ...],
    results: tuple[Address, ...],
    gradients: tuple[Address, ...],
) -> None:
    nodes, width, group = len(indptr) - 1, heads * channels, _group(channels)
    slabs = -(-heads // (LANES // group))
    x = _matrices(given, nodes, len(columns), heads, width)
    grads = _matrices(gradients, nodes, len(columns), heads, width)
    out, softmax = matrix_at(results[0], nodes, width), matrix_at(results[1], 2 * nodes, heads)
    grad, outer_slope = matrix_at(results[2], nodes, width), 1.0 if len(x.queries) else slope
    for node in range(first, last):
        for index in range(slabs):
            slab = _slab(heads, channels, group, index, is_one_vector)
            _keep(state, index, _OWN, _target_score(x, node, slab, lanes))
            _keep(state, index, _TOP, _by_head(softmax, 2 * node, slab, lanes))
            _keep(state, index, _NORM, _by_head(softmax, 2 * node + 1, slab, lanes))
            _keep(state, index, _MEAN_PULL, _dot(grad, node, out, node, slab))
            _keep(state, index, _TOTAL, splat(0))
            for at in range(0, slab.span if len(x.queries) else 0, LANES):
                _put(grads.queries, node, slab, at, splat(0))
        for edge in range(index_at(indptr, node), index_at(indptr, node + 1)):
            source, coming = index_at(columns, edge), _coming(columns, edge)
            for index in range(slabs):
                slab, pull = _slab(heads, channels, group, index, is_one_vector), splat(0)
                prefetch(grads.values, coming * width + slab.start)
                score = _kept(state, index, _OWN) + _score(
                    x, node, source, edge, slab, lanes, slope
                )
                slopes = where(score > 0, 1, outer_slope)
                weight = exp(score * slopes - _kept(state, index, _TOP)) * _kept(
                    state, index, _NORM
                )
                dropped = _dropped(weight, edge, slab, lanes, mask, scale)
                for at in range(0, slab.span, LANES):
                    upstream = _part(grad, node, slab, at)
                    pull = fma(
                        upstream, _with_term(x.values, source, x.edge_values, edge, slab, at), pull
                    )
                    _add(grads.values, source, slab, at, dropped * upstream)
                    if len(x.edge_values):
                        _put(grads.edge_values, edge, slab, at, dropped * upstream)
                pull = dropped * group_sums(pull, group) - weight * _kept(state, index, _MEAN_PULL)
                if len(x.queries):
                    _spread_pair(x, grads, pull, node, source, edge, slab, slope)
                    continue
                _keep(state, index, _TOTAL, fma(pull, slopes, _kept(state, index, _TOTAL)))
                _spread_end(x, grads, pull * slopes, source, 0, slab, lanes)
                if len(x.edge_scores):
                    _put_by_head(grads.edge_scores, edge, slab, lanes, pull * slopes)
        for index in range(0 if len(x.queries) else slabs):
            slab = _slab(heads, channels, group, index, is_one_vector)
            _spread_end(x, grads, _kept(state, index, _TOTAL), node, 1, slab, lanes)


@inlined
def _spread_pair(
    x: Terms,
    grads: Terms,
    of_score: Vector,
    node: int,
    source: int,
    edge: int,
    slab: _Slab,
    slope: float,
) -> None:
    """From the gradient of an edge's score to those of its query, its key and the vector."""
    for at in range(0, slab.span, LANES):
        query = _part(x.queries, node, slab, at)
        key = _with_term(x.keys, source, x.edge_keys, edge, slab, at)
        of_query, of_key = of_score * key, of_score * query
        if len(x.vector):
            sloped = of_score * where(query + key > 0, 1, slope)
            _add(grads.vector, 0, slab, at, sloped * (query + key))
            of_query = of_key = sloped * _part(x.vector, 0, slab, at)
        _add(grads.queries, node, slab, at, of_query)
        _add(grads.keys, source, slab, at, of_key)
        if len(x.edge_keys):
            _put(grads.edge_keys, edge, slab, at, of_key)


@inlined
def _spread_end(
    x: Terms, grads: Terms, of_score: Vector, node: int, end: int, slab: _Slab, lanes: Array
) -> None:
    """The same for GAT's score of a node as source (0) or as target (1)."""
    for at in range(0, slab.span, LANES):
        _add(grads.values, node, slab, at, of_score * _part(x.vector, end, slab, at))
        _add(grads.vector, end, slab, at, of_score * _part(x.values, node, slab, at))
    if len(x.scores):
        total = _by_head(grads.scores, 2 * node + end, slab, lanes) + of_score
        _put_by_head(grads.scores, 2 * node + end, slab, lanes, total)
