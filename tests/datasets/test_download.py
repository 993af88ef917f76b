"""Against a mirror of our own on loopback, with small files in place of MNIST's."""

import functools
import gzip
import hashlib
import http.server
import ssl
import threading
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pipeline import stages
from pipeline.datasets.sources import download, mnist
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.support import QUICK, config, free_port


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(download, "PAUSES", [0] * len(download.PAUSES))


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


@pytest.mark.system
def test_a_file_damaged_later_is_noticed(mirrors, perceptron):
    cache, words = mirrors("good"), ("dataset=mnist", "dataset.source=fashion", *QUICK)
    perceptron(*words)
    (cache / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"other"))
    assert "t10k-labels-idx1-ubyte.gz is damaged" in perceptron(*words, status=2).err


@contextmanager
def serving(*statuses, tls=None):
    """Answers with each status in turn. It is no proxy: it refuses every CONNECT."""
    replies = iter(statuses)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(next(replies))
            self.end_headers()
            self.wfile.write(b"content")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that wanted TLS hangs up on our reply
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def fetch(url, folder):
    download.download([url], folder / "file", hashlib.sha256(b"content").hexdigest())
    return (folder / "file").read_bytes()


def test_a_mirror_is_tried_again(folder):
    with serving(503, 502, 200) as host:
        assert fetch(f"http://{host}/", folder) == b"content"


def test_a_certificate_that_is_not_trusted_is_named(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    valid = datetime(2020, 1, 1), datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "own.pem").write_bytes(
        certificate.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "own.pem")
    with serving(tls=tls) as host, pytest.raises(BadInput, match="certificate is not trusted"):
        fetch(f"https://{host}/", folder)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_is_named(scheme, folder, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving(407) as host, pytest.raises(BadInput, match="the proxy did not let us"):
        monkeypatch.setenv(f"{scheme}_proxy", f"http://{host}")
        fetch(f"{scheme}://{host}/", folder)


def test_a_store_names_a_proxy_and_a_port_without_tls(command, monkeypatch):
    with serving(*[407] * 9) as host:
        error = command("runs", f"tracking.uri=https://{host}", status=1).err
        assert "no secure connection" in error
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for scheme in ("http", "https"):
            monkeypatch.setenv(f"{scheme}_proxy", f"http://{host}")
            error = command("runs", f"tracking.uri={scheme}://{host}", status=1).err
            assert "the proxy did not let us" in error and "Start it" not in error
