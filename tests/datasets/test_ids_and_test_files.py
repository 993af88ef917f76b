"""Features are not taken for ids, ids are not missed, and a test file's score says what it is."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.runtime.errors import BadInput
from tests.datasets.simulations import independent, individuals, loaded, named, takes, time_series
from tests.datasets.support import file_config, split, table
from tests.support import ROOT


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_test_file(train, test, **changes):
    test.to_csv("test.csv", index=False)
    return loaded(train, test_path="test.csv", **changes)


def test_an_hour_that_gives_the_label_stays_a_feature(random):
    hour = random.integers(24, size=900)
    frame = independent(random, 900).assign(hour=hour, label=np.isin(hour, [6, 9, 13, 16, 21]))
    assert "hour" in loaded(frame).encoding.columns


@pytest.mark.parametrize("spell", [lambda n: 20000 + 41 * n, "K{:02}.1".format, "P{:03}".format])
def test_codes_whose_many_rows_share_only_the_label_are_a_question(spell, random):
    which = random.integers(36, size=900)
    frame = independent(random, 900).assign(label=random.integers(2, size=36)[which])
    with pytest.raises(BadInput, match="individuals or categories"):
        loaded(frame.assign(k=list(map(spell, which))))


def test_dates_whose_many_rows_share_the_label_are_a_group(random):
    day = random.integers(28, size=600)
    frame = independent(random, 600).assign(label=random.integers(2, size=28)[day])
    assert loaded(frame.assign(k=[f"5/{n + 1}/2022" for n in day])).resolved_config.group == "k"


def test_a_few_subjects_in_a_row_are_a_question(random):
    frame, owner = individuals(random, 400, (50, 50))
    with pytest.raises(BadInput, match="8 values of subject"):
        loaded(frame.assign(subject=owner + 1, label=owner // 4))


def test_the_note_names_the_way_back_only_for_a_guess(random):
    frame = independent(random, 100)
    assert "dataset.left_out" in " ".join(loaded(frame.assign(id=range(100))).notes)
    assert "dataset.left_out" not in " ".join(loaded(frame, drop="f0").notes)


def test_a_frequent_filler_hides_no_id(random):
    frame, owner = individuals(random, 500, (8, 8))
    frame["k"] = np.where(random.random(500) < 0.35, 0, 500 + 11 * owner)
    assert loaded(frame.sample(frac=1, random_state=0)).resolved_config.group == "k"


def test_many_classes_hide_no_id(random):
    frame, owner = individuals(random, 320, (10, 10))
    frame = frame.assign(k=500 + 11 * owner, label=owner % 17)
    assert loaded(frame.sample(frac=1, random_state=0)).resolved_config.group == "k"


def test_a_code_for_each_of_many_classes_is_no_id(random):
    label = random.integers(25, size=250)
    frame = independent(random, 250).assign(k=random.permutation(900)[label], label=label)
    assert "k" in loaded(frame).encoding.columns


def test_repeats_are_natural_though_a_column_follows_from_the_others(random):
    width, height = random.integers(1, 10, size=(2, 1500))
    frame = named(np.column_stack([width, height, width * height]), (width + height) % 2)
    assert loaded(frame).train.groups is None


def test_sorted_ages_are_a_feature_but_row_numbers_are_not(random):
    frame = independent(random, 60).assign(label=np.arange(60) + random.normal(size=60) > 30)
    assert "k" in loaded(frame.assign(k=range(20, 80))).encoding.columns
    assert "k" not in loaded(frame.assign(k=range(1, 61))).encoding.columns
    assert "k" not in loaded(frame.assign(k=range(1001, 1061))).encoding.columns


def test_amounts_in_a_first_column_are_a_feature_but_ids_by_class_are_not(random):
    amount, size = random.integers(10**5, 10**6, 300), random.normal(size=300).round(2)
    label = np.where(amount + 3e4 * random.normal(size=300) > 5e5, "a", "b")
    assert "column 1" in table(amount, size, label).encoding.columns
    assert "column 1" not in table(amount, size, np.where(amount > 5e5, "a", "b")).encoding.columns


def test_days_until_a_date_are_no_dates(random):
    frame = independent(random, 200).assign(days_to_end_date=random.integers(15000, size=200))
    assert "days_to_end_date" in loaded(frame).encoding.columns


def test_a_list_of_every_combination_is_not_cut_into_stretches():
    levels = ["low", "mid", "high", "top"]
    frame = pd.DataFrame(itertools.product(levels, repeat=5), columns=list("abcde"))
    assert loaded(frame.assign(label=(frame.d == "low") | (frame.e == "top"))).train.groups is None


def test_a_shuffled_series_points_to_its_dates(random):
    dates = random.permutation(500)
    days = pd.date_range("2020-01-01", periods=500)[dates]
    frame = time_series(random, 500).iloc[dates].assign(day=days)
    with pytest.raises(BadInput, match=r"dataset\.time=day"):
        loaded(frame)
    assert "latest rows" in loaded(frame, time="day").split_note
    assert loaded(frame, group_neighbours=0).train.groups is None
    assert loaded(independent(random, 500).assign(day=days)).train.groups is None


def test_a_few_rows_name_no_column_among_hundreds(random):
    label = np.arange(24) % 2
    x = np.column_stack([label, random.normal(size=(24, 500))])
    assert "alone gives" not in " ".join(loaded(named(x, label)).notes)


def test_a_declared_category_named_id_is_a_feature(random):
    rows = "".join(f"{random.normal():.3f},{'pqr'[n % 3]},{'xy'[n % 2]}\n" for n in range(90))
    head = "@relation r\n@attribute v real\n@attribute id {p,q,r}\n@attribute class {x,y}\n@data\n"
    Path("table.arff").write_text(head + rows, "utf-8")
    assert "id" in split(file_config(path="table.arff")).encoding.categories


def test_a_test_file_without_the_id_is_said_to_be_unchecked_or_refused(random):
    frame, owner = individuals(random, 300, (5, 5))
    train, test = frame.assign(patient_id=owner)[:200], frame[200:]
    found = with_test_file(train, test)
    assert "no patient_id, so they could not be checked" in found.test_note
    assert "within the training rows" in found.split_note
    assert split(found.resolved_config).test_note == found.test_note
    with pytest.raises(BadInput, match=r"patient_id.*test\.csv lack"):
        with_test_file(train, test, group="patient_id")
    assert len(with_test_file(train, test, group="patient_id", test_overlap="keep").test) == 100


@pytest.mark.parametrize("population", [takes, time_series])
def test_test_rows_from_amid_the_training_rows_are_said_to_flatter(population, random):
    frame, is_test = population(random, 800), np.arange(800) % 4 == 0
    assert "too high" in with_test_file(frame[~is_test], frame[is_test]).test_note
    assert with_test_file(frame[:600], frame[600:]).test_note == ""


@pytest.mark.parametrize("saved", [lambda x: x.round(1), lambda x: x + 1e-7])
def test_rounded_copies_in_a_test_file_are_set_aside(saved, random):
    frame = individuals(random, 400, (1, 1))[0]
    test = saved(frame[220:]).assign(label=frame.label)
    found = with_test_file(frame[:300], test)
    assert "Set aside 80 of the 180" in found.test_note
    assert split(found.resolved_config).sha256 == found.sha256
    assert "too high" in with_test_file(frame[:300], test[:90], group_copies=True).test_note
    assert with_test_file(frame[:300], test[80:]).test_note == ""


def test_shuffled_near_copies_stay_on_one_side(random):
    frame, owner = individuals(random, 450, (3, 3), spread=0.01)
    order = random.permutation(450)
    found = loaded(frame.iloc[order])
    assert "150 groups: near copies" in found.split_note
    assert not set(owner[order][found.train.rows]) & set(owner[order][found.test.rows])


@pytest.mark.parametrize("times", [range(120), pd.date_range("2021-01-20", periods=120)])
def test_a_test_file_from_the_past_is_said_to_be(times, random):
    frame = independent(random, 120).assign(t=times)
    assert "30 of the 30 test rows are earlier" in (
        with_test_file(frame[30:], frame[:30], time="t").test_note
    )
    assert with_test_file(frame[:90], frame[90:], time="t").test_note == ""
    assert (
        "have no t" in with_test_file(frame[:90], frame[90:].drop(columns="t"), time="t").test_note
    )


@pytest.mark.parametrize("word", ["about 6.0", "#DIV/0!"])
def test_a_stray_word_does_not_turn_a_measurement_into_an_id(word):
    fruit = pd.read_csv(ROOT / "examples/fruit.csv", dtype=str)
    fruit.loc[0, "width"] = word
    with pytest.raises(BadInput, match="is not a number"):
        loaded(fruit, label="class")
