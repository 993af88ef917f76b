"""What is added to a run at one time, in MLflow's terms."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from mlflow.entities import Metric, Param, RunTag

from pipeline.runs.stored_run import Curves

MAX_PARAM = 6000  # MLflow's limit, in characters


@dataclass(frozen=True)
class Batch:
    params: list[Param]
    tags: list[RunTag]
    metrics: list[Metric]
    dataset: tuple[str, str, str, str] | None  # its name, digest, kind of source, and source

    @classmethod
    def of(
        cls,
        params: Mapping[str, object],
        tags: Mapping[str, str],
        curves: Curves,
        dataset: tuple[str, str, str, str] | None = None,
    ) -> "Batch":
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, float(value), now, int(step))
            for name, curve in curves.items()
            for step, value in curve.items()
        ]
        as_text = [Param(key, _as_param(value)) for key, value in params.items()]
        return cls(as_text, [RunTag(*tag) for tag in tags.items()], metrics, dataset)

    def scores(self, parts: tuple[str, ...]) -> list[Metric]:
        """The last point of each metric of these parts of the data."""
        wanted = [metric for metric in self.metrics if metric.key.startswith(parts)]
        last = {metric.key: metric for metric in sorted(wanted, key=lambda metric: metric.step)}
        return [metric for metric in last.values() if math.isfinite(metric.value)]


@dataclass(frozen=True)
class NewModel:
    """A row of the UI's Models page."""

    id: str
    name: str
    location: str
    params: Mapping[str, str]
    scores: list[Metric]


def _as_param(value: object) -> str:
    """As one would type it in an override."""
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:MAX_PARAM]
