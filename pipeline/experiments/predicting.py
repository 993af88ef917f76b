"""A stored model, and what it says of new files."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config import Tracking
from pipeline.config.data import Reading
from pipeline.learners import classifiers
from pipeline.learners.kernel import StoredVoters
from pipeline.model import Array, Model
from pipeline.model.fitted import Fitted
from pipeline.model.kernel import Voters
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput

if TYPE_CHECKING:
    from pipeline.datasets.files.unseen import Unseen
    from pipeline.tracking.records import Record


@dataclass(frozen=True, eq=False)
class Predicted:
    file: str
    rows: "Unseen"
    classes: Array  # each row's index among the model's
    scores: Array  # of two classes the positive one's, and of more the winner's


def model_of(word: str, place: Tracking) -> tuple[Model, "Record | None"]:
    """`word` is a RUN, or the path of a `weights.npz`, which needs no store and no MLflow."""
    model, run = _stored(word, place)
    if isinstance(model.predictor, Voters):
        model = replace(model, predictor=StoredVoters(**vars(model.predictor)))
    if isinstance(model.predictor, Fitted):
        what = f"Run {run.id[:8]}" if run else word
        try:
            classifiers.load(model.predictor, what)
        except BadInput:
            raise
        except ValueError as error:
            raise BadInput(f"{what} can't be used. {error}") from None
    return model, run


def _stored(word: str, place: Tracking) -> tuple[Model, "Record | None"]:
    if word.endswith(".npz") and Path(word).is_file():
        try:
            return Model.from_bytes(Path(word).read_bytes()), None
        except ValueError as error:
            raise BadInput(f"{word} can't be used: {error}") from None
    from pipeline.experiments import summary
    from pipeline.tracking import stored
    from pipeline.tracking.store import open_store

    with open_store(place) as store:
        run = summary.find(store, word, for_model=True)
        return stored.model(store, run), run


def predict(model: Model, names: Sequence[str], reading: Reading) -> list[Predicted]:
    from pipeline.datasets.files import unseen

    found = []
    for file in expanded(names):
        rows = unseen.load(Path(file).expanduser(), model, reading)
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
