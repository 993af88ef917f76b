"""Installed outside the checkout, the command runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import PERCEPTRON, ROOT, SAMPLE

pytestmark = pytest.mark.system


def run(*words, **options):
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture
def clone(tmp_path):
    """Of the files as they are now, committed or not."""
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "All"]):
        run("git", *words, cwd=tmp_path / "clone")
    return tmp_path / "clone"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed(source, clone, tmp_path):
    uv, commit = (sys.executable, "-m", "uv"), run("git", "rev-parse", "HEAD", cwd=clone).strip()
    target = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone)  # from the sdist
        [target] = (tmp_path / "dist").glob("*.whl")
    run(*uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env")
    run(
        *uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", tmp_path / "env", target
    )
    shutil.copy(clone / "examples/fruit.csv", ".")
    shutil.rmtree(clone)

    perceptron = tmp_path / "env/bin/perceptron"
    assert "4 of 4 jobs" in run(perceptron, "+experiment=lesson", SAMPLE, "hydra/launcher=joblib")
    run(perceptron, "report", "last", "--out", "lesson.html")
    assert "0.9250" in Path("lesson.html").read_text("utf-8")  # the tumours' training accuracy
    fruit = ("dataset=file", "dataset.path=fruit.csv", "train=kernel", "report.replay=true")
    place = run(perceptron, *fruit).split()[-1]
    assert "identical" in run(perceptron, "rerun", "last")
    assert (commit in Path(place, "environment.json").read_text("utf-8")) == (source == "git")
    [package] = tmp_path.glob("env/lib/*/site-packages/pipeline")
    modules = {file.relative_to(ROOT / "pipeline") for file in ROOT.glob("pipeline/**/*.py")}
    assert modules <= {file.relative_to(package) for file in package.rglob("*.py")}


def test_beside_the_oldest_mlflow(clone, tmp_path):
    uv, programs = (sys.executable, "-m", "uv"), tmp_path / "env/bin"
    run(*uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env")
    run(*uv, "pip", "install", "--quiet", "--python", tmp_path / "env", clone, "mlflow==3.17.0")
    perceptron, words = programs / "perceptron", ("dataset=moons", "report.plots=false")
    assert "2 of 2 jobs" in run(perceptron, "-m", "seed=0,1", *words)
    assert "identical" in run(perceptron, "rerun", "last")
    run(perceptron, "export", "last", "sweep.zip")
    other = "sqlite:///other/mlflow.db"
    run(perceptron, "import", "sweep.zip", f"tracking.uri={other}")
    code = f"""if True:
        import mlflow, numpy
        mlflow.set_tracking_uri("{other}")
        [model, _] = mlflow.search_logged_models(["1"], output_format="list")
        loaded = mlflow.pyfunc.load_model(model.model_uri)
        print(mlflow.__version__, len(loaded.predict(numpy.zeros((3, 2)))))
    """
    assert run(programs / "python", "-c", code).split() == ["3.17.0", "3"]

    # A newer MLflow adds a run, and the store still opens in the one that made it.
    run(*PERCEPTRON, *words)
    count = (
        "import mlflow; print(len(mlflow.MlflowClient('sqlite:///mlflow.db').search_runs(['1'])))"
    )
    assert run(programs / "python", "-c", count).strip() == "7"


def test_uv_run(clone):
    assert "synthetic-lesson-s0" in run(
        sys.executable,
        "-m",
        "uv",
        "run",
        "--quiet",
        "--python",
        sys.executable,
        "perceptron",
        cwd=clone,
    )


def test_scripts_run_sets_up_only_once():
    run(ROOT / "scripts/run", "--version")
    again = subprocess.run([ROOT / "scripts/run", "dataset=xor"], capture_output=True, text=True)
    assert (again.returncode, again.stderr) == (0, "") and Path("mlflow.db").exists()


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.parametrize(
    "system", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"]
)
def test_the_pins_need_no_compiler(system, python):
    """ANTLR's runtime, which Hydra needs, has no wheel anywhere, but is pure Python."""
    if system == "x86_64-apple-darwin" and python in ("3.14", "3.15"):
        pytest.skip("Numba's last release for Intel Macs is older than this Python")
    wheels = ("--only-binary", ":all:", "--no-binary", "antlr4-python3-runtime")
    target = ("--python-platform", system, "--python-version", python)
    resolve = (sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--extra", "test")
    pins = run(
        *(*resolve, "pyproject.toml", "--constraint", "constraints.txt", *wheels, *target),
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"},
    )
    assert "llvmlite==" in pins and "mlflow==" in pins
