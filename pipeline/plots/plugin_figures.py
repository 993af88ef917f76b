"""The figures of `report.figures`, which functions in the user's plugin draw from a finished run.

Such a function may use pyplot. It then opens no window, and leaves no figure open. It draws in the
user's own Matplotlib settings, and not in the style of our plots.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pipeline.plots import RUN_PLOTS
from pipeline.runtime import plugins, progress
from pipeline.runtime.errors import BadInput, Failure, describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEY = "report.figures"
STORED_WIDTH = 1280  # in pixels, as our own plots have


def check(names: Sequence[str]) -> None:
    """Raises BadInput unless each name is a function of the plugin, and gets a file of its own."""
    taken = set(RUN_PLOTS.plots)
    for name in names:
        if name.lower() in taken:  # some file systems ignore case
            raise BadInput(
                f"{KEY} names {name}, but the run already has a plot {name.lower()}.png. Give each "
                "function a name of its own."
            )
        taken.add(name.lower())
        plugins.require(name, KEY)


def figure(name: str, run: object) -> "Figure":
    """Returns the figure that the plugin's function of this name draws from the run."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from pipeline.plots.fonts import add_missing_fonts

    function = plugins.require(name, KEY)
    with plugins.using(plugins.current()), _isolated_pyplot():
        drawn = function(run)
    if not isinstance(drawn, Figure):
        way_out = "`ax.figure`" if isinstance(drawn, Axes) else "the figure, or `plt.gcf()`"
        what = "None" if drawn is None else f"a value of the type {type(drawn).__name__}"
        raise Failure(
            f"{name} in {KEY} returned {what}, and not a Matplotlib figure. Return {way_out}."
        )
    add_missing_fonts(drawn)
    return drawn


def png_files(names: Sequence[str], run: object) -> dict[str, bytes]:
    """Returns the figures by file name. One that fails is left out, so that the model is kept."""
    files = {}
    for name in names:
        try:
            drawn, file = figure(name, run), io.BytesIO()
            drawn.savefig(file, format="png", dpi=STORED_WIDTH / drawn.get_figwidth())
            files[f"{name}.png"] = file.getvalue()
        except (Exception, SystemExit) as error:
            progress.tell(
                f"The figure {name} is not stored, but the rest of the run is. "
                f"{describe(error)}\nFix the function, then draw it with: perceptron plot RUN "
                f"{name} --plugin FILE.py"
            )
    return files


@contextmanager
def _isolated_pyplot() -> Iterator[None]:
    """Gives the block a pyplot without windows, and then restores the user's pyplot."""
    import matplotlib
    from matplotlib import pyplot

    from pipeline.plots.style import DRAWING_LOCK

    with DRAWING_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
        backend, open_before = matplotlib.get_backend(), set(pyplot.get_fignums())
        pyplot.switch_backend("agg")
        try:
            pyplot.figure()  # or `plt.plot` would draw on a figure that the user has open
            yield
        finally:
            for number in set(pyplot.get_fignums()) - open_before:
                pyplot.close(number)
            with suppress(ImportError):  # the user's backend may need a screen that is not there
                pyplot.switch_backend(backend)
