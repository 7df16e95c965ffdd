from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gatpos_baselines.gcn import GCNLayer
from gatpos_bench import ops
from gatpos_bench.components import (
    Baseline,
    Choice,
    Context,
    Graph,
    Normalisation,
    Quick,
    normalisation,
)


class Block(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, residual: bool, norm: Normalisation
    ) -> None:
        super().__init__()
        self.convolution = GCNLayer(in_channels, out_channels)
        self.residual = ops.Linear(in_channels, out_channels, bias=False) if residual else None
        self.norm = normalisation(norm, out_channels)

    def forward(self, h: Tensor | ops.SparseMatrix, graph: Graph) -> Tensor:
        out = self.convolution(h, graph)
        return self.norm(out if self.residual is None else out + self.residual(h))


class TunedGCN(Baseline):
    r"""A deeper GCN with residuals and normalisation, after Luo et al. (2024).

    Each layer is :math:`H' = \mathrm{Dropout}(\mathrm{ReLU}(\mathrm{Norm}(\hat A H W + H R + b)))`,
    and a linear layer gives the logits. The features get no dropout.

    It has Glorot's initialisation. The presets for the filtered graphs and Minesweeper are those of
    the authors' README at ``70e9af7``. Theirs for the citation graphs assume raw features, so there
    and elsewhere ours were chosen on validation. ``gcn-tuned+EMBEDDER`` takes the same presets.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 0.01}

    capturable = True

    class Config(Baseline.Config):
        width: Annotated[PositiveInt, Choice(64, 256, 512), Quick(32)] = 64
        """Channels of each layer."""
        layers: Annotated[PositiveInt, Choice(2, 3, 4, 5, 6, 10, 15)] = 3
        """Graph convolutions."""
        residual: Annotated[bool, Choice(True, False)] = True
        """Add a linear map of each layer's input to its output."""
        norm: Annotated[Normalisation, Choice("none", "layer", "batch")] = "batch"
        """The normalisation after each convolution."""
        input_layer: Annotated[bool, Choice(False, True)] = False
        """Map the features to the layers' width before the first convolution."""
        dropout: Annotated[float, Field(ge=0, lt=1), Choice(0.2, 0.3, 0.5, 0.7)] = 0.5
        """Dropout on each layer's output."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.dropout = config.dropout
        features, width = context.graph.num_features, config.width
        self.input = ops.Linear(features, width) if config.input_layer else None
        inputs = [width if config.input_layer else features] + [width] * (config.layers - 1)
        self.blocks = nn.ModuleList(Block(n, width, config.residual, config.norm) for n in inputs)
        self.output = ops.Linear(width, context.num_classes)

    def forward(self, graph: Graph) -> Tensor:
        h = graph.features
        if self.input is not None:
            h = ops.dropout(self.input(h), self.dropout, self.training)
        for block in self.blocks:
            h = ops.activate(block(h, graph), "relu", dropout=self.dropout, training=self.training)
        return self.output(h)
