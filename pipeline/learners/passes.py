"""`train=classic`, `averaged` and `pocket`: passes over the data, until one makes no update."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from pipeline.config.values import Whole
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.checkpoint import Checkpoint, finite, report
from pipeline.learners.rule import Rule
from pipeline.model.predictor import decide

NAMES = {"last": "classic", "average": "averaged", "best": "pocket"}


class Passes(Rule):
    epochs: Whole
    shuffle: bool
    keep: Literal["last", "average", "best"]

    @model_validator(mode="before")
    @classmethod
    def _named_for_what_it_keeps(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The three differ in nothing else, so `train=pocket train.keep=last` is classic."""
        return keys | {"name": NAMES.get(str(keys.get("keep")), "classic")}

    @property
    def length(self) -> int:
        return self.epochs

    @property
    def uses_seed(self) -> bool:
        return self.shuffle or self.init == "random"

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        from pipeline.learners.planes import Planes

        planes = Planes(self, examples, n_classes, seed, averaging=self.keep == "average")
        stream, kept, most_right = random_stream(seed, "order"), planes.last(), -1
        yield Checkpoint(0, 0, 0, kept, None if self.epochs else "max_epochs")
        for epoch in range(1, self.epochs + 1):
            order = stream.permutation(len(examples)) if self.shuffle else np.arange(len(examples))
            updates_before = planes.updates
            for start in range(0, len(order), planes.rows_per_call):
                planes.show(order[start : start + planes.rows_per_call])
                report(planes.seen, self.epochs * len(order))

            if self.keep == "last":
                kept = planes.last()
            elif self.keep == "average":
                kept = planes.average()
            else:
                last = planes.last()
                right = int((decide(finite(last.scores(examples.x))) == examples.y).sum())
                if right > most_right:
                    kept, most_right = last, right

            if planes.updates == updates_before:
                yield Checkpoint(epoch, planes.seen, planes.updates, kept, "converged")
                return
            reason = "max_epochs" if epoch == self.epochs else None
            yield Checkpoint(epoch, planes.seen, planes.updates, kept, reason)
