"""Keys in the user's own modules and variables reach neither the store nor an export."""

import io
import sys
import zipfile
from pathlib import Path

import pytest

import pipeline
from pipeline.runtime import plugins, source_secrets
from pipeline.runtime.progress import Notice

KEY = "9f8e7d6c5b4a39281706"
PLUGIN = """
import os, config

class Remote:
    def fit(self, X, y):
        self.keys = [config.API_KEY, os.environ["LAB_TOKEN"]]

    def predict(self, X):
        assert self.keys[0].startswith("9f") and self.keys[1].startswith("env")
        return (X[:, 0] > config.CUT).astype(int)
"""


@pytest.fixture(autouse=True)
def own_imports(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.mark.parametrize(
    "line",
    [
        'API_KEY = "%s"',
        "key: str = '%s'",
        'OPENAI_KEY = (\n    "%s"\n)',
        'TOKEN = "%s" "more"',
        'SECRET = b"%s"',
        'DB = {"user": "ada", "password": "%s"}',
        'client = dict(api_key="%s")',
        'os.environ["HF_TOKEN"] = "%s"',
        'token = os.getenv("HF_TOKEN", "%s")',
        'URL = f"postgresql://ada:%s@{os.name}/lab"',
        'URL = "https://lab/rows?token=%s"',
        'HEADERS = {"Authorization": "Bearer %s"}',
        'OPENAI = "sk-%s"',
        '# OLD_KEY = "%s"',
    ],
)
def test_a_secret_is_taken_out_and_the_rest_stays_python(line):
    stored = source_secrets.removed_from((line % KEY).encode())
    assert KEY.encode() not in stored
    assert source_secrets.removed_from(stored) == stored
    compile(stored, "config.py", "exec")


@pytest.mark.parametrize(
    "line",
    [
        b'LABEL_KEY = "species"',
        b'SORT_KEY = "validation_accuracy"',
        b'COLUMNS = ["password", "username"]',
        b'pad_token = "<padding>"',
        b'MODEL = "all-MiniLM-L6-v2"',
        b'API_KEY = os.environ["LAB_API_KEY"]',
        b'CREDENTIALS = "~/.lab/credentials.json"',
        b'URL = f"https://ada:{password}@lab"',
        b'if token == "number1234": sk_learn_classifier_of_the_lab = 1',
    ],
)
def test_ordinary_code_is_left_alone(line):
    assert source_secrets.removed_from(line) == line


def test_a_key_in_the_plugin_itself_gets_a_notice():
    with pytest.warns(Notice, match=r"\(TOKEN\), and each run stores that file as it is"):
        plugins.tell_of_secrets(plugins.Plugin("mine.py", f'TOKEN = "{KEY}"'.encode()))


def test_a_plugins_error_hides_its_modules_key():
    Path("config.py").write_text(f'API_KEY = "{KEY}"', "utf-8")
    Path("mine.py").write_text("import config\nraise OSError(config.API_KEY)", "utf-8")
    with pytest.raises(pipeline.BadInput, match=r"OSError: \*\*\*$"):
        plugins.Plugin.read("mine.py").module()


def unpacked(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return b"".join(unpacked(file.read(name)) for name in file.namelist())


@pytest.mark.system
def test_a_model_that_keeps_keys_is_stored_and_exported_without_them(perceptron, monkeypatch):
    import mlflow
    import numpy as np

    monkeypatch.setenv("LAB_TOKEN", f"env{KEY[::-1]}")
    Path("mine.py").write_text(PLUGIN, "utf-8")
    Path("config.py").write_text(f'API_KEY = "{KEY}"\nCUT = 0', "utf-8")
    with pytest.warns(Notice, match=r"config\.py seems to hold a secret \(API_KEY\)"):
        run = pipeline.run("dataset=moons", "train=Remote", "report.plots=false", plugin="mine.py")
    assert "it holds your config.py" in perceptron("export", run.id, "a.zip").out
    files = [file for file in Path().rglob("*") if file.is_file() and file != Path("config.py")]
    stored = b"".join(unpacked(file.read_bytes()) for file in files)
    assert b"CUT = 0" in stored
    assert KEY.encode() not in stored
    assert KEY[::-1].encode() not in stored

    rows = np.array([[-5.0, 0], [5.0, 0]])
    expected = run.model.predict(rows).tolist()
    assert pipeline.load_model(run.id, plugin="mine.py").predict(rows).tolist() == expected
    assert "identical" in perceptron("rerun", run.id, "--plugin", "mine.py").out
    served = next(Path("mlruns").rglob("MLmodel")).parent
    with pytest.raises(ValueError, match="variable PERCEPTRON_SECRET_API_KEY"):
        mlflow.pyfunc.load_model(str(served)).predict(rows)
    monkeypatch.setenv("PERCEPTRON_SECRET_API_KEY", KEY)
    monkeypatch.setenv("PERCEPTRON_SECRET_LAB_TOKEN", "env")
    assert mlflow.pyfunc.load_model(str(served)).predict(rows).tolist() == expected
