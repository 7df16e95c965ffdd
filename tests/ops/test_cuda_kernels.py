import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from gatpos_bench import ops
from gatpos_bench.checks.pretend_card import PretendCard
from gatpos_bench.ops.catalog import ALL_OPS
from gatpos_bench.ops.dispatch import Op
from tests.ops import triton_without_gpu
from tests.training.test_pretend_card import CARD, short

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


def printed_by(mode, **environment):
    command = [sys.executable, triton_without_gpu.__file__, mode]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split())


@pytest.mark.slow
def test_kernels_match_their_references_in_the_interpreter():
    assert printed_by("interpret") == {op.name for op in ALL_OPS}


@pytest.mark.slow
def test_every_kernel_compiles_for_sm_90(tmp_path):
    launched = {
        f"gatpos_bench.ops.cuda.{path.stem}.{name}"
        for path in Path(ops.__file__).with_name("cuda").glob("*.py")
        for name in re.findall(r"launch\(\s*(_\w+)", path.read_text())
    }
    assert printed_by("compile", TRITON_CACHE_DIR=str(tmp_path)) == launched != set()


@pytest.mark.gpu
def test_kernels_match_their_references_and_repeat_exactly_on_a_gpu():
    for op, kernels, arguments in triton_without_gpu.cases(torch.device("cuda", 0)):
        op.compare(kernels, arguments)
        assert torch.equal(op.fused(kernels, *arguments), op.fused(kernels, *arguments))


@pytest.mark.parametrize("dataset", ["toy-links", "toy-graphs"])
@pytest.mark.parametrize("model", ["gcn", "gin+rwse", "gated-gcn", "cnn+none", "gatv2+none"])
def test_the_launches_of_a_step_on_a_new_graph_never_wait(model, dataset, monkeypatch):
    """The kernels themselves are left out, so only the code around them runs."""
    from triton.runtime import JITFunction

    monkeypatch.setattr(JITFunction, "__getitem__", lambda *_: lambda *_, **__: None)
    monkeypatch.setattr(Op, "compare", lambda *_: None)
    for op in ALL_OPS:
        monkeypatch.setattr(op, "_checked", dict(op._checked))
    experiment = replace(short(model, dataset), device=CARD)
    with PretendCard() as card, ops.use_backend("auto") as backend, experiment.seeded():
        trainer = experiment.build()
        task, train = trainer.task, trainer.train
        for draw in [*task.draws(train, trainer.sections, trainer.config.batch_size)][:1] * 2:
            card.waits.clear()
            trainer.take(task.with_fixed_shapes(draw, train))
    assert not backend.fallbacks
    assert not card.waits
