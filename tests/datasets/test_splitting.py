"""One split stage for every source, which leaks nothing."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from pipeline.datasets import preprocessing, sources
from pipeline.datasets.data import blocks
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.datasets.support import dataset, drawn, file_config, folds, measured, split, table, write

SPLITS = {"seed": 7, "test_fraction": 0.4, "val_fraction": 0.2, "folds": 3, "train_size": 20}
SPLITS |= {"label_noise": 0.2, "scale": "none"}


@pytest.fixture
def uneven():
    write(measured(100), measured(100, 1), ["a"] * 60 + ["b"] * 30 + ["c"] * 10, header="u,v,class")


def test_rows_are_read_once_for_every_way_to_split_them(uneven):
    memo = Memo()
    rows = sources.read(file_config(), memo)
    assert all(sources.read(file_config(**{k: v}), memo) is rows for k, v in SPLITS.items())
    for change in ({"drop": "u"}, {"categorical": "u"}):
        assert split(file_config(**change)).rows_sha256 == rows.sha256
    write(measured(100, 2), measured(100, 1), drawn(["a", "b"], 100), header="u,v,class")
    assert sources.read(file_config(), memo).sha256 != rows.sha256
    assert split(dataset(seed=2)).rows_sha256 != split(dataset()).rows_sha256


def test_row_numbers_are_the_sources():
    write(measured(10, 1), ["b", "a"] * 5, name="test.csv")
    found = table(measured(), list("abc") * 20, pair="avb", test_path="test.csv", scale="none")
    assert found.train.x[:, 0].tolist() == measured()[found.train.rows].tolist()
    assert found.test.rows.tolist() == list(range(60, 70))


def test_folds_are_stratified_and_fitted_each_by_itself(uneven):
    config = file_config(folds=4, repeats=2)
    whole, found = split(config), folds(config)
    assert whole.val is None and len(found) == 8 and folds(file_config()) == []
    for repeat in (found[:4], found[4:]):
        assert sorted(np.concatenate([f.val.rows for f in repeat])) == whole.train.rows.tolist()
    assert found[0].val.rows.tolist() != found[4].val.rows.tolist()
    for fold, other in zip(
        found, folds(file_config(folds=4, repeats=2, categorical="u")), strict=True
    ):
        assert np.bincount(fold.val.y).tolist() == [12, 6, 2]
        assert fold.encoding.mean[0] == pytest.approx(measured(100)[fold.train.rows].mean())
        assert fold.val.rows.tolist() == other.val.rows.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"folds": 81}, "too few for dataset.folds=81"),
        ({"folds": 2, "train_size": 60}, "to 40 .all the training rows"),
        ({"train_size": 2}, "from 3 .one for each class"),
    ],
)
def test_bad_input_is_raised_by_the_split(change, message, uneven):
    with pytest.raises(BadInput, match=message):
        split(file_config(**change))


def test_smaller_training_sets_lie_within_larger_ones(uneven):
    sizes = [split(file_config(train_size=size, val_fraction=0.25)) for size in (3, 0.5, 50, "all")]
    assert [len(data.train) for data in sizes] == [3, 30, 50, 60]
    assert np.bincount(sizes[1].train.y).tolist() == [18, 9, 3]
    for small, large in itertools.pairwise(sizes):
        assert set(small.train.rows) < set(large.train.rows)
        assert small.val.rows.tolist() == large.val.rows.tolist()


@pytest.mark.parametrize("test_fraction", [0, 0.2])
def test_only_training_labels_are_made_wrong(test_fraction, uneven):
    true, noisy = (
        split(file_config(label_noise=share, val_fraction=0.25, test_fraction=test_fraction))
        for share in (0, 0.2)
    )
    assert (true.train.y != noisy.train.y).sum() == round(0.2 * len(true.train))
    assert (true.val.y == noisy.val.y).all() and (true.test.y == noisy.test.y).all()
    assert noisy.tested_on_training == (not test_fraction)


def test_the_corners_serve_as_every_part():
    found = split(dataset("dataset=xor", val_fraction=0.5))
    assert found.tested_on_training and found.validated_on_training and len(found.val) == 4


@pytest.mark.parametrize(("name", "make"), [("moons", make_moons), ("circles", make_circles)])
def test_shapes_are_scikit_learns(name, make):
    found = split(dataset(f"dataset={name}", noise=0.1))
    x, y = make(200, noise=0.1, random_state=1)
    assert (found.test.x == x[160:].astype("f4")).all() and (found.test.y == 1 - y[160:]).all()


def repeated(kind):
    """Each of 150 things has a random label and several rows, which a learner could memorise."""
    random = np.random.default_rng(3)
    thing = np.repeat(np.arange(150), random.integers(2, 9, 150))
    thing = thing if kind == "a number for each" else random.permutation(thing)
    x, y = random.normal(size=(150, 5)).round(2)[thing], random.choice(["a", "b"], 150)[thing]
    near = x + random.normal(size=x.shape).round(2) / 100
    names, count = np.char.add("S", thing.astype(str)), np.arange(len(y))
    return {
        "copies": ([*x.T, y], None),
        "copies with few values": (
            [*random.integers(2, size=(150, 10))[thing].T, y],
            "a,b,c,d,e,f,g,h,i,j,class",
        ),
        "copies with a counter": ([count, *x.T, y], None),
        "copies with an id each": ([count * 7, *x.T, y], "id,a,b,c,d,e,class"),
        "copies with slips in the label": ([*x.T, np.where(count % 9, y, "a")], None),
        "copies under two ids": ([thing + 500 * (count % 2), *x.T, y], "id,a,b,c,d,e,class"),
        "an id": ([thing, *near.T, y], "PatientID,a,b,c,d,e,class"),
        "a subject": ([thing, *near.T, y], "subject,a,b,c,d,e,class"),
        "a code": ([*near.T, names, y], "a,b,c,d,e,who,class"),
        "a number for each": ([thing, *near.T, y], None),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        *("copies", "copies with few values", "copies with a counter", "copies with an id each"),
        *("copies with slips in the label", "copies under two ids", "an id", "a subject"),
        *("a code", "a number for each"),
    ],
)
@pytest.mark.system
def test_random_labels_score_no_better_than_chance(kind):
    def score(train, held):
        return KNeighborsClassifier(1).fit(train.x, train.y).score(held.x, held.y)

    columns, header = repeated(kind)
    leaky = table(*columns, header=header, group="none")
    assert score(leaky.train, leaky.test) > 0.8
    splits = [split(file_config(seed=seed, val_fraction=0.25)) for seed in range(3)]
    assert np.mean([score(data.train, data.test) for data in splits]) < 0.62
    assert np.mean([score(data.train, data.val) for data in splits]) < 0.62
    assert np.mean([score(fold.train, fold.val) for fold in folds(file_config(folds=5))]) < 0.62
    assert all(abs(len(data.test) / len(columns[0]) - 0.2) < 0.02 for data in splits)


def test_natural_repeats_are_split_row_by_row():
    a, b = drawn([0, 1], 100), drawn([0, 1], 100, seed=1)
    assert table(a, b, a ^ b, header="a,b,class").train.groups is None


def test_a_giant_group_is_trained_on():
    x = np.where(np.arange(100) < 60, 0.5, measured(100))
    for seed in range(10):
        assert len(table(x, ["a", "b"] * 50, seed=seed).test) in range(18, 23)


def test_a_named_group_stays_whole_and_is_no_feature():
    found = table(
        drawn(list("pqrstuvw")), measured(), ["a", "b"] * 30, header="site,x,class", group="site"
    )
    sites = drawn(list("pqrstuvw"))
    assert not set(sites[found.train.rows]) & set(sites[found.test.rows])
    assert found.encoding.columns == ["x"]
    with pytest.raises(BadInput, match="2 groups, too few"):
        table(drawn([1, 2]), measured(), ["a", "b"] * 30, header="site,x,class", group="site")


def test_a_class_of_one_row_is_always_trained_on():
    found = table(measured(41), ["a", "b"] * 20 + ["c"], val_fraction=0.2)
    assert 40 in found.train.rows and "the class c (1 row)" in " ".join(found.notes)
    assert all(40 in fold.train.rows for fold in folds(file_config(folds=3)))


def test_rows_that_a_test_file_shares_are_counted():
    write([*measured()[:3], 9.5], ["a", "b"] * 2, name="test.csv")
    found = table(measured(), ["a", "b"] * 30, test_path="test.csv", test_overlap="keep")
    assert "has 3 of the 4 test rows" in found.test_note
    assert (found.leaked, found.tested_on_training) == (3, False)


@pytest.mark.parametrize(
    ("values", "tested", "is_no_test"),
    [
        (measured(), 60, True),
        (measured(), 20, True),
        ([0, 1, 2] * 20, 60, True),
        ([0, 1, 2] * 20, 20, False),
    ],
    ids=["a copy", "a part", "a copy, of few values", "natural repeats"],
)
@pytest.mark.parametrize("overlap", ["set_aside", "keep"])
def test_a_test_file_of_training_rows_is_no_test(values, tested, is_no_test, overlap):
    labels = ["a", "b"] * 30
    write(values[:tested], labels[:tested], name="test.csv")
    found = table(values, labels, test_path="test.csv", label="2", test_overlap=overlap)
    assert (found.leaked, found.tested_on_training) == (0, is_no_test)


@pytest.mark.parametrize("shape", [(7, 1), (300, 3), (5000, 500)])
def test_moments_are_scikit_learns_to_the_bit(shape):
    random = np.random.default_rng(0)
    x = random.normal(3, 100, shape)
    x[:, 1:2], x[random.random(shape) < 0.1] = 0.1, np.nan
    scaler = StandardScaler()
    for block in blocks(x):
        scaler.partial_fit(block)
    mean, spread = preprocessing.moments(x)
    assert (mean == scaler.mean_).all() and (spread == scaler.scale_).all()


def test_sparse_columns_keep_their_zeros():
    rare = [np.where(np.arange(60) % 10 == j, 4, 0) for j in range(5)]
    found = table(measured(), *rare, ["a", "b"] * 30, test_fraction=0)
    assert found.resolved_config.scale == "sparse" and set(found.train.x[:, 1:].ravel()) == {0, 1}
    assert found.train.x[:, 0].std() == pytest.approx(1)
