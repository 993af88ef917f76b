"""From raw texts to a trained model, beside scikit-learn and fastText, and on a million texts."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from pipeline import stages
from pipeline.config import Config
from pipeline.config.file import TableConfig
from pipeline.datasets import splitting
from pipeline.datasets.readers import typed
from pipeline.datasets.sources import file
from pipeline.hydra_app import compose
from pipeline.model import Model
from scripts.benchmarks.timing import PERCEPTRON, Measure, command, compare, header, row, timed

# fastText is much slower with its defaults, which are 100 dimensions and two million buckets.
FASTTEXT_SHAPES = ({"dim": 10, "lr": 0.5}, {"dim": 10, "lr": 1.0}, {"dim": 30, "lr": 1.0})
FASTTEXT_PASSES = (2, 3, 5, 8, 12, 18, 25, 40)
FASTTEXT = """
import json, sys, time, fasttext
keys = json.loads(sys.argv[1]) | {"wordNgrams": 2, "bucket": 200_000, "thread": 1, "verbose": 0}
start = time.perf_counter()
model = fasttext.train_supervised("train", **keys)
print(time.perf_counter() - start, model.test("test")[1])
"""
SAME_ACCURACY = 0.005  # a peer that is this much less accurate counts as equal


class Corpus(NamedTuple):
    name: str
    train: Any  # data frames with the columns `text` and `label`
    test: Any


def corpora() -> Iterator[Corpus]:
    """The files are looked for in `text/`, beside the folder of MNIST."""
    folder = Path(os.environ["PERCEPTRON_DATA_DIR"], "text")
    if not folder.is_dir():
        print(f"\nThere are no corpora in {folder}: see docs/guides/text.md.")
        return
    polarity = pd.read_csv(folder / "polarity.tsv.gz", sep="\t", quoting=3)
    parts = train_test_split(polarity, test_size=0.2, stratify=polarity.label, random_state=0)
    yield Corpus("polarity", *parts)
    files = (folder / f"banking77_{part}.csv.gz" for part in ("train", "test"))
    yield Corpus("banking77", *(pd.read_csv(f, names=["text", "label"], header=0) for f in files))


def beside_peers(rounds: int) -> None:
    found = list(corpora())
    header("work", "beside", "ours", "theirs", "ratio")
    words = ["dataset=file", "dataset.path=unused", "dataset.test_fraction=0"]
    config = compose.Composer(compose.parse_flags(words)).request().configs[0]
    pa.set_cpu_count(1)
    for name, train, test in found:
        texts, labels = train.text.tolist(), train.label.tolist()
        ours = partial(_train, texts, labels, config)
        accuracy = float((ours().predict(test.text.tolist()) == test.label).mean())
        work = f"{name}, from raw texts to {accuracy:.4f}"
        peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
        with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
            score = peer.fit(texts, labels).score(test.text, test.label)
            beside = f"`TfidfVectorizer` and `LinearSVC`, to {score:.4f}"
            compare(work, beside, timed(ours), timed(partial(peer.fit, texts, labels)), rounds)
            beside, theirs = _quickest_fasttext(train, test, accuracy, Path(folder))
            compare("the same", beside, timed(ours), theirs, rounds)


def _train(texts: list[str], labels: list[str], config: Config) -> Model:
    """Does all that a run does up to its model: it also finds the columns' roles, and copies."""
    assert isinstance(config.dataset, TableConfig)
    table = typed.from_columns("texts", ["text", "label"], [texts, labels])
    rows = file.from_table(table, config.dataset)
    return stages.fit(splitting.split(rows, config.dataset), config).model


def _quickest_fasttext(train: Any, test: Any, accuracy: float, folder: Path) -> tuple[str, Measure]:
    """Returns the quickest setting that reaches the accuracy, or else the most accurate one.

    The peer is tuned on the test part, and gets its file ready-made, with punctuation set apart.
    """
    for name, part in (("train", train), ("test", test)):
        texts = part.text.str.lower().str.replace(r"([^\w\s])", r" \1 ", regex=True)
        lines = ("__label__" + part.label + " " + texts.str.split().str.join(" ")).sample(
            frac=1, random_state=0
        )
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    tried = []
    for shape in FASTTEXT_SHAPES:
        for passes in FASTTEXT_PASSES:
            keys = shape | {"epoch": passes}
            seconds, score = _fasttext(folder, keys)
            shortfall = max(0, accuracy - SAME_ACCURACY - score)
            tried.append((shortfall, seconds, score, keys))
            if not shortfall:
                break
    *_, score, keys = min(tried, key=lambda entry: entry[:2])
    settings = ", ".join(f"{key} {value}" for key, value in keys.items())
    return f"fastText ({settings}), to {score:.4f}", lambda: _fasttext(folder, keys)[0]


def _fasttext(folder: Path, keys: dict[str, float]) -> tuple[float, float]:
    """Returns the seconds of training, and the test accuracy.

    On one thread, fastText 0.9.3 ends in NaN if it is trained repeatedly in one process.
    """
    said = subprocess.check_output([sys.executable, "-c", FASTTEXT, json.dumps(keys)], cwd=folder)
    seconds, score = map(float, said.split())
    return seconds, score


def growth(rounds: int) -> None:
    """Whole commands, with their plots, on made-up texts of 12 words on average."""
    header("texts", "a whole run", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for count in (250_000, 500_000, 1_000_000):
            _write_texts(Path(folder, "texts.tsv"), count)
            words = [*PERCEPTRON, "dataset=file", "dataset.path=texts.tsv"]
            seconds, peak = command(words, Path(folder))
            row(f"{count:,}", f"{seconds:.3g} s", f"{peak:,.0f} MB")


def _write_texts(path: Path, count: int) -> None:
    """The 100,000 words follow Zipf's law. Each class prefers every other one of them."""
    stream = np.random.default_rng(0)
    letters = stream.integers(ord("a"), ord("z") + 1, (100_000, 6), np.uint8)
    words = letters.view("S6").ravel().astype(str).astype(object)
    with path.open("w") as out:
        out.write("label\ttext\n")
        for _ in range(count // 10_000):
            y, lengths = stream.integers(2, size=10_000), stream.integers(6, 19, 10_000)
            ranks = (len(words) ** stream.random((10_000, 18))).astype(int) - 1
            ranks = np.where(stream.random(ranks.shape) < 0.3, ranks & ~1 | y[:, None], ranks)
            texts = (" ".join(text[:n]) for text, n in zip(words[ranks], lengths, strict=True))
            out.writelines(f"{'ab'[k]}\t{text}\n" for k, text in zip(y, texts, strict=True))
