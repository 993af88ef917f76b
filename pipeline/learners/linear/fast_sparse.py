"""The rule of `textbook.py` on sparse rows, compiled. It gives the bits that `fast.py` gives.

A zero adds nothing to a sum, so a score needs only the stored values. Each is added to the running
sum, or lane, that its column has in `fast.py`.

The weights are kept by column, so that one reading of a row serves all the perceptrons. A column
gets its row of weights, its slot, when an update first touches it. Until then it has slot 0, whose
weights stay zero. So a pass, an average and a checkpoint cost nothing for the other columns.
"""

from functools import cached_property

import numpy as np

from pipeline.learners import compiling
from pipeline.learners.compiling import WORK_PER_CALL, compiled, read_only
from pipeline.learners.linear.fast import (  # the shared code's digest is 153a45f8
    AHEAD,
    VECTOR,
    CompiledLinear,
    LinearState,
    add_vector,
    inlined,
    needs_update,
    prefetch,
)
from pipeline.model import Array
from pipeline.model.linear import LANES, Linear
from pipeline.model.sparse import Matrix, is_sparse

Rows = tuple[Array, Array, Array]  # the stored values, their columns, and where each row starts
BIAS_SLOT = 1


class SparseLinearState(LinearState):
    """A `LinearState` whose `w` and `timed_updates` have a row for each slot."""

    def _hold(self, weights: Array, averaging: bool) -> None:
        # The system provides the memory of these zeros only when it is first written to.
        shape = (self.width + 1, _padded(self.perceptrons))
        self.w = compiling.aligned_zeros(shape, np.float64)
        self.timed_updates = compiling.aligned_zeros(shape, np.float64) if averaging else self.w[:0]
        columns = np.flatnonzero(weights[:, :-1].any(axis=0))
        columns = np.append(self.width - 1, columns)
        self.used = BIAS_SLOT + len(columns)  # the number of slots so far
        self.slots = np.zeros(self.width, np.uint32)
        self.slots[columns] = np.arange(BIAS_SLOT, self.used)
        self.w[BIAS_SLOT : self.used, : self.perceptrons] = self._unscaled(weights[:, columns].T)
        self.rows_per_call = _rows_per_call(self.examples.x, self.perceptrons)

    def _learn(self, first: int, count: int, rows: Array) -> None:
        x, y, bias = _arrays(self.examples.x), self.examples.y, self.examples.bias
        updates, self.used = learn(
            self.w,
            self.slots,
            self.used,
            first,
            count,
            x,
            bias,
            y,
            rows,
            self.margin,
            self.timed_updates,
            self.seen,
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
        return self._by_column(Linear(self.w, self.rate, self.unit).class_weights())

    def _by_column(self, w: Array) -> Array:
        slots = np.where(self.slots < len(w), self.slots, 0)
        return np.ascontiguousarray(w[:, : self.perceptrons]).take(slots, axis=0).T

    def scores(self, x: Matrix) -> Array:
        if not is_sparse(x):
            return CompiledLinear(self.direction, self.rate, self.unit).scores(x)
        if x.shape[1] + 1 != len(self.slots):
            raise ValueError(f"Expected rows of {len(self.slots) - 1} values, not {x.shape}.")
        z, (values, columns, starts) = np.empty((x.shape[0], self.perceptrons)), _arrays(x)
        step = _rows_per_call(x, self.perceptrons)
        for row in range(0, len(z), step):
            rows = values, columns, starts[row : row + step + 1]
            score(self.w, self.slots, rows, self.unit, z[row : row + step])
        return z


def _arrays(x: Matrix) -> Rows:
    """Returns sparse rows as the compiled code takes them. Unsigned indices need no sign check."""
    values = x.data if x.dtype == np.float32 else x.data.astype(np.float64, copy=False)
    columns, starts = (read_only(a).view(f"u{a.itemsize}") for a in (x.indices, x.indptr))
    return read_only(values), columns, starts


def _padded(perceptrons: int) -> int:
    return 1 if perceptrons == 1 else perceptrons + -perceptrons % VECTOR


def _rows_per_call(x: Matrix, perceptrons: int) -> int:
    return max(1, int(WORK_PER_CALL / ((x.nnz / max(x.shape[0], 1) + LANES) * perceptrons)))


@compiled
def learn(
    w: Array,
    slots: Array,
    used: int,
    first: int,
    count: int,
    x: Rows,
    bias: float,
    y: Array,
    order: Array,
    margin: float,
    timed_updates: Array,
    seen: int,
) -> tuple[int, int]:
    """Does what `fast.learn` does, for `count` perceptrons from `first` on, which is one or all.

    Returns the number of updates, and the number of slots that are now `used`.
    """
    sums = np.empty(LANES * (1 if count == 1 else w.shape[1]))
    updates, last = 0, len(order) - 1
    for step in range(len(order)):
        i = order[step]
        fetch(x, y, order[min(step + AHEAD, last)], order[min(step + 2 * AHEAD, last)])
        dot(w, slots, first, x, bias, i, sums)  # sums[k] = w[first + k] · x[i]
        for k in range(first, first + count):
            t = 1.0 if y[i] == k else -1.0
            if needs_update(t, sums[k - first], margin):
                used = give_slots(slots, used, x, i)
                add(w, slots, k, t, x, bias, i)  # w[k] += t · x[i]
                updates += 1
                if len(timed_updates):
                    add(timed_updates, slots, k, t * (seen + step), x, bias, i)
    return updates, used


@compiled
def score(w: Array, slots: Array, x: Rows, bias: float, z: Array) -> None:
    """Fills `z[i, k]` with `w[k] · x[i]`, summed exactly as `learn` sums it."""
    sums = np.empty(LANES * w.shape[1])
    for i in range(len(z)):
        dot(w, slots, 0, x, bias, i, sums)
        for k in range(z.shape[1]):
            z[i, k] = sums[k]


@inlined
def give_slots(slots: Array, used: int, x: Rows, i: int) -> int:
    _, columns, starts = x
    for n in range(starts[i], starts[i + 1]):
        slot = slots[columns[n]]
        slots[columns[n]] = slot if slot else used
        used += slot == 0
    return used


@inlined
def add(w: Array, slots: Array, k: int, amount: float, x: Rows, bias: float, i: int) -> None:
    values, columns, starts = x
    for n in range(starts[i], starts[i + 1]):
        w[slots[columns[n]], np.uint64(k)] += amount * values[n]
    w[BIAS_SLOT, k] += amount * bias


@inlined
def dot(w: Array, slots: Array, first: int, x: Rows, bias: float, i: int, sums: Array) -> None:
    """Leaves the scores of row `i` at the start of `sums`. A count of 1 compiles to less code."""
    if len(sums) == LANES:
        lane_sums(w, slots, first, 1, x, bias, i, sums)
    else:
        lane_sums(w, slots, 0, w.shape[1], x, bias, i, sums)


@inlined
def lane_sums(
    w: Array, slots: Array, first: int, count: int, x: Rows, bias: float, i: int, sums: Array
) -> None:
    """Sums in the order of `fast.py`: the lanes, folded in halves, the last columns, the bias."""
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
def fetch(x: Rows, y: Array, soon: int, later: int) -> None:
    """Asks the memory for the row that is needed `soon`, and for the place of a `later` one."""
    values, columns, starts = x
    prefetch(starts, later)
    prefetch(y, later)
    start = np.int64(starts[soon])
    for n in range(start, min(np.int64(starts[soon + 1]), start + 64) + 7, 8):
        prefetch(values, n)
        prefetch(columns, n)
