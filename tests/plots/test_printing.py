"""`perceptron plot`, and the layout of plots for one column of a paper."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
from matplotlib.text import Text

from pipeline.plots import COLUMN_WIDTH, RUN_PLOTS, PrintLayout
from pipeline.plots.fonts import font_with
from pipeline.plots.style import plot_style
from pipeline.reports.charts import SWEEP_PLOTS, SweepResults
from pipeline.reports.charts.search import History
from pipeline.runtime.memo import Memo
from tests.plots.looking import FRUIT, PAIR, pixels
from tests.plots.test_charts import RISING, scored
from tests.reports.made_up import table
from tests.reports.test_ranks import ahead, on_files
from tests.support import QUICK, SAMPLE, result


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).findall(".//{*}text")]


def test_a_stored_run_is_drawn_with_shapes_and_text_and_without_its_name(perceptron):
    perceptron(*QUICK, "tracking.name=draft7")
    names = [line.split()[0] for line in perceptron("plot", "last").out.splitlines()]
    assert names == ["data", "learning_curve", "boundary", "confusion_matrix", "pca"]
    perceptron("plot", "draft7", "boundary", "--out", "a.svg")
    svg = Path("a.svg").read_text("utf-8")
    assert "malignant" in svg_texts("a.svg")
    assert "<image" not in svg
    assert "draft7" not in svg


@pytest.mark.system
def test_a_pdf_is_one_column_wide_has_truetype_fonts_and_replaces_no_file(perceptron):
    perceptron(*QUICK)
    assert "confusion_matrix.pdf" in perceptron("plot", "last", "confusion_matrix").out
    pdf = Path("confusion_matrix.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(3.3 * 72)
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/Subtype /Image" not in pdf
    perceptron("plot", "last", "confusion_matrix")
    assert Path("confusion_matrix-2.pdf").read_bytes() == pdf


@pytest.mark.system
def test_the_flags_choose_the_width_and_the_heading(perceptron):
    perceptron("-m", "train.iterations=10,100", *QUICK)
    perceptron("plot", "last", "accuracy", "--out", "a.PNG", "--width", 7)
    assert pixels(Path("a.PNG").read_bytes()).shape[1] == 7 * 300
    perceptron("plot", "last", "accuracy", "--out", "with.svg")
    perceptron("plot", "last", "accuracy", "--out", "without.svg", "--no-title")
    heading = {"Scores against train.iterations", "The mean, and its 95% interval"}
    assert set(svg_texts("with.svg")) - set(svg_texts("without.svg")) == heading


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
def test_a_long_name_is_broken_between_its_words(tmp_path):
    files = ("banknote_authentication.csv", "b.csv", "c.csv")
    jobs = [
        scored({"dataset.path": path, "train.name": name})
        for path in files
        for name in ("averaged", "KNeighborsClassifier")
    ]
    sweep = SweepResults(table(jobs), lambda run, metric: RISING)
    (path := tmp_path / "a.svg").write_bytes(
        SWEEP_PLOTS.printed(sweep, "accuracy", "svg", PrintLayout())
    )
    assert "authentication.csv" in svg_texts(path)


def test_long_names_leave_the_axis_of_the_ranks_a_third_of_a_column(tmp_path):
    jobs = on_files(ahead(3, 6))
    for run in jobs:
        run.params["train.name"] *= 19
    sweep, path = SweepResults(table(jobs), lambda run, metric: RISING), tmp_path / "a.svg"
    path.write_bytes(SWEEP_PLOTS.printed(sweep, "ranks", "svg", PrintLayout()))
    x = {text.text: text.get("x") for text in ElementTree.parse(path).iterfind(".//{*}text")}
    assert float(x["6"]) - float(x["1"]) > 72 * COLUMN_WIDTH / 3


def test_users_text_stays_text(perceptron):
    if not font_with("良"):
        pytest.skip("no installed font has Chinese")
    rows = (f"{n * n / 7},{n % 5},{'$a_b$' if n > 10 else '良性'}" for n in range(20))
    Path("t.csv").write_text("\n".join(["$x$,年龄,类别", *rows]), "utf-8")
    perceptron("dataset=file", "dataset.path=t.csv", *QUICK)
    for kind in ("svg", "pdf"):
        perceptron("plot", "last", "boundary", "--out", f"a.{kind}")
    words = {"$a_b$", "良性", "$x$", "年龄", "类别"}
    assert words <= set(svg_texts("a.svg"))
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not installed")
    read = subprocess.run(["pdftotext", "a.pdf", "-"], capture_output=True, encoding="utf-8")
    assert words <= set(read.stdout.split())
    assert not read.stderr


@pytest.mark.system
def test_a_run_whose_data_has_changed_is_not_drawn(perceptron):
    rows = ["x,y", *(f"{n * n / 7},{'ab'[n > 10]}" for n in range(20))]
    Path("t.csv").write_text("\n".join(rows), "utf-8")
    perceptron("dataset=file", "dataset.path=t.csv", *QUICK)
    Path("t.csv").write_text("\n".join(rows[:-1]), "utf-8")
    assert "other data" in perceptron("plot", "last", "data", "--out", "a.pdf", status=2).err
    assert not Path("a.pdf").exists()


def test_bad_input(perceptron):
    perceptron("-m", "seed=0,1", *QUICK)
    for words, cause in {
        ("accuracy", "--out", "mlflow.db"): "PDF, SVG or PNG",
        ("accuracy", "--out", "no/a.pdf"): "no folder",
        ("accuracy", "--width", "nan"): "in inches",
        ("--out", "a.pdf"): "Name the plot",
        ("nonsense",): "Choose from: accuracy",
        ("pca",): ":best",
    }.items():
        assert cause in perceptron("plot", "last", *words, status=2).err


def check_legible(plots, subject):
    """Checks that each text of each plot is large enough, on the page, and clear of the others."""
    for name in plots.names(subject):
        with plot_style([], COLUMN_WIDTH):
            figure = plots.plots[name].describe(subject, Memo()).printed(COLUMN_WIDTH, True)
            drawn = []
            for text in figure.findobj(Text):
                text.draw = lambda _, text=text, drawn=drawn: drawn.append(text)
            figure.draw_without_rendering()
            texts = [text for text in set(drawn) if text.get_visible() and text.get_text()]
            boxes = {text: text.get_window_extent().padded(-1.5) for text in texts}
        assert min(text.get_fontsize() for text in texts) >= 6.5, name
        for text, box in boxes.items():
            assert all(figure.bbox.contains(*corner) for corner in box.corners()), (name, text)
        level = [text for text in texts if text.get_rotation() % 90 == 0]
        for one, other in itertools.combinations(level, 2):
            assert not boxes[one].overlaps(boxes[other]), (name, one, other)


@pytest.mark.system
@pytest.mark.parametrize(
    "keys",
    [
        ("report.separability=true", "train=kernel"),
        (*PAIR, "train=kernel"),
        ("dataset=mnist", SAMPLE, "train.epochs=1"),
        (*FRUIT[:2], "train=mlp"),
    ],
)
def test_the_plots_of_a_run_are_legible_in_one_column(keys):
    check_legible(RUN_PLOTS, result(*keys))


@pytest.mark.system
@pytest.mark.parametrize("classes", [2, 5, 9])
def test_the_plots_of_texts_are_legible_in_one_column(classes):
    words = ["the", "film", "was", "an", "extraordinarily", "long", "story", "about", "people"]
    random = Random(0)
    lines = [f"{' '.join(random.choices(words, k=30))}.\tc{n % classes}" for n in range(90)]
    Path("t.tsv").write_text("\n".join(["review\tlabel", *lines]), "utf-8")
    run = result("dataset=file", "dataset.path=t.tsv")
    assert "words" in RUN_PLOTS.names(run)
    check_legible(RUN_PLOTS, run)


PAIRS = [f"{a}v{b}" for a, b in itertools.combinations(range(10), 2)]
GRIDS = {
    "pairs": {"dataset.name": ["mnist_pair"], "dataset.source": ["sample"], "dataset.pair": PAIRS},
    "eight tables": {
        "dataset.path": [f"a_rather_long_name_of_a_table_{n}.csv" for n in range(8)],
        "train.name": ["averaged", "kernel", "mlp", "LogisticRegression"],
    },
    "numbers": {"train.margin": ["0.0", "0.01", "0.02", "5"], "train.epochs": ["1", "10", "100"]},
}


@pytest.mark.system
@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_the_plots_of_a_sweep_are_legible_in_one_column(grid):
    jobs = [
        scored(dict(zip(grid, values, strict=True)), 0.6 + n % 7 / 20, **{"data/max_margin": n + 1})
        for n, values in enumerate(itertools.product(*grid.values()))
    ]
    search = History("val/f1", {0: 0.6, 1: 0.8}, {}, {"train.margin": 0.75, "train.epochs": 0.25})
    check_legible(SWEEP_PLOTS, SweepResults(table(jobs), lambda *_: RISING, search))
