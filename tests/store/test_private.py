"""What we do past MLflow's public API gives what the public API gives."""

import ast
import math
import re
import shutil
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
from mlflow.entities import ViewType

from pipeline.config import Tracking
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import StoreFailure
from pipeline.store import lifecycle, writing
from pipeline.store.batch import Batch
from pipeline.store.store import open_store, record_of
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
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mlflow"):
                assert node.module in PUBLIC, file


def test_the_bulk_insert_stores_what_the_public_calls_store(empty_store, folder, monkeypatch):
    params = {f"p{number}": number for number in range(150)} | {"long": "é" * 7000, "no": None}
    first = Batch.of(params, {"t": "old", "long": "x" * 9000}, CURVES, ("d", "12", "code", "{}"))
    later = Batch.of({"p1": 1}, {"t": "new"}, {"train/loss": {3: 2}, "b": {1: 1}}, first.dataset)

    def everything(add):
        (folder / add.__name__).mkdir()
        monkeypatch.chdir(folder / add.__name__)
        shutil.copy(empty_store, ".")
        with open_store(Tracking(), create=True) as store:
            run = new_run(store)
            add(store, run, first, {"MLmodel": b"", "code/a.py": b"a"})
            add(store, run, later, None)
        tables = [name for (name,) in sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
        found = [f"{table} {row}" for table in tables for row in sql(f"SELECT * FROM {table}")]
        found += [f"{file} {file.read_bytes()}" for file in Path("mlruns").glob("*/*/*/**/*.*")]
        varying = rf"[0-9a-f]{{32}}|\b\d{{13}}\b(?<!{2**40})|{add.__name__}"
        return sorted(re.sub(varying, "…", line) for line in found)

    stored = everything(writing.in_bulk)
    assert stored == everything(writing.by_calls)
    assert {"logged_model_metrics", "input_tags", "metrics"} <= {row.split()[0] for row in stored}


@pytest.mark.parametrize("add", [writing.in_bulk, writing.by_calls])
def test_and_refuses_what_they_refuse(add, store):
    run = new_run(store)
    lifecycle.log(store, run, {"seed": 1})
    for batch in (Batch.of({"seed": 2}, {}, {}), Batch.of({}, {}, {"a?": {0: 1}})):
        with pytest.raises(StoreFailure), store.guarded():
            add(store, run, batch, None)
    client().delete_run(run.id)
    with pytest.raises(StoreFailure), store.guarded():
        add(store, run, Batch.of({"new": 1}, {}, {}), None)


def test_reading_the_tables_gives_what_the_client_gives(store):
    made = [new_run(store, f'"run" {number} 猫', n=str(number % 2)) for number in range(7)]
    for run in made[1:]:
        lifecycle.log(store, run, {"path": "a\\b\n", "seed": 1}, results={"x": 0.1 + 0.2})
    lifecycle.close(store, made[2])
    client().delete_run(made[3].id)
    experiments = [made[0].experiment_id]
    for query in ("", "tags.n = '1' and metrics.x > 0", "attributes.run_name LIKE '%2%'"):
        for view in (ViewType.ACTIVE_ONLY, ViewType.DELETED_ONLY):
            expected = list(map(record_of, client().search_runs(experiments, query, view)))
            deleted = view == ViewType.DELETED_ONLY
            assert list(store.search(experiments, [query], 2, deleted)) == expected


def test_curves_are_the_same_from_the_tables_and_by_calls(store):
    run = new_run(store)
    expected = {"result": {0: 1}, "curve": {0: 0.25, 5: 0.5}}
    lifecycle.fill(store, run, StoredRun(curves=expected))
    assert store.curves(run.id) == expected
    store.database = None
    assert store.curves(run.id) == expected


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
