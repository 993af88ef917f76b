"""What was deleted stays hidden and uncounted, also after `mlflow gc` has removed its rows."""

import json

import pytest
from click.testing import CliRunner

from pipeline.config import Tracking
from pipeline.store import lookup
from pipeline.store.store import open_store
from tests.support import QUICK, children, client, sql


def collect(run_id):
    from mlflow.cli import gc

    uri = client().tracking_uri
    client().delete_run(run_id)
    CliRunner().invoke(gc, ["--backend-store-uri", uri], env={"MLFLOW_TRACKING_URI": uri})
    assert not sql("SELECT * FROM runs WHERE run_uuid = ?", run_id)


@pytest.fixture
def sweep(perceptron):
    return perceptron("-m", "dataset=xor", "seed=0,1,2", *QUICK).id


def job(sweep, position):
    [found] = [run for run in children(sweep) if run.data.tags["perceptron.job"] == str(position)]
    return found.info.run_id


def deleted_jobs(sweep):
    with open_store(Tracking()) as store:
        return lookup.deleted_jobs(store, store.get(sweep))


def test_the_jobs_of_a_collected_sweep_stay_hidden(sweep, perceptron):
    orphan = job(sweep, 0)
    collect(sweep)
    assert json.loads(perceptron("runs", "--jobs", "--format", "json").out) == []
    assert "no run" in perceptron("rerun", orphan[:8], status=2).err
    assert "deleted for good" in perceptron("rerun", orphan, status=2).err


def test_a_collected_job_is_not_counted_and_can_be_run_again(either_backend, sweep, perceptron):
    assert "2 of 3" not in perceptron("runs").out
    collect(job(sweep, 1))
    assert "2 of 3 jobs" in perceptron("runs").out
    assert deleted_jobs(sweep) == {1}
    client().delete_run(job(sweep, 2))
    assert "1 of 3 jobs" in perceptron("runs").out
    assert "3 of 3 jobs" in perceptron("resume", sweep).out
    assert deleted_jobs(sweep) == set()
    client().set_terminated(job(sweep, 0), "FAILED")
    assert "2 of 3 jobs" in perceptron("runs").out


def test_a_job_that_never_began_is_not_called_deleted(sweep):
    collect(job(sweep, 1))
    client().set_terminated(sweep, "FAILED")
    assert deleted_jobs(sweep) == {1}
    client().log_metric(sweep, "sweep/finished", 2)
    assert deleted_jobs(sweep) == set()
    client().delete_run(job(sweep, 2))
    assert deleted_jobs(sweep) == {2}


def test_the_last_model_is_of_ones_own_finished_run(perceptron):
    ours, theirs, failed = (perceptron("dataset=xor", *QUICK).id for _ in range(3))
    client().set_tag(theirs, "mlflow.user", "someone else")
    client().set_terminated(failed, "FAILED")
    with open_store(Tracking()) as store:
        assert lookup.find(store, "last", for_model=True).id == ours
