"""The ops that batches of graphs and of pairs spend their time in."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding
from torch import nn
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.ops import dense_product
from gatpos_bench.ops.batch_norm import BATCH_NORM, Steps
from gatpos_bench.ops.dense_product import DENSE_PRODUCT, MIN_ROWS
from gatpos_bench.ops.gine import GINE
from gatpos_bench.ops.pair_product import PAIR_PRODUCT
from gatpos_bench.ops.pooling import POOLING
from tests.ops.strategies import adjacencies, masks, widths
from tests.ops.test_kernels import agree, leaf


@given(st.sampled_from([0, 1, 5, 96, 97, 200]), widths, widths, st.booleans(), st.booleans())
def test_dense_product(rows, inner, width, has_bias, is_input):
    x = torch.randn(rows, inner) if is_input else leaf(rows, inner)
    agree(DENSE_PRODUCT, x, leaf(inner, width), leaf(width) if has_bias else None)


@pytest.mark.parametrize(
    ("vectors", "processor", "widest"),
    [
        ("AVX512", "icelake-server", 128),
        ("AVX2", "znver3", 512),
        ("AVX2", "alderlake", None),
        ("DEFAULT", "apple-m1", None),
    ],
)
def test_the_processor_decides_which_products_are_left_to_blas(
    vectors, processor, widest, monkeypatch
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: processor)
    monkeypatch.setattr(dense_product, "_largest_weight", dense_product._largest_weight.__wrapped__)

    def is_fused(rows, width):
        return "Fused" in ops.linear(torch.ones(rows, width), leaf(width, width)).grad_fn.name()

    assert max((n for n in (64, 128, 512) if is_fused(MIN_ROWS, n)), default=None) == widest
    assert not is_fused(MIN_ROWS - 1, 64)


@given(
    st.sampled_from([5, 64, 65, 150]),
    widths,
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.builds(
        Steps,
        st.booleans(),
        st.just(0.3),
        st.just(1e-5),
        st.sampled_from(["identity", "relu", "elu"]),
        masks,
        st.sampled_from([None, torch.tensor(3)]),
    ),
)
def test_batch_norm(rows, width, has_terms, steps):
    steps = steps if steps.uses_batch else steps._replace(real_rows=None)
    terms = leaf(rows, width), leaf(width), leaf(rows, width)
    given = [term if is_given else None for term, is_given in zip(terms, has_terms, strict=True)]
    state = leaf(width), leaf(width), torch.randn(width), torch.rand(width) + 0.1
    agree(BATCH_NORM, leaf(rows, width), *given, *state, steps)


def test_batch_norm_keeps_its_precision_beside_a_large_mean_and_a_constant():
    x = torch.stack([1e4 + torch.randn(5000), torch.full([5000], 123.456)], dim=1)
    out = ops.normalise(x, nn.BatchNorm1d(2))
    assert_close(out, nn.BatchNorm1d(2).double()(x.double()).float(), rtol=0, atol=1e-3)
    assert not out[:, 1].any()


NORMS = {
    "batch": lambda: nn.BatchNorm1d(5),
    "cumulative": lambda: nn.BatchNorm1d(5, momentum=None),
    "stateless": lambda: nn.BatchNorm1d(5, affine=False, track_running_stats=False),
    "layer": lambda: nn.LayerNorm(5),
    "none": nn.Identity,
}


@pytest.mark.parametrize("kind", NORMS)
def test_normalise_does_what_the_module_would_and_leaves_the_same_state(kind):
    ours, theirs = (norm := NORMS[kind]()), copy.deepcopy(norm)
    for training in (True, True, False):
        (x, residual, skip), bias = torch.randn(3, 9, 5), torch.randn(5)
        with ops.random_stream(0):
            normalised = theirs.train(training)(x + residual + bias)
            expected = skip + ops.dropout(F.elu(normalised), 0.4, training)
        with ops.random_stream(0):
            terms = {"residual": residual, "bias": bias, "skip": skip}
            actual = ops.normalise(
                x, ours.train(training), "elu", dropout=0.4, training=training, **terms
            )
        assert_close(actual, expected)
        assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("kind", ["batch", "none"])
def test_normalise_runs_the_modules_hooks(kind):
    norm = NORMS[kind]()
    norm.register_forward_hook(lambda _, given, out: torch.full_like(out, 7))
    assert (ops.normalise(torch.randn(9, 5), norm, "relu") == 7).all()


def test_batch_norm_of_one_row_is_refused_as_torch_refuses_it():
    with pytest.raises(ValueError, match="more than 1 value"):
        ops.normalise(torch.ones(1, 5), nn.BatchNorm1d(5))


@given(adjacencies(), widths, st.integers(0, 4))
def test_gine(adjacency, width, terms):
    entries = len(adjacency.values)
    matrix, features = (
        adjacency.with_values(torch.randn(entries)),
        torch.randn(entries, terms).relu(),
    )
    agree(GINE, leaf(matrix.shape[0], width), matrix, features, leaf(terms, width), leaf(1))


@pytest.mark.parametrize(("terms", "are_learned"), [(3, False), (3, True), (20, False)])
def test_gine_sum_is_its_equation(terms, are_learned):
    adjacency = ops.SparseMatrix.from_dense(torch.randn(6, 6).relu())
    features = torch.randn(len(adjacency.values), terms, requires_grad=are_learned)
    x, weight, eps = leaf(6, 4), leaf(terms, 4), torch.tensor(0.3, requires_grad=True)
    expected = (1 + eps) * x + ops.aggregate(x, adjacency, edge_values=features @ weight, relu=True)
    actual = ops.gine_sum(x, adjacency, features, weight, eps)
    inputs = [x, weight, eps, *[features] * are_learned]
    assert_close(
        *([out, *torch.autograd.grad(out.square().sum(), inputs)] for out in (actual, expected))
    )


@given(st.sampled_from([1, 7]), st.sampled_from([0, 1, 30]), widths)
def test_pair_product(nodes, pairs, width):
    agree(PAIR_PRODUCT, leaf(nodes, width), torch.randint(nodes, (2, pairs)).int())


@given(st.lists(st.integers(0, 5), max_size=6), widths, st.booleans())
def test_pooling(sizes, width, takes_largest):
    agree(POOLING, leaf(sum(sizes), width), torch.tensor(sizes, dtype=torch.int64), takes_largest)


@given(adjacencies())
def test_a_transpose_lists_its_entries_as_sorting_would(adjacency):
    pattern = adjacency.pattern
    found = (
        pattern.transposed,
        pattern.from_coordinates(pattern.columns, pattern.rows, pattern.shape),
    )
    assert_close(*([each.indptr, each.columns, order] for each, order in found))
