"""Every feature, on a small and a large input, beside what one would do without us."""

import logging
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure
from sklearn import linear_model, model_selection, neural_network, svm

import pipeline
from pipeline import stages
from pipeline.config import Config
from pipeline.datasets import sources
from pipeline.hydra_app import compose
from pipeline.plots import draw
from pipeline.runtime.memo import Memo
from scripts.benchmarks.timing import (
    PERCEPTRON,
    Measure,
    command,
    compare,
    header,
    mnist,
    row,
    scaled,
    timed,
)

BY_HAND = [sys.executable, str(Path(__file__).with_name("by_hand.py"))]
BARE = ["report.plots=false", "report.model=false"]
COLUMNS = ("work", "beside", "ours", "theirs", "ratio")


@contextmanager
def _scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def _seconds(*words: str, folder: str = ".", status: int = 0) -> float:
    return command(words, Path(folder), status)[0]


def _config(*words: str) -> Config:
    return compose.Composer(compose.parse_flags(words)).request().configs[0]


def _tables() -> Iterator[tuple[str, str]]:
    """Each is written to a file, whose path it gives with its description."""
    random = np.random.default_rng(0)
    for rows in (100_000, 1_000_000):
        x = random.normal(size=(rows, 10)).round(4)
        label = np.where(x.sum(axis=1) + random.normal(size=rows) > 0, "yes", "no")
        pd.DataFrame(x).add_prefix("x").assign(label=label).to_csv("table.csv", index=False)
        yield f"{rows:,} rows × 11", str(Path("table.csv").absolute())
    digits = mnist().train
    frame = pd.DataFrame(digits.x[:42_000]).add_prefix("pixel")
    frame.insert(0, "label", digits.y[:42_000])
    frame.to_csv("table.csv", index=False)
    yield "Kaggle's MNIST", str(Path("table.csv").absolute())


def files(rounds: int) -> None:
    header(*COLUMNS)
    with _scratch():
        _seconds(*PERCEPTRON, *BARE)
        _seconds(*PERCEPTRON, *BARE, folder="theirs")  # both stores now exist
        for name, path in _tables():
            words = ["dataset=file", f"dataset.path={path}"]
            data = _config(*words).dataset
            read = timed(lambda: sources.read(data, Memo()))  # noqa: B023
            read()
            compare(
                f"reading {name}", "`read_csv`", read, timed(partial(pd.read_csv, path)), rounds
            )
            ours = partial(_seconds, *PERCEPTRON, *words, *BARE)
            theirs = partial(_seconds, *BY_HAND, "train", path, folder="theirs")
            compare(
                "a run on it, no plots", "pandas, scikit-learn and MLflow", ours, theirs, rounds
            )

            weights = max(
                Path().glob("mlruns/*/artifacts/weights.npz"), key=lambda f: f.stat().st_mtime
            )
            theirs = partial(_seconds, *BY_HAND, "predict", path, folder="theirs")
            for what, model in (("weights.npz", str(weights)), ("RUN", "last")):
                ours = partial(_seconds, *PERCEPTRON, "predict", model, path)
                compare(f"`predict {what}` on it", "pandas and a joblib file", ours, theirs, rounds)


def serving(rounds: int) -> None:
    """Trained on the bundled sample or on a table, and loaded by MLflow."""
    header(*COLUMNS)
    sample = stages.load(_config("dataset=mnist", "dataset.source=sample"), Memo()).train
    peers = {
        "averaged": linear_model.Perceptron(),
        "kernel": svm.SVC(),
        "mlp": neural_network.MLPClassifier((256,), max_iter=5),
        "sklearn": linear_model.LogisticRegression(),
    }
    with _scratch():
        for learner, peer in peers.items():
            words = ["dataset=mnist", "dataset.source=sample", f"train={learner}"]
            ours, theirs = _served(words, peer.fit(sample.x / 255, sample.y))
            for count in (1, 2000):
                x = mnist().test.x[:count]
                compare(
                    f"the served `{learner}`, {count:,} of the digits",
                    f"a served `{type(peer).__name__}`",
                    _warmed(ours, x),
                    _warmed(theirs, x / 255),
                    rounds,
                )
        name, path = next(_tables())
        frame = pd.read_csv(path)
        label = frame.pop("label")
        words = ["dataset=file", f"dataset.path={path}"]
        models = _served(words, linear_model.Perceptron().fit(frame, label), example=frame[:5])
        for some in (frame[:1], frame):
            ours, theirs = (_warmed(model, some) for model in models)
            work = f"the served `averaged`, {len(some):,} of {name}"
            compare(work, "a served `Perceptron`, with a signature", ours, theirs, rounds)


def _served(words: list[str], peer: Any, example: Any = None) -> list[Any]:
    """Returns our model and the peer's, which has a signature if there is an `example` of rows."""
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    run = pipeline.run(*words, BARE[0])
    [folder] = (f.parent for f in Path().rglob("MLmodel") if run.id in f.read_text("utf-8"))
    signature = None
    if example is not None:
        signature = mlflow.models.infer_signature(example, peer.predict(example))
    mlflow.sklearn.save_model(
        peer, run.id, serialization_format="cloudpickle", pip_requirements=[], signature=signature
    )
    return [mlflow.pyfunc.load_model(str(path)) for path in (folder, run.id)]


def _warmed(model: Any, rows: Any) -> Measure:
    model.predict(rows)
    return timed(partial(model.predict, rows))


def training(rounds: int) -> None:
    header(*COLUMNS)
    for source in ("sample", "mnist"):
        words = ("dataset=mnist_2v5", f"dataset.source={source}", "train=classic")
        config = _config(*words, "dataset.folds=5", "train.margin=1")
        rows, peer = (
            sources.read(config.dataset, Memo()),
            linear_model.Perceptron(max_iter=10, tol=None),
        )
        x, y = scaled(rows.part.x), rows.part.y
        ours = timed(partial(stages.cross_validate, rows, config))
        theirs = timed(partial(model_selection.cross_validate, peer, x, y))
        ours()
        compare(f"five folds of {len(y):,} digits", "`cross_validate`", ours, theirs, rounds)

    config = _config("dataset=mnist_2v5", "report.replay=true", *BARE)
    result = stages.run(config, Memo())
    frames = [now.predictor.class_weights() for now in result.training.frames]
    ours = timed(lambda: draw(result, config.report, "", Memo()))
    theirs = timed(partial(_animate, frames))
    compare(
        f"a replay of {len(frames)} frames, as GIF and HTML",
        "`FuncAnimation`",
        ours,
        theirs,
        rounds,
    )


def _animate(frames: list[Any]) -> None:
    figure = Figure((32 / 3, 6), dpi=90)
    left, right = figure.subplots(1, 2)
    image, [line] = left.imshow(frames[-1][0, :-1].reshape(28, 28)), right.plot(range(len(frames)))

    def show(n: int) -> list[Any]:
        image.set_data(frames[n][0, :-1].reshape(28, 28))
        line.set_data(range(n), range(n))
        return [image, line]

    animation = FuncAnimation(figure, show, len(frames))
    with tempfile.TemporaryDirectory() as folder:
        animation.save(Path(folder, "replay.gif"), "pillow")
    animation.to_jshtml()


def many_jobs(rounds: int) -> None:
    header(*COLUMNS)
    with _scratch():
        for seeds in (25, 250):
            data = ("dataset.n_samples=500", "dataset.val_fraction=0.2", "train=classic", *BARE)
            sweep = pipeline.sweep(*data, "train.margin=0,1,2,4", f"seed=range({seeds})").id
            jobs, peer = f"{4 * seeds:,} jobs", "`search_runs` and pandas"
            for name, ours, theirs in (("compare", [], []), ("report", ["--out", "r.html"], ["r"])):
                compare(
                    f"`{name}`, {jobs}",
                    peer,
                    partial(_seconds, *PERCEPTRON, name, sweep, *ours),
                    partial(_seconds, *BY_HAND, "compare", sweep, *theirs),
                    rounds,
                )
            for name, words in (("export", [sweep, f"{seeds}.zip"]), ("verify", [f"{seeds}.zip"])):
                row(f"`{name}`, {jobs}", "", f"{_seconds(*PERCEPTRON, name, *words):.3g} s", "", "")
        seconds = _seconds(*PERCEPTRON, "+experiment=all_pairs", "hydra/launcher=joblib")
        row("all 45 pairs with separability, joblib on two", "", f"{seconds:.3g} s", "", "")


def listing(rounds: int) -> None:
    header(*COLUMNS)
    for count in (2_000, 20_000):
        with _scratch():
            _seconds(*PERCEPTRON, *BARE, "tracking.name=same")
            _copy_the_run(count - 1)
            ours = partial(_seconds, *PERCEPTRON, "runs", "--format", "csv")
            work, theirs = (
                f"`runs --format csv`, {count:,} runs",
                partial(_seconds, *BY_HAND, "runs"),
            )
            compare(work, "`search_runs` and pandas", ours, theirs, rounds)
            refuse = partial(_seconds, *PERCEPTRON, "rerun", "same", status=2)
            page = partial(_seconds, *PERCEPTRON, "runs")
            compare(
                "refusing a name that they all share", "one page of `runs`", refuse, page, rounds
            )


def _copy_the_run(copies: int) -> None:
    """Its rows in the tables that a listing reads, under new ids."""
    ids = [np.random.default_rng(seed).bytes(16).hex() for seed in range(copies)]
    with closing(sqlite3.connect("mlflow.db")) as db, db:
        db.row_factory = sqlite3.Row
        for table in ("runs", "params", "tags", "latest_metrics"):
            rows = [dict(found) for found in db.execute(f"SELECT * FROM {table}")]
            insert = f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})"
            db.executemany(insert, (one | {"run_uuid": new} for new in ids for one in rows))
