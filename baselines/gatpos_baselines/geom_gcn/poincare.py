import math
from typing import Annotated

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from gatpos_baselines.geom_gcn.model import GeomGCN
from gatpos_baselines.geom_gcn.neighbourhoods import Floats, PoincareDisc, structural_neighbourhoods
from gatpos_bench import ops
from gatpos_bench.components import (
    Graph,
    LogUniform,
    Quick,
    exceeds_memory,
    precomputed_from_structure,
    with_progress,
)

MAX_NORM = 1 - 1e-5


class GeomGCNPoincare(GeomGCN):
    r"""Geom-GCN on a Poincare embedding, which keeps the hierarchy of the graph.

    Pei et al. (2020), with the embedding of Nickel and Kiela (2017): Riemannian SGD in the disc,
    on :math:`-\log (e^{-d(u, v)} / \sum_{v'} e^{-d(u, v')})` for each edge :math:`(u, v)`, where
    :math:`v'` is :math:`v` or a sampled non-neighbour of :math:`u`. The embedding's settings are
    the defaults of gensim's implementation.

    Negatives are uniform, and there is no regulariser. Latent neighbours go by hyperbolic distance.
    The network is that of ``geom-gcn-i``.
    """

    capturable = True

    class Config(GeomGCN.Config):
        embedding_epochs: Annotated[PositiveInt, Quick(2)] = 50
        """Passes over the edges."""
        burn_in_epochs: Annotated[NonNegativeInt, Quick(1)] = 10
        """Passes before those, at a tenth of the rate, in which the angles settle."""
        embedding_lr: Annotated[PositiveFloat, LogUniform(0.01, 1)] = 0.1
        """The embedding's learning rate."""
        negatives: PositiveInt = 10
        """Non-neighbours drawn for each edge."""

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        samples = graph.undirected().num_edges * (config.negatives + 2)
        return exceeds_memory("the samples of one pass", 4 * samples)

    @classmethod
    def neighbourhoods(cls, config: Config, graph: Graph) -> Tensor:
        rates = [config.embedding_lr / 10] * config.burn_in_epochs
        rates += [config.embedding_lr] * config.embedding_epochs
        return poincare_neighbourhoods(graph, rates, config.negatives)


@precomputed_from_structure
def poincare_neighbourhoods(graph: Graph, rates: list[float], negatives: int) -> Tensor:
    points = poincare_embedding(graph, rates, negatives)
    return structural_neighbourhoods(graph, points, PoincareDisc())


def poincare_embedding(graph: Graph, rates: list[float], negatives: int) -> Floats:
    """Pass over the edges, in both directions, once for each learning rate."""
    graph = graph.undirected()
    edges, excluded = graph.edge_index.T.int(), graph.adjacency(self_loops=True)
    points = np.random.uniform(-1e-3, 1e-3, (graph.num_nodes, 2))
    for rate in with_progress(rates, "passes of the Poincare embedding"):
        drawn = ops.sample_negatives(edges[:, 0], excluded, negatives)
        descend(points, torch.cat([edges, drawn], dim=1)[torch.randperm(len(edges))].numpy(), rate)
    return points


@ops.cached_njit(error_model="numpy")
def descend(points: Floats, samples: NDArray[np.int32], rate: float) -> None:
    """Take a step for each row: a node, its neighbour, and non-neighbours (-1 if there is none)."""
    # For each candidate: exp(-d), the gradient of d at the node, and that at the candidate.
    terms = np.empty((samples.shape[1], 5))
    for row in samples:
        if row[2] < 0:
            continue
        x, y = points[row[0], 0], points[row[0], 1]
        room, total = 1 - x * x - y * y, 0.0
        for k in range(1, len(row)):
            other_x, other_y = points[row[k], 0], points[row[k], 1]
            other_room = 1 - other_x * other_x - other_y * other_y
            dx, dy = x - other_x, y - other_y
            squared = dx * dx + dy * dy
            excess = 2 * squared / (room * other_room)  # cosh(d) - 1
            sinh = math.sqrt(excess * (excess + 2))
            slope = 4 / (room * other_room * sinh) if sinh > 0 else 0.0
            terms[k, 0] = 1 / (1 + excess + sinh)
            terms[k, 1] = slope * (x * squared / room + dx)
            terms[k, 2] = slope * (y * squared / room + dy)
            terms[k, 3] = slope * (other_x * squared / other_room - dx)
            terms[k, 4] = slope * (other_y * squared / other_room - dy)
            total += terms[k, 0]
        step_x = step_y = 0.0
        for k in range(1, len(row)):
            weight = rate * ((k == 1) - terms[k, 0] / total)
            step_x += weight * terms[k, 1]
            step_y += weight * terms[k, 2]
            _move(points, row[k], weight * terms[k, 3], weight * terms[k, 4])
        _move(points, row[0], step_x, step_y)


@numba.njit(inline="always")
def _move(points: Floats, node: int, step_x: float, step_y: float) -> None:
    """Rescale a Euclidean step by the disc's metric, and stay inside the disc."""
    x, y = points[node, 0], points[node, 1]
    metric = (1 - x * x - y * y) ** 2 / 4
    x, y = x - metric * step_x, y - metric * step_y
    squared_norm = x * x + y * y
    shrink = MAX_NORM / math.sqrt(squared_norm) if squared_norm > MAX_NORM**2 else 1.0
    points[node, 0], points[node, 1] = shrink * x, shrink * y
