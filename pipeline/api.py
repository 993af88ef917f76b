"""Tracked runs and stored models, from Python."""

import os
from dataclasses import dataclass
from pathlib import Path

from pipeline import compose, stages
from pipeline.experiments import run as job
from pipeline.model import Model
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.tracking import lookup, stored
from pipeline.tracking.store import open_store
from pipeline.validation import validate_tracking


@dataclass(frozen=True, eq=False)
class Run:
    id: str
    model: Model
    metrics: dict[str, float]  # the results, and the last point of each curve
    history: list[dict[str, float]]  # the curves, point by point; `step` is the examples seen


def run(*overrides: str) -> Run:
    """One tracked run, from the overrides that the command takes.

    >>> result = run("dataset=xor", "features.degree=2", "report.plots=false")
    >>> result.metrics["test/accuracy"], result.model.predict([[0, 1], [1, 1]]).tolist()
    (1.0, [1, 0])
    >>> load_model(result.id).sha256 == result.model.sha256
    True
    """
    if not all(isinstance(word, str) and word[:1] != "-" for word in overrides):
        raise BadInput(
            'Give each override as its own argument, as in run("dataset=xor", "seed=3").'
        )
    request = compose.Composer(compose.parse_flags(overrides)).request()
    if request.is_sweep:
        raise BadInput("pipeline.run makes one run. Call it in a loop, or sweep with the command.")
    [config] = request.configs
    memo = Memo()
    stages.load(config, memo)
    with open_store(request.tracking, create=True) as store:
        name = request.tracking.name or config.run_name
        record, result = job.run(store, job.Job(config, name, store.experiment_id()), memo)
    history = [{"step": point.step, **point.metrics} for point in result.training.curve]
    return Run(record.id, result.model, result.training.curve[-1].metrics | result.metrics, history)


def load_model(
    run: str | os.PathLike[str], uri: str | None = None, experiment: str | None = None
) -> Model:
    """The model of a run: by its id, the start of that, its name, `last`, or its `weights.npz`."""
    if str(run).endswith(".npz") and Path(run).is_file():
        return stored.model_from(Path(run).read_bytes(), str(run))
    with open_store(validate_tracking({"uri": uri, "experiment": experiment})) as store:
        return stored.model(store, lookup.find(store, str(run), for_model=True))
