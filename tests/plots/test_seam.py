"""A new plot needs one function, and one line in a table."""

import base64
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipeline.plots import RUN_PLOTS, Plot
from pipeline.plots.canvas import Canvas, Drawing
from pipeline.reports.charts import SWEEP_PLOTS
from tests.plots.looking import pixels
from tests.support import artifacts, result

LEAN = "report.model=false"


def bars(heights):
    canvas = Canvas("A toy")
    canvas.axes().bar(range(len(heights)), heights, color="#00FF00")
    return Drawing(canvas, "Green bars")


def class_sizes(run, memo):
    return bars(np.bincount(run.data.train.y))


def is_in_report(perceptron, run, caption, png):
    perceptron("report", run, "--out", "report.html")
    image = f'alt="{caption}" src="data:image/png;base64,{base64.b64encode(png).decode()}"'
    return image in Path("report.html").read_text("utf-8")


@pytest.mark.system
def test_a_toy_plot_of_a_run_is_stored_reported_and_rerun(perceptron, monkeypatch):
    monkeypatch.setitem(RUN_PLOTS.plots, "toy", Plot("Rows in each class", class_sizes))
    run = perceptron("dataset=xor", LEAN).id
    png = (artifacts(run) / "toy.png").read_bytes()
    assert (pixels(png) == (0, 255, 0)).all(axis=2).mean() > 0.2
    assert is_in_report(perceptron, run, "Rows in each class", png)
    again = perceptron("rerun", run)
    assert "identical" in again.out
    redrawn = (artifacts(again.id) / "toy.png").read_bytes()
    assert np.abs(pixels(redrawn) - pixels(png))[40:].max() < 12  # below the name of the run


def test_a_toy_plot_is_a_figure_where_it_applies(monkeypatch):
    toy = Plot("Rows in each class", class_sizes, lambda run: len(run.data.train) == 4)
    monkeypatch.setitem(RUN_PLOTS.plots, "toy", toy)
    figure = RUN_PLOTS.figure(result("dataset=xor"), "toy")
    assert [bar.get_height() for bar in figure.axes[0].patches] == [2, 2]
    assert "toy" not in RUN_PLOTS.names(result())


@pytest.mark.system
def test_a_toy_plot_of_a_sweep_is_stored_and_reported(perceptron, monkeypatch):
    toy = Plot("Runs", lambda sweep, memo: bars([len(row.runs) for row in sweep.table.rows]))
    monkeypatch.setitem(SWEEP_PLOTS.plots, "toy", toy)
    sweep = perceptron("-m", "dataset=xor", "seed=0,1", LEAN).id
    assert is_in_report(perceptron, sweep, "Runs", (artifacts(sweep) / "toy.png").read_bytes())


def test_the_captions_need_no_matplotlib():
    code = "import sys; from pipeline.reports import charts; charts.captions(); print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_no_plot_of_a_run_has_the_name_of_a_sweeps():
    assert RUN_PLOTS.plots.keys().isdisjoint(SWEEP_PLOTS.plots)
