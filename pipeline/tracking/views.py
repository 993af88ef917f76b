"""Links into the MLflow UI that open where the user wants to be.

A sweep's link names a saved view, which is JSON in a tag of the experiment. MLflow does not
document its format, so a test in a real browser guards it.
"""

import json
from typing import Any

from pipeline.reports import labels
from pipeline.tracking import lookup
from pipeline.tracking.records import PARENT, Record
from pipeline.tracking.store import Store

NOT_TRACES = "workflowType=machine_learning"  # or a new browser lands on a page about LLMs


def pages(store: Store, run: Record | None) -> dict[str, str]:
    """Paths on the server, by what they show. The first is the one to open."""
    if not run:
        return {"Runs": f"/#/experiments?{NOT_TRACES}"}
    runs = f"/#/experiments/{run.experiment_id}/runs"
    if not run.is_sweep:
        return {"Run": f"{runs}/{run.id}?{NOT_TRACES}"}
    key = f"sweep-{run.id[:8]}"
    view = json.dumps(_view(run, list(lookup.jobs(store, run).values())))
    store.client.set_experiment_tag(run.experiment_id, f"mlflow.sharedViewState.{key}", view)
    table = f"{runs}?{NOT_TRACES}&viewStateShareKey={key}"
    return {"Jobs": table, "Charts": f"{table}&compareRunsMode=CHART"}


def _view(sweep: Record, jobs: list[Record]) -> dict[str, Any]:
    keys = labels.varying([job.params for job in jobs]) or ["seed"]
    scores = [
        name
        for name in ("val/accuracy", "test/accuracy")
        if any(name in job.metrics for job in jobs)
    ]
    shown = {"deleted": False, "isGenerated": False}
    chart = {"metricSectionId": "sweep", **shown}
    curve: dict[str, Any] = {
        "type": "LINE",
        "xAxisKey": "step",
        "scaleType": "linear",
        "xAxisScaleType": "linear",
    }
    curve |= {"lineSmoothness": 0, "range": {}, "yAxisKey": "metric", "runsCountToCompare": 100}
    # The chart leaves out every run that lacks one of its params.
    shared = [key for key in keys if all(key in job.params for job in jobs)]
    return {
        "searchFilter": f"tags.{PARENT} = '{sweep.id}'",
        "selectedColumns": [
            *(f"params.`{key}`" for key in keys),
            *(f"metrics.`{name}`" for name in scores),
        ],
        "orderByKey": f"metrics.`{(scores or ['test/accuracy'])[0]}`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # or the sections are sorted by name, and ours is not first
        "compareRunSections": [
            {"uuid": "sweep", "name": "Sweep", "display": True, "isReordered": True, **shown}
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
