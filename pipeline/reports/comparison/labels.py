"""Which keys tell configs apart, and the short names of configs and jobs made from them."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from pipeline import learners
from pipeline.config import Config, Features, tuning
from pipeline.config.file import File
from pipeline.config.keys import Meaning
from pipeline.config.learner import ByData
from pipeline.evaluation import metrics
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import listed
from pipeline.validation import has_meaning, keys_with

PATHS = keys_with(Meaning.PATH)
DATASET_NAMES = ("dataset.name", "dataset.source", "dataset.pair", "dataset.path", "dataset.loader")
LEARNER_NAMES = ("train.name", "train.estimator")
IMPORT_COLUMN = "imported"  # a column in CSV and JSON, whose values come from `of_import`
SHOWN_WITHOUT_KEY = (*DATASET_NAMES, *LEARNER_NAMES, "run")
# A single run's name shows these keys of its data.
DATA_KEYS = (*DATASET_NAMES, *(f"features.{key}" for key in Features.model_fields))
MAX_LENGTH = 120  # the longest name of a job, not counting its seed
# Only some configs have these keys, and lacking one is a setting too.
OPTIONAL = re.compile(r"(train|features|dataset)\.(params|tune)\.|train\.plugin$")


def varying(settings: Sequence[Mapping[str, Any]], within_kinds: bool = True) -> list[str]:
    """Returns the keys whose values differ between the configs, in the order of `in_order`.

    Each learner and each dataset brings its own defaults. With `within_kinds`, a key counts only
    if it differs between two configs of the same learner, or of the same dataset.
    """
    settings = [without_guesses(one) for one in settings]
    optional = {key for one in settings for key in one if OPTIONAL.match(key)}
    values = defaultdict(set)
    for one in settings:
        for key, value in {**dict.fromkeys(optional, ""), **one}.items():
            section, _, field = key.partition(".")
            kind = [one.get(f"{section}.name")]
            if section == "train" and field != "estimator":
                kind.append(one.get("train.estimator"))
            is_implied = (
                within_kinds or key == "train.keep" or key in optional
            ) and field != "name"
            if not has_meaning(key, Meaning.RECORDED):
                values[key, tuple(kind) if is_implied else None].add(str(value))
    keys = {key for (key, _), seen in values.items() if len(seen) > 1}
    if "train.name" in keys and any("train.estimator" in one for one in settings):
        keys.add("train.estimator")
    return in_order(keys)


def without_guesses(params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the params with each choice that a run made for its data set back to automatic."""
    guessed = params.get("dataset.guessed", ())
    keys = json.loads(guessed) if isinstance(guessed, str) else guessed
    automatic = {f"dataset.{key}": File.automatic().get(key) or "null" for key in keys}
    return {key: automatic.get(key, value) for key, value in params.items()}


def in_order(keys: set[str]) -> list[str]:
    """Sorts keys by section, with each section's name first and the seed last."""
    return sorted(keys, key=lambda key: (key != "run", key == "seed", key.replace(".name", ".")))


def label(settings: Mapping[str, Any], keys: Sequence[str] | None = None) -> str:
    """Returns a short name for a config, from all its settings or from those `keys` that it has.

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
        if key not in SHOWN_WITHOUT_KEY:
            words.append(f"{short_key(key)}={text}")
        elif key != "train.name" or "train.estimator" not in settings:
            words.append(text)
    return " ".join(words)


def short_key(key: str) -> str:
    """Returns the end of a key, with as much before it as keeps its meaning.

    >>> [short_key(key) for key in ("train.margin", "train.tune.params.C", "dataset.seed")]
    ['margin', 'tune.C', 'dataset.seed']
    """
    field = key.rpartition(".")[2]
    return key if key == "dataset.seed" else f"tune.{field}" if ".tune." in key else field


def of_dataset(params: Mapping[str, str]) -> str:
    """Returns a name such as `xor`, `mnist 2v5` or `sonar.csv`."""
    own = params.get("dataset.path") or params.get("dataset.loader") or params.get("dataset.source")
    name = own or {"python": "data"}.get(params["dataset.name"], params["dataset.name"])
    pair = params.get("dataset.pair", "null")
    return file_name(name) if pair == "null" else f"{file_name(name)} {shown('', pair)}"


def of_dataset_with(params: Mapping[str, str], keys: Sequence[str]) -> str:
    """Returns the dataset's name followed by the values of `keys`, such as `xor noise=0.1`."""
    return f"{of_dataset(params)} {label(params, keys)}".strip()


def of_learner(params: Mapping[str, str]) -> str:
    """Returns a name such as `averaged` or `SVC`."""
    return label(params, LEARNER_NAMES)


def of_metric(name: str) -> str:
    """Returns the title of a metric, or its name if this release does not know the metric."""
    return metrics.METRICS[name].title if name in metrics.METRICS else name


def plugin_metrics(run: StoredRun) -> list[str]:
    """Returns the names that the run's `report.metrics` lists."""
    return re.findall(r'"(\w+)"', run.params.get("report.metrics", ""))


def tuned_params(run: StoredRun) -> dict[str, str]:
    """Returns the params such as `tuned.margin`, which hold what `train.tune` chose."""
    return {key: value for key, value in run.params.items() if key.startswith(tuning.PARAM_PREFIX)}


def of_import(runs: Sequence[StoredRun]) -> str | None:
    """Returns `unverified` if any of the runs is, else `verified`, or None if none is imported."""
    if any(run.is_unverified for run in runs):
        return "unverified"
    return "verified" if any(run.is_imported for run in runs) else None


def first_few(names: Iterable[str]) -> str:
    """Returns as many names of configs or datasets as a sentence can hold, and counts the rest."""
    return listed(names, 4, 200)


def is_linear(params: Mapping[str, str]) -> bool:
    """Returns whether the learner follows the linear rule. No other learner has both keys."""
    return "train.init" in params and "train.margin" in params


def keys_by_data(params: Mapping[str, str]) -> dict[str, ByData]:
    """Returns the params' keys whose `auto` depends on the data, each with what it can mean."""
    name = params.get("train.name", "")
    by_data = learners.named(name).by_data if name in learners.LEARNERS else {}
    return {f"train.{key}": rule for key, rule in by_data.items() if f"train.{key}" in params}


def automatic_keys(params: Mapping[str, str]) -> list[str]:
    """Returns those of `keys_by_data` that have the value which `auto` gives on the run's data."""
    text = params.get("dataset.text", "[]")  # in a sweep's plan, null leaves the text open
    return [
        key
        for key, rule in keys_by_data(params).items()
        if params[key] == "auto"
        or (text != "null" and params[key] == str(rule.value(text != "[]")))
    ]


def with_auto_in_common(configs: Sequence[Mapping[str, str]]) -> list[Mapping[str, str]]:
    """Returns the params with `auto` for each key whose values differ only because of the data."""
    found = [dict(params) for params in configs]
    sharing = defaultdict(list)  # the configs in which `auto` means the same for a key
    for params in found:
        for key, rule in keys_by_data(params).items():
            sharing[key, rule].append(params)
    for (key, _), group in sharing.items():
        if len({p[key] for p in group}) > 1 and all(key in automatic_keys(p) for p in group):
            for params in group:
                params[key] = "auto"
    return list(found)


def chosen_for_data(planned: Mapping[str, str], run: StoredRun) -> dict[str, str]:
    """Returns the run's value for each of `keys_by_data` that its config left at `auto`."""
    return {k: run.params.get(k, "auto") for k in keys_by_data(planned) if planned[k] == "auto"}


def is_plain_rule(params: Mapping[str, str]) -> bool:
    """Returns whether the learner follows the linear rule, from zero weights with no margin."""
    is_tuned = "train.tune.init" in params or "train.tune.margin" in params
    is_plain = params.get("train.init") == "zeros" and params.get("train.margin") == "0.0"
    return is_plain and not is_tuned


def has_novikoff_bound(params: Mapping[str, str]) -> bool:
    """Returns whether Novikoff's theorem covers the learner. Jitter changes the data's margin."""
    return is_plain_rule(params) and params.get("train.jitter", "0") == "0"


def shown(key: str, value: str, digits: int = 6) -> str:
    """Returns a param as people read it. Long numbers, which a search proposes, are rounded."""
    if value in ("null", "None"):
        return _null_in_words(key)
    if key in PATHS:
        return file_name(value)
    if value.startswith("[") and value.endswith("]"):
        return value[1:-1].replace('"', "").replace(", ", ",") or "none"
    try:
        return f"{float(value):.{digits}g}" if len(value) > 12 and "." in value else value
    except ValueError:
        return value


def _null_in_words(key: str) -> str:
    if ".params." in key:  # an argument of a class or a function
        return "None"
    if key.startswith("features."):
        return "off"
    if key in ("dataset.train_size", "dataset.pair"):
        return "all"
    return "none" if key in (*PATHS, "dataset.time", "dataset.test_sheet") else "auto"


def file_name(path: str) -> str:
    """Returns the last part of a path, which may come from another operating system."""
    return PureWindowsPath(path).name


def with_file_names(params: Mapping[str, str]) -> dict[str, str]:
    """Returns the params with each path cut to the name of its file."""
    return {key: file_name(value) if key in PATHS else value for key, value in params.items()}


def of_jobs(configs: Sequence[Config], searched: Collection[str] = ()) -> list[str]:
    """Returns a different name for each job.

    A job is named as a single run would be if that name is unique, and else by its swept values.
    `searched` are keys that will vary, though the first trials of a search may not show it.
    """
    params = with_auto_in_common([config.params() for config in configs])
    known = {key for one in params for key in one}
    keys = in_order({*varying(params), *known.intersection(searched)})
    others = [key for key in keys if key not in (*DATA_KEYS, *LEARNER_NAMES, "seed")]
    names: dict[str, None] = {}
    for place, (config, values) in enumerate(zip(configs, params, strict=True)):
        name = _name_by_swept_values(config, values, keys, others) if others else config.run_name
        names[f"{name}-job{place}" if name in names else name] = None
    return list(names)


def _name_by_swept_values(
    config: Config, values: Mapping[str, str], keys: Sequence[str], others: Sequence[str]
) -> str:
    words = []
    if any(key in DATA_KEYS for key in keys):
        words.append(config.run_name.removesuffix(f"-{config.train.title}-s{config.seed}"))
    if any(key in LEARNER_NAMES for key in keys):
        words.append(config.train.title)
    for key in others:
        if key in values:
            value = shown(key, values[key], digits=3)
            words.append(
                _key_in_job_name(key, others) + (value if value[:1].isdigit() else f"-{value}")
            )
    # A command line would take a name that contains `=` for a setting.
    words = [re.sub(r"[^\w.-]+", "_", word.replace("e+", "e")) for word in words]
    while len("-".join(words)) > MAX_LENGTH:  # a value that was cut would read as another
        words.remove(max(words, key=len))
    return f"{'-'.join(words or [config.train.title])}-s{config.seed}"


def _key_in_job_name(key: str, keys: Sequence[str]) -> str:
    """Returns the last word of a key, or its whole field if another key ends in that word.

    >>> _key_in_job_name("train.learning_rate", [])
    'rate'
    >>> _key_in_job_name("dataset.val_fraction", ["dataset.test_fraction"])
    'val_fraction'
    """
    if key == "dataset.seed":
        return "data"
    field = key.rpartition(".")[2]
    word = field.rpartition("_")[2]
    is_shared = any(other != key and other.endswith(word) for other in keys)
    return field if is_shared else word
