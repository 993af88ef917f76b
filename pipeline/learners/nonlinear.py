"""The rules of `textbook_kernel.py` and `textbook_mlp.py`, compiled.

Both spend their time in `combine`, which adds up rows of a matrix. Each of its sums takes its
terms from first to last, and the compiler vectorises across the sums. So the bits are the same
on any CPU, and an input that is 0, as most pixels are, costs nothing.
"""

from collections.abc import Callable

import numba
import numpy as np

from pipeline.learners.compiling import Function, compiled
from pipeline.model import Array
from pipeline.model.kernel import Kernel

helper: Callable[[Function], Function] = numba.njit(  # it allocates nothing, and never raises
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
NetworkState = tuple[Array, ...]


@helper
def find_nonzero(row: Array, at: Array) -> int:
    """Write their positions to `at`, and count them."""
    count = np.uint64(0)
    for j in range(len(row)):
        at[count] = j
        count += np.uint64(row[j] != 0)
    return np.int64(count)  # type: ignore[return-value]


@helper
def combine(row: Array, at: Array, count: int, w: Array, sums: Array) -> None:
    """`sums = row @ w`, over the positions `at[:count]`: eight at a time, and then the rest."""
    for u in range(len(sums)):
        sums[u] = 0
    for n in range(0, count - 7, 8):
        j0, j1, j2, j3 = at[n], at[n + 1], at[n + 2], at[n + 3]
        j4, j5, j6, j7 = at[n + 4], at[n + 5], at[n + 6], at[n + 7]
        x0, x1, x2, x3 = row[j0], row[j1], row[j2], row[j3]
        x4, x5, x6, x7 = row[j4], row[j5], row[j6], row[j7]
        for u in range(len(sums)):
            half = sums[u] + x0 * w[j0, u] + x1 * w[j1, u] + x2 * w[j2, u] + x3 * w[j3, u]
            sums[u] = half + x4 * w[j4, u] + x5 * w[j5, u] + x6 * w[j6, u] + x7 * w[j7, u]
    for n in range(count - count % 8, count):
        j0 = at[n]
        x0 = row[j0]
        for u in range(len(sums)):
            sums[u] += x0 * w[j0, u]


@helper
def decay(t: float) -> float:
    """exp(−t), as `model.maths.decay` has it."""
    r = (600.0 if t > 600 else t) / 1024
    e = 1 / (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))
    for _ in range(10):
        e = e * e
    return e


# The kernel perceptron. A block is some hundred rows, one in each column, whose scores `z` are
# worked out side by side.


@compiled
def vote(
    kernel: Kernel,
    x: Array,
    sizes: Array,
    voters: Array,
    votes: Array,
    counted: Array,
    block: Array,
    block_sizes: Array,
    z: Array,
    room: tuple[Array, Array, Array, Array],
) -> None:
    """Add `votes[n] · kernel(x[voters[n]], row)` to the scores of each row, in order.

    The row in column `u` has already `counted[u]` of these voters.
    """
    at, dots, cosine, alike = room
    for n in range(len(voters)):
        row, size = x[voters[n]], sizes[voters[n]]
        combine(row, at, find_nonzero(row, at), block, dots)
        if kernel.degree == 0:
            for u in range(len(dots)):
                distance = block_sizes[u] + size - 2.0 * dots[u]
                alike[u] = decay((0.0 if distance < 0 else distance) * (kernel.gamma / kernel.one))
        else:
            for u in range(len(dots)):
                alike[u] = cosine[u] = (kernel.gamma * dots[u] + kernel.one) * block_sizes[u] * size
            for _ in range(kernel.degree - 1):
                for u in range(len(dots)):
                    alike[u] *= cosine[u]
        for u in range(len(dots)):
            alike[u] = alike[u] if n >= counted[u] else 0.0
        for k in range(len(z)):
            amount = votes[n, k]
            if amount != 0:
                for u in range(len(dots)):
                    z[k, u] += amount * alike[u]


@compiled
def next_update(z: Array, y: Array, start: int, margin: float, seen: int, votes: Array) -> int:
    """The first row of a block, from `start` on, that makes an update, or else its length.

    `votes` gets a `t` for each perceptron that is updated, and after those the same times the
    number of examples seen before, from which an average is made.
    """
    perceptrons = len(votes) // 2
    for u in range(start, len(y)):
        is_update = False
        for k in range(perceptrons):
            t = 1.0 if y[u] == k else -1.0
            predicted = 1.0 if z[k, u] >= 0 else -1.0
            votes[k] = t if predicted != t or t * z[k, u] < margin else 0.0
            votes[perceptrons + k] = votes[k] * (seen + u)
            is_update |= votes[k] != 0
        if is_update:
            return u
    return len(y)


# The multilayer perceptron. `values[n]` goes into `layers[n]`, and its non-zero positions are
# `at[n, :counts[n]]`. The last of `values` is the outputs.


@helper
def forward(
    layers: NetworkState,
    is_tanh: bool,
    gain: float,
    row: Array,
    values: NetworkState,
    at: Array,
    counts: Array,
) -> None:
    inputs = values[0]
    for j in range(len(row)):
        inputs[j] = row[j] * gain
    for n in range(len(layers)):
        w, inputs, sums = layers[n], values[n], values[n + 1]
        counts[n] = find_nonzero(inputs, at[n])
        combine(inputs, at[n], counts[n], w, sums)
        biases = w[len(inputs)]
        for u in range(len(sums)):
            sums[u] += biases[u]
        if n == len(layers) - 1:
            return
        if is_tanh:
            for u in range(len(sums)):
                e = decay(2.0 * abs(sums[u]))
                sums[u] = np.copysign((1 - e) / (1 + e), sums[u])
        else:
            for u in range(len(sums)):
                sums[u] = np.float32(0) if sums[u] < 0 else sums[u]


@helper
def backward(
    layers: NetworkState,
    is_tanh: bool,
    values: NetworkState,
    at: Array,
    counts: Array,
    blames: NetworkState,
) -> None:
    """One step down the gradient. The last of `blames` holds the outputs', times the rate."""
    for n in range(len(layers) - 1, -1, -1):
        w, inputs, blame, earlier = layers[n], values[n], blames[n + 1], blames[n]
        if n > 0:
            for j in range(len(inputs)):
                earlier[j] = 0
            for m in range(len(inputs) if is_tanh else counts[n]):  # a ReLU at 0 has no slope
                j = m if is_tanh else at[n, m]
                total = np.float32(0)
                for u in range(len(blame)):
                    total += w[j, u] * blame[u]
                earlier[j] = total * (np.float32(1) - inputs[j] * inputs[j]) if is_tanh else total
        for m in range(counts[n]):
            weights, value = w[at[n, m]], inputs[at[n, m]]
            for u in range(len(blame)):
                weights[u] -= value * blame[u]
        biases = w[len(inputs)]
        for u in range(len(blame)):
            biases[u] -= blame[u]


@compiled
def run_network(
    layers: NetworkState,
    is_tanh: bool,
    gain: float,
    x: Array,
    order: Array,
    y: Array,
    rates: Array,
    sure: float,
    z: Array,
    room: tuple[NetworkState, NetworkState, Array, Array, Array],
) -> int:
    """Write the outputs for `x[order]` to `z`. If there are `rates`, learn from each in turn.

    An example whose class gets the probability `sure` is skipped. Counts the others.
    """
    values, blames, at, counts, odds = room
    outputs, blame, updates = values[-1], blames[-1], 0
    for step in range(len(order)):
        forward(layers, is_tanh, gain, x[order[step]], values, at, counts)
        highest = outputs[0]
        for k in range(len(outputs)):
            z[step, k] = outputs[k]
            highest = outputs[k] if outputs[k] > highest else highest
        if len(rates) == 0:
            continue
        total = 0.0
        for k in range(len(outputs)):
            behind = np.float64(highest) - outputs[k]
            odds[k] = decay(30.0 if behind > 30 else behind)  # tinier floats are slow on some CPUs
            total += odds[k]
        own = y[order[step]]
        if odds[own] < sure * total:
            for k in range(len(outputs)):
                blame[k] = rates[step] * (odds[k] / total - (1.0 if k == own else 0.0))
            backward(layers, is_tanh, values, at, counts, blames)
            updates += 1
    return updates
