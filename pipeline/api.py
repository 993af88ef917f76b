"""Tracked runs, sweeps and stored models, from Python. Threads may call these at once."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline.config import Config, Tracking
from pipeline.experiments import comparing, predicting, single
from pipeline.experiments.finished_run import Run
from pipeline.experiments.sweep import sweeps
from pipeline.hydra_app import compose
from pipeline.model import Model
from pipeline.reports.comparison import labels
from pipeline.runs.stored_run import ERROR, StoredRun
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted
from pipeline.store import loading
from pipeline.store.store import open_store
from pipeline.validation import validate_tracking

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Sweep:
    id: str
    jobs: "DataFrame"  # a row for each job: `run`, `status`, `error`, `tested_on`, params, results
    table: "DataFrame"  # what `perceptron compare` shows
    notes: list[str]  # what `perceptron compare` says under the table


def run(*overrides: str, plugin: str | None = None) -> Run:
    """Makes one tracked run, from the overrides that the command takes.

    >>> result = run("dataset=xor", "features.degree=2", "report.plots=false")
    >>> result.metrics["test/accuracy"], result.model.predict([[0, 1], [1, 1]]).tolist()
    (1.0, [1, 0])
    >>> load_model(result.id).sha256 == result.model.sha256
    True
    """
    with _using_plugin(plugin):
        composer = _composer("run", overrides)
        if composer.is_sweep or any(override.is_sweep_override() for override in composer.typed):
            raise BadInput("pipeline.run makes one run. For several, call pipeline.sweep.")
        with progress.progress_bar():
            done = single.run_request(composer, composer.request())
    return Run(done.record, done.config, done.result)


def sweep(*overrides: str, plugin: str | None = None) -> Sweep:
    """Runs a grid or a search, from the overrides that `perceptron -m` takes.

    Jobs that fail raise nothing. They give a warning, and have their `error` in `jobs`.

    >>> found = sweep("dataset=xor", "features.degree=1,2", "report.plots=false")
    >>> found.jobs[["features.degree", "test/accuracy"]].values.tolist()
    [[1.0, 0.5], [2.0, 1.0]]
    >>> results(found.id).table.equals(found.table)
    True
    """
    with _using_plugin(plugin):
        composer = _composer("sweep", overrides, "-m")
        request = composer.request()
        with progress.progress_bar():
            report = sweeps.run_request(composer, request)
    if report.errors:
        progress.tell(f"{counted(len(report.errors), 'job')} failed. See the `error` of `jobs`.")
    return _results(report.sweep.id, request.tracking, report.errors)


def results(run: str | Run | Sweep, uri: str | None = None, experiment: str | None = None) -> Sweep:
    """Returns a stored sweep, named by its id, the start of that, its name, or `last`.

    A single run is returned as a sweep of one job.
    """
    return _results(_name_of(run), validate_tracking({"uri": uri, "experiment": experiment}), {})


def load_model(
    run: str | os.PathLike[str] | Run,
    uri: str | None = None,
    experiment: str | None = None,
    plugin: str | None = None,
) -> Model:
    """Returns a run's model. Name the run as for `results`, or give the path of `weights.npz`."""
    tracking = validate_tracking({"uri": uri, "experiment": experiment})
    with _using_plugin(plugin):
        return predicting.model_of(_name_of(run), tracking)[0]


def _name_of(run: object) -> str:
    return run.id if isinstance(run, Run | Sweep) else str(run)


def _using_plugin(path: str | None) -> AbstractContextManager[None]:
    secrets.forget()  # a call must not get the secrets that an earlier call was given
    return plugins.using(plugins.Plugin.read(os.fspath(path)) if path else None)


def _composer(name: str, overrides: Sequence[str], *flags: str) -> compose.Composer:
    if not all(isinstance(word, str) and word[:1] != "-" for word in overrides):
        raise BadInput(
            f'Give each override as its own argument, as in {name}("dataset=xor", "seed=3").'
        )
    return compose.Composer(compose.parse_flags([*flags, *overrides]))


def _results(word: str, tracking: Tracking, errors: Mapping[int, str]) -> Sweep:
    from pandas import DataFrame

    with open_store(tracking) as store:
        found = comparing.find(store, word)
        if found.is_sweep:
            configs = [planned.config for planned in loading.plan(store, found)]
        else:
            configs = [loading.config(store, found)]
        table = comparing.compare(store, [found])
    jobs = table.sweeps[0].jobs if found.is_sweep else {0: found}
    rows = [_job_row(config, jobs.get(n), errors.get(n)) for n, config in enumerate(configs)]
    if found.is_imported:
        for position, row in enumerate(rows):
            row[labels.IMPORT_COLUMN] = labels.of_import([jobs.get(position, found)])
    frame = DataFrame(rows).rename_axis("job")
    return Sweep(found.id, frame, DataFrame(table.plain()), table.notes())


def _job_row(config: Config, run: StoredRun | None, error: str | None) -> dict[str, Any]:
    """Returns a job's row. Its params come from the config, because the store has only text."""
    values = config.dotted()
    if not run:
        return {"run": None, "status": "MISSING", "error": error, "tested_on": None, **values}
    head = {"run": run.id, "status": run.status, "error": run.tags.get(ERROR)}
    head["tested_on"] = run.tested_on if run.finished else None
    planned = config.params()  # a run also stores what was chosen for it, such as the label
    chosen = {key: text for key, text in run.params.items() if planned.get(key) != text}
    scores = dict(sorted(run.metrics.items())) if run.finished else {}
    return head | values | chosen | scores | head  # a param of the user's may be named `status`
