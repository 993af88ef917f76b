import json
import tarfile

import pytest

from pipeline import stages
from pipeline.config import Tracking
from pipeline.experiments.sweep import resuming
from pipeline.experiments.sweep.driver import Driver, Setup
from pipeline.runtime.processes import this_process
from pipeline.store import lifecycle
from pipeline.store.store import open_store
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


def once_before(monkeypatch, owner, name, interlude):
    """Runs `interlude` just before the next call of a function."""
    original = getattr(owner, name)

    def patched(*arguments):
        monkeypatch.setattr(owner, name, original)
        interlude()
        return original(*arguments)

    monkeypatch.setattr(owner, name, patched)


def resume_elsewhere(sweep, *words, force=False):
    with open_store(Tracking(), write=True) as store:
        resuming.resume(store, sweep, words, force)


def seeds(sweep):
    planned = [
        job["config"]["seed"]
        for job in json.loads((artifacts(sweep) / "jobs.json").read_text("utf-8"))
    ]
    finished = [job.data for job in children(sweep) if job.info.status == "FINISHED"]
    stored = sorted((int(job.tags["perceptron.job"]), int(job.params["seed"])) for job in finished)
    assert stored == list(enumerate(planned))
    return planned


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_of_two_that_grow_a_sweep_at_once_the_slower_says_so(force, perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(monkeypatch, Setup, "check", lambda: resume_elsewhere(sweep, "seed=1"))
    assert "changed nothing" in perceptron("resume", sweep, "seed=2", *force, status=2).err
    assert seeds(sweep) == [0, 1]
    assert client().get_run(sweep).info.status == "FINISHED"
    perceptron("resume", sweep, "seed=2")
    assert seeds(sweep) == [0, 1, 2]
    assert not [tag for tag in client().get_run(sweep).data.tags if "claim" in tag]


def test_a_sweep_that_was_just_reopened_is_not_taken_over(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(monkeypatch, Setup, "check", lambda: client().update_run(sweep, "RUNNING"))
    assert "changed nothing" in perceptron("resume", sweep, "seed=2", status=2).err


def test_a_job_of_an_older_launch_does_not_finish(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(
        monkeypatch, stages, "run", lambda: client().set_tag(sweep, "perceptron.launch", "newer")
    )
    assert "Another command" in perceptron("resume", sweep, "seed=1", status=1).err
    assert list(weights_by_job(sweep)) == [0]
    assert client().get_run(sweep).info.status == "RUNNING"  # the newer launch will close it


def test_nor_does_a_job_of_a_sweep_that_was_stopped(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(monkeypatch, stages, "run", lambda: client().set_terminated(sweep, "KILLED"))
    perceptron("resume", sweep, "seed=1", status=130)
    assert list(weights_by_job(sweep)) == [0]


def test_a_forced_resume_runs_the_growth_of_the_command_that_it_stops(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(monkeypatch, stages, "run", lambda: resume_elsewhere(sweep, "seed=2", force=True))
    assert "Another command" in perceptron("resume", sweep, "seed=1", status=1).err
    assert seeds(sweep) == [0, 1, 2]


def test_a_command_that_is_superseded_between_launches_does_not_take_the_sweep_back(
    perceptron, monkeypatch
):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    once_before(monkeypatch, Driver, "run", lambda: resume_elsewhere(sweep, force=True))
    assert "Another command" in perceptron("resume", sweep, "seed=1", status=1).err
    assert client().get_run(sweep).info.status == "FINISHED"
    assert len(children(sweep)) == 2


def test_a_job_that_has_just_finished_is_not_run_again(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0,1", *QUICK).id
    late, lost = (job.info.run_id for job in children(sweep))
    for job in (late, lost):
        client().update_run(job, "RUNNING")
    once_before(monkeypatch, Setup, "check", lambda: client().set_terminated(late))
    perceptron("resume", sweep)
    assert seeds(sweep) == [0, 1]
    assert client().get_run(lost).info.status == "KILLED"


def test_one_command_at_a_time_holds_a_claim(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    monkeypatch.setattr(lifecycle, "CLAIM_PAUSES", [0])
    with open_store(Tracking(), write=True) as store, lifecycle.claimed(store, store.get(sweep)):
        assert "changed nothing" in perceptron("resume", sweep, "seed=1", status=2).err
    perceptron("resume", sweep, "seed=2")
    assert seeds(sweep) == [0, 2]


def test_a_claim_that_was_left_on_another_machine_needs_force(perceptron, monkeypatch):
    sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK).id
    monkeypatch.setattr(lifecycle, "CLAIM_PAUSES", [0])
    client().set_tag(sweep, "perceptron.claim.0", f"far-{this_process()}")
    assert "--force" in perceptron("resume", sweep, "seed=1", status=2).err
    perceptron("resume", sweep, "seed=1", "--force")
    assert seeds(sweep) == [0, 1]


def test_a_sweep_of_the_first_release_grows(command):
    with tarfile.open(ROOT / "tests/stores/format-1.tar.gz") as archive:
        archive.extractall(filter="data")
    sweep = all_runs("tags.`perceptron.kind` = 'sweep'")[0].info.run_id
    before = weights_by_job(sweep)
    seeds = {job.data.params["seed"] for job in children(sweep)}
    command("resume", sweep, f"seed={','.join(seeds)},77", "--force")
    after = weights_by_job(sweep)
    assert len(after) == len(before) + len(before) // len(seeds) and before.items() < after.items()
    assert len(json.loads((artifacts(sweep) / "jobs.json").read_text("utf-8"))) == len(after)
    assert "nothing to resume" in command("resume", sweep, "seed=77", "--force").out


def test_words_work_with_the_quotes_that_cmd_keeps_and_are_stored_without(perceptron):
    sweep = perceptron("-m", "'seed=range(2)'", "'tracking.name=my", "sweep'", *QUICK).id
    typed = f'perceptron -m "seed=range(2)" "tracking.name=my sweep" {" ".join(QUICK)}'
    runs = [client().get_run(sweep), *children(sweep)]
    assert [run.data.tags["command"] for run in runs] == [typed] * 3
    assert "Ran 1 new job" in perceptron("resume", "'my", "sweep'", "'seed=range(3)'").err
