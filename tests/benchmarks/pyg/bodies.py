"""PyG's counterpart of each of our networks, with a copy of its weights. Each takes a ``Data``."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.utils import degree, to_dense_adj, to_dense_batch

from tests.benchmarks.pyg import layers
from tests.benchmarks.pyg.layers import (
    counterpart,
    counterparts,
    edges,
    give,
    linear,
    linear_from,
    own,
)


class Body(nn.Module):
    pools = False
    """Whether it gives a vector for each graph."""
    auxiliary_loss = 0.0

    @property
    def form(self):
        forms = (each.form for each in self.modules() if each is not self and hasattr(each, "form"))
        return next(forms, layers.as_given)

    @property
    def takes_sparse(self):
        return all(getattr(each, "takes_sparse", True) for each in [*self.modules()][1:])

    def dropped(self, x, rate):
        if x.layout is torch.strided:
            return F.dropout(x, rate, self.training)
        values = F.dropout(x.values(), rate, self.training)
        return torch.sparse_csr_tensor(
            x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False
        )


class Layered(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.dropout = linear(ours.input_layer), ours.dropout
        self.layers, self.updates = counterparts(ours.layers), counterparts(ours.updates)
        self.output = ours.output_layer and linear(ours.output_layer)

    def forward(self, data):
        h = self.dropped(self.input(data.x), self.dropout)
        for layer, update in zip(self.layers, self.updates, strict=False):
            h = update(layer(h, data), h)
        return self.output(h) if self.output else self.layers[-1](h, data)


class GPRGNN(Layered):
    form = staticmethod(layers.normalised)

    def __init__(self, ours):
        super().__init__(ours)
        self.gamma, self.rate = own(ours.gamma), ours.propagation_dropout
        self.conv = pyg.SimpleConv()

    def forward(self, data):
        h = self.dropped(super().forward(data), self.rate)
        total = self.gamma[0] * h
        for gamma in self.gamma[1:]:
            total = total + gamma * (h := self.conv(h, *edges(data)))
        return total


class AttentionStack(Body):
    def __init__(self, ours):
        super().__init__()
        blocks, self.dropout = ours.blocks, ours.dropout
        self.layers = counterparts(block.attention for block in blocks)
        self.residuals = nn.ModuleList(linear_from(block.residual, block.bias) for block in blocks)
        self.norms = nn.ModuleList(deepcopy(block.after) for block in blocks)
        self.activation = getattr(F, blocks[0].activation)

    def forward(self, data):
        h = data.x
        for layer, residual, norm in zip(self.layers, self.residuals, self.norms, strict=True):
            h = self.dropped(h, self.dropout)
            h = layer(h, data) + residual(h)
            h = h if layer is self.layers[-1] else self.activation(norm(h))
        return h


class GAT(Body):
    def __init__(self, ours):
        super().__init__()
        self.layers, self.dropout = counterparts([*ours.hidden, ours.output]), ours.dropout
        self.biases = deepcopy(ours.biases)

    def forward(self, data):
        h = data.x
        for layer, bias in zip(self.layers, self.biases, strict=True):
            h = layer(self.dropped(h, self.dropout), data) + bias
            h = h if layer is self.layers[-1] else F.elu(h)
        return h


class TunedGCN(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.output = ours.input and linear(ours.input), linear(ours.output)
        self.layers = counterparts(block.convolution for block in ours.blocks)
        self.residuals = nn.ModuleList(x.residual and linear(x.residual) for x in ours.blocks)
        self.norms = nn.ModuleList(deepcopy(block.norm) for block in ours.blocks)
        self.dropout = ours.dropout

    def forward(self, data):
        h = self.dropped(self.input(data.x), self.dropout) if self.input else data.x
        for layer, residual, norm in zip(self.layers, self.residuals, self.norms, strict=True):
            out = layer(h, data) + residual(h) if residual else layer(h, data)
            h = self.dropped(norm(out).relu(), self.dropout)
        return self.output(h)


class GatedGCN(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.edge_input = linear(ours.input_layer), linear(ours.edge_input_layer)
        self.layers, self.output = counterparts(ours.layers), linear(ours.output_layer)
        self.updates, self.edge_updates = map(counterparts, (ours.updates, ours.edge_updates))
        self.dropout = ours.dropout

    def forward(self, data):
        h = self.dropped(self.input(data.x), self.dropout)
        given = h.new_ones(data.num_edges, 1) if data.edge_attr is None else data.edge_attr
        states = self.edge_input(given)
        for depth, layer in enumerate(self.layers):
            out, scores = layer(h, states, data)
            h = self.updates[depth](out, h)
            if depth < len(self.edge_updates):
                states = self.edge_updates[depth](scores, states)
        return self.output(h)


class _Local(nn.Module):
    """``GPSConv`` hands its second argument on, which here is the whole ``Data``."""

    def __init__(self, ours):
        super().__init__()
        self.layer = counterpart(ours)

    def forward(self, h, data):
        return self.layer(h, data)


class GPS(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.output = linear(ours.input), linear(ours.output)
        self.layers, self.dropout = nn.ModuleList(map(self._layer, ours.layers)), ours.input_dropout

    @staticmethod
    def _layer(ours):
        project, local = linear(ours.project), _Local(ours.local.layer)
        options = {"attn_kwargs": {"dropout": ours.attention_dropout}, "norm": None}
        conv = pyg.GPSConv(project.in_features, local, ours.heads, ours.dropout, **options)
        conv.attn.in_proj_weight, conv.attn.in_proj_bias = project.weight, project.bias
        conv.attn.out_proj = linear(ours.merge)
        conv.mlp[0], conv.mlp[3] = linear(ours.widen), linear(ours.narrow)
        norms = ours.local_norm, ours.global_norm, ours.output_norm
        conv.norm1, conv.norm2, conv.norm3 = map(deepcopy, norms)
        return conv

    def forward(self, data):
        h = self.input(self.dropped(data.x, self.dropout))
        for layer in self.layers:
            h = layer(h, data, data.batch)
        return self.output(h)


class GNNPlus(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.output = linear(ours.input), linear(ours.output)
        self.layers = counterparts(each.convolution for each in ours.layers)
        self.updates = counterparts(each.update for each in ours.layers)
        self.before = nn.ModuleList(deepcopy(each.norm_before) for each in ours.layers)
        self.after = nn.ModuleList(deepcopy(each.norm_after) for each in ours.layers)
        self.mlps, self.dropout = nn.ModuleList(map(self._mlp, ours.layers)), ours.input_dropout

    @staticmethod
    def _mlp(ours):
        dropout = nn.Dropout(ours.dropout)
        return nn.Sequential(linear(ours.widen), nn.ReLU(), dropout, linear(ours.narrow), dropout)

    def forward(self, data):
        h = self.input(self.dropped(data.x, self.dropout))
        parts = zip(self.layers, self.updates, self.before, self.mlps, self.after, strict=True)
        for layer, update, before, mlp, after in parts:
            h = before(update(layer(h, data), h))
            h = after(h + mlp(h))
        return self.output(h)


class GGNN(Body):
    def __init__(self, ours):
        super().__init__()
        self.input, self.output = linear(ours.encoder), linear(ours.output)
        self.conv, self.dropout = pyg.GatedGraphConv(len(ours.message.weight), 1), ours.dropout
        self.conv.weight, self.steps = own(ours.message.weight.unsqueeze(0)), ours.steps
        self.conv.rnn.load_state_dict(ours.update.state_dict())
        # PyG's messages have no bias, but the GRU's can stand in for it.
        self.conv.rnn.bias_ih.data += (ours.update.weight_ih @ ours.message.bias).detach().cpu()

    def forward(self, data):
        h = self.input(self.dropped(data.x, self.dropout))
        for _ in range(self.steps):
            h = self.conv(h, *edges(data))
        return self.output(self.dropped(h, self.dropout))


class MPNN(Body):
    """For edges with features."""

    def __init__(self, ours):
        super().__init__()
        self.input, self.output = linear(ours.encoder), linear(ours.output)
        constant, *_ = weights = ours.edge_network.weights
        network = linear_from(weights[1:].flatten(1), constant.flatten())
        self.conv = pyg.NNConv(*constant.shape, nn.Identity(), root_weight=False, bias=False)
        self.conv.nn, self.message = network, linear(ours.message)
        self.update, self.steps, self.dropout = (
            nn.GRUCell(*constant.shape),
            ours.steps,
            ours.dropout,
        )
        self.update.load_state_dict(ours.update.state_dict())

    def forward(self, data):
        h = self.input(self.dropped(data.x, self.dropout))
        for _ in range(self.steps):
            h = self.update(self.message(self.conv(h, data.edge_index, data.edge_attr)), h)
        return self.output(self.dropped(h, self.dropout))


class LINKX(Body):
    def __init__(self, ours):
        super().__init__()
        [links], [features] = ours.adjacency_mlp.layers, ours.feature_mlp.layers
        [final], (nodes, width) = ours.final_mlp.layers, links.weight.shape
        self.model = pyg.LINKX(nodes, len(features.weight), width, final.weight.size(1), 1)
        self.model.edge_lin.weight, self.model.edge_lin.bias = own(links.weight), own(links.bias)
        give(self.model.node_mlp.lins[0], features.weight, features.bias)
        give(self.model.cat_lin1, ours.mix.weight[:width], ours.mix.bias)
        give(self.model.cat_lin2, ours.mix.weight[width:])
        give(self.model.final_mlp.lins[0], final.weight, final.bias)

    def forward(self, data):
        return self.model(data.x, *edges(data))


class DirGNN(Body):
    """It is given the edges in their own directions."""

    def __init__(self, ours):
        super().__init__()
        self.layers = nn.ModuleList(counterparts_of_ways(layer) for layer in ours.layers)
        self.output, self.jump = linear(ours.output), pyg.JumpingKnowledge("max")

    def forward(self, data):
        if "ways" not in data:
            sent, received = (degree(ends, data.num_nodes)[ends] for ends in data.edge_index)
            weights, ways = (sent * received).rsqrt(), (data.edge_index, data.edge_index.flip(0))
            data.ways = [
                edges(type(data)(edge_index=each, edge_weight=weights, num_nodes=data.num_nodes))
                for each in ways
            ]
        h, states = data.x, []
        for incoming, outgoing in self.layers:
            h = (incoming.conv(h, *data.ways[0]) + outgoing.conv(h, *data.ways[1])) / 2
            states.append(h := F.normalize(h.relu()))
        return self.output(self.jump(states))

    form = staticmethod(layers.as_given)


def counterparts_of_ways(layer):
    return nn.ModuleList(map(layers.GCNLayer, layer.ways))


def _linear_attention(q, k, v, batch):
    """Within each graph: the weighted sums of the values, and the sums of the weights."""
    (q, mask), (k, _), (v, _) = (to_dense_batch(each, batch) for each in (q, k, v))
    return (q @ (k.mT @ v))[mask], (q @ k.sum(1).unsqueeze(2))[mask]


class SGFormer(Body):
    """The plain network on one graph. PyG's model has only the authors' other one."""

    def __init__(self, ours):
        super().__init__()
        self.input, self.output = linear(ours.global_input), linear(ours.output)
        self.queries, self.keys = linear(ours.attention.queries), linear(ours.attention.keys)
        self.layers, self.dropout = counterparts(ours.convolutions), ours.dropout
        self.graph_weight = ours.graph_weight

    def forward(self, data):
        v = self.dropped(self.input(data.x).relu(), self.dropout)
        q, k = self.queries(v), self.keys(v)
        q, k = q / q.norm(), k / k.norm()
        attended = (v + q @ (k.T @ v) / len(v)) / (1 + q @ k.sum(0).unsqueeze(1) / len(v))
        h = self.layers[0](data.x, data)
        for layer in self.layers[1:]:
            h = layer(self.dropped(h.relu(), self.dropout), data)
        return self.output(self.dropped(attended, self.dropout).lerp(h, self.graph_weight))


class Polynormer(Body):
    """With one head. PyG's model has no learned beta, and counts a batch's padding as keys."""

    def __init__(self, ours):
        super().__init__()
        self.input, self.output, self.mix = map(linear, (ours.input, ours.output, ours.mix))
        self.attention = counterparts(each.attention for each in ours.local_layers)
        self.local = nn.ModuleList(self._parts(each, "own") for each in ours.local_layers)
        self.wide = nn.ModuleList(self._parts(x, "keys", "values") for x in ours.global_layers)
        self.norm, self.rates = deepcopy(ours.norm), (ours.input_dropout, ours.dropout)

    @staticmethod
    def _parts(ours, *names):
        parts = nn.Module()
        for name in ("gate", *names):
            parts.add_module(name, linear(getattr(ours, name)))
        parts.norm, parts.beta = deepcopy(ours.norm), own(ours.beta)
        return parts

    def forward(self, data):
        at_first, rate = self.rates
        h, total = self.dropped(self.input(self.dropped(data.x, at_first)), rate), 0
        for attention, parts in zip(self.attention, self.local, strict=True):
            out = self.dropped((attention(h, data) + parts.own(h)).relu(), rate)
            h = parts.norm(parts.gate(h).relu() * out).lerp(out, parts.beta.sigmoid())
            total = total + h
        h = self.norm(total)
        for parts in self.wide:
            keys = parts.keys(h).sigmoid()
            sums, weights = _linear_attention(keys, keys, parts.values(h), data.batch)
            h = parts.norm(sums / weights) * (parts.gate(h) + parts.beta.sigmoid())
            h = self.dropped(self.mix(h).relu(), rate)
        return self.output(h)


class NodeDropping(Body):
    pools = True
    form = staticmethod(layers.as_given)

    def __init__(self, ours):
        super().__init__()
        blocks = (self._block(*x, ours.ratio) for x in zip(ours.layers, ours.scorers, strict=True))
        self.blocks = nn.ModuleList(map(nn.ModuleList, blocks))
        self.output, self.dropout = linear(ours.output), ours.dropout

    @staticmethod
    def _block(layer, scorer, ratio):
        if hasattr(scorer, "direction"):
            conv = pyg.GraphConv(*layer.own.weight.shape)
            pooling = pyg.TopKPooling(conv.out_channels, ratio)
            give(conv.lin_root, layer.own.weight)
            give(conv.lin_rel, layer.neighbours.weight, layer.own.bias)
            pooling.select.weight = own(scorer.direction.T)
            return conv, pooling
        conv = pyg.GCNConv(*layer.weight.shape)
        pooling = pyg.SAGPooling(conv.out_channels, ratio, GNN=pyg.GCNConv)
        for theirs, ours in ((conv, layer), (pooling.gnn, scorer)):
            give(theirs.lin, ours.weight)
            theirs.bias = own(ours.bias)
        pooling.select.weight.data.fill_(1)
        return conv, pooling

    def forward(self, data):
        h, links, batch, total = data.x, data.edge_index, data.batch, 0
        for conv, pooling in self.blocks:
            h, links, _, batch, _, _ = pooling(conv(h, links).relu(), links, batch=batch)
            total += torch.cat([pyg.global_max_pool(h, batch), pyg.global_mean_pool(h, batch)], 1)
        return self.dropped(self.output(total).relu(), self.dropout)


class DiffPool(Body):
    """With one pooling."""

    pools = True

    def __init__(self, ours):
        super().__init__()
        self.first, self.second, self.assigner = map(self._sage, [*ours.embedders, *ours.assigners])
        self.to_clusters, self.output = linear(ours.to_clusters[0]), linear(ours.output)

    @staticmethod
    def _sage(ours):
        blocks = nn.ModuleList()
        for layer in ours:
            conv = pyg.DenseSAGEConv(*layer.own.weight.shape)
            give(conv.lin_root, layer.own.weight, layer.own.bias)
            give(conv.lin_rel, layer.neighbours.weight)
            blocks.append(nn.ModuleList([conv, deepcopy(layer.norm)]))
        return blocks

    @staticmethod
    def _run(blocks, h, adjacency, mask):
        outputs = []
        for conv, norm in blocks:
            out = conv(h, adjacency).relu()
            outputs.append(h := torch.zeros_like(out).index_put([mask], norm(out[mask])))
        return torch.cat(outputs, dim=2)

    def forward(self, data):
        x, mask = to_dense_batch(data.x, data.batch)
        adjacency = to_dense_adj(data.edge_index, data.batch)
        h = self._run(self.first, x, adjacency, mask)
        logits = self.to_clusters(self._run(self.assigner, x, adjacency, mask))
        pooled, adjacency, *losses = pyg.dense_diff_pool(h, adjacency, logits, mask)
        self.auxiliary_loss, everywhere = sum(losses), torch.ones_like(pooled[..., 0]).bool()
        last = self._run(self.second, pooled, adjacency, everywhere)
        readouts = [pyg.global_max_pool(h[mask], data.batch), last.amax(1)]
        return self.output(torch.cat(readouts, dim=1)).relu()


def body_like(ours):
    names = (kind.__name__ for kind in type(ours).__mro__)
    return next(globals()[name] for name in names if name in globals())(ours)
