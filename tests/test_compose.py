import subprocess
import sys
import warnings
from contextlib import closing
from datetime import datetime

import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from pipeline.hydra_app import compose
from pipeline.hydra_app.compose import sweeper
from pipeline.hydra_app.launch import launchers
from pipeline.hydra_app.launch.base import Site
from pipeline.runtime.errors import BadInput
from pipeline.validation import validate
from tests.support import HOME, config


def configs(*words):
    return compose.Composer(compose.parse_flags(words)).request().configs


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["dataset=mnist", "train.epochs=3"],
        ["train=classic", "dataset=mnist", "train.margin=${train.learning_rate}"],
        ["+experiment=learning_rate", "train.learning_rate=2", "train.iterations=7", "seed=1"],
        ["dataset=file", "dataset.path=a.csv", "dataset.drop=[a,3]", "train={epochs:2}"],
    ],
)
def test_gives_what_hydra_itself_would(words):
    with initialize_config_module("pipeline.conf", version_base="1.3"):
        plain = OmegaConf.to_container(hydra_compose("config", words), resolve=True)
    del plain["tracking"]
    assert configs(*words) == [validate(plain)]


@pytest.mark.parametrize(
    "name", ["my data (1).csv", "é,ß#.csv", "数据/a=b.csv", "it's ${seed}.csv", "007", "a\\"]
)
def test_a_path_is_taken_as_typed(name, folder):
    assert config("dataset=file", f"dataset.path={name}").dataset.path == str(folder / name)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv(HOME, str(tmp_path))
    assert config("dataset=file", "dataset.path=~/a.csv").dataset.path == str(tmp_path / "a.csv")


def test_a_grid_in_order_with_the_flag_anywhere():
    grid = configs("seed=range(2)", "-m", "dataset=xor,mnist_2v5", "dataset.source=sample")
    names = ["xor-lesson-s0", "sample-2v5-lesson-s0", "xor-lesson-s1", "sample-2v5-lesson-s1"]
    assert [job.run_name for job in grid] == names


def test_a_run_is_named_for_its_transforms():
    both = config("dataset=mnist", "features.degree=2", "features.deskew=true")
    assert both.run_name == "mnist-deskew-degree2-averaged-s0"


def test_a_worker_of_the_pool_does_not_import_hydra():
    composer = compose.Composer(compose.parse_flags(["-m", "hydra/launcher=joblib"]))
    pool = launchers.chosen(composer, Site(store_is_server=False, secrets={}))
    with closing(pool):
        [modules] = pool.launch(eval, ["list(__import__('sys').modules)"])
    assert "hydra" not in modules


def test_help_for_a_choice_does_not_import_pydantic():
    code = "import sys; from pipeline.cli import main; main(['train=mlp', '--help']); "
    code += "print('pydantic' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code])
    assert printed.split()[-1] == b"False"


def test_a_recipe_of_ones_own(folder):
    (folder / "mine/experiment").mkdir(parents=True)
    text = "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '4,5'}}}\n"
    (folder / "mine/experiment/two.yaml").write_text(text, "utf-8")
    assert [job.seed for job in configs("--config-dir", "mine", "+experiment=two")] == [4, 5]
    (folder / "mine/experiment/two.yaml").write_text("seed:\n\t1", "utf-8")
    with pytest.raises(BadInput, match=r"two\.yaml, line 2"):
        configs("--config-dir", "mine", "+experiment=two")


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("range(0,0.4,0.1)", [0, 0.1, 0.2, 0.3]),
        ("range(0.9,0.6,-0.1)", [0.9, 0.8, 0.7]),
        ("range(1e-5,4e-5,1e-5)", [1e-5, 2e-5, 3e-5]),
        ("range(start=0.1,stop=0.8,step=0.35)", [0.1, 0.45]),
        ("sort(range(1.3,0,-0.5))", [0.3, 0.8, 1.3]),
        ("sort(range(10,0,-3))", [1, 4, 7, 10]),
        ("sort(sweep=range(0,1,0.3),reverse=true)", [0.9, 0.6, 0.3, 0]),
        ("sort(shuffle(range(0,0.3,0.1)))", [0, 0.1, 0.2]),
        ("tag(a,range(0,0.4,0.1))", [0, 0.1, 0.2, 0.3]),
        ("float(range(0,0.4,0.1))", [0, 0.1, 0.2, 0.3]),
        ("int(range(0,5,1.5))", [0, 1, 3, 4]),
        ("int(range(2.5))", [0, 1, 2]),
    ],
)
def test_a_range_gives_the_decimals_that_were_typed(typed, values, folder):
    assert [job.train.margin for job in configs("-m", f"train.margin={typed}")] == values
    (folder / "experiment").mkdir()
    text = f"# @package _global_\nhydra: {{sweeper: {{params: {{train.margin: '{typed}'}}}}}}\n"
    (folder / "experiment/mine.yaml").write_text(text, "utf-8")
    recipe = configs("--config-dir", ".", "+experiment=mine")
    assert [job.train.margin for job in recipe] == values


def test_a_shuffled_range_has_the_same_values():
    margins = [job.train.margin for job in configs("-m", "train.margin=shuffle(range(0,4,0.1))")]
    assert margins != sorted(margins) == [tenths / 10 for tenths in range(40)]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("range(0,1,0)", "step"),
        ("sort(range(0,inf))", "finite"),
        ("sort(range(5,0))", "empty"),
        ("shuffle(range(0,1,1e-12))", "limit"),
    ],
)
def test_a_range_without_an_end_or_a_value_is_refused(typed, cause):
    with pytest.raises(BadInput, match=cause):
        configs("-m", f"train.margin={typed}")


def test_a_key_applies_to_the_jobs_that_have_it():
    jobs = configs("-m", "train=lesson,classic", "train.epochs=5,10", "seed=0,0")
    found = [(job.train.name, job.dotted().get("train.epochs")) for job in jobs]
    assert found == [("lesson", None), ("classic", 5), ("classic", 10)]
    jobs = configs("-m", "dataset=file,mnist_2v5", "dataset.path=a.csv")
    assert [job.dataset.name for job in jobs] == ["file", "mnist_pair"]
    for word in ("dataset.path=a.csv", "train.epoch=3"):
        with pytest.raises(BadInput, match=word.partition("=")[0]):
            configs("-m", "dataset=xor,synthetic", "train=lesson,classic", word)


def test_the_resolvers_work(folder, monkeypatch):
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)  # an earlier test may have set it
    name = "tracking.name=${now:%Y}-${hydra:job.name}-${hydra:runtime.choices.dataset}"
    request = compose.Composer(compose.parse_flags([name, "dataset=xor"])).request()
    assert request.tracking.name == f"{datetime.now():%Y}-perceptron-xor"
    jobs = configs("-m", "train.margin=1,2,3", "seed=${hydra:job.num}", "dataset.seed=${now:%f}")
    assert [job.seed for job in jobs] == [0, 1, 2] and len({job.dataset for job in jobs}) == 1
    assert config("+hydra.job.env_set.N='7'", "seed=${oc.env:N}").seed == 7
    assert not HydraConfig.initialized()


def varied(stored, *words):
    return compose.Composer(compose.parse_flags(words)).vary_all([config(*stored)])[0]


def test_another_choice_keeps_the_keys_that_mean_the_same(folder):
    stored = ("train=classic", "train.epochs=3", "train.margin=2", "train.log_every=3")
    assert varied(stored, "train=pocket") == config("train=pocket", *stored[1:])
    assert varied(stored, "train=lesson") == config("train.margin=2")
    tuned = ("train.epochs=3", "train.learning_rate=0.5")
    assert varied(["train=classic", *tuned], "train=mlp") == config("train=mlp", tuned[0])
    assert varied(["train=classic", *tuned], "train=kernel") == config("train=kernel", *tuned)
    assert varied(["train=classic"], "train=kernel") == config("train=kernel")
    split = ("dataset.folds=3", "dataset.seed=4")
    assert varied([*split, "dataset.n_samples=70"], "dataset=xor") == config("dataset=xor", *split)
    with pytest.raises(BadInput, match=r"train\.epochs"):
        varied(stored, "train=lesson", "train.epochs=4")


@pytest.mark.parametrize(
    ("words", "way_out"),
    [
        (["train=pocket", "train.name=classic"], "write train=classic"),
        (["train={name:mlp}"], "write train=mlp"),
        (["dataset=moons", "dataset.name=circles"], "write dataset=circles"),
        (["-m", "seed=0,1", "tracking.name=s${seed}"], "one name"),
        (["-m", "+hydra.sweeper.params={seed:'1,2'}"], "-m seed=1,2"),
        (["-m", "+hydra.sweeper.params.seed='1,2'"], "-m seed=1,2"),
    ],
)
def test_what_can_not_be_honoured_is_refused_with_the_way_out(words, way_out):
    with pytest.raises(BadInput, match=way_out):
        configs(*words)


def test_a_name_may_repeat_the_choice_but_not_change_a_stored_one():
    assert config("train=pocket", "train.name=pocket") == config("train=pocket")
    with pytest.raises(BadInput, match="write train=pocket"):
        varied(["train=classic"], "train.name=pocket")


def notices(make):
    with warnings.catch_warnings(record=True, action="always") as told:
        make()
    return [str(one.message).partition(" has no effect")[0] for one in told]


SEARCH = "-m hydra/sweeper=optuna dataset.folds=3 train.init_scale=interval(1,2)"
SVC = "train=sklearn train.estimator=SVC"


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("seed=1", []),
        ("train.init_scale=2", ["train.init_scale"]),
        ("train={init_scale:2}", ["train.init_scale"]),
        ("train.init_scale=2 train.init=random", []),
        ("-m train.init_scale=1,2 train=lesson,mlp", ["train.init_scale"]),
        ("-m train.init_scale=2 train.init=zeros,random", []),
        (SEARCH, ["train.init_scale"]),
        (f"{SEARCH} train.init=zeros,random", []),
        ("dataset=xor dataset.noise=1", ["dataset.noise"]),
        ("dataset=xor dataset.seed=3", ["dataset.seed"]),
        ("dataset=xor dataset.seed=3 dataset.label_noise=0.3", []),
        ("-m dataset=xor,moons dataset.noise=1", []),
        ("dataset.source=sample", ["dataset.source"]),
        ("-m dataset=xor,mnist dataset.source=sample", []),
        ("train=classic train.shuffle=false seed=1", ["seed"]),
        (f"{SVC} train.params.degree=2", ["train.params.degree"]),
        (f"-m {SVC} train.params.degree=2 train.params.kernel=rbf,poly", []),
    ],
)
def test_a_typed_key_without_effect_in_any_job_is_told(words, keys):
    assert notices(lambda: configs(*words.split())) == keys


def test_a_key_without_effect_is_told_in_a_rerun_and_a_resume():
    composer = compose.Composer(compose.parse_flags(["train.init_scale=2"]))
    zeros, random = config(), config("train.init=random")
    assert notices(lambda: composer.vary_all([zeros])) == ["train.init_scale"]
    assert notices(lambda: composer.grow([zeros])) == ["train.init_scale"]
    assert notices(lambda: composer.vary_all([zeros, random])) == []


@pytest.mark.parametrize("count", ["many", "7.5", "null"])
def test_a_resumed_search_needs_a_whole_number_of_trials(count):
    pytest.importorskip("optuna")
    words = ["hydra/sweeper=optuna", f"hydra.sweeper.n_trials={count}"]
    with pytest.raises(BadInput, match="n_trials should be a whole number"):
        sweeper.trials_wanted(compose.Composer(compose.parse_flags(words)))
