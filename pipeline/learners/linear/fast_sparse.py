"""The rule of `textbook.py` on sparse rows, compiled. It gives the bits that `fast.py` gives.

A zero adds nothing to a sum, so a score needs only the stored values. Each is added to the running
sum, or lane, that its column has in `fast.py`.

The weights are kept by column, so that one reading of a row serves all the perceptrons. A column
gets its row of weights, its slot, when an update first touches it. Until then it has slot 0, whose
weights stay zero. So a pass, an average and a checkpoint cost nothing for the other columns.

The rule asks only whether `t · z` is below the margin. A rough sum over a float32 copy of the
weights, `rounded`, nearly always settles that, and is several times faster. The exact sum is
computed only where the rough one is within its worst error of the margin. Nothing else depends on
the order of a row's columns, so training also takes rows that are not sorted.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pipeline.datasets.data import Examples
from pipeline.learners import compiling
from pipeline.learners.compiling import WORK_PER_CALL, compiled, read_only, subroutine
from pipeline.learners.linear.fast import (  # the shared code's digest is c145ac78
    AHEAD,
    DOT_VECTOR,
    ROUGH_VECTOR,
    VECTOR,
    CompiledLinear,
    LinearState,
    add_vector,
    inlined,
    needs_update,
    prefetch,
    rough_dot,
    rough_sums,
)
from pipeline.model import Array
from pipeline.model.linear import LANES, Linear
from pipeline.model.sparse import Matrix, as_sparse, is_sparse

Rows = tuple[Array, Array, Array]  # the stored values, their columns, and where each row starts
Weights = tuple[Array, Array, Array, Array]  # `w`, `timed_updates`, `slots` and `rounded`
BIAS_SLOT = 1


class SparseLinearState(LinearState):
    """A `LinearState` whose `w` and `timed_updates` have a row for each slot."""

    @property
    def examples(self) -> Examples:
        return self._examples

    @examples.setter
    def examples(self, examples: Examples) -> None:
        x = _arrays(examples.x)
        unchecked = 0 if examples.x.has_canonical_format else examples.x.shape[1]
        rough_values, sizes, has_repeats = round_rows(x, examples.bias, unchecked)
        if has_repeats:
            self.examples = replace(examples, x=as_sparse(examples.x))
        else:
            self._examples, self._rows = examples, (x, rough_values, sizes)

    def _hold(self, weights: Array, averaging: bool) -> None:
        # The system provides the memory of these zeros only when it is first written to.
        shape = (self.width + 1, _padded(self.perceptrons, VECTOR))
        self.w = compiling.aligned_zeros(shape, np.float64)
        self.timed_updates = compiling.aligned_zeros(shape, np.float64) if averaging else self.w[:0]
        columns = np.flatnonzero((weights[:, :-1] != 0).any(axis=0))
        columns = np.append(self.width - 1, columns)
        self.used = BIAS_SLOT + len(columns)  # the number of slots so far
        self.slots = np.zeros(self.width, np.uint32)
        self.slots[columns] = np.arange(BIAS_SLOT, self.used)
        initial = self._unscaled(weights[:, columns].T)
        self.w[BIAS_SLOT : self.used, : self.perceptrons] = initial
        shape = (self.width, _padded(self.perceptrons, ROUGH_VECTOR))
        self.rounded = compiling.aligned_zeros(shape, np.float32)
        with np.errstate(over="ignore"):
            self.rounded[columns, : self.perceptrons] = initial
        self.largest = float(np.abs(initial).max())
        self.rows_per_call = _rows_per_call(self.examples.x, self.perceptrons)

    def _learn(self, first: int, count: int, rows: Array) -> None:
        x, y, bias = self._rows, self.examples.y, self.examples.bias
        weights, used, largest = (
            (self.w, self.timed_updates, self.slots, self.rounded),
            self.used,
            self.largest,
        )
        updates, self.used, self.largest = learn(
            weights, used, largest, first, count, x, bias, y, rows, self.margin, self.seen
        )
        self.updates += updates

    def _in_use(self, w: Array) -> Array:
        return w[: self.used]

    def _predictor(self, w: Array) -> Linear:
        return SparseLinear(w, self.slots, self.perceptrons, self.rate, self.examples.bias)


class SparseLinear(Linear):
    """A `Linear` that holds weights by slot, and lays out those of all columns only on demand.

    It shares `slots` with its training, which may go on. A slot that is past its own weights was
    given later, and so counts as slot 0.
    """

    w: Array
    slots: Array
    perceptrons: int

    def __init__(self, w: Array, slots: Array, perceptrons: int, rate: float, unit: float) -> None:
        vars(self).update(w=w, slots=slots, perceptrons=perceptrons, rate=rate, unit=unit)

    @cached_property
    def direction(self) -> Array:
        return self._by_column(self.w)

    def class_weights(self) -> Array:
        if self.rate == self.unit == 1:  # this saves two copies
            return self._by_column(self.w)
        return self._by_column(Linear(self.w, self.rate, self.unit).class_weights())

    def _by_column(self, w: Array) -> Array:
        weights = np.empty((len(self.slots), self.perceptrons))
        lay_out(w, self.slots, weights)
        return weights.T

    def scores(self, x: Matrix) -> Array:
        if not is_sparse(x):
            return CompiledLinear(self.direction, self.rate, self.unit).scores(x)
        if x.shape[1] + 1 != len(self.slots):
            raise ValueError(f"Expected rows of {len(self.slots) - 1} values, not {x.shape}.")
        x = x if x.has_canonical_format else as_sparse(x)
        z, (values, columns, starts) = np.empty((x.shape[0], self.perceptrons)), _arrays(x)
        step = _rows_per_call(x, self.perceptrons)
        for row in range(0, len(z), step):
            rows = values, columns, starts[row : row + step + 1]
            score(self.w, self.slots, rows, self.unit, z[row : row + step])
        return z


def _arrays(x: Matrix) -> Rows:
    """Returns sparse rows as the compiled code takes them. Unsigned indices need no sign check."""
    values = x.data if x.dtype in (np.uint8, np.float32) else x.data.astype(np.float64, copy=False)
    columns, starts = (
        read_only(a.astype(np.int32, copy=False)).view(np.uint32) for a in (x.indices, x.indptr)
    )
    return read_only(values), columns, starts


def _padded(perceptrons: int, vector: int) -> int:
    return 1 if perceptrons == 1 else perceptrons + -perceptrons % vector


def _rows_per_call(x: Matrix, perceptrons: int) -> int:
    return max(1, int(WORK_PER_CALL / ((x.nnz / max(x.shape[0], 1) + LANES) * perceptrons)))


@compiled
def learn(
    weights: Weights,
    used: int,
    largest: float,
    first: int,
    count: int,
    rows: tuple[Rows, Array, Array],
    bias: float,
    y: Array,
    order: Array,
    margin: float,
    seen: int,
) -> tuple[int, int, float]:
    """Does what `fast.learn` does, for the `count` perceptrons from `first` on.

    Returns the number of updates, the number of slots now `used`, and the `largest` weight so far.
    """
    (w, _, slots, rounded), (x, rough_values, sizes) = weights, rows
    rough_x = rough_values, x[1], x[2]
    estimates, sums = np.empty(rounded.shape[1], np.float32), np.empty(LANES)
    updates, step = 0, 0
    while step < len(order):
        if len(estimates) == 1 and len(x[0]) >= DOT_VECTOR:
            offset = w[BIAS_SLOT, 0] * bias
            step = next_in_doubt(rounded, offset, largest, rough_x, sizes, y, order, margin, step)
        i = order[step]
        fetch(rough_x, y, sizes, order, step)
        estimate(rounded, first, count, rough_x, i, estimates)
        error = worst_error(x[2][i + 1] - x[2][i], sizes[i], largest)
        for k in range(np.uint64(first), np.uint64(first + count)):
            t = 1.0 if y[i] == np.int64(k) else -1.0
            z = estimates[k] + w[BIAS_SLOT, k] * bias
            if t * z - margin > error:  # the usual case: it is right, and clearly so
                continue
            if not margin - t * z > error:  # the estimate can't tell
                if is_sorted(x[1][x[2][i] : x[2][i + 1]]):
                    lane_sums(w, slots, k, 1, x, bias, i, sums)
                else:
                    lane_sums(w, slots, k, 1, sorted_row(x, i), bias, 0, sums)
                z = sums[0]  # w[k] · x[i]
            if needs_update(t, z, margin):
                used, size = update(weights, used, k, t, seen + step, x, bias, i)
                largest, updates = max(largest, size), updates + 1
        step += 1
    return updates, used, largest


@subroutine
def next_in_doubt(
    rounded: Array,
    offset: float,
    largest: float,
    x: Rows,
    sizes: Array,
    y: Array,
    order: Array,
    margin: float,
    start: int,
) -> int:
    """Returns the next step that a lone perceptron may get wrong, or else the last step.

    `learn` would pass over the same steps, but this loop is small enough to stay in registers.
    """
    values, columns, starts = x
    for step in range(start, len(order)):
        fetch(x, y, sizes, order, step)
        i = np.uint64(order[np.uint64(step)])
        begin, end = np.int64(starts[i]), np.int64(starts[i + np.uint64(1)])
        t = 1.0 - 2.0 * y[i]  # an `if` here would be mispredicted half of the time
        z = rough_dot(rounded, values, columns, begin, end) + offset
        if not t * z - margin > worst_error(int(end - begin), sizes[i], largest):
            return step
    return len(order) - 1


@inlined
def is_sorted(columns: Array) -> bool:
    descents = 0
    for n in range(len(columns) - 1):
        descents += columns[n] > columns[n + 1]
    return descents == 0


@compiled
def sorted_row(x: Rows, i: int) -> Rows:
    """Returns row `i` alone. A value's place is the number of smaller columns in the row."""
    start, end = x[2][i], x[2][i + 1]
    values, columns = x[0][start:end], x[1][start:end]
    new_values, new_columns = np.empty_like(values), np.empty_like(columns)
    for n in range(len(columns)):
        place = np.uint32(0)
        for m in range(len(columns)):
            place = np.uint32(place + (columns[m] < columns[n]))
        new_values[place], new_columns[place] = values[n], columns[n]
    return new_values, new_columns, np.array([0, len(columns)], np.uint32)


@compiled
def score(w: Array, slots: Array, x: Rows, bias: float, z: Array) -> None:
    """Fills `z[i, k]` with `w[k] · x[i]`, summed exactly as `learn` sums it."""
    sums = np.empty(LANES * w.shape[1])
    for i in range(len(z)):
        if w.shape[1] == 1:  # a count that is known here compiles to faster code
            lane_sums(w, slots, 0, 1, x, bias, i, sums)
        else:
            lane_sums(w, slots, 0, w.shape[1], x, bias, i, sums)
        for k in range(z.shape[1]):
            z[i, k] = sums[k]


@compiled
def lay_out(w: Array, slots: Array, by_column: Array) -> None:
    for column in range(len(slots)):
        slot = slot_of(w, slots, column)
        if by_column.shape[1] == 1:  # a loop of one step would take most of the time
            by_column[column, 0] = w[slot, 0]
            continue
        for k in range(by_column.shape[1]):
            by_column[column, k] = w[slot, k]


@compiled
def round_rows(x: Rows, bias: float, width: int) -> tuple[Array, Array, bool]:
    """Returns the values as float32, and for each row the sum of its inputs' sizes.

    If it is given the `width`, it also finds out whether a row has a column twice.
    """
    values, columns, starts = x
    sizes, last_row, has_repeats = np.empty(len(starts) - 1), np.zeros(width, np.uint32), False
    for i in range(len(sizes)):
        size = bias
        for n in range(starts[i], starts[i + 1]):
            size += abs(values[n])
            if width:
                has_repeats |= last_row[columns[n]] == i + 1
                last_row[columns[n]] = i + 1
        sizes[i] = size
    return np.asarray(values, np.float32), sizes, has_repeats


@inlined
def update(
    weights: Weights, used: int, k: int, t: float, time: int, x: Rows, bias: float, i: int
) -> tuple[int, float]:
    """Adds `t · x[i]` to perceptron `k`. Returns the slots now `used`, and the largest weight."""
    (w, timed_updates, slots, rounded), (values, columns, starts) = weights, x
    w[BIAS_SLOT, k] += t * bias
    largest = abs(w[BIAS_SLOT, k])
    for n in range(starts[i], starts[i + 1]):  # in a loop of their own, these waits overlap
        prefetch(values, n)
        prefetch(w, slots[columns[n]] * w.shape[1] + np.int64(k))
    for n in range(starts[i], starts[i + 1]):
        column = columns[n]
        is_new = slots[column] == 0
        slots[column] = slot = np.uint32(slots[column] + is_new * used)
        used += is_new
        w[slot, k] = rounded[column, k] = weight = w[slot, k] + t * values[n]
        largest = max(largest, abs(weight))
    if len(timed_updates):
        timed_updates[BIAS_SLOT, k] += t * time * bias
        for n in range(starts[i], starts[i + 1]):
            timed_updates[slots[columns[n]], k] += t * time * values[n]
    return used, largest


@inlined
def estimate(rounded: Array, first: int, count: int, x: Rows, i: int, z: Array) -> None:
    """Fills `z` with the scores of row `i` less the bias, all in float32."""
    values, columns, starts = x
    start, end = np.int64(starts[i]), np.int64(starts[i + 1])
    if len(z) == 1:
        rough_sums(rounded, 0, values, columns, start, end, z, 1)
    else:
        for k in range(first - first % ROUGH_VECTOR, first + count, ROUGH_VECTOR):
            rough_sums(rounded, k, values, columns, start, end, z, ROUGH_VECTOR)


@inlined
def worst_error(length: int, size: float, largest: float) -> float:
    """Returns a bound on the error of `estimate`, for a row of this `length` and `size`.

    A product goes through at most `length + 2` roundings, each of which is off by at most 2⁻²⁴ of
    `largest · size`. The bound is twice that, and allows for numbers too small for float32.
    """
    if not ((largest + 1) * (size + 1) < 1e37 and length < 2**22):
        return np.inf
    return (length + 4) * (2.0**-23 * (largest + 1e-30) * (size + 1e-30) + 1e-37)


@inlined
def lane_sums(
    w: Array, slots: Array, first: int, count: int, x: Rows, bias: float, i: int, sums: Array
) -> None:
    """Leaves the scores of row `i` at the start of `sums`: of perceptron `first`, or of all.

    The order is that of `fast.py`: the lanes, folded in halves, the columns left over, the bias.
    """
    values, columns, starts = x
    width = len(slots) - 1
    start, end = np.int64(starts[i]), np.int64(starts[i + 1])
    left_over = end
    while left_over > start and columns[left_over - 1] >= width - width % LANES:
        left_over -= 1
    for n in range(LANES * count):
        sums[n] = 0.0
    for n in range(np.uint64(start), np.uint64(left_over)):
        slot = slot_of(w, slots, columns[n])
        add_row(sums, columns[n] % LANES, count, values[n], w, slot, first)
    for half in (8, 4, 2, 1):
        for n in range(half * count):
            sums[np.uint64(n)] += sums[np.uint64(n + half * count)]
    for n in range(left_over, end):
        add_row(sums, 0, count, values[n], w, slot_of(w, slots, columns[n]), first)
    add_row(sums, 0, count, bias, w, BIAS_SLOT, first)


@inlined
def slot_of(w: Array, slots: Array, column: int) -> int:
    slot: int = slots[column]
    return slot if slot < len(w) else np.uint32(0)  # type: ignore[return-value]


@inlined
def add_row(
    sums: Array, lane: int, count: int, value: float, w: Array, slot: int, first: int
) -> None:
    """Adds `value` times `count` weights of a slot to the running sums of one lane."""
    if count == 1:
        sums[np.uint64(lane)] += w[np.uint64(slot), np.uint64(first)] * value
    else:
        for k in range(0, count, VECTOR):
            add_vector(sums, lane * count + k, value, w, slot * count + k)


@inlined
def fetch(x: Rows, y: Array, sizes: Array, order: Array, step: int) -> None:
    """Asks the memory for a row that is needed soon, and for the place of a later one."""
    (values, columns, starts), last = x, len(order) - 1
    soon = np.uint64(order[np.uint64(min(step + AHEAD, last))])
    later = order[np.uint64(min(step + 2 * AHEAD, last))]
    prefetch(starts, later)
    prefetch(y, soon)
    prefetch(sizes, soon)
    start = np.int64(starts[soon])
    for line in range(4):  # the processor fetches the rest of a long row by itself
        prefetch(values, start + 16 * line)
        prefetch(columns, start + 16 * line)
