"""Configs as release 0.1.0 stored them, with the choices that it made for them left open.

Nothing else knows what is particular to this format.
"""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.file import File
from pipeline.config.reading import Layout
from pipeline.datasets.disk import read_bytes
from pipeline.runtime.errors import BadInput

VERSION = "1"
METRICS = {  # that it stored, where a run had them at all
    *(f"test/{name}" for name in ("accuracy", "precision", "recall", "f1")),
    *(f"train/{name}" for name in ("accuracy", "pos_accuracy", "neg_accuracy", "loss", "updates")),
    *("train/iteration", "train/epoch", "train/examples_seen", "val/accuracy"),
    *("data/train_rows", "data/test_rows", "data/features"),
}
REWRITTEN = {"train.name", "dataset.label", "dataset.scale"}  # params that it stored as typed
ALWAYS = {  # what it did with every file
    "group": "none",
    "missing": ("#n/a", "?", "n/a", "na", "nan", "null"),
    "keep_na": (),
    "quote": "double",
    "read_as": Layout(),
}


def upgraded(config: File, weights: bytes | None) -> File:
    """The other choices are in `weights.npz`. Without it there is no result for them to match."""
    config = config.model_copy(update=ALWAYS)
    if weights is None:
        return config
    with np.load(io.BytesIO(weights), allow_pickle=False) as stored:
        encoding, classes = json.loads(stored["encoding"].item()), stored["classes"].tolist()
    categories = [name for names in encoding["categories"].values() for name in names]
    words = [*classes, *categories, *encoding["columns"], encoding["label"]]
    choices: dict[str, Any] = {
        "label": encoding["label"],
        "left_out": [position + 1 for position in encoding["dropped_positions"]],
        # It has those of `drop` too, so it is open again when `drop` changes.
        "guessed": ["left_out"] if config.drop else [],
        "read_as": {
            "encoding": _spelling(config.path, words),
            "header": encoding["named"],
            "decimal": encoding["decimal"],
        },
    }
    if config.test_path:
        choices["test_read_as"] = {"encoding": _spelling(config.test_path, words)}
    if config.scale == "auto":
        choices["scale"] = "pixels" if encoding["mean"] is None else "standard"
    return File.model_validate(config.model_dump() | choices)


def _spelling(path: str, words: list[str]) -> str | None:
    """It did not store the text's encoding, but only one of its guesses gives these words."""
    texts = {}
    with suppress(BadInput):
        content = read_bytes(Path(path))
        for name in ("utf-8", "cp1252", "gb18030"):
            with suppress(UnicodeError):
                texts[name] = content.decode(name)
    if list(texts) == ["gb18030"]:  # which is no longer guessed
        return "gb18030"
    telling = [word for word in words if not word.isascii()]
    return next((name for word in telling for name, text in texts.items() if word in text), None)
