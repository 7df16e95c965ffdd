from typing import Annotated

from pydantic import Field

from gatpos_bench.components import Choice, EmbedderContext, Graph, reason_to_doubt_directions
from gatpos_plugins.spectral_kernels import HeatEmbedder, exceeds_spectrum


class MagneticLaplacian(HeatEmbedder):
    r"""Heat kernels of the magnetic Laplacian, whose phases tell the directions of the edges.

    Geisler et al. (2023). With :math:`A` as the dataset has it, and :math:`\bar A` its symmetric
    form with degrees :math:`D`:

    .. math::
        L_q = D^{-1/2} (D - \bar A \odot e^{2 \pi i q (A - A^\top)}) D^{-1/2}

    An eigenvector's phase is arbitrary, so as in Huang et al. (2025) a model gets functions of
    :math:`L_q` and not its eigenvectors. They are those of ``heat-kernel``, and a pair has their
    real parts and then their imaginary ones. If no edge has a direction, the latter are 0.

    It takes graphs of up to 5,500 nodes. Like ``dir-gnn``, it declines directions that follow the
    order of the nodes.
    """

    capturable = True
    equivariant = True

    class Config(HeatEmbedder.Config):
        potential: Annotated[float, Field(gt=0, le=0.25), Choice(0.05, 0.1, 0.25)] = 0.1
        """The share of a full turn that a step along a directed edge makes (q)."""
        trust_order: bool = False
        """Run even if every edge follows the order of the nodes, as citations in time do."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context, config.potential)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        doubt = reason_to_doubt_directions(graph, "magnetic-laplacian.trust_order=true")
        return exceeds_spectrum(graph, is_complex=True) or (None if config.trust_order else doubt)
