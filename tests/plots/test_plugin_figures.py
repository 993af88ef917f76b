"""`report.figures`: figures that functions in a plugin draw from the finished run."""

import base64
import json
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import pipeline
from tests.plots.looking import pixels
from tests.plots.test_printing import svg_texts
from tests.support import QUICK, artifacts, children, client, count

PLUGIN = """
import matplotlib.pyplot as plt
from sklearn.metrics import roc_auc_score, roc_curve

def roc(run):
    plt.rcParams["font.size"] = 11.5
    rows = run.predictions
    is_positive = rows["true"] == run.model.labels[0]
    plt.plot(*roc_curve(is_positive, rows["score"])[:2], color="#00FF00", linewidth=9)
    plt.title(f"{roc_auc_score(is_positive, rows['score']):.4f} {run.metrics['test/auc']:.4f}")
    plt.show()
    return plt.gcf()

def pca(run): ...
def forgetful(run): plt.figure()
def axes(run): return plt.gca()
def broken(run): return 1 / 0
def bad_formula(run): return plt.title(r"$\\nonsense$").figure
"""
MINE = ("--plugin", "mine.py")


@pytest.fixture(autouse=True)
def plugin(folder):
    Path("mine.py").write_text(PLUGIN, "utf-8")


def test_a_figure_is_stored_reported_and_drawn_again(perceptron):
    run = perceptron(*MINE, "report.figures=[roc]", *QUICK).id
    png = (artifacts(run) / "roc.png").read_bytes()
    assert (pixels(png) == (0, 255, 0)).all(axis=2).mean() > 0.01
    perceptron("report", "--out", "a.html")
    assert base64.b64encode(png).decode() in Path("a.html").read_text("utf-8")
    assert "--plugin" in perceptron("plot", run, "roc", status=2).err
    perceptron("plot", run, "roc", "--out", "a.svg", *MINE)
    auc = client().get_run(run).data.metrics["test/auc"]
    assert f"{auc:.4f} {auc:.4f}" in svg_texts("a.svg")


def test_the_users_own_pyplot_is_left_as_it_was(perceptron):
    backend, size = matplotlib.get_backend(), matplotlib.rcParams["font.size"]
    pyplot.switch_backend("svg")
    own = pyplot.figure()
    try:
        pipeline.run("report.figures=[roc]", *QUICK, plugin="mine.py")
        assert pyplot.get_fignums() == [own.number]
        assert not own.axes
        assert matplotlib.get_backend() == "svg"
        assert matplotlib.rcParams["font.size"] == size
    finally:
        pyplot.close(own)
        pyplot.switch_backend(backend)


@pytest.mark.system
def test_a_broken_figure_costs_neither_the_model_nor_the_other_figures(
    command, perceptron, recwarn
):
    run = perceptron(*MINE, "report.figures=[broken,forgetful,axes,bad_formula,roc]", *QUICK).id
    assert client().get_run(run).info.status == "FINISHED"
    assert [file.name for file in artifacts(run).glob("*.png")] == ["roc.png"]
    assert pipeline.load_model(run).predict([[0, 0]]).shape == (1,)
    notices = "\n".join(str(warning.message) for warning in recwarn)
    for cause in ("return 1 / 0", "returned None", "ax.figure", "bad_formula is not stored"):
        assert cause in notices
    Path("mine.py").write_text(PLUGIN.replace("1 / 0", "roc(run)"), "utf-8")
    perceptron("plot", run, "broken", *MINE)
    assert Path("broken.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("[pca]", "already has a plot"),
        ("[roc,roc]", "already has a plot"),
        ("[rok]", "does not define"),
        ("['../roc']", "report.figures"),
    ],
)
def test_bad_names_are_refused_before_training(perceptron, names, cause):
    assert cause in perceptron(*MINE, f"report.figures={names}", status=2).err
    assert count("FAILED") == 0


@pytest.mark.system
def test_figures_go_through_a_sweep_a_rerun_and_an_export(perceptron):
    sweep = perceptron(*MINE, "-m", "seed=0,1", "report.figures=[roc]", *QUICK).id
    jobs = [job.info.run_id for job in children(sweep)]
    assert all((artifacts(job) / "roc.png").exists() for job in jobs)
    again = perceptron("rerun", jobs[0], *MINE)
    assert "identical" in again.out
    assert (artifacts(again.id) / "roc.png").exists()
    perceptron("plot", jobs[0], "pca")  # our own plots need no plugin
    perceptron("export", jobs[0], "a.zip")
    [row] = json.loads(perceptron("verify", "a.zip", "--format", "json").out)
    assert row["verdict"] == "identical"
