import base64
import csv
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import gaugewise as gw
from gaugewise.cli import main
from gaugewise.cli.pages import PLOTS
from gaugewise.reporting.demo import demo_page

SCRIPT = "<script>alert(1)</script>"


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.images, self.links, self.text = set(), {}, [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            content = base64.b64decode(attributes["src"].partition(",")[2])
            self.images[attributes["alt"]] = Image.open(io.BytesIO(content))

    def handle_data(self, data):
        self.text += data


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_report_is_self_contained_and_has_the_fits_numbers(fit, tmp_path):
    page = Parsed(gw.report(fit, tmp_path / "report.html"))
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert len(page.images) == 7
    assert "left out" not in page.text
    assert f"R² is {gw.cross_validate(fit).scores['r2']:.3f}" in page.text
    assert f"1=G1{fit.weights(features=['1=G'])['mean'][0]:#.3g}" in page.text


def test_report_warns_first_of_chains_that_have_not_mixed(fit, as_chains, tmp_path):
    page = Parsed(gw.report(as_chains(fit, stuck="2=T"), tmp_path / "r.html", held_out=False))
    assert page.text.index("have not converged") < page.text.index("What was read")
    assert {"Traces", "Ranks", "Energy", "Posterior predictive check"} <= set(page.images)


def test_names_and_categories_stay_text(tmp_path):
    rows = [(a, b) for a in (SCRIPT, "=1+1", "plain") for b in ("low", "high")] * 2
    table = pd.DataFrame(rows, columns=["=1+1", SCRIPT]).assign(
        y=np.arange(12.0) % 6 * np.arange(12)
    )
    table.to_csv(source := tmp_path / "table.csv", index=False)
    fit, page, out = (tmp_path / name for name in ("fit.nc", "r.html", "w.csv"))
    run("fit", source, "--out", fit, "--factor-columns", f"=1+1,{SCRIPT}", "--kernel", "geometric")
    run("report", fit, "--out", page, "--title", f"</title>{SCRIPT}")
    parsed = Parsed(page)
    assert "script" not in parsed.tags
    assert f"=1+1={SCRIPT}" in parsed.text
    assert f"{SCRIPT}=low" in parsed.text
    run("weights", fit, "--out", out)
    cells = [cell for row in csv.reader(out.read_text().splitlines()) for cell in row]
    assert "'=1+1==1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_a_table_of_one_row_gets_reasons_in_place_of_sections(fit, tmp_path):
    page = Parsed(gw.report(gw.GaussianProcess(fit.data.take([0]), fit.prior), tmp_path / "r.html"))
    assert "Held-out accuracy is left out" in page.text
    assert "two distinct sequences" in page.text


def test_plot_command_writes_files_and_refuses_what_it_would_ignore(fit, tmp_path):
    gw.save(fit, saved := tmp_path / "fit.nc")
    run("plot", saved, "heatmap", "--positions", "1-2", "--out", out := tmp_path / "map.pdf")
    assert out.read_bytes().startswith(b"%PDF")
    assert "takes no --pair" in run("plot", saved, "logo", "--pair", 1, 2, "--out", out, status=2)
    assert "`sample`" in run("plot", saved, "trace", "--out", out, status=2)
    assert "also an input" in run("report", saved, "--out", saved, status=2)
    assert "is a file" in run("demo", "--out", saved, status=2)
    assert {kind.replace("-", "_") for kind in PLOTS} == set(gw.plots.__all__) - {"agreement"}


def test_demo_page_gives_the_verdict_that_was_reached(fit, as_chains, tmp_path):
    other, chains = gw.GaussianProcess(replace(fit.data, y=-fit.data.y), fit.prior), as_chains(fit)
    page = demo_page(other, chains, gw.validate(other, chains))
    assert "Verdict: disagree" in Parsed(page.write(tmp_path / "r.html")).text


@pytest.mark.slow
def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Verdict: agree" in run("demo")
    page = Parsed(tmp_path / "gaugewise-demo" / "report.html")
    assert len(page.images) == 5
    assert all(text in page.text for text in ("9,261", "Lite et al. 2020", "Divergences: 0."))
