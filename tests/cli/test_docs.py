"""Runs the code in the pages for users, block by block, in an empty folder."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

from gatpos_bench.cli import app
from gatpos_bench.components import Component, Dataset
from tests.pages import DOCS, skipped_checks
from tests.report.test_exports import program

# Most examples make none of the claims that these test.
OPTIONAL = {"no_positions", "pair_positions", "subgraphs", "controls", "capturable"}
SKIPPED_CHECKS = {
    "Diffused": {"new_graphs", "batches_of_graphs"},
    "PreferentialAttachment": {"edgeless_graph", "other_tasks", "new_graphs", "batches_of_graphs"},
    "TrianglePooling": {"other_tasks", "new_graphs"},
}


def test_plugins(follow):
    components = [c for c in follow("guides/plugins.md") if issubclass(c, Component | Dataset)]
    assert "| cnn+halo (quick)" in Path("leaderboards/quick/README.md").read_text()
    assert len(components) == 11
    for component in components:
        assert skipped_checks(component) - OPTIONAL == SKIPPED_CHECKS.get(component.__name__, set())


def test_your_data(follow):
    [products] = follow("guides/your-data.md")
    assert products().files()[0].url.endswith("/products.zip")
    predictions = Path("leaderboards/quick/private/papers/gcn.quick/split-0-seed-0/predictions.csv")
    assert re.search(r"^c1,,,(theory|systems),", predictions.read_text(), re.M)


def test_predictions(follow):
    follow("guides/predictions.md")
    assert re.search(r"^C300,(stayed|churned),", Path("scores.csv").read_text(), re.M)


def test_python_api(follow, capsys):
    follow("guides/python.md")
    assert len(list(Path("study/saved/karate").glob("*/*/weights.safetensors"))) == 20
    assert "prediction" in capsys.readouterr().out


@pytest.mark.slow
def test_tutorial(follow):
    follow("tutorial.md", lambda text: text.replace("epochs = 20", "epochs = 1"))
    table = Path("paper/results.tex").read_text()
    assert "Node classification" in table
    assert "Model & accuracy $\\uparrow$ & ROC AUC $\\uparrow$ & accuracy $\\uparrow$" in table
    assert len(re.findall(r"\d \$\\pm\$ \d", table)) == 9
    assert "tested against GCN" in table
    figures = {path.name for path in Path("paper").glob("*.p*")}
    assert figures == {"ablation.pdf", "curves.pdf", "degree.pdf", "validation.png"}
    command = [program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "main"]
    subprocess.run(command, cwd="paper", check=True, capture_output=True)
    assert "Overfull" not in Path("paper/main.log").read_text(errors="replace")


def shortened(text):
    def short(found):
        if re.search("--(repeat|stale)", found[0]):
            return found[0]
        splits = "" if "--splits" in found[0] or "--suite" in found[0] else " --splits 2"
        return f"{found[0]} --set train.epochs=4 --set train.min_epochs=0{splits}"

    text = text.replace("splits = 10", "splits = 2")
    return re.sub(r"^gatpos-bench (run|tune) .*", short, text, flags=re.M)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        *(f"guides/{name}.md" for name in ("running", "ranking", "paper", "tuning", "records")),
        *(f"guides/{name}.md" for name in ("long-runs", "large-graphs")),
        *(f"concepts/{name}.md" for name in ("models", "fairness", "datasets")),
    ],
)
def test_the_examples_of_the_other_pages_run(follow, page):
    """Following a page asserts that each of its commands exits with 0."""
    follow(page, shortened)
    assert list(Path().rglob("results/*.jsonl")) or page == "concepts/datasets.md"


def test_the_commands_that_need_real_data_or_a_cluster_parse():
    pages = [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]
    lines = re.findall(r"^\$ gatpos-bench ([^&#\n]*)", "".join(map(Path.read_text, pages)), re.M)
    assert len(lines) > 15
    for name, *arguments in map(shlex.split, lines):
        assert typer.main.get_command(app).commands[name].make_context(name, arguments).params


@pytest.mark.slow
def test_the_readmes_first_command_prints_a_verdict(inline):
    line = re.search(r"bin/gatpos-bench (run .*)", (DOCS.parent / "README.md").read_text())[1]
    gain = (
        r"gcn\+laplacian +gcn +toy-positional +\+[5-9]\d\.\d\d +\+\S+ to \+\S+ +better +\S+ times"
    )
    assert re.search(gain, inline(line).stdout)


def test_the_reference_follows_the_code():
    """If not, run docs/generate.py."""
    for name, text in runpy.run_path(DOCS / "generate.py")["pages"]().items():
        assert (DOCS / "reference" / name).read_text(encoding="utf-8") == text
