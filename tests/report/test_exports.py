import os
import shutil
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import gatpos_bench
from gatpos_bench.cli import app
from gatpos_bench.errors import InputError
from gatpos_bench.report.formats import Format
from gatpos_bench.report.layout import read_layout
from gatpos_bench.report.pages import Report, write_pages
from gatpos_bench.report.plots.styles import PAGE_STYLE
from gatpos_bench.report.plots.times import ScoreTimePlot
from gatpos_bench.report.standings import Standings
from gatpos_bench.results.leaderboard import Leaderboard
from tests.records import contents
from tests.report.boards import Board, two_graphs

AWKWARD = r"[a]_b & 50% #1 {c} $\input{x}$ ~^ -- <script>alert(1)</script> é 图"


def report(out, *options):
    return CliRunner().invoke(app, ["report", "--out", str(out), *options], catch_exceptions=False)


def program(*names):
    """CI installs these, so there a missing one is a failure."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]}")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    board = two_graphs().add("leaky", AWKWARD, 9).add("leaky", "=1+1", 100, noise=0, splits=4)
    out = board.store(tmp_path_factory.mktemp("exported"))
    assert report(out, "--format=latex", "--format=csv", "--format=html").exit_code == 0
    return out


def test_plots_hold_their_figures_as_text(exported):
    def texts(name):
        return set(ElementTree.parse(exported / "plots" / f"{name}.svg").getroot().itertext())

    assert {"+7.0*", "+1.0", "table", "walk", "cnn"} <= texts("gains-leaky")
    assert {"cnn+table", "gcn"} <= texts("cost-leaky")
    assert {"leaky", "plain"} <= texts("gain-against-homophily-nodes")
    assert "(../plots/gains-leaky.svg)" in (exported / "datasets/leaky.md").read_text()


def drawn(picture, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k)))
    assert picture.svg
    return figures[0]


def test_a_score_is_plotted_with_its_spread(monkeypatch):
    board = Board().add("plain", "gcn", 80, noise=3).add("plain", "mlp", 80.1, noise=0)
    [axes] = drawn(ScoreTimePlot.of(Standings.of(board.results, "plain")), monkeypatch).axes
    bars = sorted(tuple(bar[:, 1]) for each in axes.collections for bar in each.get_segments())
    assert bars == [pytest.approx((76.54, 83.46)), pytest.approx((80.1, 80.1))]


def test_long_names_stay_inside_a_plot(monkeypatch):
    long = " ".join(["Very Long Name"] * 10)
    board = Board().add(long, "gcn", 80, hardware=long).add(long, "mlp", 70, hardware=long)
    figure = drawn(ScoreTimePlot.of(Standings.of(board.results, long)), monkeypatch)
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


@pytest.mark.parametrize("name", ["loans_$5k_to_$10k", r"a \$ b $\nonsense$ c", "bell\x07 $$ x"])
def test_any_name_is_plotted_as_it_is_written(name):
    board = Board().add(name, "gcn", 80, hardware=name).add(name, name, 70, hardware=name)
    svg = ScoreTimePlot.of(Standings.of(board.results, name)).svg
    texts, shown = [*ElementTree.fromstring(svg).itertext()], name.replace("\x07", "?")
    assert {shown, f"{shown}: score against time"} <= set(texts)
    assert any(text.startswith(f"Median seconds a trial, on {shown},") for text in texts)


def test_only_report_redraws_a_plot_that_is_whole_and_current(exported, tmp_path, monkeypatch):
    out = shutil.copytree(exported, tmp_path / "copy")
    before = contents(out)
    (out / "plots/cost-plain.svg").write_bytes(before["plots/cost-plain.svg"][:-20])
    assert "cost-plain.svg" in report(out, "--check").stderr
    shutil.copy(out / "plots/gains-plain.svg", out / "plots/gains-leaky.svg")
    monkeypatch.setitem(PAGE_STYLE, "font.size", 14)

    def redrawn():
        return {
            path.stem for path in out.glob("plots/*") if b"font-size: 14px" in path.read_bytes()
        }

    write_pages(out, Leaderboard.read(out))
    assert redrawn() == {"cost-plain", "gains-leaky"}
    assert b64encode(before["plots/cost-leaky.svg"]) in contents(out)["leaderboard.html"]
    assert report(out, "--check").exit_code == 0
    for redraw in (report, gatpos_bench.write_report):
        (out / "plots/cost-leaky.svg").write_bytes(before["plots/cost-leaky.svg"])
        redraw(out)
        assert len(redrawn()) == 7


def test_csv_has_a_line_for_each_cell(exported):
    frame = pd.read_csv(exported / "leaderboard.csv").set_index(["dataset", "model"])
    line = frame.loc["leaky", "cnn+table"]
    assert (line.test_mean, line.gain, line.low) == pytest.approx((0.67, 0.07, 0.04977), abs=1e-5)
    assert (line.verdict, line.is_best, line.seconds) == ("better", True, 20)
    assert frame.loc["leaky", "'=1+1"].caveats == "incomplete: 4 of 10"
    assert len(frame) == 10


def test_latex_compiles_and_keeps_names_as_text(exported, tmp_path):
    board = Board()
    for number in range(100):
        board.add(f"dataset-{number % 2 * (number % 13)}", f"cnn+embedder-{number}", 50)
    large = gatpos_bench.write_report(board.store(tmp_path / "large"), format="latex")
    for source in (large, exported / "leaderboard.tex"):
        command = [program("pdflatex"), "-halt-on-error", "-interaction=batchmode", source]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        log = (tmp_path / "leaderboard.log").read_text(errors="replace")
        assert "Float too large" not in log
    text = source.read_text(encoding="utf-8")
    assert r"cnn+table & 80.00 $\pm$ 1.15 & \textbf{67.00 $\pm$ 1.15} \\" in text
    assert r"\textbf{$-$5.00 [$-$7.02, $-$2.98]}" in text
    assert r"{[}a]\_b \& 50\% \#1 \{c\} \$\textbackslash{}input\{x\}\$" in text


@contextmanager
def laptop_browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        yield browser.new_page(offline=True, viewport={"width": 1280, "height": 720})


def test_html_sorts_and_filters_in_a_browser(exported):
    with laptop_browser() as page:
        mishaps = []
        for event in ("pageerror", "dialog", "requestfailed", "console"):
            page.on(event, lambda mishap: mishaps.append(mishap))
        page.goto((exported / "leaderboard.html").as_uri())
        table = page.locator("section:visible table").first

        def models():
            return table.locator("tbody tr:visible td:first-child").all_inner_texts()

        table.get_by_role("button", name="leaky").click()
        assert models() == [AWKWARD, "gcn", "cnn+none", "cnn+walk", "cnn+table", "=1+1"]
        for _ in range(2):
            table.get_by_role("button", name="plain").click()
        assert models()[:4] == ["gcn", "cnn+walk", "cnn+none", "cnn+table"]
        page.get_by_role("searchbox").fill("GCN, +walk")
        assert models() == ["gcn", "cnn+walk"]
        assert "majority class" in table.inner_text()
        page.get_by_role("navigation").get_by_role("link", name="leaky").click()
        assert models() == ["cnn+walk", "gcn"]
        widths = page.locator("img:visible").evaluate_all("all => all.map(i => i.naturalWidth)")
        assert [width > 0 for width in widths] == [True, True]
        page.locator("section:visible").get_by_role("link", name="Overview").click()
        assert page.locator("h1:visible").inner_text() == "Leaderboard"
        assert mishaps == []


def test_check_notices_new_records_but_not_a_new_look(exported, tmp_path, monkeypatch):
    out = shutil.copytree(exported, tmp_path / "copy")
    monkeypatch.setitem(PAGE_STYLE, "font.size", 14)
    assert report(out, "--check").exit_code == 0

    Board().add("leaky", "gcn", 50).store(out)
    complaint = "".join(report(out, "--check").stderr.split())
    for name in ("README.md", "leaderboard.tex", "leaderboard.csv", "leaderboard.html", "gains-"):
        assert name in complaint
    report(out)
    assert report(out, "--check").exit_code == 0
    assert not list(out.glob("plots/*"))
    assert "cnn+table & 80.00" in (exported / "leaderboard.tex").read_text(encoding="utf-8")
    assert "cnn+table" not in (out / "leaderboard.tex").read_text(encoding="utf-8")


def test_check_notices_a_plot_of_other_figures(exported, tmp_path):
    out = shutil.copytree(exported, tmp_path / "copy")
    shutil.copy(out / "plots/gains-plain.svg", out / "plots/gains-leaky.svg")
    assert report(out, "--check").exit_code == 1


def test_someone_elses_file_is_neither_overwritten_nor_in_the_way(tmp_path):
    out = Board().add("g", "gcn", 50).store(tmp_path)
    (out / "leaderboard.csv").write_text("mine")
    assert report(out).exit_code == 0
    with pytest.raises(InputError, match="not written by gatpos-bench"):
        gatpos_bench.write_report(out, format="csv")
    assert (out / "leaderboard.csv").read_text() == "mine"


def test_the_published_tables_fit_a_laptops_screen(tmp_path):
    folder = Path(__file__).parents[2] / "leaderboards"
    texts = Report.of(Leaderboard.read(folder), [Format.HTML], layout=read_layout(folder)).texts
    (tmp_path / "all.html").write_text(texts["leaderboard.html"], encoding="utf-8")
    with laptop_browser() as page:
        page.goto((tmp_path / "all.html").as_uri())
        page.add_style_tag(content="section { display: block !important }")
        page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
        overflows = page.locator("table").evaluate_all(
            "all => all.map(t => [t.closest('section').id, t.scrollWidth - t.clientWidth])"
        )
    assert len(overflows) > 50
    assert [each for each in overflows if each[1] > 0] == []
