"""PyG's counterpart of each of our layers, with a copy of its weights.

Each is called with the nodes' vectors and a ``Data``. Its ``form`` says how that wants its edges.
"""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, degree, scatter, to_torch_csr_tensor


def give(theirs, weight, bias=None):
    """``weight`` is ``[inputs, outputs]``, as ours are."""
    theirs.weight.data = weight.detach().T.contiguous()
    if theirs.bias is not None:
        theirs.bias.data = torch.zeros_like(weight[0]) if bias is None else bias.detach().clone()
    return theirs


def linear_from(weight, bias=None):
    return give(nn.Linear(*weight.shape, bias=bias is not None), weight, bias)


def linear(ours):
    if ours is None or isinstance(ours, nn.Identity):
        return nn.Identity()
    return linear_from(ours.weight.T if isinstance(ours, nn.Linear) else ours.weight, ours.bias)


def perceptron(layers):
    return nn.Sequential(*[each for layer in layers for each in (linear(layer), nn.ReLU())][:-1])


def own(tensor):
    return nn.Parameter(tensor.detach().clone())


def as_given(data):
    return data


def with_loops(data):
    data.edge_index, data.edge_attr = add_self_loops(
        data.edge_index, data.edge_attr, 0.0, data.num_nodes
    )
    return data


def normalised(data):
    data = with_loops(data)
    _, data.edge_weight = gcn_norm(data.edge_index, None, data.num_nodes, add_self_loops=False)
    return data


def edges(data):
    """Those of one graph as a CSR matrix, with which PyG's sums are many times faster."""
    if data.batch is not None:
        return (data.edge_index, *([] if data.edge_weight is None else [data.edge_weight]))
    if "adjacency" not in data:
        flipped = data.edge_index.flip(0)
        data.adjacency = to_torch_csr_tensor(flipped, data.edge_weight, data.num_nodes)
    return (data.adjacency,)


class Layer(nn.Module):
    form = staticmethod(as_given)

    def forward(self, h, data):
        return self.conv(h, *edges(data))


class NodeLayer(Layer):
    def __init__(self, ours):
        super().__init__()
        self.linear = linear(ours)

    def forward(self, h, data):
        return self.linear(h)


class GCNLayer(Layer):
    form = staticmethod(normalised)

    def __init__(self, ours):
        super().__init__()
        self.conv = pyg.GCNConv(*ours.weight.shape, normalize=False)
        give(self.conv.lin, ours.weight)
        self.conv.bias = own(ours.bias)


class EdgeGCNLayer(Layer):
    """As in OGB's examples."""

    form = staticmethod(normalised)

    def __init__(self, ours):
        super().__init__()
        self.linear, self.edge = linear(ours), linear_from(ours.edge.weight[:-1])
        self.loop, self.relu = own(ours.edge.weight[-1]), ours.relu

    def forward(self, h, data):
        sources, targets = data.edge_index
        messages = self.linear(h).index_select(0, sources) + self.edge(data.edge_attr)
        messages = torch.addcmul(messages, (sources == targets).unsqueeze(1).float(), self.loop)
        messages = messages.relu() if self.relu else messages
        return scatter(messages * data.edge_weight.unsqueeze(1), targets, dim_size=len(h))


class GINLayer(Layer):
    def __init__(self, ours):
        super().__init__()
        self.has_edges, learns = ours.edge is not None, torch.is_tensor(ours.eps)
        if self.has_edges:
            self.conv = pyg.GINEConv(nn.Identity(), train_eps=learns)
        else:
            self.conv = pyg.GINConv(nn.Identity(), train_eps=learns)
        self.conv.eps.data.fill_(ours.eps.item() if learns else 0)
        self.edge, self.first = linear(ours.edge), linear_from(ours.weight)
        self.rest = nn.Sequential(deepcopy(ours.norm), nn.ReLU(), linear(ours.output))

    def forward(self, h, data):
        if self.has_edges:
            return self.rest(self.first(self.conv(h, data.edge_index, self.edge(data.edge_attr))))
        return self.rest(self.conv(self.first(h), *edges(data)))


class MeanLayer(Layer):
    """``SAGEConv`` averages its input. Wide or sparse features are better projected first."""

    def __init__(self, ours):
        super().__init__()
        self.own, self.neighbours = linear(ours.own), linear(ours.neighbours)
        self.conv = pyg.SimpleConv("mean")

    def forward(self, h, data):
        return self.own(h) + self.conv(self.neighbours(h), *edges(data))


class ChebLayer(Layer):
    takes_sparse = False

    def __init__(self, ours):
        super().__init__()
        self.conv = pyg.ChebConv(*ours.weights[0].shape, len(ours.weights))
        for theirs, weight in zip(self.conv.lins, ours.weights, strict=True):
            give(theirs, weight)
        self.conv.bias = own(ours.bias)

    def forward(self, h, data):
        return self.conv(h, data.edge_index, lambda_max=2.0)


class MoNetLayer(Layer):
    form = staticmethod(with_loops)

    def __init__(self, ours):
        super().__init__()
        kernels, _, dimensions = ours.means.shape
        self.conv = pyg.GMMConv(*ours.weights[0].shape, dimensions, kernels, root_weight=False)
        self.conv.root = None  # GMMConv reads this even when it was told to have none.
        self.conv.g, self.conv.bias = own(torch.cat([*ours.weights], dim=1)), own(ours.bias)
        self.conv.mu = own(ours.means.squeeze(1))
        self.conv.sigma = own(1 / ours.inverse_scales.squeeze(1))
        self.transform = deepcopy(ours.transform)

    def forward(self, h, data):
        if "pseudo" not in data:
            data.pseudo = degree(data.edge_index[1]).rsqrt()[data.edge_index.flip(0).T]
        return self.conv(h, data.edge_index, self.transform(data.pseudo))


class GatedLayer(pyg.MessagePassing):
    """As in GraphGPS, since ``ResGatedGraphConv`` keeps no state on the edges."""

    form = staticmethod(as_given)

    def __init__(self, ours):
        super().__init__()
        for name in ("own", "as_target", "as_source", "edge"):
            setattr(self, name, linear(getattr(ours, name)))
        self.value = linear(ours.message)

    def forward(self, h, states, data):
        ends = {"target": self.as_target(h), "source": self.as_source(h)}
        scores = self.edge(states) + self.edge_updater(data.edge_index, **ends)
        gates = scores.sigmoid()
        sums = self.propagate(data.edge_index, x=self.value(h), gates=gates)
        totals = scatter(gates, data.edge_index[1], dim_size=len(h))
        return self.own(h) + sums / (totals + 1e-6), scores

    def edge_update(self, target_i, source_j):
        return target_i + source_j

    def message(self, x_j, gates):
        return gates * x_j


class _WithEdgeValues:
    """PyG's GAT layers read edge features only for their scores."""

    terms = None

    def message(self, x_j, alpha):
        return alpha.unsqueeze(-1) * (x_j if self.terms is None else x_j + self.terms)


class EdgeGATConv(_WithEdgeValues, pyg.GATConv):
    pass


class EdgeGATv2Conv(_WithEdgeValues, pyg.GATv2Conv):
    pass


class Attention(Layer):
    """It gives ``[N, heads * channels]``."""

    form = staticmethod(with_loops)

    def __init__(self, ours, kind, inputs, heads, channels, **options):
        super().__init__()
        self.terms, self.shape = dict(ours.edges.weights.items()), (heads, channels)
        edge_dim = next((len(each) for each in self.terms.values()), None)
        options |= {"edge_dim": edge_dim, "dropout": ours.dropout, "bias": False}
        self.conv = kind(inputs, channels, heads, **options)
        values = self.terms.get("edge_values")
        self.values = None if values is None else linear_from(values)

    def forward(self, h, data):
        if self.values is not None:
            self.conv.terms = self.values(data.edge_attr).unflatten(1, self.shape)
        return self.conv(h, data.edge_index, data.edge_attr)


class GATLayer(Attention):
    def __init__(self, ours):
        weight = ours.content.weight if hasattr(ours, "content") else ours.weight
        _, heads, channels = ours.vectors.shape
        super().__init__(ours, EdgeGATConv, len(weight), heads, channels, add_self_loops=False)
        give(self.conv.lin, weight)
        self.conv.att_src, self.conv.att_dst = map(own, ours.vectors.split(1))
        if self.terms:
            give(self.conv.lin_edge, self.terms["edge_scores"].repeat_interleave(channels, 1))
            self.conv.att_edge.data.fill_(1 / channels)


CNNAttention = GATLayer


class GATv2Attention(Attention):
    def __init__(self, ours):
        shape = len(ours.source), *ours.vector.shape
        super().__init__(ours, EdgeGATv2Conv, *shape, add_self_loops=False)
        give(self.conv.lin_l, ours.source)
        give(self.conv.lin_r, ours.target)
        self.conv.att = own(ours.vector.unsqueeze(0))
        if self.terms:
            give(self.conv.lin_edge, self.terms["edge_keys"])


class DotProductAttention(Attention):
    def __init__(self, ours):
        shape = len(ours.query), ours.heads, ours.query.size(1) // ours.heads
        super().__init__(ours, pyg.TransformerConv, *shape, root_weight=False)
        for name in ("query", "key", "value"):
            give(getattr(self.conv, f"lin_{name}"), getattr(ours, name))
        if self.terms:
            give(self.conv.lin_edge, self.terms["edge_keys"])


class Update(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.norm, self.dropout, self.residual = deepcopy(ours.norm), ours.dropout, ours.residual

    def forward(self, out, before):
        out = F.dropout(self.norm(out).relu(), self.dropout, self.training)
        return before + out if self.residual else out


def counterpart(ours):
    return globals()[type(ours).__name__](ours)


def counterparts(layers):
    return nn.ModuleList(map(counterpart, layers))
