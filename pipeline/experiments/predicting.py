"""A stored model, and what it says of new files."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config import Tracking
from pipeline.config.reading import Reading
from pipeline.learners.kernel.learner import StoredSupportVectors
from pipeline.learners.sklearn import classifiers
from pipeline.model import Array, Model
from pipeline.model.fitted import SklearnPredictor
from pipeline.model.kernel import SupportVectors
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput

if TYPE_CHECKING:
    from pipeline.datasets.new_rows import NewRows
    from pipeline.runs.stored_run import StoredRun


@dataclass(frozen=True, eq=False)
class Predicted:
    file: str
    rows: "NewRows"
    classes: Array  # each row's index among the model's
    scores: Array  # of two classes the positive one's, and of more the winner's


def model_of(word: str, place: Tracking) -> tuple[Model, "StoredRun | None"]:
    """`word` is a RUN, or the path of a `weights.npz`, which needs no store and no MLflow."""
    model, run = _stored(word, place)
    if isinstance(model.predictor, SupportVectors):
        model = replace(model, predictor=StoredSupportVectors(**vars(model.predictor)))
    if isinstance(model.predictor, SklearnPredictor):
        what = f"Run {run.id[:8]}" if run else word
        try:
            classifiers.load(model.predictor, what)
        except BadInput:
            raise
        except ValueError as error:
            raise BadInput(f"{what} can't be used. {error}") from None
    return model, run


def _stored(word: str, place: Tracking) -> tuple[Model, "StoredRun | None"]:
    if word.endswith(".npz") and Path(word).is_file():
        try:
            return Model.from_bytes(Path(word).read_bytes()), None
        except ValueError as error:
            raise BadInput(f"{word} can't be used: {error}") from None
    from pipeline.experiments import comparing
    from pipeline.store import loading
    from pipeline.store.store import open_store

    with open_store(place) as store:
        run = comparing.find(store, word, for_model=True)
        return loading.model(store, run), run


def predict(model: Model, names: Sequence[str], reading: Reading) -> list[Predicted]:
    from pipeline.datasets import new_rows

    found = []
    for file in expanded(names):
        rows = new_rows.load(Path(file).expanduser(), model, reading)
        try:
            with plugins.using(plugins.current()):  # its own ValueError keeps its traceback
                classes, z = model.classify(model.encoding.encode(rows.numbers))
        except ValueError as error:
            raise BadInput(f"{file}: {error}") from None
        found.append(Predicted(file, rows, classes, z.max(axis=1)))
    return found


def expanded(names: Sequence[str]) -> list[str]:
    """The shells of Windows leave `folder/*.png` to the program."""
    files = []
    for name in names:
        path = Path(name).expanduser()
        matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path)))  # noqa: PTH207
        files += matches or [name]
    return files
