"""Nobody's store is changed unasked."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pipeline.config import Tracking
from pipeline.runtime.errors import BadInput
from pipeline.runtime.progress import Notice
from pipeline.store import lookup, sqlite
from pipeline.store.store import open_store
from tests.store.support import OLDER, die_after, every_byte, make_older, make_older_schema
from tests.support import QUICK, artifacts, client, count, sql


def strictly(folder):
    return open_store(Tracking(uri=sqlite.uri_of(folder / "mlflow.db")), strict=True)


def test_an_older_store_is_read_as_it_is_and_upgraded_by_a_writer(perceptron, older_store, folder):
    run = perceptron(*QUICK).id
    make_older(older_store)
    before = every_byte(folder)
    assert [row["id"] for row in json.loads(perceptron("runs", "--format", "json").out)] == [run]
    assert every_byte(folder) == before
    with pytest.warns(Notice, match="backup"):
        assert "identical" in perceptron("rerun", run).out
    assert count("FINISHED") == 2
    with closing(sqlite3.connect(f"mlflow.db.{OLDER}.backup")) as backup:
        assert backup.execute("SELECT * FROM alembic_version").fetchall() == [(OLDER,)]


def test_a_tested_schema_is_used_as_it_is_so_that_its_own_mlflow_can_still_open_it(command):
    oldest = next(iter(sqlite.TESTED_SCHEMAS))
    make_older_schema(sqlite.uri_of(Path("mlflow.db").absolute()), oldest)
    run = command("dataset=xor", "report.plots=false").id
    assert "identical" in command("rerun", run).out
    assert sql("SELECT * FROM alembic_version") == [(oldest,)]


def test_an_untested_schema_is_used_through_mlflows_client(perceptron, monkeypatch):
    monkeypatch.setattr(sqlite, "TESTED_SCHEMAS", {})
    sweep = perceptron("-m", "dataset=xor", "seed=0,1", *QUICK).id
    assert "identical" in perceptron("rerun", sweep).out


def test_an_older_store_with_runs_of_others_is_never_upgraded(perceptron, older_store):
    client().create_run("0", run_name="resnet")
    make_older(older_store)
    before = Path("mlflow.db").read_bytes()
    for words in (QUICK, ("ui", "--no-browser"), ("resume", "last")):
        assert 'mlflow db upgrade "sqlite:///' in perceptron(*words, status=2).err
    assert Path("mlflow.db").read_bytes() == before and not list(Path().glob("*.backup"))


@pytest.mark.parametrize("state", ["as made", "older", "with a log", "with a hot journal"])
def test_a_strict_reader_leaves_no_trace(state, perceptron, older_store, folder, tmp_path):
    run = perceptron(*QUICK).id
    rename = "UPDATE runs SET name = 'renamed'"
    if state == "older":
        make_older(older_store)
    if state == "with a log":
        die_after("PRAGMA journal_mode=wal", rename)
    if state == "with a hot journal":
        spill = "CREATE TABLE big AS SELECT zeroblob(1000000)"
        die_after("PRAGMA cache_size=1", "BEGIN", rename, spill)
        assert b"renamed" in Path("mlflow.db").read_bytes()
    copy = shutil.copytree(folder, tmp_path / "handed in")
    (copy / artifacts(run) / "config.yaml").write_text("the copy's", "utf-8")
    before = every_byte(copy)
    with strictly(copy) as store:
        [found] = lookup.recent(store)
        assert (found.id, found.name == "renamed") == (run, state == "with a log")
        assert store.read(found, "config.yaml") == b"the copy's" and store.folder == copy
    assert every_byte(copy) == before


def test_a_strict_reader_reads_nothing_outside_the_folder(perceptron, folder, tmp_path):
    run = perceptron(*QUICK).id
    (tmp_path / "config.yaml").write_text("private", "utf-8")
    for location in (tmp_path.as_uri(), "http://127.0.0.1:9/files"):
        sql("UPDATE runs SET artifact_uri = ?", location)
        with strictly(folder) as store, pytest.raises(BadInput, match="outside"):
            store.read(store.get(run), "config.yaml")
