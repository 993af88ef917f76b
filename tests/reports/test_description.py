"""What the MLflow UI is given to show: descriptions, the names of jobs, and saved views."""

import json
import re
import socket
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from pipeline.config import Tracking
from pipeline.experiments import describing
from pipeline.hydra_app import compose
from pipeline.reports.comparison import labels
from pipeline.reports.text import description, sweep_summary
from pipeline.runs.stored_run import StoredRun
from pipeline.store import ui_server
from pipeline.store.store import open_store
from tests.reports import made_up
from tests.reports.test_page import CLEAR_WIN
from tests.support import QUICK, all_runs, children, client, sql

NOTE = "mlflow.note.content"


def note(run_id):
    return re.sub(r"\\(.)", r"\1", client().get_run(run_id).data.tags[NOTE])


def refreshed(run_id):
    with open_store(Tracking(), write=True) as store:
        return describing.refreshed(store, store.get(run_id))


def shown_by(link):
    key = re.search(r"viewStateShareKey=([\w-]+)", link)[1]
    view = json.loads(client().get_experiment("1").tags[f"mlflow.sharedViewState.{key}"])
    return all_runs(view["searchFilter"])


def test_a_run_says_what_the_terminal_said_and_a_rerun_its_verdict(perceptron):
    run = perceptron("dataset=moons", *QUICK)
    assert "<samp>perceptron dataset=moons" in note(run.id)
    assert all(line[11:] in note(run.id) for line in run.out.splitlines()[:-2])
    same = note(perceptron("rerun", run.id).id)
    assert "is identical" in same and f"[The original](#/experiments/1/runs/{run.id}?" in same
    sql("UPDATE tags SET value = 'other' WHERE key = 'data_sha256' AND run_uuid = ?", run.id)
    other = perceptron("rerun", run.id, status=1)
    assert "differs from" in note(other.id) and "identical" not in note(other.id)
    assert other.out.splitlines()[-1].strip() in note(other.id)


def test_a_sweep_is_described_anew_and_keeps_what_people_wrote(perceptron):
    said = perceptron(*CLEAR_WIN, *QUICK)
    sweep, first = said.id, client().get_run(said.id).data.tags[NOTE]
    assert re.search("^Best: .*", said.out, re.MULTILINE)[0] in note(sweep)
    leader = json.loads(perceptron("compare", "--format", "json").out)[1]["run"]
    assert f"[Leading run](#/experiments/1/runs/{leader}?" in first and "| kernel " in first
    assert "no result" not in first and f"runs/{sweep}?" in note(leader)
    refreshed(sweep)
    assert client().get_run(sweep).data.tags[NOTE] == first

    client().set_tag(sweep, NOTE, f"Mine above\n{first}\nMine below")
    client().delete_run(leader)
    refreshed(sweep)
    now = note(sweep)
    assert now.startswith("Mine above") and now.endswith("Mine below")
    assert "Best:" not in now and "(1 deleted)" in now

    client().set_tag(sweep, NOTE, first.replace("| kernel ", "| kernel, my pick "))
    refreshed(sweep)
    refreshed(sweep)
    assert note(sweep).count("(1 deleted)") == 1
    assert note(sweep).index("(1 deleted)") < note(sweep).index("my pick")


def test_an_imported_sweep_is_described_once(perceptron, folder, monkeypatch):
    sweep = perceptron("-m", "dataset.val_fraction=0.2", "train=lesson,classic", *QUICK).id
    perceptron("export", sweep, folder / "a.zip")
    monkeypatch.chdir(folder.parent)
    perceptron("import", folder / "a.zip")
    [run] = all_runs("tags.`perceptron.kind` = 'sweep'")
    links = refreshed(run.info.run_id)
    assert note(run.info.run_id).count("[Jobs]") == 1 and len(shown_by(links["Jobs"])) == 2


def test_a_job_that_is_tried_again_keeps_its_name_and_is_shown_once(perceptron):
    sweep = perceptron("-m", "train.learning_rate=1,1e308", *QUICK, status=1).id
    assert "rate1e308-s0: The weights or their scores overflowed" in note(sweep)
    perceptron("resume", sweep, "train.iterations=100,5", status=1)
    jobs = shown_by(re.search(r"\[Jobs\]\((.*?)\)", note(sweep))[1])
    assert len(children(sweep)) == 5
    assert sorted(job.info.run_name for job in jobs) == [
        *("iterations5-rate1.0-s0", "iterations5-rate1e308-s0", "rate1.0-s0", "rate1e308-s0")
    ]
    failed = next(job for job in jobs if job.info.status == "FAILED")
    assert "overflowed" in note(failed.info.run_id)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("seed=0,1", "synthetic-lesson-s0 synthetic-lesson-s1"),
        ("dataset.seed=1,2 train.init=zeros", "data1-s0 data2-s0"),
        ("dataset=xor,moons train.init=zeros,random", "xor-init-zeros-s0 xor-init-random-s0"),
        ("train=lesson,classic train.epochs=5,10", "lesson-s0 classic-epochs5-s0"),
        ("train=sklearn train.estimator=SVC train.params.C=1,2", "C1-s0 C2-s0"),
        (
            "train=sklearn train.estimator=SVC,NuSVC +train.params.tol=1,2",
            "SVC-tol1-s0 SVC-tol2-s0",
        ),
        ("train.margin=0.1234567890123,0.1234567890124", "margin0.123-s0 margin0.123-s0-job1"),
    ],
)
def test_names(words, expected):
    configs = compose.Composer(compose.parse_flags(["-m", *words.split()])).request().configs
    found = labels.of_jobs(configs)
    assert found[:2] == expected.split() and len(set(found)) == len(configs)


def test_the_first_trial_of_a_search_is_named_by_its_values(perceptron):
    search = ("-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1")
    said = perceptron(*search, "dataset.val_fraction=0.2", "train.margin=interval(0,5)", *QUICK)
    for job in children(said.id):
        assert job.info.run_name == f"margin{float(job.data.params['train.margin']):.3g}-s0"
    page = perceptron("report").out.split()[1]
    assert 'alt="How the search went"' in Path(page).read_text("utf-8")


@pytest.mark.parametrize(("datasets", "value"), [(1, "a"), (1, "<&" * 3000), (200, "<&" * 50)])
@pytest.mark.system
def test_any_sweep_fits_in_a_tag(datasets, value):
    jobs = [
        made_up.job(
            {"train.init": f"{n}{value}", "dataset.noise": str(n % datasets)},
            {"val/accuracy": n / 400, "test/accuracy": 0.5},
        )
        for n in range(400)
    ]
    failed = [made_up.job({}, {}, "FAILED", error=f"{n}{value}") for n in range(50)]
    table = made_up.table(jobs + failed)
    sweep = table.sweeps[0].run | StoredRun(tags={"command": f"perceptron {value}"})
    text = description.of_sweep(sweep_summary.of([sweep], table, {}), {"Jobs": "#/jobs"})
    assert len(text) <= 8000 and "[Jobs](#/jobs)" in text and "No c" in text
    assert re.search(r"first \d+ of \d+ lines", text)


def test_a_large_sweep_shows_as_many_jobs_of_the_weak_config_and_says_so(perceptron):
    jobs = [
        made_up.job({"train.margin": str(n // 80), "seed": str(n % 80)}, {"test/accuracy": n / 160})
        for n in range(160)
    ]
    table = made_up.table(jobs)
    sweep = replace(table.sweeps[0].run, experiment_id="0")
    with open_store(Tracking(), write=True) as store:
        tags, _ = describing.of_sweep(store, sweep_summary.of([sweep], table, {}))
    view = client().get_experiment("0").tags[f"mlflow.sharedViewState.sweep-{sweep.id[:8]}"]
    shown = Counter(job.params["train.margin"] for job in jobs if job.id in view)
    assert shown == {"0": 50, "1": 50} and "100 of 160" in tags[NOTE]


def test_an_experiment_links_to_its_latest_sweeps_and_keeps_what_people_wrote():
    text = "My notes."
    for n in (*range(12), 5):
        sweep = StoredRun(id=f"{n:08}", name=f"[{n}]")
        text = description.of_experiment(text, sweep, f"#/experiments/1/runs?key={sweep.id}")
    shown = [int(n) for n in re.findall(r"\[\\\[(\d+)", text)]
    assert shown == [5, 11, 10, 9, 8, 7, 6, 4, 3, 2]
    assert description.written_by_people(text) == "My notes."


def test_another_program_on_the_usual_port_is_not_taken_for_mlflow(monkeypatch):
    class AirPlay(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), AirPlay) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(ui_server, "USUAL_PORT", other.server_port)
        port = ui_server.free_port(None)
        assert port != other.server_port and not ui_server._is_mlflow(other.server_port)
        other.shutdown()
    socket.create_server(("127.0.0.1", port)).close()
    assert ui_server.free_port(None) == other.server_port


def test_a_port_that_winsock_refuses(perceptron, monkeypatch):
    def refuse(*_, **__):
        raise OSError(10013, "An attempt was made to access a socket in a forbidden way")

    monkeypatch.setattr(socket, "create_connection", refuse)
    monkeypatch.setattr(socket, "create_server", refuse)
    assert "in a forbidden way" in perceptron("ui", "--port", 5001, status=2).err
