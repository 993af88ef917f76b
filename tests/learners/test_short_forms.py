"""`train=SVC` and `train=MyRule`, and whose class a name means."""

from pathlib import Path

import pytest

from pipeline.hydra_app import compose
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from tests.support import QUICK, children, client, config

SOURCE = b"""
from sklearn.naive_bayes import GaussianNB

class Perceptron:
    def fit(self, X, y):
        self.w = X.T @ (2 * y - 1)
    def predict(self, X):
        return X @ self.w >= 0

class Open(Perceptron):
    def __init__(self, depth=1, **more):
        pass
"""


def configs(*words):
    with plugins.using(plugins.Plugin("mine.py", SOURCE)):
        return compose.Composer(compose.parse_flags(words)).request().configs


def test_the_short_form_gives_the_config_of_the_long_one():
    assert config("train=SVC") == config("train=sklearn", "train.estimator=SVC")


@pytest.mark.system
def test_in_a_sweep_an_argument_goes_to_the_class_that_names_it():
    found = configs("-m", "train=averaged,SVC,Open", "train.params.C=1,2", "train.params.other=3")
    assert [(c.train.title, getattr(c.train, "params", None)) for c in found] == [
        ("averaged", None),
        ("SVC", {"C": 1}),
        ("SVC", {"C": 2}),
        ("Open", {"other": 3}),
    ]


@pytest.mark.system
@pytest.mark.parametrize(
    ("recipe", "titles"),
    [
        ("defaults: [override /train: SVC]\ntrain: {params: {C: 3}}", ["SVC"]),
        ("hydra: {sweeper: {params: {train: 'pocket,SVC,Open'}}}", ["pocket", "SVC", "Open"]),
    ],
)
def test_a_recipe_takes_short_forms(recipe, titles):
    Path("experiment").mkdir()
    Path("experiment/mine.yaml").write_text(f"# @package _global_\n{recipe}", "utf-8")
    assert [c.train.title for c in configs("--config-dir", ".", "+experiment=mine")] == titles


def test_the_config_is_shown_with_the_classifier_and_its_arguments(command):
    shown = command("train=SVC", "train.params.C=3", "--cfg", "job").out
    assert "estimator: SVC\n  params:\n    C: 3" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train=svc", "Did you mean SVC"),
        ("train=avraged", "Did you mean averaged"),
        ("train=SVC train.estimator=GaussianNB", "leave out train.estimator"),
    ],
)
def test_a_wrong_name_is_refused(words, message):
    with pytest.raises(BadInput, match=message):
        configs(*words.split())


@pytest.mark.system
def test_a_stored_run_keeps_meaning_the_class_that_it_was_made_with(perceptron):
    Path("mine.py").write_bytes(SOURCE)
    mine = ("--plugin", "mine.py")
    own = perceptron(*mine, "train=Perceptron", *QUICK).id
    theirs = perceptron("train=Perceptron", *QUICK).id
    assert "perceptron.plugin" in client().get_run(own).data.tags
    assert "is a plugin's" in perceptron("rerun", own, status=2).err
    assert "identical" in perceptron("rerun", theirs, *mine).out
    varied = perceptron("rerun", own, "train=GaussianNB").id
    assert client().get_run(varied).data.params["train.estimator"] == "GaussianNB"


@pytest.mark.system
def test_a_sweep_grows_by_short_forms(perceptron):
    sweep = perceptron("-m", "train=averaged,SVC", *QUICK).id
    perceptron("resume", sweep, "train=SVC,GaussianNB")
    names = [run.data.params.get("train.estimator", "") for run in children(sweep)]
    assert sorted(names) == ["", "GaussianNB", "SVC"]
