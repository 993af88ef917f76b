"""`data=`, plugins from cells, and runs that show themselves, also in a real Jupyter kernel."""

import linecache
import pickle
import re
import sys
import zipfile
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pipeline
from pipeline.datasets.readers import objects
from pipeline.runtime import notebook
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, all_runs, artifacts

FRUIT = pd.read_csv(ROOT / "examples" / "fruit.csv")
RULE = """
import numpy as np
from sklearn.base import BaseEstimator
POWER = 2

def distance(a, b):
    return (np.abs(a - b) ** POWER).sum(axis=1)

class Nearest(BaseEstimator):
    sign = 1

    def fit(self, X, y):
        self.means_ = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])
        return self

    def predict(self, X):
        return np.argmin([self.sign * distance(X, mean) for mean in self.means_], axis=0)
"""


@pytest.fixture
def cell(monkeypatch):
    """Runs code as IPython does: in `__main__`, with its source only in `linecache`."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(linecache, "cache", dict(linecache.cache))
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    scope = vars(sys.modules["__main__"])

    def run(code):
        name = f"<cell-{len(linecache.cache)}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        exec(compile(code, name, "exec"), scope)
        return scope

    return run


def test_stored_data_reads_as_the_original_does():
    frame = pd.DataFrame({"mixed": [1.5, "?", None, 2], "code": pd.Categorical([3, 1, 3, None])})
    frame["count"] = pd.array([1, None, 2**60, 4], "Int64")
    frame["day"] = pd.date_range("2020-01-01", periods=4)
    frame["flag"], frame[7] = [True, False] * 2, ["é", "b", None, "d"]
    for data in (frame, (np.ones((2, 3, 3), np.uint8), ["a", "b"]), (["one", "two"], [0, 1])):
        parts = objects.parts(data, "data")
        stored = objects.from_bytes(objects.to_bytes(parts))
        [before, after] = (objects.tables("data", one)[0] for one in (parts, stored))
        assert after.sha256 == before.sha256
        assert [c.declared for c in after.columns] == [c.declared for c in before.columns]


def test_a_sparse_matrix_is_stored_sparse():
    x = sparse.random_array((3, 10**6), density=1e-5, rng=0)
    content = objects.to_bytes(objects.parts((x, [0, 1, 0]), "data"))
    assert len(content) < 5000
    assert (objects.from_bytes(content)["x"] != x).nnz == 0


@pytest.mark.system
def test_passed_data_is_rerun_and_travels_only_when_asked(perceptron):
    run = pipeline.run(*QUICK, data=FRUIT)
    of_file = pipeline.run("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", *QUICK)
    assert run.model.sha256 == of_file.model.sha256
    assert run.predictions["predicted"].tolist() == list(
        run.model.predict(FRUIT.iloc[run.predictions["position"]])
    )
    assert "identical" in perceptron("rerun", run.id).out
    assert "--with-data adds" in perceptron("export", run.id, "bare.zip").out
    assert not [name for name in zipfile.ZipFile("bare.zip").namelist() if "with-data" in name]
    assert "is not here" in perceptron("verify", "bare.zip", status=2).out
    perceptron("export", run.id, "full.zip", "--with-data")
    assert "identical" in perceptron("verify", "full.zip").out
    [file] = artifacts(run.id).rglob("data.zip")
    file.write_bytes(file.read_bytes() + b" ")
    assert "damaged or was edited" in perceptron("rerun", run.id, status=2).err


@pytest.mark.system
@pytest.mark.parametrize("width", [20, 10**6])
def test_sparse_rows_with_named_classes_are_rerun(width, perceptron):
    x = sparse.random_array((80, width), density=8 / width, rng=0, format="csr")
    y = np.array(["spam", "ham"] * 40)
    run = pipeline.run(*QUICK, data=(x[:60], y[:60], x[60:], y[60:]))
    assert run.model.predict(x[60:]).tolist() == run.predictions["predicted"].tolist()
    assert "identical" in perceptron("rerun", run.id).out


@pytest.mark.system
def test_a_sweep_stores_its_data_once_and_can_grow(perceptron):
    sweep = pipeline.sweep("seed=0,1", *QUICK, data=(FRUIT.iloc[:, :-1], FRUIT.iloc[:, -1]))
    assert re.fullmatch(r"<Sweep \w{8} data-averaged-sweep: 2 of 2 jobs finished>", repr(sweep))
    assert "3 of 3 jobs" in perceptron("resume", sweep.id, "seed=2").out
    assert [file.parts[1] for file in Path("mlruns").rglob("data.zip")] == [sweep.id]
    perceptron("export", sweep.jobs["run"][0], "job.zip", "--with-data")
    assert "identical" in perceptron("verify", "job.zip").out
    assert perceptron("verify", ".").out.count("identical") >= 3


@pytest.mark.system
def test_a_cells_class_becomes_a_file_that_reruns(perceptron, cell):
    rule = cell(RULE)["Nearest"]
    run = pipeline.run("train=Nearest", *QUICK, data=FRUIT, plugin=[rule])
    copy = artifacts(run.id) / "plugin.py"
    assert "identical" in perceptron("rerun", run.id, "--plugin", copy).out
    for model in (pipeline.load_model(run), pipeline.load_model(run.id, plugin=[rule])):
        assert np.array_equal(model.predict(FRUIT), run.model.predict(FRUIT))
    with pytest.raises(pipeline.BadInput, match="Add plugin="):
        pipeline.load_model(run.id)


def test_each_definition_keeps_its_own_source_and_sees_todays_globals(cell):
    first = cell(RULE)["Nearest"]
    second = cell(RULE.replace("sign = 1", "sign = -1") + "POWER = 3")["Nearest"]
    modules = [notebook.plugin_of([rule]).module() for rule in (first, second)]
    assert [module.Nearest.sign for module in modules] == [1, -1]
    assert [module.POWER for module in modules] == [3, 3]


def test_a_class_that_was_changed_later_runs_as_it_is_now(cell):
    rule = cell(RULE + "Nearest.sign = -1")["Nearest"]
    with pytest.warns(Notice, match="will lack Nearest"):
        assert notebook.plugin_of([rule]).module().Nearest.sign == -1


def test_data_and_secrets_reach_a_worker_but_not_the_stored_file(cell):
    scope = cell("API_KEY = 'sk-1a2b3c4d'\ndef load(): return frame, API_KEY")
    scope["frame"] = FRUIT
    with pytest.warns(Notice, match="will lack frame, API_KEY"):
        plugin = notebook.plugin_of([scope["load"]])
        scope["frame"] = FRUIT[:5]
        assert notebook.plugin_of([scope["load"]]).sha256 != plugin.sha256
    assert b"sk-1a2b3c4d" not in plugin.source
    del sys.modules[plugin.module().__name__]
    frame, key = pickle.loads(pickle.dumps(plugin)).module().load()
    assert frame.equals(FRUIT)
    assert key == "sk-1a2b3c4d"


def test_closures_bases_and_aliases_are_written_out(cell):
    code = """
from __future__ import annotations
import xml.dom.minidom
from dataclasses import dataclass
class Base:
    def child(self) -> Unknown: return Child()
@dataclass
class Options:
    size: int = 2
class Child(Base): pass
Settings = Options
def make(step):
    def use(): return step * Settings().size, type(Base().child()).__name__, xml.dom.minidom.Node
    return use
"""
    use = cell(code)["make"](5)
    plugin = notebook.plugin_of([use])
    assert not plugin.objects
    assert plugin.module().use() == use()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: pipeline.run(seed=3), 'as in "seed=…"'),
        (lambda: pipeline.run(FRUIT), "data=frame"),
        (lambda: pipeline.run(data="fruit.csv"), "dataset=file"),
        (lambda: pipeline.sweep("dataset=xor", data=FRUIT), "leave out dataset=xor"),
        (lambda: pipeline.run(plugin=[lambda: 0]), "a lambda"),
        (lambda: pipeline.run(data=FRUIT.assign(z=1j)), "has the type complex"),
        (lambda: pipeline.run(plugin=3), "List classes and functions"),
        (lambda: pipeline.load_model(), "missing a required argument"),
    ],
)
def test_a_wrong_call_is_bad_input(call, said, folder):
    with pytest.raises(pipeline.BadInput, match=said):
        call()
    assert not list(folder.iterdir())


def test_dir_lists_the_public_names():
    assert {"run", "sweep", "Run", "Sweep", "Perceptron"} < set(dir(pipeline))
    assert all(hasattr(pipeline, name) for name in dir(pipeline))
    assert "import_module" not in dir(pipeline)


@pytest.mark.system
def test_a_real_kernel(perceptron):
    import nbclient
    import nbformat

    cells = {
        "setup": "import pipeline, pandas as pd\n"
        f"frame = pd.read_csv({str(ROOT / 'examples' / 'fruit.csv')!r})\n"
        "frame.iloc[:, -1] = '<script>' + frame.iloc[:, -1]",
        "rule": "%config InteractiveShell.xmode = 'Plain'" + RULE + "class Mine(Nearest): pass",
        "run": "run = pipeline.run('train=Mine', data=frame, plugin=[Mine])\nrun",
        "figure": "run.figure('pca')",
        "own": "import matplotlib.pyplot as plt\n"
        "def bars(run): return run.predictions['true'].value_counts().plot.bar().figure\n"
        "own = pipeline.run('report.figures=[bars]', 'report.plots=false', plugin=[bars])\n"
        "own.figure('bars')",
        "steps": "print(len(own.steps(limit=3)), own._repr_html_().count('<img'))",
        "again": RULE.replace("sign = 1", "sign = -1"),
        "sweep": "sweep = pipeline.sweep('train=averaged,Nearest', 'dataset.folds=3',"
        " 'hydra/launcher=joblib', data=frame, plugin=[Nearest])\nsweep",
        "scores": "print(run.metrics['test/accuracy'], sweep.jobs['test/accuracy'][1])",
        "moved": "import os; os.chdir('..'); sweep.figure('accuracy')",
    }
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells.values()])
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *more):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *more)

    Client(book, timeout=600).execute()
    outputs = dict(zip(cells, (cell.outputs for cell in book.cells), strict=True))
    for name in ("run", "sweep"):
        bar, shown = outputs[name]
        assert bar.data["text/html"] == ""
        assert len(shown.data["text/plain"]) < 100
        assert "data:image/png" in shown.data["text/html"]
        assert "<script>" not in shown.data["text/html"]
    assert "&lt;script&gt;" in outputs["run"][-1].data["text/html"]
    assert any("<progress" in update and "Sweep" in update for update in updates)
    assert "image/png" in outputs["figure"][0].data
    assert ["image/png" in output.data for output in outputs["own"]] == [False, True]
    assert outputs["steps"][-1].text == "3 1\n"
    assert "image/png" in outputs["moved"][0].data
    nearest, farthest = map(float, outputs["scores"][0].text.split())
    assert nearest > 0.8 > 0.3 > farthest
    assert {run.info.status for run in all_runs()} == {"FINISHED"}
