"""load → augment bias → train → evaluate → plot. Plain values in, plain values out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pipeline import datasets
from pipeline.config import Config
from pipeline.datasets import features
from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation import curve as evaluation
from pipeline.evaluation import separability
from pipeline.evaluation.curve import Evaluation, Training
from pipeline.learners.learners import checkpoints, finite
from pipeline.model import Model
from pipeline.runtime import progress

if TYPE_CHECKING:
    from pipeline.plots.replay import Replay


class Augmented(NamedTuple):
    train: Examples
    val: Examples | None
    test: Examples


@dataclass(frozen=True)
class Drawings:
    plots: dict[str, bytes] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    replay: "Replay | None" = None


@dataclass(frozen=True, eq=False)
class Result:
    data: Dataset
    model: Model
    training: Training
    scored: Evaluation
    answer: separability.Answer | None
    drawings: Drawings
    seconds: dict[str, float]

    @property
    def metrics(self) -> dict[str, float]:
        """The results, without the curves."""
        return {
            **self.scored.metrics,
            "train/examples_seen": self.training.last.seen,
            "data/train_rows": len(self.data.train),
            "data/test_rows": len(self.data.test),
            "data/features": self.model.direction.shape[1] - 1,
            **self.drawings.metrics,
            **(separability.metrics(self.answer) if self.answer else {}),
            **{f"time/{stage}": seconds for stage, seconds in self.seconds.items()},
        }


def run(config: Config, on_loaded: Callable[[Dataset], object] = lambda _: None) -> Result:
    """All bad input shows itself in `load`, so a tracker starts its run in `on_loaded`."""
    seconds: dict[str, float] = {}
    with _timed("load", seconds):
        data = load(config)
    on_loaded(data)
    with _timed("augment", seconds):
        examples = augment(data, config.features.degree)
    with _timed("train", seconds):
        model, training = train(config, data, examples)
    with _timed("evaluate", seconds):
        scored = evaluate(model, examples)
        answer = prove(data, config.features.degree) if config.report.separability else None
    with _timed("plot", seconds):
        drawings = plot(config, data, model, training, scored, answer)
    return Result(data, model, training, scored, answer, drawings, seconds)


def load(config: Config) -> Dataset:
    data = datasets.load(config.dataset)
    count = features.count(data, config.features.degree)
    if config.report.separability:
        separability.check_applies(data, count)
    return data


@lru_cache(maxsize=1)
def augment(data: Dataset, degree: int) -> Augmented:
    unit = data.encoding.unit
    return Augmented(
        features.augment(data.train, unit, degree),
        features.augment(data.val, unit, degree) if data.val else None,
        features.augment(data.test, unit, degree),
    )


def train(config: Config, data: Dataset, examples: Augmented) -> tuple[Model, Training]:
    rule, degree = config.train, config.features.degree
    steps = checkpoints(examples.train, len(data.classes), rule, config.seed)
    training = evaluation.follow(steps, rule, examples.train, examples.val, config.report.replay)
    model = Model(training.last.direction, rule.learning_rate, data.classes, data.encoding, degree)
    finite(model.weights)
    return model, training


def evaluate(model: Model, examples: Augmented) -> Evaluation:
    return evaluation.evaluate(model.direction, len(model.classes), examples.train, examples.test)


MAX_ANSWERS = 64
answers: dict[tuple[str, int], separability.Answer] = {}  # by the data's digest and the degree


def prove(data: Dataset, degree: int) -> separability.Answer:
    if (key := (data.sha256, degree)) not in answers:
        while len(answers) >= MAX_ANSWERS:
            del answers[next(iter(answers))]
        answers[key] = separability.decide(augment(data, degree).train)
    return answers[key]


def plot(
    config: Config,
    data: Dataset,
    model: Model,
    training: Training,
    scored: Evaluation,
    answer: separability.Answer | None,
) -> Drawings:
    if not (config.report.plots or config.report.replay):
        return Drawings()
    from pipeline.plots import (
        replay,
        run,
        scatter,
        sheet,  # Matplotlib is slow to import
    )

    plots, metrics = {}, {}
    with sheet.style([data.name, data.encoding.label, *data.classes, *data.encoding.features]):
        if config.report.plots:
            plots = run.of_model(data, model, training, scored)
            if answer:
                plots |= run.of_proof(data, augment(data, model.degree).train, answer, model.degree)
            shares = scatter.project(data).variance
            metrics = {f"data/pca_variance_{n}": float(shares[n - 1]) for n in (1, 2)}
        film = replay.replay(data, model, training) if config.report.replay else None
    return Drawings(plots, metrics, film)


@contextmanager
def _timed(stage: str, seconds: dict[str, float]) -> Iterator[None]:
    progress.report(stage.capitalize(), 0, None)
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
