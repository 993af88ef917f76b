"""The planes of the linear learners while they train: one, or one for each class."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from pipeline.datasets.data import Examples, normal, random_stream
from pipeline.learners.checkpoint import finite
from pipeline.learners.compiling import WORK_PER_CALL
from pipeline.learners.linear import fast
from pipeline.learners.linear.rule import Rule
from pipeline.model import Array
from pipeline.model.linear import Linear

PLANES_TOGETHER = 20  # that share a reading of the rows: for digits they stay in the first cache
MAX_TOGETHER = 2**22  # scores, or weights


class CompiledLinear(Linear):
    """The same scores, to the last bit, many times faster."""

    def scores(self, x: Array) -> Array:
        w, z = fast.aligned(self.direction), np.empty((len(x), len(self.direction)))
        if x.dtype not in (np.uint8, np.float32):
            x = x.astype(np.float64, copy=False)
        step = _rows_per_call(w)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            fast.score(w, np.ascontiguousarray(x[rows]), self.unit, z[rows])
        return z

    def batch(self, rows: int) -> int:
        planes = min(PLANES_TOGETHER, MAX_TOGETHER // max(rows, self.direction.shape[1]))
        return max(1, planes // len(self.direction))

    @classmethod
    def scores_of_each(cls, predictors: Sequence[Self], x: Array) -> list[Array]:
        planes = np.vstack([predictor.direction for predictor in predictors])
        z = cls(planes, 1.0, predictors[0].unit).scores(x)
        return [np.ascontiguousarray(part) for part in np.hsplit(z, len(predictors))]


class LinearState:
    def __init__(
        self, rule: Rule, examples: Examples, n_classes: int, seed: int, averaging: bool = False
    ) -> None:
        shape = (1 if n_classes == 2 else n_classes, examples.x.shape[1] + 1)
        start = np.zeros(shape)
        if rule.init == "random":
            with np.errstate(over="ignore"):
                start = normal(random_stream(seed, "init"), shape) * rule.init_scale
                start = start * examples.bias / rule.learning_rate
        self.examples, self.rate, self.width = examples, rule.learning_rate, shape[1]
        self.margin = rule.margin * examples.bias**2 / rule.learning_rate
        self.w = fast.aligned(start)
        self.lag = fast.aligned(np.zeros(shape)) if averaging else self.w[:0]
        self.rows_per_call = _rows_per_call(self.w)
        self.seen = self.updates = 0

    def show(self, rows: Array) -> None:
        """Show these examples, in this order, to every plane."""
        self._learn(self.w, 0, rows)
        self.seen += len(rows)

    def show_one(self, k: int, rows: Array) -> None:
        """Show them only to the plane of class `k`."""
        self._learn(self.w[k : k + 1], k, rows)

    def _learn(self, w: Array, first: int, rows: Array) -> None:
        x, y, bias = self.examples.x, self.examples.y, self.examples.bias
        self.updates += fast.learn(w, first, x, bias, y, rows, self.margin, self.lag, self.seen)

    def last(self) -> CompiledLinear:
        return self._predictor(self.w)

    def average(self) -> CompiledLinear:
        """The mean over all the examples seen. An update counts for each from its own on."""
        return self._predictor(self.w - finite(self.lag) / self.seen)

    def _predictor(self, w: Array) -> CompiledLinear:
        predictor = CompiledLinear(w[:, : self.width].copy(), self.rate, self.examples.bias)
        finite(predictor.class_weights())
        return predictor


def _rows_per_call(w: Array) -> int:
    return max(1, WORK_PER_CALL // max(w.size, 256))
