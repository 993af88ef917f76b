"""Exact arithmetic for an exercise: a small table of short decimals, with given starting weights.

By hand, 0.3 − 3 × 0.1 is 0, and a score of 0 predicts +1. In floating point it is slightly below 0,
so the computer would make other updates than the student. Floating point is exact on whole numbers,
however. So all inputs and weights are multiplied by a common denominator, which changes the sign
of no score, and the compiled rule is applied to those whole numbers.

Only `train.init=[…]` trains in this way, because the weights of other stored runs may not change.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from pipeline.datasets.data import Examples
from pipeline.learners.linear.fast import CompiledLinear, LinearState
from pipeline.model import Array
from pipeline.model.sparse import is_sparse

# Other limits would change the weights of stored runs.
MAX_VALUES = 10_000  # in the table
MAX_DENOMINATOR = 100_000  # a score is multiplied by its square, and is exact up to 2**53


def as_typed(number: float) -> Fraction:
    """Returns the decimal that a float was read from, such as 1/10 for 0.1."""
    return Fraction(repr(float(number)))


def common_denominator(examples: Examples, weights: Sequence[float], rate: float) -> int | None:
    """Returns the least factor that makes the inputs, and the weights over the rate, whole.

    Returns None if the table is large, or if its numbers have many digits.
    """
    if is_sparse(examples.x) or examples.x.size > MAX_VALUES or not np.isfinite(examples.x).all():
        return None
    unit = as_typed(examples.bias)
    factor = math.lcm(*((as_typed(w) * unit / as_typed(rate)).denominator for w in weights))
    for value in (examples.bias, *np.unique(examples.x)):
        factor = math.lcm(factor, as_typed(value).denominator)
        if factor > MAX_DENOMINATOR:
            return None
    return factor


class ExactState:
    """A `LinearState` of one perceptron that learns from the examples times a `factor`."""

    perceptrons = 1

    def __init__(
        self,
        examples: Examples,
        weights: Sequence[float],
        rate: float,
        margin: float,
        averaging: bool,
        factor: int,
    ) -> None:
        self._examples, self.factor = examples, factor
        self.rate = float(as_typed(rate) / factor)
        self.whole = LinearState(self._scaled(examples), np.array([weights]), rate, 0, averaging)
        self.whole.w[:] = np.rint(self.whole.w)  # dividing by the rate may have left an error
        self.whole.margin = float(_without_error(margin * self.whole.examples.bias**2 / rate))
        self.rows_per_call = self.whole.rows_per_call
        self.seen = self.updates = 0

    @property
    def examples(self) -> Examples:
        return self._examples

    @examples.setter
    def examples(self, examples: Examples) -> None:
        self._examples, self.whole.examples = examples, self._scaled(examples)

    def learn(self, rows: Array) -> None:
        self.whole.learn(rows)
        self.seen, self.updates = self.whole.seen, self.whole.updates

    def learn_class(self, k: int, rows: Array) -> None:
        self.learn(rows)

    def last(self) -> CompiledLinear:
        """The model scores the decimals themselves, so rounding could put a score of 0 below 0.

        If it does so for a training row, the bias is raised by that rounding error.
        """
        whole = self.whole.last()
        model = CompiledLinear(whole.direction, self.rate, self.examples.bias)
        on_boundary = self.examples.x[whole.scores(self.whole.examples.x)[:, 0] == 0]
        while (error := model.scores(on_boundary).min(initial=0)) < 0:
            bias = model.direction[0, -1]
            model.direction[0, -1] = max(bias - error / model.unit, np.nextafter(bias, np.inf))
        return model

    def average(self) -> CompiledLinear:
        return CompiledLinear(self.whole.average().direction, self.rate, self.examples.bias)

    def _scaled(self, examples: Examples) -> Examples:
        x = _without_error(examples.x.astype(np.float64) * self.factor)
        return replace(examples, x=x, bias=float(_without_error(examples.bias * self.factor)))


def _without_error(values: Array | float) -> Array:
    """Rounds those values that only a rounding error keeps from being whole numbers."""
    whole = np.rint(values)
    return np.where(np.isclose(values, whole, rtol=1e-15, atol=0), whole, values)
