"""Our own SQLite backend stores and finds what MLflow's public client does."""

import ast
import math
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config import Tracking
from pipeline.runs.stored_run import DatasetInput, StoredRun
from pipeline.runtime.errors import StoreFailure
from pipeline.store import lifecycle, sqlite, uris
from pipeline.store.backend import Query
from pipeline.store.mlflow_backend import MlflowBackend
from pipeline.store.sqlite_backend import SqliteBackend
from pipeline.store.store import open_store
from tests.store.support import REVISIONS
from tests.support import QUICK, ROOT, client, sql

PUBLIC = ("mlflow", "mlflow.entities", "mlflow.exceptions")
CURVES = {
    "test/accuracy": {0: 0.1 + 0.2},
    "a": {0: math.nan},
    "b": {0: math.inf},
    "c": {0: -math.inf},
    "val/accuracy": {2**40: 0.5, 7: 0.75},
    "train/loss": {2**40: 1e-300},
}


@pytest.fixture
def store(perceptron):
    with open_store(Tracking(), create=True) as store:
        yield store


def new_run(store, name="a run", **tags):
    tags = {"perceptron.kind": "run", **tags}
    return lifecycle.create(store, store.experiment_id(), name, tags, None)


def test_only_one_module_reaches_past_the_public_api():
    for file in set(ROOT.glob("pipeline/**/*.py")) - {ROOT / "pipeline/store/mlflow_internals.py"}:
        source = file.read_text(encoding="utf-8")
        assert not re.search(r"client\._", source), file
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("mlflow"):
                assert node.module in PUBLIC, file


def test_reading_a_local_store_imports_neither_mlflow_nor_sqlalchemy(perceptron):
    run = perceptron("dataset=xor", "report.plots=false").id
    sweep = perceptron("-m", "dataset=xor", "seed=0,1", *QUICK).id
    Path("new.csv").write_text("1,2\n", "utf-8")
    commands = [
        ["runs", "--jobs"],
        ["compare", sweep],
        ["predict", run, "new.csv"],
        ["report", run, "--out", "run.html"],
        ["export", sweep, "sweep.zip"],
    ]
    code = f"""if True:
        import sys
        from pipeline.cli import main
        statuses = [main(words) for words in {commands}]
        print(statuses, sys.modules.keys() & {{"mlflow", "sqlalchemy"}})
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 0, 0, 0] set()", done.stderr


def test_the_installed_schemas_are_those_that_alembic_finds():
    assert sqlite.installed_schemas() == (set(REVISIONS), REVISIONS[0])


@given(st.text(st.sampled_from("ab %?#+:@;é猫\\20"), min_size=1))
def test_a_path_is_quoted_as_sqlalchemy_reads_it(name):
    path = Path(name).resolve()
    assert sqlalchemy.make_url(sqlite.uri_of(path)).database == str(path)
    assert uris.database_of(sqlite.uri_of(path)) == path


def test_both_backends_store_the_same_rows_and_files(empty_store, folder, monkeypatch):
    params = {f"p{number}": number for number in range(150)} | {"long": "é" * 7000, "no": None}
    dataset, model = DatasetInput("d", "12", "code", "{}"), {"MLmodel": b"", "code/a.py": b"a"}
    tags = {"t": "old", "long": "x" * 9000, "gone": "soon"}
    first = StoredRun(params=params, tags=tags, curves=CURVES, dataset=dataset, model=model)
    curves = {"train/loss": {3: 2}, "b": {1: 1}}
    later = StoredRun(params={"p1": 1}, tags={"t": "new"}, curves=curves, dataset=dataset)

    def everything(backend):
        (folder / backend.__name__).mkdir()
        monkeypatch.chdir(folder / backend.__name__)
        shutil.copy(empty_store, ".")
        with open_store(Tracking(), create=True) as store:
            assert isinstance(store.backend, backend)
            run = new_run(store)
            lifecycle.fill(store, run, first)
            lifecycle.fill(store, run, later)
            store.untag(run, "gone")
            store.untag(run, "perceptron.request")
            store.backend.tag_experiment(run.experiment_id, "view", "{}")
            assert store.backend.experiment_tag(run.experiment_id, "view") == "{}"
            assert store.backend.experiment_tag(run.experiment_id, "absent") is None
            lifecycle.close(store, run)
            lifecycle.reopen(store, run)
            store.delete(run)
        tables = [name for (name,) in sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
        found = [f"{table} {row}" for table in tables for row in sql(f"SELECT * FROM {table}")]
        found += [f"{file} {file.read_bytes()}" for file in Path("mlruns").glob("*/*/*/**/*.*")]
        varying = rf"[0-9a-f]{{32}}|\b\d{{13}}\b(?<!{2**40})|{backend.__name__}"
        return sorted(re.sub(varying, "…", line.replace("file://", "")) for line in found)

    stored = everything(SqliteBackend)
    monkeypatch.setattr(sqlite, "TESTED_SCHEMAS", {})
    assert stored == everything(MlflowBackend)
    assert {"logged_model_metrics", "input_tags", "metrics"} <= {row.split()[0] for row in stored}


def test_both_refuse_the_same(either_backend, store):
    run = new_run(store)
    lifecycle.log(store, run, {"seed": 1})
    names = ("a?", "../a", "a//b", "a" * 251)
    texts = ({"params": {"seed": 2}}, {"tags": {"not unicode": "\udcff"}})
    for wrong in (*texts, *({"results": {name: 1}} for name in names)):
        with pytest.raises(StoreFailure), store.guarded():
            lifecycle.log(store, run, **wrong)
    client().delete_run(run.id)
    with pytest.raises(StoreFailure), store.guarded():
        lifecycle.log(store, run, {"new": 1})
    with pytest.raises(StoreFailure), store.guarded():
        lifecycle.close(store, run)
    client().delete_experiment(run.experiment_id)
    with pytest.raises(StoreFailure), store.guarded():
        lifecycle.create(store, run.experiment_id, "late", {}, None)


def test_both_find_the_same(store):
    experiment, kinds = store.experiment_id(), ["run", "job", "sweep", "job", "run", "run"]
    names = ["it's 猫", "it's 犬", "a_b", "a b", "a%b", "a_b"]
    made = [
        lifecycle.create(store, experiment, name, {"perceptron.kind": kind, "n": name}, None, time)
        for time, (name, kind) in enumerate(zip(names, kinds, strict=True), 1)
    ]
    client().create_run(experiment, run_name="a_b")
    for run in made[1:]:
        lifecycle.log(store, run, {"path": "a\\b\n"}, {"more": "yes"}, {"x": 0.1 + 0.2})
    lifecycle.close(store, made[1], ended=10)
    lifecycle.close(store, made[2], "FAILED", ended=20)
    client().delete_run(made[5].id)
    cases = [
        ({}, [4, 3, 2, 1, 0]),
        ({"deleted": True}, [5]),
        ({"with_jobs": False}, [4, 2, 0]),
        ({"name": "a_b"}, [2]),
        ({"tags": {"n": "it's 猫"}}, [0]),
        ({"has_tag": "more"}, [4, 3, 2, 1]),
        ({"id_prefix": made[3].id[:9]}, [3]),
        ({"id_prefix": made[3].id[1:9]}, []),
        ({"status": "FINISHED"}, [1]),
        ({"ended_after": 10}, [2]),
    ]
    public = MlflowBackend(store.uri, store.uri)
    for conditions, expected in cases:
        query = Query([experiment], **conditions)
        found = list(store.search(query, 2))
        assert [run.id for run in found] == [made[number].id for number in expected], conditions
        assert found == list(public.search(query, 2)), conditions
    assert not list(store.search(Query(["0"])))


def test_both_load_all_of_a_run(either_backend, store, tmp_path):
    run, dataset = new_run(store), DatasetInput("d", "12", "code", "{}")
    curves, files = {"result": {0: 1}, "curve": {0: 0.25, 5: 0.5}}, {"a/b.txt": b"b"}
    contents = StoredRun(curves=curves, files=files, dataset=dataset, model={"MLmodel": b""})
    lifecycle.fill(store, run, contents)
    loaded = store.load(run)
    assert (loaded.curves, loaded.files, loaded.dataset) == (curves, files, dataset)
    assert run.id.encode() in loaded.model["MLmodel"]
    assert store.history(run.id, "curve") == [(0, 0.25), (5, 0.5)]
    store.copy_files(run, tmp_path / "copy")
    assert (tmp_path / "copy/a/b.txt").read_bytes() == b"b"


def test_a_notebooks_active_model_gets_none_of_our_scores(either_backend, store, monkeypatch):
    run = new_run(store)
    theirs = client().create_logged_model(run.experiment_id, "theirs").model_id
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    with mlflow.set_active_model(model_id=theirs):
        lifecycle.log(store, run, results={"test/accuracy": 1})
    assert not client().get_logged_model(theirs).metrics


def test_dates_can_be_given(store):
    run = lifecycle.create(store, store.experiment_id(), "old", {}, None, started=1000)
    lifecycle.close(store, run, ended=2000)
    assert store.get(run.id) == replace(run, stored_status="FINISHED", ended=2000)
    assert run.started == 1000


def test_models_can_be_ranked_and_still_load_by_their_run(perceptron):
    good = perceptron("report.plots=false", "tracking.name=good").id
    perceptron("report.plots=false", "tracking.name=bad", "dataset.flip_y=0.9")
    perceptron(*QUICK)
    run, order = client().get_run(good), [{"field_name": "metrics.`test/accuracy`"}]
    worst, best = client().search_logged_models([run.info.experiment_id], order_by=order)
    assert (worst.params["run"], best.params["run"]) == ("bad", "good")
    scores = {metric.key: metric.value for metric in best.metrics}
    assert scores.items() <= run.data.metrics.items() and "test/accuracy" in scores
    uri = client().tracking_uri
    assert Path(
        mlflow.artifacts.download_artifacts(f"runs:/{good}/model", tracking_uri=uri), "MLmodel"
    ).exists()


def test_a_model_has_no_score_of_its_training_rows(perceptron):
    run = client().get_run(perceptron("dataset=xor", "report.plots=false").id)
    [model] = client().search_logged_models([run.info.experiment_id])
    assert "test/accuracy" in run.data.metrics and not model.metrics
