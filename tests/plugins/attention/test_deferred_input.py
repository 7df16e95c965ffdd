"""An activation that is computed with the next layer's products gives what it gives alone."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from gatpos_bench import ops
from gatpos_bench.ops.activated_product import DeferredActivation
from gatpos_plugins.attention.cnn import CNNAttention
from tests.support import build_network, logits_of, registry_with, small_graph


def inputs_of_last_layer(network):
    seen, layer = [], network.body.blocks[-1].attention
    forward = layer.forward
    layer.forward = lambda h, *others: seen.append(h) or forward(h, *others)
    return seen


@pytest.mark.parametrize("density", [1.0, 0.05], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "stack",
    [{}, {"residual": False}, {"output_heads": 3}, {"layers": 3, "heads": 2, "width": 4}],
    ids=str,
)
def test_training_draws_the_same_masks_and_gives_the_same_gradients(stack, density):
    graph = small_graph(density)
    assert isinstance(graph.features, ops.SparseMatrix) == (density < 1)
    network = build_network("cnn+random", graph, {f"stack.{k}": v for k, v in stack.items()})
    seen = inputs_of_last_layer(network.train())

    def step():
        with ops.random_stream(0):
            logits = logits_of(network, graph)
        return logits, *torch.autograd.grad(logits.square().sum(), list(network.body.parameters()))

    together = step()
    for block in network.body.blocks:
        block.takes_deferred = False
    for ours, apart in zip(together, step(), strict=True):
        assert_close(ours, apart, rtol=0, atol=1e-5 * max(apart.abs().max().item(), 1))
    assert [type(h) for h in seen] == [DeferredActivation, torch.Tensor]


def test_a_deferred_input_can_be_made_dense():
    graph = small_graph(0.05)
    network = build_network("cnn+none", graph)
    seen = inputs_of_last_layer(network)
    logits_of(network, graph)
    network.body.blocks[-1].takes_deferred = False
    logits_of(network, graph)
    assert_close(seen[0].to_dense(), seen[1])


@pytest.mark.parametrize("path", ["0", "1", "1.attention", "1.attention.content"])
def test_a_hook_is_given_tensors(path):
    graph, seen = small_graph(), []
    network = build_network("cnn+none", graph)
    module = network.body.blocks.get_submodule(path)
    module.register_forward_hook(lambda _, given, out: seen.extend([given[0], out]))
    logits_of(network, graph)
    if "attention" not in path:
        seen[1], _ = seen[1]  # A block also hands on the graph.
    assert [type(each) for each in seen] == [torch.Tensor] * 2


class WithTorchLinear(CNNAttention):
    sparse_input = False

    def __init__(self, config, context):
        super().__init__(config, context)
        self.content = nn.Linear(context.in_channels, context.heads * context.out_channels)


def test_a_subclass_is_given_a_tensor():
    graph = small_graph()
    network = build_network("mine+none", graph, registry=registry_with(mine=WithTorchLinear))
    assert logits_of(network, graph).shape == (graph.num_nodes, 3)
