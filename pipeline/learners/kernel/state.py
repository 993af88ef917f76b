"""The kernel perceptron while it trains: which rows made updates, and every row's running scores.

A score is a sum over the updates so far. Each row keeps its sum from one pass to the next, and
adds only the updates that it has not counted yet. So a pair of a row and an update is worked out
once in the whole training, and the learning curve comes almost free. No matrix of pairs is kept.
"""

import numpy as np

from pipeline.datasets.data import Examples, blocks
from pipeline.learners import nonlinear
from pipeline.learners.checkpoint import finite
from pipeline.learners.compiling import WORK_PER_CALL, read_only
from pipeline.model import Array
from pipeline.model.kernel import Kernel, SupportVectors
from pipeline.model.predictor import Predictor
from pipeline.runtime import progress

MULTIPLICATIONS_PER_SECOND = 1e10  # roughly, on a laptop
WORTH_A_NOTICE = 15 * 60  # seconds


class Sized:
    """Rows, with what the kernel needs to know of each."""

    def __init__(self, kernel: Kernel, x: Array) -> None:
        self.kernel, self.x = kernel, read_only(x)
        with np.errstate(over="ignore"):  # the scores are checked
            self.sizes = np.concatenate([np.empty(0), *map(kernel.sizes, blocks(x))])
        self.per_block = 512 if x.dtype == np.uint8 else 128  # then one stays in the cache


class Block:
    """Some of the rows, ready to be voted on by the rows of `voters`."""

    def __init__(self, all_rows: Sized, rows: Array, z: Array, voters: Sized) -> None:
        x, self.voters = all_rows.x[rows], voters
        is_bytes = x.dtype == voters.x.dtype == np.uint8 and x.shape[1] * 255**2 < 2**31
        self.columns = x.T.astype(np.uint8 if is_bytes else np.float64, "C")
        self.sizes, self.z = all_rows.sizes[rows], np.ascontiguousarray(z[rows].T)
        dots = np.empty(len(x), np.int32 if is_bytes else np.float64)
        self.room = (np.empty(x.shape[1], np.uint32), dots, np.empty(len(x)), np.empty(len(x)))
        self.none = np.zeros(len(x), np.int64)

    def add(self, rows: Array, votes: Array, counted: Array) -> None:
        """Add the votes of these rows. Each row here has already `counted` the first so many."""
        voters, step = self.voters, max(1, 16 * WORK_PER_CALL // (self.columns.size + 2**14))
        for start in range(counted.min(), len(rows), step):
            some = slice(start, start + step)
            nonlinear.vote(
                voters.kernel,
                voters.x,
                voters.sizes,
                rows[some],
                read_only(votes[some]),
                counted - start,
                self.columns,
                self.sizes,
                self.z,
                self.room,
            )


class Tally(Sized):
    """Rows with their running scores, and how many of the recent updates each has counted."""

    def __init__(self, kernel: Kernel, x: Array, vectors: Array, votes: Array) -> None:
        super().__init__(kernel, x)
        self.z, self.counted = np.zeros((len(x), votes.shape[1])), np.zeros(len(x), np.int64)
        self.catch_up(Sized(kernel, vectors), np.arange(len(vectors)), votes)

    def catch_up(self, voters: Sized, rows: Array, votes: Array) -> None:
        """Count all these votes, and start counting anew."""
        behind = np.argsort(self.counted, kind="stable")
        behind = behind[self.counted[behind] < len(rows)]
        for start in range(0, len(behind), self.per_block):
            some = behind[start : start + self.per_block]
            block = Block(self, some, self.z, voters)
            block.add(rows, votes, self.counted[some])
            self.z[some] = block.z.T
        self.counted[:] = 0


class CompiledSupportVectors(SupportVectors):
    """The same scores, to the last bit, many times faster."""

    def scores(self, x: Array) -> Array:
        return Tally(self.kernel, self.narrowed(x), self.vectors, self.votes).z


class KernelState:
    """Its votes and scores have two halves: a column for each perceptron, and then their lags.

    A lag adds up each update times the number of examples seen before it, as in `fast/linear.py`.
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
        self.planned, self.has_judged_time = planned, False
        self._take(examples, examples.x[:0], np.zeros((0, 2 * self.perceptrons)))

    @property
    def examples(self) -> Examples:
        return self._examples

    @examples.setter
    def examples(self, examples: Examples) -> None:
        self._take(examples, *self._support())

    def _take(self, examples: Examples, vectors: Array, votes: Array) -> None:
        """Go on with these examples. `vectors` and `votes` are what earlier ones have left."""
        self._examples, self.earlier = examples, (vectors, votes)
        self.train = Tally(self.kernel, examples.x, vectors, votes)
        self.tallies, self.rows_per_call = {examples: self.train}, self.train.per_block
        self.votes = np.zeros_like(self.train.z)  # all that each row has cast
        room = len(examples) + self.rows_per_call
        self.recent_rows = np.empty(room, np.int64)
        self.recent_votes = np.empty((room, votes.shape[1]))
        self.recent, self.settled_at = 0, self.seen
        self.latest: tuple[Predictor, int] | None = None

    def show(self, rows: Array) -> None:
        """Score a block at once. Then walk through it, and add each update to its scores."""
        if self.seen - self.settled_at >= len(self.examples):
            self._settle()
        y, before, self.latest = self.examples.y[rows], self.recent, None
        block = Block(self.train, rows, self.train.z, self.train)
        block.add(self.recent_rows[:before], self.recent_votes[:before], self.train.counted[rows])
        at = -1
        while True:
            votes = self.recent_votes[self.recent]
            at = nonlinear.next_update(block.z, y, at + 1, self.margin, self.seen, votes)
            if at == len(rows):
                break
            block.add(rows[at : at + 1], votes[None], block.none)
            self.recent_rows[self.recent] = rows[at]
            self.recent += 1
        self.train.z[rows], self.train.counted[rows] = finite(block.z.T), self.recent
        cast = self.recent_votes[before : self.recent]
        np.add.at(self.votes, self.recent_rows[before : self.recent], cast)
        self.seen += len(rows)
        self.updates += int(np.count_nonzero(cast[:, : self.perceptrons]))
        self.updating_rows += len(cast)
        self._judge_time(rows, len(cast) / len(rows))

    def _settle(self) -> None:
        for tally in self.tallies.values():
            recent = slice(self.recent)
            tally.catch_up(self.train, self.recent_rows[recent], self.recent_votes[recent])
        self.recent, self.settled_at = 0, self.seen

    def _judge_time(self, rows: Array, share: float) -> None:
        """Once, after a few seconds' work: at this `share` of updates, how long is the rest?"""
        if self.has_judged_time or self.updating_rows < 5000:
            return
        self.has_judged_time = True
        per_pair = np.count_nonzero(self.examples.x[rows]) / len(rows) + 20
        pairs = len(self.examples) * share * (self.planned - self.seen)
        seconds = pairs * per_pair / MULTIPLICATIONS_PER_SECOND
        if seconds > WORTH_A_NOTICE:
            time = (
                f"{seconds / 3600:,.0f} hours" if seconds > 7200 else f"{seconds / 60:.0f} minutes"
            )
            progress.tell(
                f"{share:.0%} of the examples still make an update, and each update slows all that "
                f"follows. If that goes on, train=kernel needs roughly {time}. Stop with Ctrl-C, "
                "and lower dataset.train_size or train.epochs, or choose train=mlp."
            )

    def last(self) -> CompiledSupportVectors:
        return self._predictor(0)

    def average(self) -> CompiledSupportVectors:
        return self._predictor(self.seen)

    def _predictor(self, averaged_over: int) -> CompiledSupportVectors:
        vectors, votes = self._support()
        scale = self.rate / self.kernel.unit / max(averaged_over, 1)
        predictor = CompiledSupportVectors(
            self.kernel, vectors, self._mixed(votes, averaged_over), scale
        )
        self.latest = predictor, averaged_over
        return predictor

    def _support(self) -> tuple[Array, Array]:
        (vectors, votes), rows = self.earlier, self.votes.any(axis=1)
        return np.vstack([vectors, self.examples.x[rows]]), np.vstack([votes, self.votes[rows]])

    def _mixed(self, halves: Array, averaged_over: int) -> Array:
        """The last state, or the sum of the states after each of so many examples."""
        now, lag = np.hsplit(halves, 2)
        return now * averaged_over - lag if averaged_over else now.copy()

    def scores(self, predictor: Predictor, examples: Examples) -> Array:
        """Its latest predictor's decisions, and but for rounding its scores, from the tallies."""
        if self.latest is None or predictor is not self.latest[0]:
            return predictor.scores(examples.x)
        self._settle()
        if examples not in self.tallies:
            self.tallies[examples] = Tally(self.kernel, examples.x, *self._support())
        z = self._mixed(self.tallies[examples].z, self.latest[1])
        ranked = np.sort(z, axis=1)
        lead = np.abs(z[:, 0]) if self.perceptrons == 1 else ranked[:, -1] - ranked[:, -2]
        rounding = 1e-9 * max(np.abs(z).max(), self.latest[1])
        if self.updates and (is_close := lead <= rounding).any():
            z[is_close] = predictor.scores(examples.x[is_close])
        return z
