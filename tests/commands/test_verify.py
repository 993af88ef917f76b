import io
import json
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest

from pipeline import stages
from pipeline.cli import main
from pipeline.experiments.sharing import limits
from pipeline.runtime.progress import Notice
from tests.exchange import FRUIT, edited, members, other_weights, pack, rows, snapshot
from tests.support import QUICK, ROOT, artifacts, children, client, sql

UNCHECKED = "can't be checked"


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_store):
    """A run's export and a sweep's."""
    folder = tmp_path_factory.mktemp("made")
    shutil.copy(empty_store, folder)
    sweep = ("-m", "train=classic,averaged", "seed=0,1", "dataset.val_fraction=0.2", *QUICK)
    with chdir(folder):
        for name, words in {"run": ("dataset=moons", "report.plots=false"), "sweep": sweep}.items():
            assert main(words) == main(["export", "last", f"{name}.zip"]) == 0
    return folder


def test_a_row_for_each_run_and_nothing_is_written(command, made):
    before = snapshot(made)
    found = rows(command, made / "*.zip", made)
    assert [row["verdict"] for row in found] == ["identical"] * 10
    assert snapshot(made) == before and not list(Path().iterdir())
    with chdir(made):
        for row in found:
            run = client().get_run(row["id"])
            assert row["score"] == run.data.metrics["test/accuracy"] and row["tested_on"] == "test"
            assert (row["user"], row["name"]) == (run.data.tags["mlflow.user"], run.info.run_name)
    assert f"test {found[0]['score']:.4f}" in command("verify", made / "run.zip").out
    assert command("verify", made / "run.zip", "--format=csv").out.startswith("source,id,")


def point(name, index, value):
    return lambda run: run["metrics"][name][index].__setitem__(1, value)


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("run.json", point("test/accuracy", 0, 0.999), "test/accuracy was 0.999"),
        ("run.json", point("train/accuracy", 1, 0.999), "train/accuracy at step"),
        ("files/weights.npz", other_weights, "`direction` in weights.npz"),
        ("model/weights.npz", other_weights, "MLflow model"),
        ("config.yaml", lambda text: text.replace(b"\nseed: 0", b"\nseed: 1"), "param seed is 0"),
        ("run.json", lambda run: run["params"].update({"dataset.noise": "9"}), "dataset.noise"),
        ("run.json", lambda run: run["tags"].update({"perceptron.seedless": "true"}), "seedless"),
    ],
)
def test_a_change_to_a_run_is_caught(command, made, member, change, cause):
    [row] = rows(command, edited(made / "run.zip", "x.zip", member, change), status=1)
    assert row["verdict"] == "differs" and cause in row["reason"]


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("export.json", lambda index: index["runs"].pop(), "4 jobs finished, but it holds 3"),
        ("jobs.json", lambda plan: plan.pop(), "jobs.json has 3"),
        ("jobs.json", lambda plan: plan.reverse(), "another seed"),
        ("summary.csv", lambda text: text.replace(b"False", b"True"), "best in row 1"),
        ("summary.md", lambda text: text + b"Best: [classic]", "summary.md"),
    ],
)
def test_a_sweep_that_is_not_whole_is_caught(command, made, member, change, cause):
    *jobs, sweep = rows(command, edited(made / "sweep.zip", "x.zip", member, change), status=1)
    assert {job["verdict"] for job in jobs} == {"identical"}
    assert sweep["verdict"] == "differs" and cause in sweep["reason"]


def test_a_job_that_was_taken_out_is_missed(perceptron, made):
    whole = members(made / "sweep.zip")
    job = json.loads(whole["export.json"])["runs"][-1]
    pack("x.zip", {name: content for name, content in whole.items() if job not in name})
    assert [row["verdict"] for row in rows(perceptron, "x.zip", status=1)][2:] == [
        "identical",
        "differs",
    ]
    assert "incomplete" in perceptron("import", "x.zip", status=2).err
    edited("x.zip", "y.zip", "export.json", lambda index: index["runs"].pop())
    with pytest.warns(Notice, match="4 of its jobs finished, but it came with 3"):
        perceptron("import", "y.zip")


def test_changes_in_a_store_are_caught(command, made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    [(sweep,)] = sql("SELECT run_uuid FROM tags WHERE value = 'sweep'")
    first, second, third, _ = (job.info.run_id for job in children(sweep))
    client().delete_run(first)
    client().set_terminated(second, "KILLED")
    sql("UPDATE latest_metrics SET value = 2 WHERE key = 'test/f1' AND run_uuid = ?", third)
    found = {row["id"]: row["verdict"] for row in rows(command, "mlflow.db", status=1)}
    assert (found[sweep], found[second], found[third]) == ("differs", UNCHECKED, "differs")


def test_a_training_score_is_not_shown_as_a_test_score(perceptron):
    perceptron("export", perceptron("dataset.test_fraction=0", *QUICK).id, "a.zip")
    edited(
        "a.zip", "x.zip", "run.json", lambda r: r["tags"].update({"perceptron.tested_on": "test"})
    )
    found = rows(perceptron, "a.zip", "x.zip", status=1)
    assert [(row["tested_on"], row["verdict"]) for row in found] == [
        ("training", "identical"),
        ("training", "differs"),
    ]


def test_where_the_data_is_looked_for(perceptron, tmp_path):
    fruit, inbox = Path(shutil.copy(ROOT / "examples/fruit.csv", ".")), tmp_path / "inbox"
    good, other = fruit.read_text("utf-8"), fruit.read_text("utf-8").replace("red", "green")
    inbox.mkdir()
    perceptron("export", perceptron(*FRUIT, *QUICK).id, inbox / "bare.zip")
    perceptron("export", "last", inbox / "full.zip", "--with-data")
    (inbox / "fruit.csv").write_text(other, "utf-8")
    rows(perceptron, inbox / "bare.zip")  # at the stored path, though another has its name
    edited(inbox / "full.zip", "x.zip", "fruit.csv", lambda _: other.encode())
    assert "the data changed" in rows(perceptron, "x.zip", status=1)[0]["reason"]
    copy = shutil.copytree(".", tmp_path / "copy")
    fruit.unlink()
    rows(perceptron, inbox / "full.zip", copy)
    assert "the data changed" in rows(perceptron, inbox / "bare.zip", status=1)[0]["reason"]
    (inbox / "fruit.csv").write_text(good, "utf-8")
    rows(perceptron, inbox / "bare.zip")
    (inbox / "fruit.csv").unlink()
    assert "fruit.csv, is not here" in rows(perceptron, inbox / "bare.zip", status=2)[0]["reason"]


def test_bad_files_are_refused_and_stop_no_other(command, made, empty_store, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_FILE", limits.MIB)
    good, zeros, nested = members(made / "run.zip"), bytes(limits.MIB + 1), io.BytesIO()
    run = f"runs/{json.loads(good['export.json'])['runs'][0]}"
    pack(nested, {"weights.npy": zeros})
    classifier = pack(io.BytesIO(), {"skops.npy": b"header" + nested.getvalue()})
    cases = {
        "up": ({f"{run}/files/../../../../up.txt": b""}, "not the name of a file"),
        "root": ({f"{run}/files/{tmp_path}/root.txt": b""}, "not the name of a file"),
        "windows": ({f"{run}/files/..\\up.txt": b""}, "not the name of a file"),
        "twice": ({f"{run}/files/WEIGHTS.npz": b""}, "twice"),
        "large": ({f"{run}/files/large": zeros}, "limit of 1 MiB"),
        "nested": ({f"{run}/files/weights.npz": nested.getvalue()}, "limit of 1 MiB"),
        "deeper": ({f"{run}/model/weights.npz": classifier.getvalue()}, "limit of 1 MiB"),
        "model": ({f"{run}/files/model/MLmodel": b""}, "could run"),
        "newer": ({"export.json": good["export.json"].replace(b": 1", b": 2")}, "newer"),
        "json": ({f"{run}/run.json": b"[" * 10**5}, "not JSON"),
        "fields": ({f"{run}/run.json": b"{}"}, "`name` in"),
    }
    bad = {pack(f"{name}.zip", good | more): cause for name, (more, cause) in cases.items()}
    bad[pack("lost.zip", {k: v for k, v in good.items() if "predictions" not in k})] = "incomplete"
    bad[pack("essay.zip", {"essay.txt": b""})] = "did not write it"
    Path("cut.zip").write_bytes((made / "run.zip").read_bytes()[:5000])
    with zipfile.ZipFile(shutil.copy(made / "run.zip", "bzip.zip"), "a", zipfile.ZIP_BZIP2) as file:
        file.writestr("more", b"")
    bad |= {"cut.zip": "cut off", "bzip.zip": "compressed by a method", "none*.zip": "no such file"}

    Path("empty").mkdir()
    before = snapshot(tmp_path)
    errors = command("import", *bad, status=2).err.splitlines()
    for cause, error in zip(bad.values(), errors, strict=True):
        assert cause in error
    bad |= {str(empty_store.parent): "no runs", "empty": "There is no empty"}
    *refused, last = rows(command, *bad, made / "run.zip", status=2)
    for cause, row in zip(bad.values(), refused, strict=True):
        assert row["verdict"] == UNCHECKED and cause in row["reason"], row
    assert last["verdict"] == "identical" and snapshot(tmp_path) == before


def test_nothing_in_a_config_is_run(command, made):
    call = b"!!python/object/apply:os.mkdir [ran]"
    edited(made / "run.zip", "x.zip", "config.yaml", lambda _: call)
    assert "not plain YAML" in rows(command, "x.zip", status=2)[0]["reason"]
    assert not Path("ran").exists()


def test_the_rows_so_far_are_shown_after_ctrl_c(command, made, monkeypatch):
    run = stages.run

    def interrupted(config, memo):
        if config.seed:
            raise KeyboardInterrupt
        return run(config, memo)

    monkeypatch.setattr(stages, "run", interrupted)
    said = command("verify", made / "run.zip", made / "sweep.zip", status=130)
    assert said.out.count("identical") == 2 and "sweep.zip was not checked" in said.err


@pytest.mark.system
def test_a_plugin_is_run_only_if_it_is_named(perceptron):
    Path("mine.py").write_text(
        "from sklearn.linear_model import RidgeClassifier\n"
        "open('ran', 'w').close()\n"
        "class Mine(RidgeClassifier): pass\n",
        "utf-8",
    )
    plugin = ("--plugin", "mine.py")
    run = perceptron(*plugin, "train=sklearn", "train.estimator=Mine", "report.plots=false").id
    Path("ran").unlink()
    perceptron("export", run, "a.zip")
    assert "--plugin" in rows(perceptron, "a.zip", status=2)[0]["reason"]
    client().delete_run(run)
    with pytest.warns(Notice, match="without its MLflow model"):
        bare = perceptron("import", "a.zip").id
    assert not client().get_run(bare).outputs.model_outputs and not Path("ran").exists()

    client().delete_run(bare)
    assert client().get_run(perceptron("import", "a.zip", *plugin).id).outputs.model_outputs
    [row] = rows(perceptron, "a.zip", *plugin)
    assert row["verdict"] == "identical" and "predictions" in row["reason"]


def test_an_old_summary_is_held_to_its_own_way_of_pooling(perceptron):
    """Format 1 gave each `dataset.seed` a row, where today they share one."""
    sweep = perceptron("-m", "dataset.seed=0,1", *QUICK).id
    jobs = sorted(children(sweep), key=lambda job: job.data.params["dataset.seed"])
    scores = [job.data.metrics["test/accuracy"] for job in jobs]
    client().set_tag(sweep, "format_version", "1")
    table = ["dataset.seed,examples_seen,n,test/accuracy_mean,test/accuracy_std"]
    table += [f"{seed},200.0,1,{score}," for seed, score in enumerate(scores)]
    (artifacts(sweep) / "summary.csv").write_text("\n".join(table), "utf-8")
    shown = "".join(f"| {seed} | {score:.4f} |\n" for seed, score in enumerate(scores))
    (artifacts(sweep) / "summary.md").write_text(f"| a | b |\n| --- | --- |\n{shown}", "utf-8")
    assert len(rows(perceptron, ".")) == 2
    (artifacts(sweep) / "summary.csv").write_text(
        "\n".join([*table[:2], "1,200.0,1,0.123,"]), "utf-8"
    )
    assert "is 0.123" in rows(perceptron, ".", status=1)[-1]["reason"]


@pytest.mark.system
def test_the_result_of_a_search_is_checked(perceptron):
    words = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "dataset.val_fraction=0.2")
    sweep = perceptron("-m", *words, "train.learning_rate=interval(0.1,1)", *QUICK).id
    assert len(rows(perceptron, ".")) == 2
    file = artifacts(sweep) / "optimization_results.yaml"
    file.write_text(file.read_text("utf-8").replace("best_value: ", "best_value: 1"), "utf-8")
    assert file.name in rows(perceptron, ".", status=1)[-1]["reason"]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [(b"examples seen", b"rows shown", 0), (b"No clear winner", b"Best", 1)],
)
def test_another_versions_summary_may_have_other_words_but_no_other_claims(
    command, made, old, new, status
):
    found = members(made / "sweep.zip")
    for name in found:
        if name.endswith("environment.json"):
            found[name] = json.dumps(json.loads(found[name]) | {"code_sha256": "0"}).encode()
        elif name.endswith("summary.md"):
            found[name] = found[name].replace(b"A tie at", b"No clear winner:")
            assert old in found[name]
            found[name] = found[name].replace(old, new)
    assert len(rows(command, pack("x.zip", found), status=status)) == 4 + status


@pytest.mark.system
def test_rows_that_a_test_file_shares_stand_beside_every_score(perceptron):
    lines = (ROOT / "examples/fruit.csv").read_text("utf-8").splitlines()
    Path("train.csv").write_text("\n".join(lines[:-10]), "utf-8")
    Path("test.csv").write_text("\n".join([lines[0], *lines[-20:]]), "utf-8")
    data = ("dataset=file", "dataset.path=train.csv", "dataset.test_overlap=keep", *QUICK)
    said = "The training file has 10 of the 20 test rows"
    sweep = perceptron("-m", *data, "dataset.test_path=test.csv", "train=classic,averaged")
    assert said in sweep.out and said in perceptron("compare").out
    assert all(said in r["reason"] and r["tested_on"] == "mixed" for r in rows(perceptron, "."))
    assert perceptron("runs", "--jobs").out.count("mixed") == 2
    assert perceptron("compare", "--format", "csv").out.count("mixed") == 2
    alone = perceptron(*data, "dataset.test_path=test.csv")
    assert "Not clean, with 10 rows also in the training file: accuracy" in alone.out
    both = perceptron("compare", alone.id, perceptron(*data).id).out
    assert f"test_path=test.csv: {said}" in both
    job = children(sweep.id)[0].info.run_id
    for run in (sweep.id, job):
        perceptron("report", run, "--out", f"{run}.html")
        assert said in Path(f"{run}.html").read_text("utf-8")
    client().delete_tag(job, "perceptron.leaked")
    assert "perceptron.leaked was absent" in perceptron("rerun", job, status=1).out

    same = perceptron(*data, "dataset.test_path=train.csv")
    assert f"train.csv: {len(lines) - 11} rows" in same.out
    assert "None: the training file has" in same.out and "95% interval" not in same.out
    perceptron("export", same.id, "same.zip", "--with-data")
    assert rows(perceptron, "same.zip")[0]["tested_on"] == "training"
