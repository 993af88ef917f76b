import json
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import mlflow
import psutil
import pytest
import sklearn  # noqa: F401 (importing it sets two variables, whoever does so first)
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import pipeline
from pipeline.runtime.progress import Notice
from tests.support import QUICK, artifacts, children, client


def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    tracked = (mlflow.get_tracking_uri(), mlflow.active_run(), GlobalHydra.instance().hydra)
    logs = (logging.root.manager.disable, logging.root.level, logging.root.handlers[:])
    hydra = [OmegaConf.has_resolver(name) for name in ("now", "hydra")]
    return *tracked, dict(os.environ), Path.cwd(), logs, handlers, hydra


def test_runs_as_often_as_called_and_leaves_global_state_alone(perceptron):
    with initialize_config_module("pipeline.conf", version_base="1.3"):
        before = state()
        first, second = (pipeline.run("dataset=xor", "seed=3", *QUICK) for _ in range(2))
        assert state() == before
        assert compose("config").seed == 0
    assert first.id != second.id and first.model.sha256 == second.model.sha256
    assert client().get_run(first.id).data.metrics == first.metrics
    assert [point["step"] for point in first.history] == list(range(0, 201, 20))
    assert pipeline.load_model("last").sha256 == first.model.sha256


@pytest.mark.parametrize("word", ["seed=-1", "-m", "+experiment=lesson"])
def test_bad_input_is_a_value_error(word, folder):
    with pytest.raises(ValueError):
        pipeline.run(word)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.system)])
def test_a_sweep_gives_frames_and_leaves_nothing_changed(launcher, perceptron):
    before, family = state(), set(psutil.Process().children())
    words = ("train.learning_rate=1,1e308", "seed=range(2)", f"hydra/launcher={launcher}")
    with pytest.warns(Notice, match="2 jobs failed"):
        found = pipeline.sweep(*words, *QUICK)
    assert state() == before
    left = set(psutil.Process().children()) - family
    assert all("resource_tracker" in " ".join(process.cmdline()) for process in left)
    assert found.jobs["seed"].tolist() == [0, 1, 0, 1]
    assert found.jobs["status"].tolist() == ["FINISHED"] * 2 + ["FAILED"] * 2
    assert "overflowed" in found.jobs["error"][3]
    for job in children(found.id):
        row = found.jobs.loc[int(job.data.tags["perceptron.job"])]
        assert row["run"] == job.info.run_id
        assert row[list(job.data.metrics)].to_dict() == job.data.metrics
    shown = json.loads(perceptron("compare", "--format", "json").out)
    assert found.table.to_dict("records") == shown
    assert pipeline.results("last").jobs.equals(found.jobs)


@pytest.mark.system
def test_two_threads_give_what_one_does(perceptron):
    def files(dataset):
        run = pipeline.run(f"dataset={dataset}", "report.model=false")
        return run.model.sha256, {f.name: f.read_bytes() for f in artifacts(run.id).glob("*.png")}

    datasets = ["xor", "synthetic"]
    in_turn, before = list(map(files, datasets)), state()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(files, datasets)) == in_turn
    assert state() == before and in_turn[0][1]


def test_a_notebook_gets_a_bar_that_goes_away(perceptron, monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(display=lambda *_, **__: handle),
        version_info=(9, 0),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    pipeline.sweep("seed=range(3)", *QUICK)
    assert '<progress value="0" max="3"></progress> Sweep 0%' in shown and shown[-1] == ""


def test_a_score_on_the_training_rows_says_so(perceptron):
    found = pipeline.sweep("dataset.test_fraction=0,0.2", *QUICK)
    assert found.jobs["tested_on"].tolist() == ["training", "test"]
    assert pipeline.run("dataset=xor", *QUICK).tested_on == "training"


def test_two_overrides_in_one_string_get_the_right_advice():
    with pytest.raises(pipeline.BadInput, match="each override as its own argument"):
        pipeline.run("dataset=xor seed=3")


def test_what_was_returned_names_its_run(perceptron):
    run = pipeline.run(*QUICK)
    assert pipeline.load_model(run).sha256 == run.model.sha256
    assert pipeline.results(run).id == run.id
    with pytest.raises(ValueError, match="no run"):
        pipeline.results(3.5)
