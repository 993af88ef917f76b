"""The evaluate stage, and the `Result` that holds everything that one run has computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.datasets.data import Dataset, Examples, Rows
from pipeline.datasets.transforms import Augmented
from pipeline.evaluation import scoring, separability
from pipeline.evaluation.predictions import Measurement, Predictions, StoredPredictions
from pipeline.learners.training import Training, checked_finite
from pipeline.model import Array, Model
from pipeline.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How well a trained predictor does on the rows that were held out."""

    metrics: dict[str, float]
    predictions: dict[str, Predictions]  # for `test`, and for `val` if there are validation rows
    confusion: Array  # the confusion matrix of the test part
    score_gap: Array  # for each test row, how far its own class's score is behind the highest
    measurements: dict[str, Measurement] = field(default_factory=dict)  # of the plugin's metrics

    @property
    def predicted(self) -> Array:
        """The index of the predicted class of each test row."""
        return self.predictions["test"].predicted


def evaluate(
    training: Training,
    data: Dataset,
    examples: Augmented,
    folds: Predictions | None = None,
    plugin_metrics: Sequence[str] = (),
) -> Evaluation:
    """`folds` are the predictions of a cross-validation, which stand in for a validation part."""
    predictor, n_classes = training.last.predictor, len(data.classes)
    z = held_out_scores(predictor, examples.test)
    if z.shape[1] == len(data.classes) == 2:
        raise ValueError(f"The predictor {predictor.kind} must give one score for two classes.")
    parts = {"test": Predictions.of(data.test, z)}
    if folds:
        parts["val"] = folds
    elif data.val and examples.val:
        parts["val"] = Predictions.of(data.val, held_out_scores(predictor, examples.val))
    results = {
        f"{part}/{name}": value
        for part, predictions in parts.items()
        for name, value in predictions.metrics(n_classes).items()
    }
    measurements = scoring.measure(parts, plugin_metrics, data.classes)
    results |= scoring.results(measurements)
    commonest = np.bincount(data.train.y).argmax()  # a baseline may not see the test labels either
    results["test/baseline"] = float((data.test.y == commonest).mean())
    if n_classes == 2:
        z = np.hstack([z, np.zeros_like(z)])
    return Evaluation(
        results,
        parts,
        confusion=parts["test"].confusion(n_classes),
        score_gap=z.max(axis=1) - z[np.arange(len(z)), data.test.y],
        measurements=measurements,
    )


def held_out_scores(predictor: Predictor, examples: Examples) -> Array:
    return checked_finite(predictor.scores(examples.x))


@dataclass(frozen=True, eq=False)
class Drawings:
    """The files that the plot stage made, and any metrics that it computed for them."""

    files: dict[str, bytes] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Result:
    """What each stage of one run returned."""

    rows: Rows
    data: Dataset
    examples: Augmented
    model: Model
    training: Training
    evaluation: Evaluation
    proof: separability.Outcome | None  # None unless `report.separability` asks for a proof
    seconds: dict[str, float]  # the time that each stage took
    tuned: dict[str, Any] = field(default_factory=dict)  # the values that `train.tune` chose
    tied_keys: tuple[str, ...] = ()  # the tuned keys for which another value scored as well
    drawings: Drawings = field(default_factory=Drawings)

    @property
    def stored_predictions(self) -> StoredPredictions:
        evaluation = self.evaluation
        return StoredPredictions(self.data.classes, evaluation.predictions, evaluation.measurements)

    @property
    def metrics(self) -> dict[str, float]:
        """All the numbers that a run stores, apart from its learning curves."""
        return {
            **self.evaluation.metrics,
            "train/examples_seen": self.training.last.seen,
            "data/train_rows": len(self.data.train),
            "data/test_rows": len(self.data.test),
            "data/features": self.examples.train.x.shape[1],
            **(separability.metrics(self.proof) if self.proof else {}),
            **self.drawings.metrics,
            **{f"time/{stage}": seconds for stage, seconds in self.seconds.items()},
        }
