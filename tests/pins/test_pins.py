"""No edit changes a built-in model's results unnoticed. CONTRIBUTING.md says what to do."""

import pytest

from gatpos_bench.registry.code_versions import BUILT_IN_LEDGER, defining_modules
from gatpos_bench.registry.plugins import MODEL_PARTS
from gatpos_bench.results.ledger import Ledger
from gatpos_bench.support.code_hashes import module_version
from tests.pins.cases import BUILT_IN, CASES, read_pins

PINNED = read_pins()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_first_losses_have_not_moved(case):
    assert case.run() == case.expected(PINNED[str(case)])


def test_no_pin_is_left_without_its_case():
    assert set(PINNED) == set(map(str, CASES))


def test_every_edit_of_a_component_has_been_judged():
    """Otherwise users' records would go stale on an upgrade. Run `python -m tests.pins`."""
    parts = (plugin.target for plugin in BUILT_IN.plugins if plugin.kind in MODEL_PARTS)
    modules = {module for part in parts for module in defining_modules(part)}
    listed = {each.subject: each.new for each in Ledger.read(BUILT_IN_LEDGER)}
    assert {module: module_version(module) for module in modules} == listed
