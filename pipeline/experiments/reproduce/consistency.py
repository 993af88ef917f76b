"""Does a finished run agree with itself? These checks train nothing, so `import` makes them too.

A rerun replays `config.yaml`, but people read the params, the tags and the description. So each of
those must say what the run's own files do.
"""

import io
import json
import math
import re
from collections.abc import Iterator

import numpy as np

from pipeline.config import as_params, is_config_key
from pipeline.evaluation.metrics import METRICS
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.model import Model
from pipeline.reports.comparison import labels
from pipeline.reports.text import description
from pipeline.runs import run_files
from pipeline.runs.run_files import CONFIG, PLUGIN_COPY, PREDICTIONS, WEIGHTS
from pipeline.runs.stored_run import (
    AUTO_METRIC,
    DESCRIPTION,
    PLUGIN,
    RERUN_OF,
    VERDICT,
    VERIFIES,
    StoredRun,
)
from pipeline.runtime.plugins import Plugin
from pipeline.runtime.text import listed, shortened
from pipeline.validation import validate

RESULTS = ("test/", "val/", "train/", "data/")  # other metrics are timings, or the user's own


def contradictions(run: StoredRun) -> list[str]:
    """Returns where a loaded run contradicts itself. An unreadable config raises BadInput."""
    if run.is_sweep:
        return [*_parts_of_a_job(run), *_rerun_tags(run)]
    checks = (_params, _files, _predictions, _weights, _dataset, _rerun_tags, _description)
    return [found for check in checks for found in check(run)]


def unchecked_claims(run: StoredRun) -> list[str]:
    """Returns what the run says that no rerun can confirm, besides its name, user and dates."""
    claims = []
    if RERUN_OF in run.tags:
        claims.append(f"that it repeats run {shortened(run.tags[RERUN_OF][:8])}")
    tuned = labels.tuned_params(run)
    if own := [key for key in run.params if not (is_config_key(key) or key in tuned)]:
        claims.append(f"its author's own params ({listed(own, 3)})")
    if description.written_by_people(run.tags.get(DESCRIPTION, "")):
        claims.append("its author's own text in the description")
    return claims


def _parts_of_a_job(sweep: StoredRun) -> Iterator[str]:
    """A sweep's parent trains nothing, so it has no config, results or dataset of its own."""
    for key in filter(is_config_key, sweep.params):
        yield f"it has the param {shortened(key)}"
    for name in sweep.metrics:
        if name.startswith(RESULTS):
            yield f"it has the metric {shortened(name)}"
    if sweep.dataset:
        yield f"it has the dataset {shortened(sweep.dataset.name)}"


def _params(run: StoredRun) -> Iterator[str]:
    plain = run_files.plain_config(run)
    stored, replayed = as_params(plain), validate(plain).params()
    for key in dict.fromkeys([*stored, *filter(is_config_key, run.params)]):
        shown, value = run.params.get(key, "absent"), stored.get(key, "no such key")
        if shown != value:
            said = f"its param {shortened(key)} is {shortened(shown)}"
            yield f"{said}, but its {CONFIG} has {shortened(value)}"
        elif key not in replayed:
            yield f"its {CONFIG} has {shortened(key)}, which is no key of such a run"
    if stored["train.name"] != replayed["train.name"] and not run.format.names_learner_as_typed:
        yield f"it is called {stored['train.name']}, but its keys make it {replayed['train.name']}"
    if (metric := run.tags.get(AUTO_METRIC, "accuracy")) not in METRICS:
        yield f"its report.metric=auto is said to mean {shortened(metric)}, which is no metric"


def _files(run: StoredRun) -> Iterator[str]:
    expected = run.format.files if PLUGIN in run.tags else run.format.files - {PLUGIN_COPY}
    for name in sorted(expected - run.files.keys()):
        yield f"its {name} is missing"
    copy = run.files.get(PLUGIN_COPY)
    if PLUGIN in run.tags and copy and Plugin("", copy).sha256 != run.tags[PLUGIN]:
        yield f"its {PLUGIN_COPY} is not the plugin that it was trained with"


def _predictions(run: StoredRun) -> Iterator[str]:
    if PREDICTIONS not in run.files:
        return
    try:
        test = StoredPredictions.from_bytes(run.files[PREDICTIONS]).parts.get("test")
    except ValueError:
        yield f"its {PREDICTIONS} is damaged"
        return
    if test and (said := run.metrics.get("test/accuracy")) is not None:
        true = np.mean(test.true == test.predicted)
        if not math.isclose(said, true):
            yield f"its test/accuracy is {said:.4f}, but its {PREDICTIONS} gives {true:.4f}"


def _weights(run: StoredRun) -> Iterator[str]:
    content = run.files.get(WEIGHTS)
    if content is None:
        return
    if run.model is not None and run.model.get(WEIGHTS) != content:
        yield f"its MLflow model does not hold its {WEIGHTS}"
    try:
        model = Model.from_bytes(content)
    except ValueError:
        yield f"its {WEIGHTS} is damaged"
        return
    if model.sha256 != run.tags.get("weights_sha256"):
        yield f"its {WEIGHTS} is not the one that it ended with"
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        if (number := arrays["format_version"]) != run.format.number:
            yield f"its tag says format {run.format.number}, but its {WEIGHTS} says {number}"


def _dataset(run: StoredRun) -> Iterator[str]:
    """A file's name is checked here. The name of any other dataset is known only from a rerun."""
    if not run.dataset:
        return
    if run.dataset.digest != run.tags.get("data_sha256", "")[:32]:
        yield "the digest of its dataset is not that of its data"
    if path := run.params.get("dataset.path"):
        # MLflow keeps one source for all the runs on the same data, so its folder may be another.
        name = labels.file_name(path)
        is_named = run.dataset.source.endswith(json.dumps(name)[1:] + "}")
        if run.dataset.name != name[:200] or run.dataset.source_type != "local" or not is_named:
            yield f"its dataset, {shortened(run.dataset.name)}, is not the file in its {CONFIG}"


def _rerun_tags(run: StoredRun) -> Iterator[str]:
    if VERDICT in run.tags and not {RERUN_OF, VERIFIES} <= run.tags.keys():
        yield f"it has a {VERDICT}, but was not made by `perceptron rerun`"


def _description(run: StoredRun) -> Iterator[str]:
    """The wording changes from release to release, so only a score with its count is read.

    Such a score is `accuracy 0.8500 (34 of 40)`. A name or a remark with a number in it is not one.
    """
    true = [value for name, value in run.metrics.items() if name.endswith("/accuracy")]
    for part in description.generated_parts(run.tags.get(DESCRIPTION, "")):
        for said in re.findall(r"accuracy (\d\.\d+) \([\d,]+ of ", part):
            if said not in [f"{value:.{len(said) - 2}f}" for value in true]:
                yield f"its description has the accuracy {said}, which is none of its results"
                return
