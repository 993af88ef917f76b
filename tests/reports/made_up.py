"""Sweeps that were never run: their records and predictions, from a model of what is luck."""

import itertools

import numpy as np

from pipeline.evaluation import scoring
from pipeline.evaluation.metrics import METRICS
from pipeline.evaluation.predictions import Predictions, StoredPredictions
from pipeline.reports.comparison.comparison import SweepJobs, tabulate
from pipeline.runs.stored_run import AUTO_METRIC, ROWS, StoredRun

ids = itertools.count()
COMMON = {"dataset.name": "synthetic", "dataset.seed": "1", "train.name": "lesson", "seed": "0"}


def job(params, metrics, status="FINISHED", **tags):
    name = f"{next(ids):032}"
    metrics = {"train/examples_seen": 200, "data/train_rows": 800} | metrics
    tags = {"data_sha256": "same", "weights_sha256": name, AUTO_METRIC: "accuracy"} | tags
    return StoredRun(name, "", "1", status, params=COMMON | params, metrics=metrics, tags=tags)


def table(jobs, stored=None, metric=None, deleted=()):
    kept = {place: run for place, run in enumerate(jobs) if place not in deleted}
    sweep = SweepJobs(job({}, {}), [run.params for run in jobs], kept, set(deleted))
    return tabulate([sweep], [], stored or {}, metric)


def predictions(true, z, folds=1, group=None):
    from pipeline.datasets.data import Part

    part = Part(z[:, None], true, np.arange(len(true)), group)
    pieces = (part.take(slice(fold, None, folds)) for fold in range(folds))
    return Predictions.joined([Predictions.of(p, p.x, n) for n, p in enumerate(pieces)])


def simulated(
    random,
    leads,
    seeds=1,
    folds=1,
    rows=200,
    luck=0.3,
    metric="accuracy",
    positives=0.5,
    group=1,
    init="zeros",
):
    """A run gets a row right if its skill, the row's ease and chance add up to more than 0.

    `leads` is added to each config's skill, and `luck` is how much the seed moves it: anew in each
    fold or, if `init` is `random`, alike in all. With no luck, all seeds give the same predictions.
    Rows of a `group` share their ease and chance.
    """
    cases = rows // group
    true = (np.arange(cases) >= positives * cases).astype(int).repeat(group)
    ease, jobs, stored = random.normal(size=cases), [], {}
    for config, lead in enumerate(leads):
        own = ease + random.normal(size=cases)
        for seed in range(seeds):
            skill = np.resize(random.normal(size=1 if init == "random" else folds), cases)
            chance = luck * (skill + random.normal(size=cases))
            z = (1 + lead + own + chance).repeat(group) * (1 - 2 * true)
            found = predictions(true, z, folds, np.arange(rows) // group)
            own_metrics = [] if metric in METRICS else [metric]
            measured = scoring.measure({"val": found}, own_metrics, ("a", "b"))
            scores = {f"val/{name}": value for name, value in found.metrics(2).items()}
            scores |= scoring.results(measured)
            params = {"train.margin": str(config), "seed": str(seed), "report.metric": metric}
            params |= {"dataset.folds": str(folds if folds > 1 else 0), "train.init": init}
            jobs.append(job(params, scores, **{ROWS: "same"}))
            stored[jobs[-1].id] = StoredPredictions(("a", "b"), {"val": found}, measured)
    return jobs, stored
