"""Which files a run gets, and that they depend on that run alone."""

import io
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps, rcParams
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import Image
from sklearn.decomposition import PCA

from pipeline import plots, stages
from pipeline.datasets.data import Part
from pipeline.plots import pca, png
from pipeline.plots.canvas import Canvas, Drawing
from pipeline.plots.png import encode_png
from pipeline.plots.renderer import CachingRenderer
from pipeline.plots.style import label_text, plot_style
from pipeline.runtime.memo import Memo
from tests.plots.looking import FRUIT, PAIR, pixels
from tests.support import config, needs_shared, result

EVERY_RUN = {"data.png", "learning_curve.png", "confusion_matrix.png", "pca.png"}


@pytest.mark.parametrize(
    ("keys", "extra"),
    [
        (("report.separability=true",), {"boundary.png", "separability.png"}),
        (PAIR, {"weights.png", "mistakes.png"}),
        (FRUIT, {"weights.png"}),
    ],
)
def test_each_kind_of_data_gets_its_plots_and_each_names_its_run(keys, extra):
    found, report, memo = result(*keys), config().report, Memo()
    one, other = (plots.draw(found, report, name, memo).files for name in ("first", "second"))
    assert set(one) == EVERY_RUN | extra
    for file in one:
        rows, _ = np.nonzero(np.abs(pixels(one[file]) - pixels(other[file])).max(axis=2) > 40)
        assert len(rows) > 100 and rows.max() < 40


def test_files_depend_on_no_earlier_job():
    memo, configs = Memo(), [config(*PAIR, f"seed={seed}") for seed in (0, 1, 0)]
    first, other, again = (stages.run(each, memo).drawings.files for each in configs)
    assert first == again != other


@pytest.mark.parametrize("keys", [pytest.param(PAIR, marks=pytest.mark.system), FRUIT])
def test_a_canvas_from_another_split_leaves_no_trace(keys):
    first, second = (
        result(*keys, f"dataset.seed={seed}", "dataset.val_fraction=0.2") for seed in (1, 2)
    )
    memo = Memo()
    plots.RUN_PLOTS.png_files(first, memo)
    assert plots.RUN_PLOTS.png_files(second, memo) == plots.RUN_PLOTS.png_files(second, Memo())


@pytest.mark.system
@pytest.mark.parametrize("keys", [PAIR, FRUIT])
def test_a_canvas_from_another_dataset_leaves_no_trace(keys):
    plain, other = result(*keys), result(*keys, "dataset.seed=2", "dataset.val_fraction=0.3")
    names = tuple(f"a rather long class name {k}" for k in range(len(plain.data.classes)))
    renamed = replace(other.data, name="other", classes=names)
    memo, runs = Memo(), [plain, replace(other, data=renamed), plain]
    for run in runs:
        assert plots.RUN_PLOTS.png_files(run, memo) == plots.RUN_PLOTS.png_files(run, Memo())


def test_a_kept_canvas_changes_only_for_other_data():
    canvas, changes = Canvas(), []

    def change(name):
        changes.append(name)
        return []

    for name in ("one", "one", "other", "one"):
        canvas.adapt("Title", change, name)
    assert changes == ["one", "other", "one"]


@pytest.mark.parametrize("angle", [0, 30, 90])
def test_cached_text_is_matplotlibs_own(angle):
    drawn = []
    for kind in (RendererAgg, CachingRenderer):
        renderer = kind(300, 300, 120)
        renderer.draw_image(renderer.new_gc(), 0, 0, np.full((300, 300, 4), 255, np.uint8))
        font = FontProperties(family="DejaVu Sans", size=12)
        renderer.draw_text(renderer.new_gc(), 50, 250, "Ångström (12%) gy", font, angle)
        drawn.append(np.asarray(renderer.buffer_rgba()).astype(int))
    assert drawn[0].min() < 50
    assert np.abs(drawn[0] - drawn[1]).max() <= 8  # of 255


@pytest.mark.system
def test_two_threads_give_the_files_of_one_after_the_other():
    def files(each):
        return stages.run(each, Memo()).drawings.files

    configs = [config("dataset=xor"), config(*PAIR, "report.replay=true", "train.iterations=20")]
    in_turn, font_size = list(map(files, configs)), rcParams["font.size"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(files, configs)) == in_turn
    assert rcParams["font.size"] == font_size


def test_a_character_that_no_font_has_is_spelled_out_without_a_warning(caplog):
    assert label_text("ж\U000f1234") == "ж<F1234>" and not caplog.records


@pytest.mark.parametrize("colours", ["cividis", "turbo", "gray"])
def test_the_palette_keeps_a_colour_map(colours):
    with plot_style([]):
        drawing = Drawing(Canvas("Title"), "Subtitle")
        ax = drawing.canvas.axes()
        ax.imshow(np.arange(256.0)[None], colormaps[colours], aspect="auto")
        true = drawing.pixels("")[:, :, :3].copy()
        stored = pixels(encode_png(drawing.image("")))
    assert np.abs(stored - true).max() <= 12 and np.array_equal(stored[0, 0], [255, 255, 255])


@pytest.mark.parametrize(
    "shape", [(300, 2), (300, 5), (400, 150), (30, 900), (2, 3), (50, 1), (4321, 60), (20, 4321)]
)
def test_the_components_are_scikit_learns(shape):
    x = np.random.default_rng(0).normal(3, size=shape)  # noise is the hardest case
    rows = np.arange(len(x))
    found = pca.project(replace(stages.load(config(), Memo()), train=Part(x, rows % 2, rows)))
    exact = PCA(min(2, shape[1]), svd_solver="full").fit(x)
    assert found.variance[: shape[1]] == pytest.approx(exact.explained_variance_ratio_, abs=1e-5)
    assert found.components[0] @ exact.components_[0] > 0.99


@needs_shared
@pytest.mark.parametrize(("pair", "shares"), [("1v0", (0.3208, 0.0906)), ("2v5", (0.1282, 0.0835))])
def test_pca_variances(pair, shares):
    found = stages.run(config(f"dataset=mnist_{pair}"), Memo()).metrics
    assert [found[f"data/pca_variance_{n}"] for n in (1, 2)] == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("compressor", [png.zlib, zlib], ids=["fastest", "standard"])
@pytest.mark.parametrize("info", [{}, {"transparency": 255}])
def test_a_png_holds_what_pillows_would(compressor, info, monkeypatch):
    monkeypatch.setattr(png, "zlib", compressor)
    random, theirs = np.random.default_rng(0), io.BytesIO()
    image = Image.fromarray(random.integers(0, 256, (37, 53), np.uint8))
    image.putpalette(random.bytes(3 * 256))
    image.info = info
    image.save(theirs, "png")
    ours = io.BytesIO(encode_png(image))
    assert Image.open(ours).convert("RGBA") == Image.open(theirs).convert("RGBA")
    Image.open(ours).verify()  # raises if a checksum is wrong


@pytest.mark.parametrize("rows", [slice(4000, None), slice(0, 4000)], ids=["last", "seasonal"])
def test_a_component_that_sums_of_rows_lack_is_found(rows):
    x = np.random.default_rng(0).normal(size=(4500, 40)) * [30, 20, *[0.1] * 37, 0]
    x[rows, -1] = 200 * np.cos(np.pi * np.arange(len(x[rows])) / 100 * 1.1)
    x -= x.mean(axis=0)
    expected = np.linalg.svd(x, compute_uv=False)[:2] ** 2
    assert pca._top_singular_vectors(x)[1] == pytest.approx(expected, rel=1e-4)
