"""Stores behind a flaky proxy, in an older PostgreSQL, under a UI, and after SIGKILL."""

import errno
import http.client
import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
import sqlalchemy

from pipeline import stages
from pipeline.store import lifecycle
from tests.store.support import OLDER, copy_the_two_names, make_older_schema
from tests.support import (
    PERCEPTRON,
    QUICK,
    client,
    count,
    free_port,
    listens,
    sql,
    started,
    wait_for,
)

pytestmark = pytest.mark.system


class Relay(BaseHTTPRequestHandler):
    """Spoils the request that its server is told to, once, and passes on all others."""

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind = f"{self.command} {re.sub(r'/artifacts/.+|m-[0-9a-f]+|[?].*', '', self.path)}"
        proxy.kinds.append(kind)
        fault = proxy.faults.pop(kind, None)
        status, content, form = 503, b"<html>Try later</html>", "text/html"
        if self.command == "PUT" and self.path.endswith(proxy.refused_files):
            status = 403
        elif fault != "503 before":
            upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            if fault == "504 after":
                status = 504
            else:
                status, content, form = reply.status, reply.read(), reply.getheader("Content-Type")
            upstream.close()
        if fault != "no reply":
            self.send_response(status)
            self.send_header("Content-Type", form)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(port):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.upstream, proxy.kinds, proxy.faults = port, [], {}
        proxy.refused_files = ()
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def all_that_is_in(experiment, uri):
    """Of its one run, without what differs from run to run."""
    store = client(uri)
    number = store.get_experiment_by_name(experiment).experiment_id
    [run], [model] = store.search_runs([number]), store.search_logged_models([number])
    return {
        "states": (run.info.status, str(model.status)),
        "params": run.data.params,
        "tags": sorted(run.data.tags),
        "points": {k: len(store.get_metric_history(run.info.run_id, k)) for k in run.data.metrics},
        "files": [(f.path, f.file_size > 0) for f in store.list_artifacts(run.info.run_id)],
        "model": [file.path for file in store.list_logged_model_artifacts(model.model_id)],
        "scores": sorted(metric.key for metric in model.metrics),
        "links": (len(run.inputs.dataset_inputs), len(run.outputs.model_outputs)),
    }


@pytest.mark.parametrize("fault", ["no reply", "503 before", "504 after"])
def test_each_kind_of_request_may_fail_once(fault, server, command, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    with proxy_to(server.port) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")

        def stored(experiment):
            command("dataset=xor", "report.plots=false", f"tracking.experiment={experiment}")
            return all_that_is_in(experiment, server.uri)

        stored(f"first {fault}")  # some questions are asked once by a process
        proxy.kinds.clear()
        whole = stored(f"sound {fault}")
        assert whole["states"] == ("FINISHED", "READY") and whole["links"] == (1, 1)
        kinds = list(dict.fromkeys(proxy.kinds))
        assert len(kinds) >= 10
        for number, kind in enumerate(kinds):
            proxy.faults[kind] = fault
            assert stored(f"job {number} {fault}") == whole and not proxy.faults, kind


@pytest.mark.parametrize("file", ["predictions.npz", "MLmodel"])
def test_one_refused_upload_among_many_fails_the_run(file, server, command, monkeypatch):
    with proxy_to(server.port) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        proxy.refused_files = (file,)
        words = ("dataset=xor", "report.plots=false", f"tracking.experiment=refused {file}")
        assert "The weights are saved" in command(*words, status=1).err
    store = client(server.uri)
    [run] = store.search_runs([store.get_experiment_by_name(f"refused {file}").experiment_id])
    assert run.info.status == "FAILED"


def test_an_older_postgresql_store_is_refused_and_left_alone(postgres, command):
    with sqlalchemy.create_engine(postgres, isolation_level="AUTOCOMMIT").connect() as admin:
        admin.exec_driver_sql("CREATE DATABASE older")
    uri = f"{postgres.rpartition('/')[0]}/older"
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    assert "no runs" in command("runs", f"tracking.uri={uri}", status=2).err
    assert not sqlalchemy.inspect(engine).get_table_names()
    make_older_schema(uri)
    for words in (["runs"], QUICK):
        error = command(*words, f"tracking.uri={uri}", status=2).err
        assert f'mlflow db upgrade "{uri}"' in error
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").scalar() == OLDER


def test_a_current_one_works_without_a_server(postgres, command):
    run = command("report.plots=false", f"tracking.uri={postgres}").id
    assert "identical" in command("rerun", run, f"tracking.uri={postgres}").out


def test_a_run_made_under_the_ui_moves_with_the_two_names(perceptron, tmp_path, monkeypatch):
    perceptron(*QUICK)
    port = free_port()
    with started(*PERCEPTRON, "ui", "--no-browser", "--port", port) as ui:
        wait_for(lambda: listens(port))
        search = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search"
        assert requests.post(search, json={"experiment_ids": ["1"]}, timeout=60).json()["runs"]
        run = perceptron(*QUICK).id
        os.killpg(ui.pid, signal.SIGINT)
        ui.wait()
    monkeypatch.chdir(copy_the_two_names(tmp_path / "moved"))
    assert "identical" in perceptron("rerun", run).out


def test_so_do_the_finished_jobs_of_a_killed_sweep(perceptron, tmp_path, monkeypatch):
    words = ("-m", "dataset=xor", "train.iterations=3e5", "seed=range(200)", *QUICK)
    with started(*PERCEPTRON, *words) as process:
        wait_for(lambda: count("FINISHED") >= 10)
        process.kill()
        process.wait()
    monkeypatch.chdir(copy_the_two_names(tmp_path / "moved"))
    assert count("FINISHED") >= 10 and sql("PRAGMA integrity_check") == [("ok",)]


def test_a_store_on_a_disk_that_is_read_only_can_be_read(perceptron, folder, tmp_path, monkeypatch):
    run, disk = perceptron(*QUICK).id, tmp_path / "disk"
    sql("PRAGMA journal_mode=wal")
    disk.mkdir()
    subprocess.run(["mount", "--bind", "-o", "ro", folder, disk], check=True)
    try:
        monkeypatch.chdir(disk)
        assert json.loads(perceptron("runs", "--format", "json").out)[0]["id"] == run
        assert "Can't write" in perceptron(*QUICK, status=2).err
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


SWEEP = ("-m", "dataset=xor", "seed=range(3)", "report.plots=false")


def states(server, sweep):
    """Returns the status of every attempt at a job, by the job's number and then by time."""
    store = client(server.uri)
    parent = f"tags.`mlflow.parentRunId` = '{sweep}'"
    jobs = store.search_runs([store.get_run(sweep).info.experiment_id], parent)
    jobs.sort(key=lambda job: (job.data.tags["perceptron.job"], job.info.start_time))
    return [job.info.status for job in jobs]


def last_sweep(command):
    runs = json.loads(command("runs", "--format", "json").out)
    return next(run["id"] for run in runs if run["kind"] == "sweep")


def before_uploading_results(monkeypatch, job, action):
    def fill(store, run, contents, real=lifecycle.fill):
        if run.tags.get("perceptron.job") == str(job) and "weights.npz" in contents.files:
            action()
        real(store, run, contents)

    monkeypatch.setattr(lifecycle, "fill", fill)


def before_training(monkeypatch, seed, action):
    def run(config, *rest, real=stages.run):
        if config.seed == seed:
            action()
        return real(config, *rest)

    monkeypatch.setattr(stages, "run", run)


def test_a_job_trains_while_the_one_before_is_sent_to_a_server(server, command, monkeypatch):
    training, waited = threading.Event(), []
    before_training(monkeypatch, 1, training.set)
    before_uploading_results(monkeypatch, 0, lambda: waited.append(training.wait(60)))
    sweep = command(*SWEEP).id
    assert waited == [True]
    assert states(server, sweep) == ["FINISHED"] * 3


@pytest.mark.parametrize("job", [0, 2])
def test_a_job_that_is_not_stored_fails_alone(job, server, command, monkeypatch):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        before_uploading_results(patch, job, refuse)
        said = command(*SWEEP, status=1)
    assert "The weights are saved" in said.out + said.err
    sweep = last_sweep(command)
    assert states(server, sweep) == ["FAILED" if n == job else "FINISHED" for n in range(3)]
    command("resume", sweep)
    assert states(server, sweep).count("FINISHED") == 3


def test_ctrl_c_does_not_wait_for_an_upload_that_hangs(server, command, monkeypatch):
    hanging, released, threads = threading.Event(), threading.Event(), []

    def hang():
        threads.append(threading.current_thread())
        hanging.set()
        released.wait(120)

    def interrupt():
        hanging.wait(60)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        before_uploading_results(patch, 0, hang)
        before_training(patch, 1, interrupt)
        command(*SWEEP, status=130)
    sweep = last_sweep(command)
    assert states(server, sweep) == ["KILLED", "KILLED"]
    command("resume", sweep)
    released.set()
    threads[0].join()
    assert states(server, sweep) == ["KILLED", "FINISHED", "KILLED", "FINISHED", "FINISHED"]


def test_a_stop_that_the_last_upload_learns_of_ends_the_sweep(server, command, monkeypatch):
    store = client(server.uri)

    def stop():
        experiment = store.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"])
        [sweep] = store.search_runs([experiment.experiment_id], "tags.`perceptron.kind` = 'sweep'")
        store.set_terminated(sweep.info.run_id, "KILLED")

    before_training(monkeypatch, 2, stop)
    command(*SWEEP, status=130)
    assert states(server, last_sweep(command))[2] == "KILLED"
