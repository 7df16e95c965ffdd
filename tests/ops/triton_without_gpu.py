"""Exercises the Triton kernels on a machine without a GPU.

Triton chooses its interpreter when it is imported, so the tests run this as a script:
``interpret`` compares the kernels with their references, and ``compile`` builds them for sm_90.
"""

import gc
import importlib
import os
import sys
from unittest import mock

import torch

from gatpos_bench.ops.attention import ATTENTION
from gatpos_bench.ops.catalog import ALL_OPS
from gatpos_bench.ops.edge_products import EDGE_LOGITS, WEIGHTED_SUM
from gatpos_bench.ops.edge_softmax import EDGE_SOFTMAX
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.gates import GATED_MEAN
from gatpos_bench.ops.pair_states import PAIR_STATES
from gatpos_bench.ops.pairwise_attention import PAIRWISE_ATTENTION, Terms
from gatpos_bench.ops.random import DropoutMask
from gatpos_bench.ops.skip_gram import SKIP_GRAM
from gatpos_bench.ops.sparse import SparseMatrix
from gatpos_bench.ops.sparse_product import SPARSE_PRODUCT


def awkward_cases(draw):
    """Beyond each op's own examples: no edges, and a hub of more segments than one tile holds."""
    hub, spokes = torch.zeros(2200, dtype=torch.long), torch.arange(2200) % 3
    graphs = [
        SparseMatrix.from_coordinates(hub[:0], hub[:0], (3, 3)),
        SparseMatrix.from_coordinates(hub, spokes, (3, 3)),
    ]
    for graph in (graph.to(draw.device) for graph in graphs):
        pattern = graph.pattern
        values, vectors, scores = (
            draw.parameter(3, 3, 2),
            draw.parameter(2, 3, 2),
            draw.parameter(3, 2, 3),
        )
        yield ATTENTION, (values, vectors, scores, pattern, 0.2, draw.mask())
        queries, keys = draw.parameter(3, 3, 2), draw.parameter(3, 3, 2)
        terms = Terms(values, queries, keys, draw.parameter(3, 2))
        yield PAIRWISE_ATTENTION, (*terms, pattern, 0.2, draw.mask())
        weights = draw.parameter(len(pattern.columns), 3)
        yield EDGE_SOFTMAX, (weights, pattern)
        yield WEIGHTED_SUM, (weights, values, draw.parameter(*weights.shape, 2), pattern)
        yield EDGE_LOGITS, (queries, keys, None, draw.parameter(3, 2), pattern, 0.2)
        # Of one sign, since the reference's own rounding is too coarse where a hub's sum cancels.
        yield SPARSE_PRODUCT, (draw.normal(3, 1).abs().requires_grad_(), graph)
        negatives = pattern.columns.unsqueeze(1) - 1
        yield GATED_MEAN, (draw.parameter(3, 3), graph, weights)
        gates = draw.parameter(len(weights), 3)
        yield PAIR_STATES, (draw.parameter(3, 3), draw.parameter(3, 3), gates, weights, pattern)
        yield SKIP_GRAM, (draw.parameter(3, 4), pattern.rows, pattern.columns, negatives)
    large = (200 * draw.normal(draw.num_nodes, 2, 1)).requires_grad_()
    values, vectors = draw.parameter(draw.num_nodes, 1, 1), draw.parameter(2, 1, 1)
    yield ATTENTION, (values, vectors, large, draw.adjacency().pattern, 0.2, DropoutMask())


def cases(device):
    draw = Examples(device)
    own = [(op, arguments) for op in ALL_OPS for arguments in op.examples(draw)]
    for op, arguments in [*own, *awkward_cases(draw)]:
        yield op, importlib.import_module(f"gatpos_bench.ops.cuda.{op.name}"), arguments


def spare_the_interpreter_its_repeats():
    """It patches the language at each call of a helper, and builds a table at each operation."""
    from triton.runtime import interpreter

    patch, launch, scopes = interpreter._patch_lang, interpreter.GridExecutor.__call__, {}
    numpy_type, numpy_types = interpreter._get_np_dtype, {}

    def patch_once_a_launch(function):
        if function.__module__ not in scopes:
            scopes[function.__module__] = patch(function)
        return scopes[function.__module__]

    def remembered_type(dtype):
        if (name := dtype.scalar.name) not in numpy_types:
            numpy_types[name] = numpy_type(dtype)
        return numpy_types[name]

    interpreter._patch_lang, interpreter._get_np_dtype = patch_once_a_launch, remembered_type
    interpreter.GridExecutor.__call__ = lambda *a, **k: scopes.clear() or launch(*a, **k)


def interpret():
    os.environ["TRITON_INTERPRET"] = "1"
    spare_the_interpreter_its_repeats()
    for op, kernels, arguments in cases(torch.device("cpu")):
        op.compare(kernels, arguments)
        print(op.name)


def compile_for_sm_90():
    from triton.backends.compiler import GPUTarget
    from triton.runtime import JITFunction, driver

    # Triton's own launcher then specialises and compiles each kernel as it would on an H100.
    answers = {
        "get_current_target.return_value": GPUTarget("cuda", 90, 32),
        "get_current_device.return_value": 0,
    }
    driver.set_active(mock.Mock(**answers))

    def compile_only(kernel, grid):
        def run(*arguments, **constants):
            compiled = kernel.run(*arguments, grid=grid, warmup=True, **constants)
            assert compiled.asm["cubin"]
            assert ".target sm_90" in compiled.asm["ptx"]
            print(f"{kernel.fn.__module__}.{kernel.fn.__name__}")

        return run

    JITFunction.__getitem__ = compile_only
    for op, kernels, arguments in cases(torch.device("cpu")):
        with torch.no_grad():
            op.fused(kernels, *arguments)
        out = op.fused(kernels, *arguments)
        if out.requires_grad:
            out.sum().backward()


if __name__ == "__main__":
    gc.freeze()
    {"interpret": interpret, "compile": compile_for_sm_90}[sys.argv[1]]()
