"""Recomputes the steps of a stored run from its config, for `perceptron steps` and `run.steps()`.

A run stores none of its steps. So the data is loaded and the model is trained again, and both are
checked against the digests that the run did store.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline import stages
from pipeline.config import Config
from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.result import Result
from pipeline.experiments.reproduce import recompute
from pipeline.learners.linear.learner import Lesson, LinearEpochLearner
from pipeline.learners.steps import Recorder
from pipeline.learners.training import train
from pipeline.model import Array, Model
from pipeline.model.sparse import dense
from pipeline.reports.comparison import labels
from pipeline.reports.text import tuning_summary, weights
from pipeline.reports.text.steps_table import COLUMNS, StepsTable
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import progress
from pipeline.runtime.decimals import without_rounding_error, written
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, shortened

if TYPE_CHECKING:
    from pandas import DataFrame

LinearLearner = Lesson | LinearEpochLearner

MAX_LINES, MAX_VALUES = 100_000, 3_000_000  # in a table; the values are its lines × features
MAX_WORK_TO_CHECK = 10**9  # examples × features. A longer training is cut off at the `limit`


def frame(
    run: StoredRun, config: Config, result: Result, updates: bool, limit: int | None
) -> "DataFrame":
    """Returns the table of a run that has just ended. `attrs["notes"]` has the table's notes."""
    from pandas import DataFrame

    found = table(run, config, updates, limit, result)
    for note in found.warnings:
        progress.tell(note)
    lines = DataFrame(list(found.plain()), columns=COLUMNS)
    lines.attrs["notes"] = found.notes
    return lines


def check_applies(run: StoredRun) -> None:
    """Raises BadInput unless the run is finished, and trained a linear perceptron."""
    recompute.check_has_result(run)
    if not labels.is_linear(run.params):
        raise BadInput(
            f"Run {run.id[:8]} trained {labels.of_learner(run.params)}. The table of steps is for "
            "the perceptron's own rule: train=lesson, classic, averaged or pocket."
        )


def table(
    run: StoredRun, config: Config, updates: bool, limit: int | None, result: Result | None = None
) -> StepsTable:
    """Returns a line for each example seen or, with `updates`, for each that made an update.

    `config` is the run's stored config. `limit` keeps only the first lines. A caller that still
    has the run's `result` passes it, and the data is then not loaded again.
    """
    check_applies(run)
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
        raise BadInput("The limit should be a whole number from 1 on. Leave it out for all steps.")
    memo = Memo()
    data = result.data if result else stages.split(config, memo)
    if len(data.classes) > 2:
        raise BadInput(
            f"Run {run.id[:8]} has {len(data.classes):,} classes, and the table of steps is for "
            "two. Train on two of them, with dataset.pair (for digits, with dataset=mnist_pair)."
        )
    seen, made = (int(run.metrics[f"train/{name}"]) for name in ("examples_seen", "updates"))
    total, width = made if updates else seen, int(run.metrics["data/features"])
    count, room = min(total, limit or total), max(1, min(MAX_LINES, MAX_VALUES // width))
    if count > room:
        fewer = f", or only the {made:,} updates with --updates" if made <= room else ""
        raise BadInput(
            f"That table would have {count:,} lines of {counted(width, 'feature')}, and at most "
            f"{room:,} fit. Ask for the first few with --limit {min(20, room)}{fewer}."
        )
    if data.sha256 != run.tags.get("data_sha256"):
        raise recompute.changed(run, recompute.OTHER_DATA)

    examples = result.examples if result else stages.augment(data, config, memo)
    learner = config.train.with_values(tuning_summary.chosen_values(run)).for_data(data.has_text)
    assert isinstance(learner, LinearLearner)
    # Rounding may also have prevented an update, so a small training is recorded in full.
    only_updates = updates and seen > room // 10
    to_record = seen if updates and not only_updates else count
    recorder = Recorder(learner, examples.train, 2, config.seed, to_record, only_updates)
    if count == total or seen * width <= MAX_WORK_TO_CHECK:
        kept = train(recorder.checkpoints).last.predictor
        model = Model(data.encoding, data.classes, kept, examples.transforms)
        if model.sha256 != run.tags.get("weights_sha256"):
            raise recompute.changed(run, recompute.OTHER_WEIGHTS)
        ending = _ending(run, learner, model.weights[0])
    else:
        recorder.train_until_full()
        ending = "The rest was not computed, so the stored weights were not checked."
    if count < total:
        ending = f"These are the first {count:,} of {total:,} lines. {ending}"
    elif count and getattr(learner, "keep", "last") == "last":
        ending += " The last line has the stored model's weights."

    x, t, z, w = _numbers(recorder, examples.train, learner.learning_rate)
    step, position, index, is_update = (
        np.array([getattr(step, name) for step in recorder.steps], kind)
        for name, kind in (("seen", int), ("position", int), ("index", int), ("is_update", bool))
    )
    shown = np.flatnonzero(is_update | (not updates))[:count]
    by_hand = ((z >= 0) != (t > 0)) | (t * z < learner.margin)
    warnings = [
        *weights.scaling_notes(data.encoding, examples.transforms),
        *_rounding_notes(step[by_hand != is_update], learner, width),
    ]
    columns = {"step": step, "position": position, "row": data.train.rows[index] + 1}
    columns |= {"x": x, "t": t, "z": z, "update": is_update, "w": w[1:]}
    return StepsTable(
        counter="iteration" if isinstance(learner, Lesson) else "pass",
        names=weights.feature_names(data.encoding, examples.transforms, width),
        start=w[0],
        **{name: column[shown] for name, column in columns.items()},
        notes=[*_rule(data, learner), *warnings, ending],
        warnings=warnings,
    )


def _numbers(recorder: Recorder, examples: Examples, rate: float) -> tuple[Array, ...]:
    """Returns x, t and z of each step, and w before the first and after each, in real units."""
    steps, width = recorder.steps, examples.x.shape[1]
    x = np.ones((len(steps), width + 1))
    for line, step in zip(x, steps, strict=True):
        line[:width] = dense(step.x)
    x[:, :width] /= examples.bias
    t = np.array([1 - 2 * examples.y[step.index] for step in steps], int)
    planes: list[Any] = [recorder.first, *(step.predictor for step in steps)]
    w = np.vstack([plane.class_weights() for plane in planes])

    sizes = np.maximum(np.abs(w).max(axis=0), rate * np.abs(x).max(axis=0, initial=0))
    sizes[-1] = sizes.max()
    w = without_rounding_error(w, sizes)
    z = without_rounding_error(np.einsum("ij,ij->i", w[:-1], x), np.abs(x) @ sizes)
    return without_rounding_error(x[:, :width], np.abs(x[:, :width])), t, z, w


def _rule(data: Dataset, learner: LinearLearner) -> Iterator[str]:
    positive, negative = map(shortened, data.classes)
    yield f"t is +1 for the class {positive}, and -1 for {negative}."
    yield "z = w·x + bias, with the weights before the step. z ≥ 0 predicts +1."
    cause = (
        f"A mistake, or t·z < {written(float(learner.margin))}," if learner.margin else "A mistake"
    )
    rate = "" if learner.learning_rate == 1 else f"{written(learner.learning_rate)}·"
    yield f"{cause} adds {rate}t·x to w, and {rate}t to the bias."
    if getattr(learner, "jitter", 0):
        yield "With train.jitter, most x are shifted copies of their row's image."


def _rounding_notes(steps: Array, learner: LinearLearner, width: int) -> Iterator[str]:
    """Says if rounding made the run decide any of these `steps` otherwise than a student would."""
    if not len(steps):
        return
    note = (
        f"By hand, step {steps[0]:,} goes the other way. Its z lies exactly on the threshold, and "
        "the run missed that by a rounding error, as floating point can't hold 0.1 exactly."
    )
    if learner.init == "zeros":
        zeros = ",".join("0" * (width + 1)) if width < 10 else "0,0,…"
        note += f' With "train.init=[{zeros}]", a small table of short decimals is trained exactly.'
    yield note


def _ending(run: StoredRun, learner: LinearLearner, stored: Array) -> str:
    """Says how the training ended, and what the model is if it is not the last weights."""
    text = f"Run {run.id[:8]} made {counted(run.metrics['train/updates'], 'update')}"
    text += ", and none in its last pass." if run.tags.get("stop_reason") == "converged" else "."
    kept = {
        "average": "the mean of the weights after every step",
        "best": "the pocket, which has the best weights at the end of any pass",
    }.get(getattr(learner, "keep", "last"))
    if not kept:
        return text
    values = ", ".join(map(written, without_rounding_error(stored[:10], np.abs(stored).max())))
    return f"{text} Its stored model is {kept}" + (f": ({values})." if len(stored) < 10 else ".")
