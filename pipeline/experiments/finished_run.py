"""`Run`: a finished run, as `pipeline.run` returns it and as a plugin's figures receive it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.evaluation.result import Result
from pipeline.model import Model
from pipeline.plots import RUN_PLOTS, plugin_figures
from pipeline.reports.html import notebook
from pipeline.reports.text import run_summary
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run. In a notebook it shows its summary and its plots."""

    record: StoredRun  # what the store holds
    config: Config
    result: Result  # what the stages computed, with the data
    plugin: plugins.Plugin | None = field(default_factory=plugins.current)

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
        """The test rows: `position` in the data from 0, the `true` and `predicted` class, scores.

        Of two classes, a higher `score` speaks for the positive one, `model.classes[0]`. With more,
        each class has its own `score_CLASS`.
        """
        from pandas import DataFrame

        model, test = self.model, self.result.evaluation.predictions["test"]
        z = model.predictor.rescaled(model.predictor.scores(self.result.examples.test.x))
        names = ["score"] if z.shape[1] == 1 else [f"score_{name}" for name in model.classes]
        classes = {"true": model.labels[test.true], "predicted": model.labels[test.predicted]}
        return DataFrame({"position": test.row, **classes, **dict(zip(names, z.T, strict=True))})

    def figure(self, name: str = "") -> "Figure":
        """Returns a plot, such as `pca`, as a new Matplotlib figure to change and save."""
        with plugins.using(self.plugin):
            own = self.config.report.figures
            names = [*RUN_PLOTS.names(self.result), *own]
            if name not in names:
                raise BadInput(f"There is no plot {name!r} here. Choose from: {', '.join(names)}.")
            if name in own:
                return notebook.with_png_repr(plugin_figures.figure(name, self))
            return notebook.with_png_repr(RUN_PLOTS.figure(self.result, name))

    def steps(self, updates: bool = False, limit: int | None = None) -> "DataFrame":
        """Returns the table of `perceptron steps`: a row for each example that was seen.

        `updates` keeps only the steps that changed the weights, and `limit` only the first so many.
        """
        from pipeline.experiments import steps

        return steps.frame(self.record, self.config, self.result, updates, limit)

    def _repr_html_(self) -> str:
        return notebook.of_run(run_summary.of(self.record), self.record.files)

    def __repr__(self) -> str:
        rows = {"mixed": "test (not clean)"}.get(self.tested_on, self.tested_on)
        score = self.metrics["test/accuracy"]
        return f"<Run {self.id[:8]} {self.name}: {rows} accuracy {score:.4f}>"
