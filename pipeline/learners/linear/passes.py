"""`train=classic`, `averaged` and `pocket`: passes over the data, until one makes no update."""

from typing import Any

from pydantic import model_validator

from pipeline.config.keys import Whole
from pipeline.datasets.data import Examples
from pipeline.learners.linear.rule import Rule
from pipeline.learners.training import EpochLearner, Keep, Trainer

NAMES = {"last": "classic", "average": "averaged", "best": "pocket"}


class Passes(Rule, EpochLearner):
    epochs: Whole
    keep: Keep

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

    def passes(self, rows: int) -> int:
        return self.epochs

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Trainer:
        from pipeline.learners.linear.state import LinearState

        planes = LinearState(self, examples, n_classes, seed, averaging=self.keep == "average")
        return Trainer(self, planes, seed, self.keep)
