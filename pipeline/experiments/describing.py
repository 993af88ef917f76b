"""What the MLflow UI shows of runs and sweeps: their descriptions, and the views of their jobs."""

import itertools
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pipeline.experiments import comparing
from pipeline.reports.comparison import labels, rows
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.text import answers, description
from pipeline.runs.stored_run import DESCRIPTION, StoredRun
from pipeline.store import lifecycle, lookup, views
from pipeline.store.store import Store


def of_run(run: StoredRun, sections: Mapping[str, Sequence[str]] | None = None) -> dict[str, str]:
    """As a tag. It asks nothing of the store."""
    said = sections or answers.sections(run)
    return {DESCRIPTION: description.of_run(run, said, run.causes)}


def ended(store: Store, run: StoredRun) -> None:
    """Of a run that broke off, once it is closed."""
    with lifecycle.last_try():
        lifecycle.log(store, run, tags=of_run(store.get(run.id)))


def of_sweep(
    store: Store, sweep: StoredRun, table: Comparison, jobs: Sequence[StoredRun]
) -> tuple[dict[str, str], dict[str, str]]:
    """Saves the views of its jobs. Gives its description as a tag, and the links to the views."""
    keys = labels.varying([job.params for job in jobs]) or ["seed"]
    metric = table.contests[0].metric if table.contests else "accuracy"
    links = views.of_jobs(store, sweep, _evenly(jobs), keys, metric)
    text = description.of_sweep(sweep, table, jobs, sweep.causes, links)
    return {DESCRIPTION: text}, links


def _evenly(jobs: Sequence[StoredRun]) -> list[StoredRun]:
    """One job of each config, then a second of each, and so on. No score has a say."""
    configs = defaultdict(list)
    for job in jobs:
        configs[frozenset(rows.unpooled(job.params).items())].append(job)
    groups = list(configs.values())
    random.Random(0).shuffle(groups)  # or the end of a large grid would never be seen
    return [job for turn in itertools.zip_longest(*groups) for job in turn if job]


def refreshed(store: Store, run: StoredRun) -> dict[str, str]:
    """Brings what the UI shows of a run up to date. Gives the links to the views of its jobs."""
    tags: dict[str, str] = {}
    links: dict[str, str] = {}
    if run.is_sweep:  # jobs may have been deleted, or have finished, since it was described
        jobs = list(lookup.jobs(store, run).values())
        tags, links = of_sweep(store, run, comparing.compare(store, [run]), jobs)
    elif DESCRIPTION not in run.tags or run.status in ("FAILED", "KILLED"):
        tags = of_run(run)
    if not tags.items() <= run.tags.items():
        lifecycle.log(store, run, tags=tags)
    return links
