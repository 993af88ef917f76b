import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_module
from omegaconf import OmegaConf

from pipeline import compose
from pipeline.runtime.errors import BadInput
from pipeline.validation import validate
from tests.support import config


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


def test_a_tilde_is_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert config("dataset=file", "dataset.path=~/a.csv").dataset.path == "/home/ada/a.csv"


def test_a_grid_in_order_with_the_flag_anywhere():
    grid = configs("seed=range(2)", "-m", "dataset=xor,mnist_2v5", "dataset.source=sample")
    names = ["xor-lesson-s0", "sample-2v5-lesson-s0", "xor-lesson-s1", "sample-2v5-lesson-s1"]
    assert [job.run_name for job in grid] == names


def test_a_recipe_of_ones_own(folder):
    (folder / "mine/experiment").mkdir(parents=True)
    text = "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '4,5'}}}\n"
    (folder / "mine/experiment/two.yaml").write_text(text)
    assert [job.seed for job in configs("--config-dir", "mine", "+experiment=two")] == [4, 5]
    (folder / "mine/experiment/two.yaml").write_text("seed:\n\t1")
    with pytest.raises(BadInput, match=r"two\.yaml, line 2"):
        configs("--config-dir", "mine", "+experiment=two")
