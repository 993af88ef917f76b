"""The table of stored formats, which says how each old format differs from today's.

Each row says what a run of that format is sure to hold. A run is checked against its own row, so
adding a metric or a column today changes no verdict on a stored run. A released row never changes.
"""

import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from pipeline.config.file import File, Layout
from pipeline.runtime.errors import BadInput

ReadWeights = Callable[[], bytes | None]  # gives a run's `weights.npz`, if it has a sound one


class Misreading(NamedTuple):
    """What a release's reader got wrong. Runs on such files may differ today, for this reason."""

    endings: tuple[str, ...]  # of the files that it concerns. With none, it concerns any test file
    fault: str

    def may_concern(self, params: Mapping[str, str]) -> bool:
        paths = [params.get(key, "null") for key in ("dataset.path", "dataset.test_path")]
        if not self.endings:
            return paths[1] != "null"
        return any(set(self.endings) & set(PureWindowsPath(p.lower()).suffixes) for p in paths)


@dataclass(frozen=True)
class Format:
    """A run's params are always the keys of its own `config.yaml`, so they are not listed here."""

    number: int
    release: str

    # If a rerun produces one of these, the stored run must have it too. Only a run with validation
    # rows has `val/accuracy`, for example.
    metrics: frozenset[str]
    tags: frozenset[str]
    files: frozenset[str]
    weights_arrays: frozenset[str]  # in `weights.npz`, beside those of the predictor
    encoding_fields: frozenset[str]  # in its array `encoding`

    # A sweep's `summary.csv` has these columns, beside its keys and the means of its scores.
    summary_columns: frozenset[str]
    # `best` and `p_value` are checked only under today's statistical rule, and the intervals only
    # under today's rule for them.
    statistical_rule: str
    interval_rule: int = 1

    stores_undefined_as_zero: bool = False  # such as the recall where no row is positive
    records_file_choices: bool = True  # so its params name the label that it found, for example
    marks_verifying_reruns: bool = True  # with a tag, which tells them from variations
    names_learner_as_typed: bool = False  # so `train=pocket train.keep=last` is not `classic`
    misreadings: tuple[Misreading, ...] = ()
    # These two work out what the format did not record.
    with_file_choices: Callable[[File, ReadWeights], File] = lambda config, _: config
    tested_on_training: Callable[[Mapping[str, str], Mapping[str, float]], bool] = lambda *_: False


def _with_choices_of_format_1(config: File, read_weights: ReadWeights) -> File:
    """Release 0.1.0 did not record its choices. Some never varied, and its model has the others."""
    import numpy as np

    missing = ("#n/a", "?", "n/a", "na", "nan", "null")
    always = {"group": "none", "missing": missing, "keep_na": (), "quote": "double"}
    config = config.model_copy(update=always | {"read_as": Layout()})
    if (weights := read_weights()) is None:  # then there is no result for the choices to match
        return config
    with np.load(io.BytesIO(weights), allow_pickle=False) as stored:
        encoding, classes = json.loads(stored["encoding"].item()), stored["classes"].tolist()
    categories = [name for names in encoding["categories"].values() for name in names]
    words = [*classes, *categories, *encoding["columns"], encoding["label"]]
    choices: dict[str, Any] = {
        "label": encoding["label"],
        "left_out": [position + 1 for position in encoding["dropped_positions"]],
        # `left_out` includes the columns of `drop`, so it is guessed again when `drop` changes.
        "guessed": ["left_out"] if config.drop else [],
        "read_as": {
            "encoding": _text_encoding(config.path, words),
            "header": encoding["named"],
            "decimal": encoding["decimal"],
        },
    }
    if config.test_path:
        choices["test_read_as"] = {"encoding": _text_encoding(config.test_path, words)}
    if config.scale == "auto":
        choices["scale"] = "pixels" if encoding["mean"] is None else "standard"
    return File.model_validate(config.model_dump() | choices)


def _text_encoding(path: str, words: list[str]) -> str | None:
    """Format 1 lacks the file's encoding, but only one of its three guesses gives these words."""
    from pipeline.datasets.disk import read_bytes

    texts = {}
    with suppress(BadInput):
        content = read_bytes(Path(path))
        for name in ("utf-8", "cp1252", "gb18030"):
            with suppress(UnicodeError):
                texts[name] = content.decode(name)
    if list(texts) == ["gb18030"]:  # today's reader would not guess this one
        return "gb18030"
    telling = [word for word in words if not word.isascii()]
    return next((name for word in telling for name, text in texts.items() if word in text), None)


def _tested_on_training_in_format_1(
    params: Mapping[str, str], metrics: Mapping[str, float]
) -> bool:
    """Format 1 has no tag for this, but its keys and its numbers of rows tell."""
    rows = metrics.get("data/test_rows")
    if params.get("dataset.test_path", "null") == params.get("dataset.path"):
        return True
    if rows is None or rows != metrics.get("data/train_rows"):
        return False
    fraction = float(params.get("dataset.test_fraction", 1))
    if params.get("dataset.name") == "file":
        return fraction == 0 and params.get("dataset.test_path") == "null"
    samples = int(params.get("dataset.n_samples", rows))
    if params.get("dataset.name") == "xor":  # each of its four clouds gives as many test rows
        return samples == 4 or round(fraction * samples / 4) == 0
    return round(fraction * samples) == 0


def _names(prefix: str, names: str) -> frozenset[str]:
    return frozenset(prefix + name for name in names.split())


_TYPED_NUMBERS = Misreading(
    (".xlsx", ".xls", ".json", ".jsonl", ".parquet"),
    "took stored numbers for text (so it could read 1.125 as 1125), and errors for categories",
)
_ARFF = Misreading((".arff",), "kept comments at the ends of rows, and misread escaped quotes")
_ARRAYS = Misreading((".mat", ".npz", ".pkl", ".pickle"), "dropped arrays with names such as Xtest")
_FLAGS = Misreading((), "ignored a test file's 1 and 0 in a column of true and false")

_FORMAT_1 = Format(
    number=1,
    release="0.1.0",
    metrics=_names("test/", "accuracy precision recall f1")
    | _names("val/", "accuracy")
    | _names("train/", "accuracy pos_accuracy neg_accuracy loss updates")
    | _names("train/", "iteration epoch examples_seen")
    | _names("data/", "train_rows test_rows features separable max_margin mistake_bound"),
    tags=_names("", "data_sha256 weights_sha256 stop_reason"),
    files=_names("", "config.yaml environment.json weights.npz"),
    weights_arrays=_names("", "format_version classes columns degree encoding"),
    encoding_fields=_names("", "columns named label label_position dropped_positions categories")
    | _names("", "merge_case decimal fill mean scale image white unit"),
    summary_columns=_names("", "examples_seen n"),
    statistical_rule="the highest mean, with no test",
    stores_undefined_as_zero=True,
    misreadings=(_TYPED_NUMBERS, _ARRAYS, _FLAGS),
    records_file_choices=False,
    marks_verifying_reruns=False,
    names_learner_as_typed=True,
    with_file_choices=_with_choices_of_format_1,
    tested_on_training=_tested_on_training_in_format_1,
)
_FORMAT_2 = Format(
    number=2,
    release="0.2.0",
    metrics=_FORMAT_1.metrics
    | _names("test/", "balanced_accuracy auc baseline")
    | _names("val/", "balanced_accuracy precision recall f1 auc")
    | _names("train/", "support_vectors"),
    tags=_FORMAT_1.tags
    # It has `seedless` too, but not on all the runs that get it today, such as those of SVC.
    | _names("perceptron.", "tested_on validated_on leaked rows auto_metric"),
    files=_FORMAT_1.files | _names("", "predictions.npz plugin.py"),
    weights_arrays=_FORMAT_1.weights_arrays | _names("", "predictor deskew"),
    encoding_fields=_FORMAT_1.encoding_fields | {"missing"},
    summary_columns=_FORMAT_1.summary_columns
    | _names("", "best p_value run metric tested_on unfinished"),
    statistical_rule="a paired test over rows, seeds and folds, with Holm's correction",
    stores_undefined_as_zero=True,
    misreadings=(_TYPED_NUMBERS, _ARFF, _ARRAYS, _FLAGS),
)
_FORMAT_3 = replace(
    _FORMAT_2,
    number=3,
    release="0.3.0",
    interval_rule=2,
    tags=_FORMAT_2.tags | _names("perceptron.", "seedless one_vs_rest plugin_in_model"),
    files=_FORMAT_2.files | {"data.json"},
    weights_arrays=_FORMAT_2.weights_arrays | {"transforms"},
    encoding_fields=_FORMAT_2.encoding_fields | _names("", "text_columns vocabularies beside_text"),
    stores_undefined_as_zero=False,
    misreadings=(),
)
FORMATS = {str(row.number): row for row in (_FORMAT_1, _FORMAT_2, _FORMAT_3)}
CURRENT = _FORMAT_3  # the format of new runs


def numbered(version: str, what: str) -> Format:
    """The row for a `format_version` tag. An error calls the run `what`."""
    if version in FORMATS:
        return FORMATS[version]
    if version.isdecimal() and int(version) > CURRENT.number:
        raise BadInput(f"{what} was stored by a newer Perceptron Lab. Upgrade this one.")
    raise BadInput(f"{what} is damaged: its tag format_version names no format.")
