"""Which keys tell configs apart, and short names made of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from pipeline.config.keys import Meaning
from pipeline.validation import keys_with

PATHS = keys_with(Meaning.PATH)
DATASET_NAMES = ("dataset.name", "dataset.source", "dataset.pair", "dataset.path")
BARE = (*DATASET_NAMES, "train.name", "train.estimator", "run")  # their values say enough


def varying(settings: Sequence[Mapping[str, Any]], within_kinds: bool = True) -> list[str]:
    """The keys that tell configs apart, by section, with each section's name first.

    Each learner and dataset brings its own defaults. So among the jobs of one sweep, a key is
    news only if it varies `within_kinds`.
    """
    values = defaultdict(set)
    arguments = {key for one in settings for key in one if key.startswith("train.params.")}
    for one in settings:
        left_out = dict.fromkeys(arguments if "train.estimator" in one else (), "")
        for key, value in {**left_out, **one}.items():
            section, _, field = key.partition(".")
            is_implied = (within_kinds or key == "train.keep") and field != "name"
            values[key, one.get(f"{section}.name") if is_implied else None].add(str(value))
    keys = {key for (key, _), seen in values.items() if len(seen) > 1}
    if "train.name" in keys and any("train.estimator" in one for one in settings):
        keys.add("train.estimator")
    return in_order(keys)


def in_order(keys: set[str]) -> list[str]:
    return sorted(keys, key=lambda key: (key != "run", key == "seed", key.replace(".name", ".")))


def label(settings: Mapping[str, Any], keys: Sequence[str] | None = None) -> str:
    """A short name for a config, from all its settings or from those `keys` that it has.

    >>> label({"train.name": "lesson", "dataset.pair": "2v5", "train.iterations": 100})
    'lesson 2v5 iterations=100'
    >>> label({"train.name": "sklearn", "train.estimator": "SVC", "train.params.C": 0.1})
    'SVC C=0.1'
    """
    if keys is not None:
        settings = {key: settings[key] for key in keys if key in settings}
    words = []
    for key, value in settings.items():
        text = shown(key, str(value), digits=3)
        if key not in BARE:
            words.append(f"{key if key == 'dataset.seed' else key.rpartition('.')[2]}={text}")
        elif key != "train.name" or "train.estimator" not in settings:
            words.append(text)
    return " ".join(words)


def of_dataset(params: Mapping[str, str]) -> str:
    """Such as `xor`, `mnist 2v5` or `sonar.csv`."""
    name = params.get("dataset.path") or params.get("dataset.source") or params["dataset.name"]
    pair = params.get("dataset.pair", "null")
    return file_name(name) if pair == "null" else f"{file_name(name)} {shown('', pair)}"


def shown(key: str, value: str, digits: int = 6) -> str:
    """A param as people read it. A search proposes numbers with sixteen digits."""
    if value in ("null", "None"):
        return {"dataset.train_size": "all", "dataset.pair": "all"}.get(key, "default")
    if key in PATHS:
        return file_name(value)
    if value.startswith("[") and value.endswith("]"):
        return value[1:-1].replace('"', "").replace(", ", ",") or "none"
    try:
        return f"{float(value):.{digits}g}" if len(value) > 12 and "." in value else value
    except ValueError:
        return value


def file_name(path: str) -> str:
    """Of a path from any system."""
    return PureWindowsPath(path).name
