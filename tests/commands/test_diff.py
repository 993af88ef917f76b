"""`perceptron diff`, and the words of a sweep's rerun."""

import json
import shutil
from pathlib import Path

import pytest

from pipeline.experiments.reproduce.job_groups import DIFFERS, IDENTICAL, JobGroups, JobPair
from pipeline.runtime.progress import Notice
from tests.exchange import FRUIT
from tests.support import QUICK, ROOT, artifacts, children, client

MOONS = ("dataset=moons", "train=classic", *QUICK)


def first_line(said):
    return said.out.splitlines()[0]


def test_two_runs_differ_in_settings_code_and_results(perceptron):
    old, new = perceptron(*MOONS).id, perceptron(*MOONS, "train.epochs=1").id
    file = artifacts(old) / "environment.json"
    then = json.loads(file.read_text("utf-8"))
    file.write_text(json.dumps(then | {"commit": "a" * 40, "packages": {"numba": "0.1"}}), "utf-8")
    said = perceptron("diff", old, new, status=1).out
    scores = [client().get_run(run).data.metrics["test/accuracy"] for run in (old, new)]
    assert said.startswith("The results differ: test/accuracy {:.4f} → {:.4f}".format(*scores))
    assert "Settings   train.epochs: 10 → 1\nData       no change\n" in said
    assert "commit: aaaaaaaa → " in said
    assert f"numba: 0.1 → {then['packages']['numba']}" in said
    assert "numpy" not in said


@pytest.mark.system
def test_identical_is_said_only_of_the_same_task_with_the_same_weights(perceptron):
    old = perceptron(*MOONS).id
    assert "identical" in first_line(perceptron("diff", old, perceptron(*MOONS).id))
    easy = ("train=classic", "dataset.class_sep=9", "dataset.flip_y=0", *QUICK)
    said = perceptron("diff", perceptron(*easy).id, perceptron(*easy, "train.epochs=99").id)
    assert first_line(said).startswith("The results agree, though the settings")
    assert "identical" not in said.out
    scaled = perceptron("diff", old, perceptron(*MOONS, "train.learning_rate=4").id, status=1).out
    assert "the weights: digest" in scaled
    assert "test/accuracy" not in scaled


@pytest.mark.system
def test_an_edited_file_is_told_from_another_split(perceptron):
    fruit = Path(shutil.copy(ROOT / "examples/fruit.csv", "."))
    old, split = perceptron(*FRUIT, *QUICK).id, perceptron(*FRUIT, "dataset.seed=2", *QUICK).id
    assert "fruit.csv: the same rows, split" in perceptron("diff", old, split, status=1).out
    fruit.write_text("\n".join(fruit.read_text("utf-8").splitlines()[:-10]), "utf-8")
    said = perceptron("diff", old, perceptron(*FRUIT, *QUICK).id, status=1).out
    assert "fruit.csv: other rows" in said
    assert "data/train_rows 48 → 40" in said


@pytest.mark.system
def test_a_short_name_is_not_taken_for_the_start_of_an_id(perceptron):
    old = perceptron(*MOONS).id
    new = perceptron(*MOONS, f"tracking.name='{old[0]}'").id
    assert f"New        {new[:8]}" in perceptron("diff", old, old[0]).out


@pytest.mark.system
def test_jobs_are_matched_by_what_was_swept(perceptron):
    def sweep(*words):
        return perceptron("-m", "dataset=moons", *words, *QUICK).id

    old = sweep("train=classic,lesson", "seed=0,1")
    said = perceptron("diff", old, reordered := sweep("seed=1,0", "train=lesson,classic"))
    assert first_line(said) == "All 4 jobs are identical"

    new = sweep("train=lesson,classic", "seed=0,1,2", "train.iterations=7")
    said = perceptron("diff", old, new, status=1)
    assert first_line(said) == (
        "2 jobs differ, all lesson; 2 have results only in the new sweep, all seed=2; "
        "2 are identical"
    )
    assert "seed: 0, 1 → 0, 1, 2\n           train.iterations: 100 → 7\nData" in said.out

    [job] = [j for j in children(reordered) if j.info.run_name.endswith("classic-s1")]
    client().set_terminated(job.info.run_id, "FAILED")
    said = perceptron("diff", old, reordered, status=1)
    assert first_line(said) == (
        "1 job has a result only in the old sweep (classic seed=1); 3 are identical"
    )
    assert "classic seed=1: FINISHED → FAILED" in said.out
    assert "no result in either" in first_line(perceptron("diff", reordered, reordered))
    assert "is a sweep" in perceptron("diff", old, job.info.run_id, status=2).err


@pytest.mark.parametrize(
    ("differing", "headline"),
    [
        ("a0 a1 b0 b1", "4 jobs differ, all a or b; 4 are identical"),
        ("a0 b0", "2 jobs differ, all seed=0; 6 are identical"),
        ("a0 b1", "2 jobs differ; 6 are identical"),
        ("c1", "1 job differs (c seed=1); 7 are identical"),
    ],
)
def test_the_headline_names_only_what_the_jobs_share(differing, headline):
    pairs = [
        JobPair(
            {"train.name": a, "seed": b}, None, None, DIFFERS if a + b in differing else IDENTICAL
        )
        for a in "abcd"
        for b in "01"
    ]
    assert JobGroups(pairs, ["train.name", "seed"]).headline() == headline


RULES = """
class Centroid:
    def fit(self, X, y):
        self.w = X.T @ (2 * y - 1)
    def predict(self, X):
        return (X @ self.w >= 0).astype(int)

class Winnow(Centroid):
    def __init__(self, sign=1):
        self.sign = sign
    def fit(self, X, y):
        self.w = X.T @ (2 * y - 1) * self.sign
"""


@pytest.mark.system
def test_after_an_edit_to_a_plugin_both_commands_open_with_the_jobs_that_differ(perceptron):
    Path("rules.py").write_text(RULES, "utf-8")
    plugin, grid = (
        ("--plugin", "rules.py"),
        ("train=classic,Centroid,Winnow", "dataset=moons,synthetic"),
    )
    old = perceptron(*plugin, "-m", *grid, "dataset.seed=range(5)", *QUICK).id
    Path("rules.py").write_text(RULES.replace("sign=1", "sign=-1"), "utf-8")
    with pytest.warns(Notice, match="differs from the plugin") as notices:
        again = perceptron("rerun", old, *plugin, status=1)
    assert len({str(notice.message) for notice in notices}) == 1
    compared = perceptron("diff", old, again.id, status=1)
    for said in (again, compared):
        assert first_line(said) == "10 jobs differ, all Winnow; 20 are identical"
        assert "moons Winnow, 5 jobs: mean test/accuracy" in said.out
        assert len(said.out.splitlines()) < 40
    assert "the plugin changed" in again.out
    assert "+    def __init__(self, sign=-1):" in compared.out


@pytest.mark.system
def test_it_shows_an_edit_to_a_module_of_the_plugin_and_names_classifiers_as_typed(perceptron):
    Path("rules.py").write_text(
        "from signs import SIGN\n" + RULES.replace("sign=1", "sign=SIGN"), "utf-8"
    )
    runs = []
    for sign, learner in ((1, "Centroid"), (-1, "Winnow")):
        Path("signs.py").write_text(f"SIGN = {sign}", "utf-8")
        runs.append(perceptron("--plugin", "rules.py", f"train={learner}", *QUICK).id)
    said = " ".join(perceptron("diff", *runs, status=1).out.split())
    assert "Settings train.name: Centroid → Winnow Data" in said
    assert "Code the plugin's signs.py: -SIGN = 1 +SIGN = -1 Results" in said


@pytest.mark.system
@pytest.mark.parametrize("number", [1, 2])
def test_every_run_of_a_released_store_is_identical_to_its_rerun(command, number):
    shutil.unpack_archive(ROOT / f"tests/stores/format-{number}.tar.gz", filter="data")
    plugin = ["--plugin", "my_rule.py"] if Path("my_rule.py").exists() else []
    for run in json.loads(command("runs", "--format", "json").out):
        said = command("diff", run["id"], command("rerun", run["id"], *plugin, *QUICK).id)
        assert "identical" in first_line(said), said.out
