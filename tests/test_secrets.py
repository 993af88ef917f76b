"""A secret reaches the classifier, and is never stored or handed over."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pipeline
from pipeline.cli import main
from pipeline.experiments.sharing import redaction
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import secrets
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, Said, all_runs, children, client, config

pytestmark = pytest.mark.filterwarnings("ignore:The classifier warns")

KEY, TOKEN = "sk-1a2b3c4d", "tok-5e6f7a8b"
# It knows the secrets only backwards, because a run stores a copy of its plugin.
PLUGIN = f"""
import numpy as np

class Remote:
    def __init__(self, api_key="", header="", max_tokens=1, fails=False):
        self.api_key, self.options, self.fails = api_key, {{"headers": [header]}}, fails
    def log_in(self):
        assert self.api_key[::-1] == "{KEY[::-1]}"
        assert self.options["headers"][0][::-1] == "{TOKEN[::-1]} reraeB"
    def fit(self, X, y):
        if self.fails:
            raise OSError(f"{{self.api_key}} was refused")
        self.log_in()
        self.w, self.session = X.T @ (2 * y - 1), f"https://lab/?key={{self.api_key}}"
        self.raw = self.api_key.encode(), np.array([self.api_key])
    def predict(self, X):
        self.log_in()
        return X @ self.w >= 0
"""
WITH_PLUGIN = ("--plugin", "remote.py")
REMOTE = (*WITH_PLUGIN, "train=sklearn", "train.estimator=Remote", "report.plots=false")
SECRETS = (f"train.params.api_key={KEY}", "train.params.header='Bearer ${oc.env:MY_TOKEN}'")


@pytest.fixture(autouse=True)
def remote(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    Path("remote.py").write_text(PLUGIN, "utf-8")
    yield
    secrets.forget()


def unpacked(name, content):
    yield name, content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from unpacked(f"{name}/{member}", archive.read(member))


def leaks(pattern="**/*"):
    """The files here, and those in archives within archives, that hold a secret."""
    spellings = [text.encode(code) for text in (KEY, TOKEN) for code in ("utf-8", "utf-32-le")]
    files = [file for file in Path().glob(pattern) if file.is_file()]
    assert files
    return [
        name
        for file in files
        for name, content in unpacked(str(file), file.read_bytes())
        if any(spelling in content for spelling in spellings)
    ]


def give_again(monkeypatch):
    monkeypatch.setenv("PERCEPTRON_SECRET_API_KEY", KEY)
    monkeypatch.setenv("PERCEPTRON_SECRET_HEADER", TOKEN)


def test_a_run_works_stores_no_secret_and_asks_for_it_again(perceptron, monkeypatch):
    run = perceptron(*REMOTE, *SECRETS, "train.params.max_tokens=5", "hydra.run.dir=out").id
    params = client().get_run(run).data.params
    stored = [params[f"train.params.{name}"] for name in ("api_key", "header", "max_tokens")]
    assert stored == ["***", "Bearer ***", "5"]
    perceptron("export", run, "run.zip")
    perceptron("report", run)
    assert "identical" in perceptron("rerun", run, *WITH_PLUGIN, *SECRETS).out
    in_clear = f"train.params.header=Bearer {TOKEN}"
    assert "identical" in perceptron("rerun", run, *WITH_PLUGIN, SECRETS[0], in_clear).out

    Path("rows.csv").write_text("0,1\n", "utf-8")
    predict = ("predict", run, "rows.csv", *WITH_PLUGIN)
    verify = ("verify", "run.zip", "--format", "json", *WITH_PLUGIN)
    way_out = "environment variable PERCEPTRON_SECRET_API_KEY"
    assert way_out in perceptron("rerun", run, *WITH_PLUGIN, status=1).err
    assert way_out in perceptron(*predict, status=2).err
    assert way_out in perceptron(*verify, status=2).out
    resumed = perceptron("resume", "last", *WITH_PLUGIN, *SECRETS).id  # the rerun that failed
    assert client().get_run(resumed).data.tags["rerun_verdict"] == "identical"

    secrets.forget()
    give_again(monkeypatch)
    assert perceptron(*predict).out.startswith("class,score")
    assert json.loads(perceptron(*verify).out)[0]["verdict"] == "identical"
    assert leaks() == []


def test_a_sweep_grows_with_the_secret_and_an_error_hides_it(perceptron, capfd):
    words = ("-m", *REMOTE, *SECRETS, "train.params.fails=false,true", "report.model=false")
    assert main([*words, "hydra.sweep.dir=out"]) == 1
    said = Said(*capfd.readouterr())
    assert "*** was refused" in said.err
    assert main(["resume", said.id, *WITH_PLUGIN, *SECRETS, "seed=0,1"]) == 1
    assert [run.info.status for run in children(said.id)].count("FINISHED") == 2
    perceptron("export", said.id, "sweep.zip")
    assert leaks() == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tracking.name=run-${oc.env:MY_TOKEN}", "tracking.name would hold a secret"),
        ("dataset=file dataset.path='${oc.env:MY_TOKEN}/a.csv'", "dataset.path would hold"),
        (f"train=sklearn {SECRETS[0]} tracking.name={KEY}", "tracking.name would hold"),
        (f"-m train=sklearn {SECRETS[0]},other", "train.params.api_key has several secrets"),
        (f"train=sklearn {SECRETS[0]}=(", "Can't read train.params.api_key=***"),
        (
            "-m hydra/sweeper=optuna dataset.folds=3 train.margin=interval(0,1) "
            "hydra.sweeper.study_name=${oc.env:MY_TOKEN}",
            "study_name would hold",
        ),
    ],
)
def test_a_secret_that_would_be_stored_is_refused_by_name(words, message, command):
    assert message in command(*words.split(), status=2).err
    assert not Path("mlflow.db").exists()


def test_a_secret_in_the_plugin_itself_is_refused(command):
    Path("remote.py").write_text(f"{PLUGIN}# {KEY}", "utf-8")
    assert "Take the secret out of the file" in command(*REMOTE, *SECRETS, status=2).err


def test_a_secret_in_a_recipe_or_a_dictionary_is_hidden(perceptron):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/remote.yaml").write_text(
        "# @package _global_\ntrain: {params: {header: 'Bearer ${oc.env:MY_TOKEN}'}}", "utf-8"
    )
    recipe = ("--config-dir", "mine", "+experiment=remote")
    perceptron(*REMOTE, *recipe, f"train.params={{api_key:{KEY}}}", "hydra.run.dir=out")
    assert leaks() == []


@pytest.mark.parametrize(
    "name", ["max_tokens", "tokenizer", "token_pattern", "pad_token", "key", "author", "TOKEN_FILE"]
)
def test_these_names_are_no_secrets(name):
    assert secrets.without_secret(f"train.params.{name}=word") == f"train.params.{name}=word"


def test_an_ordinary_variable_is_no_secret(monkeypatch, folder):
    monkeypatch.setenv("DATA", str(folder))
    found = config("dataset=file", "dataset.path='${oc.env:DATA}/a.csv'")
    assert found.dataset.path == str(folder / "a.csv")


def test_the_secrets_that_format_2_stored_are_not_handed_over(perceptron, monkeypatch):
    """Release 0.2.0 made this export, of a classifier that keeps its secrets but uses neither."""
    monkeypatch.delenv("MY_TOKEN")
    export = ROOT / "tests/learners/format-2/secret.zip"
    members = unpacked("", export.read_bytes())
    Path("ours.py").write_bytes(next(text for name, text in members if name.endswith("/plugin.py")))
    perceptron("import", export, "--plugin", "ours.py")  # with its MLflow model
    assert leaks("mlruns/**/weights.npz")
    [job] = all_runs("tags.`perceptron.kind` = 'job'")
    client().update_run(job.info.run_id, name=f"key-{TOKEN}-s0")
    perceptron("export", "secret", "handed.zip")
    perceptron("report", "secret", "--out", "handed.html")
    assert leaks("handed.*") == []
    verified = perceptron("verify", "handed.zip", ".", "--plugin", "ours.py", "--format", "json")
    assert {row["verdict"] for row in json.loads(verified.out)} == {"identical"}


def test_old_secrets_that_were_swept_or_cut_short_are_hidden_and_stay_different():
    keys = ["sk-proj-" + letter * 60 for letter in "AB"]
    jobs = [StoredRun(name=f"key-{k[:48]}-s0", params={"train.params.api_key": k}) for k in keys]
    private = redaction.private_words("sqlite:///mlflow.db", jobs)
    scrubbed = [redaction.scrubbed(job, private) for job in jobs]
    assert [job.name for job in scrubbed] == ["key-***", "key-****"]
    assert [job.params["train.params.api_key"] for job in scrubbed] == ["***", "****"]


@pytest.mark.system
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_workers_get_the_secret_and_the_mlflow_model_asks_for_it(launcher, perceptron, monkeypatch):
    launch = (f"hydra/launcher={launcher}", "hydra.sweep.dir=out")
    sweep = perceptron("-m", *REMOTE, *SECRETS, "seed=0,1", *launch).id
    assert leaks() == []
    code = (
        "import sys; sys.modules['pipeline'] = None; import mlflow, numpy; "
        "mlflow.set_tracking_uri('sqlite:///mlflow.db'); "
        f"model = mlflow.pyfunc.load_model('runs:/{children(sweep)[0].info.run_id}/model'); "
        "model.predict(numpy.array([[2, 0]]))"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "PERCEPTRON_SECRET_API_KEY" in failed.stderr
    give_again(monkeypatch)
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.system
def test_a_search_from_python_stores_no_secret_and_goes_on(perceptron):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "dataset.val_fraction=0.2")
    words = (*REMOTE[2:], *SECRETS, *search, "train.params.max_tokens=range(1,99)", *QUICK)
    sweep = pipeline.sweep(*words, plugin="remote.py").id
    perceptron("resume", sweep, *WITH_PLUGIN, *SECRETS, "hydra.sweeper.n_trials=3")
    assert [run.info.status for run in children(sweep)] == ["FINISHED"] * 3
    assert leaks() == []


ECHO = """
import warnings

class Echo:
    def __init__(self, key=None, api_key=None, fails=False):
        self.key, self.api_key, self.fails = key, api_key, fails
    def fit(self, X, y):
        warnings.warn(f"ignored key {self.api_key}")
        if self.fails:
            raise OSError(f"bad key {self.api_key!r}")
        self.length = len(str(self.key))
    def predict(self, X):
        return X[:, 0] * 3 > self.length % 3
"""


@pytest.fixture
def echo():
    Path("remote.py").write_text(ECHO, "utf-8")
    return (*WITH_PLUGIN, "train=sklearn", "train.estimator=Echo", "report.plots=false")


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (f"https://{TOKEN}@example.invalid/x", "https://***@example.invalid/x"),
        (f"'https://example.invalid/?key={TOKEN}&n=1'", "https://example.invalid/?key=***&n=1"),
        (f"['Authorization: Bearer {TOKEN}']", '["Authorization: Bearer ***"]'),
        (f"'X-Api-Key: {TOKEN}'", "X-Api-Key: ***"),
        ("${oc.env:openai_key}", "***"),
    ],
)
def test_a_token_is_known_by_its_place(typed, stored, echo, perceptron, monkeypatch):
    monkeypatch.setenv("openai_key", TOKEN)
    run = perceptron(*echo, f"train.params.key={typed}", "report.model=false").id
    assert client().get_run(run).data.params["train.params.key"] == stored
    assert leaks() == []


@pytest.mark.parametrize(
    "text", ["ssh://git@lab/x", "https://lab/?key=name", "Bearer bonds", "Accept: text/html5-like"]
)
def test_a_word_in_a_tokens_place_is_no_secret(text):
    assert secrets.found_in("train.params.key", text) == set()
    assert secrets.redact(text) == text


def test_a_warning_and_a_repr_hide_the_secret(echo, capfd, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", f"a\\{TOKEN}")
    with pytest.warns(Notice, match=r"ignored key \*\*\*$"):
        main([*echo, "train.params.api_key=${oc.env:MY_TOKEN}", "train.params.fails=true"])
    assert "bad key '***'" in capfd.readouterr().err
    assert leaks() == []


FROM_VARIABLE = "perceptron 'train.params.key=${oc.env:MY_TOKEN}'"


@pytest.fixture
def old_sweeps(echo, perceptron, monkeypatch):
    """Release 0.2.0 made the sweep `old` of ECHO with FROM_VARIABLE, and its rerun `again`."""
    monkeypatch.delenv("MY_TOKEN")
    for name in ("variable.zip", "variable-rerun.zip"):
        perceptron("import", ROOT / "tests/learners/format-2" / name)
    assert leaks("mlruns/**/config.yaml")


@pytest.mark.parametrize("old", ["old", "again"])
def test_a_rerun_does_not_copy_an_old_secret(old, old_sweeps, perceptron):
    new = perceptron("rerun", old, *WITH_PLUGIN)
    assert "identical" in new.out
    assert leaks(f"mlruns/**/{new.id}/**/*") == []
    assert [job.data.params["train.params.key"] for job in children(new.id)] == ["***"] * 2


def test_an_old_rerun_is_handed_over_without_its_originals_secret(old_sweeps, perceptron):
    perceptron("export", "again", "handed.zip")
    perceptron("report", "again", "--out", "handed.html")
    assert leaks("handed.*") == []


def test_an_old_secret_is_known_by_the_value_of_its_variable(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "balanced")
    run = StoredRun(params={"train.params.key": TOKEN, "train.params.class_weight": "balanced"})
    assert redaction.scrubbed_page(f"{TOKEN} balanced", [run]) == "*** balanced"


def test_a_value_that_replaced_an_old_secret_is_no_secret():
    command = f"{FROM_VARIABLE}\nperceptron rerun last train.params.key=ordinary"
    run = StoredRun(params={"train.params.key": "ordinary"}, tags={"command": command})
    assert redaction.scrubbed_page("ordinary", [run]) == "ordinary"
