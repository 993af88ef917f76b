"""Hydra's own settings: each is honoured, under every launcher, or refused by name."""

import json
import logging
import os
from pathlib import Path

import pytest
import yaml

from pipeline.runtime.progress import Notice
from tests.support import QUICK, artifacts, children, client

SPY = """
import json, os
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback

class Spy(Callback):
    def __init__(self, file):
        self.file = file

    def note(self, event, **facts):
        with open(self.file, "a") as file:
            file.write(json.dumps({"event": event, **facts}) + "\\n")

    def on_run_start(self, config, **_):
        self.note("run_start")

    def on_run_end(self, config, job_return, **_):
        self.note("run_end", status=job_return.status.name)

    def on_multirun_start(self, config, **_):
        self.note("multirun_start")

    def on_multirun_end(self, config, **_):
        self.note("multirun_end")

    def on_job_start(self, config, task_function, **_):
        folder = HydraConfig.get().runtime.output_dir
        self.note("job_start", seed=config.seed, mark=os.getenv("MARK"), cwd=os.getcwd(), to=folder)

    def on_job_end(self, config, job_return, **_):
        self.note("job_end", status=job_return.status.name)

class Broken(Callback):
    def on_job_end(self, **_):
        raise ValueError("no mail server")
"""


@pytest.fixture
def spy(tmp_path, monkeypatch):
    """The words that add the callback, and a function that gives what it saw."""
    (tmp_path / "spies.py").write_text(SPY, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    notes = tmp_path / "notes"
    words = ("+hydra.callbacks.spy._target_=spies.Spy", f"+hydra.callbacks.spy.file='{notes}'")
    return words, lambda: list(map(json.loads, notes.read_text("utf-8").splitlines()))


def test_callbacks_and_variables_of_a_run_leave_nothing_behind(perceptron, spy, folder):
    words, seen = spy
    run = perceptron(*words, "+hydra.job.env_set.MARK=s3cret", "seed=4", *QUICK).id
    assert [note["event"] for note in seen()] == ["run_start", "job_start", "job_end", "run_end"]
    assert (seen()[1]["seed"], seen()[1]["mark"], seen()[3]["status"]) == (4, "s3cret", "COMPLETED")
    assert "MARK" not in os.environ and "s3cret" not in client().get_run(run).data.tags["command"]
    assert not (folder / "outputs").exists()


@pytest.mark.parametrize(
    "launcher",
    ["basic", *(pytest.param(n, marks=pytest.mark.system) for n in ("joblib", "submitit_local"))],
)
def test_each_job_of_a_sweep_gets_them_all(launcher, perceptron, spy, folder):
    words, seen = spy
    words += ("+hydra.callbacks.other._target_=spies.Broken", "hydra/job_logging=default")
    words += ("hydra.sweep.dir=out", "hydra.sweep.subdir=${hydra.job.num}-s${seed}")
    words += ("hydra.job.chdir=true", "+hydra.job.env_set.MARK=m${hydra.job.num}")
    words += (f"hydra/launcher={launcher}", "seed=5", "train.learning_rate=1,2,1e308")
    handlers = logging.root.handlers[:]
    with pytest.warns(Notice, match="Broken.on_job_end raised ValueError: no mail server"):
        sweep = perceptron("-m", *words, *QUICK, status=1).id
    first, *jobs, last = seen()
    assert (first["event"], last["event"]) == ("multirun_start", "multirun_end")
    started = sorted((n["mark"], n["cwd"], n["to"]) for n in jobs if n["event"] == "job_start")
    assert started == [(f"m{n}", *[str(folder / f"out/{n}-s5")] * 2) for n in range(3)]
    ended = sorted(note["status"] for note in jobs if note["event"] == "job_end")
    assert ended == ["COMPLETED", "COMPLETED", "FAILED"]
    [job] = [job for job in children(sweep) if job.data.tags["perceptron.job"] == "1"]
    stored = artifacts(job.info.run_id) / "weights.npz"
    assert Path("out/1-s5/weights.npz").read_bytes() == stored.read_bytes()
    assert "train.learning_rate=2" in Path("out/1-s5/.hydra/overrides.yaml").read_text("utf-8")
    assert "overflowed" in Path("out/2-s5/perceptron.log").read_text("utf-8")
    assert Path("out/summary.csv").exists() and Path("out/multirun.yaml").exists()
    assert Path.cwd() == folder and logging.root.handlers == handlers


def test_a_run_dir_gets_the_runs_files_and_hydras(perceptron):
    run = perceptron("hydra.run.dir=out/${dataset.name}", "hydra.output_subdir=h", "seed=2", *QUICK)
    names = {file.name for file in artifacts(run.id).iterdir()}
    assert {file.name for file in Path("out/synthetic").iterdir()} == names | {"h"}
    assert yaml.safe_load(Path("out/synthetic/h/config.yaml").read_text("utf-8"))["seed"] == 2
    perceptron("rerun", "last", "hydra.job.chdir=true")
    assert len(list(Path("outputs").glob("*/*/weights.npz"))) == 1


def test_verbose_shows_the_log(perceptron):
    assert (
        "[pipeline][INFO] - xor" in perceptron("hydra.verbose=pipeline", "dataset=xor", *QUICK).out
    )


SEARCH = "+experiment=optuna dataset.source=sample"


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("+hydra.callbacks.x._target_=no.Such", "hydra.callbacks.x"),
        ("--experimental-rerun config.pickle", "--experimental-rerun"),
        ("--resolve", "--resolve"),
        ("+hydra.colour=red", "hydra.colour"),
        ("hydra.job.num=3", "hydra.job.num"),
        ("hydra.sweep.dir=out", "hydra.sweep.dir"),
        ("hydra.job.env_copy=[NOT_SET]", "NOT_SET"),
        ("+hydra.job.env_set.MLFLOW_TRACKING_URI=a.db", "tracking.uri"),
        ("hydra.run.dir=${nothing}", "nothing"),
        ("-m hydra.run.dir=out", "hydra.run.dir"),
        ("-m hydra.mode=RUN", "hydra.mode"),
        ("-m hydra/launcher=joblib hydra.launcher.prefer=threads", "hydra.launcher.prefer"),
        (f"{SEARCH} hydra.sweeper.direction=minimize", "hydra.sweeper.direction"),
        (f"{SEARCH} hydra.sweeper.n_trials=many", "hydra.sweeper.n_trials"),
        (f"{SEARCH} hydra.sweeper.storage=sqlite:///a.db", "hydra.sweeper.storage"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(words, name, command, folder):
    assert name in command(*words.split(), status=2).err
    assert not list(folder.iterdir())
