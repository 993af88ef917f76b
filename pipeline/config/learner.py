"""The `train` section of a config: a learner, with its settings."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar

from pipeline.config.keys import Count, Meaning, Section

if TYPE_CHECKING:
    from pipeline.datasets.data import Examples
    from pipeline.learners.checkpoint import Checkpoint
    from pipeline.model import Array
    from pipeline.model.predictor import Predictor
    from pipeline.runtime.plugins import Plugin


class Learner(Section):
    """A subclass adds its keys as fields, and says how it trains. See `pipeline/learners/`."""

    counter: ClassVar[str] = "epoch"  # what a checkpoint's position counts, or "iteration"
    is_exact: ClassVar[bool] = True  # the same training gives the same bits on every machine

    name: str
    log_every: Annotated[Count | None, Meaning.DISPLAY]

    @abstractmethod
    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        """Train, and pause now and then. Only the last checkpoint has a `stop_reason`."""

    def check(self) -> None:
        """Refuse what only shows when it is about to train. A stored config opens without this."""

    @property
    def title(self) -> str:
        return self.name

    @property
    def plugin(self) -> "Plugin | None":
        """The user's file, if it trains with that."""
        return None

    @property
    def length(self) -> int:
        """The highest position that a checkpoint can have."""
        return 1

    @property
    def uses_seed(self) -> bool:
        """If not, one run says all that more seeds could."""
        return True

    def measure(self, predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
        """Its own curves, such as its loss, from the scores of the training rows."""
        return {}
