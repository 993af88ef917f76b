"""The MLflow UI in real Chromium, and a model served over HTTP."""

import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import psutil
import pytest
import requests

import pipeline
from pipeline.config import Tracking
from pipeline.store import QUIET, sqlite, ui_server
from pipeline.store.store import open_store
from tests.reports.test_page import CLEAR_WIN
from tests.support import (
    PERCEPTRON,
    QUICK,
    ROOT,
    SAMPLE,
    Said,
    alive,
    all_runs,
    children,
    client,
    count,
    free_port,
    listens,
    sql,
    started,
    wait_for,
    weights_by_job,
)

pytestmark = pytest.mark.system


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


def test_the_first_query_makes_mlflow_define_its_remaining_tables():
    code = """if True:
        import sys
        from mlflow.server import app
        from pipeline.store.ui_server import FIRST_QUERY
        reply = app.test_client().post("/graphql", data=FIRST_QUERY, mimetype="application/json")
        assert reply.json["data"], reply.json
        assert hasattr(sys.modules["mlflow.server.auth.db.models"], "SqlUserRoleAssignment")
    """
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | QUIET | ui_server.LIGHT, check=True
    )


def curves(page):
    """The lines of the first chart of curves. MLflow draws a faint copy behind each."""
    return page.locator(".js-plotly-plot").first.locator(".js-line[style*='stroke-opacity: 1;']")


def shows_a_plot(page, run_link):
    page.goto(run_link.replace("?", "/artifacts?"))
    page.get_by_text("pca.png").click()
    picture = "[...document.images].some(image => image.naturalWidth == 1280)"
    page.wait_for_function(picture)


def test_the_link_of_a_sweep_shows_its_jobs_columns_and_charts(perceptron, page):
    from playwright.sync_api import expect

    perceptron("dataset=xor", *QUICK)
    perceptron("-m", "dataset=mnist_2v5", SAMPLE, "train.iterations=100,10000", "seed=range(6)")
    with ui() as (_, jobs, charts):
        page.goto(jobs)
        links = page.get_by_role("link", name=re.compile(r"^iterations10+-s\d"))
        expect(links).to_have_count(12)
        for column in ("train.iterations", "seed", "test/accuracy"):
            expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
        job = links.first.get_attribute("href").split("?")[0]
        page.goto("about:blank")
        page.goto(charts)
        expect(page.locator(".parcoords .dimension")).to_have_count(3)
        expect(curves(page)).to_have_count(12)
        widths = [curve.bounding_box()["width"] for curve in curves(page).all()]
        assert min(widths) > max(widths) / 5  # on a linear axis, the short ones would be dots
        shows_a_plot(
            page, f"{jobs.partition('#')[0]}{job.lstrip('/')}?workflowType=machine_learning"
        )


def in_sight(locator):
    """Not scrolled away, and not behind the description's "Show more" or its fading."""
    from playwright.sync_api import expect

    expect(locator).to_be_in_viewport(ratio=0.99)
    return locator


def test_the_link_of_a_sweep_shows_who_won_and_by_how_much(perceptron, page):
    from playwright.sync_api import expect

    said = perceptron(*CLEAR_WIN, "report.plots=false")
    verdict = re.search("^Best: .*", said.out, re.MULTILINE)[0]
    assert re.match(r"Best: kernel, with \d+% accuracy against \d+% for averaged", verdict)
    page.set_viewport_size({"width": 1920, "height": 1000})
    with ui() as (link, *_):
        page.goto(link)
        in_sight(page.get_by_text(verdict))
        with page.expect_popup() as opened:
            in_sight(page.get_by_role("link", name="Leading run")).click()
        expect(opened.value.get_by_role("heading", name="circles-kernel-s")).to_be_visible()
        opened.value.close()

        page.goto("about:blank")
        page.goto(link.partition("/runs/")[0] + "/models?workflowType=machine_learning")
        expect(page.get_by_role("link", name="model", exact=True)).to_have_count(6)
        page.set_viewport_size({"width": 2600, "height": 700})
        expect(page.get_by_text("test/accuracy", exact=True)).to_be_visible()
        for job in children(said.id):
            expect(page.get_by_role("link", name=job.info.run_name)).to_be_visible()


def test_a_rerun_shows_its_verdict_and_leads_to_its_original_where_text_stays_text(
    perceptron, page
):
    from playwright.sync_api import expect

    odd = "<img src=x>*a*[b](c)`d`@e:cat:&lt;"
    rows = (f"{n * n / 7},{odd if n > 10 else 'www.f.invalid'}" for n in range(20))
    Path("<b>_t_.csv").write_text("\n".join(["x,y", *rows]), "utf-8")
    run = perceptron("dataset=file", "dataset.path='<b>_t_.csv'", *QUICK).id
    sql("UPDATE tags SET value = 'other' WHERE key = 'data_sha256'")
    cause = perceptron("rerun", run, status=1).out.splitlines()[-1].strip()
    with ui() as (link,):
        page.goto(link)
        in_sight(page.get_by_text(f"This rerun differs from {run[:8]}"))
        in_sight(page.get_by_role("listitem").get_by_text(cause))
        with page.expect_popup() as opened:
            in_sight(page.get_by_role("link", name="The original")).click()
        assert run in opened.value.url
        text = opened.value.locator("div:has(> p > samp)")
        expect(text).to_contain_text(odd)
        expect(text).to_contain_text(client().get_run(run).data.tags["command"])
        expect(text.locator("a, img, b, em")).to_have_text(["Plots and files"])


def test_a_large_sweep_shows_its_weak_config_too(perceptron, page):
    from playwright.sync_api import expect

    perceptron("-m", "train.iterations=1,300", "seed=range(55)", *QUICK)
    with ui() as (link, *_):
        page.goto(link)
        with page.context.expect_event("response", is_a_search_by_id) as answered:
            in_sight(page.get_by_role("link", name="Jobs (100 of 110")).click()
        names = [run["info"]["run_name"] for run in answered.value.json()["runs"]]
        assert Counter(name.partition("-")[0] for name in names) == {
            "iterations1": 50,
            "iterations300": 50,
        }
        expect(page.context.pages[-1].get_by_text("100 matching runs")).to_be_visible()

        page.context.pages[-1].close()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="All finished jobs").click()
        everything = opened.value
        expect(everything.get_by_role("link", name="iterations300-s54")).to_be_visible()
        expect(everything.get_by_role("columnheader", name="test/accuracy").first).to_be_visible()
        everything.locator("label:has(input[value=CHART])").click()
        expect(curves(everything)).to_have_count(100)


def is_a_search_by_id(response):
    return response.url.endswith("runs/search") and "run_id IN" in response.request.post_data


def test_one_click_brings_a_view_back_and_a_running_sweep_shows_its_jobs(perceptron, page):
    from playwright.sync_api import expect

    def check_table(page, jobs, *columns):
        expect(page.get_by_role("link", name=re.compile(r"^iterations\w+-s\d"))).to_have_count(jobs)
        for column in columns:
            expect(page.get_by_role("columnheader", name=column).first).to_be_visible()

    def follow(link):
        with page.expect_popup() as opened:
            in_sight(link).click()
        return opened.value

    sweep = perceptron("-m", "train.iterations=10,100", "tracking.name=mine", *QUICK).id
    with ui() as (link, jobs, charts):
        page.goto(jobs)
        check_table(page, 2, "test/accuracy")
        page.get_by_role("link", name="iterations10-s0").click()
        expect(page.get_by_role("link", name="Its sweep")).to_be_visible()
        page.go_back()
        again = follow(page.get_by_role("link", name=f"mine {sweep[:8]}"))
        check_table(again, 2, "train.iterations", "test/accuracy")
        again.close()

        page.goto("about:blank")
        page.goto(charts)
        expect(curves(page)).to_have_count(2)
        page.reload()
        again = follow(page.get_by_role("link", name="(charts)"))
        expect(curves(again)).to_have_count(2)
        again.close()

        # This sweep starts after the UI did, and its third job never ends.
        with started(
            *PERCEPTRON, "-m", "train.iterations=20,200,1e12", "dataset=xor", *QUICK
        ) as slow:
            wait_for(lambda: count("FINISHED") == 5 and count("RUNNING") == 2)
            psutil.Process(slow.pid).suspend()  # or it would take a core from the browser
            [running] = all_runs("tags.`perceptron.kind` = 'sweep' and status = 'RUNNING'")
            page.goto("about:blank")
            page.goto(link.replace(sweep, running.info.run_id))
            again = follow(page.get_by_role("link", name="Jobs", exact=True))
            check_table(again, 3, "train.iterations", "train/accuracy")
            again.close()
            expect(
                curves(follow(page.get_by_role("link", name="Charts", exact=True)))
            ).to_have_count(2)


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


def test_the_ui_starts_on_a_mapped_drive(perceptron, monkeypatch):
    perceptron(*QUICK)
    with open_store(Tracking(uri=None, experiment=None, name=None)) as store:
        monkeypatch.setattr(sqlite, "prepare", lambda *_, **__: None)  # the store is ready
        monkeypatch.setattr(sqlite, "artifact_root", lambda _: PureWindowsPath("//host/share/runs"))
        with ui_server.running(store, free_port()) as process:
            assert process.poll() is None


def test_a_port_in_use(perceptron):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = perceptron("ui", "--port", taken.getsockname()[1], status=2).err
    assert "already in use" in error and "--port" in error


def test_two_sweeps_run_while_the_ui_reads(perceptron):
    perceptron(*QUICK)
    sweep = (*PERCEPTRON, "-m", "seed=range(60)", "report.plots=false")
    with (
        ui() as (link, *_),
        started(*sweep) as one,
        started(*sweep, "hydra/launcher=joblib") as other,
    ):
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
