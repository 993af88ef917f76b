"""What a new run stores: one part when it starts, and the rest when it ends."""

import json

import numpy as np

from pipeline.config import Config, as_params
from pipeline.config.keys import Meaning
from pipeline.datasets.data import Dataset
from pipeline.evaluation import metrics, separability
from pipeline.evaluation.result import Result
from pipeline.runs import formats, mlflow_model, run_files, stored_run, text_files
from pipeline.runs.stored_run import COMMIT, DIRTY, Curves, DatasetInput, StoredRun
from pipeline.runtime import plugins, progress, provenance
from pipeline.runtime.provenance import Commit


def origin(project: Commit | None) -> StoredRun:
    """What a run or a sweep is made with. `project` is the state of the user's repository."""
    environment = json.dumps(provenance.environment(project), indent=2).encode()
    tags = {COMMIT: project.commit, DIRTY: json.dumps(project.dirty)} if project else {}
    return StoredRun(tags=tags, files={run_files.ENVIRONMENT: environment})


def at_start(config: Config, data: Dataset, project: Commit | None = None) -> StoredRun:
    """Enough to start the run again, should it be killed."""
    learner = config.train.for_data(data.has_text)
    replayable = config.model_copy(update={"dataset": data.resolved_config, "train": learner})
    tags = {"data_sha256": data.sha256, stored_run.ROWS: data.rows_sha256}
    tags[stored_run.FORMAT] = str(formats.CURRENT.number)
    tags[stored_run.TESTED_ON] = "training" if data.tested_on_training else "test"
    if data.validated_on_training:
        tags[stored_run.VALIDATED_ON] = "training"
    if data.leaked:
        tags[stored_run.LEAKED] = str(data.leaked)
    if data.split_note:
        tags[stored_run.SPLIT] = data.split_note[:2000]
    if not config.uses_seed:
        tags[stored_run.SEEDLESS] = "true"
    files = run_files.config_file(replayable)
    if config.uses_plugin and (plugin := plugins.current()):
        tags[stored_run.PLUGIN], files[run_files.PLUGIN_COPY] = plugin.sha256, plugin.source
        files |= {run_files.PLUGIN_MODULES + p: text for p, text in plugin.stored_modules().items()}
        if plugin.modules:
            whole = json.dumps([plugin.sha256, plugin.module_digests()])
            tags[stored_run.PLUGIN_WITH_MODULES] = plugins.digest(whole.encode())
        plugins.tell_of_secrets(plugin)
        if config.train.uses_plugin or config.features.uses_plugin:
            tags[stored_run.PLUGIN_IN_MODEL] = "true"
    if config.dataset.keys_with(Meaning.PATH):
        source = ("local", json.dumps({"uri": data.source}))
    else:
        source = ("code", json.dumps({"tags": {"source": data.source}}))
    dataset = DatasetInput(data.name[:200], data.sha256[:32], *source)
    start = StoredRun(params=replayable.params(), tags=tags, files=files, dataset=dataset)
    return start | origin(project)


def at_end(config: Config, result: Result) -> StoredRun:
    weights = result.model.to_bytes()
    files = {
        run_files.WEIGHTS: weights,
        run_files.PREDICTIONS: result.stored_predictions.to_bytes(),
        **run_files.data_file(_data_facts(result)),
        **text_files.of(result),
        **result.drawings.files,
    }
    if result.proof:
        files[run_files.PROOF] = json.dumps(separability.proof(result.proof)).encode()
    tags = {
        "weights_sha256": result.model.sha256,
        "stop_reason": str(result.training.last.stop_reason),
        stored_run.AUTO_METRIC: metrics.automatic(result.rows.part.y),
    }
    if getattr(result.model.predictor, "members", None):
        tags[stored_run.ONE_VS_REST] = "true"
    if result.tied_keys:
        tags[stored_run.TIED_KEYS] = " ".join(result.tied_keys)
    model = None
    if reason := result.model.why_not_stored:
        tags[stored_run.NO_MODEL] = reason
        progress.tell(f"The run has no stored model, so it can't predict later. {reason}")
    elif config.report.model:
        plugin = plugins.current() if config.uses_plugin else None
        model = mlflow_model.files(result.model, weights, plugin)
    tuned = as_params({"tuned": result.tuned})
    return StoredRun(params=tuned, tags=tags, curves=_curves(result), files=files, model=model)


def _curves(result: Result) -> Curves:
    """The learning curves, and at step 0 each result that is not the end of a curve."""
    curves: Curves = {}
    for point in result.training.curve:
        for name, value in point.metrics.items():
            curves.setdefault(name, {})[int(point.step)] = float(value)
    return {name: {0: float(value)} for name, value in result.metrics.items()} | curves


def _data_facts(result: Result) -> run_files.DataFacts:
    data, labels = result.data, [result.rows.part.y]
    if result.rows.test and not data.tested_on_training:
        labels.append(data.test.y)
    counts = np.bincount(np.concatenate(labels), minlength=len(data.classes))
    return run_files.DataFacts(
        name=data.name,
        label=data.encoding.label,
        classes=dict(zip(data.classes, counts.tolist(), strict=True)),
        val_rows=len(data.val or ()),
        notes=list(data.notes),
        test_note=data.test_note,
    )
