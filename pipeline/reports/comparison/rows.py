"""A row of a comparison: the runs of one config."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.config import is_config_key
from pipeline.config.keys import Meaning
from pipeline.evaluation.metrics import METRICS
from pipeline.evaluation.predictions import Predictions, StoredPredictions
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.statistics import RunScore
from pipeline.runs import formats
from pipeline.runs.stored_run import FORMAT, ROWS, SEEDLESS, VALIDATED_ON, StoredRun
from pipeline.validation import has_meaning

WIDE_LAYER = 32  # in a layer with this many units or more, random initial weights even out
# The keys that start like this say where rows come from. The data's other keys vary those rows.
SOURCE_KEYS = tuple(f"dataset.{key}" for key in ("name", "path", "sheet", "loader", "params."))

PredictionsById = Mapping[str, StoredPredictions]  # by a run's id
NO_PREDICTIONS = StoredPredictions((), {})


class Spread(NamedTuple):
    """The mean and the standard deviation of one result over the runs of a config."""

    mean: float
    std: float | None  # the sample standard deviation, which a single run does not have

    def __str__(self) -> str:
        return self.text(4)

    def text(self, decimals: int, separator: str = "") -> str:
        form = f"{separator}.{decimals}f" if abs(self.mean) < 1e15 else ".3g"
        return " ± ".join(format(number, form) for number in self if number is not None)


@dataclass(frozen=True, eq=False)
class Row:
    settings: Mapping[str, str]
    runs: Sequence[StoredRun]
    version: str = ""  # a digest of the data file, which may have changed between runs
    unfinished: int = 0  # how many jobs of this config have no result

    def spread(self, metric: str) -> Spread | None:
        if not (values := [run.metrics[metric] for run in self.runs if metric in run.metrics]):
            return None
        return Spread(statistics.mean(values), statistics.stdev(values) if values[1:] else None)

    def mean(self, metric: str) -> float:
        spread = self.spread(metric)
        return spread.mean if spread else math.nan

    def is_count(self, name: str) -> bool:
        """Returns whether a result counts something, such as updates, and so needs no decimals."""
        is_score = name.startswith(("val/", "test/")) or name.endswith(("accuracy", "loss"))
        return not is_score and all(float(r.metrics.get(name, 0)).is_integer() for r in self.runs)

    def choices(self, name: str) -> str:
        """Returns the values that the runs chose for a param such as `tuned.margin`."""
        values = dict.fromkeys(run.params[name] for run in self.runs if name in run.params)
        return ", ".join(labels.shown(name, value) for value in values)

    @property
    def tested_on(self) -> str:
        """The worst `tested_on` among the runs: `training` is worse than `mixed` and `test`."""
        return max((run.tested_on for run in self.runs), key=("test", "mixed", "training").index)

    @property
    def tested_on_training(self) -> bool:
        return any(run.tested_on_training for run in self.runs)

    @property
    def validated_on_training(self) -> bool:
        return any(VALIDATED_ON in run.tags for run in self.runs)

    @property
    def is_unverified(self) -> bool:
        return any(run.is_unverified for run in self.runs)

    def is_undefined(self, name: str) -> bool:
        """Returns whether every run tried to compute a result such as `test/f1`, and got none."""
        part, _, metric = name.partition("/")
        return part in ("val", "test") and all(
            f"{part}/accuracy" in run.metrics
            and name not in run.metrics
            and run.tags.get(FORMAT) in formats.FORMATS
            and (name in run.format.metrics or metric in labels.plugin_metrics(run))
            for run in self.runs
        )

    def is_scored_on_training(self, name: str) -> bool:
        """Returns whether a score such as `val/f1` was in fact computed on the training rows."""
        parts = {"val": self.validated_on_training, "test": self.tested_on_training}
        return parts.get(name.partition("/")[0], False)

    @property
    def config(self) -> frozenset[tuple[str, str]]:
        """The settings without seeds. The rows of two single runs may have the same config."""
        return _as_key({k: v for k, v in config_settings(self.settings).items() if k != "run"})

    @property
    def dataset_key(self) -> tuple[object, ...]:
        """Configs compete if this key is equal: they have the same data, and split it alike."""
        data = dataset_settings(config_settings(self.settings))
        unprepared = {k: v for k, v in data.items() if not has_meaning(k, Meaning.PREPARES)}
        return self.version, _as_key(unprepared)

    @property
    def source_ids(self) -> set[object]:
        """Values that identify the source. Datasets that share one are made from the same rows.

        Examples are two pairs of classes from one file, and two settings of one generator.
        """
        origin = {k: v for k, v in self.settings.items() if k.startswith(SOURCE_KEYS)}
        if source := self.settings.get("dataset.source"):  # the sample is a part of MNIST
            origin = {"dataset.source": source.replace("sample", "mnist")}
        digests = {run.tags.get(ROWS) for run in self.runs}
        if self.settings.get("dataset.sheet", "null") == "null":
            digests |= {run.params.get("dataset.read_as.sha256") for run in self.runs}
        return {frozenset(origin.items()), *(digests - {None, "null"})}

    def leading_run(self, metric: str) -> StoredRun:
        """Returns the run with the highest validation score, or the first if none has one."""
        return max(self.runs, key=lambda run: run.metrics.get(f"val/{metric}", -math.inf))

    def run_scores(self, name: str, predictions_by_id: PredictionsById) -> list[RunScore]:
        """Returns what the statistics need of each run for a result such as `val/accuracy`.

        The list is empty for a plugin's metric whose measurements are missing.
        """
        scores = [_run_score(r, name, predictions_by_id) for r in self.runs if name in r.metrics]
        return scores if all(one.measurement or one.metric in METRICS for one in scores) else []


def _run_score(run: StoredRun, name: str, predictions_by_id: PredictionsById) -> RunScore:
    part, _, metric = name.partition("/")
    stored, params = predictions_by_id.get(run.id, NO_PREDICTIONS), run.params
    predictions = stored.parts.get(part)
    rows, trained = _part_sizes(run, part, predictions)
    return RunScore(
        metric=metric,
        score=run.metrics[name],
        seed=None if SEEDLESS in run.tags else params.get("seed", ""),
        split=params.get("dataset.seed", ""),
        source=run.tags.get(ROWS, ""),
        rows=max(rows, 1),
        train_rows=trained,
        n_classes=len(stored.classes),
        predictions=predictions,
        starts_at_random=starts_at_random(params),
        measurement=stored.measurements.get(name),
    )


def _part_sizes(run: StoredRun, part: str, predictions: Predictions | None) -> tuple[float, float]:
    """Returns the number of held-out rows (in one fold), and the number of rows left to train on.

    Without predictions, the number of validation rows is estimated from the run's config.
    """
    trained = run.metrics.get("data/train_rows", 1)
    folds = int(run.params.get("dataset.folds", 0))
    share = float(run.params.get("dataset.val_fraction", 0))
    if part != "val":
        rows = run.metrics.get(f"data/{part}_rows", 1)
        return rows, max(trained, rows)
    if folds:
        rows = trained / folds
        if predictions:
            rows = len(predictions.row) / (predictions.fold.max() + 1)
        return rows, rows * (folds - 1)
    rows = len(predictions.row) if predictions else trained * share / (1 - share)
    return rows, rows * (1 - share) / share if share else trained


def starts_at_random(params: Mapping[str, str]) -> bool:
    """Returns whether random initial weights can decide how well a run does."""
    layers = params.get("train.hidden") or params.get("train.params.hidden_layer_sizes", "")
    is_narrow = any(int(width) < WIDE_LAYER for width in re.findall(r"\d+", layers))
    return is_narrow or params.get("train.init") == "random"


def with_todays_keys(run: StoredRun, replayed: Mapping[str, str]) -> StoredRun:
    """Returns the run with the params that it would have if it were made today.

    `replayed` has the params of its config as this release reads it, and so includes the keys that
    are newer than the run. What the run itself chose for its data, such as the label, is kept.
    """
    chosen = {k: v for k, v in dataset_settings(run.params).items() if v not in ("null", "auto")}
    if is_by_position(replayed.get("dataset.left_out", "")):  # a job names the same columns
        chosen.pop("dataset.left_out", None)
    chosen |= labels.chosen_for_data(replayed, run)
    return replace(run, params={**replayed, **chosen, **labels.tuned_params(run)})


def is_by_position(columns: str) -> bool:
    """Returns whether a param lists columns by their positions, as a config of format 1 does."""
    return bool(re.fullmatch(r"\[[\d, ]+\]", columns))


def without_ineffective_keys(
    runs: Sequence[StoredRun], keys: Collection[str], predictions_by_id: PredictionsById
) -> list[StoredRun]:
    """Returns the runs without these keys of the data, on each file where they changed nothing.

    A new key's default is often not what older runs did. Old and new runs still compete on a file
    if, with equal other keys, they had the same data and held out the same rows.
    """
    # Both are grouped by the file and by the data's other keys.
    values: dict[tuple[object, ...], set[object]] = defaultdict(set)
    splits: dict[tuple[object, ...], set[object]] = defaultdict(set)
    for run in runs:
        data = dataset_settings(typed_settings(run))
        chosen = tuple(data.pop(key, None) for key in keys)
        stored = predictions_by_id.get(run.id, NO_PREDICTIONS).parts.values()
        held_out = (array.tobytes() for p in stored for array in (p.row, p.group, p.fold))
        group = run.tags.get(ROWS), _as_key(data)
        values[group].add(chosen)
        splits[group].add((run.tags.get("data_sha256"), hash(tuple(held_out))))
    varied = [group for group in values if len(values[group]) > 1]
    affected_files = {group[0] for group in varied if len(splits[group]) > 1}
    files = {group[0] for group in varied} - affected_files
    return [
        replace(run, params={k: v for k, v in run.params.items() if k not in keys})
        if run.tags.get(ROWS) in files
        else run
        for run in runs
    ]


def typed_settings(run: StoredRun) -> dict[str, str]:
    """Returns the run's config as it was typed, without the choices that the run made itself."""
    params = {
        key: value
        for key, value in labels.without_guesses(run.params).items()
        if is_config_key(key) and not has_meaning(key, Meaning.RECORDED)
    }
    if run.plugin_of_model:  # the plugin's code is a part of the learner
        params["train.plugin"] = run.plugin_version[:8]
    return params


def config_settings(params: Mapping[str, str]) -> dict[str, str]:
    """Returns the params that define a config, without seeds and without display options."""
    pooled = Meaning.SEED | Meaning.DISPLAY | Meaning.RECORDED
    return {key: value for key, value in params.items() if not has_meaning(key, pooled)}


def dataset_settings(params: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in params.items() if key.startswith("dataset.")}


def _as_key(params: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    """Returns the params as a hashable value, with file names in place of paths."""
    return frozenset(labels.with_file_names(params).items())


def of(
    jobs: Sequence[StoredRun], singles: Sequence[StoredRun], unfinished: Mapping[str, int]
) -> list[Row]:
    """Returns the rows. Jobs that differ only in their seeds share one. A single run has its own.

    `unfinished` says, by a job's id, how many other jobs of the same config have no result.
    """
    versions = _versions([*jobs, *singles])
    groups: dict[object, dict[object, StoredRun]] = defaultdict(dict)
    for run in jobs:
        config = versions[run.id], _as_key(config_settings(typed_settings(run)))
        seeds = run.params.get("seed"), run.params.get("dataset.seed")
        scores = run.metrics.get("val/accuracy"), run.metrics.get("test/accuracy")
        groups[config].setdefault((seeds, scores), run)  # an exact repeat counts only once
    rows = []
    for runs in (list(group.values()) for group in groups.values()):
        missing = max(unfinished.get(run.id, 0) for run in runs)
        settings = config_settings(typed_settings(runs[0]))
        rows.append(Row(settings, runs, versions[runs[0].id], missing))
    for run in singles:
        settings = {"run": f"{run.id[:8]} {run.name}", **typed_settings(run)}
        rows.append(Row(settings, [run], versions[run.id]))
    return _with_one_path_for_each_file(rows)


def _with_one_path_for_each_file(rows: Sequence[Row]) -> list[Row]:
    """Gives each data file its first path. A folder may have been moved between two jobs."""
    first: dict[object, str] = {}

    def paths(row: Row) -> dict[str, str]:
        return {
            key: first.setdefault((key, labels.file_name(path), row.version), path)
            for key, path in row.settings.items()
            if key in labels.PATHS
        }

    return [replace(row, settings={**row.settings, **paths(row)}) for row in rows]


def _versions(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Returns, by each run's id, a text that changes if the content of its data file does.

    That is the digest of the file's rows. For a run without that digest, the data counts as changed
    if an earlier run with the same keys had other data.
    """
    files = [run for run in runs if "dataset.label" in run.params and ROWS in run.tags]
    versions = {run.id: run.tags[ROWS] for run in files}
    by_data = {run.tags.get("data_sha256"): run.tags[ROWS] for run in files}
    first: dict[object, str] = {}
    for run in (run for run in runs if run.id not in versions):
        keys = _as_key(dataset_settings(run.params))
        digest = run.tags.get("data_sha256", "")
        is_first = first.setdefault(keys, digest) == digest
        versions[run.id] = by_data.get(digest, "" if is_first else digest)
    return versions
