import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pipeline
from pipeline.learners.sklearn.learner import SklearnLearner
from pipeline.reports.comparison.comparison import IMBALANCED, RATE_CANNOT_MATTER, tabulate
from pipeline.reports.text import latex, tables
from pipeline.runtime.progress import Notice
from pipeline.runtime.text import as_csv
from tests.reports.made_up import job, simulated, table
from tests.support import QUICK, ROOT, artifacts, children, client

FILE = ("dataset=file", "dataset.path=a.csv", *QUICK)


@pytest.mark.system
@pytest.mark.parametrize(
    ("words", "needs_seeds"),
    [
        (["train=SVC,RidgeClassifier,LogisticRegression"], False),
        (["train=SVC,Perceptron"], True),
    ],
)
def test_one_seed_is_enough_where_no_seed_changes_a_classifier(perceptron, words, needs_seeds):
    data = ("dataset=circles", "dataset.n_samples=400", "dataset.val_fraction=0.4")
    said = perceptron("-m", *data, *words, *QUICK).out
    assert ("seed=range" in said) == needs_seeds
    assert ("Best: SVC" in said) != needs_seeds
    [test_score] = [line for line in said.splitlines() if line.startswith("On the test rows")]
    assert test_score in perceptron("compare").out


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "saga"])
def test_a_solver_that_shuffles_still_needs_seeds(solver):
    learner = SklearnLearner(
        name="sklearn", estimator="LogisticRegression", params={"solver": solver}, log_every=None
    )
    assert learner.uses_seed == (solver != "lbfgs")


def runs(params, scores, metric="val/accuracy", **tags):
    params = {"dataset.val_fraction": "0.5"} | params
    return [
        job(params | {"seed": str(seed)}, {"test/accuracy": 1 - score, metric: score}, **tags)
        for seed, score in enumerate(scores)
    ]


def two(a, b, **how):
    return [*runs({"train.name": "a"}, a, **how), *runs({"train.name": "b"}, b, **how)]


def save(rows=300, **how):
    x, y = make_classification(rows, 5, flip_y=0, random_state=0, **how)
    np.savetxt(
        "a.csv", np.column_stack([x, y]), "%.17g", ",", header="a,b,c,d,e,class", comments=""
    )
    return x, y


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ((0.80, 0.801, 0.802), (0.90, 0.901, 0.902), "Best: b,"),
        ((0.80, 0.95), (0.90, 0.91), "No clear winner: b did best"),
        ((0.9,) * 5, (0.901,) * 5, "No clear winner: b did best"),  # less than one row
        ((0.80, 0.90), (0.90, 0.80), "A tie at"),
        ((0.5,), (0.9,), "No clear winner: b did best"),
    ],
)
def test_only_a_real_lead_on_the_validation_part_wins(a, b, said):
    found = table(two(a, b))
    [note] = found.verdicts()
    assert note.startswith(said)
    assert ("One seed" in found.details()[-1]) == (len(a) == 1)
    is_best = said.startswith("Best")
    assert [row["best"] for row in found.plain()] == [False, is_best]
    assert ("**" in tables.markdown(found), "textbf" in latex.of(found)) == (is_best, is_best)


def test_a_tie_says_why_a_far_lower_score_is_not_ruled_out():
    verdict, detail = table([*two([1], [1]), *runs({"train.name": "c"}, [0.5])]).notes()
    assert verdict == "A tie at 100% accuracy: a, b."
    assert "c. One seed is too few" in detail


def test_the_test_set_never_chooses():
    [note] = table(two((0.1, 0.1), (0.9, 0.9), metric="test/accuracy")).notes()
    assert note.startswith("No config is named best")


def test_a_dataset_with_no_rows_to_spare_is_named_and_its_scores_are_marked(perceptron):
    sweep = ("-m", "dataset=xor,circles", "dataset.val_fraction=0.3", "train=averaged,kernel")
    lines = perceptron(*sweep, *QUICK).out.splitlines()
    marks = [(line.split()[0], line.count("*")) for line in lines if "  val/accuracy" in line]
    assert marks == [("xor", 2), ("circles", 0)]
    assert any(line.startswith("On xor: No config is named best") for line in lines)


def test_what_holds_for_every_dataset_is_said_once():
    jobs = [
        job({"dataset.name": dataset, "train.name": learner}, {"test/accuracy": 0.5})
        for dataset in ("moons", "circles")
        for learner in ("a", "b")
    ]
    [note] = table(jobs).verdicts()
    assert note.startswith("No config is named best")


@pytest.mark.parametrize(
    ("key", "compete"),
    [
        ("pair", False),
        ("group", False),
        ("val_fraction", False),
        ("scale", True),
        ("label_noise", True),
    ],
)
def test_configs_compete_only_on_the_same_rows_and_splits(key, compete):
    jobs = [*runs({f"dataset.{key}": "0.1"}, [1] * 3), *runs({f"dataset.{key}": "0.2"}, [0.5] * 3)]
    assert [row["best"] for row in table(jobs).plain()] == [compete, False]


def test_rows_pool_over_both_seeds_and_over_what_cannot_matter():
    others = [{}, {"dataset.seed": "2"}, {"report.plots": "false"}, {"train.log_every": "5"}]
    same = {"weights_sha256": "same"}  # a repeated run is not another seed
    [row] = table([run for params in others for run in runs(params, [0.7, 0.9], **same)]).plain()
    assert (row["n"], row["val/accuracy_mean"]) == (4, 0.8)


def test_a_changed_file_is_another_dataset():
    jobs = [
        *runs({"train.name": "a"}, [1] * 3),
        *runs({"train.name": "b"}, [0.5] * 3, data_sha256="new"),
    ]
    assert [len(ranking.rows) for ranking in table(jobs).rankings] == [1, 1]


def test_no_winner_is_made_by_deleting_its_bad_seeds():
    found = table(two((0.8, 0.8, 0.8, 0.8), (0.9, 0.9, 0.9, 0.1)), deleted=[7])
    assert "have no result" in found.notes()[0] and "1 deleted" in found.caveats()[0]
    assert not any(row["best"] for row in found.plain()) and "3 of 4" in tables.markdown(found)


@pytest.mark.parametrize(("init", "told"), [("zeros", 1), ("random", 0)])
def test_a_rate_that_cannot_matter_is_told_once(init, told):
    common = {"train.init": init, "train.margin": "0.0"}
    jobs = [run for rate in "123" for run in runs(common | {"train.learning_rate": rate}, [1])]
    assert table(jobs).notes().count(RATE_CANNOT_MATTER) == told


def far_apart(**how):
    return simulated(np.random.default_rng(0), [0, 2], rows=1000, luck=0, **how)


@pytest.mark.parametrize(
    ("params", "wins"),
    [
        ({}, True),
        ({"train.hidden": "256"}, True),
        ({"train.hidden": "[256, 3]"}, False),
        ({"train.init": "random"}, False),
    ],
)
def test_folds_do_not_stand_in_for_seeds_where_all_start_from_the_same_weights(params, wins):
    jobs, stored = far_apart(folds=5)
    jobs[0].params.update(params)
    note = " ".join(table(jobs, stored).notes())
    assert note.startswith("Best") == wins
    assert wins or ("initial weights" in note and "dataset.folds" not in note)


def test_a_run_does_not_beat_its_own_config_with_another_seed():
    jobs, stored = far_apart(folds=5)
    assert tabulate([], jobs, stored).rankings[0].winner
    jobs[1].params.update({"train.margin": "0", "seed": "1"})
    found = tabulate([], jobs, stored)
    assert not found.rankings[0].winner and "same config" in found.notes()[0]


def test_a_metric_that_weighs_the_classes_needs_predictions_of_two():
    jobs, stored = far_apart(seeds=2, metric="balanced_accuracy")
    assert table(jobs, stored).rankings[0].winner
    for run in jobs:
        run.params["dataset.val_fraction"] = "0.5"
    assert "lack their predictions.npz" in table(jobs, {}).notes()[0]
    one_class = far_apart(seeds=2, metric="balanced_accuracy", positives=0)
    assert "all of one class" in table(*one_class).notes()[0]


def test_fewer_training_rows_do_not_widen_the_interval_of_equal_folds():
    jobs, stored = far_apart(folds=5)
    before = table(jobs, stored).plain()
    for run in jobs:
        run.metrics["data/train_rows"] = 10
    assert table(jobs, stored).plain() == before


def test_an_argument_that_only_one_config_sets_is_in_its_label():
    svc = {"train.name": "sklearn", "train.estimator": "SVC"}
    found = table([*runs(svc, [0.5]), *runs(svc | {"train.params.C": "10"}, [0.6])])
    assert [found.config(row) for row in found.rows] == ["SVC", "C=10"]


def test_the_verdicts_stay_out_of_the_latex_float():
    comments, _, table_float = latex.of(table(crossed())).partition(r"\begin{table}")
    assert "is best" not in table_float
    assert sum(line.startswith("% On ") for line in comments.splitlines()) == 2


def test_users_text_stays_text_and_labels_are_short():
    names = ("=1+1", "a|<b>", r"[50%_\x]", "null")
    paths = ("/home/ada/a.csv", r"C:\data\b.csv") * 2
    found = table(
        [
            job({"dataset.label": n, "dataset.path": p}, {"test/accuracy": 1})
            for n, p in zip(names, paths, strict=True)
        ]
    )
    assert "\n'=1+1," in as_csv(found.plain())
    assert r"| a\|\<b\> | b.csv |" in tables.markdown(found)
    assert r"50\%\_\textbackslash{}x & a.csv" in latex.of(found)
    assert "null" not in latex.of(found) + tables.markdown(found)


def crossed(shift=0):
    return [
        run
        for n, pair in enumerate(("1v0", "2v5"))
        for m, name in enumerate(("lesson", "averaged"))
        for run in runs(
            {"dataset.pair": pair, "train.name": name}, [0.5 + 0.2 * m + 0.1 * n * shift] * 3
        )
    ]


def test_several_datasets_stand_against_the_configs():
    assert [[cell.text for cell in line[::2]] for line in tables.grid(table(crossed(1)))[:4]] == [
        ["dataset", "lesson"],
        ["synthetic 1v0", "0.5000 ± 0.0000"],
        ["synthetic 1v0", "0.5000 ± 0.0000"],
        ["synthetic 2v5", "0.6000 ± 0.0000"],
    ]


def test_the_folds_agree_with_cross_validate(perceptron):
    x, y = save()
    run = perceptron(*FILE, "dataset.folds=4", "dataset.repeats=2").id
    with np.load(artifacts(run) / "predictions.npz") as stored:
        row, fold, right = (
            stored["val_row"],
            stored["val_fold"],
            stored["val_true"] == stored["val_predicted"],
        )
        assert not set(row) & set(stored["test_row"]) and len(set(row)) == 240
    splits = [(np.setdiff1d(row, row[fold == n]), row[fold == n]) for n in range(8)]
    steps = make_pipeline(StandardScaler(), pipeline.Perceptron(keep="average"))
    names = {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "f1": "f1",
        "auc": "roc_auc",
    }
    theirs = cross_validate(steps, x, y, cv=splits, scoring=names)
    assert [right[fold == n].mean() for n in range(8)] == pytest.approx(theirs["test_accuracy"])
    ours = client().get_run(run).data.metrics
    for name in names:
        assert ours[f"val/{name}"] == pytest.approx(theirs[f"test_{name}"].mean())
    assert ours["data/train_rows"] == 240


def test_a_model_that_ignores_a_rare_class_does_not_win(perceptron):
    save(1500, weights=[0.97], class_sep=0.4)
    words = ("-m", *FILE, "dataset.folds=5", "train=lesson,averaged")
    sweep = perceptron(*words).id

    def leader(*flags):
        rows = json.loads(perceptron("compare", "--format", "json", *flags).out)
        [row] = [row for row in rows if row["p_value"] is None]
        assert row["val/accuracy_low"] < row["val/accuracy_mean"] < row["val/accuracy_high"]
        return row

    assert leader("--metric", "accuracy")["train.name"] == "averaged"
    assert IMBALANCED in perceptron("compare", "--metric", "accuracy").out
    assert IMBALANCED not in perceptron("compare").out
    assert (leader()["train.name"], leader()["metric"]) == ("lesson", "balanced_accuracy")
    with pytest.warns(Notice, match="not a clear winner"):
        assert leader()["run"][:8] in perceptron("predict", f"{sweep[:8]}:best", "a.csv").err


def test_no_config_wins_by_a_leak_that_its_rival_was_kept_from(perceptron):
    random = np.random.default_rng(0)
    twins = np.column_stack([random.normal(size=(150, 8)), random.integers(2, size=150)])
    rows = np.column_stack([random.normal(size=750), twins.repeat(5, axis=0)])
    np.savetxt("a.csv", rows, "%.5g", ",", header="jitter,a,b,c,d,e,f,g,h,class", comments="")
    words = ("train=sklearn", "train.estimator=KNeighborsClassifier", "train.params.n_neighbors=1")
    words += ("dataset.group=[]", "dataset.group_neighbours=0")  # or the twins would be found
    said = perceptron("-m", *FILE, *words, "dataset.folds=5", "dataset.drop=[],[jitter]").out
    assert "No clear winner: drop=none" in said and "duplicates" in said


def test_a_job_that_is_named_beside_its_sweep_counts_once(perceptron):
    sweep = perceptron("-m", "train=lesson,classic", *QUICK).id
    rows = perceptron("compare", sweep, children(sweep)[0].info.run_id, "--format", "json").out
    assert len(json.loads(rows)) == 2


def test_a_grown_sweep_of_the_first_release_keeps_its_rows(command):
    shutil.unpack_archive(ROOT / "tests/stores/format-1.tar.gz", filter="data")
    command("resume", "learners", "seed=range(3)", "--force")
    rows = json.loads(command("compare", "learners", "--format", "json").out)
    assert [row["n"] for row in rows] == [3] * 4


def test_best_suggests_the_jobs_with_folds_that_were_added_to_a_sweep(perceptron):
    perceptron("-m", "dataset.n_samples=60", "train=lesson,classic", *QUICK)
    perceptron("resume", "last", "dataset.folds=3")
    suggested = "last:best:synthetic folds=3"
    assert f'as in "{suggested}"' in perceptron("show", "last:best", status=2).err
    assert "lesson-folds3" in perceptron("show", suggested).out


def test_best_needs_one_dataset_and_validation_data(perceptron):
    perceptron("-m", "train=lesson,classic", *QUICK)
    assert "test set must not choose" in perceptron("rerun", "last:best", status=2).err
    perceptron("-m", "dataset=synthetic,xor", *QUICK)
    assert "several datasets" in perceptron("rerun", "last:best", status=2).err


def test_the_summary_tells_of_failed_and_deleted_jobs(perceptron):
    said = perceptron("-m", "train.learning_rate=1,1e308", "seed=0,1", *QUICK, status=1)
    for text in (said.out, (artifacts(said.id) / "summary.md").read_text("utf-8")):
        assert (
            "2 of the 4 jobs" in text and "(2 failed)" in text and "learning" in text.split("\n")[0]
        )
    [row] = csv.DictReader((artifacts(said.id) / "summary.csv").read_text("utf-8").splitlines())
    assert row["train.learning_rate"] == "1.0"
    client().delete_run(
        next(j for j in children(said.id) if j.info.status == "FINISHED").info.run_id
    )
    assert "1 deleted, 2 failed" in perceptron("compare").out


def test_a_score_on_the_training_rows_is_never_a_plain_test_score(perceptron):
    said = perceptron("dataset.test_fraction=0", *QUICK).out
    assert "Test       None" in said and "interval" not in said
    lines = perceptron("-m", "dataset.test_fraction=0,0.2", *QUICK).out.splitlines()
    assert [line.rstrip().endswith("*") for line in lines[2:4]] == [True, False]
    rows = json.loads(perceptron("compare", "--format", "json").out)
    assert [row["tested_on"] for row in rows] == ["training", "test"]


def test_a_runs_summary_has_the_interval_and_the_baseline(perceptron):
    save(weights=[0.8])
    said = perceptron(*FILE)
    assert "95% interval" in said.out and "commonest class scores 0.8000" in said.out
    assert client().get_run(said.id).data.metrics["test/baseline"] == 0.8
    assert Path(artifacts(said.id), "predictions.npz").exists()


def test_a_truth_table_is_not_told_to_hold_out_rows(perceptron):
    said = perceptron("-m", "dataset=and", "train=classic", "train.margin=0,1", *QUICK)
    assert "4 rows leave none for validation" in said.out


def test_nobody_is_said_to_lead_in_a_tie(perceptron):
    easy = ("dataset=and", "dataset.n_samples=80", "dataset.noise=0.01", "dataset.val_fraction=0.3")
    said = perceptron("-m", *easy, "train=classic", "train.epochs=50,60", *QUICK)
    assert "The run of epochs=50 is" in said.out
    with pytest.warns(Notice, match="epochs=50 ties with epochs=60"):
        perceptron("show", "last:best")
