"""How each optional feature's time and memory grow, in one process on one thread. For Linux."""

import io
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pipeline
from pipeline import cli
from scripts.benchmarks.timing import header, row

Work = Callable[[], object]
PLUGIN = Path(__file__).parents[2] / "examples" / "my_rule.py"
TABLE = "dataset=file dataset.path={size}.csv report.plots=false"
RUN = f"{TABLE} train=averaged"
JOBS = "-m seed=range({size}) train=classic,averaged dataset=moons report.plots=false"


def table(rows: int) -> pd.DataFrame:
    """Twenty measurements, a category, and two classes that overlap."""
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 20)).round(3)).add_prefix("x")
    is_high = frame["x0"] + frame["x1"] + rng.normal(size=rows) > 0
    return frame.assign(site=rng.choice([*"abcde"], rows), label=np.where(is_high, "high", "low"))


def visits(rows: int) -> pd.DataFrame:
    """Five similar rows for each patient, which the checks of independence have to find."""
    frame = table(rows // 5).rename_axis("patient").reset_index()
    frame = frame.loc[frame.index.repeat(5)]
    return frame.assign(x0=frame["x0"] + np.random.default_rng(0).normal(0, 0.1, rows).round(3))


def perceptron(line: str, size: int) -> None:
    words = [str(PLUGIN) if word == "PLUGIN" else word for word in line.format(size=size).split()]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        if cli.main(words) != (words[0] == "diff"):  # `diff` exits 1, as its runs differ
            raise SystemExit(f"This failed: {' '.join(words)}\n{errors.getvalue()}")


def last_of(*lines: str, data: Callable[[int], pd.DataFrame] = table) -> Callable[[int], Work]:
    """The last command is the work, and the others prepare it."""

    def prepare(size: int) -> Work:
        data(size).to_csv(f"{size}.csv", index=False)
        for line in lines[:-1]:
            perceptron(line, size)
        return partial(perceptron, lines[-1], size)

    return prepare


def passing(size: int) -> Work:
    return partial(pipeline.run, "train=averaged", "report.plots=false", data=table(size))


def displaying(size: int) -> Work:
    return pipeline.run("train=averaged", data=table(size))._repr_html_


TWO_RUNS = (f"{RUN} tracking.name=a{{size}}", f"{RUN} tracking.name=b{{size}} seed=1")
HAND_IN = (RUN, "export last {size}.zip")
FEATURES = (  # the feature, what grows, its usual number, and what prepares the work
    ("`steps`", "rows", 2000, last_of(f"{RUN} train.epochs=2", "steps last --format csv")),
    ("`plot`, a PDF", "rows", 10_000, last_of(RUN, "plot last pca --out {size}.pdf")),
    ("`diff`", "rows", 10_000, last_of(*TWO_RUNS, "diff a{size} b{size}")),
    ("`train.tune`", "rows", 10_000, last_of(f"{RUN} train.tune.margin=[0,1,5]")),
    ("`features.steps`", "rows", 10_000, last_of(f"{RUN} features.steps=[PCA]")),
    ("a plugin's rule", "rows", 2000, last_of(f"{TABLE} --plugin PLUGIN train=MyRule")),
    ("`data=`", "rows", 10_000, passing),
    ("a notebook's display", "rows", 10_000, displaying),
    (
        "`verify --expect`",
        "rows",
        10_000,
        last_of(*HAND_IN, "verify {size}.zip --expect data={size}.csv"),
    ),
    ("`report`", "seeds of two learners", 5, last_of(JOBS, "report last --out {size}.html")),
    ("a run that finds groups", "rows", 10_000, last_of(RUN, data=visits)),
)


def cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def measured(work: Work) -> tuple[float, float]:
    """Its CPU seconds, with those of its children, and this process's peak memory in MB."""
    Path("/proc/self/clear_refs").write_text("5", "ascii")  # forgets the peak so far
    start = cpu_seconds()
    work()
    seconds = cpu_seconds() - start
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("ascii"))[0]
    return seconds, int(peak) / 1000


def growth(rounds: int) -> None:
    header("feature", "ten times the", "CPU time", "peak memory")
    for feature, what, usual, prepare in FEATURES:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch), threadpool_limits(1):
            # The first, smaller call pays for the imports.
            _, small, large = (measured(prepare(n)) for n in (usual // 2, usual, 10 * usual))
        took = f"{small[0]:.2g} → {large[0]:.2g} s, **{large[0] / small[0]:.1f} ×**"
        row(feature, f"{usual:,} {what}", took, f"{small[1]:.0f} → {large[1]:.0f} MB")
