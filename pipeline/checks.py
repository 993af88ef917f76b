"""The checks that refuse a config before its run is opened, so that bad input leaves no run."""

from collections.abc import Callable

from pipeline.config import Config, steps, tuning
from pipeline.datasets import transforms
from pipeline.datasets.data import Dataset, Rows
from pipeline.evaluation import inner_folds, scoring, separability
from pipeline.learners import sparse_input
from pipeline.model.sparse import is_sparse
from pipeline.plots import plugin_figures
from pipeline.runtime.errors import BadInput


def without_data(config: Config) -> None:
    """Raises BadInput if the learner, a step or a figure can't be used on any data."""
    tuning.check(config.train)
    steps.check(config.features)
    plugin_figures.check(config.report.figures)


def with_data(config: Config, rows: Rows, data: Dataset, count_features: Callable[[], int]) -> None:
    """Raises BadInput if the config does not suit the data. Counting features may be slow."""
    needs_images = any(learner.needs_images for learner in tuning.candidates(config.train))
    if needs_images and not transforms.image_shape(data, config.features):
        raise BadInput(
            f"train.jitter moves images, and the features of {data.name} are not pixels here. "
            "It can't be combined with features.degree or features.steps. For a file whose rows "
            "are square images, add dataset.scale=pixels."
        )
    scoring.check(config.report.metrics, data.classes)
    if config.train.tune:
        inner_folds.check(rows, data, config.train.tune_folds)
    width = transforms.checked_width(data, config.features)
    if is_sparse(data.train.x) and not config.features.in_use():
        sparse_input.check(config.train, [data.train, data.val, data.test], len(data.classes))
    config.train.check_data(len(data.classes), count_features)
    if config.report.separability:
        separability.check_applies(data, width or count_features())
