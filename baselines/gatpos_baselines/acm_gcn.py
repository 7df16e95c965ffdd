from collections.abc import Mapping
from functools import partial, reduce
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from gatpos_baselines.layered import Layered
from gatpos_bench import ops
from gatpos_bench.components import Choice, Context, Graph


def _uniform(rows: int, columns: int) -> nn.Parameter:
    """The authors' initialisation, whose bound depends on the output channels alone."""
    return nn.Parameter(torch.empty(rows, columns).uniform_(-1, 1) / columns**0.5)


class ACMLayer(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, num_nodes: int, structure: bool, relu_first: bool
    ) -> None:
        super().__init__()
        self.relu_first = relu_first
        self.weights = nn.ParameterList(_uniform(in_channels, out_channels) for _ in range(3))
        self.structure = _uniform(num_nodes, out_channels) if structure else None
        filters = 4 if structure else 3
        self.score_vectors = nn.ParameterList(_uniform(out_channels, 1) for _ in range(filters))
        self.mix = _uniform(filters, filters)
        # The authors' code scales the mixture of three filters, and not that of four.
        self.scale = 1 if structure else 3

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        filtered = self._filter(h, graph)
        scores = torch.cat(list(map(torch.matmul, filtered, self.score_vectors)), dim=1).sigmoid()
        shares = self.scale * (scores @ self.mix / len(filtered)).softmax(1)
        return reduce(torch.add, map(torch.mul, filtered, shares.split(1, dim=1)))

    def _filter(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> list[Tensor]:
        mean = graph.adjacency(self_loops=True, norm="mean")
        low, high, own = (ops.linear(h, weight) for weight in self.weights)
        if self.relu_first:
            low, high = low.relu(), high.relu()
        low, high = ops.aggregate(low, mean), high - ops.aggregate(high, mean)
        if not self.relu_first:
            low, high = low.relu(), high.relu()
        if self.structure is None:
            return [low, high, own.relu()]
        return [low, high, own.relu(), ops.aggregate(self.structure, graph.adjacency()).relu()]


class ACMGCN(Layered):
    r"""The GCN with adaptive channel mixing of Luan et al. (2022).

    With :math:`\hat A = \tilde D^{-1} \tilde A`, a layer filters its input three ways:
    :math:`H_L = \mathrm{ReLU}(\hat A H W_L)`, :math:`H_H = \mathrm{ReLU}((I - \hat A) H W_H)` and
    :math:`H_I = \mathrm{ReLU}(H W_I)`. Each node mixes them with the shares
    :math:`\mathrm{softmax}(\sigma([H_L a_L, H_H a_H, H_I a_I]) W_{mix} / 3)`.

    ``structure`` adds ACM-GCN+'s fourth filter, :math:`\mathrm{ReLU}(A W_A)`, and ``relu_first``
    gives ACMII.

    The presets follow the authors' ``acmgcnp_reproduce_fixed_splits.sh``, in which Texas and
    Wisconsin take Cornell's line. The scores have no layer normalisation: the authors' code has it,
    but their script never turns it on. With ``structure``, features stay normalised where the
    authors' are raw, and sets of graphs are skipped.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01, "train.weight_decay": 5e-5}

    capturable = True

    class Config(Layered.Config):
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.0, 0.1, 0.3, 0.5, 0.7)] = 0.5
        """Dropout on each layer's input."""
        structure: Annotated[bool, Choice(False, True)] = False
        """Also mix in a linear map of the node's row of the adjacency."""
        relu_first: Annotated[bool, Choice(False, True)] = False
        """Apply ReLU before the low-pass and high-pass filters, rather than after them."""

    def __init__(self, config: Config, context: Context) -> None:
        layer = partial(
            ACMLayer,
            num_nodes=context.graph.num_nodes,
            structure=config.structure,
            relu_first=config.relu_first,
        )
        super().__init__(config, context, layer)

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        if config.structure and graph.is_set:
            return "the setting structure learns a row for each node of one graph"
        return None
