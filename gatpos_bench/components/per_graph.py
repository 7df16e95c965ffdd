"""Work that is done once for each graph of a set, and then gathered into batches."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.components.graph import Graph, whole_set_of
from gatpos_bench.components.precompute import (
    Computation,
    Tensors,
    precomputed_from_structure,
    stored,
    structure_of,
    with_progress,
)
from gatpos_bench.components.tensors import starts_of
from gatpos_bench.ops.indices import places_in_runs


def per_graph(function: Computation) -> Computation:
    """As :func:`precomputed_from_structure`, for a component to call in ``forward``.

    The function is given one graph at a time, and returns tensors with any number of rows, such as
    one for each node or edge. Called with a batch, it gives the rows of its graphs, one graph after
    another, padded with zeros to the widest. Each graph of the set is computed once, and the result
    is on the graph's device. The function sees no features, of nodes or of edges.
    """
    on_one_graph, signature = precomputed_from_structure(function), inspect.signature(function)

    @wraps(function)
    def gathered(graph: Graph, *args: Any, **kwargs: Any) -> Tensors:
        whole, chosen = whole_set_of(graph)
        call = signature.bind(whole, *args, **kwargs)
        call.apply_defaults()
        settings = list(call.arguments.items())[1:]

        def compute() -> Tensors:
            if not graph.is_set:
                return _on(graph.device, on_one_graph(whole, *args, **kwargs))
            visible = structure_of(whole)
            work = partial(for_each_graph, visible, lambda each: function(each, *args, **kwargs))
            # A set that a model has changed is another in each step, and not worth storing.
            value = work() if chosen is None else stored(function, visible, settings, work)
            return _on(graph.device, value)

        value = whole.cached((function, json.dumps(settings)), compute)
        return gather(cast(Sequence[Tensor], value), graph) if graph.is_set else value

    return cast(Computation, gathered)


def for_each_graph(whole: Graph, function: Callable[[Graph], Tensors]) -> tuple[Tensor, ...]:
    """What :func:`gather` takes: where each graph's rows start, and then the joined results."""
    numbers = with_progress(torch.arange(whole.num_graphs).split(1), "graphs")
    results = [function(whole.select_graphs(number)) for number in numbers]
    is_tuple = isinstance(results[0], tuple)
    parts = list(zip(*results, strict=True)) if is_tuple else [tuple(results)]
    starts = torch.stack([starts_of(torch.tensor([len(x) for x in part])) for part in parts])
    return starts if is_tuple else starts[0], *(_joined(cast(Any, part)) for part in parts)


def gather(results: Sequence[Tensor], batch: Graph) -> Tensors:
    """The rows of the batch's graphs, in the form that the function returned."""
    starts, *parts = results
    runs = zip(parts, torch.atleast_2d(starts), strict=True)
    parts = [_rows_of(batch, part, each) for part, each in runs]
    return parts[0] if starts.dim() == 1 else tuple(parts)


def _rows_of(batch: Graph, table: Tensor, starts: Tensor) -> Tensor:
    whole, graphs = whole_set_of(batch)
    if graphs is None:
        return table
    totals = dict(zip(_counts(whole), _counts(batch), strict=True)) if batch._is_padded else {}
    find = partial(places_in_runs, starts, graphs, totals.get(table.size(0)))
    # Validation asks again in each epoch. Holding `starts` keeps its address from being reused.
    _, (places, _) = batch.cached(starts.data_ptr(), lambda: (starts, find()))
    return table.index_select(0, places)


def _counts(graph: Graph) -> tuple[int, ...]:
    """The numbers of rows that a table may have, and still be padded along with its batch."""
    return graph.num_edges, graph.num_edges + graph.num_nodes, graph.num_nodes


def _joined(tables: Sequence[Tensor]) -> Tensor:
    widths = {table.size(1) for table in tables if table.dim() == 2}
    if len(widths) > 1:
        tables = [F.pad(table, (0, max(widths) - table.size(1))) for table in tables]
    return torch.cat(list(tables))


def _on(device: torch.device, value: Tensors) -> Tensors:
    return tuple(x.to(device) for x in value) if isinstance(value, tuple) else value.to(device)
