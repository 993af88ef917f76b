"""What a run stores, as plain values: the stored format, before it meets any store."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.config import Config
from pipeline.config.file import File
from pipeline.datasets.data import Dataset
from pipeline.evaluation import metrics, predictions, separability
from pipeline.evaluation.result import Result
from pipeline.runs import mlflow_model, stored_run
from pipeline.store import loading

PREDICTIONS, PLUGIN = "predictions.npz", "plugin.py"


class Origin(NamedTuple):
    """A run's dataset, as MLflow lists it."""

    name: str
    digest: str
    source_type: str
    source: str


@dataclass(frozen=True)
class Contents:
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    points: Sequence[tuple[int, Mapping[str, float]]] = ()  # each a step, and the metrics there
    files: dict[str, bytes] = field(default_factory=dict)
    dataset: Origin | None = None
    model: Mapping[str, bytes] | None = None  # the files of the MLflow model

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(
            self.params | other.params,
            self.tags | other.tags,
            [*self.points, *other.points],
            self.files | other.files,
            self.dataset or other.dataset,
            self.model or other.model,
        )

    @property
    def latest(self) -> dict[str, float]:
        """The results, and the last point of each curve."""
        in_order = sorted(self.points, key=lambda point: point[0])
        return {name: float(value) for _, values in in_order for name, value in values.items()}


def at_start(config: Config, data: Dataset) -> Contents:
    """Enough to start the run again, should it be killed."""
    if isinstance(config.dataset, File):
        source = ("local", json.dumps({"uri": data.source}))
    else:
        source = ("code", json.dumps({"tags": {"source": data.source}}))
    settled = config.model_copy(update={"dataset": data.settled})
    tags = {"data_sha256": data.sha256, stored_run.ROWS: data.rows_sha256}
    tags[stored_run.TESTED_ON] = "training" if data.tested_on_training else "test"
    if data.validated_on_training:
        tags[stored_run.VALIDATED_ON] = "training"
    if data.leaked:
        tags[stored_run.LEAKED] = str(data.leaked)
    if not config.train.uses_seed:
        tags[stored_run.SEEDLESS] = "true"
    files = loading.config_file(settled) | loading.environment_file()
    if plugin := config.train.plugin:
        tags[stored_run.PLUGIN], files[PLUGIN] = plugin.sha256, plugin.source
    return Contents(
        params=settled.params(),
        tags=tags,
        files=files,
        dataset=Origin(data.name[:200], data.sha256[:32], *source),
    )


def at_end(config: Config, result: Result) -> Contents:
    weights, training = result.model.to_bytes(), result.training
    files = {
        loading.WEIGHTS: weights,
        PREDICTIONS: predictions.StoredPredictions(
            result.data.classes, result.scored.predictions
        ).to_bytes(),
        **result.drawings.files,
    }
    if result.answer:
        files["separability.json"] = json.dumps(separability.proof(result.answer)).encode()
    curve = [(point.step, point.metrics) for point in training.curve]
    results = {k: v for k, v in result.metrics.items() if k not in training.curve[-1].metrics}
    tags = {
        "weights_sha256": result.model.sha256,
        "stop_reason": str(training.last.stop_reason),
        stored_run.AUTO_METRIC: metrics.automatic(result.rows.part.y),
    }
    model = None
    if config.report.model:
        model = mlflow_model.files(result.model, weights, config.train.plugin)
    return Contents(
        tags=tags,
        points=[*curve, (0, results)],
        files=files,
        model=model,
    )
