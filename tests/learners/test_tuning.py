"""`train.tune`: nested cross-validation, against scikit-learn's."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipeline import stages
from pipeline.config import tuning
from pipeline.datasets import transforms
from pipeline.evaluation import inner_folds
from pipeline.hydra_app import compose
from pipeline.runtime.errors import BadInput
from pipeline.runtime.progress import Notice
from tests.support import QUICK, children, client, config, result, sql

MOONS = ("dataset=moons", "dataset.noise=0.3", "train=averaged")
MARGINS = "train.tune.margin=[0,1,5]"


def table(x, y, *words):
    header = ",".join([*(f"x{j}" for j in range(x.shape[1])), "label"])
    np.savetxt("rows.csv", np.column_stack([x, y]), "%.17g", ",", header=header, comments="")
    return ("dataset=file", "dataset.path=rows.csv", *(words or ["dataset.group=none"]))


def folds_of(found):
    return list(inner_folds.of(found.rows, found.data, 3))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_it_chooses_as_grid_search_does(metric):
    random = np.random.default_rng(1)
    x = random.normal(size=(150, 3)) * [1, 30, 0.1]
    y = (x[:, 0] ** 2 + random.normal(size=150) > 2).astype(int)
    grid = {"C": [0.3, 3, 300], "gamma": [0.01, 0.1, 3]}
    lists = [f"train.tune.params.{key}={values}" for key, values in grid.items()]
    found = result(*table(x, y), "train=SVC", *lists, f"report.metric={metric}")

    rows, fold = found.data.train.rows, np.zeros(len(y), int)
    for number, inner in enumerate(folds_of(found)):
        fold[inner.test.rows] = number
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SVC()),
        {f"svc__{key}": values for key, values in grid.items()},
        scoring=metric,
        cv=PredefinedSplit(fold[rows]),
    ).fit(x[rows], y[rows])
    assert found.tuned == {f"params.{key}": search.best_params_[f"svc__{key}"] for key in grid}
    test = found.data.test.rows
    assert found.model.predict(x[test]).tolist() == search.predict(x[test]).tolist()


@pytest.mark.system
def test_on_noise_the_validation_score_stays_at_chance():
    """The best of the same candidates, chosen by the outer folds, is well above it."""
    nested, optimistic, neighbours = [], [], [1, 3, 5, 7, 11, 15]
    for seed in range(12):
        x = np.random.default_rng(seed).normal(size=(75, 5))
        words = (*table(x, np.arange(75) % 2), "dataset.folds=3", "train=KNeighborsClassifier")
        tuned = result(*words, f"train.tune.params.n_neighbors={neighbours}")
        nested.append(tuned.metrics["val/accuracy"])
        plain = [result(*words, f"train.params.n_neighbors={k}") for k in neighbours]
        optimistic.append(max(one.metrics["val/accuracy"] for one in plain))
    assert abs(np.mean(nested) - 0.5) < 0.04
    assert np.mean(optimistic) - np.mean(nested) > 0.04


def test_the_inner_folds_keep_groups_together_and_are_scaled_anew():
    person = np.arange(90) // 3
    x = np.column_stack([person, np.random.default_rng(0).normal(size=(90, 2))])
    found = result(*table(x, person % 2, "dataset.group=x0"), MARGINS)
    for fold in folds_of(found):
        assert not set(person[fold.train.rows]) & set(person[fold.test.rows])
        assert fold.encoding.mean == pytest.approx(x[fold.train.rows, 1:].mean(axis=0))


def test_the_inner_folds_are_stretches_of_time():
    random = np.random.default_rng(0)
    x = np.column_stack([random.permutation(90), random.normal(size=(90, 2))])
    found = result(*table(x, np.arange(90) % 2, "dataset.time=x0"), MARGINS)
    times = [sorted(x[fold.test.rows, 0]) for fold in folds_of(found)]
    assert times == np.arange(72).reshape(3, -1).tolist()


def test_the_inner_folds_know_only_the_training_rows_and_their_noisy_labels():
    found = result(*MOONS, MARGINS, "dataset.train_size=30", "dataset.label_noise=0.3")
    held = {pair for f in folds_of(found) for pair in zip(f.test.rows, f.test.y, strict=True)}
    assert held == set(zip(found.data.train.rows, found.data.train.y, strict=True))


def test_each_outer_fold_chooses_without_its_own_rows(monkeypatch):
    seen, usual = [], stages.tune

    def tune(rows, data, config):
        seen.append(set(data.train.rows))
        return usual(rows, data, config)

    monkeypatch.setattr(stages, "tune", tune)
    found = result(*MOONS, MARGINS, "dataset.folds=2")
    held = [set(fold.row) for fold in found.evaluation.predictions["val"].folds()]
    assert seen == [held[0] | held[1], held[1], held[0]]


def test_the_candidates_share_the_features_of_each_fold(monkeypatch):
    calls, usual = [], transforms.augment
    monkeypatch.setattr(transforms, "augment", lambda *given: calls.append(1) or usual(*given))
    result(*MOONS, MARGINS, "features.degree=2")
    assert len(calls) == 3 + 1


def test_the_model_is_that_of_the_chosen_values():
    tuned = result(*MOONS, "train.tune.margin=[1e9,2]", "train.tune.epochs=[0,5]")
    plain = result(*MOONS, *(f"train.{key}={value}" for key, value in tuned.tuned.items()))
    assert tuned.tuned["epochs"] == 5
    assert tuned.model.sha256 == plain.model.sha256


def test_in_a_sweep_each_list_goes_to_the_jobs_that_have_its_key():
    words = ["-m", "train=averaged,SVC,GaussianNB", MARGINS, "train.tune.params.C=[1,10]"]
    configs = compose.Composer(compose.parse_flags(words)).request().configs
    assert [list(c.train.tuning_grid) for c in configs] == [["margin"], ["params.C"], []]


def test_a_key_without_effect_makes_no_more_candidates():
    learner = config("train=kernel", "train.tune.kernel=[poly,rbf]", "train.tune.degree=[2,3]")
    assert list(tuning.candidates(learner.train).values()) == [
        {"degree": 2, "kernel": "poly"},
        {"kernel": "rbf"},
        {"degree": 3, "kernel": "poly"},
    ]


def test_a_candidate_that_fails_is_left_out_with_a_notice():
    with pytest.warns(Notice, match="left out n_neighbors=999"):
        found = result("train=KNeighborsClassifier", "train.tune.params.n_neighbors=[999,3]")
    assert found.tuned == {"params.n_neighbors": 3}


def test_a_value_that_tuning_replaces_is_not_ignored_in_silence():
    with pytest.warns(Notice, match="train.margin has no effect: train.tune.margin chooses"):
        config(MARGINS, "train.margin=2")
    with pytest.warns(Notice, match="train.tune_folds has no effect"):
        config("train.tune_folds=5")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.tune.margin=1", "a list in brackets"),
        ("train.tune.margin=1,2", "a list in brackets"),
        ("train.tune.margin=[1,-1]", "can't try margin=-1"),
        ("train.tune.margn=[1]", "It can tune margin"),
        ("train=SVC train.tune.C=[1]", "write train.tune.params.C"),
        ("train=sklearn train.tune.estimator=[SVC]", "sweep them with -m"),
        ("train=SVC train.tune.params.C=[1,-1]", "must be a float"),
        ("-m train=averaged,SVC train.tune.params.depth=[1]", "depth"),
        ("train.tune.init_scale=[1,2]", "no effect"),
        (f"dataset=xor {MARGINS}", "too few for train.tune_folds"),
        (f"train.tune_folds=50 {MARGINS}", "too few for train.tune_folds=50"),
    ],
)
def test_bad_lists_are_refused_before_a_run(words, message):
    with pytest.raises(BadInput, match=message):
        stages.load(config(*words.split()), stages.Memo())


@pytest.mark.system
def test_it_is_one_run_that_says_what_it_chose_and_reruns(perceptron):
    said = perceptron(*MOONS, "train.tune.epochs=[0,3]", *QUICK)
    assert client().get_run(said.id).data.params["tuned.epochs"] == "3"
    assert "chose epochs=3 from 0, 3: the edge of the list, so a higher" in said.out
    assert "identical" in perceptron("rerun", said.id, "report.metric=auc").out
    assert "A variation" in perceptron("rerun", said.id, "train.tune.epochs=null").out
    sql("UPDATE params SET value = '0' WHERE key = 'tuned.epochs'")
    assert "tuned.epochs was 0 and is 3" in perceptron("rerun", said.id, status=1).out


@pytest.mark.system
def test_a_tie_is_no_reason_to_extend_the_list(perceptron):
    said = perceptron(*MOONS, "train.tune.learning_rate=[1,2]", "train.tune.epochs=[0,3]", *QUICK)
    assert "learning_rate=1 from 1, 2: the first of several that scored the same" in said.out
    assert "epochs=3 from 0, 3: the edge" in said.out


@pytest.mark.system
def test_a_tuned_sweep_is_compared_resumed_exported_and_verified(perceptron):
    lists = (MARGINS, "train.tune.params.C=[0.1,1,10]")
    sweep = perceptron("-m", *MOONS, "train=averaged,SVC", "dataset.folds=3", *lists, *QUICK).id
    perceptron("resume", sweep, "seed=0,1")
    assert len(children(sweep)) == 4
    rows = json.loads(perceptron("compare", sweep, "--format", "json").out)
    assert [row["n"] for row in rows] == [2, 2]
    perceptron("export", sweep, "sweep.zip")
    verified = perceptron("verify", Path("sweep.zip"), "--format", "json").out
    assert {row["verdict"] for row in json.loads(verified)} == {"identical"}
    assert "own params" not in verified
