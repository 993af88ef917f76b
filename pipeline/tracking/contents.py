"""What a run stores, as plain values: the stored format, before it meets any store."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.config import Config
from pipeline.config.data import File
from pipeline.datasets.data import Dataset
from pipeline.evaluation import separability
from pipeline.stages import Result
from pipeline.tracking import packaging, stored


class Origin(NamedTuple):
    """A run's dataset, as MLflow lists it."""

    name: str
    digest: str
    source_type: str
    source: str


@dataclass(frozen=True)
class Contents:
    params: Mapping[str, object] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    points: Sequence[tuple[int, Mapping[str, float]]] = ()  # each a step, and the metrics there
    files: Mapping[str, bytes] = field(default_factory=dict)
    dataset: Origin | None = None
    model: Mapping[str, bytes] | None = None  # the files of the MLflow model


def at_start(config: Config, data: Dataset) -> Contents:
    """Enough to start the run again, should it be killed."""
    if isinstance(config.dataset, File):
        source = ("local", json.dumps({"uri": data.source}))
    else:
        source = ("code", json.dumps({"tags": {"source": data.source}}))
    return Contents(
        params=config.dotted(),
        tags={"data_sha256": data.sha256},
        files=stored.config_file(config) | stored.environment_file(),
        dataset=Origin(data.name[:200], data.sha256[:32], *source),
    )


def at_end(config: Config, result: Result) -> Contents:
    weights, last = result.model.to_bytes(), result.training.last
    files = {stored.WEIGHTS: weights, **result.drawings.plots}
    if result.answer:
        files["separability.json"] = json.dumps(separability.proof(result.answer)).encode()
    if result.drawings.replay:
        files["replay.gif"] = result.drawings.replay.gif
    curve = [(point.step, point.metrics) for point in result.training.curve]
    return Contents(
        tags={"weights_sha256": result.model.sha256, "stop_reason": str(last.stop_reason)},
        points=[*curve, (0, result.metrics)],
        files=files,
        model=packaging.files(result.model, weights) if config.report.model else None,
    )
