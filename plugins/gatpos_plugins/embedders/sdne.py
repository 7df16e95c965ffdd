import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from gatpos_bench import ops
from gatpos_bench.components import (
    Choice,
    Embedder,
    EmbedderContext,
    Graph,
    LogUniform,
    exceeds_memory,
)


class SDNE(Embedder):
    r"""Positions from an autoencoder of each node's row of the adjacency matrix.

    Wang et al. (2016); Ma (2020), eq. 2.33 to 2.35. Sigmoid layers encode the row :math:`x_v` as
    :math:`p_v` and decode that as :math:`\hat x_v`:

    .. math::
        L = \sum_v \|(\hat x_v - x_v) \odot b_v\|^2 + \alpha \sum_{u, v} A_{uv} \|p_u - p_v\|^2

    where :math:`b_{vu}` is :math:`\beta` on an edge and 1 elsewhere (the thesis's text swaps the
    two). Each step estimates the first sum from a batch of rows. The harness's weight decay is
    the paper's regulariser. Edges count in both directions.

    There is no deep-belief pretraining; the weights start from Glorot's initialisation with gain 4.
    Frozen positions are pretrained without weight decay by default, and so without a regulariser.
    Of 0.1, 1 and 10, no ``alpha`` was best in validation on both Cora and Chameleon, so the default
    is the middle one.
    """

    capturable = True

    class Config(Embedder.Config):
        width: Annotated[PositiveInt, Choice(32, 64, 100, 128)] = 64
        """Channels of a position."""
        hidden_width: Annotated[PositiveInt, Choice(128, 256, 512)] = 128
        """Channels of the encoder's and the decoder's hidden layer."""
        alpha: Annotated[NonNegativeFloat, LogUniform(0.01, 10)] = 1.0
        """The weight of first-order proximity."""
        beta: Annotated[float, Field(ge=1), Choice(5.0, 10.0, 20.0)] = 10.0
        """How much more an error counts on an edge."""
        batch_size: PositiveInt = 128
        """Rows that are reconstructed in a step."""

    def __init__(self, config: Config, context: EmbedderContext) -> None:
        super().__init__(config, context)
        self.config, self.out_channels = config, config.width
        graph = context.graph.undirected()
        self.encoder = _sigmoid_layers(graph.num_nodes, config.hidden_width, config.width)
        self.decoder = _sigmoid_layers(config.width, config.hidden_width, graph.num_nodes)
        # Start at the best constant output. From 1/2, the first steps would saturate the hidden
        # layers just to bring every output down.
        odds = config.beta**2 * (graph.num_edges + 1) / (graph.num_nodes**2 - graph.num_edges)
        nn.init.constant_(self.decoder.get_parameter("2.bias"), math.log(odds))

    @classmethod
    def declines_graph(cls, config: Config, graph: Graph) -> str | None:
        floats_per_node = 2 * config.hidden_width + config.batch_size
        return exceeds_memory("its layers and a batch", 4 * graph.num_nodes * floats_per_node)

    def forward(self, graph: Graph) -> Tensor:
        return self.encoder(graph.undirected().adjacency())

    def loss(self, output: Tensor, graph: Graph) -> Tensor:
        adjacency = graph.undirected().adjacency()
        degrees = adjacency.pattern.row_lengths.unsqueeze(1)
        # The sum over edges is 2 tr(P^T L P), which needs no vector for each edge.
        first_order = 2 * (output * (degrees * output - ops.aggregate(output, adjacency))).sum()
        return self._second_order(output, adjacency) + self.config.alpha * first_order

    def _second_order(self, positions: Tensor, adjacency: ops.SparseMatrix) -> Tensor:
        batch = nodes = torch.arange(len(positions), device=positions.device)
        if len(nodes) > self.config.batch_size:
            batch = ops.random_integers(len(nodes), self.config.batch_size, nodes.device)
        # A product has a fixed shape, unlike a slice of sparse rows, so it waits for no device.
        rows = ops.aggregate((nodes.unsqueeze(1) == batch).to(positions.dtype), adjacency)
        rows = rows.T.contiguous()
        errors = (self.decoder(positions[batch]) - rows) * (1 + (self.config.beta - 1) * rows)
        return errors.square().sum() * (len(nodes) / len(batch))


def _sigmoid_layers(in_channels: int, hidden_channels: int, out_channels: int) -> nn.Sequential:
    first, second = (
        ops.Linear(in_channels, hidden_channels),
        ops.Linear(hidden_channels, out_channels),
    )
    # A sigmoid's slope is at most 1/4; without this gain, little of a row survives four of them.
    for layer in (first, second):
        nn.init.xavier_uniform_(layer.weight, gain=4)
    return nn.Sequential(first, nn.Sigmoid(), second, nn.Sigmoid())
