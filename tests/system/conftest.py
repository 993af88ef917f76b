"""An MLflow server on PostgreSQL, Ray and Slurm, which need root and only loopback; a browser."""

import inspect
import itertools
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import (
    free_port,
    listens,
    started,
    wait_for,
)

UNHEARD = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Server:
    def __init__(self, database, files):
        self.database, self.files, self.port, self.stack = database, files, free_port(), ExitStack()
        self.password = "pa55-w0rd"
        self.uri = f"http://ada:{self.password}@127.0.0.1:{self.port}"

    def start(self):
        words = ("--backend-store-uri", self.database, "--artifacts-destination", self.files)
        light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command = (sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", self.port)
        self.stack.enter_context(started(*command, *words, env=light, cwd=self.files, **UNHEARD))
        wait_for(lambda: listens(self.port))

    @contextmanager
    def outage(self):
        self.stack.close()
        try:
            yield
        finally:
            self.start()


@pytest.fixture(scope="module")
def postgres():
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "postgres")
        options = {"user": "postgres", "cwd": folder, **UNHEARD}
        subprocess.run(
            [programs / "initdb", "-A", "trust", "-E", "UTF8", "data"], check=True, **options
        )
        with started(
            programs / "postgres", "-D", "data", "-p", port, "-k", folder, **options
        ) as process:
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres"
            process.send_signal(signal.SIGINT)
            process.wait()


@pytest.fixture(scope="module")
def running_server(postgres, tmp_path_factory):
    server = Server(postgres, tmp_path_factory.mktemp("artifacts"))
    with server.stack:
        server.start()
        yield server


@pytest.fixture
def server(running_server, monkeypatch, request):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return running_server


@pytest.fixture
def only_loopback():
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    assert up == {"lo"}, "Ray and Slurm listen on every interface: run this through .ci/run"


@pytest.fixture
def ray(only_loopback, folder, monkeypatch):
    """Its nodes can't see the driver's folder, and are not told of the store."""
    port, hide = free_port(), 'mount -t tmpfs none "$0" && exec "$@"'
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    variables["RAY_USAGE_STATS_ENABLED"] = "0"
    node = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        hide,
        folder,
        Path(sys.executable).with_name("ray"),
        "start",
        "--block",
    )
    node += ("--disable-usage-stats", "--num-cpus=1", "--object-store-memory=100000000")
    options = {"env": variables, "cwd": "/", "stderr": subprocess.STDOUT}
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        head = ("--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={scratch}")
        for words in (head, (f"--address=127.0.0.1:{port}",)):
            process = stack.enter_context(
                started(*node, *words, **options | {"env": variables | {"PYTHONUNBUFFERED": "1"}})
            )
            said = list(itertools.takewhile(lambda line: "--block" not in line, process.stdout))
            assert any("Ray runtime started" in line for line in said), "".join(said)
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
        yield


@pytest.fixture
def slurm(only_loopback, monkeypatch):
    """One node, with room for two tasks."""
    # Slurm resolves no name on a machine whose only address is 127.0.0.1.
    subprocess.run(["ip", "address", "replace", "127.0.0.2/8", "dev", "lo"], check=True)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        home.chmod(0o755)
        (home / "key").write_bytes(secrets.token_bytes(64))
        (home / "key").chmod(0o600)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n", "utf-8")
        settings = f"""ClusterName=test
            SlurmctldHost=localhost
            AuthInfo=socket={home}/munge
            StateSaveLocation={home}/state
            SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/slurmctld.pid
            SlurmdPidFile={home}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            NodeName=localhost CPUs=2
            PartitionName=main Nodes=localhost Default=YES
        """
        (home / "slurm.conf").write_text(inspect.cleandoc(settings) + "\n", "utf-8")
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = (f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "seed"))
        munge = ("/usr/sbin/munged", "--foreground", "--force", f"--socket={home}/munge", *files)
        stack.enter_context(started(*munge, **UNHEARD))
        wait_for((home / "munge").exists)
        stack.enter_context(started("/usr/sbin/slurmctld", "-D", **UNHEARD))
        stack.enter_context(started("/usr/sbin/slurmd", "-D", "-N", "localhost", **UNHEARD))
        wait_for(lambda: subprocess.getoutput("sinfo -h -o %t") == "idle")
        yield


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page(viewport={"width": 2000, "height": 1200})
        browser.close()
