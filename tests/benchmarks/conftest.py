"""Benchmarks print ratios to a peer in the same run, and assert nothing about time."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from statistics import geometric_mean, median
from time import perf_counter

import pytest
import torch
from tabulate import tabulate

from gatpos_bench.data.selection import dataset_named
from gatpos_bench.execution.machine import configure_process, hardware_name
from gatpos_bench.registry.models import Model
from gatpos_bench.registry.plugins import installed
from gatpos_bench.tasks.loading import load_dataset
from gatpos_bench.training.settings.presets import preset_values
from tests.support import experiment_of

# Figures by subject, then by case, then by contestant.
FIGURES = defaultdict(lambda: defaultdict(dict))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Both sides get one thread and the allocator settings of a worker."""
    configure_process()
    torch.set_flush_denormal(True)
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def preset_experiment(real_data, device):
    def build(model, name, settings=(), **where):
        dataset = _load(name, real_data)
        parts = Model.named(model, installed()), dataset.plugin, type(dataset.task), installed()
        values = preset_values(
            *parts, is_featureless=bool((dataset.data.x == dataset.data.x[0]).all())
        )
        experiment = experiment_of(model, dataset, dict(values) | dict(settings), **where)
        return replace(experiment, device=device)

    return build


@cache
def _load(name, data_dir):
    return load_dataset(dataset_named(name, None, installed()), data_dir)


@pytest.fixture
def note():
    """Enter a figure, of which less is better, for the tables at the end."""

    def enter(subject, case, contestant, figure):
        FIGURES[subject][case][contestant] = figure

    return enter


@pytest.fixture
def contest(benchmark, device, note):
    """Time ``run`` after warming it up, and note its median in milliseconds."""

    def time(subject, case, contestant, run, calls=1, rounds=None):
        def finished():
            run()
            if device.type == "cuda":
                torch.cuda.synchronize()

        subject = f"{subject} on {hardware_name(device)}, ms"
        benchmark.group = f"{subject}: {case}"
        rounds = rounds or (40 if contestant == "ours" or device.type == "cuda" else 9)
        benchmark.pedantic(finished, rounds=rounds, warmup_rounds=rounds // 3)
        note(subject, case, contestant, 1e3 * benchmark.stats["median"] / calls)

    return time


@pytest.fixture
def duel(benchmark, device, note):
    """As ``contest``, for contestants that take turns, so that a passing load slows all alike."""

    def time(subject, case, seconds=2.0, **contestants):
        times = defaultdict(list)

        def one_turn_each():
            for name, run in contestants.items():
                started = perf_counter()
                run()
                if device.type == "cuda":
                    torch.cuda.synchronize()
                times[name].append(perf_counter() - started)

        for _ in range(8 if device.type == "cuda" else 1):
            one_turn_each()
        one_turn = sum(each.pop() for each in times.values())
        times.clear()
        benchmark.group = subject = f"{subject} on {hardware_name(device)}, ms"
        benchmark.pedantic(one_turn_each, rounds=max(3, round(seconds / one_turn)))
        for name, each in times.items():
            note(subject, case, name, 1e3 * median(each))
            benchmark.extra_info[name] = median(each)

    return time


def pytest_terminal_summary(terminalreporter):
    for subject, cases in FIGURES.items():
        terminalreporter.section(subject)
        terminalreporter.line(_ratio_table(cases))


def _ratio_table(cases):
    """Each figure, with its ratio to the first contestant's."""
    rows, ratios = [], defaultdict(list)
    for case, figures in cases.items():
        (first, base), *others = figures.items()
        rows.append({"": case, first: f"{base:,.2f}"})
        for name, figure in others:
            ratios[name].append(figure / base)
            rows[-1][name] = f"{figure:,.2f} ({figure / base:.2f}x)"
    if len(rows) > 1:
        rows.append(
            {"": "geometric mean"} | {k: f"{geometric_mean(v):.2f}x" for k, v in ratios.items()}
        )
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True)
