"""The stages of a run: load → split → augment → train → evaluate → plot.

Each stage takes plain values and returns plain values. Storing a run is not done here.
`memo.of(f, x)` is `f(x)`, computed only once for all the jobs that a worker runs on the same data.
"""

from dataclasses import replace
from typing import NamedTuple

from pipeline.config import Config
from pipeline.datasets import sources, splitting, transforms
from pipeline.datasets.data import Dataset, Rows
from pipeline.evaluation import scoring, separability
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.result import Result, evaluate, held_out_scores
from pipeline.learners import sparse_input
from pipeline.learners.steps import with_frame_for_each_update
from pipeline.learners.training import Training, train, train_with_curve
from pipeline.model import Model
from pipeline.model.sparse import is_sparse
from pipeline.plots import draw
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo, Stopwatch


class Fitted(NamedTuple):
    """What `fit` returns: the model, the features that it was trained on, and its training."""

    model: Model
    examples: transforms.Augmented
    training: Training


def run(
    config: Config, memo: Memo, proof: separability.Outcome | None = None, name: str = ""
) -> Result:
    """Runs all the stages. A sweep passes the `proof` of separability that its jobs share."""
    timed = Stopwatch(memo)
    with timed("load"):
        rows = sources.read(config.dataset, memo)
        data = memo.of(splitting.split, rows, config.dataset)
    model, examples, training = fit(data, config, timed, with_curve=True)
    with timed("evaluate"):
        folds = cross_validate(rows, config)
        evaluation = evaluate(training, data, examples, folds, config.report.metrics)
        if config.report.separability and not proof:
            proof = memo.of(separability.decide, examples.train)
    result = Result(rows, data, examples, model, training, evaluation, proof, timed.seconds)
    with timed("plot"):
        drawings = draw(result, config.report, name or config.run_name, memo)
    return replace(result, drawings=drawings)


def fit(
    rows: Dataset, config: Config, timed: Stopwatch | None = None, with_curve: bool = False
) -> Fitted:
    """Fits the transforms and the learner to the training part of a run, or of one fold."""
    timed, learner = timed or Stopwatch(Memo()), config.train
    with timed("augment"):
        examples = timed.memo.of(transforms.augment, rows, config.features)
        examples = sparse_input.for_learner(examples, learner, len(rows.classes))
    with timed("train"):
        checkpoints = learner.checkpoints(examples.train, len(rows.classes), config.seed)
        if with_curve:
            training = train_with_curve(
                checkpoints, learner, examples.train, examples.val, config.report.replay
            )
            if config.report.replay:
                training = with_frame_for_each_update(
                    training, learner, examples.train, len(rows.classes), config.seed
                )
        else:
            training = train(checkpoints)
    model = Model(rows.encoding, rows.classes, training.last.predictor, examples.transforms)
    return Fitted(model, examples, training)


def cross_validate(rows: Rows, config: Config) -> Predictions | None:
    """Predicts each fold with a model that was fitted without it. Returns None with no folds."""
    found = []
    for number, fold in enumerate(splitting.folds(rows, config.dataset)):
        progress.report("Cross-validating", number, config.dataset.folds * config.dataset.repeats)
        # A fold trains in silence, because the run's own training has already given any advice.
        with progress.listening(lambda *_: None), progress.collected():
            model, examples, _ = fit(fold, config)
        found.append(
            Predictions.of(fold.test, held_out_scores(model.predictor, examples.test), number)
        )
    return Predictions.joined(found) if found else None


def load(config: Config, memo: Memo) -> Dataset:
    """Loads and splits the data, and raises any bad input before a run is opened."""
    config.train.check()
    data = memo.of(splitting.split, sources.read(config.dataset, memo), config.dataset)
    if config.train.needs_images and not transforms.image_shape(data, config.features):
        raise BadInput(
            f"train.jitter moves images, and the features of {data.name} are not pixels here. "
            "Leave it out, or else features.degree and features.steps. For a file whose rows are "
            "square images, add dataset.scale=pixels."
        )
    scoring.check(config.report.metrics, data.classes)
    width = transforms.checked_width(data, config.features)
    if is_sparse(data.train.x) and not config.features.in_use():
        sparse_input.check(config.train, [data.train, data.val, data.test], len(data.classes))
    config.train.check_data(
        len(data.classes),
        lambda: memo.of(transforms.augment, data, config.features).train.x.shape[1],
    )
    if config.report.separability:
        separability.check_applies(data, width)
    return data


def prove(config: Config, memo: Memo) -> separability.Outcome:
    """Returns the proof of separability alone. A sweep finds it once for each dataset."""
    examples = memo.of(transforms.augment, load(config, memo), config.features)
    return memo.of(separability.decide, examples.train)
