from typing import Annotated

from pydantic import Field
from torch import Tensor

from gatpos_bench.components import Choice, Graph
from gatpos_plugins.walks import WalkEmbedder, random_walks

# Steps are drawn by rejection, which would all but stall beyond these bounds.
Bias = Annotated[float, Field(ge=1 / 32, le=32), Choice(0.25, 0.5, 1.0, 2.0, 4.0)]


class Node2Vec(WalkEmbedder):
    r"""As deepwalk, with walks biased to stay near or to move outwards.

    Grover and Leskovec (2016), section 3.2; Ma (2020), eq. 2.32. A walk that came from :math:`t`
    steps to a neighbour :math:`x` with weight :math:`1/p`, :math:`1` or :math:`1/q` when
    :math:`x` is 0, 1 or 2 hops from :math:`t`. The sizes are those of the paper's experiments,
    and :math:`p` and :math:`q` those with which it finds communities.

    Unlike the authors, we do not search these two for each dataset.
    """

    capturable = True

    class Config(WalkEmbedder.Config):
        p: Bias = 1.0
        """The return parameter: the higher, the rarer a step back."""
        q: Bias = 0.5
        """The in-out parameter: the higher, the rarer a step outwards."""

    def corpus(self, config: Config, graph: Graph) -> Tensor:
        return random_walks(graph, config.walks_per_node, config.walk_length, config.p, config.q)
