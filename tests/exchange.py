"""For the tests of exported files. Those are read and edited with `zipfile` and `json` alone."""

import io
import json
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from tests.support import all_runs, client

FRUIT = ("dataset=file", "dataset.path=fruit.csv", "train.epochs=2")


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def pack(path, found):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in found.items():
            file.writestr(name, content)
    return path


def edited(source, target, name, change):
    """A copy in which the last member whose name ends so is changed. JSON is changed in place."""
    found = members(source)
    member = [member for member in found if member.endswith(name)][-1]
    if name.endswith(".json"):
        change(tree := json.loads(found[member]))
        found[member] = json.dumps(tree).encode()
    else:
        before, found[member] = found[member], change(found[member])
        assert found[member] != before
    return pack(target, found)


def other_weights(content):
    arrays, file = dict(np.load(io.BytesIO(content))), io.BytesIO()
    arrays["direction"][0, 0] += 1
    np.savez(file, **arrays)
    return file.getvalue()


def rows(command, *paths, status=0):
    return json.loads(command("verify", *paths, "--format", "json", status=status).out)


def snapshot(folder):
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def imported(uri=None):
    """By the id that each had first."""
    found = all_runs("tags.`perceptron.imported` != ''", uri)
    by_id = {
        run.data.tags["perceptron.imported"]: client(uri).get_run(run.info.run_id) for run in found
    }
    assert len(by_id) == len(found)
    return by_id


def facts(run_id, scratch, uri=None):
    """What MLflow's public calls tell of a run, but for what has an id in it."""
    mlflow = client(uri)
    run = mlflow.get_run(run_id)
    own = ("perceptron.process", "perceptron.launch", "perceptron.request", "perceptron.imported")
    links = ("mlflow.parentRunId", "rerun_of", "mlflow.note.content")
    (folder := Path(scratch, run_id)).mkdir(parents=True)
    with chdir(folder):
        root = Path(mlflow.download_artifacts(run_id, "", "."))
        files = {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}
    return {
        "info": (run.info.run_name, run.info.status, run.info.start_time, run.info.end_time),
        "params": run.data.params,
        "tags": {key: value for key, value in run.data.tags.items() if key not in own + links},
        "curves": {
            name: sorted((m.step, m.value) for m in mlflow.get_metric_history(run_id, name))
            for name in run.data.metrics
        },
        "inputs": [one.dataset.to_dictionary() for one in run.inputs.dataset_inputs],
        "models": len(run.outputs.model_outputs),
        "files": {
            name: None if name.stem == "summary" else content
            for name, content in files.items()
            if name.parts[0] != "with-data"
        },
    }
