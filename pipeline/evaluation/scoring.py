"""The result of a trained predictor on the rows that were held out."""

from dataclasses import dataclass

import numpy as np

from pipeline.datasets.data import Dataset
from pipeline.datasets.transforms import Augmented
from pipeline.evaluation.curve import Training
from pipeline.evaluation.predictions import Predictions
from pipeline.learners.checkpoint import finite
from pipeline.model import Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: dict[str, float]
    predictions: dict[str, Predictions]  # of `test`, and of `val` if there is one
    confusion: Array  # of the test part
    wrongness: Array  # for each test row: how far its class is behind the winner
    train_wrong: Array  # for each training row

    @property
    def predicted(self) -> Array:
        return self.predictions["test"].predicted


def evaluate(
    training: Training, data: Dataset, examples: Augmented, folds: Predictions | None = None
) -> Evaluation:
    """`folds` are the predictions of a cross-validation, which stand in for a validation part."""
    predictor = training.last.predictor
    z, n_classes = finite(predictor.scores(examples.test.x)), len(data.classes)
    parts = {"test": Predictions.of(data.test, z)}
    if folds:
        parts["val"] = folds
    elif data.val and examples.val:
        parts["val"] = Predictions.of(data.val, finite(predictor.scores(examples.val.x)))
    results = {
        f"{part}/{name}": value
        for part, predictions in parts.items()
        for name, value in predictions.metrics(n_classes).items()
    }
    results["test/baseline"] = float((data.test.y == np.bincount(data.train.y).argmax()).mean())
    if n_classes == 2:
        z = np.hstack([z, np.zeros_like(z)])
    return Evaluation(
        results,
        parts,
        confusion=parts["test"].confusion(n_classes),
        wrongness=z.max(axis=1) - z[np.arange(len(z)), data.test.y],
        train_wrong=training.wrong,
    )
