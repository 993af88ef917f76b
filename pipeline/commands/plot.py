"""`perceptron plot`, which draws one plot of a run or a sweep again, as PDF, SVG or PNG."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pipeline.commands import options, output_file, terminal
from pipeline.experiments import figures, finding
from pipeline.plots import COLUMN_WIDTH, PrintLayout
from pipeline.runtime.errors import BadInput
from pipeline.store.store import open_store

ENDINGS = (".pdf", ".svg", ".png")
MIN_WIDTH, MAX_WIDTH = 2.5, 12  # inches


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    layout, out = _layout(arguments), None
    if arguments.out is not None:
        out = output_file.checked(arguments.out, ENDINGS, "a PDF, SVG or PNG file, as in pca.pdf.")
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        run = finding.find(store, arguments.run)
        if arguments.name is None:
            captions = figures.captions(store, run)
        else:
            name = arguments.name.removesuffix(".png")
            kind = (out or Path("plot.pdf")).suffix[1:].lower()
            content = figures.file_content(store, run, name, kind, layout)
    if arguments.name is not None:
        terminal.fields({"Plot": [str(output_file.write(content, out, f"{name}.pdf"))]})
    elif out or layout:
        raise BadInput(f"Name the plot to draw. Choose from: {', '.join(captions)}.")
    else:
        for name, caption in captions.items():
            terminal.say(f"{name:<{max(map(len, captions))}}  {caption}")
    return 0


def _layout(arguments: Namespace) -> PrintLayout | None:
    """Returns the layout that the flags ask for, or None if there are no such flags."""
    if arguments.width is None and not arguments.no_title:
        return None
    width = COLUMN_WIDTH if arguments.width is None else arguments.width
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        raise BadInput(f"--width is in inches, from {MIN_WIDTH} to {MAX_WIDTH}.")
    return PrintLayout(width, has_title=not arguments.no_title)
