"""`runs`, `compare`, and how a RUN is found."""

import csv
import io
import json
import uuid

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
