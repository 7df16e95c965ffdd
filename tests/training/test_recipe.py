"""The settings that deep models need."""

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from gatpos_bench.components import Embedder
from gatpos_bench.training.optimizer import Adam
from gatpos_bench.training.schedule import Schedule
from gatpos_bench.training.settings.sections import TrainConfig
from tests.support import CPU, experiment_of, registry_with
from tests.tasks.samples import LINKS, experiment_on

LOSSES = [5, 4, 4, 4.5, 4, 3, 3, 3, 3, 3, 3, 3]


def optimizer_of(module, **settings):
    config = TrainConfig(**{"lr": 1.0, "epochs": len(LOSSES), **settings})
    return Adam([module], [{"params": list(module.parameters())}], config, CPU), config


def rates(**settings):
    optimizer, config = optimizer_of(nn.Linear(1, 1), **settings)
    schedule, seen = Schedule(optimizer, config), []
    for loss in LOSSES:
        seen.append(optimizer.param_groups[0]["lr"])
        schedule.end_epoch(torch.tensor(loss))
    return seen


def torch_rates(build, *, takes_loss=False):
    optimizer, seen = torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=1.0), []
    scheduler = build(optimizer)
    for loss in LOSSES:
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*[loss] * takes_loss)
    return seen


def test_the_schedules_agree_with_torch():
    cosine = torch_rates(lambda each: lr_scheduler.CosineAnnealingLR(each, 9))
    assert rates(schedule="cosine", warmup_epochs=3) == pytest.approx(
        [0.25, 0.5, 0.75, *cosine[:9]]
    )
    plateau = torch_rates(
        lambda each: lr_scheduler.ReduceLROnPlateau(each, factor=0.5, patience=2), takes_loss=True
    )
    assert rates(schedule="plateau", plateau_patience=2) == plateau
    assert plateau[-1] == 0.25
    assert rates() == [1.0] * len(LOSSES)


def test_adamw_with_clipping_agrees_with_torch():
    ours, theirs = nn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizer, _ = optimizer_of(ours, lr=0.1, optimizer="adamw", weight_decay=0.2, clip_norm=0.5)
    peer = torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.2)
    for scale in (0.01, 100, 1):
        x = scale * torch.randn(4, 3)
        for module in (ours, theirs):
            module.zero_grad()
            module(x).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        optimizer.step()
        peer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    "values",
    [
        {"stack.norm": "batch"},
        {"stack.norm": "layer"},
        {"stack.feed_forward": 2},
        {"stack.virtual_node": True},
        {"train.feature_width": 8},
        {"train.position_width": 8},
        {"train.schedule": "cosine"},
    ],
)
def test_each_setting_takes_effect_and_trains_all_its_weights(values):
    bare = {"train.epochs": 2, "train.schedule": "constant", "stack.norm": "none"}
    plain, changed = (
        experiment_of("transformer+random", "toy-graphs", bare | each).run()
        for each in ({}, values)
    )
    assert not torch.equal(plain.history, changed.history)
    trainer = changed.trainer
    assert set(trainer.optimizer.state) == set(trainer.network.parameters())


def test_projected_positions_do_not_depend_on_their_scale():
    def scaled_by(factor):
        class Scaled(Embedder):
            out_channels = 4

            def forward(self, graph):
                return factor * (graph.x[:, :4] + 1)

        values = {"train.epochs": 3, "train.position_width": 4}
        registry = registry_with(scaled=Scaled)
        return experiment_of("gcn+scaled", values=values, registry=registry).run().history[:, 0]

    torch.testing.assert_close(scaled_by(10), scaled_by(1000), rtol=1e-3, atol=0)


class Ends(Embedder):
    out_channels, edge_channels = 0, 2

    def forward(self, graph):
        return torch.zeros(graph.num_nodes, 0)

    def edge_positions(self, graph):
        pattern = graph.adjacency(self_loops=True).pattern
        return torch.stack([pattern.rows, pattern.columns], dim=1).float()


def test_edge_positions_follow_their_edges_when_some_are_hidden():
    values = {"train.join": "plain"}
    trainer = experiment_on(LINKS, "gcn+ends", values, registry=registry_with(ends=Ends)).build()
    seen = []
    trainer.network.body.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    trainer.train_epoch()
    [graph] = seen
    assert trainer.graph.num_edges < graph.num_edges < trainer.train.messages.num_edges
    ends = Ends.edge_positions(None, graph)
    is_known = trainer.graph.adjacency(self_loops=True).to_dense()[*ends.long().T].unsqueeze(1)
    assert torch.equal(graph.edge_features(self_loops=True), ends * is_known)
