"""Dense products among the nodes of each graph of a batch."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Graph


class SizeGroups:
    """The graphs of a batch, in groups whose sizes lie between the same powers of two.

    Each group is padded to its own largest graph. So padding never doubles a graph, and one large
    graph does not make its whole batch large.
    """

    def __init__(self, graph: Graph) -> None:
        sizes, num_nodes = graph.graph_sizes, graph.num_nodes
        firsts, levels = sizes.cumsum(0) - sizes, sizes.log2().ceil()
        groups = [(levels == level).nonzero().flatten() for level in levels.unique()]
        self.groups, self.masks, cells = groups, [], []
        for graphs in groups:
            places = torch.arange(int(sizes[graphs].max()), device=graph.device)
            self.masks.append(places < sizes[graphs, None])
            cells.append((firsts[graphs, None] + places).where(self.masks[-1], num_nodes).flatten())
        self.node_of_cell = torch.cat(cells)
        self.cell_of_node = self.node_of_cell.argsort()[:num_nodes]
        self.place_of_graph = torch.cat(groups).argsort()

    def padded(self, h: Tensor) -> list[Tensor]:
        """Map ``[N, ...]`` to ``[graphs, longest, ...]`` for each group, filled up with zeros."""
        cells = F.pad(h, (0, 0) * (h.dim() - 1) + (0, 1)).index_select(0, self.node_of_cell)
        parts = cells.split([mask.numel() for mask in self.masks])
        return [part.unflatten(0, mask.shape) for part, mask in zip(parts, self.masks, strict=True)]


def _groups_of(graph: Graph) -> SizeGroups:
    return graph.cached("size groups", lambda: SizeGroups(graph))


def outer_sums(left: Tensor, right: Tensor, graph: Graph) -> Tensor:
    """``left.T @ right`` for each graph: from ``[N, a]`` and ``[N, b]``, ``[num_graphs, a, b]``."""
    groups = _groups_of(graph)
    pairs = zip(groups.padded(left), groups.padded(right), strict=True)
    return torch.cat([a.mT @ b for a, b in pairs]).index_select(0, groups.place_of_graph)


def linear_attention(q: Tensor, k: Tensor, v: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
    r""":math:`\sum_j (q_i \cdot k_j) v_j` and :math:`\sum_j q_i \cdot k_j` over each node's graph.

    They are ``[N, heads, channels]`` and ``[N, heads, 1]``, in time and memory linear in ``N``.
    """

    def attend(*parts: Tensor) -> Tensor:
        # Padding has keys of zero, and so needs no mask.
        q, k, v = (part.transpose(1, 2) for part in parts)
        nodes, channels = k.shape[-2:]
        sums = (q @ k.mT) @ v if nodes < channels else q @ (k.mT @ v)
        return sums.transpose(1, 2).flatten(0, 1)

    if graph.num_graphs == 1:
        by_head = zip(*(each.unbind(1) for each in (q, k, v)), strict=True)
        sums, weights = zip(*(_on_one_head(*each) for each in by_head), strict=True)
        return torch.stack(sums, dim=1), torch.stack(weights, dim=1)
    groups, inputs = _groups_of(graph), (q, k, F.pad(v, (0, 1), value=1.0))
    cells = torch.cat(list(map(attend, *map(groups.padded, inputs))))
    both = cells.index_select(0, groups.cell_of_node)
    return both[..., :-1], both[..., -1:]


def _on_one_head(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    return ops.linear(q, k.T @ v), ops.linear(q, k.sum(0).unsqueeze(1))
