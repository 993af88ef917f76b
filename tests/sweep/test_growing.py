import json
import tarfile

import pytest

from tests.support import QUICK, ROOT, all_runs, artifacts, children, client, weights_by_job


def test_only_the_new_jobs_run_and_they_are_those_of_one_command(perceptron):
    sweep = perceptron("-m", "train=lesson,classic", "seed=0,1", *QUICK).id
    first = {job.info.run_id for job in children(sweep)}
    grid = ("seed=range(3)", "train.epochs=2,10")
    said = perceptron("resume", "last", *grid)
    assert said.id == sweep and "Ran 5 new jobs" in said.err and "9 of 9 jobs" in said.out
    assert len(children(sweep)) == 9 and first < {job.info.run_id for job in children(sweep)}
    assert "nothing to resume" in perceptron("resume", sweep, *grid).out

    def jobs(parent):
        found = children(parent)
        return sorted((sorted(j.data.params.items()), j.data.tags["weights_sha256"]) for j in found)

    assert jobs(sweep) == jobs(perceptron("-m", "train=lesson,classic", *grid, *QUICK).id)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("train.epochs=1,2", "train.epochs"),
        ("seed=-1,5", "seed"),
        ("seed=range(30000)", "limit"),
        ("hydra/sweeper=optuna", "hydra/sweeper"),
    ],
)
def test_a_bad_word_leaves_the_sweep_as_it_was(word, cause, perceptron):
    sweep = perceptron("-m", "seed=0", *QUICK).id
    plan = (artifacts(sweep) / "jobs.json").read_bytes()
    assert cause in perceptron("resume", "last", word, status=2).err
    assert (artifacts(sweep) / "jobs.json").read_bytes() == plan
    assert client().get_run(sweep).info.status == "FINISHED"


def test_a_sweep_of_the_first_release_grows(command):
    with tarfile.open(ROOT / "tests/stores/format-1.tar.gz") as archive:
        archive.extractall(filter="data")
    sweep = all_runs("tags.`perceptron.kind` = 'sweep'")[0].info.run_id
    before = weights_by_job(sweep)
    seeds = {job.data.params["seed"] for job in children(sweep)}
    command("resume", sweep, f"seed={','.join(seeds)},77", "--force")
    after = weights_by_job(sweep)
    assert len(after) == len(before) + len(before) // len(seeds) and before.items() < after.items()
    assert len(json.loads((artifacts(sweep) / "jobs.json").read_text())) == len(after)
    assert "nothing to resume" in command("resume", sweep, "seed=77", "--force").out


def test_words_work_with_the_quotes_that_cmd_keeps_and_are_stored_without(perceptron):
    sweep = perceptron("-m", "'seed=range(2)'", "'tracking.name=my", "sweep'", *QUICK).id
    typed = f'perceptron -m "seed=range(2)" "tracking.name=my sweep" {" ".join(QUICK)}'
    runs = [client().get_run(sweep), *children(sweep)]
    assert [run.data.tags["command"] for run in runs] == [typed] * 3
    assert "Ran 1 new job" in perceptron("resume", "'my", "sweep'", "'seed=range(3)'").err
