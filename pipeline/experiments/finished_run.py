"""`Run`: a finished run, as `pipeline.run` returns it and as a plugin's figures receive it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.evaluation.result import Result
from pipeline.model import Model
from pipeline.runs.stored_run import StoredRun

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run. In a notebook it shows its summary and its plots."""

    record: StoredRun  # what the store holds
    config: Config
    result: Result  # what the stages computed, with the data

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def model(self) -> Model:
        return self.result.model

    @property
    def params(self) -> dict[str, str]:
        """The config's dotted keys as they are stored, with what the run chose for its data."""
        return self.record.params

    @property
    def metrics(self) -> dict[str, float]:
        """The results, and the last point of each curve."""
        return self.record.metrics

    @property
    def history(self) -> list[dict[str, float]]:
        """The curves, point by point. `step` is the number of examples seen."""
        return [{"step": point.step, **point.metrics} for point in self.result.training.curve]

    @property
    def tested_on(self) -> str:
        """What the `test/` results are of: `test` rows, `training` rows or both, `mixed`."""
        return self.record.tested_on

    @property
    def predictions(self) -> "DataFrame":
        """The test rows: `row` in the data from 0, the `true` and `predicted` class, and scores.

        Of two classes, a higher `score` speaks for the positive one, `model.classes[0]`. With more,
        each class has its own `score_CLASS`.
        """
        from pandas import DataFrame

        model, test = self.model, self.result.evaluation.predictions["test"]
        z = model.predictor.rescaled(model.predictor.scores(self.result.examples.test.x))
        names = ["score"] if z.shape[1] == 1 else [f"score_{name}" for name in model.classes]
        classes = {"true": model.labels[test.true], "predicted": model.labels[test.predicted]}
        return DataFrame({"row": test.row, **classes, **dict(zip(names, z.T, strict=True))})

    def __repr__(self) -> str:
        rows = {"mixed": "test (not clean)"}.get(self.tested_on, self.tested_on)
        score = self.metrics["test/accuracy"]
        return f"<Run {self.id[:8]} {self.name}: {rows} accuracy {score:.4f}>"
