"""A new learner, whose predictor has no weights, needs only what `learners/__init__.py` lists."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PREDICTOR = """
from dataclasses import dataclass
import numpy as np
from .predictor import Predictor

@dataclass(frozen=True, eq=False)
class Neighbours(Predictor):
    kind = "neighbours"
    x: np.ndarray
    y: np.ndarray

    def scores(self, x):
        far = np.linalg.norm(x[:, None].astype(float) - self.x, axis=2)
        z = np.column_stack([-far[:, self.y == k].min(axis=1) for k in np.unique(self.y)])
        return z[:, :1] - z[:, 1:] if z.shape[1] == 2 else z

    def arrays(self):
        return {"x": self.x, "y": self.y}

    @classmethod
    def from_arrays(cls, arrays, unit):
        return cls(arrays["x"], arrays["y"])
"""
LEARNER = """
import numpy as np
from pipeline.config.learner import Learner
from pipeline.learners.training import Checkpoint
from pipeline.model.neighbours import Neighbours

class Nearest(Learner):
    per_class: int

    def checkpoints(self, examples, n_classes, seed):
        own = [np.flatnonzero(examples.y == k)[: self.per_class] for k in range(n_classes)]
        rows = np.concatenate(own)
        yield Checkpoint(1, len(rows), None, Neighbours(examples.x[rows], examples.y[rows]), "done")
"""
USE = """
import contextlib, io, pathlib, sys
import mlflow, numpy, pipeline
from pipeline.cli import main

def said(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(list(words)) == 0
    return out.getvalue()

def files(run):
    return {path.name for path in pathlib.Path("mlruns", run.id, "artifacts").iterdir()}

assert pipeline.__file__.startswith(sys.argv[1])
moons = ("dataset=moons", "dataset.val_fraction=0.3")
run = pipeline.run(*moons, "train=nearest", "report.replay=true", "report.separability=true")
assert run.metrics["test/accuracy"] > 0.9
assert {"boundary.png", "learning_curve.png", "replay.gif", "weights.npz"} <= files(run)
assert "identical" in said("rerun", run.id)

table = said("-m", *moons, "train=nearest,averaged", "train.per_class=1,50", "report.plots=false")
assert "3 of 3" in table and "nearest" in said("compare", "last")

sample = ("dataset=mnist", "dataset.source=sample")
digits = pipeline.run(*sample, "train=nearest", "train.per_class=1")
assert "mistakes.png" in files(digits) and "weights.png" not in files(digits)

rows = numpy.array([[0.0, 1.0], [1.0, -0.5]])
assert pipeline.load_model(run.id).predict(rows).tolist() == ["upper", "lower"]
for name in [name for name in sys.modules if name.partition(".")[0] == "pipeline"]:
    sys.modules[name] = None
mlflow.set_tracking_uri("sqlite:///mlflow.db")
served = mlflow.pyfunc.load_model(f"runs:/{run.id}/model")
assert served.predict(rows).tolist() == ["upper", "lower"]
"""


def add_line(file, after, line):
    before, found, rest = file.read_text(encoding="utf-8").partition(after)
    assert found
    file.write_text(f"{before}{found}\n{line}\n{rest}", encoding="utf-8")


@pytest.mark.system
def test_a_toy_learner_goes_everywhere(tmp_path, perceptron):
    package = tmp_path / "copy" / "pipeline"
    shutil.copytree(ROOT / "pipeline", package)
    shutil.copytree(ROOT / "conf", package / "conf")  # where an installed package has it
    for file, text in {
        "model/neighbours.py": PREDICTOR,
        "learners/nearest.py": LEARNER,
        "conf/train/nearest.yaml": "name: nearest\nper_class: 50\n",
    }.items():
        (package / file).write_text(text, encoding="utf-8")
    add_line(package / "learners/__init__.py", "LEARNERS = {", '"nearest": ("nearest", "Nearest"),')
    add_line(package / "model/model.py", "import Linear", "from .neighbours import Neighbours")
    add_line(package / "model/model.py", "type[Predictor], ...] = (", "Neighbours,")

    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    subprocess.run([sys.executable, "-c", USE, str(package)], env=environment, check=True)
