"""`perceptron runs`."""

import itertools
import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pipeline.commands import options, terminal
from pipeline.runs.stored_run import KIND, PARENT, USER, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened
from pipeline.store import lookup
from pipeline.store.store import PAGE, Store, open_store
from pipeline.store.uris import is_missing

TABLE_LIMIT = 20
ALWAYS = ("test/accuracy", "sweep/jobs", "sweep/finished")  # columns that scripts can count on


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking, as_table = options.tracking(overrides), arguments.format == "table"
    limit, metric = arguments.limit, arguments.sort
    if limit is None:
        limit = TABLE_LIMIT if as_table else 0
    if limit < 0:
        raise BadInput("--limit is a number of runs, or 0 for all.")
    needed = limit + 1 if limit and not metric else None
    found: list[StoredRun] = []
    nothing = "There are no runs here yet. `perceptron` makes one."
    if not is_missing(tracking):
        with open_store(tracking) as store:
            recent = lookup.recent(store, arguments.jobs, min(needed or PAGE, PAGE))
            found += itertools.islice(recent, needed)
            found = _as_they_are_now(store, found)
            if store.experiment:
                nothing = f"There are no runs in {lookup.scope(store)}."
    if metric and found:
        found = _ranked(found, metric)
    shown = found[: limit or None]
    if not as_table:
        terminal.data(_plain(shown), arguments.format)
    elif shown:
        _table(shown, metric)
    if not found:
        terminal.warn(nothing)
    if len(found) > len(shown):
        terminal.warn(f"There are {'more' if metric else 'older ones'}: --limit 0 lists all.")
    return 0


def _as_they_are_now(store: Store, runs: list[StoredRun]) -> list[StoredRun]:
    """A sweep stored its count when it ended, and jobs may have been deleted since."""
    left = lookup.thinned(store, runs)
    return [
        replace(run, metrics={**run.metrics, "sweep/finished": float(left[run.id])})
        if run.id in left and "sweep/finished" in run.metrics
        else run
        for run in runs
    ]


def _ranked(runs: list[StoredRun], metric: str) -> list[StoredRun]:
    """The highest first. Those that have no true value of it come last, the latest first."""
    names = {name for run in runs for name in run.metrics}
    if metric not in names:
        scores_first = sorted(names, key=lambda name: (not name.startswith(("val", "test")), name))
        raise BadInput(
            f"No listed run has {shortened(metric)}. They have: {listed(scores_first) or 'none'}. "
            "--jobs lists the jobs of sweeps too."
        )

    def place(run: StoredRun) -> float:
        value = run.metrics.get(metric, math.nan)
        is_true = run.finished and not math.isnan(value) and not _flatters(run, metric)
        return -value if is_true else math.inf

    return sorted(runs, key=place)


def _flatters(run: StoredRun, metric: str) -> bool:
    return metric.startswith("test/") and run.tested_on_training


def _started(run: StoredRun) -> datetime:
    return datetime.fromtimestamp(run.started / 1000).astimezone()


def _plain(runs: list[StoredRun]) -> list[dict[str, Any]]:
    """Every line has the same columns: each param and result that any of the runs has."""
    params = sorted({name for run in runs for name in run.params})
    results = sorted({name for run in runs for name in run.metrics})
    columns = dict.fromkeys([*ALWAYS, "tested_on", *params, *results])
    lines = []
    for run in runs:
        line: dict[str, Any] = {
            "id": run.id,
            "name": run.name,
            "kind": run.tags[KIND],
            "status": run.status,
            "started": _started(run).isoformat(timespec="seconds"),
            "user": run.tags.get(USER),
            "sweep": run.tags.get(PARENT),
            **columns,
            **run.params,
            **{name: value for name, value in run.metrics.items() if math.isfinite(value)},
        }
        if "test/accuracy" in run.metrics:
            line["tested_on"] = run.tested_on
        lines.append(line)
    return lines


def _table(runs: list[StoredRun], metric: str | None) -> None:
    lines = [["id", "started", "name", "status", "result"], *map(_cells, runs)]
    if metric and metric != "test/accuracy":
        lines[0].append(metric)
        for line, run in zip(lines[1:], runs, strict=True):
            value = f"{run.metrics[metric]:.6g}" if metric in run.metrics else ""
            line.append(f"{value} on training rows" if value and _flatters(run, metric) else value)
    terminal.table(lines)


def _cells(run: StoredRun) -> list[str]:
    result = "a sweep" if run.is_sweep else ""
    if "sweep/jobs" in run.metrics and run.status in ("FINISHED", "FAILED"):
        result = f"{run.metrics['sweep/finished']:,.0f} of {run.metrics['sweep/jobs']:,.0f} jobs"
    elif run.finished and "test/accuracy" in run.metrics:
        result = f"{run.tested_on} {run.metrics['test/accuracy']:.4f}"
    return [run.id[:8], f"{_started(run):%Y-%m-%d %H:%M}", run.name, run.status, result]
