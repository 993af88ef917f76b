"""The summary of one stored run, which the terminal, the MLflow UI and the report all show.

The summary is made from what the run stored and from nothing else, so it can be made again at any
time. A run of an older format stored less, and its summary lacks some lines.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline.config import Features, as_params
from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports.comparison import labels
from pipeline.reports.text import tuning_summary, words
from pipeline.runs import run_files, stored_run
from pipeline.runs.run_files import DATA, PREDICTIONS, PROOF, DataFacts
from pipeline.runs.stored_run import ERROR, RERUN_OF, VERDICT, StoredRun
from pipeline.runtime.text import counted, listed, shortened

FILES = (DATA, PREDICTIONS, PROOF, *words.FILES)  # a run must be loaded with those that it has


@dataclass(frozen=True)
class Status:
    """What a reader must know before the results of a run or a sweep. Any part may be empty."""

    origin: str  # for an imported run, what is checked and what is only the sender's claim
    rerun_verdict: str
    rerun_details: list[str]  # why the rerun differs, and what it did not compare
    problem: str  # why the run has not finished


@dataclass(frozen=True)
class RunSummary:
    run: StoredRun
    status: Status
    sections: dict[str, list[str]]  # lines of plain text under their headings


def of(run: StoredRun, predictions: StoredPredictions | None = None) -> RunSummary:
    """Returns the summary of a run that is loaded with its curves and its `FILES`.

    A run that has just ended can pass the `predictions` that it stored, which saves parsing them.
    """
    sections = {}
    if "dataset.name" in run.params:
        facts, predictions = run_files.data_facts(run), predictions or _predictions(run)
        n_classes = len(predictions.classes) if predictions else None
        split = run.tags.get(stored_run.SPLIT, "")
        sections = {"Data": _data(run, facts, predictions), "Split": [split]}
        if run.finished:
            sections |= {
                "Tuning": tuning_summary.lines(run),
                "Training": _training(run, n_classes),
                "Validation": _validation(run),
                "Test": _test(run, facts.test_note if facts else "", predictions),
                "Model": [_missing_model(run)],
                "Separable?": _separability(run, n_classes),
                **words.sections(run),
            }
    filled = {name: list(filter(None, lines)) for name, lines in sections.items() if any(lines)}
    return RunSummary(run, status(run), filled)


def status(run: StoredRun, jobs: Iterable[StoredRun] = ()) -> Status:
    """Returns the status of a run, or of a sweep that has these finished `jobs`."""
    verdict, *details = _rerun_verdict(run) if RERUN_OF in run.tags else [""]
    return Status(_origin(run, jobs), verdict, details, _problem(run))


def typed_commands(runs: Iterable[StoredRun]) -> list[str]:
    """Returns the commands that started the runs, each command once."""
    return list(dict.fromkeys(run.tags["command"] for run in runs if run.tags.get("command")))


def _origin(run: StoredRun, jobs: Iterable[StoredRun]) -> str:
    if not run.is_imported:
        return ""
    name = f"{'sweep' if run.is_sweep else 'run'} {run.id[:8]}"
    if run.is_unverified or any(job.is_unverified for job in jobs):
        text = f"Imported, not verified: all that {name} shows is the sender's unverified claim."
        if run.finished or run.is_sweep:
            text += f" To verify it: perceptron rerun {run.id[:8]}"
        return text
    return (
        f"Imported: the rerun {run.tags[stored_run.VERIFIED][:8]} confirmed the settings and the "
        f"results of {name}. Its name, user, dates, command, environment, errors, stored plots, "
        "and own params, metrics and tags are still the sender's unchecked claims."
    )


def _rerun_verdict(run: StoredRun) -> list[str]:
    """Returns the verdict, followed by its details."""
    original, verdict = shortened(run.tags[RERUN_OF][:8]), run.tags.get(VERDICT)
    if run.is_imported:  # a rerun in this store confirms the results, but not their history
        claim = f", with the verdict '{shortened(verdict)}'" if verdict else ""
        return [f"The sender claims that this was started from {original}{claim}."]
    if not verdict or run.stored_status in ("RUNNING", "KILLED"):
        return [f"This was started from {original}. It has no verdict on whether the two agree."]
    unchecked = [f"Not checked: {listed(run.unchecked, width=240)}."] if run.unchecked else []
    if run.causes:
        return [f"This rerun differs from {original}:", *run.causes, *unchecked]
    jobs = " of every job that was run again" if run.is_sweep else ""
    matching = f"the data, the predictions and the results{jobs} match {original}"
    return [f"This rerun is identical: {matching}.", *unchecked]


def _problem(run: StoredRun) -> str:
    if run.finished:
        return ""
    name, state = f"{'Sweep' if run.is_sweep else 'Run'} {run.id[:8]}", run.status
    if state == "RUNNING":
        return f"{name} had not ended when this was written."
    error = shortened(run.tags.get(ERROR, ""), 600)
    if state == "FAILED":
        return f"{name} failed. {error}".strip()
    return f"{name} was stopped. {error or f'To finish it: perceptron resume {run.id[:8]}'}"


def _predictions(run: StoredRun) -> StoredPredictions | None:
    with suppress(KeyError, ValueError):
        return StoredPredictions.from_bytes(run.files[PREDICTIONS])
    return None


def _data(
    run: StoredRun, facts: DataFacts | None, predictions: StoredPredictions | None
) -> list[str]:
    sizes = {
        "training": run.metrics.get("data/train_rows"),
        "validation": facts.val_rows if facts else None,
        "test": None if run.tested_on_training else run.metrics.get("data/test_rows"),
    }
    if facts:
        parts = ", ".join(f"{size:,.0f} {part}" for part, size in sizes.items() if size)
        first = f"{facts.name}: {counted(sum(facts.classes.values()), 'row')} ({parts})"
        classes = [f"{shortened(name)} ({count:,})" for name, count in facts.classes.items()]
        second = [f"label: {shortened(facts.label)}", f"classes: {listed(classes, 12)}"]
    else:
        rows = [counted(size, f"{part} row") for part, size in sizes.items() if size]
        first = ", ".join([labels.of_dataset(run.params), *rows])
        keys = {"label": "dataset.label", "left out": "dataset.left_out", "dropped": "dataset.drop"}
        second = [
            f"{word}: {shortened(labels.shown(key, run.params[key]), 200)}"
            for word, key in keys.items()
            if run.params.get(key, "null") not in ("null", "[]")
        ]
    if predictions and len(predictions.classes) == 2:
        second.append(f"positive: {shortened(predictions.classes[0])}")
    if "data/features" in run.metrics:
        first += f", {counted(run.metrics['data/features'], 'feature')}"
    return [first, "; ".join(second), *(facts.notes if facts else ())]


def _training(run: StoredRun, n_classes: int | None) -> list[str]:
    last, stop_reason = run.metrics, run.tags.get("stop_reason")
    if "train/examples_seen" not in last:
        return []
    work = f"{counted(last['train/examples_seen'], 'example')} seen"
    if stop_reason == "fitted":
        work = f"fitted on {counted(last['train/examples_seen'], 'row')}"
    elif "train/epoch" in last:
        work = f"{counted(last['train/epoch'], 'pass')}, {work}"
    elif "train/iteration" in last:
        work = f"{counted(last['train/iteration'], 'iteration')}, {work}"
    if "train/updates" in last:
        work += f", {counted(last['train/updates'], 'update')}"
    if labels.is_linear(run.params) and n_classes and n_classes > 2:
        work += f" over {n_classes} perceptrons"
    if stored_run.ONE_VS_REST in run.tags:
        work += ", once for each class against the rest"
    if stop_reason == "converged":
        work += "; the last pass made none"
    if "train/support_vectors" in last:
        work += f"; it keeps {counted(last['train/support_vectors'], 'support vector')}"
    lines = [f"{labels.of_learner(run.params)}: {work}"]
    if curve := [value for _, value in sorted(run.curves.get("train/accuracy", {}).items())]:
        shown = sorted({round(share * (len(curve) - 1)) for share in (0, 0.1, 0.3, 0.6, 1)})
        lines.append("accuracy " + " → ".join(f"{curve[point]:.4f}" for point in shown))
    return lines


def _missing_model(run: StoredRun) -> str:
    reason = shortened(run.tags.get(stored_run.NO_MODEL, ""), 600)
    return reason and f"This run has no stored model, so it can't predict. {reason}"


def _validation(run: StoredRun) -> list[str]:
    if "val/accuracy" not in run.metrics or stored_run.VALIDATED_ON in run.tags:
        return []
    titles = {"accuracy": "accuracy", "balanced_accuracy": "balanced"}
    titles.setdefault(run.metric, labels.of_metric(run.metric))
    scores = {title: run.metrics.get(f"val/{name}") for name, title in titles.items()}
    line = ", ".join(f"{title} {score:.4f}" for title, score in scores.items() if score is not None)
    if folds := int(run.params.get("dataset.folds", 0)) * int(run.params.get("dataset.repeats", 1)):
        line += f": the mean over {folds} folds of the training part"
    return [line]


def _test(run: StoredRun, note: str, predictions: StoredPredictions | None) -> list[str]:
    """Returns the test scores with their `note`. If no rows were held out, `note` says why."""
    if "test/accuracy" not in run.metrics:
        return []
    accuracy = run.metrics["test/accuracy"]
    line = f"accuracy {accuracy:.4f}"
    if rows := run.metrics.get("data/test_rows"):
        line += f" ({accuracy * rows:,.0f} of {rows:,.0f})"
    if run.tested_on_training:
        reason, where = "No rows were held out.", "On the training rows themselves"
        # `dataset.test_sheet` can be set and have no effect, so the record of the reading decides.
        read_test_table = any(key.startswith("dataset.test_read_as.") for key in run.params)
        if read_test_table or run.params.get("dataset.test_path", "null") != "null":
            reason, where = "The training file has every test row's features.", "On those"
        reason = note or reason
        return [f"None: {reason[0].lower()}{reason[1:]} {where}, {line}."]
    if shared := run.tags.get(stored_run.LEAKED):
        line = f"Not clean, with {counted(int(shared), 'row')} also in the training file: {line}"
    if predictions:
        low, high = metrics.interval(accuracy, predictions.parts["test"].effective_rows())
        line += f", 95% interval {low:.4f} to {high:.4f}"
    if "test/baseline" in run.metrics:
        line += f"; always guessing the commonest class scores {run.metrics['test/baseline']:.4f}"

    undefined = undefined_metrics(run, predictions)
    others = []
    for name, metric in metrics.METRICS.items():
        score = run.metrics.get(f"test/{name}")
        if name != "accuracy" and name in undefined:
            others.append(f"{metric.title} undefined")
        elif name != "accuracy" and score is not None:
            others.append(f"{metric.title} {score:.4f}")
    for name in reversed(labels.plugin_metrics(run)):
        score = run.metrics.get(f"test/{name}")
        others.insert(0, f"{name} undefined" if score is None else f"{name} {score:.4f}")
    why = f", because {_why_undefined(predictions)}" if predictions and undefined else ""
    return [line, note, ", ".join(others) + why]


def undefined_metrics(run: StoredRun, predictions: StoredPredictions | None) -> set[str]:
    """Returns the names of the metrics that have no value on the run's test rows."""
    if not predictions:
        return set()
    defined: Iterable[str] = [name for name in metrics.METRICS if f"test/{name}" in run.metrics]
    if run.format.stores_undefined_as_zero:
        defined = predictions.parts["test"].metrics(len(predictions.classes))
    return {name for name in metrics.METRICS if f"test/{name}" in run.format.metrics} - {*defined}


def _why_undefined(predictions: StoredPredictions) -> str:
    test, positive = predictions.parts["test"], shortened(predictions.classes[0])
    if len(predictions.classes) == 2 and not np.any(test.true == 0):
        return f"no test row is of the positive class, {positive}"
    reasons = ["the test rows are all of one class"] if np.ptp(test.true) == 0 else []
    if len(predictions.classes) == 2 and not np.any(test.predicted == 0):
        reasons.append(f"no test row was predicted to be of the positive class, {positive}")
    return " and ".join(reasons) or "the test rows give no value"


def _separability(run: StoredRun, n_classes: int | None) -> list[str]:
    """A rerun checks the metrics, so the proof's file supplies only what the metrics lack."""
    proof = {}
    if PROOF in run.files:
        with run_files.reading(run, PROOF) as content:
            proof = dict(json.loads(content))
    is_separable = run.metrics.get("data/separable")
    if is_separable:
        return _separable(run, proof)
    if is_separable is not None:
        lines = [
            "No: no linear model gets every training row right, so more training won't reach 100%."
        ]
        if {"rows", "tolerance"} <= proof.keys():
            lines.append(
                f"The classes' convex hulls overlap, to within {proof['tolerance']:g} of each "
                f"feature's spread. {PROOF} has the {len(proof['rows']):,} rows that prove it."
            )
        return lines
    if run.params.get("report.separability") == "true":
        return ["The numbers can't tell: rounding spoils both proofs. Try scaling the columns."]
    # A pass with no update proves separability, even if the averaged weights get a row wrong.
    is_proved = run.tags.get("stop_reason") == "converged" or run.metrics.get("train/accuracy") == 1
    if is_proved or not labels.is_linear(run.params):
        return []
    pair = "" if n_classes == 2 else " for a pair of classes"
    return [f"Training ended below 100%. report.separability=true tells{pair} if 100% is possible."]


def _is_other_transform(key: str, value: str) -> bool:
    """Returns whether a param switches on a transform whose effect on a line is not known here."""
    if not key.startswith("features.") or key in ("features.degree", "features.deskew"):
        return False
    switched_off = as_params({"features": Features().model_dump(mode="json")})
    return value != switched_off.get(key)


def _separable(run: StoredRun, proof: Mapping[str, float]) -> list[str]:
    degree = int(run.params.get("features.degree", 1))
    boundary = "linear boundary" if degree == 1 else f"curve of degree {degree}"
    if any(_is_other_transform(key, value) for key, value in run.params.items()):
        boundary = "linear boundary among the transformed features"
    answer = f"Yes: a separating {boundary} exists, checked on every training row."
    if "data/max_margin" in run.metrics:
        answer += f" The widest margin is {run.metrics['data/max_margin']:.4g}."
    elif "margin" in proof:
        answer += f" Its margin is at least {proof['margin']:.4g}."
    if (accuracy := run.metrics.get("train/accuracy", 1)) < 1:
        answer += f" This run's own boundary is another, with training accuracy {accuracy:.4f}."
    if (bound := run.metrics.get("data/mistake_bound")) is None:
        return [answer]
    most = f"{bound:,.0f}" if bound < 1e15 else f"{bound:.3g}"
    promise = (
        f"With enough passes, train=classic finds one within {most} updates (Novikoff's bound)."
    )
    if labels.is_linear(run.params) and "train/updates" in run.metrics:
        is_covered = labels.has_novikoff_bound(run.params)
        but = "" if is_covered else ", but with other starting weights, a margin or jitter"
        promise += f" This run made {run.metrics['train/updates']:,.0f}{but}."
    return [answer, promise]
