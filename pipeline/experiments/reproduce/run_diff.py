"""What differs between two stored runs: their settings, data, code and results. Nothing is run."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.config import Config, tuning
from pipeline.config.keys import Meaning, flatten
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments.reproduce import consistency, run_checks
from pipeline.experiments.reproduce.job_groups import by_name, old_to_new
from pipeline.reports.comparison import labels, rows
from pipeline.runs import run_files, stored_secrets
from pipeline.runs.run_files import ENVIRONMENT, PLUGIN_COPY, PREDICTIONS
from pipeline.runs.stored_run import PLUGIN, ROWS, StoredRun
from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened
from pipeline.validation import has_meaning

FILES = (ENVIRONMENT, PLUGIN_COPY, PREDICTIONS)  # a run must be loaded with these
SIZES = ("data/train_rows", "data/test_rows", "data/features")
MAX_SOURCE_LINES = 12
NOT_SET = "(not set)"


@dataclass(frozen=True)
class Side:
    """One of the two runs."""

    run: StoredRun  # it is loaded with `FILES` and its plugin's modules
    config: Config  # as this release reads it, so with the keys that are newer than the run

    def settings(self) -> dict[str, str]:
        stored = stored_secrets.masked_params(self.run)
        params = rows.with_todays_keys(self.run, self.config.params()).params
        params |= {
            key: stored[key]
            for key in stored
            if not key.startswith(("dataset.", tuning.PARAM_PREFIX))
        }
        return by_name({k: v for k, v in params.items() if not has_meaning(k, Meaning.RECORDED)})


def settings(old: Side, new: Side) -> dict[str, tuple[str, str]]:
    """Returns both values of each key that differs, but not of keys that one learner lacks."""
    then, now = old.settings(), new.settings()
    found, keys = {}, {*then, *now}
    if any(rows.is_by_position(one.get("dataset.left_out", "")) for one in (then, now)):
        keys.remove("dataset.left_out")  # format 1 has no names there, and `data` shows any change
    for key in labels.in_order(keys):
        kind = key.partition(".")[0] + ".name"
        is_implied = then.get(kind) != now.get(kind) and (key in then) != (key in now)
        is_chosen = key in labels.SHOWN_WITHOUT_KEY or key.count(".") > 1  # as an argument is
        if (is_chosen or not is_implied) and then.get(key, "null") != now.get(key, "null"):
            found[key] = then.get(key, NOT_SET), now.get(key, NOT_SET)
    return found


def data(old: StoredRun, new: StoredRun) -> list[str]:
    then, now = old.tags.get("data_sha256"), new.tags.get("data_sha256")
    if then == now or not (then and now):
        return []
    names = " → ".join(dict.fromkeys(labels.of_dataset(run.params) for run in (old, new)))
    if ROWS not in old.tags or ROWS not in new.tags:
        what = f"other rows, or another split (digest {then[:8]} → {now[:8]})"
    elif old.tags[ROWS] == new.tags[ROWS]:
        what = "the same rows, split or prepared in another way"
    else:
        what = f"other rows (digest {old.tags[ROWS][:8]} → {new.tags[ROWS][:8]})"
    sizes = (name for name in SIZES if name in old.metrics and name in new.metrics)
    changed = [name for name in sizes if old.metrics[name] != new.metrics[name]]
    return [f"{names}: {what}", *(f"{names}: {_metric_line(old, new, n)}" for n in changed)]


def code(old: StoredRun, new: StoredRun) -> list[tuple[str, ...]]:
    """Returns each change to the plugin, the commit, the packages or the platform, as lines."""
    found: list[tuple[str, ...]] = []
    digests = [run.tags.get(PLUGIN, "none")[:8] for run in (old, new)]
    sources = [run.files.get(PLUGIN_COPY, b"") for run in (old, new)]
    if digests[0] != digests[1]:
        found.append((f"the plugin: digest {' → '.join(digests)}", *_edits(*sources)))
    for path, name in run_files.plugin_modules(new).items():
        if edits := _edits(old.files.get(name, b""), new.files.get(name, b"")):
            found.append((f"the plugin's {shortened(path, 80)}:", *edits))
    then, now = _environment(old), _environment(new)
    for key in then:  # what only one run has recorded is not known
        if now.get(key, then[key]) != then[key]:
            found.append((f"{key}: {shortened(then[key], 60)} → {shortened(now[key], 60)}",))
    if not then or not now:
        found.append((f"not known, as an {ENVIRONMENT} is missing or damaged",))
    return found


@lru_cache(maxsize=32)  # all the jobs of a sweep have the same plugin
def _edits(old: bytes, new: bytes) -> tuple[str, ...]:
    """Returns the lines that were taken out and put in, if both runs have the file."""
    if not (old and new):
        return ()
    then, now = (source.decode(errors="replace").expandtabs().splitlines() for source in (old, new))
    changed = [line for line in difflib.unified_diff(then, now, n=0) if line[0] in "+-"][2:]
    lines = [secrets.redact(line) for line in changed[:MAX_SOURCE_LINES]]
    if len(changed) > len(lines):
        lines.append(f"and {counted(len(changed) - len(lines), 'more line')}")
    return tuple(f"  {shortened(line, 87)}" for line in lines)


def _environment(run: StoredRun) -> dict[str, str]:
    """Returns the facts in `environment.json` by name, with digests and commits cut short."""
    try:
        facts = flatten(run_files.environment(run))
    except BadInput:
        return {}
    ours = {"version": "", "commit": "'s commit", "dirty": " was edited", "code_sha256": "'s code"}
    found = {}
    for key, value in facts.items():
        if not key.startswith("plugin_modules."):
            name = f"Perceptron Lab{ours[key]}" if key in ours else key.removeprefix("packages.")
            found[name] = re.sub(r"\b([0-9a-f]{8})[0-9a-f]{32,}\b", r"\1", str(value))
    return found


def results(old: Side, new: Side) -> list[str]:
    """Returns what differs between the results of two finished runs, the scores first."""
    is_exact = old.config.is_exact and new.config.is_exact
    names = _result_names(old.run) & _result_names(new.run)
    found, curves = [], []
    for name in sorted(names, key=lambda n: (n != "test/accuracy", n.startswith("train/"), n)):
        then, now = old.run.curves.get(name, {}), new.run.curves.get(name, {})
        steps = then.keys() & now.keys()
        if not run_checks.agree(name, old.run.metrics[name], new.run.metrics[name], is_exact):
            found.append(_metric_line(old.run, new.run, name))
        elif not all(run_checks.agree(name, then[at], now[at], is_exact) for at in steps):
            curves.append(name)
    found += _changed(labels.tuned_params(old.run), new.run.params)
    found += _changed({"stop_reason": old.run.tags.get("stop_reason", "")}, new.run.tags)
    found += _predictions(old.run, new.run)
    then_model, now_model = (side.run.tags.get("weights_sha256", "none") for side in (old, new))
    if then_model != now_model and is_exact:
        found.append(f"the weights: digest {then_model[:8]} → {now_model[:8]}")
    if curves:
        found.append(f"the curve of {listed(curves, 4)}, before its end")
    return found


def _result_names(run: StoredRun) -> set[str]:
    return {name for name in run.metrics if name.startswith(consistency.RESULTS)} - set(SIZES)


def only_in(run: StoredRun, other: StoredRun) -> list[str]:
    """Returns the results that the other run lacks, though its release could have stored them."""
    names = _result_names(run) - other.metrics.keys() - run_checks.OPTIONAL.keys()
    if run.format is not other.format:
        names = {name for name in names & other.format.metrics if run.metrics[name]}
    return sorted(names)


def _metric_line(old: StoredRun, new: StoredRun, name: str) -> str:
    return f"{shortened(name)} {old_to_new(old.metrics[name], new.metrics[name])}"


def _changed(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    for key, value in then.items():
        if now.get(key, value) != value:
            yield f"{shortened(key)} {shortened(value)} → {shortened(now[key])}"


def _predictions(old: StoredRun, new: StoredRun) -> Iterator[str]:
    if any(PREDICTIONS not in run.format.files for run in (old, new)):
        return
    stored = []
    for run in (old, new):
        with run_files.reading(run, PREDICTIONS) as content:
            stored.append(StoredPredictions.from_bytes(content))
    for part in sorted(stored[0].parts.keys() & stored[1].parts.keys()):
        then, now = (np.array(one.classes)[one.parts[part].predicted] for one in stored)
        if not np.array_equal(stored[0].parts[part].row, stored[1].parts[part].row):
            yield f"the {part} predictions are of other rows"
        elif changed := np.count_nonzero(then != now):
            yield f"{changed:,} of {counted(len(now), f'{part} prediction')} changed"
