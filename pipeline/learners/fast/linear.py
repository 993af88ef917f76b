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

from pipeline.learners.fast import Function, compiled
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
    updates = 0
    for step in range(len(order)):
        i, soon = order[step], order[min(step + AHEAD, len(order) - 1)]
        dot(w, x, bias, i, soon, z)  # z[k] = w[k] · x[i]
        for k in range(len(w)):
            t = 1.0 if y[i] == first + k else -1.0
            predicted = 1.0 if z[k] >= 0 else -1.0
            if predicted != t or t * z[k] < margin:
                add(w, k, t, x, bias, i)  # w[k] += t · x[i]
                updates += 1
                if len(lag):
                    add(lag, k, t * (seen + step), x, bias, i)
    return updates


@compiled
def score(w: Array, x: Array, bias: float, z: Array) -> None:
    """Fill `z[i, k]` with `w[k] · x[i]`, summed exactly as `learn` sums it."""
    for i in range(len(x)):
        dot(w, x, bias, i, min(i + AHEAD, len(x) - 1), z[i])


# The vector code. Nothing below changes what the rule computes.
#
# A compiler may not reorder a floating-point sum, so a plain loop adds one product at a time.
# We fix an order that suits every CPU instead: LANES running sums side by side, folded in
# halves, then the columns left over, then the bias. `model.linear.dot` is the same in NumPy.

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
def dot(w: Array, x: Array, bias: float, i: int, soon: int, z: Array) -> None:
    width, grouped = x.shape[1], len(w) - len(w) % GROUP
    for k in range(0, grouped, GROUP):
        lane_sums(w, k, x, i, soon, z, GROUP)
    for k in range(grouped, len(w)):
        lane_sums(w, k, x, i, soon, z, 1)
    for k in range(len(w)):
        for j in range(width - width % LANES, width):
            z[k] += w[k, j] * x[i, j]
        z[k] += w[k, width] * bias


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def lane_sums(_: Any, w: Any, k: Any, x: Any, i: Any, soon: Any, z: Any, count: Any) -> Any:
    """Set `count` scores from `z[k]` on, over whole blocks of LANES columns, and fetch a row."""
    doubles, int32 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
    hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, index)

        def load(kind: Any, array: Any, *index: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
            at = builder.bitcast(address(kind, array, *index), vector.as_pointer())
            widen = builder.uitofp if kind.dtype == numba.uint8 else builder.fpext
            return widen(builder.load(at, align=1), doubles)

        weights, first, rows, row, later_row, scores, _ = values
        prefetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        ks = [builder.add(first, first.type(n)) for n in range(count.literal_value)]
        sums = [cgutils.alloca_once(builder, doubles) for _ in ks]
        for total in sums:
            builder.store(doubles([0.0] * LANES), total)
        width = builder.extract_value(context.make_array(x)(context, builder, rows).shape, 1)
        with cgutils.for_range(builder, builder.udiv(width, width.type(LANES))) as loop:
            column = builder.mul(loop.index, width.type(LANES))
            later = builder.bitcast(address(x, rows, later_row, column), cgutils.voidptr_t)
            builder.call(prefetch, [later, int32(0), int32(3), int32(1)])  # read, keep, data
            example = load(x, rows, row, column)
            worth_it = cgutils.true_bit
            if len(ks) > 1:  # a block of blank pixels adds nothing to any of the sums
                bits = ir.IntType(LANES * x.dtype.bitwidth).as_pointer()
                block = builder.load(builder.bitcast(address(x, rows, row, column), bits), align=1)
                worth_it = cgutils.is_not_null(builder, block)
            with builder.if_then(worth_it):
                for at, total in zip(ks, sums, strict=True):
                    product = builder.fmul(load(w, weights, at, column), example)
                    builder.store(builder.fadd(builder.load(total), product), total)
        for at, total in zip(ks, sums, strict=True):
            lanes = builder.load(total)
            while half := lanes.type.count // 2:
                pick = ir.VectorType(int32, half)
                low = builder.shuffle_vector(lanes, lanes, pick(list(range(half))))
                high = builder.shuffle_vector(lanes, lanes, pick(list(range(half, 2 * half))))
                lanes = builder.fadd(low, high)
            builder.store(builder.extract_element(lanes, int32(0)), address(z, scores, at))

    return numba.void(w, numba.intp, x, numba.intp, numba.intp, z, count), emit
