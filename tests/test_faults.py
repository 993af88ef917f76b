"""Real processes, really raced, interrupted and killed."""

import json
import os
import re
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from pipeline.runtime import interrupts
from tests.support import (
    ENDLESS,
    PERCEPTRON,
    QUICK,
    alive,
    all_runs,
    artifacts,
    children,
    count,
    result,
    sql,
    started,
    wait_for,
    weights_by_job,
)

pty = pytest.importorskip("pty", reason="Windows lacks these signals and terminals")
JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")


def send(process, number):
    """Ctrl-C goes to the whole group, and `kill` to one process. Gives its descendants."""
    family = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    return family


@pytest.mark.system
def test_eight_commands_start_at_once_in_an_empty_folder():
    with ExitStack() as stack:
        all_eight = [
            stack.enter_context(started(*PERCEPTRON, "dataset=xor", *QUICK)) for _ in range(8)
        ]
        assert [(p.communicate()[1], p.returncode) for p in all_eight] == [("", 0)] * 8
    assert sql(
        "SELECT count(*), count(DISTINCT experiment_id) FROM runs WHERE status = 'FINISHED'"
    ) == [(8, 1)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("words", "running"),
    [((), 1), pytest.param(("-m", "seed=range(6)", *JOBLIB), 3, marks=pytest.mark.system)],
    ids=["run", "sweep"],
)
def test_a_signal_ends_all_as_killed(number, words, running, perceptron):
    with started(*PERCEPTRON, ENDLESS, "dataset=xor", *words) as process:
        wait_for(lambda: count("RUNNING") == running)
        assert "still running" in perceptron("resume", "last", status=2).err
        family = send(process, number)
        _, error = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert re.fullmatch(r"Stopped\. To finish it: perceptron resume [0-9a-f]{8}.*\n", error)
    assert [run.info.status for run in all_runs()] == ["KILLED"] * running
    wait_for(lambda: not alive(family), 20)


def test_a_signal_during_an_exec_keeps_its_exit_status():
    Path("program.py").write_text(
        "from pipeline import cli\n"
        "cli._dispatch = lambda _: exec('import signal; signal.raise_signal(signal.SIGTERM)')\n"
        "cli.entry()\n"
    )
    with started(sys.executable, "-m", "program") as process:
        assert process.communicate(timeout=60)[1] == "Stopped.\n"
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(("error", "is_shown"), [(KeyboardInterrupt(), False), (OSError(), True)])
def test_a_c_extension_prints_no_traceback_for_an_interrupt(error, is_shown, capsys):
    """C code prints an error with `PyErr_Print`, which calls this hook."""
    with interrupts.caught():
        sys.excepthook(type(error), error, None)
    assert bool(capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("learner", ["lesson", "classic"])
def test_training_stops_though_a_library_swallowed_the_interrupt(learner):
    with interrupts.caught():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            result("dataset=xor", f"train={learner}")


@pytest.mark.parametrize(
    "launcher", [(), pytest.param(JOBLIB, marks=pytest.mark.system)], ids=["basic", "joblib"]
)
def test_after_sigkill_resume_finishes_each_job_once(launcher, perceptron):
    words = ("-m", "dataset=xor", "train.iterations=3e5", "seed=range(24)", "report.plots=false")
    with started(*PERCEPTRON, *words, *launcher) as process:
        wait_for(lambda: count("FINISHED") >= 5)
        family = send(process, signal.SIGKILL)
        process.wait()
    wait_for(lambda: not alive(family), 20)
    listed = json.loads(perceptron("runs", "--jobs", "--format", "json").out)
    assert {run["status"] for run in listed} == {"FINISHED", "KILLED"}
    sweep = perceptron("resume", "last").id
    assert sorted(weights_by_job(sweep)) == list(range(24)) and count("RUNNING") == 0
    for job in children(sweep):
        if job.info.status == "FINISHED":
            assert (
                artifacts(job.info.run_id) / "weights.npz"
            ).exists() and job.outputs.model_outputs


@pytest.mark.parametrize(
    ("number", "file"),
    [
        (signal.SIGKILL, "mlruns/.draft.db"),
        (signal.SIGKILL, "mlflow.db"),
        (signal.SIGINT, "mlruns/.draft.db"),
    ],
)
@pytest.mark.system
def test_the_first_creation_of_the_store_can_be_cut_off(number, file, command):
    with started(*PERCEPTRON, ENDLESS, "dataset=xor") as process:
        wait_for(Path(file).exists)
        time.sleep(0.1 * (file != "mlflow.db"))
        send(process, number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    command(*QUICK)
    assert count("FINISHED") == 1


@pytest.mark.system
def test_a_worker_that_dies_costs_no_other_job(perceptron):
    words = ("-m", "dataset=xor", "train.iterations=2e7", "seed=range(4)", *QUICK, *JOBLIB)
    with started(*PERCEPTRON, *words) as process:
        wait_for(lambda: count("RUNNING") == 3)
        [(worker,), *_] = sql(
            "SELECT value FROM tags JOIN runs USING (run_uuid) "
            "WHERE key = 'perceptron.process' AND name LIKE '%-s_'"
        )
        [ours] = [
            p for p in psutil.Process(process.pid).children() if p.pid == int(worker.split()[1])
        ]
        ours.kill()
        out, error = process.communicate(timeout=200)
    assert process.returncode == 0 and "4 of 4 jobs finished" in out, error
    assert count("FAILED") == 2 and count("RUNNING") == 0


def test_on_a_terminal_the_bar_moves(perceptron):
    ours, theirs = pty.openpty()
    with started(
        *PERCEPTRON,
        "train.iterations=3e9",
        "dataset=xor",
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    ):
        os.close(theirs)
        screen = b""
        while len(set(re.findall(rb"Training.*?(\d+)%", screen))) < 2:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert b"Warning" not in screen
