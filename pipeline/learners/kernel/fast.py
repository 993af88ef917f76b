"""The rule of `textbook.py`, compiled. `KernelState` keeps the updates, and each row's scores.

A score is a sum over the updates so far. Each row keeps its sum from one pass to the next, and
adds only the updates that it has not counted yet. So the kernel of a row and an update is computed
once in the whole training, and the learning curve costs almost nothing. No kernel matrix is kept.

An update is stored as a row's number and its votes. The votes, and so the scores, have two halves.
The first half has the label `t` for each perceptron that was updated. The second half has the same
times the number of examples seen before, from which the average is made, as in `linear/fast.py`.
"""

import numpy as np

from pipeline.datasets.data import Examples, blocks
from pipeline.learners.compiling import (  # the subroutines' digest is a35c308e
    WORK_PER_CALL,
    compiled,
    exp_minus,
    find_nonzero,
    read_only,
    row_times_matrix,
)
from pipeline.learners.training import checked_finite
from pipeline.model import Array
from pipeline.model.kernel import Kernel, SupportVectors
from pipeline.model.predictor import Predictor
from pipeline.runtime import progress

MULTIPLICATIONS_PER_SECOND = 1e10  # roughly, on a laptop
SLOW_SECONDS = 15 * 60  # the user is warned of a training that may take longer


class KernelState:
    """The kernel perceptron while it is being trained.

    The recent updates are those that some rows have not yet added to their scores.
    """

    def __init__(
        self,
        kernel: Kernel,
        examples: Examples,
        n_classes: int,
        rate: float,
        margin: float,
        planned: int,
    ) -> None:
        self.kernel, self.rate, self.margin = kernel, rate, margin * kernel.unit / rate
        self.perceptrons = 1 if n_classes == 2 else n_classes
        self.seen = self.updates = self.updating_rows = 0
        self.planned, self.has_estimated_time = planned, False
        self._continue_on(examples, examples.x[:0], np.zeros((0, 2 * self.perceptrons)))

    @property
    def examples(self) -> Examples:
        return self._examples

    @examples.setter
    def examples(self, examples: Examples) -> None:
        self._continue_on(examples, *self._support())

    def _continue_on(self, examples: Examples, vectors: Array, votes: Array) -> None:
        """`vectors` and `votes` are the support vectors that earlier examples have left."""
        self._examples, self.earlier = examples, (vectors, votes)
        self.train = RunningScores(self.kernel, examples.x, vectors, votes)
        self.running, self.rows_per_call = {examples: self.train}, self.train.block_rows
        self.votes = np.zeros_like(self.train.z)  # the sum of each training row's votes
        capacity = len(examples) + self.rows_per_call
        self.recent_rows = np.empty(capacity, np.int64)
        self.recent_votes = np.empty((capacity, votes.shape[1]))
        self.recent, self.flushed_at = 0, self.seen
        self.latest: tuple[Predictor, int] | None = None

    def learn(self, rows: Array) -> None:
        """Scores these rows at once. Then walks through them, and adds each update's votes."""
        if self.seen - self.flushed_at >= len(self.examples):
            self._flush()
        y, before, self.latest = self.examples.y[rows], self.recent, None
        block = ScoreBuffer(self.train, rows, self.train)
        block.add(self.recent_rows[:before], self.recent_votes[:before], self.train.counted[rows])
        position, none_counted = -1, np.zeros(len(rows), np.int64)
        while True:
            votes = self.recent_votes[self.recent]
            position = next_update(block.z, y, position + 1, self.margin, self.seen, votes)
            if position == len(rows):
                break
            block.add(rows[position : position + 1], votes[None], none_counted)
            self.recent_rows[self.recent] = rows[position]
            self.recent += 1
        self.train.z[rows], self.train.counted[rows] = checked_finite(block.z.T), self.recent
        new_votes = self.recent_votes[before : self.recent]
        np.add.at(self.votes, self.recent_rows[before : self.recent], new_votes)
        self.seen += len(rows)
        self.updates += int(np.count_nonzero(new_votes[:, : self.perceptrons]))
        self.updating_rows += len(new_votes)
        self._warn_if_slow(rows, len(new_votes) / len(rows))

    def _flush(self) -> None:
        """Adds the recent updates to the scores of all rows, and empties the list of them."""
        recent = slice(self.recent)
        for scores in self.running.values():
            scores.add(self.train, self.recent_rows[recent], self.recent_votes[recent])
        self.recent, self.flushed_at = 0, self.seen

    def _warn_if_slow(self, rows: Array, share: float) -> None:
        """Estimates the remaining time once, from the `share` of rows that make an update."""
        if self.has_estimated_time or self.updating_rows < 5000:
            return
        self.has_estimated_time = True
        per_pair = np.count_nonzero(self.examples.x[rows]) / len(rows) + 20
        pairs = len(self.examples) * share * (self.planned - self.seen)
        seconds = pairs * per_pair / MULTIPLICATIONS_PER_SECOND
        if seconds > SLOW_SECONDS:
            time = (
                f"{seconds / 3600:,.0f} hours" if seconds > 7200 else f"{seconds / 60:.0f} minutes"
            )
            progress.tell(
                f"{share:.0%} of the examples still make an update, and each update slows all that "
                f"follows. If that goes on, train=kernel needs roughly {time}. Stop with Ctrl-C, "
                "and lower dataset.train_size or train.epochs, or choose train=mlp."
            )

    def last(self) -> "CompiledSupportVectors":
        return self._predictor(averaged_over=0)

    def average(self) -> "CompiledSupportVectors":
        return self._predictor(averaged_over=self.seen)

    def _predictor(self, averaged_over: int) -> "CompiledSupportVectors":
        vectors, votes = self._support()
        scale = self.rate / self.kernel.unit / max(averaged_over, 1)
        votes = _merge_halves(votes, averaged_over)
        predictor = CompiledSupportVectors(self.kernel, vectors, votes, scale)
        self.latest = predictor, averaged_over
        return predictor

    def _support(self) -> tuple[Array, Array]:
        """Returns the support vectors, which are the rows that have made an update, with votes."""
        (vectors, votes), rows = self.earlier, self.votes.any(axis=1)
        return np.vstack([vectors, self.examples.x[rows]]), np.vstack([votes, self.votes[rows]])

    def scores(self, predictor: Predictor, examples: Examples) -> Array:
        """Returns a predictor's scores. Those of the latest one are read from the running scores.

        The running scores are rounded differently. Where that could change a row's class, the
        predictor itself scores the row.
        """
        if self.latest is None or predictor is not self.latest[0]:
            return predictor.scores(examples.x)
        self._flush()
        if examples not in self.running:
            self.running[examples] = RunningScores(self.kernel, examples.x, *self._support())
        z = _merge_halves(self.running[examples].z, self.latest[1])
        ranked = np.sort(z, axis=1)
        lead = np.abs(z[:, 0]) if self.perceptrons == 1 else ranked[:, -1] - ranked[:, -2]
        rounding = 1e-9 * max(np.abs(z).max(), self.latest[1])
        if self.updates and (is_close := lead <= rounding).any():
            z[is_close] = predictor.scores(examples.x[is_close])
        return z


def _merge_halves(halves: Array, averaged_over: int) -> Array:
    """Returns the last votes or scores or, for an average, their sum over that many examples."""
    last, timed = np.hsplit(halves, 2)
    return last * averaged_over - timed if averaged_over else last.copy()


class CompiledSupportVectors(SupportVectors):
    """Gives the scores of `SupportVectors` to the last bit, many times faster."""

    def scores(self, x: Array) -> Array:
        return RunningScores(self.kernel, self.as_bytes_if_exact(x), self.vectors, self.votes).z


class KernelRows:
    """Rows, with the term of the kernel that depends on each row alone."""

    def __init__(self, kernel: Kernel, x: Array) -> None:
        self.kernel, self.x = kernel, read_only(x)
        with np.errstate(over="ignore"):  # overflow is found later, in the scores
            self.norms = np.concatenate([np.empty(0), *map(kernel.norms, blocks(x))])


class RunningScores(KernelRows):
    """Rows with their scores `z`, and the number of recent updates that each has `counted`."""

    def __init__(self, kernel: Kernel, x: Array, vectors: Array, votes: Array) -> None:
        super().__init__(kernel, x)
        self.block_rows = 512 if x.dtype == np.uint8 else 128  # so many rows stay in the cache
        self.z, self.counted = np.zeros((len(x), votes.shape[1])), np.zeros(len(x), np.int64)
        self.add(KernelRows(kernel, vectors), np.arange(len(vectors)), votes)

    def add(self, vectors: KernelRows, rows: Array, votes: Array) -> None:
        """Adds the votes of `vectors.x[rows]` that are not yet counted, and resets the counts."""
        behind = np.argsort(self.counted, kind="stable")
        behind = behind[self.counted[behind] < len(rows)]
        for start in range(0, len(behind), self.block_rows):
            some = behind[start : start + self.block_rows]
            block = ScoreBuffer(self, some, vectors)
            block.add(rows, votes, self.counted[some])
            self.z[some] = block.z.T
        self.counted[:] = 0


class ScoreBuffer:
    """A copy of a few hundred rows and their scores, with one row in each column.

    In this layout the compiled code adds a support vector's vote to all these rows side by side.
    """

    def __init__(self, source: RunningScores, rows: Array, vectors: KernelRows) -> None:
        x, self.vectors = source.x[rows], vectors
        is_bytes = x.dtype == vectors.x.dtype == np.uint8 and x.shape[1] * 255**2 < 2**31
        self.columns = x.T.astype(np.uint8 if is_bytes else np.float64, "C")
        self.norms, self.z = source.norms[rows], np.ascontiguousarray(source.z[rows].T)
        dots = np.empty(len(x), np.int32 if is_bytes else np.float64)
        self.buffers = (np.empty(x.shape[1], np.uint32), dots, np.empty(len(x)), np.empty(len(x)))

    def add(self, rows: Array, votes: Array, counted: Array) -> None:
        """Adds the votes of `vectors.x[rows]`. Column `u` skips the first `counted[u]` of them."""
        vectors, step = self.vectors, max(1, 16 * WORK_PER_CALL // (self.columns.size + 2**14))
        for start in range(counted.min(), len(rows), step):
            some = slice(start, start + step)
            add_votes(
                vectors.kernel,
                vectors.x,
                vectors.norms,
                rows[some],
                read_only(votes[some]),
                counted - start,
                self.columns,
                self.norms,
                self.z,
                self.buffers,
            )


@compiled
def add_votes(
    kernel: Kernel,
    x: Array,
    norms: Array,
    rows: Array,
    votes: Array,
    counted: Array,
    columns: Array,
    column_norms: Array,
    z: Array,
    buffers: tuple[Array, Array, Array, Array],
) -> None:
    """Adds `votes[n] · kernel(x[rows[n]], column)` to the scores of each column, in order.

    Column `u` has already counted the first `counted[u]` of these votes.
    """
    nonzero, dots, cosine, similarity = buffers
    for n in range(len(rows)):
        row, norm = x[rows[n]], norms[rows[n]]
        row_times_matrix(row, nonzero, find_nonzero(row, nonzero), columns, dots)
        if kernel.degree == 0:
            for u in range(len(dots)):
                distance = column_norms[u] + norm - 2.0 * dots[u]
                distance = 0.0 if distance < 0 else distance
                similarity[u] = exp_minus(distance * (kernel.gamma / kernel.unit_squared))
        else:
            for u in range(len(dots)):
                product = kernel.gamma * dots[u] + kernel.unit_squared
                similarity[u] = cosine[u] = product * column_norms[u] * norm
            for _ in range(kernel.degree - 1):
                for u in range(len(dots)):
                    similarity[u] *= cosine[u]
        for u in range(len(dots)):
            similarity[u] = similarity[u] if n >= counted[u] else 0.0
        for k in range(len(z)):
            amount = votes[n, k]
            if amount != 0:
                for u in range(len(dots)):
                    z[k, u] += amount * similarity[u]


@compiled
def next_update(z: Array, y: Array, start: int, margin: float, seen: int, votes: Array) -> int:
    """Returns the first column of `z`, from `start` on, that makes an update, and fills `votes`.

    If no column makes an update, it returns the number of columns.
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
