"""Dependent rows stay on one side of every split, and independent ones go row by row."""

import numpy as np
import pandas as pd
import pytest

from pipeline.config.file import File
from pipeline.datasets.roles import identifiers, measurements
from pipeline.runtime.errors import BadInput
from tests.datasets import simulations
from tests.datasets.simulations import DEPENDENT, INDEPENDENT, individuals, is_covered, loaded
from tests.datasets.support import dataset, drawn, file_config, folds, measured, split, table
from tests.support import SHARED, needs_shared


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.system
def test_the_interval_usually_holds_the_score_on_a_fresh_sample():
    hits = [is_covered(kind, seed) for kind in INDEPENDENT + DEPENDENT for seed in range(3)]
    assert np.mean(hits) >= 0.87


@pytest.mark.system
@pytest.mark.parametrize("population", INDEPENDENT + DEPENDENT)
def test_the_interval_holds_it_for_every_kind_of_table(population):
    assert np.mean([is_covered(population, seed, 1000) for seed in range(200)]) >= 0.88


@pytest.mark.parametrize("population", DEPENDENT)
def test_row_by_row_the_interval_misses_it(population):
    assert not is_covered(population, 0, group="none")


@pytest.mark.parametrize("population", INDEPENDENT)
def test_independent_rows_go_one_by_one_and_keep_every_feature(population, random):
    frame = population(random, 600)
    found = loaded(frame)
    assert "each row goes by itself" in found.split_note
    assert found.encoding.columns == list(frame)[:-1]


def test_repeats_among_one_hot_columns_are_natural(random):
    frame = pd.get_dummies(
        simulations.natural_repeats(random, 600), columns=["f0", "f1"], dtype=int
    )
    assert loaded(frame).train.groups is None


def test_an_age_beside_an_id_stays_a_feature(random):
    frame, owner = individuals(random, 600)
    frame = frame.assign(age=random.integers(20, 90, 600)[owner], k=random.permutation(600)[owner])
    found = loaded(frame)
    assert found.resolved_config.group == "k"
    assert "age" in found.encoding.columns


def test_an_id_whose_rows_have_every_label_is_known_by_their_resemblance(random):
    frame = simulations.numbered_ids(random, 600).assign(label=random.integers(2, size=600))
    assert loaded(frame).resolved_config.left_out == ("k",)


@pytest.mark.parametrize(("name", "count"), [("ShopID", 5), ("town", 24)])
def test_individuals_or_categories_is_a_question_that_either_key_settles(name, count, random):
    which = random.integers(count, size=600)
    frame = simulations.independent(random, 600).assign(label=which % 2)
    frame[name] = [chr(97 + n) * 3 for n in which]
    with pytest.raises(BadInput, match=f"dataset.group={name}.*dataset.categorical={name}"):
        loaded(frame)
    assert name in loaded(frame, categorical=name).encoding.categories
    assert name not in loaded(frame, group=name).encoding.columns


def test_texts_that_are_equal_by_chance_make_no_groups():
    names = [drawn([f"n{n}x" for n in range(450)], 600, seed) for seed in range(3)]
    found = table(*names, measured(600), drawn(["a", "b"], 600, 9), header="a,b,c,size,label")
    assert found.resolved_config.group == ()


def test_a_column_that_gives_the_label_is_named(random):
    frame = simulations.independent(random, 200)
    assert "alone" not in " ".join(loaded(frame).notes)
    assert "code alone gives the label" in " ".join(loaded(frame.assign(code=frame.label)).notes)


@pytest.mark.parametrize("population", DEPENDENT)
def test_a_rerun_measures_nothing(population, random, monkeypatch):
    first = loaded(population(random, 400))
    for name in ("repeats_are_copies", "neighbours_are_alike", "reach"):
        monkeypatch.setattr(measurements, name, None)
    for name in ("find", "related_among", "why_unused"):
        monkeypatch.setattr(identifiers, name, None)
    assert (
        split(File.model_validate(first.resolved_config.model_dump(mode="json"))).sha256
        == first.sha256
    )


def test_a_config_older_than_the_keys_groups_no_neighbours(random):
    stored = loaded(simulations.takes(random, 300)).resolved_config.model_dump()
    for key in ("group_neighbours", "test_overlap", "time"):
        del stored[key]
    assert split(File.model_validate(stored)).train.groups is None


def test_no_seed_changes_the_sentence_on_the_split(random):
    frame = simulations.takes(random, 300)
    assert loaded(frame, seed=1).split_note == loaded(frame, seed=2).split_note
    assert "generated" in split(dataset()).split_note


def test_the_sentence_claims_no_measurement_that_was_turned_off(random):
    found = loaded(simulations.takes(random, 300), group_neighbours=0)
    assert "given dataset.group_neighbours=0" in found.split_note
    found = loaded(simulations.independent(random, 300))
    assert split(found.resolved_config).split_note == found.split_note


def with_test_file(train, test, **changes):
    test.to_csv("test.csv", index=False)
    return loaded(train, test_path="test.csv", **changes)


@pytest.mark.parametrize("spell", [lambda n: f"P{n:03}", lambda n: n * 7919 % 10007])
@pytest.mark.parametrize("sizes", [(2, 2), (4, 4)])
@pytest.mark.system
def test_test_rows_of_individuals_in_training_are_set_aside(spell, sizes, random):
    frame, owner = individuals(random, 400, sizes)
    frame.insert(1, "k", list(map(spell, owner)))
    is_new, is_again = owner >= 0.8 * owner.max(), np.arange(400) % sizes[0] == 0
    train, test = frame[~is_new & ~is_again], frame[is_new | is_again]
    found = with_test_file(train, test)
    assert len(found.test) == is_new.sum()
    assert f"Set aside {len(test) - is_new.sum()} of the {len(test)} test rows" in found.test_note
    assert split(found.resolved_config).sha256 == found.sha256
    assert len(with_test_file(train, test, group="none").test) == len(test)
    assert with_test_file(train, frame[~is_new & is_again]).tested_on_training


def test_files_that_each_count_their_rows_share_nothing(random):
    train, test = (simulations.independent(random, n).assign(id=range(n)) for n in (200, 100))
    assert len(with_test_file(train, test).test) == 100


def test_copies_in_a_test_file_are_set_aside_but_natural_repeats_are_not(random):
    frame = simulations.independent(random, 300)
    assert len(with_test_file(frame[:250], frame[200:]).test) == 50
    assert len(with_test_file(frame[:250], frame[200:], group_copies=False).test) == 100
    frame = simulations.natural_repeats(random, 600)
    assert len(with_test_file(frame[:500], frame[500:]).test) == 100


def dated(random, spelling):
    days = random.permutation(np.arange(200) // 4)
    dates = pd.Timestamp("2020-12-10") + pd.to_timedelta(days, "D")
    when = dates.strftime(spelling) if spelling else days
    return simulations.independent(random, 200).assign(when=when), days


@pytest.mark.parametrize(
    "spelling",
    [
        None,
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d.%m.%Y",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y",
        "%B %d, %Y",
    ],
)
def test_the_test_part_is_the_latest_rows(spelling, random):
    frame, days = dated(random, spelling)
    found = loaded(frame, time="when", val_fraction=0.25)
    assert set(days[found.test.rows]) == set(range(40, 50))
    assert set(days[found.val.rows]) == set(range(30, 40))
    assert "when" not in found.encoding.columns


def test_folds_are_stretches_of_time(random):
    frame, days = dated(random, None)
    loaded(frame, time="when")
    found = [
        set(days[fold.val.rows]) for fold in folds(file_config(label="label", time="when", folds=4))
    ]
    assert found == [set(range(start, start + 10)) for start in range(0, 40, 10)]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2021", "02/01/2021"], "dates such as 0./0./2021 do not tell the day"),
        (["2021-01-02", "soon"], "row 3.*can't read soon"),
        (["2021-01-02", ""], "row 3.*has no time"),
        (["2021-01-02", "2021-01-02"], "1 different time, too few"),
    ],
)
def test_times_that_give_no_order_are_refused(dates, message, random):
    with pytest.raises(BadInput, match=message):
        loaded(simulations.independent(random, 40).assign(when=dates * 20), time="when")


def test_later_rows_of_an_individual_in_training_are_set_aside(random):
    frame, owner = individuals(random, 210, (4, 4))
    found = loaded(frame.assign(id=owner, when=range(210)), time="when", test_fraction=0.21)
    assert found.test.rows.tolist() == list(range(168, 210))
    assert "Set aside 2 of the 44" in found.test_note


@needs_shared
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("natural_repeats", "equal by chance"),
        ("unnamed_id", "the same mrn"),
        ("file_name_leak", "the same FileName"),
        ("repeated_dates", "the same Date"),
        ("takes_in_a_row", "neighbouring rows"),
        ("random_walk", "neighbouring rows"),
        ("copies", "copies of a row"),
        ("visits", "the same patient_id"),
    ],
)
def test_known_cases(name, said):
    assert said in split(file_config(path=str(SHARED / "cases" / f"{name}.csv"))).split_note
