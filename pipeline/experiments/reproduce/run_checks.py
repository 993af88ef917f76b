"""Does a stored run agree with what was just computed? `rerun` and `verify` both ask here.

Two rules keep the answer independent of today's code. Whatever the stored run holds must agree.
Whatever it lacks is a difference only if its own row in the table of formats guarantees it.
"""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.config import Config
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.evaluation.result import Result
from pipeline.experiments.reproduce import consistency
from pipeline.external import loading
from pipeline.model import Array, Model
from pipeline.reports.comparison import labels
from pipeline.runs import formats, run_files
from pipeline.runs.run_files import DATA, PREDICTIONS, WEIGHTS
from pipeline.runs.stored_run import CAUSES, PLUGIN, ROWS, UNCHECKED, VERDICT, StoredRun
from pipeline.runtime import plugins, provenance
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import counted, listed, shortened

# A run must be loaded with these files to be checked.
CHECKED_FILES = frozenset().union(*(row.files for row in formats.FORMATS.values()))

# Only some settings of `report` give these metrics. BLAS computes them, so the last digits vary.
PCA = dict.fromkeys(("data/pca_variance_1", "data/pca_variance_2"), 1e-2)
PROOF = dict.fromkeys(("data/separable", "data/max_margin", "data/mistake_bound"), 5e-3)
OPTIONAL = PCA | PROOF
ROUNDED = {"train/loss": 1e-6, "val/auc": 1e-12, "test/auc": 1e-12}  # sums of many floats
MAY_BE_UNDEFINED = ("/precision", "/recall", "/f1")
FILE_LAYOUT = ("decimal", "label_position", "dropped_positions")  # a copy of a file may differ
ENCODING_NAMES = {"columns": "the columns", "label": "the label", "categories": "the categories"}
MAX_STORED_CAUSES = 20
JUDGED_ON_PREDICTIONS = (
    "Only built-in learners without features.steps give bit-identical weights, so other runs are "
    "judged on their predictions."
)


@dataclass
class Verdict:
    causes: list[str] = field(default_factory=list)  # empty only if the runs are identical
    unchecked: list[str] = field(default_factory=list)  # what could not be compared

    def tags(self) -> dict[str, str]:
        """Returns the tags that a rerun stores, within MLflow's limit on their length."""
        tags = {VERDICT: "differs" if self.causes else "identical"}
        for tag, texts in ((CAUSES, self.causes), (UNCHECKED, self.unchecked)):
            kept, half = [shortened(text, 240) for text in texts], MAX_STORED_CAUSES // 2
            if len(kept) > MAX_STORED_CAUSES:
                kept[half:-half] = [f"and {len(kept) - MAX_STORED_CAUSES} more"]
            if kept:
                tags[tag] = json.dumps(kept, ensure_ascii=False)
        return tags


def compare(old: StoredRun, new: StoredRun, config: Config, result: Result) -> Verdict:
    """`old` is loaded with `CHECKED_FILES`. `new` is what `config` and its `result` would store."""
    exact = config.is_exact
    names, not_computed = _metrics_to_compare(old, new)
    verdict = Verdict(unchecked=not_computed)
    steps = ((old.curves.get(name, {}).keys(), curve.keys()) for name, curve in new.curves.items())
    if not _has_same_log_every(old, new) and any(then != now for then, now in steps if then):
        verdict.unchecked.append("the points of the curves that only one train.log_every records")
    verdict.causes += [*_tags(old, new, exact), *_tuned(old, new), *_data_facts(old, new)]
    if run_files.sound_weights(old):
        model = Model.from_bytes(old.files[WEIGHTS])
        verdict.causes += _weights(old, new, model, result.model, exact)
        if not exact and not model.why_not_stored:
            _try_stored_model(old, model, result, verdict)
    verdict.causes += [*_metrics(old, new, names, exact), *_predictions(old, new, exact)]
    repairs = _reader_repairs(old, new)
    if verdict.causes and "dataset.loader" in old.params and not _is_same_bytes(old, new):
        verdict.causes.insert(0, f"the loader {old.params['dataset.loader']} returned other data")
    changes = _changes_since(old, new) if verdict.causes and not repairs else []
    verdict.causes = [*repairs, *verdict.causes, *consistency.contradictions(old), *changes]
    return verdict


def _is_same_file_name(old: StoredRun, new: StoredRun) -> bool:
    """A rerun may be given a copy of the data under another name."""
    return len({labels.file_name(run.params.get("dataset.path", "")) for run in (old, new)}) == 1


def _is_same_bytes(old: StoredRun, new: StoredRun) -> bool:
    """Whether the data files, if there are any, have the digests that the old run recorded."""
    digests = ("dataset.read_as.sha256", "dataset.test_read_as.sha256")
    return all(old.params.get(key) == new.params.get(key) for key in digests)


def _tags(old: StoredRun, new: StoredRun, exact: bool) -> Iterator[str]:
    known = formats.CURRENT.tags
    names = old.format.tags | (known & old.tags.keys())
    if not exact:
        names -= {"weights_sha256"}
    if not _is_same_bytes(old, new) or old.tags.get("data_sha256") != new.tags["data_sha256"]:
        names -= {ROWS}  # it is a digest of the file's bytes too
    for name in sorted(names):
        then, now = old.tags.get(name, "absent"), new.tags.get(name, "absent")
        if then != now and name.endswith("_sha256"):
            yield f"the {name.removesuffix('_sha256')} changed (digest {then[:8]}, now {now[:8]})"
        elif then != now:
            yield f"{name} was {shortened(then)} and is {shortened(now)}"
    # A rerun may leave out the plugin's metrics and figures, and then it needs no plugin.
    reported = (old.params.get(key, "[]") != "[]" for key in ("report.metrics", "report.figures"))
    if PLUGIN in old.tags and PLUGIN not in new.tags and not any(reported):
        yield "it says that it was trained with a plugin, but its config uses none"


def _tuned(old: StoredRun, new: StoredRun) -> Iterator[str]:
    for key in sorted(labels.tuned_params(old) | labels.tuned_params(new)):
        if (then := old.params.get(key, "absent")) != (now := new.params.get(key, "absent")):
            yield f"{shortened(key)} was {shortened(then)} and is {shortened(now)}"


def _data_facts(old: StoredRun, new: StoredRun) -> Iterator[str]:
    """Compares the data's names and counts. Its notes are left out, as their wording may change."""
    is_file = "dataset.path" in old.params  # then `consistency` checks the dataset's name
    if old.dataset and new.dataset and not is_file:
        for field_name in ("name", "source_type", "source"):
            then, now = getattr(old.dataset, field_name), getattr(new.dataset, field_name)
            if then != now:
                yield f"the {field_name} of its dataset was {shortened(then)} and is {now}"
    try:
        stored, computed = run_files.data_facts(old), run_files.data_facts(new)
    except BadInput:
        yield f"its {DATA} is damaged"
        return
    if stored and computed and old.tags.get("data_sha256") == new.tags["data_sha256"]:
        keys = ["label", "classes", "val_rows"]
        if _is_same_file_name(old, new):
            keys.append("name")
        for key in keys:
            if getattr(stored, key) != getattr(computed, key):
                then, now = _differing(getattr(stored, key), getattr(computed, key))
                yield f"`{key}` in {DATA} was {then} and is {now}"


def _weights(
    old: StoredRun, new: StoredRun, old_model: Model, new_model: Model, exact: bool
) -> Iterator[str]:
    if old_model.classes != new_model.classes:
        yield f"the classes were {listed(old_model.classes)} and are {listed(new_model.classes)}"
    stored, computed = _arrays(old.files[WEIGHTS]), _arrays(new.files[WEIGHTS])
    stored_keys = json.loads(stored["encoding"].item()).keys()
    for key, now in vars(new_model.encoding).items():
        is_compared = key in stored_keys | old.format.encoding_fields
        if key in FILE_LAYOUT and not _is_same_file_name(old, new):
            continue
        if is_compared and (then := getattr(old_model.encoding, key)) != now:
            before, after = _differing(then, now)
            what = ENCODING_NAMES.get(key, f"`{key}` of the encoding")
            yield f"{what} changed from {before} to {after}"
    names = stored.keys() | old.format.weights_arrays
    if not exact:
        names -= new_model.predictor.arrays().keys()
        names -= {name for name in names if name.startswith("features.steps.")}
    for name in sorted(names - {"format_version", "encoding", "classes", "columns"}):
        if not np.array_equal(stored.get(name, ()), computed.get(name, ())):
            change = _first_change(stored.get(name), computed.get(name))
            yield f"`{shortened(name)}` in {WEIGHTS} {change}"
            return


def _try_stored_model(old: StoredRun, model: Model, result: Result, verdict: Verdict) -> None:
    """Compares the stored model's predictions, as its last bits may differ between machines."""
    if model.sha256 != old.tags.get("weights_sha256"):
        return  # `consistency` reports that, and a model that was swapped is not loaded
    try:
        loading.load(model, "the original")  # with no id, a sweep is told only once
        changed = np.count_nonzero(
            model.classify(result.data.test.x)[0] != result.evaluation.predicted
        )
    except Exception as error:  # other code made it, and so it may break in any way
        if versions := _package_changes(old, model.packages):
            verdict.unchecked.append(f"its stored model, which does not load here: {versions}")
        else:
            verdict.causes.append(f"its stored model does not predict ({describe(error)})")
        return
    if changed:
        verdict.causes.append(
            f"its stored model predicts {counted(changed, 'test row')} differently"
        )


def _metrics_to_compare(old: StoredRun, new: StoredRun) -> tuple[list[str], list[str]]:
    """Returns the metrics to compare, and those that this rerun was asked not to compute."""
    guaranteed = (old.format.metrics & new.metrics.keys()) - OPTIONAL.keys()
    guaranteed |= _plugin_metrics(old) & new.metrics.keys()
    names = {name for name in old.metrics if name.startswith(consistency.RESULTS)} | guaranteed
    absent = names - new.metrics.keys()
    skipped = absent & (_plugin_metrics(old) - _plugin_metrics(new))
    for key, optional in (("report.plots", PCA), ("report.separability", PROOF)):
        if old.params.get(key) == "true" and new.params[key] == "false":
            skipped |= absent & optional.keys()
    if old.format.stores_undefined_as_zero:
        names -= {n for n in absent if n.endswith(MAY_BE_UNDEFINED) and old.metrics[n] == 0}
    return sorted(names - skipped), sorted(skipped)


def _plugin_metrics(run: StoredRun) -> set[str]:
    """Returns the names of the results that the run's `report.metrics` asks for."""
    return {f"{part}/{name}" for name in labels.plugin_metrics(run) for part in ("val", "test")}


def _has_same_log_every(old: StoredRun, new: StoredRun) -> bool:
    return old.params.get("train.log_every") == new.params["train.log_every"]


def _metrics(old: StoredRun, new: StoredRun, names: list[str], exact: bool) -> Iterator[str]:
    """Compares each metric's last value and, if that agrees, each point of its curve."""
    same_steps = _has_same_log_every(old, new)
    for name in names:
        then, now = old.metrics.get(name), new.metrics.get(name)
        if name not in formats.CURRENT.metrics | new.metrics.keys() | _plugin_metrics(new):
            yield f"{shortened(name)} was {_value(then)}, a metric that this Perceptron Lab lacks"
            continue
        if not agree(name, then, now, exact):
            yield f"{shortened(name)} {_change(then, now)}"
            continue
        before, after = old.curves.get(name, {}), new.curves.get(name, {})
        steps = before.keys() | after.keys() if same_steps else before.keys() & after.keys()
        for step in sorted(steps):
            if not agree(name, before.get(step), after.get(step), exact):
                values = _change(before.get(step), after.get(step))
                yield f"{shortened(name)} at step {step:,} {values}"
                break


def agree(name: str, then: float | None, now: float | None, exact: bool) -> bool:
    if then is None or now is None:
        return then is now
    usual = 0 if name in formats.CURRENT.metrics else 1e-9  # a plugin's metric may round in any way
    tolerance = (OPTIONAL | ROUNDED).get(name, usual) if exact or name not in ROUNDED else 1e-3
    return math.isclose(then, now, rel_tol=tolerance, abs_tol=1e-6 if name in OPTIONAL else 0)


def _predictions(old: StoredRun, new: StoredRun, exact: bool) -> Iterator[str]:
    try:
        stored = StoredPredictions.from_bytes(old.files.get(PREDICTIONS, b""))
    except ValueError:
        return  # `consistency` reports that, if the run's format has the file
    computed = StoredPredictions.from_bytes(new.files[PREDICTIONS])
    if stored.classes != computed.classes or stored.parts.keys() != computed.parts.keys():
        yield f"its {PREDICTIONS} has other classes or parts than the rerun's"
        return
    for result in sorted(_plugin_metrics(old) & computed.measurements.keys()):
        if result not in stored.measurements:
            yield f"its {PREDICTIONS} lacks the measurements of {shortened(result)}"
            continue
        arrays = zip(stored.measurements[result], computed.measurements[result], strict=True)
        if not all(a.shape == b.shape and np.allclose(a, b, equal_nan=True) for a, b in arrays):
            yield f"the measurements of {shortened(result)} in its {PREDICTIONS} differ"
    for part, predictions in computed.parts.items():
        for name, now in vars(predictions).items():
            then = getattr(stored.parts[part], name)
            if name == "auc" and not exact:  # it comes from the scores, and not from the classes
                continue
            if not np.array_equal(then, now, equal_nan=True):
                yield f"`{part}_{name}` in {PREDICTIONS} {_first_change(then, now)}"
                break


def _reader_repairs(old: StoredRun, new: StoredRun) -> list[str]:
    """If the same file gives other data now, returns the old release's faults with such files."""
    # Format 1 recorded no digest of the file, so there the file may have changed as well.
    is_same_file = "dataset.read_as.sha256" not in old.params or _is_same_bytes(old, new)
    if not is_same_file or old.tags.get("data_sha256") == new.tags["data_sha256"]:
        return []
    return [
        f"a repair to the reader may be the cause: release {old.format.release} {misreading.fault}"
        for misreading in old.format.misreadings
        if misreading.may_concern(old.params)
    ]


def _changes_since(old: StoredRun, new: StoredRun) -> list[str]:
    """Returns what has changed in the plugin, the code and the packages, as possible causes."""
    plugin = plugins.current()
    if plugin and old.tags.get(PLUGIN, plugin.sha256) != plugin.sha256:
        return [f"the plugin changed (digest {old.tags[PLUGIN][:8]}, now {plugin.sha256[:8]})"]
    try:
        changes = provenance.changes(run_files.environment(old), run_files.environment(new))
    except (ValueError, TypeError):
        return []
    return changes or ["the code, the packages and the platform are the same"]


def _package_changes(old: StoredRun, packages: tuple[str, ...]) -> str:
    """Returns both versions of each of these packages that has changed since the run."""
    try:
        changes = provenance.changes(run_files.environment(old), provenance.environment())
    except (ValueError, TypeError):
        return ""
    return ", ".join(change for change in changes if change.startswith(packages))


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


def _differing(then: Any, now: Any) -> tuple[str, str]:
    """Returns two values as short texts. Of lists and dictionaries, only what differs is kept."""
    if isinstance(then, dict) and isinstance(now, dict):
        then, now = (
            [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in d.items()] for d in (then, now)
        )
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [pair for pair in zip(then, now, strict=True) if pair[0] != pair[1]]
        return listed((a for a, _ in pairs), 3), listed((b for _, b in pairs), 3)
    return shortened(str(then), 80), shortened(str(now), 80)


def _change(then: float | None, now: float | None) -> str:
    """Returns both values with four digits, or with as many more as tell them apart.

    >>> _change(1 / 3, 2 / 3), _change(0.1234561, 0.1234569)
    ('was 0.3333 and is 0.6667', 'was 0.123456 and is 0.123457')
    """
    digits = next((n for n in range(4, 17) if _value(then, n) != _value(now, n)), 17)
    return f"was {_value(then, digits)} and is {_value(now, digits)}"


def _value(number: float | None, digits: int = 4) -> str:
    if number is None:
        return "absent"
    return f"{number:.0f}" if number % 1 == 0 and abs(number) < 1e15 else f"{number:.{digits}g}"
