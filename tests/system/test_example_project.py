"""`examples/project`, from a copy outside the checkout, with the commands of its guide."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pipeline
from tests.support import QUICK, ROOT, all_runs, artifacts, client, in_a_process, weights_by_job

pytestmark = pytest.mark.system
GUIDE = (ROOT / "docs" / "guides" / "project.md").read_text("utf-8")
OWN = ("--plugin", "plugin.py", "--config-dir", "conf")


@pytest.fixture
def project(perceptron, monkeypatch):
    shutil.copytree(ROOT / "examples" / "project", ".", dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", sys.path[:])
    return perceptron


def test_the_guide_from_its_first_run_to_cleaning_up(project):
    for line in re.findall(r"^perceptron (.*)", GUIDE, re.MULTILINE):
        said = project(*shlex.split(line))
        assert "identical" in said.out or not line.startswith("rerun")
    [first] = all_runs("attributes.run_name = 'first'")
    assert first.data.tags["project"] == "shapes"
    assert first.data.metrics["val/worst_recall"] > 0.8
    assert (artifacts(first.info.run_id) / "recall_by_class.png").exists()

    _, register, delete = re.findall(r"```py\n(.*?)```", GUIDE, re.DOTALL)
    said = subprocess.check_output([sys.executable, "-c", register], text=True)
    assert said.strip() == "['cross']"
    assert client().get_model_version_by_alias("shapes", "champion").version == 1

    both, models = pipeline.results("both"), len(list(Path("mlruns").rglob("MLmodel")))
    subprocess.run([sys.executable, "-c", delete], check=True)
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    [clean] = re.findall(r"```sh\n(export MLFLOW.*?)```", GUIDE, re.DOTALL)
    commands = clean.replace("RUN_ID", first.info.run_id)
    subprocess.run(["sh", "-ec", commands], env=os.environ | {"PATH": programs}, check=True)
    assert not artifacts(first.info.run_id).exists()
    assert not any(artifacts(job).exists() for job in both.jobs["run"])
    assert len(list(Path("mlruns").rglob("MLmodel"))) == models - len(both.jobs)
    assert first.info.run_id[:8] not in project("runs").out


@pytest.mark.parametrize(("words", "status"), [((), 0), (["features.steps=[]"], 1)])
def test_the_check_fails_when_the_score_drops(words, status, project):
    done = subprocess.run([sys.executable, "check_score.py", *words, *QUICK], capture_output=True)
    assert done.returncode == status
    assert b"val/accuracy is 0." in done.stdout or b"val/accuracy is 1." in done.stdout


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_workers_load_the_same_rows(launcher, project):
    words = ("-m", *OWN, "dataset=shapes", "seed=0,1", *QUICK)
    elsewhere = in_a_process(*words, f"hydra/launcher={launcher}")
    assert weights_by_job(elsewhere.id) == weights_by_job(project(*words).id)


def test_ray_gets_a_plugins_modules_and_passed_data(server, ray):
    """Its nodes can't see this folder."""
    Path("shapes.py").write_text(
        "import numpy as np\ndef rows(): return np.random.randn(40, 2)", "utf-8"
    )
    Path("mine.py").write_text(
        "import shapes\ndef load(): return shapes.rows(), [0, 1] * 20", "utf-8"
    )
    on_ray = ("hydra/launcher=ray", "hydra.launcher.ray.init.address=auto")
    loader = ("-m", "--plugin", "mine.py", "dataset=plugin", "dataset.loader=load", *QUICK)
    passed = pipeline.sweep("seed=0", *QUICK, data=pd.read_csv(ROOT / "examples" / "fruit.csv"))
    assert "identical" in in_a_process("rerun", passed.id, *on_ray).out
    assert "identical" in in_a_process("rerun", in_a_process(*loader, *on_ray).id, *loader[1:3]).out
