"""The learners: which examples the kernel sees, and which weights are kept.

The kernel never sees the learning rate. Write the textbook's weights as `rate · v`: an update
then adds plain `t · x` to `v`, and the rate only shrinks the initial weights and the margin.
Pixels stay bytes in the same way. So from zeros, `v` holds whole numbers and every sum is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.config import Lesson, Passes
from pipeline.datasets.data import Examples, normal, random_stream
from pipeline.learners import kernel
from pipeline.model import Array, decide
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import Failure

WORK_PER_CALL = 2**26  # multiplications, after which Python can report progress and hear Ctrl-C


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The state after some iterations or passes, with the weights that would be kept."""

    position: int
    seen: int
    updates: int
    direction: Array  # the weights, before the rate and the pixel scale are applied
    stop_reason: str | None = None  # set on the last one


def checkpoints(
    examples: Examples, n_classes: int, rule: Lesson | Passes, seed: int
) -> Iterator[Checkpoint]:
    """Train, and pause at the start and after every pass or stretch of iterations."""
    shape = (1 if n_classes == 2 else n_classes, examples.x.shape[1] + 1)
    start = np.zeros(shape)
    if rule.init == "random":
        with np.errstate(over="ignore"):
            start = normal(random_stream(seed, "init"), shape) * rule.init_scale
            start = start * examples.bias / rule.learning_rate
    margin = rule.margin * examples.bias**2 / rule.learning_rate
    stream = random_stream(seed, "order")
    if isinstance(rule, Lesson):
        return _draw_pairs(kernel.aligned(start), examples, rule, margin, stream)
    return _make_passes(kernel.aligned(start), examples, rule, margin, stream)


def _draw_pairs(
    w: Array, examples: Examples, rule: Lesson, margin: float, stream: np.random.RandomState
) -> Iterator[Checkpoint]:
    """The lesson's rule: in each iteration, one positive example and then one negative."""
    x, y, bias = examples.x, examples.y, examples.bias
    by_class, counts = np.argsort(y, kind="stable"), np.bincount(y)
    starts = np.cumsum(counts) - counts
    every = rule.log_every or max(10, -(-rule.iterations // 100))
    done = updates = 0
    while True:
        reason = "max_iterations" if done == rule.iterations else None
        if reason or done % every == 0:
            yield Checkpoint(done, 2 * done, updates, _trimmed(w, examples), reason)
        if reason:
            return
        count = min(every - done % every, rule.iterations - done, _rows_per_call(w))
        draws = stream.random_sample((count, len(w), 2))
        for k in range(len(w)):
            own = starts[k] + (draws[:, k, 0] * counts[k]).astype(np.int64)
            other = (draws[:, k, 1] * (len(y) - counts[k])).astype(np.int64)
            other += counts[k] * (other >= starts[k])
            order = by_class[np.column_stack([own, other]).ravel()]
            updates += kernel.learn(w[k : k + 1], k, x, bias, y, order, margin, w[:0], 0)
        done += count
        _report(done, rule.iterations)


def _make_passes(
    w: Array, examples: Examples, rule: Passes, margin: float, stream: np.random.RandomState
) -> Iterator[Checkpoint]:
    """Passes over all the examples, until one of them makes no update."""
    x, y, bias = examples.x, examples.y, examples.bias
    lag = kernel.aligned(np.zeros_like(w)) if rule.keep == "average" else w[:0]
    kept, most_right = _trimmed(w, examples), -1
    seen = updates = 0
    yield Checkpoint(0, 0, 0, kept, None if rule.epochs else "max_epochs")
    for epoch in range(1, rule.epochs + 1):
        order = stream.permutation(len(y)) if rule.shuffle else np.arange(len(y))
        updates_before, step = updates, _rows_per_call(w)
        for start in range(0, len(order), step):
            rows = order[start : start + step]
            updates += kernel.learn(w, 0, x, bias, y, rows, margin, lag, seen)
            seen += len(rows)
            _report(seen, rule.epochs * len(y))

        last = _trimmed(w, examples)
        if rule.keep == "last":
            kept = last
        elif rule.keep == "average":  # an update counts for every example from its own on
            kept = last - _trimmed(lag, examples) / seen
        elif (right := np.count_nonzero(decide(scores(last, examples)) == y)) > most_right:
            kept, most_right = last, int(right)

        if updates == updates_before:
            yield Checkpoint(epoch, seen, updates, kept, "converged")
            return
        yield Checkpoint(epoch, seen, updates, kept, "max_epochs" if epoch == rule.epochs else None)


def _report(done: int, total: int) -> None:
    interrupts.check()  # Numba can swallow a Ctrl-C while it loads the kernel
    progress.report("Training", done, total)


def scores(direction: Array, examples: Examples) -> Array:
    """A row for each example, and a column for each row of `direction`."""
    w, z = kernel.aligned(direction), np.empty((len(examples.x), len(direction)))
    for start in range(0, len(z), step := _rows_per_call(w)):
        rows = slice(start, start + step)
        kernel.score(w, examples.x[rows], examples.bias, z[rows])
    return finite(z)


def finite(numbers: Array) -> Array:
    if not np.isfinite(numbers).all():
        raise Failure(
            "The weights or their scores overflowed. Bring train.learning_rate nearer to 1, "
            "lower features.degree, or scale the data."
        )
    return numbers


def _trimmed(w: Array, examples: Examples) -> Array:
    return finite(w[:, : examples.x.shape[1] + 1].copy())


def _rows_per_call(w: Array) -> int:
    return max(1, WORK_PER_CALL // max(w.size, 256))
