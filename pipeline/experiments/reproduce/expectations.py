"""`verify --expect`: the task that each run should have done, as params and data files."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError

from pipeline.config import Config, as_params, classes, tuning
from pipeline.config.file import File, TableConfig
from pipeline.config.keys import Meaning, Section
from pipeline.datasets.sources import SOURCES
from pipeline.experiments.reproduce import submissions
from pipeline.hydra_app import compose
from pipeline.reports.comparison import labels, rows
from pipeline.runs import run_files, stored_secrets
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import listed, shortened
from pipeline.validation import CHOICES, has_meaning, validate

DATA, LEARNER, TEST_ROWS = "data", "train", "test_rows"  # these can be expected, beside the params


class Expectations:
    def __init__(self, words: Sequence[str], submitted: Callable[[], Collection[str]]) -> None:
        """Raises BadInput for a word that is mistyped. `submitted` gives the keys of all runs."""
        self._values: dict[str, str] = {}  # by key, as they were typed
        self._files: list[Path] = []
        self._memo = Memo()  # its own, so that a student's file does not evict the expected one
        submitted = cache(submitted)
        for key, value in (pair for word in words for pair in _pairs(word)):
            if key == DATA:
                self._add_file(Path(value).expanduser().absolute())
            elif _by_value(self._values.setdefault(key, value)) != _by_value(value):
                raise BadInput(f"--expect gives {shortened(key)} two values. No run has both.")
            else:
                _check_key(key, submitted)
        _check_values(self._values)

    def _add_file(self, path: Path) -> None:
        if not submissions.is_data(path):
            raise BadInput(f"--expect data=FILE: there is no file {path}. Check the path.")
        if path not in self._files:
            self._files.append(path)
        if len(self._files) > len(labels.PATHS):
            raise BadInput("--expect data=FILE takes one file, or a training and a test file.")

    def check(self, run: StoredRun) -> tuple[list[str], dict[str, Path]]:
        """Returns what a loaded run fails, and the expected file for each of its data's paths."""
        unmet = list(self._unmet_values(run)) if self._values else []
        if not self._files:
            return unmet, {}
        paths = submissions.data_paths(run)
        for files in product(self._files, repeat=len(paths) or len(self._files)):
            if set(files) == set(self._files) and self._give_data_of(run, paths, files):
                return unmet, dict(zip(paths, files, strict=False))
        found = " with ".join(map(labels.file_name, paths)) or labels.of_dataset(run.params)
        wanted = " with ".join(path.name for path in self._files)
        return [*unmet, f"its data ({shortened(found, 80)}) is not the expected {wanted}"], {}

    def _give_data_of(self, run: StoredRun, paths: Sequence[str], files: Sequence[Path]) -> bool:
        """Files match by what the run's config reads from them, and not by name or by bytes."""
        config = run_files.config(run, lambda path: str(files[paths.index(path)]))
        if not isinstance(config.dataset, TableConfig):
            return False
        if not paths:  # its table came from Python, where it may have been read from these files
            keys = {key: getattr(config.dataset, key) for key in TableConfig.model_fields}
            path, test_path, *_ = *map(str, files), None
            keys |= {"name": "file", "path": path, "test_path": test_path}
            config = config.model_copy(update={"dataset": File.model_validate(keys)})
        return submissions.gives_data_of(run, config, self._memo)

    def _unmet_values(self, run: StoredRun) -> Iterator[str]:
        config = run_files.config(run)  # it has the keys that are newer than the run, too
        params = config.params() | run.params | {LEARNER: labels.of_learner(run.params)}
        params[TEST_ROWS] = f"{run.metrics.get('data/test_rows', 0):.0f}"
        if any(key.startswith("train.params.") for key in self._values.keys() - params.keys()):
            params = _default_arguments(params) | params
        typed = rows.typed_settings(run) | {LEARNER: params["train.name"]}
        typed |= dict.fromkeys(labels.automatic_keys(params), "auto")
        shown = params | stored_secrets.masked_params(run)
        # Tuning and a test file take the place of a key, which keeps the value that it had.
        unused = {f"train.{key}": "it is tuned" for key in config.train.tuning_grid}
        unused["dataset.test_fraction"] = config.dataset.ineffective_keys().get("test_fraction", "")
        for key, value in self._values.items():
            if key == TEST_ROWS and run.tested_on_training:
                yield f"it was tested on its training rows, and should have {value} test rows"
                continue
            wanted = [_by_value(text, key) for text in (value, _as_param(config, key, value))]
            found = [_by_value(known[key], key) for known in (params, typed) if key in known]
            if unused.get(key):
                yield f"{key} has no effect, as {unused[key]}"
            elif not found:
                yield f"it has no {key}, which should be {value}"
            elif not any(one in wanted for one in found):
                yield f"{key} is {shortened(shown[key], 80)}, and should be {value}"


def _default_arguments(params: Mapping[str, str]) -> dict[str, str]:
    """Returns the defaults of a classifier of scikit-learn, as params. No plugin is run."""
    kind = classes.of_sklearn("classifier").get(params.get("train.estimator", ""))
    if not kind or "train.in_plugin" in params:
        return {}
    defaults = classes.arguments(kind).items()
    return as_params({f"train.params.{k}": v for k, v in defaults if isinstance(v, classes.PLAIN)})


def _pairs(word: str) -> list[tuple[str, str]]:
    """Returns a word's key and value. A choice such as `dataset=mnist_2v5` stands for two."""
    key, _, value = (part.strip() for part in word.lstrip("+").partition("="))
    if not key or not value:
        raise BadInput(f"--expect takes KEY=VALUE or data=FILE, and not {shortened(word)}.")
    if key != "dataset":
        return [(key, value)]
    if value in SOURCES:
        return [("dataset.name", value)]
    chosen = compose.Composer(compose.parse_flags([f"dataset={value}"])).request().configs[0]
    return [(k, v) for k, v in chosen.params().items() if k in ("dataset.name", "dataset.pair")]


@cache
def _sections() -> dict[str, list[type[Section]]]:
    """Returns the classes that each section of a config can have, by the prefix of its keys."""
    found: dict[str, list[type[Section]]] = {"": [Config]}
    for name, field in Config.model_fields.items():
        if name in CHOICES:
            names, class_of = CHOICES[name]
            found[f"{name}."] = list(dict.fromkeys(map(class_of, names)))
        elif isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            found[f"{name}."] = [field.annotation]
    return found


def _check_key(key: str, submitted: Callable[[], Collection[str]]) -> None:
    """A key must be one of the config's or of a submitted run's, or else name an argument."""
    keys, open_ended = {DATA, LEARNER, TEST_ROWS}, [tuning.PARAM_PREFIX]
    for prefix, kinds in _sections().items():
        for name, field in (item for kind in kinds for item in kind.model_fields.items()):
            if dict in map(get_origin, (field.annotation, *get_args(field.annotation))):
                open_ended.append(f"{prefix}{name}.")
            elif f"{prefix}{name}." not in _sections():
                keys.add(prefix + name)
    if key in keys or key in submitted():
        return
    known = {name.lower(): name for name in sorted({*keys, *submitted()})}
    if prefix := next((start for start in open_ended if key.startswith(start)), ""):
        known = {low.removeprefix(prefix): name for low, name in known.items() if prefix in name}
    typed = key.lower().removeprefix(prefix)
    near = [low for low in known if low.endswith(f".{typed}")]
    near = near or get_close_matches(typed, known, 1, cutoff=0.75)
    if near or not prefix:
        hint = f"Did you mean {listed(known[low] for low in near)}?"
        hint = hint if near else "`verify --format json` shows the params that the runs have."
        raise BadInput(f"--expect names {shortened(key)}, but there is no such key. {hint}")


def _check_values(values: Mapping[str, str]) -> None:
    """Raises BadInput for a value that its key can't have in any run."""
    for key, value in values.items():
        section, dot, name = key.rpartition(".")
        if name == "name" and section in CHOICES and value not in CHOICES[section][0]:
            problems = [f"should be one of {listed(CHOICES[section][0], 20)}"]
        elif key == TEST_ROWS:
            problems = [] if isinstance(_by_value(value), float) else ["should be a number"]
        else:
            kinds = [k for k in _sections().get(section + dot, ()) if name in k.model_fields]
            of_section = (k for k in values if k.rpartition(".")[0] == section)
            others = {k.rpartition(".")[2]: _parsed(values[k]) for k in of_section}
            problems = [_problem(kind, name, others) for kind in kinds if key != LEARNER]
        if problems and all(problems):
            raise BadInput(f"--expect says that {key} is {shortened(value)}, but it {problems[0]}.")


def _problem(kind: type[Section], name: str, values: Mapping[str, Any]) -> str:
    try:
        kind.model_validate({key: values[key] for key in values if key in kind.model_fields})
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"][:1] == (name,):
                reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
                reason = reason.partition(", unable to")[0]
                return reason if reason.startswith("should") else f"can't be: {reason}"
    return ""


def _as_param(config: Config, key: str, value: str) -> str:
    """Returns the param that this run would have with the value, such as `null` for `all`."""
    with suppress(BadInput, LookupError, TypeError):
        plain = section = config.plain()
        *path, name = key.split(".")
        for step in path:
            section = section[step]
        section[name] = _parsed(value)
        return validate(plain).params()[key]
    return value


def _parsed(text: str) -> Any:
    """Returns the number, truth value, null or list that a text spells, or else the text."""

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return [typed(item) for item in value]
        for kind in (int, float):
            with suppress(ValueError):
                if math.isfinite(number := kind(value)):
                    return number
        return {"true": True, "false": False, "null": None}.get(value.lower(), value)

    if text.startswith(("[", "'", '"')) and "*" not in text:  # a star could start a YAML alias
        with suppress(yaml.YAMLError, RecursionError):
            return typed(yaml.load(text, yaml.BaseLoader))  # this loader gives only texts
    return typed(text)


def _by_value(text: str, key: str = "") -> object:
    """Returns something that is equal for all spellings of a value.

    >>> _by_value("[1, 0.50]") == _by_value('[1.0,5e-1]'), _by_value("1") == _by_value("true")
    (True, False)
    """

    def plain(value: Any) -> object:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if value is None or value == "None":
            return None
        return float(value) if type(value) in (int, float) else str(value)

    if key in labels.PATHS:
        return labels.file_name(text)
    value = plain(_parsed(text))
    if not isinstance(value, tuple) or not key.startswith("dataset."):
        return value
    if key == "dataset.pair":
        return "v".join(f"{one:g}" if isinstance(one, float) else str(one) for one in value)
    return frozenset(value) if has_meaning(key, Meaning.NAMES) else value  # columns, in any order
