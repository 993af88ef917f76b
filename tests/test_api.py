import logging
import os
import signal

import mlflow
import pytest
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra

import pipeline
from tests.support import QUICK, client


def test_runs_as_often_as_called_and_leaves_global_state_alone(perceptron):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        tracked = (mlflow.get_tracking_uri(), mlflow.active_run(), GlobalHydra.instance().hydra)
        return *tracked, dict(os.environ), logging.root.manager.disable, handlers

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
