"""The stages of a run: load → split → augment → train → evaluate → plot.

Each stage takes plain values and returns plain values. Storing a run is not done here.
`memo.of(f, x)` is `f(x)`, computed only once for all the jobs that a worker runs on the same data.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from pipeline import checks
from pipeline.config import Config, tuning
from pipeline.datasets import preprocessing, sources, splitting, transforms
from pipeline.datasets.data import Dataset, Rows
from pipeline.evaluation import inner_folds, separability
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.result import Result, evaluate, held_out_scores
from pipeline.learners import sparse_input
from pipeline.learners.steps import with_frame_for_each_update
from pipeline.learners.training import Training, train, train_with_curve
from pipeline.model import Model
from pipeline.plots import draw
from pipeline.runtime import progress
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
        rows = read(config, memo)
        data = memo.of(splitting.split, rows, config.dataset)
    tuned, tied = inner_folds.Winner({})
    if config.train.tune:
        with timed("tune"):
            tuned, tied = tune(rows, data, config)
    model, examples, training = fit(data, with_tuned(config, tuned), timed, with_curve=True)
    with timed("evaluate"):
        folds = cross_validate(rows, config)
        evaluation = evaluate(training, data, examples, folds, config.report.metrics)
        if config.report.separability and (not proof or config.features.uses_seed):
            proof = memo.of(separability.decide, examples.train)
    result = Result(
        rows, data, examples, model, training, evaluation, proof, timed.seconds, tuned, tied
    )
    with timed("plot"):
        drawings = draw(result, config.report, name or config.run_name, memo)
    return replace(result, drawings=drawings)


def augment(data: Dataset, config: Config, memo: Memo) -> transforms.Augmented:
    """Fits and applies the transforms. Unless they draw random numbers, all seeds share them."""
    seed = config.seed if config.features.uses_seed else 0
    return memo.of(transforms.augment, data, config.features, seed)


def fit(
    rows: Dataset, config: Config, timed: Stopwatch | None = None, with_curve: bool = False
) -> Fitted:
    """Fits the transforms and the learner to the training part of a run, or of one fold."""
    timed, learner = timed or Stopwatch(Memo()), config.train.for_data(rows.has_text)
    with timed("augment"):
        examples = augment(rows, config, timed.memo)
        examples = sparse_input.for_learner(examples, learner, len(rows.classes))
    with timed("train"):
        begin = learner.checkpoints if with_curve else learner.checkpoints_without_curve
        checkpoints = begin(examples.train, len(rows.classes), config.seed)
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
        with _in_silence():
            tuned = tune(rows, fold, config).choice if config.train.tune else {}
            found.append(_predict_fold(fold, number, with_tuned(config, tuned), Memo()))
    return Predictions.joined(found) if found else None


def tune(rows: Rows, data: Dataset, config: Config) -> inner_folds.Winner:
    """Chooses the values of `train.tune` by cross-validation inside the training part of `data`."""
    contest = inner_folds.Contest(tuning.choices(config.train, data.has_text))
    for number, fold in enumerate(inner_folds.of(rows, data, config.train.tune_folds)):
        memo = Memo()  # so the fold's transforms are fitted once, for all the candidates
        for place, choice in contest.remaining():
            progress.report("Tuning", number + place / len(contest), config.train.tune_folds)
            with _in_silence(), contest.trial(place) as predictions:
                predictions.append(_predict_fold(fold, number, with_tuned(config, choice), memo))
    return contest.winner(rows, str(config.train.tune_metric))


def with_tuned(config: Config, tuned: Mapping[str, Any]) -> Config:
    """Returns the config that trains with the values that tuning chose, such as `Result.tuned`."""
    return config.model_copy(update={"train": config.train.with_values(tuned)})


def _predict_fold(fold: Dataset, number: int, config: Config, memo: Memo) -> Predictions:
    model, examples, _ = fit(fold, config, Stopwatch(memo))
    return Predictions.of(fold.test, held_out_scores(model.predictor, examples.test), number)


@contextmanager
def _in_silence() -> Iterator[None]:
    """A fold shows no progress and no notices, because the run's own training gives any advice."""
    with progress.listening(lambda *_: None), progress.collected():
        yield


def read(config: Config, memo: Memo) -> Rows:
    """Returns the source's rows, with any free text set to be counted as `features.ngrams` says."""
    rows = sources.read(config.dataset, memo)
    return memo.of(preprocessing.with_ngrams, rows, config.features.ngrams)


def split(config: Config, memo: Memo) -> Dataset:
    """Returns the data alone. Unlike `load`, it needs no plugin for the learner or the report."""
    return memo.of(splitting.split, read(config, memo), config.dataset)


def load(config: Config, memo: Memo) -> Dataset:
    """Loads and splits the data, and raises any bad input before a run is opened."""
    checks.without_data(config)
    rows, data = read(config, memo), split(config, memo)
    checks.with_data(config, rows, data, lambda: augment(data, config, memo).train.x.shape[1])
    return data


def prove(config: Config, memo: Memo) -> separability.Outcome:
    """Returns the proof of separability alone. A sweep finds it once for each dataset."""
    examples = augment(load(config, memo), config, memo)
    return memo.of(separability.decide, examples.train)
