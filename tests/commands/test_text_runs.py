"""Runs on free text, through the commands: what they show, store, share and serve."""

import csv
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import pipeline
from pipeline import stages
from pipeline.config import tuning
from pipeline.evaluation.result import held_out_scores
from pipeline.evaluation.texts import class_weights, heaviest_terms, worst_mistakes
from pipeline.model.predictor import decide
from pipeline.reports.comparison.labels import of_jobs
from pipeline.runtime.memo import Memo
from pipeline.runtime.progress import Notice
from pipeline.validation import validate
from tests.datasets.support import measured, write
from tests.datasets.test_text import CHINESE, Y, letters, sentences
from tests.support import (
    QUICK,
    SHARED,
    artifacts,
    children,
    client,
    config,
    free_port,
    listens,
    load,
    needs_shared,
    result,
    started,
    wait_for,
)

REVIEWS = ("dataset=file", "dataset.path=table.csv")
NASTY = '=1+1 <script>alert("x")</script> \x1b[31m $\\frac{a$ [b](http://c) 差 awful awful'
CORPORA = {
    "polarity": ["polarity.tsv.gz"],
    "banking77": ["banking77_train.csv.gz", "banking77_test.csv.gz"],
}


def keys_of(corpus):
    paths = zip(("path", "test_path"), CORPORA[corpus], strict=False)
    return ["dataset=file", *(f"dataset.{key}={SHARED / 'text' / name}" for key, name in paths)]


def frame_of(corpus):
    """All the rows, numbered as a run numbers them."""
    form = {"sep": "\t", "quoting": csv.QUOTE_NONE} if corpus == "polarity" else {}
    frames = [pd.read_csv(SHARED / "text" / name, **form) for name in CORPORA[corpus]]
    return pd.concat(frames, ignore_index=True).rename(columns={"category": "label"})


@pytest.fixture
def reviews():
    """The only mistake on the test file is a text that tries to be markup."""
    write(sentences(), Y, header="review,label")
    test = {"review": [*sentences(seed=1)[:9], NASTY], "label": [*Y[:9], "good"]}
    pd.DataFrame(test).to_csv("test.csv", index=False)
    return (*REVIEWS, "dataset.test_path=test.csv")


@pytest.mark.parametrize(
    ("words", "margin"), [((), "2.0"), (("train.margin=0",), "0.0"), (("dataset.drop=a",), "0.0")]
)
@pytest.mark.system
def test_the_stored_margin_is_the_one_that_was_used(perceptron, words, margin):
    write(sentences(), measured(120), Y, header="a,b,label")
    run = client().get_run(perceptron(*REVIEWS, *QUICK, *words).id)
    assert run.data.params["train.margin"] == margin
    explicit = result(*REVIEWS, *words, f"train.margin={margin}")
    assert run.data.tags["weights_sha256"] == explicit.model.sha256


def write_opinions():
    """Each text has three words that tell its label, among ten that hardly any other text has."""
    stream = np.random.default_rng(0)
    words = ["".join(word) for word in stream.choice(list("abcdefghijklmnop"), (2060, 6))]
    telling, others = {"good": words[:30], "bad": words[30:60]}, words[60:]
    labels = stream.choice(["good", "bad"], 400, p=[0.55, 0.45])
    texts = [[*stream.choice(telling[y], 3), *stream.choice(others, 10)] for y in labels]
    write([" ".join(stream.permutation(text)) for text in texts], labels, header="review,label")


@pytest.mark.parametrize(
    ("kernel", "narrow"), [("poly", "train.degree=7"), ("rbf", "train.gamma=2")]
)
def test_the_default_kernel_learns_from_texts_that_share_few_words(kernel, narrow):
    def accuracy(*words):
        asked = config(*REVIEWS, "train=kernel", f"train.kernel={kernel}", *words)
        fitted = stages.fit(data := stages.load(asked, Memo()), asked)
        scores = held_out_scores(fitted.model.predictor, fitted.examples.test)
        return np.mean(decide(scores) == data.test.y)

    write_opinions()
    assert accuracy() > 0.85
    assert accuracy(narrow, "train.margin=0.3") < 0.7


@pytest.mark.parametrize(
    ("words", "degree", "margin"),
    [
        ((), "2", "2.0"),
        (("train.degree=7",), "7", "2.0"),
        (("train.margin=0.3",), "2", "0.3"),
        (("dataset.drop=a",), "7", "0.3"),
        (("train.kernel=rbf",), None, "2.0"),
        (("train.tune.kernel=[rbf]",), None, "2.0"),
    ],
)
@pytest.mark.system
def test_a_kernel_stores_the_values_that_it_used(perceptron, words, degree, margin):
    write(sentences(), measured(120), Y, header="a,b,label")
    run = perceptron(*REVIEWS, *QUICK, "train=kernel", *words).id
    params = client().get_run(run).data.params
    assert (params.get("train.degree"), params["train.margin"]) == (degree, margin)
    assert "identical" in perceptron("rerun", run).out


def test_tuning_tries_what_auto_means_for_the_data_only_once():
    learner = config(*REVIEWS, "train=kernel", "train.tune.degree=[auto,7]").train
    assert tuning.choices(learner, has_text=False) == [{"degree": 7}]
    assert tuning.choices(learner, has_text=True) == [{"degree": 2}, {"degree": 7}]


def test_values_that_the_data_chooses_are_in_no_name_of_a_job():
    jobs = [config(*data, "train=kernel") for data in (REVIEWS, ["dataset=xor"])]
    assert of_jobs(jobs) == [job.run_name for job in jobs]


def test_ngrams_without_text_is_not_ignored_in_silence():
    write(measured(120), Y, header="b,label")
    with pytest.warns(Notice, match="features.ngrams has no effect"):
        load("table.csv", "features.ngrams=3")


def test_other_datasets_have_no_automatic_margin_left():
    assert config("dataset=xor").train.margin == 0


@pytest.mark.system
def test_a_list_of_texts_from_python_is_text(perceptron):
    run = pipeline.run(*QUICK, data=(sentences(), Y))
    assert run.params["train.margin"] == "2.0"
    assert run.model.predict(["Superb!"]).tolist() == ["good"]


def test_a_config_from_before_text_was_learned_from_still_leaves_it_out():
    write(sentences(), measured(120), Y, header="a,b,label")
    stored = config(
        *REVIEWS, "dataset.left_out=[a]", "dataset.group=none", "train.margin=0"
    ).plain()
    del stored["dataset"]["text"], stored["features"]["ngrams"]
    assert stages.load(validate(stored), Memo()).encoding.features == ["b"]
    stored["dataset"]["left_out"] = []
    assert stages.load(validate(stored), Memo()).encoding.categories.keys() == {"a"}


def test_chinese_terms_are_shown_without_spaces():
    terms = {"good": "好看", "bad": "无聊"}
    write(
        [f"{a}{terms[y]}" for a, y in zip(letters(CHINESE, 8), Y, strict=True)], Y, header="a,label"
    )
    run = result(*REVIEWS)
    assert set(list(heaviest_terms(run.model, class_weights(run))["good"])[:3]) == {
        "好",
        "看",
        "好看",
    }


def test_a_mistake_is_listed_once_and_an_empty_text_is_named():
    write(sentences(), Y, header="review,label")
    texts, labels = ["so awful", "so awful", "", ""], ["good", "good", "good", "bad"]
    write(texts, labels, header="review,label", name="test.csv")
    mistakes = worst_mistakes(result(*REVIEWS, "dataset.test_path=test.csv"))
    assert [mistake.text for mistake in mistakes] == ["so awful", "(no text)"]


@pytest.mark.system
def test_the_mlflow_model_takes_a_list_of_texts(perceptron, reviews, monkeypatch):
    run = perceptron(*reviews, "report.plots=false").id
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').resolve()}")
    served = mlflow.pyfunc.load_model(f"runs:/{run}/model")
    assert served.predict(["Superb!", "just awful"]).tolist() == ["good", "bad"]


def test_words_and_mistakes_are_shown_as_text(perceptron, reviews):
    run = perceptron(*reviews, *QUICK).id
    shown = perceptron("show", run).out
    assert "good: superb" in shown
    assert "bad: awful" in shown
    assert 'good, taken for bad: =1+1 <script>alert("x")</script> \\x1b[31m' in shown
    with (artifacts(run) / "mistakes.csv").open(encoding="utf-8-sig") as file:
        [mistake] = csv.DictReader(file)
    assert mistake["text"] == "'" + NASTY.replace("\x1b", "\\x1b")


@pytest.mark.system
def test_mistakes_stay_text_in_pages_and_plots_and_travel_only_with_the_data(perceptron, reviews):
    run = children(perceptron("-m", *reviews, "seed=0,1").id)[0].info.run_id
    assert {"words.png", "mistaken_texts.png"} <= {path.name for path in artifacts(run).iterdir()}
    perceptron("report", run, "--out", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(" in page
    assert "<script>alert(" not in page

    def quoting(name):
        with zipfile.ZipFile(name) as file:
            return {
                Path(member).name
                for member in file.namelist()
                if "mistake" in member or b"alert(" in file.read(member)
            }

    assert "quotes none of your texts" in perceptron("export", run, "bare.zip").out
    assert quoting("bare.zip") == set()
    perceptron("export", run, "full.zip", "--with-data")
    assert quoting("full.zip") == {"mistakes.csv", "mistaken_texts.png", "test.csv"}
    for name in ("bare.zip", "full.zip"):
        assert "identical" in perceptron("verify", name).out
        perceptron("import", name, "tracking.uri=sqlite:///other.db")


@pytest.mark.system
def test_text_and_tables_share_their_configs_in_a_sweep(perceptron):
    write(sentences(), Y, header="review,label")
    write(measured(120), Y, header="size,label", name="sizes.csv")
    words = ("dataset.path=table.csv,sizes.csv", "train=averaged,classic", "dataset.folds=3")
    sweep = perceptron("-m", "dataset=file", *words, *QUICK).id
    lines = json.loads(perceptron("compare", sweep, "--format", "json").out)
    assert [key for key in lines[0] if key.startswith("train.")] == ["train.name"]
    perceptron("export", sweep, "sweep.zip", "--with-data")
    assert "identical" in perceptron("verify", "sweep.zip").out


@needs_shared
@pytest.mark.system
@pytest.mark.parametrize("corpus", CORPORA)
def test_the_defaults_are_within_a_point_of_a_linear_svm(corpus):
    run, frame = result(*keys_of(corpus)), frame_of(corpus)
    train, test = (frame.iloc[part.rows] for part in (run.data.train, run.data.test))
    peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    accuracy = peer.fit(train.text, train.label).score(test.text, test.label)
    assert run.metrics["test/accuracy"] > accuracy - 0.01


@needs_shared
@pytest.mark.system
@pytest.mark.parametrize("corpus", CORPORA)
def test_a_corpus_is_swept_rerun_exported_and_served(perceptron, corpus):
    words = ("features.ngrams=1,2", "dataset.folds=2", "report.plots=false")
    sweep = perceptron("-m", *keys_of(corpus), *words).id
    [job] = [r.info.run_id for r in children(sweep) if r.data.params["features.ngrams"] == "2"]
    assert "identical" in perceptron("rerun", job).out
    perceptron("export", sweep, "sweep.zip", "--with-data")
    assert "identical" in perceptron("verify", "sweep.zip").out

    run = result(*keys_of(corpus))
    test = frame_of(corpus).iloc[run.data.test.rows][["text"]]
    expected = [run.data.classes[k] for k in run.evaluation.predicted]
    test.to_csv("new.csv", index=False)
    printed = pd.read_csv(io.StringIO(perceptron("predict", job, "new.csv").out))
    assert printed["class"].tolist() == expected

    port = free_port()
    serve = ("models", "serve", "-m", f"runs:/{job}/model", "-p", port, "--env-manager", "local")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    variables = os.environ | path | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    with started(sys.executable, "-m", "mlflow", *serve, env=variables, **quiet):
        wait_for(lambda: listens(port))
        body = {"dataframe_records": test.to_dict("records")}
        answer = requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)
    assert answer.json()["predictions"] == expected
