"""A toy transform and a toy metric are added to a copy of the source, each in one place."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from tests.support import ROOT

pytestmark = pytest.mark.system

TRANSFORM = '''
"""`features.select=K` keeps the K columns whose means differ most between the classes."""
import numpy as np
from .transform import Transform

class Select(Transform):
    def learn(self, x, y):
        gaps = np.abs(x[y == 0].mean(axis=0) - x[y != 0].mean(axis=0))
        return {"columns": np.argsort(-gaps)[: self.setting]}

    def apply(self, x):
        return np.ascontiguousarray(x[:, self.learned["columns"]])

    def width(self, columns):
        return min(columns, self.setting)

TRANSFORM = Select
'''
METRIC = """
    "mcc": Metric(
        "Matthews correlation",
        lambda c: (c.hits.sum() * c.actual.sum() - c.actual @ c.predicted)
        / (c.actual.sum() ** 2.0 - c.actual @ c.actual) ** 0.5
        / (c.actual.sum() ** 2.0 - c.predicted @ c.predicted) ** 0.5,
        bounds=(-1, 1),
    ),"""
USE = """
import contextlib, io, json, pathlib, shutil, sys
import mlflow, numpy, pipeline
from pipeline.cli import main

def said(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main(list(words))
    return out.getvalue()

found = {"source": pipeline.__file__}
table = ("dataset=file", "dataset.label=label", "dataset.folds=5", "dataset.group=none")
signal = (*table, "dataset.path=signal.csv", "report.metric=mcc")
run = pipeline.run(*signal, "features.select=2", "features.degree=2", "report.replay=true")
found["metrics"], found["runs"] = run.metrics, said("runs", "--format", "csv")
with numpy.load(pathlib.Path("mlruns", run.id, "artifacts", "predictions.npz")) as stored:
    held = {name: stored[f"test_{name}"].tolist() for name in ("row", "true", "predicted")}
    found["test"] = held | {"classes": stored["classes"].tolist()}
weights = pathlib.Path("mlruns", run.id, "artifacts", "weights.npz")
arrays = dict(numpy.load(weights))
found["columns"] = arrays["features.select.columns"].tolist()
found["files"] = [file.name for file in weights.parent.iterdir()]
found["rerun"] = said("rerun", run.id)
found["predict"] = said("predict", run.id, "signal.csv")
numpy.savez("edited.npz", **arrays | {"features.select.columns": numpy.array([0, 1])})
found["digests"] = [pipeline.load_model(str(file)).sha256 for file in (weights, "edited.npz")]

said("-m", *signal, "features.select=1,2", "report.plots=false", "report.model=false")
found["compared"] = json.loads(said("compare", "last", "--metric", "mcc", "--format", "json"))
noise = pipeline.run(*table, "dataset.path=noise.csv", "features.select=20", "report.plots=false")
found["noise"] = noise.metrics

found["verdicts"] = {}
for archive in sorted(pathlib.Path(sys.argv[1]).glob("*.tar.gz")):
    folder = pathlib.Path(archive.name.partition(".")[0])
    shutil.unpack_archive(archive, folder, filter="data")
    with contextlib.chdir(folder):
        plugin = ["--plugin", "my_rule.py"] if pathlib.Path("my_rule.py").exists() else []
        rows = json.loads(said("verify", ".", "--format", "json", *plugin))
    found["verdicts"][folder.name] = sorted({row["verdict"] for row in rows})

for name in [name for name in sys.modules if name.partition(".")[0] == "pipeline"]:
    sys.modules[name] = None
import pandas
mlflow.set_tracking_uri("sqlite:///mlflow.db")
served = mlflow.pyfunc.load_model(f"runs:/{run.id}/model")
found["served"] = served.predict(pandas.read_csv("signal.csv").drop(columns="label")).tolist()
pathlib.Path("found.json").write_text(json.dumps(found))
"""


def add_line(file, before, line):
    head, found, rest = file.read_text(encoding="utf-8").partition(before)
    assert found
    file.write_text(f"{head}{line}\n{found}{rest}", encoding="utf-8")


def write_table(path, x, is_yes):
    lines = [",".join([*(f"x{j}" for j in range(x.shape[1])), "label"])]
    for row, yes in zip(x.round(3), is_yes, strict=True):
        lines.append(",".join([*map(str, row), "yes" if yes else "no"]))
    path.write_text("\n".join(lines), encoding="utf-8")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What one process found when it used both toys."""
    package, lab = tmp_path_factory.mktemp("copy") / "pipeline", tmp_path_factory.mktemp("lab")
    shutil.copytree(ROOT / "pipeline", package)
    shutil.copytree(ROOT / "conf", package / "conf")  # where an installed package has it
    (package / "model/transform_select.py").write_text(TRANSFORM, encoding="utf-8")
    add_line(package / "config/__init__.py", "    degree: ", "    select: Count | None = None")
    add_line(package / "conf/config.yaml", "  degree: ", "  select: null")
    add_line(package / "evaluation/metrics.py", '    "auc": Metric(', METRIC)

    random = np.random.default_rng(0)
    x = random.normal(size=(600, 6))
    write_table(lab / "signal.csv", x, x[:, 2] + x[:, 4] + random.normal(size=600) / 5 > 0)
    write_table(lab / "noise.csv", random.normal(size=(100, 1000)), random.random(100) < 0.5)
    subprocess.run(
        [sys.executable, "-c", USE, str(ROOT / "tests/stores")],
        env=os.environ | {"PYTHONPATH": str(package.parent)},
        cwd=lab,
        check=True,
    )
    found = json.loads((lab / "found.json").read_text(encoding="utf-8"))
    assert found["source"].startswith(str(package))
    return found


def test_the_transform_stores_what_it_learned(found):
    assert sorted(found["columns"]) == [2, 4]
    assert found["metrics"]["data/features"] == 5  # two columns, and their three products


def test_no_plot_puts_the_columns_names_on_the_selected_features(found):
    assert "pca.png" in found["files"]
    assert "weights.png" not in found["files"]


def test_the_run_is_named_for_the_transform(found):
    assert "-select2-degree2-" in found["runs"]


def test_the_digest_of_the_weights_covers_what_the_transform_learned(found):
    assert len(set(found["digests"])) == 2


def test_the_transform_is_fitted_inside_each_fold(found):
    assert found["noise"]["train/accuracy"] > 0.85
    assert found["noise"]["val/accuracy"] < 0.65


def test_predict_and_the_mlflow_model_apply_the_transform(found):
    test, lines = found["test"], csv.reader(io.StringIO(found["predict"]))
    expected = [test["classes"][k] for k in test["predicted"]]
    assert [found["served"][row] for row in test["row"]] == expected
    assert [line[0] for line in lines][1:] == found["served"]


def test_the_metric_is_stored(found):
    expected = matthews_corrcoef(found["test"]["true"], found["test"]["predicted"])
    assert found["metrics"]["test/mcc"] == pytest.approx(expected)
    assert found["metrics"]["val/mcc"] > 0.7


def test_the_metric_chooses_between_settings_of_the_transform(found):
    [best] = [row for row in found["compared"] if row["best"]]
    assert best["metric"] == "mcc"
    assert str(best["features.select"]) == "2"


def test_a_run_with_both_reruns_as_identical(found):
    assert "identical" in found["rerun"]


@pytest.mark.parametrize("store", ["format-1", "format-2", "format-3"])
def test_the_stores_of_old_releases_still_verify(found, store):
    assert found["verdicts"][store] == ["identical"]
