import csv
import json
import statistics

import pytest

from pipeline.runs import contents
from tests.support import (
    QUICK,
    ROOT,
    SAMPLE,
    artifacts,
    children,
    client,
    count,
    needs_shared,
    weights_by_job,
)


def names(run_id):
    return {file.name for file in artifacts(run_id).iterdir()}


def test_one_parent_one_table_and_jobs_that_store_all_a_run_does(perceptron):
    said = perceptron("-m", "dataset=mnist_2v5", SAMPLE, "train.iterations=10,100", "seed=range(3)")
    jobs, alone = children(said.id), client().get_run(perceptron("dataset=mnist_2v5", SAMPLE).id)
    assert len(jobs) == 6 and count("FINISHED") == 8
    with (artifacts(said.id) / "summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [list(row.values())[:3] for row in rows] == [["10", "20.0", "3"], ["100", "200.0", "3"]]
    for row in rows:
        own = [
            job for job in jobs if job.data.params["train.iterations"] == row["train.iterations"]
        ]
        scores = [job.data.metrics["test/accuracy"] for job in own]
        assert float(row["test/accuracy_std"]) == statistics.stdev(scores)
        assert f"{statistics.mean(scores):.4f} ± {statistics.stdev(scores):.4f}" in said.out
    assert {"summary.md", "accuracy.png", "learning_curves.png"} <= names(said.id)
    assert perceptron("compare").out.splitlines()[:4] == said.out.splitlines()[:4]
    assert names(jobs[0].info.run_id) == names(alone.info.run_id)
    assert set(jobs[0].data.metrics) == set(alone.data.metrics) and jobs[0].outputs.model_outputs


@pytest.mark.parametrize(
    "launcher", ["joblib", pytest.param("submitit_local", marks=pytest.mark.system)]
)
def test_other_launchers_give_the_same_weights_and_outlast_failures(launcher, perceptron, folder):
    words = (
        "-m",
        "train.learning_rate=1,1e308",
        "dataset=synthetic,mnist_2v5",
        SAMPLE,
        "seed=0,1",
        *QUICK,
    )
    here = perceptron(*words, status=1)
    there = perceptron(*words, f"hydra/launcher={launcher}", "report.separability=true", status=1)
    assert weights_by_job(there.id) == weights_by_job(here.id) and len(weights_by_job(here.id)) == 4
    for said in (here, there):
        assert said.err.count("overflowed") == 4 and f"perceptron resume {said.id[:8]}" in said.err
        assert client().get_run(said.id).info.status == "FAILED"
    assert count("RUNNING") == 0
    assert {file.name.split("-")[0] for file in folder.iterdir()} == {"mlflow.db", "mlruns"}


def test_resume_runs_only_what_failed(perceptron, monkeypatch):
    def fail_on_odd_seeds(config, result, real=contents.at_end):
        if config.seed % 2:
            raise OSError(28, "No space left on device")
        return real(config, result)

    with monkeypatch.context() as patch:
        patch.setattr(contents, "at_end", fail_on_odd_seeds)
        sweep = perceptron("-m", "seed=range(5)", *QUICK, status=1).id
    said = perceptron("resume", "last")
    assert said.id == sweep and "Ran 2 jobs" in said.err
    assert sorted(weights_by_job(sweep)) == list(range(5))
    assert len(children(sweep)) == 7 and ",5," in (artifacts(sweep) / "summary.csv").read_text(
        "utf-8"
    )
    parent = client().get_run(sweep)
    assert parent.info.status == "FINISHED" and "error" not in parent.data.tags
    assert "nothing to resume" in perceptron("resume", "last").out


def test_a_rate_that_cannot_matter_is_told_once(perceptron):
    assert perceptron("-m", "train.learning_rate=0.1,1,10", *QUICK).out.count("only rescales") == 1


RECIPES = {"lesson": 4, "learning_rate": 18, "learners": 20, "all_pairs": 6, "optuna": 20}
RECIPES |= {"mlp_rate": 12, "mnist_99": 1, "mnist_jitter": 1, "novikoff": 21}


@pytest.mark.parametrize(
    "recipe", sorted(file.stem for file in ROOT.glob("conf/experiment/*.yaml"))
)
@pytest.mark.system
def test_every_recipe_runs_on_the_sample(recipe, perceptron):
    fewer = ["dataset.pair=0v1,0v2,0v3,1v2,1v3,2v3"] * (recipe == "all_pairs")  # the docs run all
    sweep = perceptron("-m", f"+experiment={recipe}", SAMPLE, *fewer).id
    assert len(weights_by_job(sweep)) == RECIPES[recipe]
    assert ({"pairs_accuracy.png", "pairs_margin.png"} <= names(sweep)) == (recipe == "all_pairs")


@pytest.mark.system
def test_a_search_climbs_and_is_repeatable(perceptron):
    words = (
        "-m",
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=24",
        "dataset=mnist_2v5",
        SAMPLE,
        *QUICK,
    )
    words += (
        "dataset.val_fraction=0.2",
        "train.init=random",
        "train.learning_rate=tag(log,interval(1e-9,1))",
    )
    first, second = perceptron(*words).id, perceptron(*words).id
    assert weights_by_job(first) == weights_by_job(second)
    trials = sorted(children(first), key=lambda job: int(job.data.tags["perceptron.job"]))
    scores = [job.data.metrics["val/accuracy"] for job in trials]
    assert statistics.median(scores[10:]) > 0.9 > min(scores[:10])  # the first ten are random


def test_a_range_leaves_out_its_end_in_a_search_too(perceptron):
    words = ("-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=10", "dataset.val_fraction=0.2")
    jobs = children(perceptron(*words, "train.iterations=range(1,3)", *QUICK).id)
    assert {job.data.params["train.iterations"] for job in jobs} == {"1", "2"}


def test_a_search_whose_trials_all_fail_says_so(perceptron):
    words = ("-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "dataset.val_fraction=0.2")
    assert "2 jobs failed" in perceptron(*words, "train.learning_rate=1e308,1.5e308", status=1).err


@needs_shared
def test_the_table_on_the_full_mnist(perceptron):
    perceptron(
        "-m",
        "dataset=mnist_pair",
        "dataset.pair=1v0,2v5",
        "train.iterations=100,1000",
        "seed=range(5)",
        *QUICK,
    )
    rows = json.loads(perceptron("compare", "--format", "json").out)
    expected = [(0.997, 0.04), (0.997, 0.015), (0.93, 0.04), (0.965, 0.015)]
    assert [row["test/accuracy_mean"] for row in rows] == [
        pytest.approx(m, abs=d) for m, d in expected
    ]
