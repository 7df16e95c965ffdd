"""Graph operators. Each has a plain torch reference, and fused kernels that are the default."""

from gatpos_bench.ops.attention import additive_attention
from gatpos_bench.ops.batch_norm import normalise
from gatpos_bench.ops.dispatch import KernelWarning, use_backend
from gatpos_bench.ops.edge_products import aggregate_heads
from gatpos_bench.ops.edge_softmax import edge_softmax
from gatpos_bench.ops.edge_terms import EdgeTerms
from gatpos_bench.ops.elementwise import Activation, activate, dropout
from gatpos_bench.ops.gates import add_ends, gated_mean
from gatpos_bench.ops.gine import gine_sum
from gatpos_bench.ops.graph_attention import attention_within_graphs
from gatpos_bench.ops.gru import GRUCell
from gatpos_bench.ops.jit import cached_njit
from gatpos_bench.ops.linear import DenseLinear, Linear, glorot, linear
from gatpos_bench.ops.negatives import sample_negatives
from gatpos_bench.ops.neighbours import sample_neighbours
from gatpos_bench.ops.pair_states import pair_states
from gatpos_bench.ops.pairwise_attention import dot_product_attention, dynamic_attention
from gatpos_bench.ops.random import random_integers, random_stream
from gatpos_bench.ops.recording import recorded_attention
from gatpos_bench.ops.skip_gram import skip_gram_loss
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern
from gatpos_bench.ops.sparse_product import aggregate
from gatpos_bench.ops.star_logits import star_logits

__all__ = [
    "Activation",
    "DenseLinear",
    "EdgeTerms",
    "GRUCell",
    "KernelWarning",
    "Linear",
    "SparseMatrix",
    "SparsePattern",
    "activate",
    "add_ends",
    "additive_attention",
    "aggregate",
    "aggregate_heads",
    "attention_within_graphs",
    "cached_njit",
    "dot_product_attention",
    "dropout",
    "dynamic_attention",
    "edge_softmax",
    "gated_mean",
    "gine_sum",
    "glorot",
    "linear",
    "normalise",
    "pair_states",
    "random_integers",
    "random_stream",
    "recorded_attention",
    "sample_negatives",
    "sample_neighbours",
    "skip_gram_loss",
    "star_logits",
    "use_backend",
]
