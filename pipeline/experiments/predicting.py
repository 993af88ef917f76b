"""Loads a stored model, and predicts the rows of new files with it."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config import Tracking
from pipeline.config.file import Layout, Reading
from pipeline.external import loading as external
from pipeline.learners.kernel.learner import StoredSupportVectors
from pipeline.model import Array, Model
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
    classes: Array  # the index of each row's class among the model's classes
    scores: Array  # the positive class's score or, with more than two classes, the winner's


def model_of(word: str, tracking: Tracking) -> tuple[Model, "StoredRun | None"]:
    """Returns the model of the run that `word` names, and that run. A `.npz` file has no run."""
    model, run = _read_model(word, tracking)
    if isinstance(model.predictor, SupportVectors):
        model = replace(model, predictor=StoredSupportVectors(**vars(model.predictor)))
    what = f"Run {run.id[:8]}" if run else word
    try:
        with plugins.using(plugins.current()):  # a plugin's error keeps its traceback
            external.load(model, what)
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"{what} can't be used. {error}") from None
    return model, run


def _read_model(word: str, tracking: Tracking) -> tuple[Model, "StoredRun | None"]:
    if word.endswith(".npz") and Path(word).is_file():
        try:
            return Model.from_bytes(Path(word).read_bytes()), None
        except ValueError as error:
            raise BadInput(f"{word} can't be used: {error}") from None
    from pipeline.experiments import finding
    from pipeline.store import loading
    from pipeline.store.store import open_store

    with open_store(tracking) as store:
        run = finding.find(store, word, for_model=True)
        loading.tell_if_modules_changed(store, run)
        return loading.model(store, run), run


def layouts_of(run: "StoredRun") -> list[Layout]:
    """Returns how a run read its test file and its training file, where its params record that."""
    found = []
    for prefix in ("dataset.test_read_as.", "dataset.read_as."):
        keys = {key: run.params.get(prefix + key, "null") for key in Layout.model_fields}
        with suppress(ValueError):
            found.append(Layout.model_validate({k: v for k, v in keys.items() if v != "null"}))
    return [layout for layout in found if layout.sha256]


def check_pictures(run: "StoredRun", names: Sequence[str]) -> None:
    """Refuses pictures for a model whose rows came from Python, which prepared them its own way."""
    from pipeline.datasets.readers.pictures import is_picture

    if run.params.get("dataset.name") in ("plugin", "python"):
        for path in filter(is_picture, (Path(name).expanduser() for name in expanded(names))):
            raise BadInput(
                f"{path.name} is a picture, and only your own code knows how this model's rows "
                "were made. Read it with that code, and give the rows to "
                f'pipeline.load_model("{run.id[:8]}").predict, or save them as a .npy file.'
            )


def predict(
    model: Model,
    names: Sequence[str],
    reading: Reading,
    layouts: Sequence[Layout] = (),
    keep: Sequence[str] = (),
) -> list[Predicted]:
    """Predicts the rows of each file. `keep` names the columns to return beside the classes."""
    from pipeline.datasets import new_rows

    found = []
    for file in expanded(names):
        rows = new_rows.load(Path(file).expanduser(), model, reading, layouts, keep)
        try:
            with plugins.using(plugins.current()):  # a plugin's error keeps its traceback
                classes, scores = model.winners(model.encoding.encode(rows.numbers))
        except ValueError as error:
            raise BadInput(f"{file}: {error}") from None
        found.append(Predicted(file, rows, classes, scores))
    return found


def expanded(names: Sequence[str]) -> list[str]:
    """Expands patterns such as `folder/*.png`, which the shells of Windows leave to the program."""
    files = []
    for name in names:
        path = Path(name).expanduser()
        matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path)))  # noqa: PTH207
        files += matches or [name]
    return files
