"""Cross-validation: each fold is predicted by a model that was fitted without it."""

from collections import deque

from pipeline.config import Config
from pipeline.datasets import splitting, transforms
from pipeline.datasets.data import Rows
from pipeline.evaluation.predictions import Predictions
from pipeline.learners.checkpoint import finite
from pipeline.runtime import progress


def predict(rows: Rows, config: Config) -> Predictions | None:
    """None if the config has no folds."""
    found = []
    for number, fold in enumerate(splitting.folds(rows, config.dataset)):
        progress.report("Cross-validating", number, config.dataset.folds * config.dataset.repeats)
        examples = transforms.augment(fold, config.features)
        # The training on all the rows has already given any advice.
        with progress.listening(lambda *_: None), progress.collected():
            checkpoints = config.train.checkpoints(examples.train, len(fold.classes), config.seed)
            [last] = deque(checkpoints, maxlen=1)
        z = finite(last.predictor.scores(examples.test.x))
        found.append(Predictions.of(fold.test, z, number))
    return Predictions.joined(found) if found else None
