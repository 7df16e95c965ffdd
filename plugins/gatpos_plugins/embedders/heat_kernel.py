from gatpos_bench.components import Graph
from gatpos_plugins.spectral_kernels import HeatEmbedder, exceeds_spectrum


class HeatKernel(HeatEmbedder):
    r"""How much heat flows between two nodes, over each of several times.

    Kondor and Lafferty (2002), as relative positions after Mialon et al. (2021). With
    :math:`K_t = e^{-t L}` for the normalised Laplacian :math:`L`, each time gives a channel of

    .. math::
        p_v = (K_t)_{vv}, \qquad P_{vu} = (K_t)_{vu} / \sqrt{(K_t)_{vv} (K_t)_{uu}}

    The papers do not divide. It loses nothing, and keeps a pair's channels between 0 and 1 on a
    graph of any size.

    It takes graphs of up to 7,900 nodes.
    """

    capturable = True
    equivariant = True

    @classmethod
    def declines_graph(cls, config: HeatEmbedder.Config, graph: Graph) -> str | None:
        return exceeds_spectrum(graph)
