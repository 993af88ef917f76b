"""A stored run guesses nothing again, whichever release and system stored it.

Release 0.1.0 made `format-1-files.zip`: for each kind of file that is now read differently, a
made-up file and what a run on it stored. Never change it.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import stages
from pipeline.config import Tracking
from pipeline.config.file import File
from pipeline.runs import formats, run_files
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.memo import Memo
from pipeline.store import loading
from pipeline.store.store import open_store
from tests.datasets.support import split
from tests.support import QUICK, ROOT, artifacts, children, client, load

ARCHIVE = zipfile.ZipFile(Path(__file__).with_name("format-1-files.zip"))
OLD_FILES = sorted({name.partition("/")[0] for name in ARCHIVE.namelist()})


def old_run(name):
    Path(name).write_bytes(ARCHIVE.read(f"{name}/{name}"))
    tags = json.loads(ARCHIVE.read(f"{name}/tags.json"))
    files = {file: ARCHIVE.read(f"{name}/{file}") for file in ("config.yaml", "weights.npz")}
    return run_files.config(StoredRun(tags=tags, files=files), lambda _: name), tags


def varied(config, **changes):
    return File.model_validate(config.model_dump() | changes).after_changing(changes)


@pytest.mark.parametrize("name", OLD_FILES)
@pytest.mark.system
def test_a_run_of_format_1_replays_its_own_choices(name):
    config, tags = old_run(name)
    found = stages.run(config, Memo())
    assert (found.data.sha256, found.model.sha256) == (tags["data_sha256"], tags["weights_sha256"])
    assert split(found.data.resolved_config).sha256 == tags["data_sha256"]


def test_a_run_of_format_1_keeps_an_encoding_that_is_no_longer_guessed():
    config, _ = old_run("visits.csv")
    plain = split(config.dataset)
    content = Path("visits.csv").read_bytes()
    Path("visits.csv").write_bytes("丂\n".encode("gb18030") + content)
    weights = ARCHIVE.read("visits.csv/weights.npz")
    replay = formats.FORMATS["1"].with_file_choices(config.dataset, lambda: weights)
    assert (split(replay).train.x == plain.train.x).all()


def test_a_run_of_format_1_can_be_varied():
    config = old_run("visits.csv")[0].dataset
    assert split(varied(config, drop=["a"])).encoding.columns == ["note", "b"]
    assert split(varied(config, group="auto")).train.groups is not None


def test_a_sweep_of_format_1_plans_the_rest_as_it_began(perceptron):
    _config, _ = old_run("counter.data")
    words = ("dataset=file", "dataset.path=counter.data", "dataset.left_out=[]", *QUICK)
    sweep = perceptron("-m", *words, "seed=0,1").id
    client().delete_run(children(sweep)[0].info.run_id)
    client().set_tag(sweep, "format_version", "1")
    plan = artifacts(sweep) / "jobs.json"
    plan.write_text(plan.read_text("utf-8").replace('"left_out": []', '"left_out": null'), "utf-8")
    with open_store(Tracking()) as store:
        jobs = loading.plan(store, store.get(sweep))
    assert [split(job.config.dataset).train.x.shape[1] for job in jobs] == [3, 3]


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    columns = {
        "visit_id": np.arange(60) // 3,
        "size": random.normal(size=60).round(2),
        "region": random.choice(["EU", "NA", "AS"], 60),
        "mass": random.normal(size=60).round(2),
        "sick": np.arange(60) % 2,
    }
    frame = pd.DataFrame(columns)
    frame.to_csv("a.csv", index=False, sep=";", decimal=",")
    return frame


def test_a_settled_config_guesses_nothing(frame, monkeypatch):
    frame.to_csv("test.csv", index=False, sep="\t", encoding="utf-16")
    first = load("a.csv", "dataset.test_path=test.csv", "dataset.val_fraction=0.3")
    settled = File.model_validate(first.resolved_config.model_dump(mode="json"))
    assert (settled.label, settled.left_out, settled.keep_na) == (
        "sick",
        ("visit_id",),
        ("region",),
    )
    assert (settled.group, settled.scale) == ("visit_id", "standard")
    assert (settled.read_as.delimiter, settled.test_read_as.delimiter) == (";", "\t")
    for guess in (
        *("label_column.find", "categories.na_is_a_value", "cells.decimal_mark"),
        *("delimited._encoding", "delimited._with_delimiter", "delimited._quote"),
        *("grid._has_header", "grid._count_titles"),
    ):
        is_of_reader = guess.startswith(("cells", "delimited", "grid"))
        package = "readers" if is_of_reader else "roles"
        monkeypatch.setattr(f"pipeline.datasets.{package}.{guess}", None)
    again = split(settled)
    assert (again.sha256, again.resolved_config) == (first.sha256, settled)


def test_the_same_table_saved_another_way_gives_the_same_data(frame):
    first = load("a.csv")
    frame.to_excel("a.xlsx", index=False)
    frame.to_csv("indexed.csv")
    frame.to_csv("a.csv", index=False, encoding="utf-16")
    for path in ("a.xlsx", "indexed.csv", "a.csv"):
        assert split(varied(first.resolved_config, path=path)).sha256 == first.sha256


@pytest.mark.parametrize(
    "change",
    [
        {"drop": "mass"},
        {"label": "region"},
        {"categorical": "visit_id"},
        {"group": "none"},
        {"missing": "NA"},
    ],
)
def test_a_variation_gives_what_its_command_would(change, frame):
    words = (f"dataset.{key}={value}" for key, value in change.items())
    assert (
        split(varied(load("a.csv").resolved_config, **change)).sha256
        == load("a.csv", *words).sha256
    )


@pytest.mark.parametrize(
    ("then", "path", "found"),
    [
        (r"C:\Users\a\lab", r"c:\users\a\lab\data\fruit.csv", True),
        (r"\\server\share\lab", r"\\server\share\lab\data\fruit.csv", True),
        ("/Users/a/lab", "/Users/a/lab/data/fruit.csv", True),
        (r"C:\lab", r"D:\lab\data\fruit.csv", False),
    ],
)
def test_data_is_found_after_a_move_between_systems(then, path, found, perceptron):
    Path("data").mkdir()
    here = Path(shutil.copy(ROOT / "examples/fruit.csv", "data")).absolute()
    run = perceptron("dataset=file", f"dataset.path={here}", *QUICK).id
    client().set_tag(run, "perceptron.folder", then)
    file = artifacts(run) / "config.yaml"
    file.write_text(file.read_text("utf-8").replace(str(here), path), "utf-8")
    with open_store(Tracking()) as store:
        assert loading.config(store, store.get(run)).dataset.path == (str(here) if found else path)
