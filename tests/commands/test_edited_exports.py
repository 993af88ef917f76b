"""What an export says is checked, made again, or marked as the sender's claim."""

import io
import json
import shutil
import tracemalloc
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from pipeline.cli import main
from pipeline.runtime.progress import Notice
from tests.exchange import edited, members, pack, rows
from tests.support import QUICK, ROOT, all_runs, client

NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("made")
    shutil.copy(empty_store, folder)
    commands = {
        "run": ("dataset=moons", *QUICK),
        "rerun": ("rerun", "last"),
        "sweep": ("-m", "train=classic,averaged", "dataset.val_fraction=0.2", *QUICK),
    }
    with chdir(folder):
        for name, words in commands.items():
            assert main(words) == 0
            assert main(["export", "last", f"{name}.zip"]) == 0
    return folder


def adding(section, **values):
    return lambda run: run[section].update({k.replace("__", "."): v for k, v in values.items()})


def another_score(run):
    score = f"accuracy {run['metrics']['test/accuracy'][0][1]:.4f}"
    assert score in run["tags"][NOTE]
    run["tags"][NOTE] = run["tags"][NOTE].replace(score, "accuracy 0.9999")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (adding("params", train__estimator="SVC"), "its param train.estimator is SVC"),
        (adding("params", dataset__path="exam.csv"), "its param dataset.path is exam.csv"),
        (adding("tags", rerun_of="0" * 32, rerun_verdict="identical"), "not made by `perceptron"),
        (adding("tags", perceptron__plugin="0" * 64), "plugin.py is missing"),
        (another_score, "its description has the accuracy 0.9999"),
        (lambda run: run["dataset"].__setitem__(1, "0" * 32), "the digest of its dataset"),
    ],
)
def test_a_run_that_contradicts_itself_differs_and_is_not_imported(perceptron, made, change, cause):
    edited(made / "run.zip", "x.zip", "run.json", change)
    [row] = rows(perceptron, "x.zip", status=1)
    assert cause in row["reason"]
    assert cause in perceptron("import", "x.zip", status=2).err
    assert not all_runs()


def test_a_key_that_is_added_to_both_the_params_and_the_config_is_caught(command, made):
    edited(made / "run.zip", "a.zip", "run.json", adding("params", dataset__source="mnist"))
    edited(
        "a.zip",
        "x.zip",
        "config.yaml",
        lambda t: t.replace(b"dataset:", b"dataset:\n  source: mnist"),
    )
    assert "has dataset.source" in rows(command, "x.zip", status=1)[0]["reason"]


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("run.json", lambda run: run["dataset"].__setitem__(0, "exam.csv"), "dataset was exam.csv"),
        ("data.json", lambda facts: facts.update(name="exam.csv"), "`name` in data.json"),
        ("data.json", lambda facts: facts["classes"].update(lower=9000), "`classes` in data.json"),
        ("run.json", adding("tags", perceptron__rows="0"), "perceptron.rows was 0"),
        ("run.json", adding("metrics", **{"test/gold": [[0, 1.0]]}), "test/gold was 1"),
    ],
)
def test_what_only_a_rerun_can_tell_differs_and_stays_unverified(
    perceptron, made, member, change, cause
):
    edited(made / "run.zip", "x.zip", member, change)
    assert cause in rows(perceptron, "x.zip", status=1)[0]["reason"]
    run = perceptron("import", "x.zip").id
    perceptron("rerun", run, status=1)
    assert "perceptron.verified" not in client().get_run(run).data.tags


def test_claims_that_nothing_can_check_are_named(command, made):
    own = adding("params", lab="B")
    edited(made / "rerun.zip", "a.zip", "run.json", own)
    edited("a.zip", "x.zip", "run.json", adding("tags", **{NOTE: "I scored 1.0"}))
    [row] = rows(command, "x.zip")
    for claim in ("that it repeats run", "own params (lab)", "own text in the description"):
        assert claim in row["reason"]
    assert rows(command, made / "run.zip")[0]["reason"] == ""


def test_an_imported_description_is_made_again_and_the_senders_text_is_quoted(perceptron, made):
    text = "**Test** 1.0 ![x](http://127.0.0.1:9/x.png)"
    edited(made / "run.zip", "x.zip", "run.json", adding("tags", **{NOTE: text}))
    run = client().get_run(perceptron("import", "x.zip").id)
    ours, theirs = run.data.tags[NOTE].split("which nobody has checked")
    assert f"accuracy {run.data.metrics['test/accuracy']:.4f}" in ours
    assert r"> \*\*Test\*\* 1.0 !\[x\]" in theirs


@pytest.mark.parametrize("name", ["run", "rerun", "sweep"])
def test_only_a_rerun_in_this_store_verifies_an_imported_run(perceptron, made, name):
    edited(made / f"{name}.zip", "x.zip", "run.json", adding("tags", perceptron__verified="me"))
    imported = perceptron("import", "x.zip").id
    theirs = "tags.`perceptron.imported` != ''"
    assert not any("perceptron.verified" in run.data.tags for run in all_runs(theirs))
    perceptron("rerun", imported)
    assert all("perceptron.verified" in run.data.tags for run in all_runs(theirs))
    assert "nothing was added" in perceptron("import", "x.zip").out


def predictions(**changes):
    def change(content):
        arrays, file = dict(np.load(io.BytesIO(content))), io.BytesIO()
        for name, value in changes.items():
            arrays[name] = value(arrays[name])
        np.savez(file, **arrays)
        return file.getvalue()

    return change


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("predictions.npz", predictions(val_row=lambda rows: rows + 10**9)),
        ("predictions.npz", predictions(val_predicted=lambda classes: classes + 7)),
        ("predictions.npz", predictions(val_group=lambda groups: groups[:-1])),
        ("predictions.npz", predictions(val_fold=lambda folds: folds.astype(str))),
        ("files/weights.npz", lambda content: content[:100]),
        ("config.yaml", lambda _: b"[]"),
        ("jobs.json", lambda plan: plan.pop()),
        ("jobs.json", lambda plan: plan[0].pop("config")),
        ("jobs.json", lambda plan: plan[0].pop("rerun_of")),
        ("run.json", adding("tags", perceptron__job="7")),
        ("run.json", adding("tags", perceptron__auto_metric="luck")),
        ("run.json", adding("metrics", **{"../a": [[0, 1.0]]})),
        ("run.json", adding("params", **{"what?": "1"})),
    ],
)
def test_a_damaged_sweep_adds_nothing_and_stops_no_other_file(perceptron, made, member, change):
    edited(made / "sweep.zip", "x.zip", member, change)
    tracemalloc.start()
    said = perceptron("import", "x.zip", made / "run.zip", status=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "x.zip was not imported" in said.err
    assert [run.info.run_id for run in all_runs()] == [said.id]
    assert peak < 200 * 2**20


def test_an_edited_summary_differs_and_is_made_again_by_import(perceptron, made):
    found = members(made / "sweep.zip")
    [name] = [name for name in found if name.endswith("summary.md")]
    table = [line for line in found[name].decode().splitlines() if line.startswith("|")]
    score = table[2].split("|")[-2].strip()
    found[name] = found[name].replace(score.encode(), b"0.1234")
    assert "summary.md" in rows(perceptron, pack("x.zip", found), status=1)[-1]["reason"]
    sweep = perceptron("import", "x.zip").id
    assert "0.1234" not in Path("mlruns", sweep, "artifacts/summary.md").read_text("utf-8")


def test_a_model_that_another_scikit_learn_stored_is_named_as_not_checked(perceptron, monkeypatch):
    from pipeline.external import loading

    def fails(*_):
        raise ValueError("another layout")

    perceptron("export", perceptron("train=sklearn", *QUICK).id, "a.zip")
    here = json.loads(next(Path("mlruns").rglob("environment.json")).read_text("utf-8"))["packages"]
    edited(
        "a.zip",
        "x.zip",
        "environment.json",
        lambda e: e["packages"].update({"scikit-learn": "9.9"}),
    )
    monkeypatch.setattr(loading, "load", fails)
    [row] = rows(perceptron, "x.zip")
    assert row["verdict"] == "identical"
    assert (
        f"does not load here: scikit-learn was 9.9 and is {here['scikit-learn']}" in row["reason"]
    )
    assert "does not predict" in rows(perceptron, "a.zip", status=1)[0]["reason"]


def with_edited_parent(made, change):
    found = members(made / "sweep.zip")
    name = f"runs/{json.loads(found['export.json'])['runs'][0]}/run.json"
    return edited(made / "sweep.zip", "x.zip", name, change)


def test_a_sweeps_parent_has_no_results_of_its_own(perceptron, made):
    with_edited_parent(made, adding("metrics", **{"test/accuracy": [[0, 0.999]]}))
    assert "it has the metric test/accuracy" in rows(perceptron, "x.zip", status=1)[-1]["reason"]
    assert "test/accuracy" in perceptron("import", "x.zip", status=2).err


def test_a_sweeps_unchecked_claims_are_named(command, made):
    with_edited_parent(made, adding("params", lab="B"))
    assert "not checked: its author's own params (lab)" in rows(command, "x.zip")[-1]["reason"]
    assert len(rows(command, made / "sweep.zip")) == 2


def test_half_a_count_of_jobs_does_not_break_the_list_of_runs(perceptron, made):
    edited(made / "run.zip", "x.zip", "run.json", adding("metrics", **{"sweep/jobs": [[0, 2]]}))
    perceptron("import", "x.zip")
    assert " test 0." in perceptron("runs").out


def test_a_score_that_the_predictions_do_not_give_is_not_imported(perceptron, made):
    def change(run):
        run["metrics"]["test/accuracy"] = [[0, 0.99]]
        del run["tags"][NOTE]

    edited(made / "run.zip", "x.zip", "run.json", change)
    assert "predictions.npz gives" in perceptron("import", "x.zip", status=2).err


def test_a_number_in_a_name_or_a_remark_is_not_taken_for_a_score(perceptron):
    run = perceptron("dataset=moons", "tracking.name='accuracy 0.9512'", *QUICK).id
    assert rows(perceptron, ".")[0]["reason"] == ""
    note = client().get_run(run).data.tags[NOTE]
    client().set_tag(run, NOTE, note.replace("**Test**", "I hoped for accuracy 0.9900. **Test**"))
    assert rows(perceptron, ".")[0]["reason"].endswith("own text in the description")


def test_a_sweep_that_came_without_a_job_is_not_confirmed(perceptron, made):
    whole = members(made / "sweep.zip")
    job = json.loads(whole["export.json"])["runs"][-1]
    pack("a.zip", {name: content for name, content in whole.items() if job not in name})
    edited("a.zip", "x.zip", "export.json", lambda index: index["runs"].pop())
    with pytest.warns(Notice, match="came with 1"):
        sweep = perceptron("import", "x.zip").id
    perceptron("rerun", sweep)
    assert "perceptron.verified" not in client().get_run(sweep).data.tags


def test_a_sweep_is_not_called_identical_if_its_jobs_cannot_be_checked(command):
    export = ROOT / "tests/learners/format-2/variable-rerun.zip"  # its plugin is not given
    assert {row["verdict"] for row in rows(command, export, status=2)} == {"can't be checked"}
