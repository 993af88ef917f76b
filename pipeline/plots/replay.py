"""Training as it happened: the model beside its learning curve, frame by frame."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from itertools import pairwise

import jinja2
import numpy as np
from PIL import Image

from pipeline.evaluation.result import Result
from pipeline.plots import boundary, components, palette, pictures, results, scatter, weights
from pipeline.plots.sheet import Panel, Plot, Sheet, words
from pipeline.runtime import progress
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, printable

PAUSE, LAST_PAUSE = 400, 2500  # milliseconds


def _model_panel(sheet: Sheet, run: Result, memo: Memo) -> Panel:
    """The most telling view that the data and the predictor allow."""
    data, model = run.data, run.model
    no_ticks = (0.05, 0.12, 0.39, 0.71)
    if scatter.is_flat(data):
        return boundary.panel(sheet.axes((0.08, 0.12, 0.36, 0.71)), data)
    if weights.of(data, model) is not None:
        box = no_ticks if data.encoding.image else (0.22, 0.12, 0.22, 0.71)
        return weights.panel(sheet.axes(box), data, model)
    if data.encoding.image and model.predictor.support() is not None:
        return pictures.support_panel(sheet.axes(no_ticks), data, 4, 5)
    projection = memo.of(components.project, data)
    titled = sheet.axes((0.08, 0.12, 0.36, 0.68))
    return components.mistakes_panel(titled, data, run.examples.train, projection)


def frames(run: Result, memo: Memo) -> Iterator[Plot]:
    data, training = run.data, run.training
    sheet = Sheet(f"Training, step by step: {words(data.name, 40)}", dpi=90)
    draw_model = _model_panel(sheet, run, memo)
    limits = results.curve_limits(training.curve)
    draw_curve = results.curve_panel(sheet.axes((0.54, 0.12, 0.28, 0.71)), data, *limits)
    for done, now in enumerate(training.frames):
        progress.report("Drawing the replay", done, len(training.frames))
        so_far = [point for point in training.curve if point.step <= now.seen]
        caption = f"{counted(now.seen, 'example')} seen"
        if now.updates is not None:
            caption += f", {counted(now.updates, 'update')}"
        marks = draw_model(replace(run.model, predictor=now.predictor)) + draw_curve(so_far)
        yield Plot(sheet, caption, marks)


def files(run: Result, name: str, memo: Memo) -> dict[str, bytes]:
    captions, pixels = [], []
    for sheet, caption, marks in frames(run, memo):
        captions.append(caption)
        pixels.append(sheet.pixels(caption, marks, name, memo).copy())
    height, width, _ = pixels[0].shape
    strip = palette.indexed(np.vstack(pixels))  # one palette, so that nothing flickers
    images = [strip.crop((0, top, width, top + height)) for top in range(0, strip.height, height)]
    return {"replay.gif": _gif(images), "replay.html": _page(images, captions, name)}


def _changes(before: Image.Image, after: Image.Image) -> Image.Image:
    """What to lay over one frame to get the other: far fewer bytes than the whole of it."""
    old, new = np.asarray(before), np.asarray(after)
    layer = Image.fromarray(np.where(old == new, np.uint8(palette.SIZE), new))
    layer.putpalette(bytes(after.getpalette() or ()).ljust(3 * 256, b"\0"))
    layer.info["transparency"] = palette.SIZE
    return layer


def _gif(images: list[Image.Image]) -> bytes:
    file, others = io.BytesIO(), [_changes(*pair) for pair in pairwise(images)]
    pauses = [PAUSE] * len(others) + [LAST_PAUSE] if others else 0
    images[0].save(
        file, "gif", save_all=True, append_images=others, duration=pauses, loop=0, optimize=False
    )
    return file.getvalue()


def _page(images: list[Image.Image], captions: list[str], name: str) -> bytes:
    """The last frame is whole, for a reader that runs no script. The rest lead back from it."""
    layers = [*(_changes(later, image) for image, later in pairwise(images)), images[-1]]
    source = resources.files(__package__).joinpath("replay.html").read_text("utf-8")
    page: str = jinja2.Template(source, autoescape=True).render(
        name=printable(name),
        frames=list(zip(map(_base64, layers), captions, strict=True)),
        pause=PAUSE,
    )
    return page.encode()


def _base64(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "png", compress_level=4)
    return base64.b64encode(file.getvalue()).decode()
