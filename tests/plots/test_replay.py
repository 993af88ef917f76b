import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image, ImageSequence

from pipeline.model.predictor import Support
from pipeline.plots import replay
from pipeline.plots.style import plot_style
from pipeline.runtime.memo import Memo
from tests.plots.looking import FRUIT, PAIR, with_toy
from tests.support import result

SHORT = ("report.replay=true", "train.iterations=6", "train.log_every=2")
MODEL, CURVE = np.s_[100:470, 90:415], np.s_[100:470, 525:785]  # within each panel


def files(found, name="run"):
    with plot_style([]):
        return replay.files(found, name, Memo())


def frames(gif):
    return [np.array(f.convert("RGB")) for f in ImageSequence.Iterator(Image.open(io.BytesIO(gif)))]


def changes(first, last, panel):
    return (np.abs(first[panel].astype(int) - last[panel]).max(axis=2) > 20).sum()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.feed(html.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


@pytest.mark.parametrize("words", [(), PAIR, FRUIT])
@pytest.mark.parametrize("only_scores", [False, True])
@pytest.mark.system
def test_the_model_and_its_curve_move(words, only_scores):
    found = result(*words, *SHORT)
    shown = frames(files(with_toy(found) if only_scores else found)["replay.gif"])
    assert len(shown) == len(found.training.frames) >= 4
    assert changes(shown[0], shown[-1], MODEL) > 200 and changes(shown[1], shown[-1], CURVE) > 200


def test_support_vectors_arrive_one_by_one_and_nothing_is_scored():
    found = with_toy(result(*PAIR, *SHORT))
    for count, frame in enumerate(found.training.frames):
        frame.predictor.vectors = Support(found.data.train.x[:count], np.ones(count))
    found.model.predictor.vectors = frame.predictor.vectors
    ink = [(frame[MODEL] < 50).sum() for frame in frames(files(found)["replay.gif"])]
    assert (np.diff(ink) > 200).all() and not found.model.predictor.scored


AND = ("dataset=and", "train=classic", "train.shuffle=false", "report.replay=true")


def test_a_short_replay_has_a_frame_for_each_update_and_names_its_example():
    made = files(result(*AND))
    last, *others = (keys["alt"] for tag, keys in Page(made["replay.html"]).tags if tag == "img")
    assert len(frames(made["replay.gif"])) == 1 + 11 + 1
    assert others[:3] == [
        "0 examples seen, 0 updates; w = (0, 0, 0)",
        "1 example seen; update 1 is on row 1, of class 0; w = (0, 0, -1)",
        "4 examples seen; update 2 is on row 4, of class 1; w = (1, 1, 0)",
    ]
    assert last == "24 examples seen, 11 updates; the model keeps w = (2, 1, -3)"


@pytest.mark.system
def test_the_frame_of_an_update_marks_its_example():
    def marked_corner(frame):
        lines, columns = np.nonzero((frame[MODEL] == (0x6A, 0x3D, 0x9A)).all(axis=2))
        return (int(columns.mean() > 160), int(lines.mean() < 185)) if len(lines) else None

    shown = frames(files(result(*AND))["replay.gif"])
    assert list(map(marked_corner, shown[:5])) == [None, (0, 0), (1, 1), (0, 0), (0, 1)]


def test_the_kernel_perceptron_has_a_frame_for_each_update_too():
    training = result("dataset=xor", "train=kernel", "train.keep=last", AND[-1]).training
    assert [now.updates for now in training.frames[:-1]] == [*range(training.last.updates + 1)]
    assert training.frames[-2].predictor.sha256 == training.last.predictor.sha256


def test_a_long_replay_is_bounded_and_goes_from_start_to_end():
    found = result(*PAIR, "train.iterations=300", "train.log_every=1", "report.replay=true")
    kept, made = found.training.frames, files(found)
    assert 15 <= len(frames(made["replay.gif"])) == len(kept) <= 30
    assert (kept[0].seen, kept[-1].seen) == (0, 600)
    assert len(made["replay.html"]) < 400_000


def test_a_replay_of_no_training_has_one_frame():
    assert len(frames(files(result("report.replay=true", "train.iterations=0"))["replay.gif"])) == 1


def test_the_page_has_the_frames_of_the_gif_and_needs_nothing_else():
    made = files(result(*SHORT), "</title><b id=x>{{ 7 * 7 }}")
    tags = Page(made["replay.html"]).tags
    assert "b" not in dict(tags) and b"{{ 7 * 7 }}" in made["replay.html"]
    assert not re.search(rb"https?:|href=|url\(", made["replay.html"])
    last, *layers = (
        Image.open(io.BytesIO(base64.b64decode(keys["src"].removeprefix("data:image/png;base64,"))))
        for _, keys in tags
        if "src" in keys
    )
    canvas = Image.new("RGBA", last.size)
    for layer, frame in zip([*layers, last][::-1], frames(made["replay.gif"])[::-1], strict=True):
        canvas.alpha_composite(layer.convert("RGBA"))
        assert np.array_equal(canvas.convert("RGB"), frame)
