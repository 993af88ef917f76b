"""The rule of `textbook.py`, compiled. `LinearState` holds the weights, and `learn` changes them.

The compiled code never sees the learning rate. Write the textbook's weights as `rate · v`: an
update then adds plain `t · x` to `v`, and the rate only shrinks the initial weights and the margin.
Pixels stay bytes in the same way. So from zeros, `v` holds whole numbers and every sum is exact.

This is the only file that uses Numba's private parts (`cgutils`, and the context that an intrinsic
is handed). Its public parts can't ask for a vector sum in a fixed order, or for a prefetch.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pipeline.datasets.data import Examples
from pipeline.learners import compiling
from pipeline.learners.compiling import WORK_PER_CALL, Function, compiled
from pipeline.learners.training import checked_finite
from pipeline.model import Array
from pipeline.model.linear import LANES, Linear
from pipeline.model.sparse import Matrix, is_sparse

MAX_BATCH_PERCEPTRONS = 20  # for digits, the weights of this many stay in the fastest cache
MAX_BATCH_VALUES = 2**22  # the limit on a batch's scores, and on its weights

inlined: Callable[[Function], Function] = numba.njit(forceinline=True, _nrt=False)  # no refcounts


class LinearState:
    """The weights of one perceptron, or of one for each class, while they are being trained."""

    def __init__(
        self, examples: Examples, weights: Array, rate: float, margin: float, averaging: bool
    ) -> None:
        self.examples, self.rate = examples, rate
        self.perceptrons, self.width = weights.shape
        self.margin = margin * examples.bias**2 / rate
        self.seen = self.updates = 0
        self._hold(weights, averaging)

    def learn(self, rows: Array) -> None:
        """Trains every perceptron on these examples, in this order."""
        self._learn(0, self.perceptrons, rows)
        self.seen += len(rows)

    def learn_class(self, k: int, rows: Array) -> None:
        """Trains only the perceptron of class `k`."""
        self._learn(k, 1, rows)

    def last(self) -> Linear:
        return self._predictor(self._finite(self._in_use(self.w).copy()))

    def average(self) -> Linear:
        """Returns the mean of the weights after each example that was seen.

        An update is missing from the weights of all the examples before it, so we subtract that.
        """
        with np.errstate(invalid="ignore"):
            mean = self._in_use(self.timed_updates) / self.seen
            np.subtract(self._in_use(self.w), mean, out=mean)
        return self._predictor(self._finite(mean))

    def _finite(self, w: Array) -> Array:
        extremes = np.array([w.min(), w.max()])
        checked_finite(Linear(extremes, self.rate, self.examples.bias).class_weights())
        return w

    def _unscaled(self, weights: Array) -> Array:
        with np.errstate(over="ignore"):
            return weights * self.examples.bias / self.rate

    # These depend on how the weights are laid out. `fast_sparse.py` has another layout.

    def _hold(self, weights: Array, averaging: bool) -> None:
        self.w = aligned(self._unscaled(weights))
        self.timed_updates = aligned(np.zeros(weights.shape)) if averaging else self.w[:0]
        self.rows_per_call = _rows_per_call(self.w)

    def _learn(self, first: int, count: int, rows: Array) -> None:
        x, y, bias = self.examples.x, self.examples.y, self.examples.bias
        w = self.w[first : first + count]
        self.updates += learn(
            w, first, x, bias, y, rows, self.margin, self.timed_updates, self.seen
        )

    def _in_use(self, w: Array) -> Array:
        return w[:, : self.width]

    def _predictor(self, w: Array) -> Linear:
        return CompiledLinear(w, self.rate, self.examples.bias)


@compiled
def learn(
    w: Array,
    first: int,
    x: Array,
    bias: float,
    y: Array,
    order: Array,
    margin: float,
    timed_updates: Array,
    seen: int,
) -> int:
    """Applies the rule to the examples `x[order]`, and returns the number of updates.

    Row `k` of `w` learns class `first + k` against the rest. Every example has one more input,
    the constant `bias`. For an average, `timed_updates` adds up each update times the number of
    examples `seen` before it. If no average is kept, that array has no rows.
    """
    z = np.empty(len(w))
    w16, use_int16 = as_int16(w, x)
    updates = 0
    for step in range(len(order)):
        i, upcoming = order[step], order[min(step + AHEAD, len(order) - 1)]
        dot(w, w16, use_int16, x, bias, i, upcoming, z)  # z[k] = w[k] · x[i]
        for k in range(len(w)):
            t = 1.0 if y[i] == first + k else -1.0
            if needs_update(t, z[k], margin):
                add(w, k, t, x, bias, i)  # w[k] += t · x[i]
                use_int16 = use_int16 and add_int16(w16, k, t, x, i)
                updates += 1
                if len(timed_updates):
                    add(timed_updates, k, t * (seen + step), x, bias, i)
    return updates


@inlined
def needs_update(t: float, z: float, margin: float) -> bool:
    predicted = 1.0 if z >= 0 else -1.0
    return predicted != t or t * z < margin


@compiled
def score(w: Array, x: Array, bias: float, z: Array) -> None:
    """Fills `z[i, k]` with `w[k] · x[i]`, summed exactly as `learn` sums it."""
    w16, use_int16 = as_int16(w, x)
    for i in range(len(x)):
        dot(w, w16, use_int16, x, bias, i, min(i + AHEAD, len(x) - 1), z[i])


class CompiledLinear(Linear):
    """Gives the scores of `Linear` to the last bit, many times faster."""

    def scores(self, x: Matrix) -> Array:
        if is_sparse(x):  # only an estimator that was fitted on dense rows gets here
            return super().scores(x)
        w, z = aligned(self.direction), np.empty((len(x), len(self.direction)))
        if x.dtype not in (np.uint8, np.float32):
            x = x.astype(np.float64, copy=False)
        step = _rows_per_call(w)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            score(w, np.ascontiguousarray(x[rows]), self.unit, z[rows])
        return z

    def batch_size(self, rows: int) -> int:
        perceptrons, width = self.direction.shape
        limit = min(MAX_BATCH_PERCEPTRONS, MAX_BATCH_VALUES // max(rows, width))
        return max(1, limit // perceptrons)

    @classmethod
    def scores_of_each(cls, predictors: Sequence[Self], x: Array) -> list[Array]:
        stacked = np.vstack([predictor.direction for predictor in predictors])
        z = cls(stacked, 1.0, predictors[0].unit).scores(x)
        return [np.ascontiguousarray(part) for part in np.hsplit(z, len(predictors))]


def aligned(weights: Array) -> Array:
    """Returns the weights as `learn` and `score` read them fastest."""
    return compiling.aligned(weights, np.float64, pad_rows=True)


def _rows_per_call(w: Array) -> int:
    return max(1, WORK_PER_CALL // max(w.size, 256))


# The vector code. Nothing below changes what the rule computes.
#
# A compiler may not reorder a floating-point sum, so a plain loop adds one product at a time.
# We fix an order that suits every CPU instead: LANES running sums side by side, folded in
# halves, then the columns left over, then the bias. `model.linear.dot` is the same in NumPy.
#
# On bytes, weights that are small whole numbers also have a copy in 16 bits, `w16`, which a
# CPU multiplies much faster. Both sums are then exact, and so equal. Once a weight outgrows
# the copy, the floats take over.

AHEAD = 4  # a row is fetched from memory this many steps before it is scored
GROUP = 5  # this many perceptrons share one reading of a row, and their sums fit in registers


@inlined
def add(w: Array, k: int, amount: float, x: Array, bias: float, i: int) -> None:
    width = x.shape[1]
    for j in range(width):
        w[k, j] += amount * x[i, j]
    w[k, width] += amount * bias


@inlined
def int16_limit(columns: int) -> int:
    """Returns the largest weight at which neither an update nor a 32-bit sum can overflow."""
    products = columns // (LANES // 2)  # the number of terms in each running sum
    return min(2**15 - 1 - 255, (2**31 - 1) // (255 * max(products, 1)))


@compiled
def as_int16(w: Array, x: Array) -> tuple[Array, bool]:
    """Returns a 16-bit copy of the weights that the lanes cover, and whether it is exact."""
    columns = x.shape[1] - x.shape[1] % LANES
    w16, limit = np.empty((len(w), columns), np.int16), int16_limit(columns)
    if x.itemsize > 1:
        return w16, False
    fits = True
    for k in range(len(w)):
        for j in range(columns):
            w16[k, j] = max(-limit, min(limit, w[k, j]))
            fits &= w16[k, j] == w[k, j]
    return w16, fits


@inlined
def add_int16(w16: Array, k: int, t: float, x: Array, i: int) -> bool:
    """Updates the 16-bit copy, and returns whether the copy is still within its limit."""
    sign, limit, fits = np.int16(t), np.int16(int16_limit(w16.shape[1])), True
    for j in range(w16.shape[1]):
        w16[k, j] += sign * np.int16(x[i, j])
        fits &= (w16[k, j] <= limit) & (w16[k, j] >= -limit)
    return fits


@inlined
def all_lane_sums(w: Array, x: Array, i: int, upcoming: int, z: Array) -> None:
    grouped = len(w) - len(w) % GROUP
    for k in range(0, grouped, GROUP):
        lane_sums(w, k, x, i, upcoming, z, GROUP)
    for k in range(grouped, len(w)):
        lane_sums(w, k, x, i, upcoming, z, 1)


@inlined
def dot(
    w: Array, w16: Array, use_int16: bool, x: Array, bias: float, i: int, upcoming: int, z: Array
) -> None:
    if use_int16:
        all_lane_sums(w16, x, i, upcoming, z)
    else:
        all_lane_sums(w, x, i, upcoming, z)
    width = x.shape[1]
    for k in range(len(w)):
        for j in range(width - width % LANES, width):
            z[k] += w[k, j] * x[i, j]
        z[k] += w[k, width] * bias


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def lane_sums(_: Any, w: Any, k: Any, x: Any, i: Any, upcoming: Any, z: Any, count: Any) -> Any:
    """Sets `count` scores from `z[k]` on, over whole blocks of LANES columns, and prefetches."""
    int32, use_int16 = ir.IntType(32), w.dtype == numba.int16
    if use_int16 and x.dtype != numba.uint8:  # this case is compiled, but never called
        return numba.void(w, numba.intp, x, numba.intp, numba.intp, z, count), lambda *_: None
    products = ir.VectorType(int32 if use_int16 else ir.DoubleType(), LANES)
    running = ir.VectorType(int32, LANES // 2) if use_int16 else products

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, index)

        def load(kind: Any, array: Any, *index: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
            at = builder.bitcast(address(kind, array, *index), vector.as_pointer())
            widen = builder.sext if use_int16 else builder.fpext
            if kind.dtype == numba.uint8:
                widen = builder.zext if use_int16 else builder.uitofp
            return widen(builder.load(at, align=1), products)

        def multiply_add(total: Any, a: Any, b: Any) -> Any:
            if not use_int16:
                return builder.fadd(total, builder.fmul(a, b))
            product = builder.mul(a, b)  # one instruction multiplies and adds neighbours
            even, odd = (_emit_picked(product, range(n, LANES, 2), builder) for n in (0, 1))
            return builder.add(total, builder.add(even, odd))

        weights, first, rows, row, later_row, scores, _ = values
        ks = [builder.add(first, first.type(n)) for n in range(count.literal_value)]
        sums = [cgutils.alloca_once_value(builder, running(None)) for _ in ks]
        width = builder.extract_value(context.make_array(x)(context, builder, rows).shape, 1)
        with cgutils.for_range(builder, builder.udiv(width, width.type(LANES))) as loop:
            column = builder.mul(loop.index, width.type(LANES))
            _emit_prefetch(builder, address(x, rows, later_row, column))
            example = load(x, rows, row, column)
            is_needed = cgutils.true_bit
            if len(ks) > 1 and not use_int16:  # a block of blank pixels adds nothing to any sum
                bits = ir.IntType(LANES * x.dtype.bitwidth).as_pointer()
                block = builder.load(builder.bitcast(address(x, rows, row, column), bits), align=1)
                is_needed = cgutils.is_not_null(builder, block)
            with builder.if_then(is_needed):
                for at, total in zip(ks, sums, strict=True):
                    these = load(w, weights, at, column)
                    builder.store(multiply_add(builder.load(total), these, example), total)
        for at, total in zip(ks, sums, strict=True):
            lanes = builder.load(total)
            if use_int16:
                lanes = builder.sitofp(lanes, ir.VectorType(ir.DoubleType(), running.count))
            builder.store(_emit_folded(lanes, builder), address(z, scores, at))

    return numba.void(w, numba.intp, x, numba.intp, numba.intp, z, count), emit


def _emit_prefetch(builder: Any, address: Any) -> None:
    int32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    hints = [int32(0), int32(3), int32(1)]  # to read, to keep, as data
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *hints])


def _emit_picked(lanes: Any, places: range, builder: Any) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(places))(list(places))
    return builder.shuffle_vector(lanes, lanes, mask)


def _emit_folded(lanes: Any, builder: Any) -> Any:
    """Adds the upper half of the lanes to the lower half, until one number is left."""
    while half := lanes.type.count // 2:
        low, high = (_emit_picked(lanes, range(n, n + half), builder) for n in (0, half))
        lanes = builder.fadd(low, high)
    return builder.extract_element(lanes, ir.IntType(32)(0))


# The vector code of `fast_sparse.py`. It counts the values of an array as if that were flat.

VECTOR = 4  # the number of floats that `add_vector` takes at once
ROUGH_VECTOR = 16  # and that `rough_sums` takes, which is one cache line
DOT_VECTOR = 8  # and that `rough_dot` takes


def _emit_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _emit_repeated(value: Any, vector: Any, builder: Any) -> Any:
    repeated = vector(None)
    for n in range(vector.count):
        repeated = builder.insert_element(repeated, value, ir.IntType(32)(n))
    return repeated


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks the memory for `array[index]`, which need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_prefetch(builder, _emit_address(context, builder, array, *values))

    return numba.void(array, numba.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_vector(_: Any, sums: Any, at: Any, factor: Any, w: Any, start: Any) -> Any:
    """Does `sums[at : at + VECTOR] += factor * w[start : start + VECTOR]`."""
    vector = ir.VectorType(ir.DoubleType(), VECTOR)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total, weights = (
            builder.bitcast(_emit_address(context, builder, kind, *place), vector.as_pointer())
            for kind, place in ((sums, values[:2]), (w, values[3:]))
        )
        factors = _emit_repeated(values[2], vector, builder)
        products = builder.fmul(builder.load(weights, align=8), factors)
        builder.store(builder.fadd(builder.load(total, align=8), products), total, align=8)

    return numba.void(sums, numba.intp, numba.float64, w, numba.intp), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def rough_sums(
    _: Any, w: Any, k: Any, values: Any, columns: Any, start: Any, end: Any, z: Any, count: Any
) -> Any:
    """Sets `z[k : k + count]` to `values[start:end] @ w[columns[start:end], k : k + count]`."""
    vector = ir.VectorType(ir.FloatType(), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def address(kind: Any, array: Any, index: Any) -> Any:
            return _emit_address(context, builder, kind, array, index)

        weights, first, row_values, row_columns, begin, stop, scores, _ = given
        stride = builder.extract_value(context.make_array(w)(context, builder, weights).shape, 1)
        stride = stride if vector.count > 1 else stride.type(1)
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, stop, start=begin) as loop:
            value = builder.load(address(values, row_values, loop.index))
            column = builder.zext(
                builder.load(address(columns, row_columns, loop.index)), stride.type
            )
            at = address(w, weights, builder.add(builder.mul(column, stride), first))
            these = builder.load(builder.bitcast(at, vector.as_pointer()), align=4)
            products = builder.fmul(these, _emit_repeated(value, vector, builder))
            builder.store(builder.fadd(builder.load(total), products), total)
        at = builder.bitcast(address(z, scores, first), vector.as_pointer())
        builder.store(builder.load(total), at, align=4)

    index = numba.intp
    return numba.void(w, index, values, columns, index, index, z, count), emit


@intrinsic  # type: ignore[untyped-decorator]
def rough_dot(_: Any, w: Any, values: Any, columns: Any, start: Any, end: Any) -> Any:
    """Returns `values[start:end] @ w[columns[start:end]]`, added up in no fixed order.

    It reads whole vectors and masks what is another row's, so `values` must hold at least one.
    """
    int32 = ir.IntType(32)
    floats, places = ir.VectorType(ir.FloatType(), DOT_VECTOR), ir.VectorType(int32, DOT_VECTOR)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        def address(argument: int, index: Any) -> Any:
            return _emit_address(context, builder, signature.args[argument], given[argument], index)

        def repeated(index: Any) -> Any:
            return _emit_repeated(builder.trunc(index, int32), places, builder)

        begin, stop, step = given[3], given[4], given[3].type(DOT_VECTOR)
        last = builder.sub(context.make_array(values)(context, builder, given[1]).nitems, step)
        total = cgutils.alloca_once_value(builder, floats(None))
        with cgutils.for_range_slice(builder, begin, stop, step) as (n, _):
            at = builder.select(builder.icmp_signed("<", n, last), n, last)
            weights = floats(None)
            for lane in range(DOT_VECTOR):
                column = builder.load(address(2, builder.add(at, at.type(lane))))
                weight = builder.load(address(0, builder.zext(column, at.type)))
                weights = builder.insert_element(weights, weight, int32(lane))
            these = builder.load(builder.bitcast(address(1, at), floats.as_pointer()), align=4)
            past_n = builder.add(places(list(range(DOT_VECTOR))), repeated(builder.sub(at, n)))
            is_own = builder.icmp_unsigned("<", past_n, repeated(builder.sub(stop, n)))
            products = builder.select(is_own, builder.fmul(these, weights), floats(None))
            builder.store(builder.fadd(builder.load(total), products), total)
        return _emit_folded(builder.load(total), builder)

    return numba.float32(w, values, columns, numba.intp, numba.intp), emit
