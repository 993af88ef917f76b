"""The forms in which people hold MNIST, made from the bundled sample."""

import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.datasets.sources.mnist import FILES, SAMPLE
from pipeline.runtime.errors import BadInput
from tests.datasets.test_download import idx
from tests.support import load, result

with np.load(SAMPLE) as sample:
    ARRAYS = {name: sample[name] for name in ("x_train", "y_train", "x_test", "y_test")}
X, Y, X_TEST, Y_TEST = (a.reshape(len(a), -1) if a.ndim > 1 else a for a in ARRAYS.values())


def trained(path, *words):
    return result("dataset=file", f"dataset.path={path}", "dataset.pair=2v5", *words)


def reference():
    return result("dataset=mnist_2v5", "dataset.source=sample", "train=averaged")


def kaggle(name, x, y):
    frame = pd.DataFrame(x, columns=[f"{i // 28 + 1}x{i % 28 + 1}" for i in range(784)])
    pd.concat([pd.Series(y, name="label"), frame], axis=1)[np.isin(y, (2, 5, 7))].to_csv(
        name, index=False
    )


def python2_pickle(parts):
    """As Python 2 wrote arrays, with their bytes as `str`."""

    def array(a):
        shape = b"(" + b"".join(b"J" + struct.pack("<i", size) for size in a.shape) + b"t"
        kind = (
            b"cnumpy\ndtype\nU\x02"
            + a.dtype.str[1:].encode()
            + b"K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        )
        start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        return (
            start
            + b"(K\x01"
            + shape
            + kind
            + b"\x89T"
            + struct.pack("<I", a.nbytes)
            + a.tobytes()
            + b"tb"
        )

    return b"\x80\x02(" + b"".join(array(x) + array(y) + b"\x86" for x, y in parts) + b"t."


def test_keras_idx_and_kaggle_give_the_very_same_weights():
    np.savez(
        "mnist.npz", **{k: a.reshape(-1, 28, 28) if "x" in k else a for k, a in ARRAYS.items()}
    )
    Path("idx").mkdir()
    for name, a in zip(FILES, ARRAYS.values(), strict=True):
        Path("idx", name).write_bytes(
            idx(a.reshape(-1, 28, 28) if a.ndim > 1 else a.astype(np.uint8))
        )
    kaggle("train.csv", X, Y)
    kaggle("test.csv", X_TEST, Y_TEST)
    for found in (
        trained("mnist.npz"),
        trained("idx"),
        trained("train.csv", "dataset.test_path=test.csv"),
    ):
        assert found.data.encoding.image == [28, 28] and found.data.train.x.dtype == np.uint8
        assert (found.model.sha256, found.data.sha256) == (
            reference().model.sha256,
            reference().data.sha256,
        )


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_the_lessons_pickle(protocol):
    content = pickle.dumps({"Train": {"Features": X[::2].astype(int), "Labels": Y[::2]}}, protocol)
    Path("mnist.pkl.gz").write_bytes(gzip.compress(content, 1))
    found = trained("mnist.pkl.gz", "dataset.test_fraction=0")
    assert np.array_equal(found.data.train.x, X[::2][np.isin(Y[::2], (2, 5))])
    assert found.data.encoding.unit == 255


def test_nielsens_pickle_is_not_scaled_twice():
    parts = [(X[:4000], Y[:4000]), (X[4000:], Y[4000:]), (X_TEST, Y_TEST)]
    content = python2_pickle([(x.astype("f4") / 256, y.astype("i8")) for x, y in parts])
    assert pickle.loads(content, encoding="latin-1")[2][1].tolist() == Y_TEST.tolist()
    Path("mnist.pkl.gz").write_bytes(gzip.compress(content, 1))
    found = trained("mnist.pkl.gz")
    assert (found.data.encoding.unit, found.data.train.x.max()) == (1, 255 / 256)
    assert (len(found.data.train), len(found.data.test)) == (1000, 200)
    assert found.metrics["test/accuracy"] == pytest.approx(
        reference().metrics["test/accuracy"], abs=0.02
    )


def test_a_pickle_may_build_arrays_and_nothing_else():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    for content, named in ((Trap(), "mkdir"), (np.array([None, 1]), "type O8")):
        Path("data.pkl").write_bytes(pickle.dumps({"x": content}))
        with pytest.raises(BadInput, match=named):
            load("data.pkl")
    assert not Path("sprung").exists()
    np.savez("data.npz", x=np.array([Trap()]), y=[1])
    with pytest.raises(BadInput, match="Python objects"):
        load("data.npz")
