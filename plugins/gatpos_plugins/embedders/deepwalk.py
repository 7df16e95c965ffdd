from typing import Annotated

from pydantic import PositiveInt

from gatpos_bench.components import Choice
from gatpos_plugins.walks import WalkEmbedder, WalkLength, Window


class DeepWalk(WalkEmbedder):
    r"""A table of positions that predict the nodes nearby in uniform random walks.

    Perozzi et al. (2014), eq. 2: minimise :math:`-\log \Pr(u \mid p_v)` for each :math:`u` within
    a window of :math:`v` in a walk. Negative sampling takes the place of their hierarchical
    softmax. The sizes are the defaults of the authors' code.

    The walks are the same in every trial. Each step draws 4 pairs for each node, and negatives in
    proportion to degree^0.75.

    The loss is a sum over nodes, as are those of ``node2vec``, ``line``, ``sdne``,
    ``factorization`` and ``struc2vec``. Under a mean, the gradient that reaches one row of the
    table would be smaller than its weight decay. In joint training the auxiliary loss therefore
    shapes the positions more than the labels do, and ``train.auxiliary_weight`` shifts that
    balance.
    """

    capturable = True

    class Config(WalkEmbedder.Config):
        width: Annotated[PositiveInt, Choice(16, 32, 64, 128)] = 64
        """Channels of a position."""
        walk_length: WalkLength = 40
        """Nodes in a walk."""
        window: Window = 5
        """The most steps between the two nodes of a pair."""
