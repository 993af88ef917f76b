"""A row of a comparison: the runs of one config."""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.config.file import File
from pipeline.config.keys import Meaning
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.statistics import Trial
from pipeline.runs.stored_run import PLUGIN, ROWS, SEEDLESS, VALIDATED_ON, StoredRun
from pipeline.validation import has_meaning

WIDE = 32  # units in a hidden layer

Stored = Mapping[str, StoredPredictions]  # by a run's id


class Spread(NamedTuple):
    mean: float
    std: float | None  # of the sample; one run has none

    def __str__(self) -> str:
        return f"{self.mean:.4f}" + ("" if self.std is None else f" ± {self.std:.4f}")


@dataclass(frozen=True, eq=False)
class Row:
    settings: Mapping[str, str]
    runs: Sequence[StoredRun]
    version: str = ""  # of its data file, which may have changed between runs
    unfinished: int = 0  # jobs of this config that are not among the runs

    def spread(self, metric: str) -> Spread | None:
        if not (values := [run.metrics[metric] for run in self.runs if metric in run.metrics]):
            return None
        return Spread(statistics.mean(values), statistics.stdev(values) if values[1:] else None)

    def mean(self, metric: str) -> float:
        spread = self.spread(metric)
        return spread.mean if spread else math.nan

    @property
    def tested_on(self) -> str:
        """Of the run that is least of a test."""
        return max((run.tested_on for run in self.runs), key=("test", "mixed", "training").index)

    @property
    def tested_on_training(self) -> bool:
        return any(run.tested_on_training for run in self.runs)

    @property
    def validated_on_training(self) -> bool:
        return any(VALIDATED_ON in run.tags for run in self.runs)

    def lacks_own_rows(self, name: str) -> bool:
        """Whether a validation or test score, such as `val/f1`, is really of the training rows."""
        parts = {"val": self.validated_on_training, "test": self.tested_on_training}
        return parts.get(name.partition("/")[0], False)

    @property
    def config(self) -> frozenset[tuple[str, str]]:
        """Runs that were named by themselves may have the same one."""
        return _as_key({k: v for k, v in unpooled(self.settings).items() if k != "run"})

    @property
    def arena(self) -> tuple[object, ...]:
        """The same for configs that have the same rows, and split them in the same way."""
        data = {k: v for k, v in unpooled(self.settings).items() if k.startswith("dataset.")}
        return self.version, _as_key(
            {k: v for k, v in data.items() if not has_meaning(k, Meaning.PREPARES)}
        )

    def leading_run(self, metric: str) -> StoredRun:
        """The one with the highest validation score, or the first."""
        return max(self.runs, key=lambda run: run.metrics.get(f"val/{metric}", -1))

    def trials(self, name: str, stored: Stored) -> list[Trial]:
        """`name` is a result, such as `val/accuracy`."""
        return [_trial(run, name, stored) for run in self.runs if name in run.metrics]


def _trial(run: StoredRun, name: str, stored: Stored) -> Trial:
    part, _, metric = name.partition("/")
    held = stored.get(run.id, StoredPredictions((), {}))
    predictions = held.parts.get(part)
    trained, params = run.metrics.get("data/train_rows", 1), run.params
    folds, share = int(params.get("dataset.folds", 0)), float(params.get("dataset.val_fraction", 0))
    if part != "val":
        rows = run.metrics.get(f"data/{part}_rows", 1)
        trained = max(trained, rows)
    elif folds:
        rows = (
            len(predictions.row) / (predictions.fold.max() + 1) if predictions else trained / folds
        )
        trained = rows * (folds - 1)
    else:
        rows = len(predictions.row) if predictions else trained * share / (1 - share)
        trained = rows * (1 - share) / share if share else trained
    return Trial(
        metric=metric,
        score=run.metrics[name],
        seed=None if SEEDLESS in run.tags else params.get("seed", ""),
        split=params.get("dataset.seed", ""),
        source=run.tags.get(ROWS, ""),
        rows=max(rows, 1),
        train_rows=trained,
        n_classes=len(held.classes),
        predictions=predictions,
        starts_at_random=starts_at_random(params),
    )


def starts_at_random(params: Mapping[str, str]) -> bool:
    """Whether the initial weights can decide a run. In wide layers their luck evens out."""
    layers = params.get("train.hidden") or params.get("train.params.hidden_layer_sizes", "")
    is_narrow = any(int(width) < WIDE for width in re.findall(r"\d+", layers))
    return is_narrow or params.get("train.init") == "random"


def asked(run: StoredRun) -> dict[str, str]:
    """Its params as they were typed: what was guessed for a file follows from the rest."""
    params = {
        key: value for key, value in run.params.items() if not has_meaning(key, Meaning.RECORDED)
    }
    for key in json.loads(run.params.get("dataset.guessed", "[]")):
        params[f"dataset.{key}"] = File.automatic().get(key) or "null"
    if PLUGIN in run.tags:  # its file is a part of the learner
        params["train.plugin"] = run.tags[PLUGIN][:8]
    return params


def unpooled(params: Mapping[str, str]) -> dict[str, str]:
    pooled = Meaning.SEED | Meaning.DISPLAY | Meaning.RECORDED
    return {key: value for key, value in params.items() if not has_meaning(key, pooled)}


def _as_key(params: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    """A job that was resumed after a move read the same file from another folder."""
    return frozenset(
        (k, labels.file_name(v) if k in labels.PATHS else v) for k, v in params.items()
    )


def of(
    jobs: Sequence[StoredRun], singles: Sequence[StoredRun], unfinished: Mapping[str, int]
) -> list[Row]:
    """Jobs that differ only in their seeds share a row. `unfinished` is by a sibling's id."""
    versions = _versions([*jobs, *singles])
    groups: dict[object, dict[object, StoredRun]] = defaultdict(dict)
    for run in jobs:
        config = versions[run.id], _as_key(unpooled(asked(run)))
        seeds = run.params.get("seed"), run.params.get("dataset.seed")
        scores = run.metrics.get("val/accuracy"), run.metrics.get("test/accuracy")
        groups[config].setdefault((seeds, scores), run)  # a repeat adds no news
    rows = []
    for runs in (list(group.values()) for group in groups.values()):
        lacking = max(unfinished.get(run.id, 0) for run in runs)
        rows.append(Row(unpooled(asked(runs[0])), runs, versions[runs[0].id], lacking))
    for run in singles:
        rows.append(Row({"run": f"{run.id[:8]} {run.name}", **asked(run)}, [run], versions[run.id]))
    return rows


def _versions(runs: Sequence[StoredRun]) -> dict[str, str]:
    """By id. Where a run has no digest of its rows, other data for the same keys is a change."""
    files = [run for run in runs if run.params.get("dataset.name") == "file" and ROWS in run.tags]
    versions = {run.id: run.tags[ROWS] for run in files}
    by_data = {run.tags.get("data_sha256"): run.tags[ROWS] for run in files}
    first: dict[object, str] = {}
    for run in (run for run in runs if run.id not in versions):
        keys = _as_key({k: v for k, v in run.params.items() if k.startswith("dataset.")})
        digest = run.tags.get("data_sha256", "")
        is_first = first.setdefault(keys, digest) == digest
        versions[run.id] = by_data.get(digest, "" if is_first else digest)
    return versions
