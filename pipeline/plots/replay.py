"""Training as it happened: the model beside its learning curve, frame by frame."""

import io
from dataclasses import dataclass, replace

from matplotlib.artist import Artist
from PIL import Image

from pipeline.datasets.data import Dataset
from pipeline.evaluation.curve import Training
from pipeline.model import Model
from pipeline.plots import results, scatter, weights
from pipeline.plots.sheet import Sheet, words
from pipeline.runtime import progress


@dataclass(frozen=True)
class Replay:
    frames: dict[int, Image.Image]  # by the examples seen
    gif: bytes


def replay(data: Dataset, model: Model, training: Training) -> Replay:
    sheet = Sheet(f"Training, step by step: {words(data.name, 40)}", dpi=90)
    has_weights = model.predictor.class_weights() is not None
    if data.encoding.image and has_weights:
        draw_model = weights.picture_panel(sheet.axes((0.05, 0.12, 0.39, 0.71)), data)
    elif scatter.is_flat(data):
        draw_model = scatter.boundary_panel(sheet.axes((0.08, 0.12, 0.36, 0.71)), data)
    elif has_weights:
        draw_model = weights.chart_panel(sheet.axes((0.22, 0.12, 0.22, 0.71)), data, model)
    else:
        draw_model = _nothing
    limits = results.curve_limits(training.curve)
    draw_curve = results.curve_panel(sheet.axes((0.54, 0.12, 0.28, 0.71)), data, *limits)

    frames = {}
    for now in training.frames:
        so_far = [point for point in training.curve if point.step <= now.seen]
        caption = f"{now.seen:,} examples seen"
        if now.updates is not None:
            caption += f", {now.updates:,} updates"
        artists = draw_model(replace(model, predictor=now.predictor)) + draw_curve(so_far)
        frames[now.seen] = sheet.image(caption, artists)
        progress.report("Drawing the replay", len(frames), len(training.frames))

    first, *others = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames.values())
    file = io.BytesIO()
    pauses = [400] * len(others) + [2500]  # milliseconds
    first.save(
        file, "gif", save_all=True, append_images=others, duration=pauses if others else 0, loop=0
    )
    return Replay(frames, file.getvalue())


def _nothing(model: Model) -> list[Artist]:
    return []
