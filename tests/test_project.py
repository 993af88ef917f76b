"""A user's own project: a loader, modules beside the plugin, the commit, packages and tags."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

import pipeline
from pipeline import stages
from pipeline.config.tags import users_own
from pipeline.runtime import plugins, provenance
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, all_runs, artifacts, children, client, config, load

LOADER = """
import numpy as np

def blobs(rows=40, shift=3.0):
    print("loading")
    y = np.arange(rows) % 2
    return np.random.randn(rows, 2) + shift * y[:, None], np.array(["cat", "dog"])[y]

def parted():
    return *blobs(), *blobs()

def digits():
    return np.random.randint(0, 256, (20, 28, 28), np.uint8), [0, 1] * 10

def needy(folder):
    raise OSError(folder)
"""
BLOBS = ("--plugin", "mine.py", "dataset=plugin", "dataset.loader=blobs")


@pytest.fixture(autouse=True)
def mine(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("mine.py").write_text(LOADER, "utf-8")


def loaded(data, *words):
    with plugins.using(plugins.Plugin("p.py", b"def rows(): return DATA", objects={"DATA": data})):
        sys.modules.pop(plugins.module_name(plugins.current().sha256), None)
        return stages.load(config("dataset=plugin", "dataset.loader=rows", *words), Memo())


def test_a_frame_is_split_and_guarded_as_its_file_is():
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(30), 6))
    frame = pd.DataFrame({"id": range(180), "patient_id": [f"p{n}" for n in who]})
    frame["size"] = (rng.normal(size=30)[who] * 5 + rng.normal(size=180)).round(3)
    frame["label"] = np.array(["ill", "well"])[who % 2]
    frame.to_csv("table.csv", index=False)
    ours, of_file = loaded(frame), load("table.csv")
    assert ours.sha256 == of_file.sha256
    assert ours.resolved_config.group == "patient_id"
    assert ours.encoding.columns == ["size"]


def test_y_can_not_become_a_feature():
    with pytest.raises(BadInput, match=r"Leave out dataset\.label"):
        loaded((np.eye(4), [0, 1] * 2), "dataset.label=1")


@pytest.mark.parametrize("kind", ["texts", "sparse"])
def test_texts_and_sparse_rows_stay_sparse(kind):
    y = ["good", "bad"] * 30
    texts = [f"the film was {word} and we saw it {n} times in town" for n, word in enumerate(y)]
    matrix = sparse.random_array((60, 10**6), density=2e-5, rng=0)
    data = loaded((texts if kind == "texts" else matrix, y))
    assert sparse.issparse(data.train.x)
    assert sorted(data.classes) == ["bad", "good"]


def test_images_keep_their_shape_and_their_own_test_part():
    x = np.random.default_rng(0).integers(0, 256, (30, 4, 5), np.uint8)
    y = ["a", "b", "c"] * 10
    data = loaded((x[:21], y[:21], x[21:], y[21:]))
    assert data.encoding.image == [4, 5]
    assert data.classes == ("a", "b", "c")
    assert np.array_equal(data.test.x, x[21:].reshape(9, 20))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (None, "should be a data frame"),
        ((np.eye(4), [0, 1, 0]), "4 rows in X, but 3 labels"),
        ((np.eye(4), np.eye(4)[:2] + 1, [0, 1, 0, 1], [0, 1]), "not that of train_test_split"),
        (([[1, 2], [3]], [0, 1]), "The result of rows has a faulty X"),
        ((np.eye(4), [0, 1] * 2, np.eye(2), [0, 1]), r"\(4,\) in X, but \(2,\) in X_test"),
        (pd.DataFrame(), "is empty"),
        ((pd.DataFrame({"a": [1, 2], "k": [0, 1]}), pd.Series([0, 1], name="k")), "which is y"),
    ],
)
def test_a_wrong_result_is_explained(data, said):
    with pytest.raises(BadInput, match=f"(?i){said}"):
        loaded(data)


@pytest.mark.system
@pytest.mark.parametrize(
    ("words", "said"),
    [
        (BLOBS[2:], "Add --plugin"),
        (BLOBS[:3], "add dataset.loader=NAME"),
        ((*BLOBS, "dataset.params.row=3"), "It has rows, shift"),
        ((*BLOBS[:3], "dataset.loader=needy"), "needs dataset.params.folder"),
        ((*BLOBS, "dataset.delimiter=;"), "It is for dataset=file"),
        (("dataset=mnist", "dataset.test_fraction=0"), "dataset=synthetic, and, or, xor"),
        (("dataset=python",), "is for data="),
        (("tracking.tags.weights_sha256=0",), "set by the run"),
        (("tracking.tags.mlflow.user=ada",), "set by the run"),
        (("-m", "seed=0,1", "tracking.tags.s=${seed}"), "share their tracking.tags"),
    ],
)
def test_bad_input_leaves_nothing_behind(words, said, command):
    assert said in command(*words, status=2).err
    assert not Path("mlflow.db").exists()


def test_an_argument_applies_to_the_loaders_that_have_it():
    from pipeline.hydra_app import compose

    words = ["-m", "dataset=plugin", "dataset.loader=blobs,needy", "dataset.params.folder=x"]
    with plugins.using(plugins.Plugin.read("mine.py")):
        configs = compose.Composer(compose.parse_flags(words)).request().configs
    assert [one.dataset.params for one in configs] == [{}, {"folder": "x"}]


@pytest.mark.system
def test_a_rerun_names_a_loader_whose_result_changed(perceptron):
    Path("shift.txt").write_text("3", "utf-8")
    Path("mine.py").write_text(
        LOADER.replace("shift *", "int(open('shift.txt').read()) *"), "utf-8"
    )
    first = perceptron(*BLOBS, "dataset.params.rows=60", *QUICK)
    assert "loading" not in first.out
    assert "identical" in perceptron("rerun", first.id, *BLOBS[:2]).out
    Path("shift.txt").write_text("4", "utf-8")
    said = perceptron("rerun", first.id, *BLOBS[:2], status=1).out
    assert "the loader blobs returned other data" in said


@pytest.mark.system
def test_a_learner_is_one_config_whether_or_not_a_loader_gave_its_data(perceptron):
    words = ("dataset=plugin,moons", "train=averaged", *QUICK)
    perceptron("-m", *BLOBS[:2], BLOBS[3], *words)
    rows = json.loads(perceptron("compare", "--format", "json").out)
    assert len(rows) == 2
    assert "plugin=" not in perceptron("compare").out
    assert not any("train.plugin" in row for row in rows)


def write_project(folder, value):
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    Path(folder, "mine.py").write_text(
        "def get():\n    import helper\n    return helper.VALUE", "utf-8"
    )
    Path(folder, "helper.py").write_text("import PIL\nfrom parts.values import VALUE", "utf-8")
    Path(folder, "parts", "values.py").write_text(f"VALUE = {value}", "utf-8")
    return plugins.Plugin.read(f"{folder}/mine.py")


def test_each_plugin_gets_its_own_modules_as_they_were_read():
    read = [write_project("a", 1), write_project("b", 2), write_project("a", 3)]
    Path("b", "helper.py").unlink()  # as on a worker's machine
    values = []
    for plugin in read:
        with plugins.using(plugin):
            values.append(plugins.find("get")())
    assert values == [1, 2, 3]


def test_a_changed_module_is_named():
    environments = []
    for value in (1, 2):
        with plugins.using(write_project("a", value)):
            environments.append(provenance.environment())
    [change] = provenance.changes(*environments)
    assert "parts/values.py" in change
    assert environments[0]["packages"]["pillow"] == metadata.version("pillow")


@pytest.mark.system
def test_a_requirement_has_its_distributions_name_and_no_local_version(tmp_path):
    info = tmp_path / "site" / "Fire_Wood-2.5.0+cpu.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: Fire_Wood\nVersion: 2.5.0+cpu\n", "utf-8")
    (info / "RECORD").write_text("kindling/__init__.py,,\n", "utf-8")
    (info / "top_level.txt").write_text("kindling\n", "utf-8")
    sys.path.append(str(info.parent))
    plugin = plugins.Plugin("p.py", b"import os, pipeline, absent\nfrom kindling import nn")
    assert provenance.requirements(plugin) == {"fire-wood": "2.5.0"}
    with plugins.using(plugin):
        assert provenance.environment()["packages"]["fire-wood"] == "2.5.0+cpu"


def git(*words):
    author = ("-c", "user.name=Ada", "-c", "user.email=ada@example.org")
    return subprocess.check_output(["git", *author, *words], text=True).strip()


@pytest.mark.system
def test_a_run_records_the_users_commit_and_no_remote(perceptron):
    git("init", "-q")
    assert provenance.project() is None
    git("remote", "add", "origin", "https://ada:hunter22@example.org/lab.git")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    with plugins.using(plugins.Plugin.read("mine.py")):
        assert provenance.project().dirty  # the commit lacks the plugin
    git("add", "mine.py")
    git("commit", "-qm", "Add the plugin")
    sweep = perceptron("-m", *BLOBS, "seed=0,1", *QUICK)
    commit = git("rev-parse", "HEAD")
    for run in [client().get_run(sweep.id), *children(sweep.id)]:
        assert run.data.tags["mlflow.source.git.commit"] == commit
        assert run.data.tags["mlflow.source.git.dirty"] == "false"
        stored = (artifacts(run.info.run_id) / "environment.json").read_text("utf-8")
        assert json.loads(stored)["project"] == {"commit": commit, "dirty": False}
        assert "hunter22" not in stored + str(run.data.tags)
    Path("mine.py").write_text(LOADER + "\n", "utf-8")
    assert provenance.project() == (commit, True)


@pytest.mark.system
def test_our_own_commit_is_never_the_users(perceptron, monkeypatch):
    assert "mlflow.source.git.commit" not in pipeline.run(*QUICK).record.tags
    monkeypatch.chdir(ROOT)
    assert provenance.project() is None


@pytest.mark.system
def test_tags_reach_sweeps_jobs_and_reruns(perceptron):
    typed = ("tracking.tags.note=été, (draft)", "tracking.tags.team.size=3")
    tags = {"note": "été, (draft)", "team.size": "3"}
    sweep = perceptron("-m", "seed=0", *typed, *QUICK)
    perceptron("resume", sweep.id, "seed=1", "tracking.tags.grown=yes")
    found = {run.info.run_name[-2:]: users_own(run.data.tags) for run in all_runs()}
    assert found == {"s0": tags, "s1": tags | {"grown": "yes"}, "ep": tags | {"grown": "yes"}}
    again = perceptron("rerun", children(sweep.id)[0].info.run_id, "tracking.tags.why=check")
    assert users_own(client().get_run(again.id).data.tags) == {"why": "check"}


@pytest.mark.system
def test_the_mlflow_model_has_the_plugins_modules_and_packages(perceptron, tmp_path):
    helper = "import PIL\nclass Rule:\n    def of(self, X): return (X[:, 0] > 0).astype(int)"
    Path("helper.py").write_text(helper, "utf-8")
    Path("mine.py").write_text(
        "import helper\nclass Mine:\n    def fit(self, X, y): self.rule = helper.Rule()\n"
        "    def predict(self, X): return self.rule.of(X)",
        "utf-8",
    )
    run = perceptron("--plugin", "mine.py", "train=Mine", "report.plots=false")
    [requirements] = Path("mlruns").rglob("requirements.txt")
    assert f"pillow=={metadata.version('pillow')}" in requirements.read_text("utf-8").split()
    code = f"import mlflow; mlflow.pyfunc.load_model({str(requirements.parent.absolute())!r})"
    subprocess.run([sys.executable, "-c", f"{code}.predict([[1, 0]])"], cwd=tmp_path, check=True)
    assert "identical" in perceptron("rerun", run.id, "--plugin", "mine.py").out
    Path("helper.py").write_text(helper.replace(">", "<"), "utf-8")
    with pytest.warns(Notice, match=r"helper\.py has changed"):
        pipeline.load_model(run.id, plugin="mine.py")


@pytest.mark.system
def test_runs_on_two_versions_of_a_module_are_not_pooled(perceptron):
    Path("mine.py").write_text(
        "import helper\nclass Mine:\n    def fit(self, X, y): pass\n"
        "    def predict(self, X): return (X[:, 0] > helper.CUT).astype(int)",
        "utf-8",
    )
    Path("helper.py").write_text("CUT = 0", "utf-8")
    perceptron("-m", *BLOBS[:2], "dataset=moons", "train=Mine", "seed=0,1", *QUICK)
    Path("helper.py").write_text("CUT = 1", "utf-8")
    perceptron("resume", "last", "seed=2", *BLOBS[:2])
    rows = json.loads(perceptron("compare", "--format", "json").out)
    assert sorted(row["n"] for row in rows) == [1, 2]


@pytest.mark.system
@pytest.mark.parametrize("mode", [(), ("-m",)])
def test_a_test_fraction_beside_a_loaders_test_part_gets_a_notice(mode, perceptron, recwarn):
    def notices(*words):
        recwarn.clear()
        perceptron(*mode, *BLOBS[:3], *words, *QUICK)
        return [one for one in recwarn if "test_fraction has no effect" in str(one.message)]

    assert not notices("dataset.loader=parted")
    assert not notices("dataset.loader=blobs", "dataset.test_fraction=0.5")
    assert notices("dataset.loader=parted", "dataset.test_fraction=0.2")


@pytest.mark.system
def test_a_loaders_pictures_are_never_framed_as_digits(perceptron):
    perceptron(*BLOBS[:3], "dataset.loader=digits", *QUICK)
    Image.fromarray(255 * np.eye(28, dtype=np.uint8)).save("new.png")
    assert "only your own code" in perceptron("predict", "last", "new.png", status=2).err
    np.save("new.npy", np.asarray(Image.open("new.png"))[None])
    assert len(perceptron("predict", "last", "new.npy").out.splitlines()) == 2


@pytest.mark.system
def test_a_rerun_can_remove_an_argument(perceptron):
    run = perceptron(*BLOBS, "dataset.params.rows=60", "train=SVC", "train.params.C=9", *QUICK).id
    for word in ("~train.params.C", "~dataset.params.rows"):
        assert f"with {word}: there is nothing" in perceptron("rerun", run, word, *BLOBS[:2]).out
    assert "can't be used" in perceptron("rerun", run, "~train.params.c", status=2).err


def test_a_notice_names_the_callers_line():
    with pytest.warns(Notice) as caught:
        config("train.tune_folds=5")
    assert Path(caught[0].filename).is_relative_to(ROOT / "tests")
