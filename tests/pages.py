"""Runs the code of a page of the docs, block by block, in an empty folder."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from gatpos_bench.checks import CheckSkipped, checks_for
from tests.commands import without_workers

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def follow(cli, pip_install, monkeypatch):
    """Follow a page, in ``docs`` or at a full path, as a reader would, and return its classes."""
    without_workers(monkeypatch)

    def follow(page, edit=str):
        module = ModuleType("page")
        monkeypatch.setitem(sys.modules, "page", module)
        text = edit((DOCS / page).read_text(encoding="utf-8"))
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)
        assert blocks, "the page has no code"
        for language, code in blocks:
            if named := re.match(r"[#%] (\S+\.\w+)\n", code):
                Path(named[1]).parent.mkdir(exist_ok=True)
                Path(named[1]).write_text(code)
            elif language == "python":
                exec(compile(code, str(page), "exec"), vars(module))
            elif language == "sh":
                for line in code.splitlines():
                    run(line)
            else:
                assert language in ("console", "text"), "a file must begin with its name"
        return [x for x in vars(module).values() if isinstance(x, type) and x.__module__ == "page"]

    def run(line):
        if line.startswith("pip "):
            return pip_install(line.removeprefix("pip install -e "))
        result = cli(line.removeprefix("gatpos-bench "))
        assert result.exit_code == 0, result.output
        return None

    yield follow
    # Several pages write a package of this name.
    sys.modules.pop("gatpos_plugin_halo", None)


def skipped_checks(component):
    """Run its checks, of which none may fail, and name those that were skipped."""
    skipped = set()
    for check in checks_for(component):
        try:
            check()
        except CheckSkipped:
            skipped.add(check.name)
    return skipped
