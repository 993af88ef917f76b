"""load → split → augment bias → train → evaluate → plot. Plain values in, plain values out."""

from dataclasses import replace

from pipeline.config import Config
from pipeline.datasets import sources, splitting, transforms
from pipeline.datasets.data import Dataset
from pipeline.evaluation import curve, folds, scoring, separability
from pipeline.evaluation.result import Result
from pipeline.model import Model
from pipeline.plots import draw
from pipeline.runtime.memo import Memo, Stopwatch


def run(
    config: Config, memo: Memo, proof: separability.Answer | None = None, name: str = ""
) -> Result:
    """`memo.of(f, x)` is `f(x)`, computed once for all the jobs that a worker runs on that data."""
    timed = Stopwatch(memo)
    with timed("load"):
        rows = sources.read(config.dataset, memo)
        data = memo.of(splitting.split, rows, config.dataset)
    with timed("augment"):
        examples = memo.of(transforms.augment, data, config.features)
    with timed("train"):
        checkpoints = config.train.checkpoints(examples.train, len(data.classes), config.seed)
        training = curve.follow(
            checkpoints, config.train, examples.train, examples.val, config.report.replay
        )
        model = Model(data.encoding, data.classes, training.last.predictor, **dict(config.features))
    with timed("evaluate"):
        scored = scoring.evaluate(training, data, examples, folds.predict(rows, config))
        if config.report.separability and not proof:
            proof = memo.of(separability.decide, examples.train)
    result = Result(rows, data, examples, model, training, scored, proof, timed.seconds)
    with timed("plot"):
        drawings = draw(result, config.report, name or config.run_name, memo)
    return replace(result, drawings=drawings)


def load(config: Config, memo: Memo) -> Dataset:
    """The first stages alone. All bad input shows itself here, before a run is opened."""
    config.train.check()
    data = memo.of(splitting.split, sources.read(config.dataset, memo), config.dataset)
    count = transforms.count(data, config.features.degree)
    if config.features.deskew:
        transforms.check_deskew(data)
    if config.report.separability:
        separability.check_applies(data, count)
    return data


def prove(config: Config, memo: Memo) -> separability.Answer:
    """The proof alone, which a sweep finds once and hands to all its jobs on that data."""
    examples = memo.of(transforms.augment, load(config, memo), config.features)
    return memo.of(separability.decide, examples.train)
