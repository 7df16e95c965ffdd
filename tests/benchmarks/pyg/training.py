"""An epoch of each task as a careful user writes it in stock PyG, from a copy of our network.

The peer gets every cheap advantage. Features are encoded once, and are sparse where ours are on one
graph. Self-loops and normalisation are added once, validation batches are collated once, Adam is
fused, and negatives come from a ``randint`` that does not check adjacency.
"""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_add_pool

from tests.benchmarks.pyg.bodies import DirGNN, body_like
from tests.benchmarks.pyg.layers import perceptron


class Peer(nn.Module):
    def __init__(self, trainer):
        super().__init__()
        self.ours, self.device = trainer, trainer.graph.device
        self.body, self.target = body_like(trainer.network.body), trainer.network.target
        self.head = perceptron(getattr(trainer.network.head, "layers", []))
        self.to(self.device).prepare()
        rates = {"lr": trainer.config.lr, "weight_decay": trainer.config.weight_decay}
        self.optimizer = torch.optim.Adam(self.parameters(), fused=True, **rates)

    def features_of(self, graph):
        is_sparse = self.body.takes_sparse and not (graph.is_set or torch.is_tensor(graph.features))
        return graph.x.to_sparse_csr() if is_sparse else graph.x

    def data_of(self, graph):
        graph = graph.directed() if isinstance(self.body, DirGNN) else graph
        edge_attr = graph.edge_attr if graph.num_edge_features else None
        return self.body.form(Data(self.features_of(graph), graph.edge_index, edge_attr))

    def epoch(self):
        """A step for each batch, plus validation; returns the validation loss and score."""
        self.train()
        for outputs, targets in self.steps():
            self.optimizer.zero_grad()
            (self.target.loss(self.target(outputs), targets) + self.body.auxiliary_loss).backward()
            if self.ours.config.clip_norm:
                nn.utils.clip_grad_norm_(self.parameters(), self.ours.config.clip_norm)
            self.optimizer.step()
        predictions, targets = self.validation_predictions(), self.ours.val[0].targets
        score = self.ours.task.data.metric.score(predictions, targets)
        return self.target.loss(predictions, targets).item(), score.item()

    @torch.no_grad()
    def validation_predictions(self):
        rows = self.target(self.eval().validation_outputs())
        return self.target.arranged(rows, self.ours.val[0].targets)


class NodePeer(Peer):
    """For unseen nodes too."""

    def prepare(self):
        [val], self.data = self.ours.val, self.data_of(self.ours.graph)
        self.val = self.data if val.graph is self.ours.graph else self.data_of(val.graph)

    def steps(self):
        yield self.body(self.data)[self.ours.train.queries], self.ours.train.targets

    def validation_outputs(self):
        return self.body(self.val)[self.ours.val[0].queries]


class LinkPeer(Peer):
    def prepare(self):
        graph = self.ours.train.messages
        self.val, self.edges = self.data_of(graph), graph.edge_index
        self.edges = self.edges[:, self.edges[0] < self.edges[1]]
        self.count = round(self.ours.sections["task"].hidden_edges * self.edges.size(1))

    def scores(self, data, pairs):
        h = self.body(data)
        scores = self.head(h.index_select(0, pairs[0]) * h.index_select(0, pairs[1]))
        return nn.functional.pad(scores, (1, 0))

    def steps(self):
        shuffled = self.edges[:, torch.randperm(self.edges.size(1), device=self.device)]
        hidden, shown = shuffled[:, : self.count], shuffled[:, self.count :]
        data = self.body.form(Data(self.val.x, torch.cat([shown, shown.flip(0)], dim=1)))
        pairs = torch.cat([hidden, torch.randint_like(hidden, data.num_nodes)], dim=1)
        is_edge = torch.arange(2 * self.count, device=self.device) < self.count
        yield self.scores(data, pairs), is_edge.long()

    def validation_outputs(self):
        return self.scores(self.val, self.ours.val[0].queries)


class GraphPeer(Peer):
    def prepare(self):
        train, val = map(self._graphs, (self.ours.train, *self.ours.val))
        self.loader = DataLoader(train, self.ours.config.batch_size, shuffle=True)
        self.val = [each.to(self.device) for each in DataLoader(val, self.ours.config.batch_size)]
        self.scale = self.ours.network.head.scale

    def _graphs(self, batch):
        whole, numbers = batch.graph.to("cpu"), torch.arange(batch.graph.num_graphs).split(1)
        graphs = [self.data_of(whole.select_graphs(number)) for number in numbers]
        for graph, y in zip(graphs, batch.targets.cpu().split(1), strict=True):
            graph.y = y
        return graphs

    def forward(self, batch):
        h = self.body(batch)
        if self.body.pools:
            return self.head(h)
        return self.head(self.scale * global_add_pool(h, batch.batch, len(batch)))

    def steps(self):
        for batch in self.loader:
            yield self(batch := batch.to(self.device)), batch.y

    def validation_outputs(self):
        return torch.cat([*map(self, self.val)])


def peer_of(trainer):
    return {"nodes": NodePeer, "pairs": LinkPeer, "graphs": GraphPeer}[trainer.task.queries](
        trainer
    )
