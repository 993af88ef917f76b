"""The plot stage: the interface of a plot, and the table of a run's plots.

To add a plot, write a function that returns a `canvas.Drawing`, and add a line to `RUN_PLOTS`.
The plot is then stored as NAME.png with every run that it applies to, and shown in reports.
The plots of a sweep have the same interface, and their table is in `reports/charts`. A name may
stand in only one of the two tables.

Matplotlib is slow to import, so this module imports it only when something is drawn.
"""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from pipeline.config import Report
from pipeline.evaluation.result import Drawings, Result
from pipeline.evaluation.texts import worst_mistakes
from pipeline.model.sparse_encoding import Numbered
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pipeline.plots.canvas import Drawing

Subject = TypeVar("Subject")  # what is plotted: the result of a run, or the results of a sweep
COLUMN_WIDTH = 3.3  # inches: one column of a paper that has two
PHONE_DPI = 220  # a column's width is then two pixels for each of a phone's


class PrintLayout(NamedTuple):
    """How a plot is laid out for a paper, or for a phone."""

    width: float = COLUMN_WIDTH
    has_title: bool = True


@dataclass(frozen=True)
class Plot(Generic[Subject]):
    """One kind of plot. The function `describe` may keep its canvas in the memo for later jobs."""

    caption: str  # for the HTML report
    describe: Callable[[Subject, Memo], "Drawing"]
    applies: Callable[[Subject], bool] = lambda subject: True


@dataclass(frozen=True)
class PlotTable(Generic[Subject]):
    """Plots by name, in the order in which a report shows them."""

    plots: dict[str, Plot[Subject]]
    user_texts: Callable[[Subject], Iterable[str]]  # these texts may need fonts of their own

    def captions(self) -> dict[str, str]:
        """Returns the caption of every plot, by the name of the plot's file."""
        return {f"{name}.png": plot.caption for name, plot in self.plots.items()}

    def names(self, subject: Subject) -> list[str]:
        """Returns the names of the plots that apply to the subject."""
        return [name for name, plot in self.plots.items() if plot.applies(subject)]

    def png_files(self, subject: Subject, memo: Memo, run_name: str = "") -> dict[str, bytes]:
        """Draws every plot that applies by the fast raster path, and returns the files by name."""
        from pipeline.plots.png import encode_png
        from pipeline.plots.style import plot_style

        files = {}
        with plot_style(self.user_texts(subject)):
            for name in self.names(subject):
                image = self.plots[name].describe(subject, memo).image(run_name)
                files[f"{name}.png"] = encode_png(image)
        return files

    def figure(self, subject: Subject, name: str, run_name: str = "") -> "Figure":
        """Returns one plot as a new Matplotlib figure, which the caller may change and save."""
        from pipeline.plots.style import plot_style

        check_name(name, self.names(subject))
        with plot_style([run_name, *self.user_texts(subject)]):
            # With a memo of its own, the figure shares nothing with the plots of other jobs.
            return self.plots[name].describe(subject, Memo()).figure(run_name)

    def printed(
        self, subject: Subject, name: str, kind: str, layout: PrintLayout, dpi: int = 300
    ) -> bytes:
        """Returns one plot as a `pdf`, `svg` or `png` file, laid out for a paper or a phone."""
        from pipeline.plots.printing import file_content
        from pipeline.plots.style import plot_style

        check_name(name, self.names(subject))
        with plot_style(self.user_texts(subject), layout.width):
            figure = self.plots[name].describe(subject, Memo()).printed(*layout)
            return file_content(figure, kind, dpi)

    def phone_files(self, subject: Subject) -> dict[str, bytes]:
        """Returns the same files as `png_files`, laid out for a narrow screen."""
        return {
            f"{name}.png": self.printed(subject, name, "png", PrintLayout(), PHONE_DPI)
            for name in self.names(subject)
        }


def check_name(name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise BadInput(f"There is no plot {name!r} here. Choose from: {', '.join(names)}.")


def lazy(function: str, package: str = __name__) -> Callable[..., Any]:
    """Returns a function, given as `module:name`, whose module is imported on the first call."""
    return lambda *arguments: pkgutil.resolve_name(f"{package}.{function}")(*arguments)


def _user_texts(run: Result) -> list[str]:
    data = run.data
    # Drawn texts may have characters that training never saw.
    quoted = [mistake.text for mistake in worst_mistakes(run)] if run.rows.texts else []
    names = () if isinstance(data.encoding.columns, Numbered) else data.encoding.features
    return [data.name, data.encoding.label, *data.classes, *names, *quoted]


RUN_PLOTS: PlotTable[Result] = PlotTable(
    {
        "data": Plot("The data", lazy("samples:data_plot")),
        "learning_curve": Plot("The learning curve", lazy("scores:learning_curve")),
        "boundary": Plot("The decision boundary", lazy("boundary:plot"), lazy("samples:is_2d")),
        "confusion_matrix": Plot("Which classes are taken for which", lazy("scores:confusion")),
        "mistakes": Plot("Mistakes", lazy("scores:mistakes"), lazy("samples:has_images")),
        "mistaken_texts": Plot("Mistakes", lazy("texts:mistakes"), lazy("texts:has_mistakes")),
        "words": Plot("The words that weigh most", lazy("texts:words"), lazy("texts:has_words")),
        "weights": Plot("The weights", lazy("weights:plot"), lazy("weights:applies")),
        "support_vectors": Plot(
            "Support vectors", lazy("support_vectors:plot"), lazy("support_vectors:applies")
        ),
        "pca": Plot("The training rows along their principal components", lazy("pca:plot")),
        "separability": Plot(
            "Whether a hyperplane can separate the classes",
            lazy("separability:plot"),
            lazy("separability:applies"),
        ),
    },
    _user_texts,
)


def draw(result: Result, report: Report, name: str, memo: Memo) -> Drawings:
    """Returns the plots and the replay that `report` asks for. `name` is the name of the run."""
    files, metrics = {}, {}
    if report.plots:
        from pipeline.plots import pca

        files = RUN_PLOTS.png_files(result, memo, name)
        variance = memo.of(pca.project, result.data).variance
        metrics = {f"data/pca_variance_{n}": float(variance[n - 1]) for n in (1, 2)}
    if report.replay:
        from pipeline.plots import replay, style

        with style.plot_style(_user_texts(result)):
            files |= replay.files(result, name, memo)
    return Drawings(files, metrics)
