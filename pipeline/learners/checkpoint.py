"""What a learner gives back, and what it does between two stretches of work."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.datasets.data import Examples
from pipeline.model import Array
from pipeline.model.predictor import Predictor
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import Failure

Scorer = Callable[[Predictor, Examples], Array]


def plainly(predictor: Predictor, examples: Examples) -> Array:
    return predictor.scores(examples.x)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The state after some iterations or passes, with the predictor that would be kept."""

    position: int
    seen: int  # examples
    updates: int | None  # if the learner counts them
    predictor: Predictor
    stop_reason: str | None = None  # set on the last one
    scorer: Scorer = plainly  # for the curve, if the learner knows a cheaper way


def report(done: int, total: int) -> None:
    interrupts.check()  # Numba can swallow a Ctrl-C while it loads compiled code
    progress.report(progress.TRAINING, done, total)


def finite(numbers: Array) -> Array:
    if not np.isfinite(numbers).all():
        raise Failure(
            "The weights or their scores overflowed. Bring train.learning_rate nearer to 1, "
            "lower features.degree, or scale the data."
        )
    return numbers
