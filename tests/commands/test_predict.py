import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import pipeline
from pipeline.datasets.sources.mnist import SAMPLE as SAMPLE_FILE
from tests.support import QUICK, ROOT, SAMPLE, artifacts, client

FRUIT = pd.read_csv(ROOT / "examples/fruit.csv")
WITHOUT_US = """
import sys; sys.modules["pipeline"] = sys.modules["numba"] = None
import mlflow, numpy, pandas
mlflow.set_tracking_uri("sqlite:///mlflow.db")
fruit, xor, digits = (mlflow.pyfunc.load_model(f"runs:/{id}/model") for id in sys.argv[1:])
print(*fruit.predict(pandas.read_csv("test.csv")))
print(*xor.predict(numpy.array([[0, 1], [1, 1]])))
for kind in (numpy.uint8, numpy.float32, numpy.int64):
    print(*digits.predict(numpy.load("images.npy").astype(kind)))
"""


def predicted(said):
    return pd.read_csv(io.StringIO(said.out), dtype={"class": str})


@pytest.fixture
def fruit(perceptron):
    FRUIT[:40].to_csv("train.csv", index=False)
    test = FRUIT[40:].reset_index(drop=True)
    test.loc[0, "colour"], test.loc[1, "weight"], test.loc[2, "colour"] = None, None, "purple"
    test.to_csv("test.csv", index=False)
    return perceptron(
        "dataset=file", "dataset.path=train.csv", "dataset.test_path=test.csv", "report.plots=false"
    ).id


@pytest.mark.system
def test_every_way_in_gives_the_predictions_that_were_scored(fruit, perceptron):
    said, test = perceptron("predict", "last", "test.csv"), pd.read_csv("test.csv")
    classes, scored = (
        predicted(said)["class"],
        client().get_run(fruit).data.metrics["test/accuracy"],
    )
    assert (classes == test["class"]).mean() == scored and f"Accuracy {scored:.4f}" in said.err
    assert pipeline.load_model(fruit).predict(test).tolist() == classes.tolist()
    assert perceptron("predict", artifacts(fruit) / "weights.npz", "test.csv").out == said.out

    xor = pipeline.run("dataset=xor", "features.degree=2", "report.plots=false")
    digits = pipeline.run("dataset=mnist", SAMPLE, "report.plots=false")
    images = np.load(SAMPLE_FILE)["x_test"].reshape(-1, 784)[::20]
    np.save("images.npy", images)
    lines = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_US, fruit, xor.id, digits.id], text=True
    )
    expected = [classes, [1, 0], *[digits.model.predict(images)] * 3]
    assert lines.splitlines() == [" ".join(map(str, line)) for line in expected]
    assert not list(Path("mlruns").rglob("*.pkl"))


def test_columns_are_matched_by_name_or_else_by_place(fruit, perceptron):
    expected, test = perceptron("predict", fruit, "test.csv").out, pd.read_csv("test.csv")
    for frame, header in (
        (test[["colour", "width", "weight"]].rename(columns=str.upper).assign(extra="x"), True),
        (test, False),
        (test.drop(columns="class"), False),
        (test[["weight", "width", "colour"]], False),
    ):
        frame.to_csv("new.csv", index=False, header=header, sep=";", decimal=",")
        assert perceptron("predict", fruit, "new.csv").out == expected
    Path("one.csv").write_text("98,,yellow\n", "utf-8")
    assert predicted(perceptron("predict", fruit, "one.csv"))["class"].tolist() == ["lemon"]
    test.drop(columns="width").to_csv("new.csv")
    assert "lacks the column width" in perceptron("predict", fruit, "new.csv", status=2).err


def test_a_spare_column_is_never_guessed(perceptron):
    numbers = pd.DataFrame(
        {"a": np.arange(30) / 7, "b": np.arange(30) % 5 / 3, "class": np.arange(30) % 3}
    )
    for index, new in ((True, numbers.to_csv(header=False, index=False)), (False, "7,0.5,0.25\n")):
        numbers.to_csv("train.csv", index=index)
        Path("new.csv").write_text(new, "utf-8")
        perceptron("dataset=file", "dataset.path=train.csv", *QUICK)
        assert "Add a header" in perceptron("predict", "last", "new.csv", status=2).err


def test_a_doubtful_dot_after_training_on_decimal_commas(perceptron):
    Path("train.tsv").write_text(
        "pay\tz\tclass\n" + "8.500\t0,5\trich\n1.200\t0,25\tpoor\n" * 5, "utf-8"
    )
    Path("new.tsv").write_text("pay\tz\n8.500\t1\n", "utf-8")
    perceptron("dataset=file", "dataset.path=train.tsv", *QUICK)
    assert "dataset.decimal" in perceptron("predict", "last", "new.tsv", status=2).err
    assert "rich" in perceptron("predict", "last", "new.tsv", "dataset.decimal=,").out


def test_the_mlflow_model_takes_the_file_as_pandas_reads_it(perceptron):
    import mlflow

    Path("a.csv").write_text(
        "windy,deck,garage,class\n" + "TRUE,1,None,a\nFALSE,2,Big,b\nTRUE,3,Big,b\n" * 5, "utf-8"
    )
    run = perceptron(
        "dataset=file", "dataset.path=a.csv", "dataset.categorical=deck", "report.plots=false"
    ).id
    [model] = Path("mlruns/models").glob("*/artifacts")
    expected, frame = predicted(perceptron("predict", run, "a.csv")), pd.read_csv("a.csv")
    assert (
        mlflow.pyfunc.load_model(str(model)).predict(frame).tolist() == expected["class"].tolist()
    )
    assert pipeline.load_model(run).scores(frame)[:, 0] == pytest.approx(expected["score"])


def test_the_score_is_w_dot_x(perceptron):
    run = perceptron("train.learning_rate=0.5", *QUICK).id
    Path("new.csv").write_text("size,age\n2,1\n-3,1\n", "utf-8")
    [w], found = (
        np.load(artifacts(run) / "weights.npz")["weights"],
        predicted(perceptron("predict", run, "new.csv")),
    )
    assert found["score"].tolist() == pytest.approx([w @ [1, 2, 1], w @ [1, -3, 1]])
    assert found["class"].tolist() == ["malignant", "benign"]


def test_users_text_stays_text(perceptron):
    names = ["=cmd()", "$\\bad{$", "[red]猫", "\x1b[2J"]
    pd.DataFrame({"$x_$": [0, 0, 9, 9] * 5, "_y": [0, 9] * 10, "class": names * 5}).to_csv(
        "odd.csv", index=False
    )
    said = perceptron("dataset=file", "dataset.path=odd.csv").out
    assert "[red]猫" in said and "\x1b" not in said
    assert predicted(perceptron("predict", "last", "odd.csv"))["class"][:3].tolist() == [
        "'=cmd()",
        *names[1:3],
    ]


@pytest.mark.parametrize(
    "form",
    [
        "a photo",
        *(
            pytest.param(form, marks=pytest.mark.system)
            for form in ("as it is", "a scan", "transparent", "framed", "ruled")
        ),
    ],
)
def test_pictures_are_read_about_as_well_as_the_images_they_show(form, perceptron):
    model = pipeline.run("dataset=mnist", SAMPLE, *QUICK).model
    with np.load(SAMPLE_FILE) as sample:
        images, truth = sample["x_test"].reshape(-1, 28, 28)[::10], sample["y_test"][::10]
    files = [f"{n}.jpg" if form == "a photo" else f"{n}.png" for n in range(len(images))]
    for image, file in zip(images, files, strict=True):
        picture = Image.fromarray(image)
        if form != "as it is":
            page = Image.new("L", (300, 200))
            page.paste(picture.resize((140, 140), Image.Resampling.BICUBIC), (20, 50))
            picture = ImageOps.invert(page)
        if form == "a photo":  # grey paper, lit from one side
            picture = Image.fromarray(
                ((40 + 0.7 * np.asarray(picture)) * np.linspace(1, 0.6, 300)).astype("B")
            )
        if form == "transparent":
            picture = Image.merge("LA", [Image.new("L", page.size), page])
        if form == "framed":  # as Matplotlib shows it
            picture = ImageOps.expand(Image.fromarray(image).resize((370, 370)), (135, 55), 255)
        if form == "ruled":
            lines = np.where(np.arange(200)[:, None] % 30 < 2, 150, 255)
            picture = ImageOps.expand(Image.fromarray(np.minimum(picture, lines).astype("B")), 2, 0)
        picture.save(file)
    found = predicted(perceptron("predict", "last", *files))
    assert found["file"].tolist() == files
    assert (found["class"].astype(int) == truth).mean() >= (
        model.predict(images) == truth
    ).mean() - 0.04


def test_what_has_no_model_or_no_digit_is_refused(perceptron):
    Image.new("L", (50, 50), 255).save("blank.png")
    sweep = perceptron("-m", "seed=0", *QUICK).id
    error = perceptron("predict", sweep, "blank.png", status=2).err
    assert "is a sweep" in error
    assert f"{sweep[:8]}:best" in error
    assert (
        "no finished run outside a sweep"
        in perceptron("predict", "last", "blank.png", status=2).err
    )
    perceptron(*QUICK)
    assert "only a model of digits" in perceptron("predict", "last", "blank.png", status=2).err
    perceptron("dataset=mnist_pair", SAMPLE, *QUICK)
    assert "is blank" in perceptron("predict", "last", "blank.png", status=2).err


def test_a_pattern_that_the_shell_left_is_expanded(perceptron, folder):
    perceptron("dataset=mnist_pair", SAMPLE, *QUICK)
    (folder / "my digits").mkdir()
    files = [Path("my digits", f"{n}.png") for n in range(2)]
    for file in files:
        picture = Image.new("L", (50, 50), 255)
        picture.paste(0, (23, 8, 28, 42))
        picture.save(file)
    found = perceptron("predict", "last", "my digits/*.png").out
    assert found == perceptron("predict", "last", *files).out and found.count(".png") == 2


def test_kept_columns_stand_before_each_class(fruit, perceptron):
    Path("new.csv").write_text(
        'code,weight,width,colour\n007,98,5.6,yellow\n"=a,b",98,5.6,\n', "utf-8"
    )
    said = perceptron("predict", fruit, "new.csv", "--keep", "code", "--keep", "4")
    found = pd.read_csv(io.StringIO(said.out), dtype=str, keep_default_na=False)
    assert list(found) == ["code", "4", "class", "score"]
    assert found[["code", "4"]].to_numpy().tolist() == [["007", "yellow"], ["'=a,b", ""]]
    refused = perceptron("predict", fruit, "new.csv", "--keep", "cod", status=2)
    assert "--keep is cod, but new.csv has no such column" in refused.err


def test_one_and_zero_are_true_and_false_and_python_warns_of_other_values(perceptron):
    rows = "".join(f"{n % 7},{n % 2 == 0},{'drop' if n % 2 else 'keep'}\n" for n in range(40))
    Path("a.csv").write_text("weight,glazed,label\n" + rows, "utf-8")
    Path("new.csv").write_text("weight,glazed\n3,1\n3,0\n", "utf-8")
    model = pipeline.run("dataset=file", "dataset.path=a.csv", *QUICK).model
    assert predicted(perceptron("predict", "last", "new.csv"))["class"].tolist() == ["keep", "drop"]
    assert model.predict(pd.read_csv("new.csv")).tolist() == ["keep", "drop"]
    with pytest.warns(UserWarning, match="glazed that training never saw.*maybe"):
        model.predict([[3, "maybe"]])


def test_a_model_whose_names_kept_their_quotes_predicts_on_its_own_file(perceptron):
    rows = "".join(f"{n % 7},'{'pq'[n % 2]}','{'ab'[n % 2]}'\n" for n in range(40))
    for header in ("", "'size','kind','class'\n"):
        Path("a.csv").write_text(header + rows, "utf-8")
        words = ("dataset.path=a.csv", "dataset.quote=double", "dataset.label=3")
        run = perceptron("dataset=file", *words, *QUICK).id
        said = perceptron("predict", artifacts(run) / "weights.npz", "a.csv")
        assert "Accuracy 1.0000 (40 of 40)" in said.err


def test_a_run_reads_its_own_file_as_it_did_in_training(perceptron):
    rows = "".join(f"1,{100 + 800 * (n % 2) + n};{'ab'[n % 2]}\n" for n in range(40))
    Path("a.csv").write_text("from;to\nsize;label\n" + rows, "utf-8")
    perceptron(
        "dataset=file", "dataset.path=a.csv", "dataset.decimal=,", "dataset.skip_rows=1", *QUICK
    )
    assert "(40 of 40)" in perceptron("predict", "last", "a.csv").err


def test_true_and_false_are_one_and_zero_and_a_kept_class_has_its_own_heading(perceptron):
    rows = "".join(f"{n % 7},{1 - n % 2},{'drop' if n % 2 else 'keep'}\n" for n in range(40))
    Path("a.csv").write_text("weight,glazed,class\n" + rows, "utf-8")
    Path("new.csv").write_text("weight,glazed,class\n3,True,drop\n3,FALSE,drop\n", "utf-8")
    perceptron("dataset=file", "dataset.path=a.csv", *QUICK)
    found = pd.read_csv(
        io.StringIO(perceptron("predict", "last", "new.csv", "--keep", "class").out)
    )
    assert list(found) == ["kept_class", "class", "score"]
    assert found["class"].tolist() == ["keep", "drop"]


def test_an_accuracy_on_the_training_file_is_said_to_be_no_test_score(perceptron):
    for name, rows in (("a.csv", range(40)), ("b.csv", range(40, 60))):
        lines = "".join(f"{n * 37 % 101 / 7},{n % 2},{'ab'[n % 2]}\n" for n in rows)
        Path(name).write_text("size,glazed,label\n" + lines, "utf-8")
    perceptron("dataset=file", "dataset.path=a.csv", "dataset.test_path=b.csv", *QUICK)
    assert "not a test score" in perceptron("predict", "last", "a.csv").err
    on_test_file = perceptron("predict", "last", "b.csv").err
    assert "Accuracy" in on_test_file
    assert "not a test score" not in on_test_file
