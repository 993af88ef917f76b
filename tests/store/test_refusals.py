"""Servers that refuse us. Each is a stand-in on loopback, and every key is a dummy."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import ENDLESS, QUICK, all_runs, client


@contextmanager
def answering(reply):
    """`reply` gives the status and the body for a method and a path."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = reply(self.command, self.path)
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if body[:1] == "{" else "text/xml")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_PUT = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_named(status, command):
    with answering(lambda *_: (status, "No")) as uri:
        error = command(ENDLESS, f"tracking.uri={uri}", status=1).err
    assert f"HTTP {status}" in error and "MLFLOW_TRACKING_TOKEN" in error
    assert "Start it" not in error


def test_a_user_who_may_only_read_the_experiment_is_told_to_use_another(command):
    theirs = {"experiment_id": "1", "artifact_location": "mlflow-artifacts:/1"}
    found = json.dumps({"experiment": theirs | {"name": "lab", "lifecycle_stage": "active"}})
    with answering(lambda method, _: (200, found) if method == "GET" else (403, "No")) as uri:
        error = command(ENDLESS, f"tracking.uri={uri}", status=1).err
    assert "tracking.experiment=NAME" in error
    assert "PASSWORD" not in error


@pytest.fixture
def in_s3(perceptron, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("MLFLOW_BOTO_CLIENT_ADDRESSING_STYLE", "path")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client().create_experiment("s3", "s3://bucket/lab"))


def refusal(code):
    return 403, f"<Error><Code>{code}</Code><Message>No</Message></Error>"


def test_a_missing_boto3_is_named_before_there_is_a_run(in_s3, perceptron, monkeypatch):
    for name in ("boto3", "botocore", "botocore.exceptions", "botocore.client"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "pip install boto3" in perceptron(ENDLESS, status=1).err and not all_runs()


def test_so_is_a_wrong_key(in_s3, perceptron, monkeypatch):
    pytest.importorskip("boto3")
    with answering(lambda *_: refusal("InvalidAccessKeyId")) as uri:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", uri)
        error = perceptron(ENDLESS, status=1).err
    assert "s3://bucket/lab" in error and "InvalidAccessKeyId" in error and not all_runs()


def test_a_key_that_expires_in_training_loses_no_weights(in_s3, perceptron, monkeypatch):
    pytest.importorskip("boto3")

    def reply(method, path):
        if method == "GET":  # a key that may only write is good enough
            return refusal("AccessDenied")
        return refusal("ExpiredToken") if path.endswith("weights.npz") else (200, "")

    with answering(reply) as uri:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", uri)
        error = perceptron(*QUICK, status=1).err
    [saved] = Path().glob("unsaved-*/weights.npz")
    assert "ExpiredToken" in error and str(saved) in error
    assert [run.info.status for run in all_runs()] == ["FAILED"]
