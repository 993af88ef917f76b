"""Computes a stored run's result again, in memory, from its stored config. Nothing is stored."""

from contextlib import suppress
from typing import NamedTuple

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

NO_REPORT = {"plots": False, "model": False, "replay": False, "separability": False}
OTHER_DATA, OTHER_WEIGHTS = "was made from other data", "ended with other weights"


class Recomputed(NamedTuple):
    config: Config  # the stored config, with its data where that is now, and the `report` that ran
    result: Result


def recompute(store: Store, run: StoredRun, memo: Memo | None = None, **report: bool) -> Recomputed:
    """Returns what a finished run computed. Raises BadInput if its data or model is now another.

    Nothing is drawn or proved, unless `report` asks for it, as in `separability=True`.
    """
    check_has_result(run)
    config, memo = loading.config(store, run), memo or Memo()
    if stages.split(config, memo).sha256 != run.tags.get("data_sha256"):
        raise changed(run, OTHER_DATA)
    found = from_config(config, memo, **report)
    if not _is_stored_model(store, run, found):
        raise changed(run, OTHER_WEIGHTS)
    return found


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


def from_config(config: Config, memo: Memo, **report: bool) -> Recomputed:
    """Runs the stages with only those parts of `report` that are asked for, and checks nothing."""
    lean = config.report.model_copy(update=NO_REPORT | report)
    config = config.model_copy(update={"report": lean})
    # Bad input is raised here. No figure is drawn, so a plugin that only draws need not be given.
    no_figures = lean.model_copy(update={"figures": ()})
    stages.load(config.model_copy(update={"report": no_figures}), memo)
    result = stages.run(config, memo)
    interrupts.check()
    return Recomputed(config, result)


def _is_stored_model(store: Store, run: StoredRun, found: Recomputed) -> bool:
    """Only our own learners promise the same bits, so the others are judged on predictions."""
    if found.result.model.sha256 == run.tags.get("weights_sha256"):
        return True
    if not found.config.is_exact:
        with suppress(ValueError, KeyError):
            stored = StoredPredictions.from_bytes(store.read(run, PREDICTIONS)).parts
            computed = found.result.evaluation.predictions.items()
            return all(np.array_equal(stored[p].predicted, now.predicted) for p, now in computed)
    return False
