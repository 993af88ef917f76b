import itertools

import pytest
import yaml

from pipeline.experiments.sweep import worker
from tests.support import QUICK, artifacts, children, client

SEARCH = ("-m", "hydra/sweeper=optuna", "dataset.val_fraction=0.3", *QUICK)
NOISY = ("dataset.n_samples=300", "dataset.flip_y=0.2")


def trials(sweep):
    finished = [job for job in children(sweep) if job.info.status == "FINISHED"]
    return sorted(finished, key=lambda job: int(job.data.tags["perceptron.job"]))


def params(sweep):
    return [job.data.params for job in trials(sweep)]


@pytest.mark.system
def test_stopped_resumed_and_extended_it_proposes_what_one_command_would(perceptron, monkeypatch):
    words = (*SEARCH, *NOISY, "hydra.sweeper.sampler.n_startup_trials=3", "train=lesson,classic")
    words += ("train.epochs=range(1,9)", "train.margin=interval(0,5)")

    def stop_in_the_fourth(store, memo, task, later, real=worker.attempt):
        if task.job.tags["perceptron.job"] == "3":
            raise KeyboardInterrupt
        return real(store, memo, task, later)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "attempt", stop_in_the_fourth)
        perceptron(*words, "hydra.sweeper.n_trials=5", status=130)
    sweep = perceptron("resume", "last").id
    assert len(trials(sweep)) == 5
    said = perceptron("resume", "last", "hydra.sweeper.n_trials=8")
    assert "Ran 3 new jobs" in said.err and len(children(sweep)) == 8
    assert "n_trials" in perceptron("resume", "last", "seed=1,2", status=2).err
    assert "has 8" in perceptron("resume", "last", "hydra.sweeper.n_trials=2", status=2).err
    assert params(sweep) == params(perceptron(*words, "hydra.sweeper.n_trials=8").id)
    assert {one["train.name"] for one in params(sweep)} == {"lesson", "classic"}


def test_it_maximises_the_chosen_metric_over_folds_and_says_what_mattered(perceptron):
    words = ("-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=10", "dataset.folds=2", *QUICK)
    ranges = ("dataset.class_sep=interval(0.1,3)", "train.init_scale=interval(0.1,1)")
    said = perceptron(*words, *ranges, "dataset.n_samples=200", "report.metric=auc")
    best = max(trials(said.id), key=lambda job: job.data.metrics["val/auc"]).data
    found = yaml.safe_load((artifacts(said.id) / "optimization_results.yaml").read_text("utf-8"))
    assert found["best_value"] == best.metrics["val/auc"]
    assert str(found["best_params"]["dataset.class_sep"]) == best.params["dataset.class_sep"]
    # From zero weights, `init_scale` changes nothing.
    assert found["importance"]["dataset.class_sep"] > 0.7
    assert f"{found['best_value']:.4f} (trial" in said.out and "dataset.class_sep " in said.out


@pytest.mark.parametrize("sampler", ["grid", "random"])
def test_ranges_give_the_typed_decimals_without_their_end(sampler, perceptron):
    ranges = ("train.margin=range(0.4,0,-0.1)", "train.iterations=sort(range(3,1,-1))")
    words = (*SEARCH, f"hydra/sweeper/sampler={sampler}", "hydra.sweeper.n_trials=9", *ranges)
    found = [(p["train.margin"], p["train.iterations"]) for p in params(perceptron(*words).id)]
    grid = list(itertools.product(["0.1", "0.2", "0.3", "0.4"], ["2", "3"]))
    assert sorted(found) == grid if sampler == "grid" else set(found) <= set(grid)


def test_the_sweepers_own_settings_are_honoured(perceptron):
    settings = ("direction=maximize", "study_name=mine", "max_failure_rate=0.5", "n_jobs=3")
    words = (*SEARCH, *(f"hydra.sweeper.{word}" for word in settings))
    said = perceptron(*words, "train.learning_rate=1e308,1.5e308", status=1)
    assert "3 jobs failed" in said.err and "after 3 of its 20 trials" in said.out
    assert client().get_run(said.id).info.run_name == "mine"


def test_a_value_that_follows_a_searched_one_is_never_frozen(perceptron):
    words = (*SEARCH, "train.margin=interval(1,2)", "train.learning_rate=${train.margin}")
    sweep = perceptron(*words, "hydra.sweeper.n_trials=2").id
    assert all(one["train.margin"] == one["train.learning_rate"] for one in params(sweep))
    assert (
        "refers to another"
        in perceptron("resume", "last", "hydra.sweeper.n_trials=4", status=2).err
    )


@pytest.mark.system
@pytest.mark.parametrize("sampler", ["tpe", "motpe", "cmaes", "nsgaii"])
def test_each_sampler_proposes_different_trials(sampler, perceptron):
    ranges = ("train.margin=interval(0,1)", "train.learning_rate=tag(log,interval(0.1,1))")
    words = (*SEARCH, f"hydra/sweeper/sampler={sampler}", "hydra.sweeper.n_trials=4", *ranges)
    assert len({one["train.margin"] for one in params(perceptron(*words).id)}) == 4
