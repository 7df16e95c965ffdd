from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

from gatpos_baselines.geom_gcn.model import GeomGCN
from gatpos_baselines.geom_gcn.neighbourhoods import Floats, Plane, structural_neighbourhoods
from gatpos_bench.components import (
    Graph,
    Quick,
    exceeds_memory,
    precomputed_from_structure,
    with_progress,
)


class GeomGCNIsomap(GeomGCN):
    """Geom-GCN on an Isomap embedding, which keeps the distances of the graph.

    Pei et al. (2020), with the landmark Isomap of de Silva and Tenenbaum (2002): classical
    scaling of the shortest-path distances among the landmarks, and triangulation of the other
    nodes. It is the Isomap of Tenenbaum et al. (2000) on a component no larger than ``landmarks``.

    Each component is embedded by itself. In a symmetric one, rounding chooses the orientation of
    the axes, so another machine can give its edges other relations.

    All three Geom-GCNs have nine relations, as in the authors' code: a node itself, and four
    quadrants each for its neighbours and its latent neighbours. These are the closest pairs in the
    embedding, as many as the graph has edges, with ties broken at random. A pair that is also an
    edge counts as latent. The weight decay is the 5e-6 of the authors' scripts, since the thesis's
    5e-5 keeps the model from fitting.
    """

    capturable = True

    class Config(GeomGCN.Config):
        landmarks: Annotated[int, Field(ge=3), Quick(32)] = 1000
        """The most nodes of a component from which distances are measured."""

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        distances = graph.num_nodes * min(config.landmarks, graph.num_nodes)
        return exceeds_memory("the distances to its landmarks", 4 * distances)

    @classmethod
    def neighbourhoods(cls, config: Config, graph: Graph) -> Tensor:
        return isomap_neighbourhoods(graph, config.landmarks)


@precomputed_from_structure
def isomap_neighbourhoods(graph: Graph, landmarks: int) -> Tensor:
    return structural_neighbourhoods(graph, isomap(graph, landmarks), Plane())


def isomap(graph: Graph, landmarks: int) -> Floats:
    """Embed each component by itself, since no distance joins two, and set them in a row."""
    points, right_end = np.zeros((graph.num_nodes, 2)), 0.0
    parts = [
        (nodes, _scale_distances(adjacency, landmarks))
        for nodes, adjacency in graph.connected_components()
    ]
    # Wider than any component, so that the closest pairs never join two.
    gap = 1 + 2 * max(np.ptp(part) for _, part in parts)
    for nodes, part in parts:
        points[nodes] = part + np.array([right_end + gap - part[:, 0].min(), 0])
        right_end = points[nodes, 0].max()
    return points


def _scale_distances(adjacency: sparse.csr_array, landmarks: int) -> Floats:
    size = adjacency.shape[0]
    if size == 1:
        return np.zeros((1, 2))
    chosen = np.random.permutation(size)[:landmarks]
    squared = np.empty((len(chosen), size), np.float32)
    for row in with_progress(range(len(chosen)), "Isomap's landmarks"):
        squared[row] = csgraph.dijkstra(adjacency, indices=chosen[row]) ** 2
    among = squared[:, chosen].astype(float)
    means = among.mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - among - means.mean()) / 2)
    axes = np.zeros((len(chosen), 2))
    for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[:-3:-1], strict=True)):
        # A path has one dimension only, and its second eigenvalue is rounding.
        if value > 1e-9 * values[-1]:
            axes[:, axis] = vector * np.sign(vector[np.abs(vector).argmax()]) / np.sqrt(value)
    # Summed row by row, nodes at equal distances get equal points, which BLAS does not promise.
    terms = zip(squared, means, axes, strict=True)
    return np.asarray(sum(np.outer(mean - row, axis / 2) for row, mean, axis in terms))
