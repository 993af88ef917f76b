"""Does a stored run agree with what was just computed? If not, where, and with which values?"""

import io
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.config import Config
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.evaluation.result import Result
from pipeline.learners.sklearn import classifiers
from pipeline.model import FORMAT_VERSION, Array, Model
from pipeline.model.fitted import SklearnPredictor
from pipeline.reports.comparison import labels
from pipeline.runs import formats
from pipeline.runs.contents import PREDICTIONS, Contents
from pipeline.runs.stored_run import (
    AUTO_METRIC,
    LEAKED,
    PLUGIN,
    SEEDLESS,
    TESTED_ON,
    VALIDATED_ON,
    StoredRun,
)
from pipeline.runtime import plugins, provenance
from pipeline.runtime.errors import describe
from pipeline.runtime.text import counted, listed, shortened
from pipeline.store import loading

# Only some settings of `report` give these, and BLAS computes them, so the last digits vary.
PCA = dict.fromkeys(("data/pca_variance_1", "data/pca_variance_2"), 1e-2)
PROOF = dict.fromkeys(("data/separable", "data/max_margin", "data/mistake_bound"), 5e-3)
OPTIONAL = PCA | PROOF
ROUNDED = {"train/loss": 1e-6, "val/auc": 1e-12, "test/auc": 1e-12}  # sums of many floats
OF_THE_FILE = ("decimal", "label_position", "dropped_positions")  # and not of the table in it
NAMES = {"columns": "the columns", "label": "the label", "categories": "the categories"}


@dataclass(frozen=True)
class Claim:
    """What a finished run says of itself, from a store or from an exported file."""

    record: StoredRun
    config: Config
    contents: Contents  # at least its points, its model and its data files. Any may be missing

    @property
    def is_current(self) -> bool:
        """A run of an older format lacks what was added since."""
        return self.record.tags.get("format_version") == str(FORMAT_VERSION)


def differences(old: Claim, config: Config, result: Result, new: Contents) -> list[str]:
    """Empty only if the data with its names, the model, the results and the curves all agree."""
    same_curve = old.config.train.log_every == config.train.log_every
    exact = config.train.is_exact
    computed = [
        *_tags(old, new, exact),
        *_model(old, result, new, exact),
        *_results(old, new, exact),
        *_curves(old, new, same_curve, exact),
        *_predictions(old, new, exact),
    ]
    found = [*computed, *_params(old)]
    return [*found, *_environment(old)] if computed else found


def _tags(old: Claim, new: Contents, exact: bool) -> Iterator[str]:
    then, now = old.record.tags, new.tags
    for what in ("data", "weights") if exact else ("data",):
        was, is_now = then.get(f"{what}_sha256", "none"), now[f"{what}_sha256"]
        if was != is_now:
            yield f"the {what} changed (digest {was[:8]}, now {is_now[:8]})"
    newer = (TESTED_ON, VALIDATED_ON, LEAKED, SEEDLESS, AUTO_METRIC)  # comparisons rest on these
    for tag in ("stop_reason", *(tag for tag in newer if old.is_current or tag in then)):
        was, is_now = then.get(tag, "absent"), now.get(tag, "absent")
        if was != is_now:
            yield f"{tag} was {shortened(was)} and is {is_now}"


def _model(old: Claim, result: Result, new: Contents, exact: bool) -> Iterator[str]:
    content = old.contents.files.get(loading.WEIGHTS)
    if content is None:
        yield f"its {loading.WEIGHTS} is missing"
        return
    if old.contents.model and old.contents.model.get(loading.WEIGHTS) != content:
        yield f"its MLflow model does not hold its {loading.WEIGHTS}"
    try:
        model = Model.from_bytes(content)
    except ValueError:
        yield f"its {loading.WEIGHTS} is damaged"
        return
    then, now = _arrays(content), _arrays(new.files[loading.WEIGHTS])
    if model.classes != result.model.classes:
        yield f"the classes were {listed(model.classes)} and are {listed(result.model.classes)}"
    paths = (
        labels.file_name(params.get("dataset.path", ""))
        for params in (old.record.params, new.params)
    )
    yield from _encoding(then["encoding"], now["encoding"], old.is_current, len(set(paths)) == 1)

    trained = set() if exact else set(result.model.predictor.arrays())
    names = (set(then) | set(now) if old.is_current else set(then)) - trained
    for name in sorted(names - {"format_version", "encoding", "classes", "columns"}):
        if not np.array_equal(then.get(name, ()), now.get(name, ())):
            change = _first_change(then.get(name), now.get(name))
            yield f"`{shortened(name)}` in {loading.WEIGHTS} {change}"
            return
    if isinstance(model.predictor, SklearnPredictor):
        yield from _by_predictions(old.record, model, model.predictor, result)


def _by_predictions(
    run: StoredRun, model: Model, fitted: SklearnPredictor, result: Result
) -> Iterator[str]:
    """Its numbers may differ in the last bit, so it is held to what it predicts."""
    if model.sha256 != run.tags.get("weights_sha256"):
        yield f"its {loading.WEIGHTS} is not the one that it ended with"
        return
    try:
        classifiers.load(fitted, f"run {run.id[:8]}")
        changed = np.count_nonzero(model.classify(result.data.test.x)[0] != result.scored.predicted)
    except Exception as error:  # it was made by other code, which may break this in any way
        yield f"its stored model does not predict ({describe(error)})"
        return
    if changed:
        yield f"its stored model predicts {counted(changed, 'test row')} otherwise"


def _arrays(content: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        return dict(file)


def _first_change(then: Array | None, now: Array | None) -> str:
    if then is None or now is None:
        return "is missing" if then is None else "is not computed now"
    if then.shape != now.shape:
        return f"had the shape {then.shape} and has {now.shape}"
    changed = np.flatnonzero(then != now)
    first = f"{then.flat[changed[0]]} and is {now.flat[changed[0]]}"
    return f"differs in {len(changed):,} of {counted(then.size, 'value')}: the first was {first}"


def _encoding(then: Array, now: Array, is_current: bool, same_file: bool) -> Iterator[str]:
    was, is_now = json.loads(then.item()), json.loads(now.item())
    for key in is_now if is_current else was:
        if was.get(key) != is_now.get(key) and (same_file or key not in OF_THE_FILE):
            a, b = _differing(was.get(key), is_now.get(key))
            yield f"{NAMES.get(key, f'`{key}` of the encoding')} changed from {a} to {b}"


def _differing(then: Any, now: Any) -> tuple[str, str]:
    """Of two long values, only the parts that differ."""
    if isinstance(then, dict) and isinstance(now, dict):
        then, now = (
            [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in d.items()] for d in (then, now)
        )
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [pair for pair in zip(then, now, strict=True) if pair[0] != pair[1]]
        return listed((a for a, _ in pairs), 3), listed((b for _, b in pairs), 3)
    return shortened(str(then), 80), shortened(str(now), 80)


def _agree(name: str, then: float | None, now: float | None, exact: bool) -> bool:
    if then is None or now is None:
        return then is now
    tolerance = (OPTIONAL | ROUNDED).get(name, 0) if exact or name not in ROUNDED else 1e-3
    return math.isclose(then, now, rel_tol=tolerance, abs_tol=1e-6 if name in OPTIONAL else 0)


def _compared(old: Claim, new: Contents) -> list[str]:
    """Timings vary, and users may log metrics of their own."""
    then, now = set(old.record.metrics), set(new.latest)
    names = then | (now if old.is_current else now & formats.METRICS)
    report = old.config.report
    could_have = {*(PCA if report.plots else ()), *(PROOF if report.separability else ())}
    names -= (set(OPTIONAL) - then) | (could_have - now)
    return sorted(name for name in names if name.startswith(("test/", "val/", "train/", "data/")))


def _results(old: Claim, new: Contents, exact: bool) -> Iterator[str]:
    latest = new.latest
    for name in _compared(old, new):
        then, now = old.record.metrics.get(name), latest.get(name)
        if not _agree(name, then, now, exact):
            yield f"{shortened(name)} was {_value(then)} and is {_value(now)}"


def _curves(old: Claim, new: Contents, same_steps: bool, exact: bool) -> Iterator[str]:
    """The first point at which each differs, unless its end has been told already."""
    before, after, latest = _by_name(old.contents), _by_name(new), new.latest
    for name in _compared(old, new):
        if not _agree(name, old.record.metrics.get(name), latest.get(name), exact):
            continue
        then, now = before.get(name, {}), after.get(name, {})
        steps = then.keys() | now.keys() if same_steps else then.keys() & now.keys()
        for step in sorted(steps):
            if not _agree(name, then.get(step), now.get(step), exact):
                values = f"was {_value(then.get(step))} and is {_value(now.get(step))}"
                yield f"{shortened(name)} at step {step:,} {values}"
                break


def _by_name(contents: Contents) -> dict[str, dict[int, float]]:
    curves: dict[str, dict[int, float]] = {}
    for step, values in contents.points:
        for name, value in values.items():
            curves.setdefault(name, {})[step] = value
    return curves


def _value(number: float | None) -> str:
    return "absent" if number is None else repr(float(number)).removesuffix(".0")


def _predictions(old: Claim, new: Contents, exact: bool) -> Iterator[str]:
    if not old.is_current and PREDICTIONS not in old.contents.files:
        return
    try:
        then = StoredPredictions.from_bytes(old.contents.files.get(PREDICTIONS, b"")).parts
    except ValueError:
        yield f"its {PREDICTIONS} is missing or damaged"
        return
    for part, now in StoredPredictions.from_bytes(new.files[PREDICTIONS]).parts.items():
        for name, array in vars(now).items():
            was = getattr(then.get(part), name, None)
            if name == "auc" and not exact:  # it comes from the scores, not from the classes
                continue
            if was is None or not np.array_equal(was, array, equal_nan=True):
                yield f"`{part}_{name}` in {PREDICTIONS} {_first_change(was, array)}"
                break


def _params(old: Claim) -> Iterator[str]:
    """People read the params, and the config is what was replayed."""
    shown: Mapping[str, str] = old.record.params
    for key, value in old.config.params().items():
        if not old.is_current and (key not in shown or key in formats.REWRITTEN):
            continue
        if key in labels.PATHS and labels.file_name(shown.get(key, "")) == labels.file_name(value):
            continue  # the config has the place where the file is now
        if shown.get(key) != value:
            was = shortened(shown.get(key, "absent"))
            yield f"its param {key} is {was}, but its {loading.CONFIG} has {shortened(value)}"


def _environment(old: Claim) -> list[str]:
    """Possible causes."""
    plugin = plugins.current()
    if plugin and old.record.tags.get(PLUGIN, plugin.sha256) != plugin.sha256:
        return [
            f"the plugin changed (digest {old.record.tags[PLUGIN][:8]}, now {plugin.sha256[:8]})"
        ]
    try:
        then = dict(json.loads(old.contents.files.get(loading.ENVIRONMENT, b"")))
        changes = provenance.changes(then, provenance.environment())
    except (ValueError, TypeError):
        return []
    return changes or ["the code, the packages and the platform are the same"]
