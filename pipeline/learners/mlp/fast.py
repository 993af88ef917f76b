"""The rule of `textbook.py`, compiled. `NetworkState` holds the layers that are being trained."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from pipeline.datasets.data import MAX_VALUES, Examples, blocks, random_stream
from pipeline.learners.compiling import (  # the subroutines' digest is a35c308e
    WORK_PER_CALL,
    aligned,
    compiled,
    exp_minus,
    find_nonzero,
    read_only,
    row_times_matrix,
    subroutine,
)
from pipeline.model import Array
from pipeline.model.maths import squares
from pipeline.model.network import Network
from pipeline.model.predictor import Predictor, decide
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, Failure

# Other numbers here would change the weights of stored runs.
#
# All inputs are multiplied by one gain, so that a learning rate suits data of any scale. A typical
# row then has inputs of INPUT_SIZE, or smaller ones if the row would be longer than ROW_LENGTH.
INPUT_SIZE, ROW_LENGTH = 2.0, 8.0
BIAS_SPREAD = 3.0  # widens the first layer's initial biases, to spread its units over the data
LONG_ROW = 4.0  # a row whose squared length is above this many times the mean takes a shorter step
CONFIDENT = 0.97  # an example whose class gets this probability makes no update

DIVERGED = 100  # sound weights stay below about 10, whatever the scale of the data
HIGH_RATE = 0.05  # up to this rate, units die only by chance and in a narrow layer

Arrays = tuple[Array, ...]


class NetworkState:
    """The layers of the multilayer perceptron while they are being trained."""

    def __init__(
        self,
        examples: Examples,
        widths: Sequence[int],
        is_tanh: bool,
        rate: float,
        planned: int,
        seed: int,
    ) -> None:
        """`widths` has the number of units in each layer, with the output layer last."""
        shapes = list(pairwise([examples.x.shape[1], *widths]))
        if (size := sum(inputs * units for inputs, units in shapes)) > MAX_VALUES:
            raise BadInput(
                f"train.hidden would make {size:,} weights, more than the limit of "
                f"{MAX_VALUES:,}. Choose narrower layers."
            )
        self.examples, self.rate = examples, rate
        self.planned = planned  # the number of examples, or 0 for a rate that does not fall
        self.seen = self.updates = 0
        self.mean_square = float(self.squares.mean()) or 1.0
        stream = random_stream(seed, "init")
        layers = tuple(aligned(_initial_layer(stream, *shape), np.float32) for shape in shapes)
        layers[0][-1] *= BIAS_SPREAD
        length = min(INPUT_SIZE * math.sqrt(examples.x.shape[1]), ROW_LENGTH)
        gain = length / math.sqrt(self.mean_square)
        self.network = CompiledNetwork(layers, is_tanh, gain, examples.bias)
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

    def learn(self, rows: Array) -> None:
        """The rate falls in a straight line, to reach 0 after the last example."""
        rates = self.rate / np.maximum(1, self.squares[rows] / (LONG_ROW * self.mean_square))
        if self.planned:
            rates *= 1 - (self.seen + np.arange(len(rows))) / self.planned
        self.updates += self.network.run(self.examples.x, rows, self.examples.y, rates)[1]
        self.seen += len(rows)

    def last(self) -> "CompiledNetwork":
        limit = DIVERGED + self.seen / 10_000  # on noisy data even sound weights creep up
        if not all(np.abs(w).max() < limit for w in self.network.layers):
            raise Failure(f"The weights diverged. {_advice_to_lower(self.rate)}")
        return self.network.copy()


class CompiledNetwork(Network):
    """Gives the scores of `Network` to the last bit, many times faster."""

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
        return replace(self, layers=tuple(aligned(w, np.float32) for w in self.layers))

    @property
    def rows_per_call(self) -> int:
        return max(1, 8 * WORK_PER_CALL // sum(w.size + 2**12 for w in self.layers))

    def run(self, x: Array, order: Array, y: Array, rates: Array) -> tuple[Array, int]:
        """Returns the outputs for `x[order]` and the number of updates. With `rates`, it learns."""
        widths = [x.shape[1], *(w.shape[1] for w in self.layers)]
        values, gradients = (
            tuple(aligned(np.zeros(n), np.float32) for n in widths) for _ in range(2)
        )
        nonzero, counts = (
            np.empty((len(widths), max(widths)), np.uint32),
            np.empty(len(widths), np.intp),
        )
        buffers = (values, gradients, nonzero, counts, np.empty(widths[-1]))
        z = np.empty((len(order), widths[-1]), np.float32)
        updates = run_network(
            self.layers,
            self.is_tanh,
            self.gain,
            read_only(x),
            order,
            y,
            rates,
            CONFIDENT,
            z,
            buffers,
        )
        return z, updates


def check_dead_units(network: Predictor, examples: Examples, rate: float) -> None:
    """Fails the run, or gives advice, if the trained network is of little use.

    Too high a rate can ruin a network whose weights stay small, because ReLUs stop firing for good.
    """
    assert isinstance(network, CompiledNetwork)
    classes = [np.flatnonzero(examples.y == k) for k in np.unique(examples.y)]
    rows = np.concatenate([own[:: len(own) // 200 + 1] for own in classes])
    x, y = examples.x[rows], examples.y[rows]
    weight = 1 / np.bincount(y)[y] / len(classes)  # each class counts the same
    is_wrong, is_dead = decide(network.scores(x)) != y, np.zeros(len(y), bool)
    if not network.is_tanh:
        for depth in range(1, len(network.layers)):
            sums = replace(network, layers=network.layers[:depth]).outputs(x)
            is_dead |= (sums <= 0).all(axis=1)

    dead_share, is_high = weight[is_dead].sum(), rate > HIGH_RATE
    is_guessing = weight[~is_wrong].sum() < 1 / len(classes) + 0.02
    died = f"Hidden units died: for {is_dead.mean():.0%} of the rows, a whole layer stays at 0."
    if is_high and is_guessing and dead_share > 0.9:
        raise Failure(f"{died} {_advice_to_lower(rate)}")
    if weight[is_dead & is_wrong].sum() > 0.05:
        progress.tell(f"{died} {_advice_to_lower(rate) if is_high else 'Widen train.hidden.'}")
    elif is_guessing:
        more = "Try more train.epochs, a wider train.hidden or another train.learning_rate."
        advice = _advice_to_lower(rate) if is_high else more
        progress.tell(f"The network tells the classes apart no better than a guess. {advice}")


def _advice_to_lower(rate: float) -> str:
    return f"Lower train.learning_rate from {rate:g}: try {min(rate / 10, 0.01):g}."


def _initial_layer(stream: np.random.RandomState, inputs: int, units: int) -> Array:
    """Returns uniform weights and biases, within Glorot and Bengio's bound."""
    return (2 * stream.random_sample((inputs + 1, units)) - 1) * math.sqrt(6 / (inputs + units))


# The compiled code. `values[n]` is the input of `layers[n]`, and the last of `values` holds the
# outputs. `nonzero[n, :counts[n]]` are the positions at which `values[n]` is not 0.
# `gradients[n]` is the gradient of the loss by the sums from which `values[n]` was made.


@subroutine
def forward(
    layers: Arrays,
    is_tanh: bool,
    gain: float,
    row: Array,
    values: Arrays,
    nonzero: Array,
    counts: Array,
    has_first_sums: bool,
) -> None:
    inputs = values[0]
    for j in range(len(row)):
        inputs[j] = row[j] * gain
    for n in range(len(layers)):
        w, inputs, sums = layers[n], values[n], values[n + 1]
        counts[n] = find_nonzero(inputs, nonzero[n])
        if n > 0 or not has_first_sums:
            row_times_matrix(inputs, nonzero[n], counts[n], w, sums)
        biases = w[len(inputs)]
        for u in range(len(sums)):
            sums[u] += biases[u]
        if n == len(layers) - 1:
            return
        if is_tanh:
            for u in range(len(sums)):
                e = exp_minus(2.0 * abs(sums[u]))
                sums[u] = np.copysign((1 - e) / (1 + e), sums[u])
        else:
            for u in range(len(sums)):
                sums[u] = np.float32(0) if sums[u] < 0 else sums[u]


@subroutine
def backward(
    layers: Arrays,
    is_tanh: bool,
    values: Arrays,
    nonzero: Array,
    counts: Array,
    gradients: Arrays,
) -> None:
    """Takes one step of gradient descent. `gradients[-1]` is the outputs', times the rate."""
    for n in range(len(layers) - 1, -1, -1):
        w, inputs, gradient, input_gradient = layers[n], values[n], gradients[n + 1], gradients[n]
        if n > 0:
            for j in range(len(inputs)):
                input_gradient[j] = 0
            for m in range(len(inputs) if is_tanh else counts[n]):  # a ReLU at 0 has no slope
                j = m if is_tanh else nonzero[n, m]
                total = np.float32(0)
                for u in range(len(gradient)):
                    total += w[j, u] * gradient[u]
                if is_tanh:
                    total *= np.float32(1) - inputs[j] * inputs[j]
                input_gradient[j] = total
        for m in range(counts[n]):
            weights, value = w[nonzero[n, m]], inputs[nonzero[n, m]]
            for u in range(len(gradient)):
                weights[u] -= value * gradient[u]
        biases = w[len(inputs)]
        for u in range(len(gradient)):
            biases[u] -= gradient[u]


@subroutine
def update_and_multiply(
    w: Array, inputs: Array, gradient: Array, upcoming: Array, gain: float, sums: Array
) -> None:
    """Updates the first layer, and sets `sums` to its product with the `upcoming` row.

    Dense rows spend their time on reading the weights, which this does once in place of twice.
    """
    for u in range(len(sums)):
        sums[u] = 0
    for j in range(len(inputs)):
        weights, value, next_value = w[j], inputs[j], np.float32(upcoming[j] * gain)
        for u in range(len(sums)):
            weight = weights[u] - value * gradient[u]
            weights[u] = weight
            sums[u] += next_value * weight


@compiled
def run_network(
    layers: Arrays,
    is_tanh: bool,
    gain: float,
    x: Array,
    order: Array,
    y: Array,
    rates: Array,
    confident: float,
    z: Array,
    buffers: tuple[Arrays, Arrays, Array, Array, Array],
) -> int:
    """Writes the outputs for `x[order]` to `z`. If `rates` are given, it learns from each row.

    A row whose class already has the probability `confident` makes no update. Returns the number
    of rows that made one.
    """
    values, gradients, nonzero, counts, odds = buffers
    outputs, gradient, updates, is_ahead = values[-1], gradients[-1], 0, False
    for step in range(len(order)):
        forward(layers, is_tanh, gain, x[order[step]], values, nonzero, counts, is_ahead)
        highest, is_ahead = outputs[0], False
        for k in range(len(outputs)):
            z[step, k] = outputs[k]
            highest = outputs[k] if outputs[k] > highest else highest
        if len(rates) == 0:
            continue
        total = 0.0
        for k in range(len(outputs)):
            gap = np.float64(highest) - outputs[k]
            odds[k] = exp_minus(30.0 if gap > 30 else gap)  # some CPUs are slow on tiny floats
            total += odds[k]
        own = y[order[step]]
        if odds[own] < confident * total:
            for k in range(len(outputs)):
                gradient[k] = rates[step] * (odds[k] / total - (1.0 if k == own else 0.0))
            is_ahead = 2 * counts[0] > x.shape[1] and step + 1 < len(order)
            if is_ahead:
                counts[0] = 0  # so `backward` leaves the first layer's weights to the call below
            backward(layers, is_tanh, values, nonzero, counts, gradients)
            if is_ahead:
                upcoming = x[order[step + 1]]
                update_and_multiply(layers[0], values[0], gradients[1], upcoming, gain, values[1])
            updates += 1
    return updates
