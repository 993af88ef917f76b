"""Each run is checked against the row of its own format, whatever today's code stores."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.model import FORMAT_VERSION
from pipeline.reports.comparison.comparison import Comparison
from pipeline.runs import contents, formats
from pipeline.runs.stored_run import StoredRun
from tests.exchange import FRUIT, edited, members, pack, rows
from tests.support import QUICK, ROOT, artifacts, children, client


def unpack(number):
    shutil.unpack_archive(ROOT / f"tests/stores/format-{number}.tar.gz", filter="data")
    return ["--plugin", "my_rule.py"] if Path("my_rule.py").exists() else []


def add_a_metric_and_a_column(monkeypatch):
    at_end, plain = contents.at_end, Comparison.plain
    more = StoredRun(
        curves={"test/new": {0: 0.5}}, tags={"perceptron.new": "x"}, files={"new": b""}
    )
    monkeypatch.setattr(contents, "at_end", lambda *given: at_end(*given) | more)
    monkeypatch.setattr(Comparison, "plain", lambda self: [{"new": 1, **x} for x in plain(self)])


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.system
def test_released_stores_stay_identical_when_more_is_stored(command, monkeypatch, number):
    plugin = unpack(number)
    add_a_metric_and_a_column(monkeypatch)
    assert {row["verdict"] for row in rows(command, ".", *plugin)} == {"identical"}


def test_so_does_a_store_of_the_current_format(perceptron, monkeypatch):
    perceptron("-m", "train=classic,averaged", "dataset.val_fraction=0.2", *QUICK)
    add_a_metric_and_a_column(monkeypatch)
    assert [row["verdict"] for row in rows(perceptron, ".")] == ["identical"] * 2
    assert "identical" in perceptron("rerun", "last").out


def without(path, ending):
    """A copy of an export that lacks a file, and does not list it either."""
    found = {name: content for name, content in members(path).items() if not name.endswith(ending)}
    pack("lacking.zip", found)

    def unlist(run):
        run["members"] = [name for name in run["members"] if not name.endswith(ending)]

    return edited("lacking.zip", "x.zip", "run.json", unlist)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda: without("a.zip", "predictions.npz"), "its predictions.npz is missing"),
        (lambda: drop("metrics", "test/auc"), "test/auc was absent"),
        (lambda: drop("tags", "perceptron.auto_metric"), "perceptron.auto_metric was absent"),
        (lambda: drop("params", "dataset.folds"), "its param dataset.folds is absent"),
    ],
)
def test_an_old_run_must_hold_all_that_its_format_guarantees(command, edit, cause):
    unpack(2)
    command("export", "fruit", "a.zip", "--with-data")
    assert cause in rows(command, edit(), status=1)[0]["reason"]


def drop(section, key):
    return edited("a.zip", "x.zip", "run.json", lambda run: run[section].pop(key))


def test_a_run_cannot_claim_an_older_format_to_escape_a_check(perceptron):
    perceptron("export", perceptron(*QUICK).id, "a.zip")
    older = edited("a.zip", "b.zip", "run.json", lambda r: r["tags"].update(format_version="1"))
    [row] = rows(perceptron, without(older, "predictions.npz"), status=1)
    assert "its tag says format 1" in row["reason"]


def test_the_row_of_the_current_format_lists_what_is_stored(perceptron):
    """If this fails, add the new name to the table in pipeline/runs/formats.py."""
    shutil.copy(ROOT / "examples/fruit.csv", ".")
    words = ("dataset.pair=[apple,orange]", "dataset.val_fraction=0.2", "report.separability=true")
    sweep = perceptron("-m", *FRUIT, "train=classic,kernel", *words, *QUICK).id
    row = formats.CURRENT
    assert row.number == FORMAT_VERSION
    for job in children(sweep):
        folder = artifacts(job.info.run_id)
        assert {name for name in job.data.metrics if not name.startswith("time/")} <= row.metrics
        assert {path.name for path in folder.iterdir()} - row.files == {"separability.json"}
        with np.load(folder / "weights.npz") as weights:
            assert row.weights_arrays <= set(weights)
            assert set(json.loads(weights["encoding"].item())) == row.encoding_fields
    columns = next(csv.reader((artifacts(sweep) / "summary.csv").read_text("utf-8").splitlines()))
    assert {name for name in columns if "/" not in name and "." not in name} == row.summary_columns


def test_a_verdict_under_another_statistical_rule_is_not_held_to_todays(perceptron, monkeypatch):
    sweep = perceptron("-m", "train=classic,averaged", "dataset.val_fraction=0.2", *QUICK).id
    plain = Comparison.plain
    monkeypatch.setattr(Comparison, "plain", lambda self: [x | {"best": 1} for x in plain(self)])
    assert rows(perceptron, ".", status=1)[-1]["id"] == sweep
    monkeypatch.setattr(formats, "CURRENT", replace(formats.CURRENT, statistical_rule="another"))
    assert len(rows(perceptron, ".")) == 2


def test_a_sweep_that_grew_after_its_folder_was_renamed_verifies(perceptron, folder, monkeypatch):
    shutil.copy(ROOT / "examples/fruit.csv", ".")
    words = ("dataset.val_fraction=0.2", "train=classic,averaged", *QUICK)
    sweep = perceptron("-m", *FRUIT, *words).id
    monkeypatch.chdir(folder.parent)
    monkeypatch.chdir(folder.rename(folder.with_name("renamed")))
    perceptron("resume", sweep, "seed=0,1")
    perceptron("export", sweep, "../grown.zip", "--with-data")
    assert [row["verdict"] for row in rows(perceptron, ".", "../grown.zip")] == ["identical"] * 8
    assert client().get_run(sweep).data.metrics["sweep/finished"] == 4


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.system
def test_an_old_sweep_that_grew_today_verifies(command, number):
    plugin = unpack(number)
    command("resume", "learners", "seed=0,7", "--force")
    assert {row["verdict"] for row in rows(command, ".", *plugin)} == {"identical"}


def test_a_run_on_a_misread_file_predicts_and_names_the_repair(perceptron):
    """Release 0.2.0 took the comments in this run's ARFF file for a part of the class."""
    export = Path(__file__).with_name("misread-by-0.2.0.zip")
    [row] = rows(perceptron, export, status=1)
    assert "release 0.2.0 kept comments at the ends of rows" in row["reason"]
    run = perceptron("import", export).id
    [data] = Path("mlruns").rglob("notes.arff")
    assert len(perceptron("predict", run, data).out.splitlines()) == 41
    assert "a repair to the reader" in perceptron("rerun", run, status=1).out


def imported_from(perceptron, name):
    return perceptron("import", Path(__file__).with_name(name)).id


@pytest.mark.system
def test_a_sweep_on_a_file_from_format_1_grows_and_is_handed_over(perceptron):
    sweep = imported_from(perceptron, "sweep-by-0.1.0.zip")
    perceptron("resume", sweep, "seed=0,1", "--force")
    perceptron("export", sweep, "grown.zip", "--with-data")
    assert [row["verdict"] for row in rows(perceptron, "grown.zip")] == ["identical"] * 4
    perceptron("import", "grown.zip", "tracking.uri=sqlite:///other/mlflow.db")


def test_new_jobs_of_an_old_sweep_keep_its_split_but_not_unasked_if_it_leaks(
    perceptron, monkeypatch
):
    """Release 0.2.0 missed this file's column of patients, and split it row by row."""
    sweep = imported_from(perceptron, "missed-ids-by-0.2.0.zip")
    monkeypatch.setenv("LOGNAME", "student")
    assert "the same mrn on both sides" in perceptron("resume", sweep, "seed=0,1", status=2).err
    assert len(children(sweep)) == 2
    for seeds in ("seed=0,1", "seed=2"):  # the first of these gives the sweep today's format
        perceptron("resume", sweep, seeds, "--force")
    assert len({job.data.tags["data_sha256"] for job in children(sweep)}) == 1
    assert [row["verdict"] for row in rows(perceptron, ".")] == ["identical"] * 6


def test_a_confirming_rerun_marks_the_leak_that_format_1_did_not_count(perceptron):
    run = imported_from(perceptron, "leak-by-0.1.0.zip")
    perceptron("rerun", run)
    assert client().get_run(run).data.tags["perceptron.leaked"] == "5"
    assert (
        "nothing was added"
        in perceptron("import", Path(__file__).with_name("leak-by-0.1.0.zip")).out
    )
