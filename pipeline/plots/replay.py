"""A replay of the training: the model beside its learning curve, frame by frame."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import resources
from itertools import pairwise

import jinja2
import numpy as np
from PIL import Image

from pipeline.evaluation.result import Result
from pipeline.learners.steps import Step
from pipeline.learners.training import Checkpoint
from pipeline.plots import boundary, pca, samples, scores, support_vectors, weights
from pipeline.plots.canvas import (
    PALETTE_SIZE,
    Canvas,
    Drawing,
    Label,
    Mark,
    ModelPanel,
    to_palette_image,
)
from pipeline.plots.png import encode_png
from pipeline.plots.style import LineStyle
from pipeline.runtime import progress
from pipeline.runtime.decimals import without_rounding_error, written
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, printable, shortened

PAUSE, LAST_PAUSE = 400, 2500  # in milliseconds
UPDATE_PAUSE = 900  # a frame that shows one update has more to read
MAX_WRITTEN_WEIGHTS = 4  # in a caption
CAUSE: LineStyle = {"marker": "s", "color": "#6A3D9A", "fillstyle": "none", "markeredgewidth": 2.5}


def _model_panel(canvas: Canvas, run: Result, memo: Memo) -> ModelPanel:
    """Sets up the most informative view of the model that the data and the predictor allow."""
    without_ticks = (0.05, 0.12, 0.39, 0.71)
    if samples.is_2d(run):
        return boundary.panel(canvas.axes((0.08, 0.12, 0.36, 0.71)), run.data)
    if weights.applies(run):
        box = without_ticks if samples.has_images(run) else (0.22, 0.12, 0.22, 0.71)
        return weights.panel(canvas.axes(box), run.data, run.model)
    if samples.has_images(run) and support_vectors.applies(run):
        info = samples.DataInfo.of(run.data)
        return support_vectors.image_panel(canvas.axes(without_ticks), info, 4, 5)
    return pca.panel(canvas.axes((0.08, 0.12, 0.36, 0.68)), run, memo.of(pca.project, run.data))


def _example_panel(canvas: Canvas, run: Result) -> Callable[[Step], list[Mark]]:
    """Returns the function that shows the example of an update, if it is a point or an image."""
    data = run.data
    if samples.is_2d(run):
        ax = canvas.figure.axes[0]

        def draw_frame_around(step: Step) -> list[Mark]:
            [(x, y)] = samples.in_original_units(data, data.train.x[[step.index]])
            key = Label("□ made this update", ax.transAxes, 1, -0.12, 10, CAUSE["color"], "right")
            return [*ax.plot(x, y, **CAUSE, markersize=28), key]

        return draw_frame_around
    if data.encoding.image:
        corner = canvas.axes((0.88, 0.84, 0.09, 0.15))
        grid = samples.ImageGrid(corner, data.encoding.image, 1, 1, captioned=False)
        key = Label("made this update:", corner.transAxes, 0, 0.2, 10, CAUSE["color"], "right")
        return lambda step: [grid.draw_as_ink(data.train.x[[step.index]]), key]
    return lambda step: []


def _caption(run: Result, now: Checkpoint) -> str:
    """Says how far the training is or, for one update, what caused it and what came of it."""
    caption = f"{counted(now.seen, 'example')} seen"
    if isinstance(now, Step):
        train = run.data.train
        name = shortened(run.data.classes[train.y[now.index]], 20)
        caption += (
            f"; update {now.updates} is on row {train.rows[now.index] + 1:,}, of class {name}"
        )
    elif now.updates is not None:
        caption += f", {counted(now.updates, 'update')}"
    w = now.predictor.class_weights() if now.updates is not None else None
    if w is not None and w.size <= MAX_WRITTEN_WEIGHTS:
        values = ", ".join(map(written, without_rounding_error(w[0], np.abs(w).max())))
        caption += f"; {'the model keeps ' if now.stop_reason else ''}w = ({values})"
    return caption


def _frames(run: Result, memo: Memo) -> Iterator[Drawing]:
    info, training = samples.DataInfo.of(run.data), run.training
    canvas = samples.titled_canvas("Training, step by step", info, dpi=90)
    draw_model = _model_panel(canvas, run, memo)
    limits = scores.curve_limits(training.curve)
    ax = canvas.axes((0.54, 0.12, 0.28, 0.71))
    draw_curve = scores.curve_panel(ax, info, *limits)
    scores.curve_legend(ax, info)
    draw_example = _example_panel(canvas, run)
    for done, now in enumerate(training.frames):
        progress.report("Drawing the replay", done, len(training.frames))
        so_far = [point for point in training.curve if point.step <= now.seen]
        marks = draw_model(replace(run.model, predictor=now.predictor)) + draw_curve(so_far)
        marks += draw_example(now) if isinstance(now, Step) else []
        yield Drawing(canvas, _caption(run, now), marks)


def files(run: Result, name: str, memo: Memo) -> dict[str, bytes]:
    """Returns the replay as an animated GIF, and as a page on which one can step through it."""
    captions, pixels = [], []
    for frame in _frames(run, memo):
        captions.append(frame.subtitle)
        pixels.append(frame.pixels(name).copy())
    height, width, _ = pixels[0].shape
    strip = to_palette_image(np.vstack(pixels))  # all frames share a palette, so nothing flickers
    images = [strip.crop((0, top, width, top + height)) for top in range(0, strip.height, height)]
    pause = UPDATE_PAUSE if any(isinstance(now, Step) for now in run.training.frames) else PAUSE
    return {"replay.gif": _gif(images, pause), "replay.html": _page(images, captions, name, pause)}


def _changes(before: Image.Image, after: Image.Image) -> Image.Image:
    """Returns a layer that turns one frame into the other, and is transparent where they agree."""
    old, new = np.asarray(before), np.asarray(after)
    layer = Image.fromarray(np.where(old == new, np.uint8(PALETTE_SIZE), new))
    layer.putpalette(bytes(after.getpalette() or ()).ljust(3 * 256, b"\0"))
    layer.info["transparency"] = PALETTE_SIZE
    return layer


def _gif(images: list[Image.Image], pause: int) -> bytes:
    file, others = io.BytesIO(), [_changes(*pair) for pair in pairwise(images)]
    pauses = [pause] * len(others) + [LAST_PAUSE] if others else 0
    images[0].save(
        file, "gif", save_all=True, append_images=others, duration=pauses, loop=0, optimize=False
    )
    return file.getvalue()


def _page(images: list[Image.Image], captions: list[str], name: str, pause: int) -> bytes:
    """Stores the last frame whole, for viewers without scripts, and the others as changes to it."""
    layers = [*(_changes(later, image) for image, later in pairwise(images)), images[-1]]
    encoded = [base64.b64encode(encode_png(layer)).decode() for layer in layers]
    source = resources.files(__package__).joinpath("replay.html").read_text("utf-8")
    page: str = jinja2.Template(source, autoescape=True).render(
        name=printable(name),
        frames=list(zip(encoded, captions, strict=True)),
        pause=pause,
    )
    return page.encode()
