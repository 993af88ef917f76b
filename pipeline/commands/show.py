"""`perceptron show`, which prints the summary of a stored run or sweep again."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, running, terminal
from pipeline.experiments import comparing, finding
from pipeline.model import Array, Model
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.reports.comparison import labels
from pipeline.reports.text import run_summary, weights, words
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted
from pipeline.store import loading
from pipeline.store.store import Store, open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides)) as store:
        run = finding.find(store, arguments.run)
        run.check_format()
        (_print_sweep if run.is_sweep else _print_run)(store, run)
        terminal.fields({"Files": [store.place(run)]})
    return 0


def _print_run(store: Store, run: StoredRun) -> None:
    summary = run_summary.of(store.load(run, run_summary.FILES))
    _print_status(summary.status)
    name = f"{run.id}  {run.name}"
    by_class = words.heaviest(summary.run)  # for free text, these take the place of the weights
    learned = {words.HEAVIEST: by_class} if by_class else {"Weights": _weights(store, run)}
    terminal.fields(summary.sections | learned | {"Run": [name]})


def _weights(store: Store, run: StoredRun) -> list[str]:
    """Returns the lines of the weights. It never loads an unverified run's classifier."""
    is_ours = labels.is_linear(run.params)
    if not run.finished or not (is_ours or "train.estimator" in run.params):
        return []
    try:
        model = loading.model(store, run)
        if is_ours:
            return weights.lines(model, model.predictor.class_weights())
        if run.is_unverified:
            return ["A linear classifier's weights are shown once a rerun has verified the run."]
        if run.plugin_of_model and not plugins.current():
            return ["If the classifier is linear, add --plugin FILE.py to see them."]
        return weights.lines(model, _of_classifier(model, run))
    except (BadInput, ValueError) as error:  # the rest of the summary needs no model
        return [str(error)]


def _of_classifier(model: Model, run: StoredRun) -> Array | None:
    from pipeline.external.loading import load

    load(model, f"Run {run.id[:8]}")
    stated = model.predictor.class_weights()
    if stated is None and isinstance(model.predictor, SklearnPredictor) and model.predictor.plugin:
        return weights.from_scores(model.predictor, int(run.metrics["data/features"]))
    return stated


def _print_sweep(store: Store, sweep: StoredRun) -> None:
    from pipeline.experiments import describing

    with terminal.progress_bar():
        summary = describing.summary(store, [sweep], comparing.compare(store, [sweep]))
    _print_status(summary.statuses[0])
    running.print_comparison(summary)
    for line in summary.searches:
        terminal.say(line)
    [jobs] = summary.table.sweeps
    count = f"{len(jobs.finished):,} of {counted(len(jobs.plan), 'job')} finished"
    terminal.fields({"Failed": summary.failures, "Sweep": [f"{sweep.id}  {sweep.name}: {count}"]})


def _print_status(status: run_summary.Status) -> None:
    for line in (status.origin, status.problem, status.rerun_verdict, *status.rerun_details):
        if line:
            terminal.say(line)
