"""The MLflow UI in real Chromium, and a model served over HTTP."""

import os
import re
import shutil
import signal
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

import pipeline
from tests.support import (
    PERCEPTRON,
    QUICK,
    ROOT,
    SAMPLE,
    Said,
    alive,
    free_port,
    listens,
    started,
    wait_for,
    weights_by_job,
)

pytestmark = pytest.mark.system


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page(viewport={"width": 2000, "height": 1200})
        browser.close()


@contextmanager
def ui(*words):
    """Gives its links. Ctrl-C must then leave no process behind."""
    port = free_port()
    with started(*PERCEPTRON, "ui", *words, "--port", port, "--no-browser") as process:
        assert "Ctrl-C" in process.stderr.readline()
        yield re.findall(r"http\S+", os.read(process.stdout.fileno(), 9999).decode())
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 0 and len(family) <= 3
    assert not alive(family) and not listens(port)


def shows_a_plot(page, run_link):
    page.goto(run_link.replace("?", "/artifacts?"))
    page.get_by_text("pca.png").click()
    picture = "[...document.images].some(image => image.naturalWidth == 1280)"
    page.wait_for_function(picture)


def test_the_link_of_a_sweep_shows_its_jobs_columns_and_charts(perceptron, page):
    from playwright.sync_api import expect

    perceptron("dataset=xor", *QUICK)
    perceptron("-m", "dataset=mnist_2v5", SAMPLE, "train.iterations=10,100", "seed=range(6)")
    with ui() as (jobs, charts):
        page.goto(jobs)
        links = page.get_by_role("link", name=re.compile("-lesson-s"))
        expect(links).to_have_count(12)
        for column in ("train.iterations", "seed", "test/accuracy"):
            expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
        job = links.first.get_attribute("href").split("?")[0]
        page.goto("about:blank")
        page.goto(charts)
        expect(page.locator(".parcoords .dimension")).to_have_count(3)
        curves = page.locator(".js-plotly-plot").first.locator(".scatterlayer .js-line")
        expect(curves.nth(11)).to_be_attached()
        shows_a_plot(
            page, f"{jobs.partition('#')[0]}{job.lstrip('/')}?workflowType=machine_learning"
        )


def test_a_plain_mlflow_ui_shows_the_run(perceptron, page):
    run, port = perceptron().id, free_port()
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with started(
        sys.executable,
        "-m",
        "mlflow",
        "ui",
        "--port",
        port,
        "--workers",
        1,
        env=light,
        stdout=None,
        stderr=None,
    ):
        wait_for(lambda: listens(port))
        shows_a_plot(
            page,
            f"http://127.0.0.1:{port}/#/experiments/1/runs/{run}?workflowType=machine_learning",
        )


def test_a_port_in_use(perceptron):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = perceptron("ui", "--port", taken.getsockname()[1], status=2).err
    assert "already in use" in error and "--port" in error


def test_two_sweeps_run_while_the_ui_reads(perceptron):
    perceptron(*QUICK)
    sweep = (*PERCEPTRON, "-m", "seed=range(60)", "report.plots=false")
    with ui() as (link,), started(*sweep) as one, started(*sweep, "hydra/launcher=joblib") as other:
        search = f"{link.partition('#')[0]}api/2.0/mlflow/runs/search"
        while None in (one.poll(), other.poll()):
            assert requests.post(search, json={"experiment_ids": ["1"]}, timeout=60).ok
        for process in (one, other):
            said = Said(*process.communicate())
            assert (process.returncode, said.err, len(weights_by_job(said.id))) == (0, "", 60)


def test_mlflow_serves_the_model(perceptron):
    run, port = (
        perceptron("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv").id,
        free_port(),
    )
    rows = [
        {"colour": "yellow", "weight": 98, "width": 5.6},
        {"colour": "red", "weight": 171.5, "width": 7},
        {"colour": None, "weight": None, "width": None},
    ]
    serve = (
        "mlflow",
        "models",
        "serve",
        "-m",
        f"runs:/{run}/model",
        "--env-manager",
        "local",
        "--port",
        port,
    )
    path = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with started(*serve, env=path, stdout=None, stderr=None):
        wait_for(lambda: listens(port))
        reply = requests.post(
            f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": rows}, timeout=60
        )
    expected = pipeline.load_model(run).predict(
        [[r["weight"], r["width"], r["colour"]] for r in rows]
    )
    assert reply.json() == {"predictions": expected.tolist()} and expected[0] == "lemon"
