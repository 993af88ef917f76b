"""The rule of `textbook.py`, compiled.

It never sees the learning rate. Write the textbook's weights as `rate · v`: an update then adds
plain `t · x` to `v`, and the rate only shrinks the initial weights and the margin. Pixels stay
bytes in the same way. So from zeros, `v` holds whole numbers and every sum is exact.

This is the only file that uses Numba's private parts (`cgutils`, and the context that an
intrinsic is handed). Its public ones can't ask for a vector sum in a fixed order, or a prefetch.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pipeline.learners.compiling import Function, compiled
from pipeline.model import Array
from pipeline.model.linear import LANES


@compiled
def learn(
    w: Array,
    first: int,
    x: Array,
    bias: float,
    y: Array,
    order: Array,
    margin: float,
    lag: Array,
    seen: int,
) -> int:
    """Show the examples `x[order]` to the perceptrons in `w`, and count their updates.

    Row `k` of `w` learns class `first + k` against the rest. Every example has one more input,
    the constant `bias`. For an average, `lag` adds up each update times the number of examples
    `seen` before it; otherwise it has no rows.
    """
    z = np.empty(len(w))
    short, is_short = shortened(w, x)
    updates = 0
    for step in range(len(order)):
        i, soon = order[step], order[min(step + AHEAD, len(order) - 1)]
        dot(w, short, is_short, x, bias, i, soon, z)  # z[k] = w[k] · x[i]
        for k in range(len(w)):
            t = 1.0 if y[i] == first + k else -1.0
            predicted = 1.0 if z[k] >= 0 else -1.0
            if predicted != t or t * z[k] < margin:
                add(w, k, t, x, bias, i)  # w[k] += t · x[i]
                is_short = is_short and add_short(short, k, t, x, i)
                updates += 1
                if len(lag):
                    add(lag, k, t * (seen + step), x, bias, i)
    return updates


@compiled
def score(w: Array, x: Array, bias: float, z: Array) -> None:
    """Fill `z[i, k]` with `w[k] · x[i]`, summed exactly as `learn` sums it."""
    short, is_short = shortened(w, x)
    for i in range(len(x)):
        dot(w, short, is_short, x, bias, i, min(i + AHEAD, len(x) - 1), z[i])


# The vector code. Nothing below changes what the rule computes.
#
# A compiler may not reorder a floating-point sum, so a plain loop adds one product at a time.
# We fix an order that suits every CPU instead: LANES running sums side by side, folded in
# halves, then the columns left over, then the bias. `model.linear.dot` is the same in NumPy.
#
# On bytes, weights that are small whole numbers also have a `short` copy in 16 bits, which a CPU
# multiplies much faster. Both sums are then exact, and so equal. Once a weight outgrows
# the copy, the floats take over.

AHEAD = 4  # rows between the one being fetched from memory and the one being scored
GROUP = 5  # perceptrons that share one reading of a row: their sums still fit in registers
LINE = 8  # weights in a cache line

inlined: Callable[[Function], Function] = numba.njit(forceinline=True, _nrt=False)  # no refcounts


def aligned(weights: Array) -> Array:
    """A copy whose rows start on cache lines, padded with zeros. It is faster to read."""
    rows, columns = weights.shape
    width = columns + -columns % LINE
    block = np.zeros(rows * width + LINE)
    start = -(block.ctypes.data // block.itemsize) % LINE
    copy = block[start : start + rows * width].reshape(rows, width)
    copy[:, :columns] = weights
    return copy


@inlined
def add(w: Array, k: int, amount: float, x: Array, bias: float, i: int) -> None:
    width = x.shape[1]
    for j in range(width):
        w[k, j] += amount * x[i, j]
    w[k, width] += amount * bias


@inlined
def short_limit(columns: int) -> int:
    """Up to here a weight has room for an update, and the 32-bit sums of lanes can't overflow."""
    products = columns // (LANES // 2)  # in each sum
    return min(2**15 - 1 - 255, (2**31 - 1) // (255 * max(products, 1)))


@compiled
def shortened(w: Array, x: Array) -> tuple[Array, bool]:
    """The copy of the weights that lanes cover, and whether it can stand in for them."""
    columns = x.shape[1] - x.shape[1] % LANES
    short, limit = np.empty((len(w), columns), np.int16), short_limit(columns)
    if x.itemsize > 1:
        return short, False
    fits = True
    for k in range(len(w)):
        for j in range(columns):
            short[k, j] = max(-limit, min(limit, w[k, j]))
            fits &= short[k, j] == w[k, j]
    return short, fits


@inlined
def add_short(short: Array, k: int, t: float, x: Array, i: int) -> bool:
    """Tells whether the copy is still within its limit."""
    sign, limit, fits = np.int16(t), np.int16(short_limit(short.shape[1])), True
    for j in range(short.shape[1]):
        short[k, j] += sign * np.int16(x[i, j])
        fits &= (short[k, j] <= limit) & (short[k, j] >= -limit)
    return fits


@inlined
def all_lane_sums(w: Array, x: Array, i: int, soon: int, z: Array) -> None:
    grouped = len(w) - len(w) % GROUP
    for k in range(0, grouped, GROUP):
        lane_sums(w, k, x, i, soon, z, GROUP)
    for k in range(grouped, len(w)):
        lane_sums(w, k, x, i, soon, z, 1)


@inlined
def dot(
    w: Array, short: Array, is_short: bool, x: Array, bias: float, i: int, soon: int, z: Array
) -> None:
    if is_short:
        all_lane_sums(short, x, i, soon, z)
    else:
        all_lane_sums(w, x, i, soon, z)
    width = x.shape[1]
    for k in range(len(w)):
        for j in range(width - width % LANES, width):
            z[k] += w[k, j] * x[i, j]
        z[k] += w[k, width] * bias


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def lane_sums(_: Any, w: Any, k: Any, x: Any, i: Any, soon: Any, z: Any, count: Any) -> Any:
    """Set `count` scores from `z[k]` on, over whole blocks of LANES columns, and fetch a row."""
    int32, is_short = ir.IntType(32), w.dtype == numba.int16
    if is_short and x.dtype != numba.uint8:  # it is compiled, but never called
        return numba.void(w, numba.intp, x, numba.intp, numba.intp, z, count), lambda *_: None
    products = ir.VectorType(int32 if is_short else ir.DoubleType(), LANES)
    running = ir.VectorType(int32, LANES // 2) if is_short else products
    hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, index)

        def load(kind: Any, array: Any, *index: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
            at = builder.bitcast(address(kind, array, *index), vector.as_pointer())
            widen = builder.sext if is_short else builder.fpext
            if kind.dtype == numba.uint8:
                widen = builder.zext if is_short else builder.uitofp
            return widen(builder.load(at, align=1), products)

        def pick(lanes: Any, places: range) -> Any:
            mask = ir.VectorType(int32, len(places))(list(places))
            return builder.shuffle_vector(lanes, lanes, mask)

        def multiply_add(total: Any, a: Any, b: Any) -> Any:
            if not is_short:
                return builder.fadd(total, builder.fmul(a, b))
            product = builder.mul(a, b)  # with its neighbours added, it is one instruction
            even, odd = pick(product, range(0, LANES, 2)), pick(product, range(1, LANES, 2))
            return builder.add(total, builder.add(even, odd))

        weights, first, rows, row, later_row, scores, _ = values
        prefetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        ks = [builder.add(first, first.type(n)) for n in range(count.literal_value)]
        sums = [cgutils.alloca_once_value(builder, running(None)) for _ in ks]
        width = builder.extract_value(context.make_array(x)(context, builder, rows).shape, 1)
        with cgutils.for_range(builder, builder.udiv(width, width.type(LANES))) as loop:
            column = builder.mul(loop.index, width.type(LANES))
            later = builder.bitcast(address(x, rows, later_row, column), cgutils.voidptr_t)
            builder.call(prefetch, [later, int32(0), int32(3), int32(1)])  # read, keep, data
            example = load(x, rows, row, column)
            worth_it = cgutils.true_bit
            if len(ks) > 1 and not is_short:  # a block of blank pixels adds nothing to any sum
                bits = ir.IntType(LANES * x.dtype.bitwidth).as_pointer()
                block = builder.load(builder.bitcast(address(x, rows, row, column), bits), align=1)
                worth_it = cgutils.is_not_null(builder, block)
            with builder.if_then(worth_it):
                for at, total in zip(ks, sums, strict=True):
                    these = load(w, weights, at, column)
                    builder.store(multiply_add(builder.load(total), these, example), total)
        for at, total in zip(ks, sums, strict=True):
            lanes = builder.load(total)
            if is_short:
                lanes = builder.sitofp(lanes, ir.VectorType(ir.DoubleType(), running.count))
            while half := lanes.type.count // 2:
                lanes = builder.fadd(pick(lanes, range(half)), pick(lanes, range(half, 2 * half)))
            builder.store(builder.extract_element(lanes, int32(0)), address(z, scores, at))

    return numba.void(w, numba.intp, x, numba.intp, numba.intp, z, count), emit
