"""`runs`, `compare`, and how a RUN is found."""

import csv
import io
import json
import uuid

import pytest

from pipeline.config import Tracking
from pipeline.runs.stored_run import StoredRun
from pipeline.store import lookup
from pipeline.store.store import open_store
from tests.support import QUICK, children, client, sql


def test_a_run_is_found_by_id_prefix_name_or_last(perceptron, monkeypatch):
    name = 'it\'s 100% [red]"good"'
    first, second = perceptron(f"tracking.name={name}", *QUICK).id, perceptron(*QUICK).id
    monkeypatch.setenv("LOGNAME", "colleague")
    third = perceptron(*QUICK).id
    monkeypatch.delenv("LOGNAME")

    def found(word):
        return json.loads(perceptron("compare", word, "--format", "json").out)[0]["run"][:8]

    assert [found(word) for word in (first, first[:7], name, "last")] == [first[:8]] * 3 + [
        second[:8]
    ]
    error = perceptron("compare", "synthetic-lesson-s0", status=2).err
    assert second in error and third in error
    assert "no run nothing" in perceptron("compare", "nothing", status=2).err
    assert name in perceptron("runs").out


def test_runs_in_each_format(perceptron, folder):
    sweep, run = perceptron("-m", "seed=0,1", *QUICK).id, perceptron(*QUICK).id
    assert [row["id"] for row in json.loads(perceptron("runs", "--format", "json").out)] == [
        run,
        sweep,
    ]
    assert (
        len(list(csv.DictReader(io.StringIO(perceptron("runs", "--jobs", "--format", "csv").out))))
        == 4
    )
    said = perceptron("runs", "--limit", "1")
    assert run[:8] in said.out and sweep[:8] not in said.out and "--limit 0" in said.err


def test_runs_makes_no_store(command, folder):
    assert json.loads(command("runs", "--format", "json").out) == []
    assert not list(folder.iterdir())


@pytest.mark.system
def test_both_are_complete_past_a_page_of_runs(perceptron):
    sweep = perceptron("-m", "seed=0", *QUICK).id
    job = children(sweep)[0].info.run_id
    sql("CREATE TABLE copies (id, n)")
    sql(
        "INSERT INTO copies VALUES "
        + ",".join(f"('{uuid.uuid4().hex}', {n})" for n in range(1, 1100))
    )
    for table in ("runs", "params", "tags", "latest_metrics"):
        names = [row[1] for row in sql(f"PRAGMA table_info({table})")]
        changed = {"run_uuid": "id", "value": "iif(key IN ('seed', 'perceptron.job'), n, value)"}
        values = ", ".join(changed.get(name, name) for name in names)
        sql(
            f"INSERT INTO {table} ({', '.join(names)}) "
            f"SELECT {values} FROM {table}, copies WHERE run_uuid = ?",
            job,
        )
    assert json.loads(perceptron("compare", "--format", "json").out)[0]["n"] == 1100
    assert len(json.loads(perceptron("runs", "--jobs", "--format", "json").out)) == 1101
    name = client().get_run(job).info.run_name
    assert "more than 10 runs" in perceptron("rerun", name, status=2).err


def test_other_peoples_runs_are_neither_touched_nor_in_the_way(perceptron):
    sweep = perceptron("-m", "seed=0,1", *QUICK).id
    experiment = client().get_run(sweep).info.experiment_id
    tags = {
        "mlflow.parentRunId": sweep,
        "mlflow.user": client().get_run(sweep).data.tags["mlflow.user"],
    }
    theirs = client().create_run(experiment, tags=tags, run_name="resnet").info.run_id
    before = client().get_run(theirs).to_dictionary()
    assert "resnet" not in perceptron("runs", "--jobs").out
    assert json.loads(perceptron("compare", "--format", "json").out)[0]["n"] == 2
    client().set_terminated(sweep, "KILLED")
    perceptron("resume", "last")
    assert "identical" in perceptron("rerun", "last").out
    assert "not Perceptron Lab's" in perceptron("rerun", theirs, status=2).err
    assert client().get_run(theirs).to_dictionary() == before


def listed(perceptron, *words):
    return json.loads(perceptron("runs", "--format", "json", *words).out)


def test_csv_and_json_have_every_param_and_result(perceptron):
    ids = [perceptron(*words, *QUICK).id for words in (["train=classic"], ["dataset=xor"])]
    lines = list(csv.DictReader(io.StringIO(perceptron("runs", "--format", "csv").out)))
    for run, row, line in zip(reversed(ids), listed(perceptron), lines, strict=True):
        data = client().get_run(run).data
        assert (data.params | data.metrics).items() <= row.items()
        assert {name: float(line[name]) for name in data.metrics} == data.metrics
        assert {name: line[name] for name in data.params} == data.params


def test_sorting_never_takes_a_training_score_for_a_test_score(perceptron):
    good, bad = (perceptron(f"dataset.flip_y={noise}", *QUICK).id for noise in (0.1, 0.9))
    corners = perceptron("dataset=xor", "features.degree=2", *QUICK).id
    rows = listed(perceptron, "--sort", "test/accuracy")
    assert [(row["id"], row["tested_on"]) for row in rows] == [
        (good, "test"),
        (bad, "test"),
        (corners, "training"),
    ]
    assert listed(perceptron, "--sort", "test/accuracy", "--limit", "1")[0]["id"] == good
    table = perceptron("runs", "--sort", "test/f1").out
    assert "training 1.0000" in table and "1 on training rows" in table
    assert "test/accuracy" in perceptron("runs", "--sort", "accuracy", status=2).err


@pytest.mark.parametrize(
    ("params", "test_rows", "expected"),
    [
        ({"name": "file", "test_fraction": "0.0", "test_path": "null"}, 50, True),
        ({"name": "file", "test_fraction": "0.0", "test_path": "null"}, 9, False),
        ({"name": "file", "test_fraction": "0.0", "test_path": "b.csv"}, 50, False),
        ({"name": "file", "path": "a.csv", "test_path": "a.csv"}, 60, True),
        ({"name": "file", "test_fraction": "0.5", "test_path": "null"}, 50, False),
        ({"name": "synthetic", "test_fraction": "0.001", "n_samples": "50"}, 50, True),
        ({"name": "synthetic", "test_fraction": "0.5", "n_samples": "100"}, 50, False),
        ({"name": "xor", "test_fraction": "0.9", "n_samples": "4"}, 50, True),
        ({"name": "mnist"}, 50, False),
    ],
)
def test_a_run_of_format_1_tells_by_its_config_what_it_was_tested_on(params, test_rows, expected):
    params = {f"dataset.{key}": value for key, value in params.items()}
    rows = {"data/train_rows": 50.0, "data/test_rows": test_rows}
    run = StoredRun(params=params, metrics=rows, tags={"format_version": "1"})
    assert run.tested_on_training == expected


def test_what_was_deleted_in_the_ui_is_hidden(perceptron):
    sweep = perceptron("-m", "seed=0,1,2", *QUICK).id
    jobs = {job.data.tags["perceptron.job"]: job.info for job in children(sweep)}
    client().delete_run(jobs["1"].run_id)
    with open_store(Tracking()) as store:
        assert lookup.deleted_jobs(store, store.get(sweep)) == {1}
    assert "2 of 3 jobs" in perceptron("runs").out
    assert listed(perceptron)[0]["sweep/finished"] == 2
    client().delete_run(sweep)
    assert listed(perceptron, "--jobs") == []
    for word in (jobs["0"].run_name, jobs["0"].run_id[:8]):
        assert "no run" in perceptron("rerun", word, status=2).err
    for word in (sweep, jobs["0"].run_id):
        assert f"restore --run-id {sweep}" in perceptron("rerun", word, status=2).err
    client().restore_run(sweep)
    assert len(listed(perceptron, "--jobs")) == 3


def test_an_empty_experiment_is_not_called_an_empty_store(perceptron):
    perceptron("tracking.name=first", *QUICK)
    assert "in the experiment typo" in perceptron("runs", "tracking.experiment=typo").err
    for word in ("first", "last"):
        said = perceptron("compare", word, "tracking.experiment=typo", status=2)
        assert "in the experiment typo" in said.err


@pytest.mark.parametrize("name", ["runs", "compare"])
def test_a_name_is_refused_where_no_run_is_made(command, name):
    assert "takes no tracking.name" in command(name, "tracking.name=first", status=2).err
