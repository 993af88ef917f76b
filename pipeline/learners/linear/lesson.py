"""`train=lesson`: each iteration draws one positive example, and then one negative."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.config.keys import Whole
from pipeline.learners.linear.rule import Rule

if TYPE_CHECKING:
    from pipeline.datasets.data import Examples
    from pipeline.learners.checkpoint import Checkpoint


class Lesson(Rule):
    counter = "iteration"

    iterations: Whole

    @property
    def length(self) -> int:
        return self.iterations

    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        import numpy as np

        from pipeline.datasets.data import random_stream
        from pipeline.learners.checkpoint import Checkpoint, report
        from pipeline.learners.linear.state import LinearState

        planes, stream = LinearState(self, examples, n_classes, seed), random_stream(seed, "order")
        by_class, counts = np.argsort(examples.y, kind="stable"), np.bincount(examples.y)
        starts = np.cumsum(counts) - counts
        every = self.log_every or max(10, -(-self.iterations // 100))
        done, kept, kept_at = 0, planes.last(), 0
        while True:
            reason = "max_iterations" if done == self.iterations else None
            if reason or done % every == 0:
                if planes.updates > kept_at:
                    kept, kept_at = planes.last(), planes.updates
                yield Checkpoint(done, 2 * done, planes.updates, kept, reason)
            if reason:
                return
            count = min(every - done % every, self.iterations - done, planes.rows_per_call)
            draws = stream.random_sample((count, len(planes.w), 2))
            for k in range(len(planes.w)):
                own = starts[k] + (draws[:, k, 0] * counts[k]).astype(np.int64)
                other = (draws[:, k, 1] * (len(examples) - counts[k])).astype(np.int64)
                other += counts[k] * (other >= starts[k])
                planes.show_one(k, by_class[np.column_stack([own, other]).ravel()])
            done += count
            report(done, self.iterations)
