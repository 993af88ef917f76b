"""Links to pages of the MLflow UI. Each link is the part of an address from its `#` on.

A link to a sweep's jobs names a saved view, which is JSON in a tag of the experiment. MLflow does
not document its format, so a test in a real browser guards it.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.runs.stored_run import PARENT, StoredRun
from pipeline.store.store import Store

NOT_TRACES = "workflowType=machine_learning"  # without it, a new browser shows LLM traces
FIRST_PAGE = f"#/experiments?{NOT_TRACES}"
CHARTS = "&compareRunsMode=CHART"
MAX_SHOWN = 100  # a view loads no more runs until it is asked to, and its charts show only those

# This order favours no score. Ordered by their start, MLflow would fold the jobs under their sweep.
LATEST_FIRST = {"orderByKey": "attributes.end_time"}


def of_run(experiment_id: str, run_id: str, tab: str = "") -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}{tab}?{NOT_TRACES}"


def of_jobs(
    store: Store,
    sweep: StoredRun,
    jobs: Sequence[StoredRun],
    params: Sequence[Mapping[str, str]],
    keys: Sequence[str],
    scores: Sequence[str],
) -> dict[str, str]:
    """Saves the views of a sweep's jobs, and returns their links by what each shows.

    `jobs` has one run for each job. If they are too many, the first of them are shown. `params`
    are those of every job, started or not, and `keys` and `scores` get a column each.
    """
    in_sweep, shown = f"tags.{PARENT} = '{sweep.id}'", jobs[:MAX_SHOWN]
    view = _view(params, keys, scores)
    # A job that was resumed has several runs, of which at most one has finished.
    finished = view | {"searchFilter": f"{in_sweep} and attributes.status = 'FINISHED'"}
    if sweep.status == "RUNNING":  # more jobs are to come, so the view can't list their ids
        alive = f"{in_sweep} and attributes.status != 'KILLED' and attributes.status != 'FAILED'"
        link = _saved(store, sweep, "sweep", view | LATEST_FIRST | {"searchFilter": alive})
        part = "" if len(params) <= MAX_SHOWN else f" (the latest {MAX_SHOWN})"
        return {f"Jobs{part}": link, f"Charts{part}": link + CHARTS}
    if len(jobs) <= MAX_SHOWN and all(job.finished for job in jobs):
        link = _saved(store, sweep, "sweep", finished)
        return {"Jobs": link, "Charts": link + CHARTS}

    ids = ", ".join(f"'{job.id}'" for job in shown)
    link = _saved(store, sweep, "sweep", view | {"searchFilter": f"attributes.run_id IN ({ids})"})
    if len(jobs) <= MAX_SHOWN:
        return {"Jobs": link, "Charts": link + CHARTS}
    part = f"({len(shown)} of {len(jobs):,}, evenly from each config)"
    return {
        f"Jobs {part}": link,
        "Charts of those": link + CHARTS,
        f"All finished jobs ({MAX_SHOWN} at a time)": _saved(
            store, sweep, "all", finished | LATEST_FIRST
        ),
    }


def _saved(store: Store, sweep: StoredRun, kind: str, view: dict[str, Any]) -> str:
    """Stores a view in the sweep's experiment, and returns the link that opens it."""
    key = f"{kind}-{sweep.id[:8]}"
    tag, text = f"mlflow.sharedViewState.{key}", json.dumps(view)
    store.backend.tag_experiment(sweep.experiment_id, tag, text)
    return f"#/experiments/{sweep.experiment_id}/runs?{NOT_TRACES}&viewStateShareKey={key}"


def _view(
    params: Sequence[Mapping[str, str]], keys: Sequence[str], scores: Sequence[str]
) -> dict[str, Any]:
    """Returns a view with a column for each of `keys`, the scores, and two charts."""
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
    shared = [key for key in keys if all(key in one for one in params)]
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
