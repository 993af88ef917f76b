"""`perceptron report`, read as a program reads HTML. tests/system has it in a browser."""

import json
import re
import tarfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

from pipeline.experiments import reporting
from tests.support import QUICK, ROOT, artifacts, children, client, sql

CLEAR_WIN = ("-m", "dataset=circles", "dataset.folds=3", "train=averaged,kernel", "seed=range(3)")


class Read(HTMLParser):
    def __init__(self, said):
        super().__init__()
        self.path, self.tags, self.text = Path(said.out.split(maxsplit=1)[1].strip()), [], ""
        self.feed(self.path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.mark.system
def test_a_sweep_has_the_verdict_and_numbers_of_compare_until_a_job_is_deleted(perceptron):
    sweep = perceptron(*CLEAR_WIN, *QUICK)
    [verdict] = re.findall("^Best: .*", sweep.out, re.MULTILINE)
    rows = json.loads(perceptron("compare", "--format", "json").out)
    page = Read(perceptron("report"))
    parts = ["Which learner does best on circles?", verdict, "Results", "Plots", "The leading run"]
    parts += [rows[1]["run"], "How to repeat it", '"train=averaged,kernel"', f"rerun {sweep.id}"]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    [best] = [cell for cell in page.all("td") if "class" in cell]
    assert float(best["data-number"]) == rows[1]["val/accuracy_mean"]
    sources = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert len(sources) > 2 and all(source.startswith("data:") for source in sources)

    client().delete_run(children(sweep.id)[0].info.run_id)
    again = Read(perceptron("report"))
    assert "Best:" not in again.text and "(1 deleted)" in again.text
    assert again.path != page.path and verdict in page.path.read_text("utf-8").replace("&#39;", "'")


def test_a_run_keeps_its_users_text_as_text_and_leaves_out_what_is_too_large(
    perceptron, monkeypatch
):
    evil = "<script>alert(1)</script>"
    lines = [f"x,{evil}", *(f"{n * n / 7},{'ab'[n > 10]}" for n in range(20))]
    Path("t.csv").write_text("\n".join(lines), "utf-8")
    words = ("dataset=file", "dataset.path=t.csv", f"tracking.name='../{evil}'")
    run = perceptron(*words, *QUICK, "report.replay=true")
    page = Read(perceptron("report"))
    assert page.path.parent == Path() and len(page.all("script")) == 1
    assert f"label: {evil}" in page.text and str(Path.cwd()) not in page.text
    assert re.search(r"95% interval \S+ to [\d.]+", run.out)[0] in page.text
    [frame] = page.all("iframe")
    assert frame["sandbox"] == "allow-scripts"
    assert frame["srcdoc"] == (artifacts(run.id) / "replay.html").read_text("utf-8")

    monkeypatch.setattr(reporting, "MAX_FILES", 1000)
    small = Read(perceptron("report"))
    assert not small.all("iframe") and "small: replay.html" in small.text


def test_a_training_score_is_not_called_a_test(perceptron):
    perceptron("dataset=xor", *QUICK)
    text = Read(perceptron("report")).text
    assert "No rows were held out for a test" in text and "test row" not in text


def test_reruns_and_failures(perceptron):
    run = perceptron(*QUICK).id
    perceptron("rerun", run)
    assert f"identical: the data, the predictions and the results match {run[:8]}" in (
        Read(perceptron("report")).text
    )
    sql("UPDATE tags SET value = 'other' WHERE key = 'data_sha256' AND run_uuid = ?", run)
    cause = perceptron("rerun", run, status=1).out.splitlines()[-1].strip()
    text = Read(perceptron("report")).text
    assert f"differs from {run[:8]}" in text and cause in text and "identical" not in text
    perceptron("rerun", run, "seed=1")
    assert "It has no verdict" in Read(perceptron("report")).text

    for words in (["train.learning_rate=1e308"], ["-m", "train.learning_rate=1e308,1.1e308"]):
        perceptron(*words, *QUICK, status=1)
        text = Read(perceptron("report")).text
        assert "There is no result" in text and "overflowed" in text and "rerun " not in text


def test_runs_of_format_1(command):
    with tarfile.open(ROOT / "tests/stores/format-1.tar.gz") as archive:
        archive.extractall(filter="data")
    page = Read(command("report", "fruit"))
    assert "On the test rows, averaged has accuracy 1.0000" in page.text
    assert len(page.all("img")) == 5 and "What was typed" not in page.text


@pytest.mark.parametrize(
    ("out", "cause"), [("mlflow.db", "HTML file"), ("no/a.html", "no folder"), ("d.html", "Can't")]
)
def test_bad_places(perceptron, out, cause):
    perceptron(*QUICK)
    Path("d.html").mkdir()
    assert cause in perceptron("report", "--out", out, status=2).err
    assert sql("SELECT count(*) FROM runs") == [(1,)]


@pytest.mark.system
def test_the_question_spells_out_the_name_sample(perceptron):
    perceptron("-m", "dataset=mnist_pair", "dataset.source=sample", "seed=0,1", *QUICK)
    assert "do on the MNIST sample 1v0?" in Read(perceptron("report")).text
