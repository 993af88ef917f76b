"""What a learner gets of sparse rows: the rows as they are, or dense ones if those fit."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.config.learner import Learner
from pipeline.datasets.data import MAX_VALUES, Examples, Part, check_dense
from pipeline.datasets.transforms import Augmented
from pipeline.model.sparse import dense, is_sparse
from pipeline.runtime.errors import BadInput

SPARSE_LEARNERS = (
    "These learners take sparse rows: train=averaged, classic, pocket and lesson, and "
    "scikit-learn's classifiers such as LinearSVC, LogisticRegression and MultinomialNB."
)
FOR_PLUGINS = " A plugin's class gets them if its `__sklearn_tags__` sets `input_tags.sparse`."


def for_learner(examples: Augmented, learner: Learner, n_classes: int) -> Augmented:
    """Returns the examples in the form that the learner takes."""
    if not is_sparse(examples.train.x):
        return examples
    check(learner, [examples.train, examples.val, examples.test], n_classes)
    if learner.takes_sparse:
        return examples

    def made_dense(part: Examples) -> Examples:
        return replace(part, x=dense(part.x))

    val = made_dense(examples.val) if examples.val else None
    return examples._replace(
        train=made_dense(examples.train), val=val, test=made_dense(examples.test)
    )


def check(learner: Learner, parts: Sequence[Part | Examples | None], n_classes: int) -> None:
    """Raises BadInput if the learner's weights, or the dense rows that it needs, would not fit."""
    shapes = [part.x.shape for part in parts if part]
    rows, width = sum(shape[0] for shape in shapes), shapes[0][1]
    if not learner.takes_sparse:
        way_out = SPARSE_LEARNERS + FOR_PLUGINS if learner.uses_plugin else SPARSE_LEARNERS
        check_dense(f"train={learner.title}", rows, width, way_out)
    elif n_classes * width > MAX_VALUES:
        raise BadInput(
            f"{n_classes:,} classes of {width:,} features need more weights than the limit of "
            f"{MAX_VALUES:,} values in memory. Use fewer features, or pick two classes with "
            "dataset.pair."
        )
