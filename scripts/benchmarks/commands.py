"""Whole commands beside the baseline script, and how time and memory grow. For Linux."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import combinations
from pathlib import Path

import psutil

from pipeline.runtime import environ
from scripts.benchmarks.timing import PERCEPTRON, command, compare, cores, header, row

OURS = [*PERCEPTRON, "dataset=mnist_2v5", "train.iterations=1000"]
BASELINE = [sys.executable, str(Path(__file__).with_name("baseline.py"))]
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def seeds(count: int) -> str:
    return f"seed=range({count})"


def pairs(key: str, count: int) -> str:
    return f"{key}=" + ",".join(f"[{a},{b}]" for a, b in [*combinations(range(10), 2)][:count])


def further(words: list[str], folder: Path, runs: int, over: Callable[[int], str] = seeds) -> float:
    """A long sweep less a short one, so that starting up cancels out."""
    short, long = (command([*words, over(n), "-m"], folder)[0] for n in (4, 4 + runs))
    return (long - short) / runs


def tracked(rounds: int) -> None:
    header("work", "beside", "ours", "theirs", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        here, there = Path(scratch, "ours"), Path(scratch, "baseline")

        def seconds(words: list[str], folder: Path = here, status: int = 0) -> float:
            return command(words, folder, status)[0]

        ours, theirs = partial(seconds, OURS), partial(seconds, BASELINE, there)
        ours(), theirs()  # both stores now exist, and all caches are warm
        work, peer = "each further run of a sweep", "the baseline"
        serial = partial(further, BASELINE, there, 8)
        with cores(1):
            compare(f"{work}, one core", peer, partial(further, OURS, here, 40), serial, rounds)
            ours_anew = partial(further, OURS, here, 16, partial(pairs, "dataset.pair"))
            anew = partial(further, BASELINE, there, 8, partial(pairs, "pair"))
            compare("the same, each on another pair", peer, ours_anew, anew, rounds)
        with cores(2):
            parallel = partial(further, [*OURS, *JOBLIB], here, 60)
            compare(f"{work}, joblib on two", peer, parallel, serial, rounds)
            also = partial(further, [*BASELINE, *JOBLIB], there, 12)
            compare("the same", f"{peer}, also with joblib", parallel, also, rounds)
        before = _bytes(here)
        seconds([*OURS, "seed=range(20)", "-m"])
        row("bytes on disk for one job", "", f"{(_bytes(here) - before) / 20e3:.0f} kB", "", "")
        compare("one run, the whole command", peer, ours, theirs, rounds)
        mlflow = partial(seconds, [sys.executable, "-c", "import mlflow"])
        for word, status in (("--help", 0), ("--version", 0), ("train.learning_rate=-1", 2)):
            quick = partial(seconds, [*PERCEPTRON, word], here, status)
            compare(f"`perceptron {word}`", "`import mlflow`", quick, mlflow, rounds)
        small = Path(scratch, "small")  # a store with a run, and a sweep of two configs
        seconds([*OURS, "tracking.name=one"], small)
        seconds([*OURS, "train.learning_rate=0.01,0.1", seeds(3), "-m"], small)
        for words in ("runs", "show one", "compare"):
            reading = partial(seconds, [*PERCEPTRON, *words.split()], small)
            compare(f"`perceptron {words}`", "`import mlflow`", reading, mlflow, rounds)


def _bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def through_a_server(rounds: int) -> None:
    header("work", "beside", "ours", "theirs", "ratio")
    with tempfile.TemporaryDirectory() as scratch, _server(Path(scratch)) as uri:
        here, there = Path(scratch, "ours"), Path(scratch, "baseline")
        with environ.changed({"MLFLOW_TRACKING_URI": uri}):
            command(OURS, here), command(BASELINE, there)
            ours, theirs = partial(further, OURS, here, 20), partial(further, BASELINE, there, 4)
            compare("each further run, through a server", "the baseline", ours, theirs, rounds)


@contextmanager
def _server(folder: Path) -> Iterator[str]:
    """On loopback, with SQLite behind it, and serving the files too."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    words += ["--backend-store-uri", "sqlite:///server.db"]
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    quiet = subprocess.DEVNULL
    server = psutil.Popen(words, cwd=folder, env=os.environ | light, stdout=quiet, stderr=quiet)
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()


def growth(rounds: int) -> None:
    header("ten times the", "from", "time", "peak memory")
    with tempfile.TemporaryDirectory() as scratch:
        run = partial(command, folder=Path(scratch))
        run(PERCEPTRON)
        for what, words, sizes in (
            ("rows", "train=classic dataset.n_samples={}", (500_000, 5_000_000)),
            ("iterations", "dataset=mnist_2v5 train.iterations={}", (10**7, 10**8)),
            ("passes", "dataset=mnist train.epochs={}", (10, 100)),
            ("rows, for the kernel", "train=kernel dataset.n_samples={}", (20_000, 200_000)),
            ("runs", "-m seed=range({})", (40, 400)),
        ):
            small, large = (run([*PERCEPTRON, *words.format(size).split()]) for size in sizes)
            took = f"{small[0]:.1f} → {large[0]:.1f} s, **{large[0] / small[0]:.1f} ×**"
            row(what, f"`{words.format(sizes[0])}`", took, f"{small[1]:.0f} → {large[1]:.0f} MB")
