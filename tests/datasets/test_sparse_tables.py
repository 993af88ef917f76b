"""Wide rows from a sparse format stay sparse, and give what the same dense rows give."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io as matlab
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import pipeline
from pipeline import stages
from pipeline.config.file import Reading
from pipeline.experiments import predicting
from pipeline.model import Model
from pipeline.model.sparse import dense, is_sparse
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.exchange import rows
from tests.support import QUICK, artifacts, client, config, load, result

random = np.random.RandomState(0)
Y = random.randint(3, size=120)
X = np.round(random.normal(size=(120, 150)), 3) * (random.random_sample((120, 150)) < 0.05) + 0.0
X[np.arange(120), Y + 5] = 2.5  # these give the class away
X[:, 20], X[:, -1] = np.round(random.normal(7, size=120), 3), np.arange(120) % 11 == 0
X[:, -1] *= np.round(random.normal(size=120), 3)
X[100:108], Y[100:108] = X[:8], Y[:8]  # copies


def libsvm(x=X, y=Y, name="rows.svm", **options):
    dump_svmlight_file(sparse.csr_matrix(x), y, name, **{"zero_based": False} | options)
    return name


def arff(x=X, y=Y, name="rows.arff", more=(), cells=lambda i: ""):
    """The class comes first, as Weka's StringToWordVector has it."""
    head = ["class {0,1,2}", *(f"w{j} numeric" for j in range(x.shape[1])), *more]
    lines = [
        ", ".join(f"{j} {v:g}".replace("nan", "?") for j, v in enumerate([k, *row]) if v) + cells(i)
        for i, (row, k) in enumerate(zip(x, y, strict=True))
    ]
    attributes, data = (f"@attribute {each}\n" for each in head), (f"{{{n}}}\n" for n in lines)
    Path(name).write_text(f"@relation r\n{''.join(attributes)}@data\n{''.join(data)}", "utf-8")
    return name


def mat(x=X, y=Y, name="rows.mat"):
    matlab.savemat(name, {"fea": sparse.csc_array(x.T), "gnd": y})
    return name


def assert_same_rows(path, *words):
    found, expected = load(path, *words), load(path, *words, "dataset.sparse=false")
    assert is_sparse(found.train.x)
    assert not is_sparse(expected.train.x)
    assert found.rows_sha256 == expected.rows_sha256
    assert list(found.encoding.features) == expected.encoding.features
    assert found.split_note == expected.split_note
    assert found.test_note == expected.test_note
    for ours, theirs in ((found.train, expected.train), (found.test, expected.test)):
        assert np.array_equal(ours.rows, theirs.rows)
        assert np.array_equal(dense(ours.x), theirs.x)
    return found


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (libsvm, "dataset.drop=[3,22] dataset.pair=2v1"),
        (arff, "dataset.drop=[w2,22]"),
        (mat, "dataset.scale=none"),
    ],
)
def test_sparse_rows_are_split_and_scaled_as_dense_ones(form, words):
    assert_same_rows(form(), *words.split())


@pytest.mark.system
def test_the_scales_have_the_same_bits_over_several_blocks_and_with_gaps():
    x = np.hstack([X, np.zeros((120, 40_000)), np.ones((120, 1))])
    x[[3, 50, 77, 90, 91], [20, 20, 6, 30, 30]] = np.nan
    assert_same_rows(mat(x))


def test_copies_stay_on_one_side():
    data = load(libsvm())
    assert "copies of a row (8)" in data.split_note
    assert np.array_equal(
        np.isin(range(8), data.test.rows), np.isin(range(100, 108), data.test.rows)
    )


@pytest.mark.parametrize("form", [libsvm, arff, mat])
@pytest.mark.system
def test_a_test_file_loses_its_copies_of_training_rows(form):
    test = form(X[90:], Y[90:], f"test.{form.__name__}")
    data = assert_same_rows(form(X[:90], Y[:90]), f"dataset.test_path={test}")
    assert "Set aside 8 of the 30" in data.test_note


@pytest.mark.parametrize("width", [140, 10**9])
@pytest.mark.system
def test_a_libsvm_test_file_may_have_any_width(width):
    Path("test.svm").write_text(f"0 6:2.5 {width}:1\n1 7:2.5\n", "utf-8")
    data = load(libsvm(), "dataset.test_path=test.svm", "dataset.scale=none")
    assert data.test.x.shape == (2, 150)
    assert data.test.x.indices.tolist() == ([5, 139, 6] if width == 140 else [5, 6])


@pytest.mark.system
def test_a_counter_is_left_out_and_a_named_column_groups_the_rows():
    x = np.column_stack([np.arange(1, 121), np.arange(120) // 4, X])
    data = assert_same_rows(libsvm(x), "dataset.group=2")
    assert data.encoding.columns[0] == "feature 3"


@pytest.mark.parametrize("words", ["dataset.scale=standard", "dataset.categorical=150"])
@pytest.mark.system
def test_a_key_that_needs_dense_rows_gets_them_if_they_fit(words):
    assert not is_sparse(load(libsvm(), words).train.x)
    with Path("rows.svm").open("a", encoding="utf-8") as file:
        file.write("0 4000000:1\n")
    with pytest.raises(BadInput, match=f"{words.partition('=')[0]}.* needs dense rows"):
        load("rows.svm", words)


@pytest.mark.system
def test_narrow_rows_and_full_rows_are_dense():
    assert not is_sparse(load(libsvm(X[:, :100])).train.x)
    assert not is_sparse(load(libsvm(X + 1)).train.x)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 2000000000:1", "2,000,000,000 columns for .* stored values"),
        ("0 99999999999999:1", "index is past the limit"),
        ("0 9:inf", "row 121: feature 9 is infinite"),
        ("0 9:1e300\n0 9:1e300 10:1", "feature 9 are too large"),
    ],
)
def test_bad_rows_are_refused(line, message):
    with Path(libsvm()).open("a", encoding="utf-8") as file:
        file.write(line + "\n")
    with pytest.raises(BadInput, match=message):
        load("rows.svm", "dataset.test_fraction=0")


def test_a_large_arff_file_keeps_its_categories_sparse_and_leaves_out_its_ids(monkeypatch):
    monkeypatch.setattr("pipeline.datasets.sparse_tables.SMALL", 0)
    more = ["colour {red,green,blue}", "flag {0,1}", "id string"]
    path = arff(more=more, cells=lambda i: ", 151 blue, 152 1" * (i % 2) + f", 153 'doc {i}'")
    data = load(path, "dataset.scale=none", "dataset.test_fraction=0")
    assert data.encoding.features[-4:] == ["w149", "colour=green", "colour=blue", "flag"]
    assert dense(data.train.x[:2, -3:]).tolist() == [[0, 0, 0], [0, 1, 1]]


@pytest.mark.system
def test_memory_grows_with_the_stored_values(monkeypatch):
    """As dense rows, this file would be 1,000 million values."""
    columns = np.sort(random.choice(500_000, (2000, 10), replace=False), axis=1) + 1
    lines = (f"{i % 2} " + " ".join(f"{j}:1" for j in row) for i, row in enumerate(columns))
    Path("wide.svm").write_text("\n".join(lines), "utf-8")
    result("dataset=file", f"dataset.path={libsvm()}")  # this does the imports
    monkeypatch.setattr("pipeline.datasets.disk.MAX_BYTES", 2**22)  # it is reserved, but not used
    tracemalloc.start()
    try:
        result("dataset=file", "dataset.path=wide.svm", "dataset.folds=2").model.to_bytes()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.system
def test_the_model_takes_dense_rows_sparse_rows_and_frames():
    run, plain = (
        result("dataset=file", f"dataset.path={arff()}", f"dataset.sparse={keeps}").model
        for keeps in (True, False)
    )
    assert run.sha256 == plain.sha256
    frame = pd.DataFrame(X, columns=[f"w{j}" for j in range(150)]).iloc[:, ::-1]
    for model in (Model.from_bytes(run.to_bytes()), plain):
        for given in (X, sparse.coo_matrix(X), frame):
            assert np.array_equal(model.scores(given), plain.scores(X))


@pytest.mark.parametrize("form", [arff, mat])
@pytest.mark.system
def test_a_config_from_before_the_key_gives_the_digests_of_release_0_2_0(form):
    new = config("dataset=file", f"dataset.path={form()}", "report.plots=false")
    keys = new.dataset.model_dump(exclude={"sparse"})
    old = stages.run(new.model_copy(update={"dataset": type(new.dataset)(**keys)}), Memo())
    assert old.data.sha256.startswith("0bbf605bf3291a2d")
    assert old.model.sha256.startswith("cccebe09c00cc451")
    assert stages.run(new, Memo()).model.sha256 == old.model.sha256


def test_a_model_of_numbered_columns_predicts_a_sparse_arff_file():
    model = result("dataset=file", f"dataset.path={libsvm()}").model
    [found] = predicting.predict(model, [arff()], Reading())
    assert np.array_equal(found.classes, model.predict(X))


@pytest.mark.system
def test_folds_are_those_of_dense_rows():
    words = ("dataset=file", f"dataset.path={libsvm()}", "dataset.folds=3")
    found, expected = (result(*words, f"dataset.sparse={keeps}") for keeps in (True, False))
    assert found.evaluation.metrics == expected.evaluation.metrics


@pytest.mark.system
def test_passed_rows_stay_sparse_and_unchanged(perceptron):
    matrix = sparse.csr_array(X)
    matrix.data[0] = 0  # a stored zero
    before = matrix.copy()
    found, expected = (pipeline.run(*QUICK, data=(x, Y)) for x in (matrix, matrix.toarray()))
    assert is_sparse(found.result.data.train.x)
    assert found.model.sha256 == expected.model.sha256
    assert np.array_equal(matrix.data, before.data)


@pytest.mark.system
@pytest.mark.parametrize("form", [libsvm, arff])
def test_a_sweep_is_plotted_rerun_exported_verified_and_predicts(perceptron, form):
    import mlflow

    words = ("dataset=file", f"dataset.path={form()}", "dataset.folds=2", "report.replay=true")
    sweep = perceptron("-m", *words, "train=lesson,kernel,LinearSVC").id
    assert "identical" in perceptron("rerun", sweep).out
    perceptron("export", sweep, "sweep.zip", "--with-data")
    assert {row["verdict"] for row in rows(perceptron, "sweep.zip")} == {"identical"}

    single = perceptron(*words[:2], "train=LinearSVC").id
    assert {"data.png", "pca.png", "weights.png"} <= {p.name for p in artifacts(single).iterdir()}
    predicted = pd.read_csv(io.StringIO(perceptron("predict", single, form()).out))["class"]
    assert (predicted == Y).mean() > 0.95
    [output] = client().get_run(single).outputs.model_outputs
    served = mlflow.pyfunc.load_model(f"mlruns/models/{output.model_id}/artifacts")
    assert served.predict(sparse.csr_matrix(X)).tolist() == predicted.tolist()
    sparse.save_npz("new.npz", sparse.csr_array(X))
    assert perceptron("predict", single, "new.npz").out == perceptron("predict", single, form()).out
