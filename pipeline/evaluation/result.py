"""All that the stages find out in one run."""

from dataclasses import dataclass, field

from pipeline.datasets.data import Dataset, Rows
from pipeline.datasets.transforms import Augmented
from pipeline.evaluation import separability
from pipeline.evaluation.curve import Training
from pipeline.evaluation.scoring import Evaluation
from pipeline.model import Model


@dataclass(frozen=True, eq=False)
class Drawings:
    files: dict[str, bytes] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # that were found on the way


@dataclass(frozen=True, eq=False)
class Result:
    rows: Rows
    data: Dataset
    examples: Augmented
    model: Model
    training: Training
    scored: Evaluation
    answer: separability.Answer | None
    seconds: dict[str, float]  # of each stage
    drawings: Drawings = field(default_factory=Drawings)

    @property
    def metrics(self) -> dict[str, float]:
        """The results, without the curves."""
        return {
            **self.scored.metrics,
            "train/examples_seen": self.training.last.seen,
            "data/train_rows": len(self.data.train),
            "data/test_rows": len(self.data.test),
            "data/features": self.examples.train.x.shape[1],
            **(separability.metrics(self.answer) if self.answer else {}),
            **self.drawings.metrics,
            **{f"time/{stage}": seconds for stage, seconds in self.seconds.items()},
        }
