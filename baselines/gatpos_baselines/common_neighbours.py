import torch
from torch import Tensor

from gatpos_baselines.shared_neighbours import shared_neighbours
from gatpos_bench.components import Baseline, Component, Graph

_NEIGHBOURS_AT_ONCE = 2**18


class CommonNeighbours(Baseline):
    r"""Scores a link by the number of neighbours that its ends share. It has no parameters.

    Liben-Nowell and Kleinberg (2007): :math:`s(u, v) = |N(u) \cap N(v)|`. It maps pairs,
    ``[2, n]``, to scores, ``[n]``.

    Its test MRRs on the ``heart-`` datasets equal those of Li et al. (2023) to both decimals, as do
    those of ``adamic-adar`` and ``resource-allocation``. All three are tested against NetworkX.
    """

    @classmethod
    def declines_partner(cls, name: str, partner: type[Component]) -> str | None:
        return "it reads only the edges, so positions would change nothing"

    def forward(self, graph: Graph, pairs: Tensor) -> Tensor:
        listed = graph.adjacency().pattern.row_lengths[pairs].amin(0).cumsum(0)
        cuts = (listed // _NEIGHBOURS_AT_ONCE).diff().nonzero().flatten().cpu() + 1
        return torch.cat([self._score(graph, part) for part in pairs.tensor_split(cuts, dim=1)])

    def _score(self, graph: Graph, pairs: Tensor) -> Tensor:
        shared = shared_neighbours(graph, pairs).pattern
        terms = self.weigh(graph.adjacency().pattern.row_lengths[shared.columns].double())
        # Ranks depend on ties. Rounding a double sum hides the order in which it was added up.
        return terms.new_zeros(pairs.size(1)).index_add(0, shared.rows, terms).float()

    def weigh(self, degrees: Tensor) -> Tensor:
        """What a shared neighbour of each degree adds to the score."""
        return torch.ones_like(degrees)
