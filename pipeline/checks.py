"""The checks that refuse a config before its run is opened, so that bad input leaves no run."""

from collections.abc import Callable

from pipeline.config import Config, steps, tuning
from pipeline.datasets import transforms
from pipeline.datasets.data import Dataset, Rows
from pipeline.evaluation import inner_folds, scoring, separability
from pipeline.learners import sparse_input
from pipeline.model.sparse import is_sparse
from pipeline.plots import plugin_figures


def without_data(config: Config) -> None:
    """Raises BadInput if the learner, a step or a figure can't be used on any data."""
    tuning.check(config.train)
    steps.check(config.features)
    plugin_figures.check(config.report.figures)


def with_data(config: Config, rows: Rows, data: Dataset, count_features: Callable[[], int]) -> None:
    """Raises BadInput if the config does not suit the data. Counting features may be slow."""
    scoring.check(config.report.metrics, data.classes)
    if config.train.tune:
        inner_folds.check(rows, data, config.train.tune_folds)
    width = transforms.checked_width(data, config.features)
    if is_sparse(data.train.x) and not config.features.in_use():
        sparse_input.check(config.train, [data.train, data.val, data.test], len(data.classes))
    is_image = bool(transforms.image_shape(data, config.features))
    for learner in tuning.candidates(config.train):
        learner.check_data(len(data.classes), count_features, is_image)
    if config.report.separability:
        separability.check_applies(data, width or count_features())
