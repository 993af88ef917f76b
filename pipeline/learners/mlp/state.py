"""The layers of the multilayer perceptron while it trains."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from pipeline.datasets.data import MAX_VALUES, Examples, blocks, random_stream
from pipeline.learners import nonlinear
from pipeline.learners.compiling import WORK_PER_CALL, read_only
from pipeline.learners.mlp.learner import Mlp
from pipeline.model import Array
from pipeline.model.maths import squares
from pipeline.model.network import Network
from pipeline.model.predictor import Predictor, decide
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, Failure

# Other numbers here would change the weights of stored runs.
#
# All inputs are multiplied by one gain, so that a learning rate suits data of any scale. A typical
# row then has inputs of the size INPUT, or smaller ones if it would be longer than LENGTH.
INPUT, LENGTH = 2.0, 8.0
SPREAD = 3.0  # widens the first layer's initial biases, so that its planes start all over the data
LONG = 4.0  # a row whose square is above this many typical ones takes a shorter step
SURE = 0.97  # an example whose class gets this probability makes no update

DIVERGED = 100  # sound weights stay below about 10, whatever the scale of the data
HIGH_RATE = 0.05  # up to this, units that die are bad luck in a narrow layer


class CompiledNetwork(Network):
    """The same scores, to the last bit, many times faster."""

    def outputs(self, x: Array) -> Array:
        z, step = np.empty((len(x), self.layers[-1].shape[1]), np.float32), self.rows_per_call
        network = self.copy()  # unpickled layers may be read-only, which the compiled code refuses
        for start in range(0, len(x), step):
            rows = x[start : start + step]
            no_labels, no_rates = np.empty(0, np.int32), np.empty(0)
            z[start : start + step], _ = network.run(
                rows, np.arange(len(rows)), no_labels, no_rates
            )
        return z

    def copy(self) -> Self:
        return replace(self, layers=tuple(map(_aligned, self.layers)))

    @property
    def rows_per_call(self) -> int:
        return max(1, 8 * WORK_PER_CALL // sum(w.size + 2**12 for w in self.layers))

    def run(self, x: Array, order: Array, y: Array, rates: Array) -> tuple[Array, int]:
        """The outputs for `x[order]`. With `rates` it learns in place, and counts the updates."""
        widths = [x.shape[1], *(w.shape[1] for w in self.layers)]
        values, blames = (tuple(_aligned(np.zeros(n)) for n in widths) for _ in range(2))
        at, counts = np.empty((len(widths), max(widths)), np.uint32), np.empty(len(widths), np.intp)
        room = (values, blames, at, counts, np.empty(widths[-1]))
        z = np.empty((len(order), widths[-1]), np.float32)
        updates = nonlinear.run_network(
            self.layers, self.is_tanh, self.gain, read_only(x), order, y, rates, SURE, z, room
        )
        return z, updates


class NetworkState:
    def __init__(self, rule: Mlp, examples: Examples, n_classes: int, seed: int) -> None:
        shapes = list(pairwise([examples.x.shape[1], *rule.widths, n_classes]))
        if (size := sum(inputs * units for inputs, units in shapes)) > MAX_VALUES:
            raise BadInput(
                f"train.hidden would make {size:,} weights, more than the limit of "
                f"{MAX_VALUES:,}. Choose narrower layers."
            )
        self.examples, self.rate = examples, rule.learning_rate
        self.planned = rule.planned(examples.y)  # or 0, for a rate that does not fall
        self.seen = self.updates = 0
        self.typical = float(self.squares.mean()) or 1.0
        stream = random_stream(seed, "init")
        layers = tuple(_aligned(initial(stream, *shape)) for shape in shapes)
        layers[0][-1] *= SPREAD
        length = min(INPUT * math.sqrt(examples.x.shape[1]), LENGTH)
        gain = length / math.sqrt(self.typical)
        self.network = CompiledNetwork(layers, rule.activation == "tanh", gain, examples.bias)
        self.rows_per_call = self.network.rows_per_call

    @property
    def examples(self) -> Examples:
        return self._examples

    @examples.setter
    def examples(self, examples: Examples) -> None:
        self._examples = examples
        self.squares = np.concatenate([np.empty(0), *map(squares, blocks(examples.x))])
        if not np.isfinite(self.squares).all():
            raise Failure("The data has values too large to compute with. Scale it.")

    def show(self, rows: Array) -> None:
        """The rate falls in a straight line, to reach 0 after the last example."""
        rates = self.rate / np.maximum(1, self.squares[rows] / (LONG * self.typical))
        if self.planned:
            rates *= 1 - (self.seen + np.arange(len(rows))) / self.planned
        self.updates += self.network.run(self.examples.x, rows, self.examples.y, rates)[1]
        self.seen += len(rows)

    def last(self) -> CompiledNetwork:
        limit = DIVERGED + self.seen / 10_000  # on noisy data even sound weights creep up
        if not all(np.abs(w).max() < limit for w in self.network.layers):
            raise Failure(f"The weights diverged. {_lower(self.rate)}")
        return self.network.copy()


def check_alive(rule: Mlp, network: Predictor, examples: Examples) -> None:
    """Too high a rate can ruin a network whose weights stay small: ReLUs stop firing for good."""
    assert isinstance(network, CompiledNetwork)
    classes = [np.flatnonzero(examples.y == k) for k in np.unique(examples.y)]
    rows = np.concatenate([own[:: len(own) // 200 + 1] for own in classes])
    x, y = examples.x[rows], examples.y[rows]
    weight = 1 / np.bincount(y)[y] / len(classes)  # each class counts the same
    is_wrong, is_unseen = decide(network.scores(x)) != y, np.zeros(len(y), bool)
    if not network.is_tanh:
        for depth in range(1, len(network.layers)):
            sums = replace(network, layers=network.layers[:depth]).outputs(x)
            is_unseen |= (sums <= 0).all(axis=1)

    unseen, is_high = weight[is_unseen].sum(), rule.learning_rate > HIGH_RATE
    is_guessing = weight[~is_wrong].sum() < 1 / len(classes) + 0.02
    died = f"Hidden units died: for {is_unseen.mean():.0%} of the rows, a whole layer stays at 0."
    if is_high and is_guessing and unseen > 0.9:
        raise Failure(f"{died} {_lower(rule.learning_rate)}")
    if weight[is_unseen & is_wrong].sum() > 0.05:
        progress.tell(f"{died} {_lower(rule.learning_rate) if is_high else 'Widen train.hidden.'}")
    elif is_guessing:
        more = "Try more train.epochs, a wider train.hidden or another train.learning_rate."
        advice = _lower(rule.learning_rate) if is_high else more
        progress.tell(f"The network tells the classes apart no better than a guess. {advice}")


def _lower(rate: float) -> str:
    return f"Lower train.learning_rate from {rate:g}: try {min(rate / 10, 0.01):g}."


def initial(stream: np.random.RandomState, inputs: int, units: int) -> Array:
    """Uniform weights and biases, within Glorot and Bengio's bound."""
    return (2 * stream.random_sample((inputs + 1, units)) - 1) * math.sqrt(6 / (inputs + units))


def _aligned(numbers: Array) -> Array:
    """A float32 copy that starts on a cache line. It is faster to read."""
    block = np.empty(numbers.size + 16, np.float32)
    start = -(block.ctypes.data // 4) % 16
    copy = block[start : start + numbers.size].reshape(numbers.shape)
    copy[:] = numbers
    return copy
