"""Attention with a term for each edge, on both back ends."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.ops.catalog import EDGE_OPS
from gatpos_bench.ops.cpu import edge_products
from gatpos_bench.ops.edge_products import WEIGHTED_SUM
from tests.support import CPU, small_graph

NODES, HEADS, CHANNELS = SHAPE = 9, 2, 3
ADJACENCY = small_graph().adjacency()
ENTRIES = len(ADJACENCY.values)
EDGE_SHAPE = ENTRIES, HEADS, CHANNELS
SCORE_TERMS = {
    "additive": ("edge_scores", (ENTRIES, HEADS)),
    "dot product": ("edge_keys", EDGE_SHAPE),
    "dynamic": ("edge_keys", EDGE_SHAPE),
}


@pytest.fixture(params=["reference", "numba"])
def backend(request):
    with ops.use_backend(request.param):
        yield


def attention(kind):
    queries, keys, values = torch.randn(3, *SHAPE)
    vectors, scores = torch.randn(2, HEADS, CHANNELS), torch.randn(NODES, 2, HEADS)
    pairwise = queries, keys, values, ADJACENCY
    return {
        "additive": partial(
            ops.additive_attention, values, ADJACENCY, vectors=vectors, scores=scores
        ),
        "dot product": partial(ops.dot_product_attention, *pairwise),
        "dynamic": partial(ops.dynamic_attention, *pairwise, vector=vectors[0]),
    }[kind]


@pytest.mark.parametrize("kind", SCORE_TERMS)
def test_terms_of_zero_change_nothing_even_under_dropout(kind, backend):
    op, (name, shape) = attention(kind), SCORE_TERMS[kind]
    outputs = []
    for terms in ({}, {name: torch.zeros(shape)}, {"edge_values": torch.zeros(EDGE_SHAPE)}):
        with ops.random_stream(0):
            outputs.append(op(dropout=0.4, **terms))
    assert_close(outputs[1:], [outputs[0]] * 2)


@pytest.mark.parametrize("kind", SCORE_TERMS)
def test_terms_of_the_wrong_shape_are_refused(kind):
    for name, shape in (SCORE_TERMS[kind], ("edge_values", EDGE_SHAPE)):
        with pytest.raises(ValueError, match=rf"{name} must have shape \[{ENTRIES}, "):
            attention(kind)(**{name: torch.zeros(ENTRIES + NODES, *shape[1:])})


def test_the_two_steps_equal_a_dense_masked_softmax_on_a_wide_matrix(backend):
    is_listed = (torch.rand(4, NODES) < 0.5).fill_diagonal_(True)
    matrix = ops.SparseMatrix.from_dense(is_listed.float())
    logits, terms = torch.randn(4, NODES, HEADS), torch.randn(4, *SHAPE)
    values = torch.randn(SHAPE, requires_grad=True)
    dense = logits.masked_fill(~is_listed.unsqueeze(2), -torch.inf).softmax(1)
    expected = (dense.unsqueeze(3) * (values + terms)).sum(1)
    weights = ops.edge_softmax(logits[is_listed], matrix)
    actual = ops.aggregate_heads(values, matrix, weights, edge_values=terms[is_listed])
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out.square().sum(), values) for out in (actual, expected)))


@pytest.mark.parametrize("kind", SCORE_TERMS)
def test_on_a_cpu_attention_stores_weights_only_while_it_is_recorded(kind, monkeypatch):
    for op in EDGE_OPS:
        monkeypatch.setattr(op, "_checked", {})
    attention(kind)()
    attention(kind)(edge_values=torch.zeros(EDGE_SHAPE))
    assert not any(op._checked for op in EDGE_OPS)
    with ops.recorded_attention():
        attention(kind)()
    assert WEIGHTED_SUM._checked


def test_a_wrong_gradient_of_the_edge_terms_fails_the_first_use_check(monkeypatch):
    spread = edge_products.spread
    monkeypatch.setattr(edge_products, "spread", lambda *given: (1.01 * spread(*given)[0], None))
    with pytest.warns(ops.KernelWarning, match="edge_products"):
        assert replace(WEIGHTED_SUM, _checked={}).kernels(CPU) is None


def test_without_edge_features_there_are_no_terms_and_no_parameters():
    before = torch.get_rng_state()
    terms = ops.EdgeTerms(0, edge_scores=(HEADS,))
    assert terms(torch.zeros(ENTRIES, 0)) == terms.state_dict() == {}
    assert torch.equal(torch.get_rng_state(), before)
