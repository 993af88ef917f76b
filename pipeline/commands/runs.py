"""`perceptron runs`."""

import itertools
from argparse import Namespace
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pipeline.commands import options, terminal
from pipeline.runtime.errors import BadInput
from pipeline.tracking import lookup
from pipeline.tracking.records import KIND, PARENT, USER, Record
from pipeline.tracking.store import open_store
from pipeline.tracking.uris import is_missing

TABLE_LIMIT = 20


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking, as_table = options.tracking(overrides), arguments.format == "table"
    limit = TABLE_LIMIT * as_table if arguments.limit is None else arguments.limit
    if limit < 0:
        raise BadInput("--limit is a number of runs, or 0 for all.")
    found: list[Record] = []
    if not is_missing(tracking):
        with open_store(tracking) as store:
            found += itertools.islice(
                lookup.recent(store, arguments.jobs), limit + 1 if limit else None
            )
    shown = found[: limit or None]
    if not as_table:
        terminal.data(list(map(_plain, shown)), arguments.format)
    elif shown:
        terminal.table([["id", "started", "name", "status", "result"], *map(_cells, shown)])
    if not found:
        terminal.warn("There are no runs here yet. `perceptron` makes one.")
    if len(found) > len(shown):
        terminal.warn("There are older ones: --limit 0 lists all.")
    return 0


def _started(run: Record) -> datetime:
    return datetime.fromtimestamp(run.started / 1000).astimezone()


def _plain(run: Record) -> dict[str, Any]:
    return {
        "id": run.id,
        "name": run.name,
        "kind": run.tags[KIND],
        "status": run.status,
        "started": _started(run).isoformat(timespec="seconds"),
        "user": run.tags.get(USER),
        "sweep": run.tags.get(PARENT),
        **{key: run.metrics.get(key) for key in ("test/accuracy", "sweep/jobs", "sweep/finished")},
    }


def _cells(run: Record) -> list[str]:
    result = "a sweep" if run.is_sweep else ""
    if "sweep/jobs" in run.metrics and run.status in ("FINISHED", "FAILED"):
        result = f"{run.metrics['sweep/finished']:,.0f} of {run.metrics['sweep/jobs']:,.0f} jobs"
    elif run.finished and "test/accuracy" in run.metrics:
        result = f"test {run.metrics['test/accuracy']:.4f}"
    return [run.id[:8], f"{_started(run):%Y-%m-%d %H:%M}", run.name, run.status, result]
