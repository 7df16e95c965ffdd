import numpy as np
from torch import Tensor

from gatpos_bench.components import Graph, per_graph
from gatpos_plugins.walk_probabilities import WalkProbabilityEmbedder, walk_probabilities


class RWSE(WalkProbabilityEmbedder):
    r"""The chances that a random walk is back at its start after each number of steps.

    Dwivedi et al. (2022). With :math:`M = D^{-1} A`, a position is ``[steps]``:

    .. math::
        p_v = (M_{vv}, (M^2)_{vv}, \dots, (M^K)_{vv})

    It describes a node's surroundings, such as the cycles through it, and not where it is. The
    chances differ little between nodes, so each channel is standardised, where Rampášek et al.
    (2022) use batch normalisation.

    Two nodes that a symmetry swaps get the same position. Walks start from 128 nodes at a time, so
    memory is linear in the graph. Time grows as nodes times edges times steps, and a graph that
    needs over 10^12 multiplications is declined. With ``directed``, messages still pass both ways
    unless ``data.directed`` is set.
    """

    capturable = True
    equivariant = True

    def encode(self, graph: Graph) -> Tensor:
        return return_probabilities(graph, self.config.steps, self.config.directed)


@per_graph
def return_probabilities(graph: Graph, steps: int, directed: bool) -> Tensor:
    """``[N, steps]``."""
    nodes = np.arange(graph.num_nodes)
    return walk_probabilities(graph, np.stack([nodes, nodes]), steps, directed)
