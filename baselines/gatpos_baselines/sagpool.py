from collections.abc import Mapping
from typing import Any, ClassVar

from gatpos_baselines.gcn import GCNLayer
from gatpos_baselines.node_dropping import NodeDropping
from gatpos_bench.components import Context


class SAGPool(NodeDropping):
    r"""Self-attention graph pooling, of Lee et al. (2019): a GCN chooses the nodes to keep.

    After a GCN layer, the scores are :math:`y = \tilde D^{-1/2} \tilde A \tilde D^{-1/2} H w + b`,
    ``[N, 1]``. Each graph keeps its best :math:`\lceil kn \rceil` nodes, with the vectors
    :math:`h_v \tanh y_v` and the edges among them. This is the authors' hierarchical network, with
    the defaults of their code.

    It has Glorot's initialisation, and breaks ties as ``top-k-pool`` does. It is tested against
    PyG's ``SAGPooling``.
    """

    preset: ClassVar[Mapping[str, Any]] = {"train.lr": 5e-4, "train.weight_decay": 1e-4}

    class Config(NodeDropping.Config):
        pass

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context, GCNLayer, lambda width: GCNLayer(width, 1))
