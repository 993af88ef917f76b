"""Links to pages of the MLflow UI. Each link is the part of an address from its `#` on.

A link to a sweep's jobs names a saved view, which is JSON in a tag of the experiment. MLflow does
not document its format, so a test in a real browser guards it.
"""

import json
from collections.abc import Sequence
from typing import Any

from pipeline.runs.stored_run import PARENT, VALIDATED_ON, StoredRun
from pipeline.store.store import Store

NOT_TRACES = "workflowType=machine_learning"  # without it, a new browser shows LLM traces
FIRST_PAGE = f"#/experiments?{NOT_TRACES}"
MAX_SHOWN = 100  # a view loads no more runs until it is asked to, and its charts show only those


def of_run(experiment_id: str, run_id: str, tab: str = "") -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}{tab}?{NOT_TRACES}"


def of_jobs(
    store: Store, sweep: StoredRun, jobs: Sequence[StoredRun], keys: Sequence[str], metric: str
) -> dict[str, str]:
    """Saves the views of a sweep's jobs, and returns their links by what each shows.

    `jobs` has one run for each job. If they are too many, the first of them are shown.
    """
    in_sweep, shown = f"tags.{PARENT} = '{sweep.id}'", jobs[:MAX_SHOWN]
    view = _view(jobs, keys, metric)
    # A job that was resumed has several runs, of which at most one has finished.
    finished = view | {"searchFilter": f"{in_sweep} and attributes.status = 'FINISHED'"}
    shows_all = len(jobs) <= MAX_SHOWN and all(job.finished for job in jobs)
    if shows_all or sweep.stored_status == "RUNNING":
        if not shows_all:  # more are to come, and the highest scores must not be the ones shown
            finished["orderByKey"] = "attributes.start_time"
        link = _saved(store, sweep, "sweep", finished)
        part = "" if len(jobs) <= MAX_SHOWN else f" (the latest {MAX_SHOWN})"
        return {f"Jobs{part}": link, f"Charts{part}": f"{link}&compareRunsMode=CHART"}

    ids = ", ".join(f"'{job.id}'" for job in shown)
    link = _saved(store, sweep, "sweep", view | {"searchFilter": f"attributes.run_id IN ({ids})"})
    if len(jobs) <= MAX_SHOWN:
        return {"Jobs": link, "Charts": f"{link}&compareRunsMode=CHART"}
    part = f"({len(shown)} of {len(jobs):,}, evenly from each config)"
    return {
        f"Jobs {part}": link,
        "Charts of those": f"{link}&compareRunsMode=CHART",
        f"All finished jobs ({MAX_SHOWN} at a time)": _saved(
            store, sweep, "all", finished | {"orderByKey": "attributes.start_time"}
        ),
    }


def _saved(store: Store, sweep: StoredRun, kind: str, view: dict[str, Any]) -> str:
    """Stores a view in the sweep's experiment, and returns the link that opens it."""
    key = f"{kind}-{sweep.id[:8]}"
    tag, text = f"mlflow.sharedViewState.{key}", json.dumps(view)
    store.backend.tag_experiment(sweep.experiment_id, tag, text)
    return f"#/experiments/{sweep.experiment_id}/runs?{NOT_TRACES}&viewStateShareKey={key}"


def _view(jobs: Sequence[StoredRun], keys: Sequence[str], metric: str) -> dict[str, Any]:
    """Returns a view with a column for each of `keys`, the scores, and two charts."""
    # A column has no room to say that some of its scores are of the training rows.
    names = [] if any(VALIDATED_ON in job.tags for job in jobs) else [f"val/{metric}"]
    has_test = not any(job.tested_on_training for job in jobs)
    names.append(f"test/{metric}" if has_test else "train/accuracy")
    scores = [name for name in names if any(name in job.metrics for job in jobs)]
    shown = {"deleted": False, "isGenerated": False}
    chart = {"metricSectionId": "sweep", **shown}
    curve: dict[str, Any] = {
        "type": "LINE",
        "xAxisKey": "step",
        "scaleType": "linear",
        "xAxisScaleType": "log",  # one job may see 200 examples, and the next 120,000
        "lineSmoothness": 0,
        "range": {},
        "yAxisKey": "metric",
        "runsCountToCompare": MAX_SHOWN,
    }
    # The chart leaves out every run that lacks one of its params.
    shared = [key for key in keys if all(key in job.params for job in jobs)]
    return {
        "selectedColumns": [
            *(f"params.`{key}`" for key in keys),
            *(f"metrics.`{name}`" for name in scores),
        ],
        "orderByKey": f"metrics.`{(scores or ['train/accuracy'])[0]}`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # without it, the sections are sorted by name
        "compareRunSections": [
            {"uuid": "sweep", "name": "Sweep", "display": True, "isReordered": True, **shown}
            | {"columns": 2}
        ],
        "compareRunCharts": [
            {
                "uuid": "axes",
                "type": "PARALLEL",
                "selectedParams": shared,
                "selectedMetrics": scores,
                **chart,
            },
            {"uuid": "curve", "metricKey": "train/accuracy", **curve, **chart},
        ],
    }
