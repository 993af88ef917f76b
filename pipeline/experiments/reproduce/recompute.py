"""Computes a stored run's result again, in memory, from its stored config. Nothing is stored."""

from contextlib import suppress

import numpy as np

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.evaluation.result import Result
from pipeline.runs.run_files import PREDICTIONS
from pipeline.runs.stored_run import PLUGIN, StoredRun
from pipeline.runtime import interrupts, plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.store import loading
from pipeline.store.store import Store

OTHER_DATA, OTHER_WEIGHTS = "was made from other data", "ended with other weights"


def recompute(store: Store, run: StoredRun, separability: bool = False) -> Result:
    """Returns what a finished run computed. Raises BadInput if its data or model has changed."""
    check_has_result(run)
    config, memo = without_reports(loading.config(store, run), separability), Memo()
    if stages.split(config, memo).sha256 != run.tags.get("data_sha256"):
        raise changed(run, OTHER_DATA)
    result = from_config(config, memo)
    if not _is_stored_model(store, run, config, result):
        raise changed(run, OTHER_WEIGHTS)
    return result


def check_has_result(run: StoredRun) -> None:
    if run.is_sweep:
        raise BadInput(f"{run.id[:8]} is a sweep. `perceptron runs --jobs` lists its jobs' ids.")
    if not run.finished:
        raise BadInput(f"Run {run.id[:8]} is {run.status}, so it has no result. Choose another.")


def changed(run: StoredRun, what: str) -> BadInput:
    """Returns the error for a run that its config no longer gives."""
    way_out = f"`perceptron rerun {run.id[:8]}` says what has changed."
    plugin = plugins.current()
    if plugin and run.tags.get(PLUGIN, plugin.sha256) != plugin.sha256:
        way_out = f"{plugin.path} has changed since. The run stored the old one as plugin.py."
    return BadInput(f"Run {run.id[:8]} {what} than its config gives now. {way_out}")


def without_reports(config: Config, separability: bool) -> Config:
    """Returns the config with no plots, MLflow model or replay, and with the proof if asked for."""
    keys = {"plots": False, "model": False, "replay": False, "separability": separability}
    return config.model_copy(update={"report": config.report.model_copy(update=keys)})


def from_config(config: Config, memo: Memo) -> Result:
    """Runs the stages, and compares nothing."""
    # Bad input is raised here. No figure is drawn, so a plugin that only draws need not be given.
    no_figures = config.report.model_copy(update={"figures": ()})
    stages.load(config.model_copy(update={"report": no_figures}), memo)
    result = stages.run(config, memo)
    interrupts.check()
    return result


def _is_stored_model(store: Store, run: StoredRun, config: Config, result: Result) -> bool:
    """Only built-in learners give bit-identical weights, so others are judged on predictions."""
    if result.model.sha256 == run.tags.get("weights_sha256"):
        return True
    if not config.is_exact:
        with suppress(ValueError, KeyError):
            stored = StoredPredictions.from_bytes(store.read(run, PREDICTIONS)).parts
            computed = result.evaluation.predictions.items()
            return all(np.array_equal(stored[p].predicted, now.predicted) for p, now in computed)
    return False
