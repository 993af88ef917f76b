"""Against a mirror of our own on loopback, with small files in place of MNIST's."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

from pipeline import stages
from pipeline.datasets import mnist
from pipeline.runtime import progress
from pipeline.runtime.memo import Memo
from tests.support import QUICK, config, free_port


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8)
    contents = [idx(images), idx(np.arange(20, dtype=np.uint8) % 10)] * 2
    monkeypatch.setitem(mnist.SHA256, "fashion", [hashlib.sha256(c).hexdigest() for c in contents])
    for name, content in zip(mnist.FILES, contents, strict=True):
        packed = gzip.compress(content)
        for kind, served in {
            "good": packed,
            "cut": packed[:-9],
            "wrong": gzip.compress(b"?"),
        }.items():
            (tmp_path / kind / "fashion").mkdir(parents=True, exist_ok=True)
            (tmp_path / kind / "fashion" / f"{name}.gz").write_bytes(served)

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("PERCEPTRON_DATA_DIR", str(tmp_path / "cache"))

    def use(*kinds):
        urls = [
            f"http://127.0.0.1:{free_port() if k == 'down' else server.server_port}/{k}"
            for k in kinds
        ]
        monkeypatch.setenv("PERCEPTRON_MIRRORS", " ".join(urls))
        return tmp_path / "cache" / "fashion"

    yield use
    server.shutdown()


def test_falls_through_to_a_good_mirror_and_downloads_once(mirrors):
    mirrors("down", "absent", "cut", "wrong", "good")
    tasks, fashion = [], config("dataset=mnist_pair", "dataset.source=fashion")
    with progress.listening(lambda task, *_: tasks.append(task)):
        assert stages.load(fashion, Memo()).classes == ("trouser", "T-shirt")
    assert "Downloading train-images-idx3-ubyte.gz" in tasks
    mirrors("down")
    assert len(stages.load(fashion, Memo()).train) == 4


def test_a_broken_download_is_not_kept(mirrors, command):
    cache = mirrors("down", "cut", "wrong")
    error = command("dataset=mnist", "dataset.source=fashion", status=2).err
    assert str(cache) in error and "dataset.source=sample" in error
    assert [file.name for file in cache.iterdir() if file.name != ".lock"] == []


def test_a_file_damaged_later_is_noticed(mirrors, perceptron):
    cache, words = mirrors("good"), ("dataset=mnist", "dataset.source=fashion", *QUICK)
    perceptron(*words)
    (cache / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"other"))
    assert "t10k-labels-idx1-ubyte.gz is damaged" in perceptron(*words, status=2).err
