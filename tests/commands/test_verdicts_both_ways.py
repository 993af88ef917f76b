"""Whatever a run can store gets the right verdict both ways, from `rerun` and from `verify`."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.runtime.progress import Notice
from tests.exchange import edited, other_weights, rows
from tests.support import QUICK, ROOT, client

pytestmark = pytest.mark.system

PLUGIN = ("--plugin", "mine.py")
SOURCE = """
import numpy as np

def hits(y_true, y_pred):
    return float(np.sum(y_true == y_pred))

def blank(run):
    from matplotlib.figure import Figure
    return Figure()

class Halved:
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X / 2

class Unstorable:
    def fit(self, X, y):
        w = X.T @ (2 * y - 1)
        self.decide = lambda X: (X @ w >= 0).astype(int)
    def predict(self, X):
        return self.decide(X)

class Rule:
    def __init__(self, sign=1):
        self.sign = sign
    def fit(self, X, y):
        self.w = X.T @ (2 * y - 1) * self.sign
    def predict(self, X):
        return (X @ self.w >= 0).astype(int)
"""


@pytest.fixture(autouse=True)
def plugin(folder):
    Path("mine.py").write_text(SOURCE, "utf-8")


def exported(perceptron, *words):
    run = perceptron(*words, *QUICK).id
    perceptron("export", run, "a.zip")
    return run


def reason_after(perceptron, change, *words):
    [row] = rows(perceptron, edited("a.zip", "x.zip", "run.json", change), *words, status=1)
    assert row["verdict"] == "differs"
    return row["reason"]


def test_a_plugins_metric(perceptron):
    run = exported(perceptron, *PLUGIN, "dataset=moons", "report.metrics=[hits]")
    rows(perceptron, "a.zip", "--run-plugins")
    raised = reason_after(
        perceptron, lambda r: r["metrics"].update({"test/hits": [[0, 99]]}), *PLUGIN
    )
    assert "test/hits was 99" in raised
    dropped = reason_after(perceptron, lambda r: r["metrics"].pop("test/hits"), *PLUGIN)
    assert "test/hits was absent" in dropped
    assert "Not checked: test/hits" in perceptron("rerun", run, "report.metrics=[]").err

    elsewhere = "tracking.uri=sqlite:///other/mlflow.db"
    imported = perceptron("import", "a.zip", elsewhere).id
    perceptron("rerun", imported, "report.metrics=[]", elsewhere)
    assert "unverified" in perceptron("runs", elsewhere).out
    perceptron("rerun", imported, *PLUGIN, elsewhere)
    assert "unverified" not in perceptron("runs", elsewhere).out


def test_tuned_values(perceptron):
    words = ("dataset=moons", "train=Rule", "train.tune.params.sign=[-1,1]")
    run = exported(perceptron, *PLUGIN, *words)
    perceptron("rerun", run, *PLUGIN)
    [row] = rows(perceptron, "a.zip", "--run-plugins", "--expect", "tuned.params.sign=1.0")
    assert "not checked" not in row["reason"]
    [row] = rows(perceptron, "a.zip", "--expect", "train.params.sign=1", status=1)
    assert row["reason"].startswith("train.params.sign has no effect, as it is tuned")
    other = reason_after(
        perceptron, lambda r: r["params"].update({"tuned.params.sign": "-1"}), *PLUGIN
    )
    assert "tuned.params.sign was -1 and is 1" in other


def test_an_argument_that_was_left_at_its_default(perceptron):
    exported(perceptron, "dataset=moons", "train=SVC")
    rows(perceptron, "a.zip", "--expect", "train.params.C=1", "--expect", "train=SVC")
    [row] = rows(perceptron, "a.zip", "--expect", "train.params.C=10", status=1)
    assert row["reason"].startswith("train.params.C is 1.0, and should be 10")


def test_a_plugins_figure_is_not_needed_to_check_a_run(perceptron):
    run = perceptron(*PLUGIN, "dataset=moons", "report.figures=[blank]").id
    perceptron("export", run, "a.zip")
    for words in ((), PLUGIN, ("--run-plugins",)):
        assert rows(perceptron, "a.zip", *words)[0]["reason"] == ""
    perceptron("rerun", run, "report.figures=[]")
    perceptron("rerun", run, *PLUGIN)
    assert "was 1 and" in reason_after(
        perceptron, lambda r: r["metrics"].update({"test/f1": [[0, 1]]})
    )


def test_data_from_python_with_a_rule_and_tags(perceptron):
    fruit = pd.read_csv(file := ROOT / "examples/fruit.csv")
    words = ("train=Rule", "dataset.pair=[apple,lemon]", "tracking.tags.group=7", *QUICK)
    for name, table in {"a": fruit, "fewer": fruit[:-9]}.items():
        run = pipeline.run(*words, data=table, plugin="mine.py").id
        perceptron("export", run, f"{name}.zip", "--with-data")
    task = ("--run-plugins", "--expect", f"data={file}")
    found = rows(perceptron, "a.zip", "fewer.zip", *task, status=1)
    assert [row["verdict"] for row in found] == ["identical", "not as expected"]
    perceptron("rerun", run, *PLUGIN)
    assert "identical" in perceptron("diff", run, "last").out

    edited("a.zip", "x.zip", "data.zip", lambda content: content + b"more")
    assert "was edited" in rows(perceptron, "x.zip", *task, status=2)[0]["reason"]


def test_a_loader_and_the_modules_that_it_imports(perceptron):
    fruit = Path(shutil.copy(ROOT / "examples/fruit.csv", "."))
    Path("reading.py").write_text("from pandas import read_csv", "utf-8")
    Path("mine.py").write_text(
        "import reading\ndef fruit():\n    return reading.read_csv('fruit.csv')", "utf-8"
    )
    words = (*PLUGIN, "dataset=plugin", "dataset.loader=fruit", "report.plots=false")
    perceptron("export", run := perceptron(*words).id, "a.zip")
    perceptron(*words, "report.model=false")
    Path("reading.py").rename("kept.py")
    found = rows(perceptron, "a.zip", ".", "--run-plugins", "--expect", "data=fruit.csv")
    assert [row["verdict"] for row in found] == ["identical"] * 3  # each holds its own modules

    Path("kept.py").rename("reading.py")
    fruit.write_text(fruit.read_text("utf-8").replace("red", "green"), "utf-8")
    assert (
        "returned other data" in rows(perceptron, "a.zip", "--run-plugins", status=1)[0]["reason"]
    )
    assert "returned other data" in perceptron("rerun", run, *PLUGIN, status=1).out


def raise_score(run):
    run["metrics"]["test/accuracy"] = [[0, 0.999]]


def test_steps(perceptron):
    steps = ("features.steps=[PCA,Halved]", "features.params.PCA.n_components=1")
    run = exported(perceptron, *PLUGIN, "dataset=moons", "train=averaged", *steps)
    rows(perceptron, "a.zip", "--run-plugins", *(w for step in steps for w in ("--expect", step)))
    rows(perceptron, "a.zip", "--expect", "features.steps=[Halved,PCA]", status=1)
    rows(perceptron, edited("a.zip", "x.zip", "weights.npz", other_weights), *PLUGIN, status=1)
    assert "identical" in perceptron("diff", run, perceptron("rerun", run, *PLUGIN).id).out
    Path("mine.py").write_text(SOURCE.replace("X / 2", "X * 0"), "utf-8")
    with pytest.warns(Notice, match="differs from the plugin"):
        assert "the plugin changed" in perceptron("rerun", run, *PLUGIN, status=1).out


@pytest.mark.filterwarnings("ignore:The run has no stored model")
def test_a_run_with_no_stored_model(perceptron):
    run = exported(perceptron, *PLUGIN, "dataset=moons", "train=Unstorable")
    assert "perceptron.no_model" in client().get_run(run).data.tags
    rows(perceptron, "a.zip", "--run-plugins")
    assert "identical" in perceptron("diff", run, perceptron("rerun", run, *PLUGIN).id).out
    assert "was 0.999" in reason_after(perceptron, raise_score, *PLUGIN)
    Path("mine.py").write_text(SOURCE.replace("X @ w >= 0", "X @ w < 0"), "utf-8")
    perceptron("rerun", run, *PLUGIN, status=1)


def test_text_beside_a_table(perceptron):
    words, stream = (
        ["the", "a", "film", "plot", "cast", "was", "is", "so", "very", "quite", "story", "end"],
        np.random.RandomState(0),
    )
    lines = [
        f"{' '.join(stream.choice(words, 9))} {verdict},{verdict}"
        for verdict in ["fine", "dull"] * 40
    ]
    Path("reviews.csv").write_text("\n".join(["review,label", *lines]), "utf-8")
    shutil.copy(ROOT / "examples/fruit.csv", ".")
    sweep = perceptron("-m", "dataset=file", "dataset.path=fruit.csv,reviews.csv", *QUICK).id
    assert perceptron("diff", sweep, perceptron("rerun", sweep).id).out.startswith(
        "All 2 jobs are identical"
    )
    exported(perceptron, "dataset=file", "dataset.path=reviews.csv")
    rows(perceptron, "a.zip", "--expect", "data=reviews.csv", "--expect", "train.margin=auto")

    def rename_a_word(content):
        arrays, file = dict(np.load(io.BytesIO(content))), io.BytesIO()
        arrays["encoding"] = np.array(arrays["encoding"].item().replace(b"film", b"fila"))
        np.savez(file, **arrays)
        return file.getvalue()

    [row] = rows(perceptron, edited("a.zip", "x.zip", "weights.npz", rename_a_word), status=1)
    assert "vocabularies" in row["reason"]
    assert len(row["reason"]) < 600
