"""`perceptron runs`, which lists the runs and sweeps of a store."""

import itertools
import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pipeline.commands import options, terminal
from pipeline.reports.comparison import labels
from pipeline.runs.stored_run import KIND, PARENT, USER, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened
from pipeline.store import lookup
from pipeline.store.store import PAGE, Store, open_store
from pipeline.store.uris import is_missing

TABLE_LIMIT = 20
# CSV and JSON always have these columns, so that scripts can count on them.
FIXED_RESULTS = ("test/accuracy", "sweep/jobs", "sweep/finished")
UNVERIFIED = (
    "An unverified run was imported, and its results have not been checked here. To verify it: "
    "perceptron rerun ID"
)


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking, as_table = options.tracking(overrides), arguments.format == "table"
    limit, metric = arguments.limit, arguments.sort
    if limit is None:
        limit = TABLE_LIMIT if as_table else 0
    if limit < 0:
        raise BadInput("--limit is a number of runs, or 0 for all.")
    needed = limit + 1 if limit and not metric else None  # one more tells if there are older runs
    found: list[StoredRun] = []
    nothing = "There are no runs here yet. `perceptron` makes one."
    if not is_missing(tracking):
        with open_store(tracking) as store:
            recent = lookup.recent(store, arguments.jobs, min(needed or PAGE, PAGE))
            found = _with_current_job_counts(store, list(itertools.islice(recent, needed)))
            if store.experiment:
                nothing = f"There are no runs in {lookup.scope(store)}."
    if metric and found:
        found = _ranked(found, metric)
    shown = found[: limit or None]
    if not as_table:
        terminal.data(_as_dicts(shown), arguments.format)
    elif shown:
        _print_table(shown, metric)
    if any(run.is_unverified for run in shown):
        terminal.warn(UNVERIFIED)
    if not found:
        terminal.warn(nothing)
    if len(found) > len(shown):
        terminal.warn(f"There are {'more' if metric else 'older ones'}: --limit 0 lists all.")
    return 0


def _with_current_job_counts(store: Store, runs: list[StoredRun]) -> list[StoredRun]:
    """Corrects each sweep's stored count of finished jobs, as some may have been deleted since."""
    left = lookup.remaining_jobs(store, runs)
    return [
        replace(run, metrics={**run.metrics, "sweep/finished": float(left[run.id])})
        if run.id in left and "sweep/finished" in run.metrics
        else run
        for run in runs
    ]


def _ranked(runs: list[StoredRun], metric: str) -> list[StoredRun]:
    """Sorts the highest value first. Runs with no comparable value come last, the latest first."""
    names = {name for run in runs for name in run.metrics}
    if metric not in names:
        scores_first = sorted(names, key=lambda name: (not name.startswith(("val", "test")), name))
        raise BadInput(
            f"No listed run has {shortened(metric)}. They have: {listed(scores_first) or 'none'}. "
            "--jobs lists the jobs of sweeps too."
        )

    def rank(run: StoredRun) -> float:
        value = run.metrics.get(metric, math.nan)
        is_comparable = (
            run.finished and not math.isnan(value) and not _is_of_training_rows(run, metric)
        )
        return -value if is_comparable else math.inf

    return sorted(runs, key=rank)


def _is_of_training_rows(run: StoredRun, metric: str) -> bool:
    return metric.startswith("test/") and run.tested_on_training


def _started(run: StoredRun) -> datetime:
    return datetime.fromtimestamp(run.started / 1000).astimezone()


def _as_dicts(runs: list[StoredRun]) -> list[dict[str, Any]]:
    """Returns a row for each run, with a column for each param and result that any run has."""
    params = sorted({name for run in runs for name in run.params})
    results = {*FIXED_RESULTS, *(name for run in runs for name in run.metrics)}
    columns = dict.fromkeys([*FIXED_RESULTS, "tested_on", *params, *sorted(results)])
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
        }
        ours = {
            "tested_on": run.tested_on if "test/accuracy" in run.metrics else None,
            labels.IMPORT_COLUMN: labels.of_import([run]),
        }
        # Anyone can add a param of any name, so a param never takes another column's place.
        values = {name: value for name, value in run.params.items() if name not in results}
        finite = {name: value for name, value in run.metrics.items() if math.isfinite(value)}
        # `line` comes first for the order of the columns, and again so that its values win.
        lines.append(line | columns | values | finite | line | ours)
    return lines


def _print_table(runs: list[StoredRun], metric: str | None) -> None:
    lines = [["id", "started", "name", "status", "result"], *map(_cells, runs)]
    if metric and metric != "test/accuracy":
        lines[0].append(metric)
        for line, run in zip(lines[1:], runs, strict=True):
            value = f"{run.metrics[metric]:.6g}" if metric in run.metrics else ""
            line.append(
                f"{value} on training rows"
                if value and _is_of_training_rows(run, metric)
                else value
            )
    terminal.table(lines)


def _cells(run: StoredRun) -> list[str]:
    result = "a sweep" if run.is_sweep else ""
    is_counted = run.is_sweep and {"sweep/jobs", "sweep/finished"} <= run.metrics.keys()
    if is_counted and run.status in ("FINISHED", "FAILED"):
        result = f"{run.metrics['sweep/finished']:,.0f} of {run.metrics['sweep/jobs']:,.0f} jobs"
    elif run.finished and "test/accuracy" in run.metrics:
        result = f"{run.tested_on} {run.metrics['test/accuracy']:.4f}"
    if run.is_unverified:
        result = f"{result} (unverified)".strip()
    return [run.id[:8], f"{_started(run):%Y-%m-%d %H:%M}", run.name, run.status, result]
