"""The commands on a real card."""

from pathlib import Path

import pandas as pd
import pytest

from gatpos_bench.results.store import read_records
from tests.training.test_pretend_card import TASKS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dataset", TASKS)
def test_a_model_from_a_card_predicts_alike_on_both_devices(cli, dataset):
    trials = f"--models gin+rwse --datasets {dataset} --splits 1 --seeds 1 --set train.epochs=20"
    assert cli(f"run {trials} --save --device cuda --jobs 1 --out out").exit_code == 0
    assert {record.backend for record in read_records(Path("out"))} == {"triton, CUDA graph"}
    [saved] = Path("out/saved").glob("*/gin+rwse*/split-0-seed-0")
    for device in ("cpu", "cuda"):
        assert cli(f"predict {saved} --device {device} --out {device}.csv").exit_code == 0
    # Sorted, since candidates whose scores tie may change places.
    on_cpu, on_card = (
        pd.read_csv(f"{device}.csv").select_dtypes("float").apply(sorted)
        for device in ("cpu", "cuda")
    )
    assert on_cpu.size
    pd.testing.assert_frame_equal(on_cpu, on_card, atol=1e-3)


def test_a_profile_names_the_card(cli):
    models = "--models gcn,cnn+sage --datasets toy-homophilous,toy-graphs"
    assert cli(f"profile {models} --device cuda --trace --out out").exit_code == 0
    assert "NVIDIA" in Path("out/timing.md").read_text()


def test_a_component_passes_its_checks(cli):
    assert cli("check rwse").exit_code == 0
