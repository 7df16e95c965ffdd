"""The checks that hold a component to its ``Tags``. They ask the probes that a run asks."""

from __future__ import annotations

from dataclasses import replace

from torch.nn.parameter import is_lazy

from gatpos_bench.checks.check import CheckFailed, CheckSkipped
from gatpos_bench.checks.subject import ComponentUnderTest, pretend_card
from gatpos_bench.components.modules import NO_POSITIONS
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import Kind, installed
from gatpos_bench.tasks.graphs import WholeGraphs
from gatpos_bench.tasks.nodes import NodeClassification
from gatpos_bench.tasks.task import Draw, Task
from gatpos_bench.training.capture import Epochs
from gatpos_bench.training.models.state import is_close
from gatpos_bench.training.probes.batches import depends_on_node_order
from gatpos_bench.training.probes.fitness import reason_it_cannot
from gatpos_bench.training.probes.parts import copy_weights
from gatpos_bench.training.probes.probe import ORDINARY, Traits
from gatpos_bench.training.probes.reach import hops_read
from gatpos_bench.training.rehearsal import reason_against_steps, reason_against_validation
from gatpos_bench.training.settings.resolved import Settings


def other_tasks(subject: ComponentUnderTest) -> None:
    """It trains on every task that has one graph, such as link prediction."""
    tasks = [
        task for task in subject.tasks[1:] if not task.has_new_graphs and task is not WholeGraphs
    ]
    if not tasks:
        raise CheckSkipped("it has one task")
    for task in tasks:
        _probe(subject, task)


def new_graphs(subject: ComponentUnderTest) -> None:
    """Built again on a second graph, and on that with its nodes relabelled, it agrees."""
    tasks = [task for task in subject.tasks if task.has_new_graphs]
    if not tasks:
        raise CheckSkipped("none of its tasks has a second graph")
    subject.experiment(settings=subject.settings(tasks[0]))  # It may decline the sample.
    _probe(
        subject, tasks[0], "says `equivariant = True`" if subject.plugin.tags.equivariant else ""
    )


def batches_of_graphs(subject: ComponentUnderTest) -> None:
    """A graph's prediction depends neither on its batch nor, if so claimed, on its numbering."""
    if WholeGraphs not in subject.tasks:
        raise CheckSkipped("it does not predict for whole graphs")
    claim = "is made for whole graphs" if subject.tasks == [WholeGraphs] else ""
    _probe(subject, WholeGraphs, claim)
    if subject.plugin.tags.equivariant:
        experiment = subject.experiment(settings=subject.settings(WholeGraphs))
        with experiment.seeded():
            if depends_on_node_order(experiment.build()):
                raise CheckFailed(
                    "It says `equivariant = True`, but a graph's prediction changes with the order "
                    "of its nodes."
                )


def subgraphs(subject: ComponentUnderTest) -> None:
    """A part of the graph gives it the predictions that the whole does."""
    if not subject.plugin.tags.takes_subgraphs:
        raise CheckSkipped("it does not say `takes_subgraphs = True`")
    if subject.tasks == [WholeGraphs]:
        raise CheckSkipped("whole graphs are never sampled")
    if isinstance(reason := hops_read(subject.experiment().settings, ORDINARY), str):
        cause = reason.partition(": ")[2]
        raise CheckFailed(f"It says `takes_subgraphs = True`, but {cause.rstrip('.')}.")


def controls(subject: ComponentUnderTest) -> None:
    """Its control exists, and under ``none`` it computes what the layer that it names does."""
    tags, registry = subject.plugin.tags, installed()
    if tags.control_embedder:
        registry.get(tags.control_embedder, Kind.EMBEDDER)
    if tags.without_positions not in registry.names(Kind.ATTENTION):
        raise CheckSkipped("its `without_positions` names no installed layer")
    settings = subject.settings(embedder=registry.get(NO_POSITIONS, Kind.EMBEDDER))
    other = Model.named(f"{tags.without_positions}+{NO_POSITIONS}", registry)
    experiment = subject.experiment(settings=settings)
    with experiment.seeded():
        own = experiment.build()
        named = replace(experiment, settings=Settings.resolve(other, settings.flat())).build()
        named.train_epoch()
        own.predict(own.train)  # Lazy weights get their shapes.
        copied = copy_weights(named.network, own.network)
        weights = named.network.named_parameters()
        if any(name not in copied and not is_lazy(w) and w.numel() for name, w in weights):
            raise CheckSkipped(f"its weights have other names or shapes than those of {other.name}")
        if not is_close(named.predict(named.train), own.predict(own.train)):
            raise CheckFailed(
                f"It says `without_positions = {tags.without_positions!r}`, but with the same "
                f"weights it predicts otherwise than {other.name}, which would be its control."
            )


def capturable(subject: ComponentUnderTest) -> None:
    """On a pretend card, its steps on one unchanging graph pass the rehearsal for a capture."""
    if not subject.plugin.tags.capturable:
        raise CheckSkipped("it does not say `capturable = True`")
    if subject.settings().task is not NodeClassification:
        raise CheckSkipped("a model that answers by itself is never captured")
    experiment = subject.experiment(device="cuda:0")
    with pretend_card(), experiment.seeded():
        trainer = experiment.build()
        trainer.train_epoch()
        draw, stopping = Draw(lambda: [trainer.train]), Epochs(trainer).stopping
        reason = reason_against_steps(trainer, draw, draw)
        reason = reason or reason_against_validation(trainer, stopping)
    if reason:
        raise CheckFailed(
            f"It says `capturable = True`, but {reason}. Avoid that, or remove the flag."
        )


DECLARATION_CHECKS = (other_tasks, new_graphs, batches_of_graphs, subgraphs, controls, capturable)


def _probe(subject: ComponentUnderTest, task: type[Task], claim: str = "") -> None:
    """Skip the check if a run would skip the component, or fail it if that belies ``claim``."""
    settings = subject.settings(task)
    reason = reason_it_cannot(settings, Traits(has_edge_features=True))
    if reason and "declines this graph" in reason:
        reason = reason_it_cannot(settings, ORDINARY)
    if reason and claim:
        raise CheckFailed(f"It {claim}, but {reason}.")
    if reason:
        raise CheckSkipped(f"a run on {task.title.lower()} skips it, since {reason}")
