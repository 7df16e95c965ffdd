from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.mlp import MLP
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


class GPRGNN(MLP):
    r"""The generalised PageRank network of Chien et al. (2021).

    :math:`Z = \sum_{k=0}^K \gamma_k \hat A^k \mathrm{MLP}(X)`, where :math:`\hat A` is the GCN's
    adjacency. The :math:`\gamma_k` are learned, may turn negative, and start as the weights of
    personalised PageRank.

    It has Glorot's initialisation. The presets follow the authors' ``Reproduce_GPRGNN.sh``, which
    was made for other splits. At initialisation it is tested against PyG's ``APPNP``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    capturable = True

    class Config(MLP.Config):
        steps: PositiveInt = 10
        """The highest power of the adjacency."""
        alpha: Annotated[float, Field(ge=0, le=1), Choice(0.1, 0.2, 0.5, 0.9, 1.0)] = 0.1
        """The restart probability of the PageRank weights that training starts from."""
        propagation_dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.5, 0.7)] = 0.5
        """Dropout on the MLP's output."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.propagation_dropout = config.propagation_dropout
        gamma = (1 - config.alpha) ** torch.arange(config.steps + 1)
        gamma[:-1] *= config.alpha
        self.gamma = nn.Parameter(gamma)

    def forward(self, graph: Graph) -> Tensor:
        adjacency = graph.adjacency(self_loops=True, norm="symmetric")
        powers = [ops.dropout(super().forward(graph), self.propagation_dropout, self.training)]
        for _ in range(len(self.gamma) - 1):
            powers.append(ops.aggregate(powers[-1], adjacency))
        return torch.tensordot(self.gamma, torch.stack(powers), dims=1)

    def param_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [each for each in self.parameters() if each is not self.gamma]},
            {"params": [self.gamma], "weight_decay": 0.0},
        ]
