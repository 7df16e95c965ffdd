"""Every op that has kernels."""

from gatpos_bench.ops.activated_product import ACTIVATED_PRODUCT
from gatpos_bench.ops.attention import ATTENTION
from gatpos_bench.ops.batch_norm import BATCH_NORM
from gatpos_bench.ops.dense_product import DENSE_PRODUCT
from gatpos_bench.ops.edge_messages import EDGE_MESSAGES
from gatpos_bench.ops.edge_products import EDGE_LOGITS, WEIGHTED_SUM
from gatpos_bench.ops.edge_softmax import EDGE_SOFTMAX
from gatpos_bench.ops.elementwise import ELEMENTWISE
from gatpos_bench.ops.gates import EDGE_ENDS, GATED_MEAN
from gatpos_bench.ops.gine import GINE
from gatpos_bench.ops.graph_attention import GRAPH_ATTENTION
from gatpos_bench.ops.gru import GRU
from gatpos_bench.ops.narrow_product import NARROW_PRODUCT
from gatpos_bench.ops.negatives import NEGATIVES
from gatpos_bench.ops.neighbours import NEIGHBOURS
from gatpos_bench.ops.pair_product import PAIR_PRODUCT
from gatpos_bench.ops.pair_states import PAIR_STATES
from gatpos_bench.ops.pairwise_attention import PAIRWISE_ATTENTION
from gatpos_bench.ops.pooling import POOLING
from gatpos_bench.ops.skip_gram import SKIP_GRAM
from gatpos_bench.ops.sparse_product import SPARSE_PRODUCT
from gatpos_bench.ops.star_logits import STAR_LOGITS

OPS = (
    ACTIVATED_PRODUCT,
    ATTENTION,
    ELEMENTWISE,
    NARROW_PRODUCT,
    NEGATIVES,
    NEIGHBOURS,
    PAIRWISE_ATTENTION,
    SKIP_GRAM,
    SPARSE_PRODUCT,
)
"""Those that a worker compiles and checks when it starts."""

EDGE_OPS = (EDGE_LOGITS, EDGE_MESSAGES, EDGE_SOFTMAX, STAR_LOGITS, WEIGHTED_SUM)
"""Those with a row for each edge, which most runs never need. They wait for their first use."""

BATCH_OPS = (BATCH_NORM, DENSE_PRODUCT, GINE, PAIR_PRODUCT, POOLING)
"""Those that are used mostly on batches of graphs or of pairs. They wait as well."""

MODEL_OPS = (EDGE_ENDS, GATED_MEAN, GRAPH_ATTENTION, GRU, PAIR_STATES)
"""Those of a few models. They wait as well."""

ALL_OPS = OPS + EDGE_OPS + BATCH_OPS + MODEL_OPS
