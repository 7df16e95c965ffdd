from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from gatpos_bench import ops
from gatpos_bench.components import Baseline, Context, Graph


class LinearClassifier(Baseline):
    r"""One linear layer that ignores the edges: the classic judge of an unsupervised embedder.

    Logistic regression, :math:`z_v = W x_v + b`, from ``[N, num_features]`` to
    ``[N, num_classes]``. With ``train.frozen=true``, ``linear+deepwalk`` first learns positions
    without labels and then classifies them, as Perozzi et al. (2014) do. The positions are joined
    to the features, which the view ``@featureless`` removes.

    Adam with early stopping takes the place of their convex solver.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    capturable = True

    def __init__(self, config: Baseline.Config, context: Context) -> None:
        super().__init__(config, context)
        self.output = ops.Linear(context.graph.num_features, context.num_classes)

    def forward(self, graph: Graph) -> Tensor:
        return self.output(graph.features)
