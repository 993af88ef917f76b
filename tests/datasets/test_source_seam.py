"""A new source needs only what `datasets/sources/__init__.py` lists."""

from pathlib import Path

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.datasets.data import Part, Rows, digest
from pipeline.datasets.sources import SOURCES, Source
from pipeline.model.encoding import Encoding
from tests.exchange import rows
from tests.support import artifacts, children


class Stripes(DataConfig):
    width: int
    test_fraction: float


def stripes(config, memo):
    x = np.column_stack([np.arange(60), np.arange(60) % 7]).astype(np.float32)
    y = (np.arange(60) // config.width % 2).astype(np.int32)
    part, encoding = Part(x, y, np.arange(60)), Encoding(["place", "other"])
    return Rows("Stripes", "generated", digest(None, x, y), ("dark", "light"), encoding, part)


def test_a_new_source_is_run_stored_compared_and_rerun(perceptron, monkeypatch):
    monkeypatch.setitem(SOURCES, "stripes", Source(Stripes, stripes))
    Path("mine/dataset").mkdir(parents=True)
    Path("mine/dataset/stripes.yaml").write_text(
        "name: stripes\nwidth: 30\ntest_fraction: 0.25\n", "utf-8"
    )
    words = ("dataset=stripes", "dataset.folds=3", "train=classic,kernel", "report.plots=false")
    sweep = perceptron("--config-dir", "mine", "-m", *words, "dataset.width=20").id
    job = children(sweep)[0]
    assert job.data.params["dataset.width"] == "20"
    assert job.data.metrics["data/test_rows"] == 15
    assert (artifacts(job.info.run_id) / "weights.npz").exists()
    assert "kernel" in perceptron("compare").out
    assert "identical" in perceptron("rerun", sweep).out
    assert {row["verdict"] for row in rows(perceptron, ".")} == {"identical"}
