"""Timing in turns, so that a machine's moods fall on both sides alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.data import Mnist, MnistPair
from pipeline.datasets import sources, splitting
from pipeline.datasets.data import Dataset
from pipeline.model import Array
from pipeline.runtime.memo import Memo

PERCEPTRON = [sys.executable, "-m", "pipeline"]
Measure = Callable[[], float]


def mnist(pair: str | None = None) -> Dataset:
    config: Mnist | MnistPair = Mnist(name="mnist", source="mnist", seed=1, val_fraction=0)
    if pair:
        config = MnistPair(name="mnist_pair", pair=pair, source="mnist", seed=1, val_fraction=0)
    return splitting.split(sources.read(config, Memo()), config)


def scaled(x: Array, dtype: Any = np.float32) -> Array:
    return np.asarray(x.astype(dtype) / 255)


def timed(work: Callable[[], object]) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return measure


def command(words: Sequence[str], folder: Path, status: int = 0) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    if sys.platform != "linux":
        sys.exit("The benchmark needs Linux, to measure a process and to hold it to some cores.")
    folder.mkdir(exist_ok=True)
    start, nowhere = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(words, cwd=folder, stdout=nowhere, stderr=nowhere)
    _, ended, usage = os.wait4(process.pid, 0)
    if (process.wait() or os.waitstatus_to_exitcode(ended)) != status:
        sys.exit(f"This failed: {' '.join(words)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


@contextmanager
def cores(count: int) -> Iterator[None]:
    if sys.platform != "linux":
        sys.exit("The benchmark needs Linux, to measure a process and to hold it to some cores.")
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def compare(work: str, peer: str, ours: Measure, theirs: Measure, rounds: int) -> None:
    """Print a row: the median of the rounds' ratios, with the lowest and the highest."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    ratios = [their / our for our, their in pairs]
    our, their = (f"{statistics.median(side):.3g} s" for side in zip(*pairs, strict=True))
    spread = "" if rounds == 1 else f" ({_times(min(ratios))}–{_times(max(ratios))})"
    row(work, peer, our, their, f"**{_times(statistics.median(ratios))} ×**{spread}")


def _times(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}"


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
