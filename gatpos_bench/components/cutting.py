"""Cuts a batch out of a set of graphs, without sorting and without waiting for a GPU."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench.components.tensors import columns_of
from gatpos_bench.ops.indices import places_in_runs, repeated_numbers


class Capacity(NamedTuple):
    """The size to which a batch is padded, by one more graph of at least two nodes."""

    nodes: int
    edges: int


class Cut(NamedTuple):
    nodes: Tensor
    """Their numbers in the set."""
    edges: Tensor
    """Their places in the set's ``edge_index``."""
    edge_index: Tensor
    """In the batch's own numbering."""
    sizes: Tensor


def cut_out(
    edge_index: Tensor, starts: tuple[Tensor, Tensor], graphs: Tensor, capacity: Capacity | None
) -> Cut:
    """``starts`` says where each graph's nodes start in the set, and its edges; and their ends."""
    first_nodes, first_edges = starts
    nodes, sizes = places_in_runs(first_nodes, graphs, capacity and capacity.nodes)
    edges, edge_counts = places_in_runs(first_edges, graphs, capacity and capacity.edges)
    ends = sizes.cumsum(0)
    shifts = ends[: graphs.size(0)] - first_nodes[1:].index_select(0, graphs)
    owners = repeated_numbers(edge_counts, edges.size(0))
    edge_index = columns_of(edge_index, edges)
    if capacity is None:
        edge_index += shifts.index_select(0, owners)
    else:
        # The filler's edges go round its nodes, evenly, so that none becomes a hub.
        numbers = torch.arange(-capacity.edges, 0, device=edge_index.device) + edge_counts[-1]
        targets = numbers * sizes[-1] // edge_counts[-1].clamp(min=1)
        filler = torch.stack([(targets + 1) % sizes[-1], targets]) + ends[-2]
        edge_index = filler.where(numbers >= 0, edge_index + F.pad(shifts, (0, 1))[owners])
    return Cut(nodes, edges, edge_index, sizes)
