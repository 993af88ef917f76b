"""The scores of real runs, against references that share no code with the product."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from pipeline import stages
from pipeline.datasets import sources, splitting
from pipeline.runtime.memo import Memo
from tests.support import QUICK, artifacts, children, client, config, result

FILES = ("dataset=file", "dataset.path=train.csv", "dataset.label=label", "dataset.group=none")


def write(name, labels, seed=0):
    """The column `x` is near 1 for the class `a`, and near −1 for the others."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), 2)) / 10
    rows = [f"{(c == 'a') * 2 - 1 + u},{v},{c}" for c, (u, v) in zip(labels, noise, strict=True)]
    Path(name).write_text("\n".join(["x,z,label", *rows]), encoding="utf-8")


def test_the_baseline_guesses_the_class_that_is_commonest_in_training():
    write("train.csv", "aaab" * 10)
    write("test.csv", "abbbb" * 2, seed=1)
    assert result(*FILES, "dataset.test_path=test.csv").metrics["test/baseline"] == 0.2


def test_a_test_part_with_no_positive_row_has_no_precision_recall_or_f1(perceptron):
    write("train.csv", "ab" * 10)
    write("test.csv", "bbbb", seed=1)
    run = perceptron(*FILES, "dataset.test_path=test.csv", "dataset.pair=[a,b]", *QUICK).id
    stored = {name for name in client().get_run(run).data.metrics if name.startswith("test/")}
    assert stored == {"test/accuracy", "test/balanced_accuracy", "test/baseline"}


@pytest.mark.parametrize(
    "sweep",
    [
        ("train.margin=0,1",),
        ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "train.margin=interval(0,1)"),
    ],
    ids=["grid", "search"],
)
def test_a_sweep_by_f1_names_no_winner_without_a_positive_validation_row(perceptron, sweep):
    write("train.csv", "a" + "b" * 30)
    words = ("dataset.pair=[a,b]", "dataset.val_fraction=0.2", "report.metric=f1")
    said = perceptron("-m", *FILES, *words, *sweep, *QUICK)
    assert ["val/f1" in job.data.metrics for job in children(said.id)] == [False, False]
    assert "F1 needs a positive validation row" in " ".join(said.out.split())


def test_a_metric_that_cannot_choose_a_winner_is_refused(command):
    assert "balanced_accuracy" in command("report.metric=recall", status=2).err


NOISY = ("dataset=moons", "dataset.n_samples=200", "dataset.noise=0.4", "train=classic")


def test_the_validation_scores_are_those_of_the_validation_rows():
    run = result(*NOISY, "dataset.val_fraction=0.3")
    val, [w] = run.data.val, run.model.weights
    predicted = val.x @ w[:-1] + w[-1] < 0
    assert run.metrics["val/accuracy"] == (predicted == val.y).mean()
    assert run.training.curve[-1].metrics["val/accuracy"] == (predicted == val.y).mean()


def test_each_fold_is_predicted_by_a_model_that_was_fitted_without_it():
    from pipeline import Perceptron

    chosen = config(*NOISY, "dataset.folds=4")
    rows, expected = sources.read(chosen.dataset, Memo()), []
    for fold in splitting.folds(rows, chosen.dataset):
        model = Perceptron(keep="last").fit(fold.train.x, 1 - fold.train.y)
        expected.append(model.score(fold.test.x, 1 - fold.test.y))
    assert stages.cross_validate(rows, chosen).by_fold("accuracy", 2).tolist() == expected
    assert result(*NOISY, "dataset.folds=4").metrics["val/accuracy"] == np.mean(expected)


def test_the_interval_of_a_real_cross_validation_is_nadeau_and_bengios(perceptron):
    """With one pass the folds' scores vary so much that they decide the interval's width."""
    words = ("dataset.folds=4", "dataset.repeats=2", "train.epochs=1", "train.margin=0,1")
    job = children(perceptron("-m", *NOISY, *words, *QUICK).id)[0].info.run_id
    with np.load(artifacts(job) / "predictions.npz") as stored:
        is_right, fold = stored["val_true"] == stored["val_predicted"], stored["val_fold"]
    scores = [is_right[fold == number].mean() for number in range(8)]
    error = np.sqrt((1 / 8 + 1 / 3) * np.var(scores, ddof=1))
    rows = json.loads(perceptron("compare", "last", "--format", "json").out)
    [row] = [row for row in rows if row["run"] == job]
    expected = stats.t.interval(0.95, 7, np.mean(scores), error)
    assert (row["val/accuracy_low"], row["val/accuracy_high"]) == pytest.approx(expected)


def test_a_score_of_zero_predicts_the_positive_class():
    run = result("train.iterations=0")
    assert set(run.model.predict(run.data.test.x)) == {run.data.classes[0]}
