"""The checks of an embedder, an attention layer or a baseline. Each is named for what it asks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from gatpos_bench.checks.check import CheckFailed, CheckSkipped
from gatpos_bench.checks.declarations import DECLARATION_CHECKS
from gatpos_bench.checks.subject import ComponentUnderTest, pretend_card
from gatpos_bench.components import Graph
from gatpos_bench.components.modules import NO_POSITIONS
from gatpos_bench.components.pairs import all_pairs, edges_and_loops, rows_for_pairs
from gatpos_bench.data.sample import NUM_NODES, sample_graph, with_edge_features
from gatpos_bench.errors import plugin_frame
from gatpos_bench.registry.plugins import Kind, installed
from gatpos_bench.training.divergence import first_stage_not_finite
from gatpos_bench.training.experiment import Experiment
from gatpos_bench.training.models.state import is_close
from gatpos_bench.training.saving import restore, weights_of
from gatpos_bench.training.trainer import Trainer

_SHAPES = {
    Kind.EMBEDDER: (
        "Set self.out_channels in __init__, and return [N, out_channels] in float32. For pairs, "
        "set self.pair_channels, and return [n, pair_channels]."
    ),
    Kind.ATTENTION: "Return [N, context.heads, context.out_channels] in float32.",
    Kind.BASELINE: "Return [N, context.num_classes], or an answer for each query.",
}
_GUARD_DIVISIONS = "Guard each division by a degree, and each mean or softmax over no edges."
_GUARD_POLES = "Keep log, sqrt, norms and divisions away from 0."
_NOT_FINITE = "not finite"


def shapes(subject: ComponentUnderTest) -> None:
    """Outputs have their shapes, and a loss is one number."""
    experiment = subject.experiment()
    try:
        with experiment.seeded():
            trainer = experiment.build()
            _logits(trainer)
            terms = _loss_terms(trainer)
    except Exception as error:
        # What the harness raises concerns the output. What the plugin raises may be anything.
        advice = "" if plugin_frame(error) else _SHAPES[subject.plugin.kind]
        raise CheckFailed.raised(error, advice) from error
    if any(term.dim() for term in terms):
        raise CheckFailed("loss() gives more than one number. Reduce it, with .mean() or .sum().")


def gradients(subject: ComponentUnderTest) -> None:
    """They are finite, and reach every parameter but those in ``unused_weights``."""
    experiment = subject.experiment()
    with experiment.seeded():
        trainer = experiment.build()
        # A model that samples its layers may leave some out of any one step.
        for _ in range(3):
            if (loss := torch.stack(_loss_terms(trainer)).sum()).requires_grad:
                loss.backward()
    if not loss.isfinite():
        _trains(experiment, _GUARD_POLES)
    network, waived = trainer.network, subject.plugin.tags.unused_weights
    trained = {id(p) for group in network.param_groups() for p in group["params"]}
    parameters = {
        name: p
        for name, p in network.named_parameters()
        if p.requires_grad and (is_lazy(p) or p.numel())
    }
    if spoilt := [
        name
        for name, p in parameters.items()
        if p.grad is not None and not p.grad.to_dense().isfinite().all()
    ]:
        message = f"The gradient of {', '.join(spoilt)} is not finite. {_GUARD_POLES}"
        raise CheckFailed.because_of(_NOT_FINITE, message)
    faults = {
        "No gradient reaches {}. Use it in forward() or loss() without .detach(), remove it, or "
        "name it in the class's `unused_weights`.": [
            name
            for name, p in parameters.items()
            if p.grad is None and not any(fnmatchcase(f".{name}", f"*.{each}") for each in waived)
        ],
        "The optimiser is not given {}. Add it to param_groups().": [
            name for name, p in parameters.items() if id(p) not in trained
        ],
    }
    for message, names in faults.items():
        if names:
            raise CheckFailed(message.format(", ".join(names)))


def same_seed_same_result(subject: ComponentUnderTest) -> None:
    """Two runs from one seed agree."""
    first, second = (subject.experiment().run() for _ in range(2))
    if not _same(first.history, second.history):
        raise CheckFailed(
            "Two runs from one seed differ. Draw from torch's, NumPy's or Python's global "
            "generator, which the harness seeds, and keep no state in a class or a module."
        )


def no_randomness_in_evaluation(subject: ComponentUnderTest) -> None:
    """Two evaluations agree."""
    trainer = subject.experiment().run().trainer
    if not _same(_logits(trainer), _logits(trainer)):
        raise CheckFailed(
            "Two evaluations differ. Pass training=self.training to dropout, and sample only "
            "when self.training is true."
        )


def graph_is_unchanged(subject: ComponentUnderTest) -> None:
    """No tensor of the graph is written to."""
    with _graph_watched(subject.experiment()) as experiment:
        experiment.run()


def sparse_features(subject: ComponentUnderTest) -> None:
    """Training stays finite on sparse features."""
    advice = "graph.features may be a SparseMatrix, with rows of zeros. Use ops.Linear, or graph.x."
    with _graph_watched(subject.experiment(sample_graph(sparse=True))) as experiment:
        _trains(experiment, advice)


def isolated_nodes(subject: ComponentUnderTest) -> None:
    """Training stays finite if some nodes have no edge."""
    _trains(subject.experiment(sample_graph(isolated=6)), _GUARD_DIVISIONS)


def edgeless_graph(subject: ComponentUnderTest) -> None:
    """Training stays finite on a graph without edges."""
    advice = f"{_GUARD_DIVISIONS} Or decline such a graph in declines_graph()."
    _trains(subject.experiment(sample_graph(isolated=NUM_NODES)), advice)


def edge_features(subject: ComponentUnderTest) -> None:
    """Training stays finite on a graph with edge features."""
    advice = "graph.edge_features(self_loops=...) has a row for each entry of that adjacency."
    with _graph_watched(subject.experiment(with_edge_features(sample_graph()))) as experiment:
        _trains(experiment, advice)


def pair_positions(subject: ComponentUnderTest) -> None:
    """A pair's position does not depend on which others are asked for, or on how it is asked."""
    if not subject.plugin.tags.gives_pair_positions:
        raise CheckSkipped("it is for embedders of pairs")
    experiment = subject.experiment()
    with experiment.seeded(), torch.no_grad():
        stages, graph = experiment.build().network.eval().positions, experiment.graph
        assert stages is not None
        embedder, pairs = stages.embedder, all_pairs(graph)
        if not embedder.pair_channels:
            raise CheckFailed("It has pair_positions(), so set self.pair_channels in __init__.")
        table, few = embedder.pair_positions(graph, pairs), pairs[:, 3::17].flip(1)
        answers = {
            "a few pairs": (few, embedder.pair_positions(graph, few)),
            "the edges": (edges_and_loops(graph), embedder.edge_positions(graph)),
        }
    for name, (asked, rows) in answers.items():
        expected = rows_for_pairs(table, graph, asked)
        if rows.shape != expected.shape or not is_close(expected, rows):
            raise CheckFailed(
                f"The positions of {name} differ from their rows among those of all pairs. Compute "
                "each from the graph and that pair alone."
            )


def no_positions(subject: ComponentUnderTest) -> None:
    """An attention layer is also its own control."""
    if subject.plugin.kind is not Kind.ATTENTION:
        raise CheckSkipped("it is for attention layers")
    settings = subject.settings(embedder=installed().get(NO_POSITIONS, Kind.EMBEDDER))
    if reason := settings.model.reason_to_skip():
        raise CheckSkipped(f"without positions, {reason}")
    advice = "Under the embedder `none`, positions is [N, 0]. Allow that, or decline the partner."
    _trains(subject.experiment(settings=settings), advice)


def config_survives_saving(subject: ComponentUnderTest) -> None:
    """The settings are the same after saving and loading."""
    advice = (
        "Give each setting a JSON type (number, text, boolean, tuple) and a default of that type."
    )
    config, settings = subject.plugin.target.Config, subject.settings()
    with _advice(advice):
        stored = json.loads(json.dumps(settings.flat()))
        pairs = [
            (config(), config(**json.loads(config().model_dump_json()))),
            (
                settings.sections[subject.plugin.name],
                settings.with_values(stored).sections[subject.plugin.name],
            ),
        ]
    for saved, loaded in pairs:
        for name, value in saved:
            if (back := getattr(loaded, name)) != value:
                raise CheckFailed(f"{name}={value!r} comes back as {back!r}. {advice}")


def weights_survive_saving(subject: ComponentUnderTest) -> None:
    """The predictions are the same after saving and loading."""
    advice = "Keep all that training changes in parameters, buffers or get_extra_state()."
    experiment = subject.experiment()
    trained = experiment.run().trainer
    with _advice(advice):
        loaded = restore(experiment, weights_of(trained.network))
    with experiment.seeded():
        expected = _logits(trained)
    with experiment.seeded():
        if not _same(expected, _logits(loaded)):
            raise CheckFailed(f"A saved and loaded model predicts otherwise. {advice}")


def cuda_agrees_with_cpu(subject: ComponentUnderTest) -> None:
    """The same weights give the same logits on a GPU, or without one on a pretend card."""
    with nullcontext() if torch.cuda.is_available() else pretend_card():
        agrees_with_cpu(subject, "cuda:0")


def agrees_with_cpu(subject: ComponentUnderTest, device: str) -> None:
    advice = "Keep tensors in parameters or buffers, and make new ones with device=graph.device."
    try:
        graph_is_unchanged(subject)
        on_cpu = subject.experiment().run().trainer
        again = restore(subject.experiment(), weights_of(on_cpu.network))
        is_sound = _same(_logits(on_cpu), _logits(again)) and _logits(on_cpu).isfinite().all()
    except CheckSkipped:
        raise
    except Exception:
        is_sound = False
    if not is_sound:
        raise CheckSkipped("it has a fault on the CPU too, which another check reports")
    with _advice(advice):
        moved = restore(subject.experiment(device=device), weights_of(on_cpu.network))
        expected, actual = _logits(on_cpu), _logits(moved).cpu()
    if not torch.allclose(expected, actual, rtol=1e-3, atol=1e-3):
        gap = float((expected - actual).abs().max())
        raise CheckFailed(f"The same weights give logits up to {gap:.2g} apart. {advice}")
    _trains(subject.experiment(device=device), advice)


MODEL_CHECKS = (
    shapes,
    gradients,
    same_seed_same_result,
    no_randomness_in_evaluation,
    graph_is_unchanged,
    sparse_features,
    isolated_nodes,
    edgeless_graph,
    edge_features,
    pair_positions,
    no_positions,
    *DECLARATION_CHECKS,
    config_survives_saving,
    weights_survive_saving,
    cuda_agrees_with_cpu,
)


@contextmanager
def _advice(advice: str) -> Iterator[None]:
    try:
        yield
    except CheckSkipped:
        raise
    except Exception as error:
        raise CheckFailed.raised(error, advice) from error


@contextmanager
def _graph_watched(experiment: Experiment) -> Iterator[Experiment]:
    graph = experiment.context.graph
    # Copies also show the writes that torch does not count, such as those through NumPy.
    before = [tensor.clone() for tensor in _tensors(graph)]
    yield experiment
    if graph.is_modified() or not all(map(torch.equal, before, _tensors(graph))):
        raise CheckFailed(
            "A tensor of the graph was changed in place, and every later epoch reads it. Write "
            "x = x + 1 for x += 1, or .clone() it first."
        )


def _trains(experiment: Experiment, advice: str) -> None:
    with _advice(advice):
        result = experiment.run()
    if not result.scores:
        stage = first_stage_not_finite(experiment, result) or "the loss or the logits"
        raise CheckFailed.because_of(
            _NOT_FINITE, f"There is a NaN or infinity in {stage}. {advice}"
        )


def _logits(trainer: Trainer) -> Tensor:
    return torch.cat([trainer.predict(batch) for batch in (trainer.train, *trainer.val)])


def _loss_terms(trainer: Trainer) -> list[Tensor]:
    trainer.network.train()
    return trainer.losses(trainer.train)


def _same(first: Tensor, second: Tensor) -> bool:
    """Up to the rounding that threads cause when they add in another order."""
    return first.shape == second.shape and torch.allclose(first, second, 1e-5, 1e-6, equal_nan=True)


def _tensors(graph: Graph) -> list[Tensor]:
    return [graph.edge_index, graph.x, graph.features.to_dense(), graph.adjacency().values]
