"""The label, the columns that are no features, and what counts as missing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from pipeline.config.file import Reading
from pipeline.datasets import new_rows
from pipeline.runtime.errors import BadInput
from tests.datasets.support import drawn, file_config, measured, split, table
from tests.support import SHARED, needs_shared, result

X, Z, AB, COUNT = measured(), measured(seed=1), ["a", "b"] * 30, np.arange(60)
TEXT, BITS, COUNTS = drawn(["p", "q", "r"]), drawn([0, 1]), drawn(range(6))


@pytest.mark.parametrize(
    "columns",
    [
        (X, COUNTS, AB),
        (COUNTS, X, drawn(range(9), seed=1), BITS),
        (X, TEXT, Z, BITS),
        (X, Z, COUNTS),
        (X, drawn(range(20, 80)), drawn([1, 2, 3], seed=2)),
    ],
)
def test_a_last_column_that_stands_out_is_the_label(columns):
    assert table(*columns).encoding.label_position == len(columns) - 1


@pytest.mark.parametrize(
    "columns",
    [
        (AB, X, TEXT),
        (AB, X, BITS),
        (BITS, X, TEXT),
        (drawn([1, 2, 3]), X, Z, BITS),
        (AB, COUNTS, drawn(range(5), seed=1)),
        (COUNTS, X, drawn(["y", "n", "?"])),
        (COUNTS, TEXT, X, AB),
    ],
)
def test_where_it_does_not_we_ask(columns):
    with pytest.raises(BadInput, match=f"column 1 or column {len(columns)}.*dataset.label=1"):
        table(*columns)


def test_a_few_numbers_at_the_end_do_not_outrank_a_yes_or_no():
    with pytest.raises(BadInput, match="died or rank"):
        table(X, BITS, Z, drawn([1, 2, 3, 4], seed=1), header="age,died,mass,rank")


def test_a_class_amid_the_features_may_be_one_of_them():
    with pytest.raises(BadInput, match=r"label=Class or .*label=satisfied"):
        table(X, TEXT, Z, AB, header="age,Class,miles,satisfied")
    assert table(X, TEXT, Z, AB, header="age,label,miles,member").encoding.label == "label"


def test_a_label_by_name_may_look_like_an_id():
    kinds = [f"kind number {n % 30}" for n in COUNT]
    assert len(table(X, Z, kinds, header="a,b,class").classes) == 30


def test_a_common_word_among_a_few_numbers_is_a_category():
    found = table(X, drawn(["2", "3", "4", "5more"]), AB, header="size,doors,label")
    assert found.encoding.categories == {"doors": ["2", "3", "4", "5more"]}
    with pytest.raises(BadInput, match="e is not a number"):
        table(X, [*COUNTS[1:], "e"], AB, header="size,doors,label")


@pytest.mark.parametrize("dates", [45000 + COUNT**2, 1_600_000_000 + 60 * COUNT])
def test_dates_as_numbers_are_left_out(dates):
    assert table(X, dates, AB, header="size,order date,label").encoding.columns == ["size"]


def test_thousands_of_texts_are_left_out_unless_asked_for():
    count = 30_000
    notes = [f"n{i // 2}x" for i in range(count)]
    found = table(notes, measured(count), drawn(["a", "b"], count), header="note,size,label")
    assert found.encoding.columns == ["size"]
    with pytest.raises(BadInput, match="drop=note"):
        split(file_config(categorical="note"))


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("who", lambda person, _: f"{person}-{person % 7}th of us"),
        ("patient_nbr", lambda person, _: 7 * person),
        ("pt", lambda person, _: person + 1),
        ("mrn", lambda person, _: 1_000_003 + 7919 * person),
        ("name", lambda person, take: f"voice_S{person}_{take}"),
    ],
)
def test_an_individual_is_known_however_it_is_written(name, spell):
    people = np.arange(120) // 4
    ids = [spell(person, row % 4) for row, person in enumerate(people)]
    found = table(ids, measured(120), drawn(["a", "b"], 30)[people], header=f"{name},size,label")
    assert found.encoding.columns == ["size"]
    assert not set(people[found.train.rows]) & set(people[found.test.rows])


def test_many_categories_that_leave_the_class_open_are_kept():
    towns = [f"{n % 30}-{n % 30}th town" for n in range(120)]
    found = table(towns, measured(120), drawn(["a", "b"], 120), header="town,size,label")
    assert found.encoding.columns == ["town", "size"]


def test_a_last_column_that_looks_like_an_id_may_be_the_label():
    with pytest.raises(BadInput, match="smoker or kind_id"):
        table(X, BITS, COUNTS, header="size,smoker,kind_id")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_scikit_learns_tables(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    frame.to_csv("table.csv")
    assert split(file_config()).encoding.columns == list(frame)[:-1]
    for order in (list(frame), ["target", *list(frame)[:-1]]):
        frame[order].to_csv("table.csv", header=False)
        try:
            found = split(file_config()).encoding
        except BadInput as error:
            assert "dataset.label" in str(error) and (name == "digits" or order[0] == "target")
        else:
            assert (found.label_position, len(found.columns)) == (
                1 + order.index("target"),
                len(order) - 1,
            )


@pytest.mark.parametrize(
    "column",
    [
        COUNT + 1,
        np.where(COUNT == 9, 8, COUNT),
        np.where(COUNT == 9, "", COUNT.astype(str)),
        np.random.default_rng(0).permutation(60),
        np.delete(np.arange(100, 170), np.s_[::7]),
        [f"Person {n}b" for n in COUNT],
        [f"2021-05-{n % 28 + 1:02} 10:{n:02}:00" for n in COUNT],
        [f"KX/{n}" if n % 4 == 0 else 1000 + n * n for n in COUNT],
        np.random.default_rng(0).integers(10**6, 10**7, 60),
    ],
)
def test_what_tells_rows_apart_is_left_out(column):
    found = table(column, X, Z, AB)
    assert found.encoding.columns == ["column 2", "column 3"]
    assert "Left out: column 1" in " ".join(found.notes)
    assert "column 1" in split(file_config(categorical="1")).encoding.categories


@pytest.mark.parametrize("column", [COUNT * 5, drawn(range(20, 80)), 1000 * drawn(range(100, 999))])
def test_whole_measurements_are_kept(column):
    assert len(table(column, X, AB).encoding.columns) == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([f"Anna Berg{n}" for n in COUNT], AB), "too few words to tell them from names"),
        (([*(1000 + COUNT[:59] ** 2), "12O4"], X, AB), "12O4 is not a number"),
        ((["-", *X[1:]], ["-", *AB[1:]]), "row 2, column 2"),
        (([*X[1:], 99.5], [*AB[1:], "Total"]), "row 61, column 2"),
        (([*(f"day {n}b" for n in COUNT[1:]), "Total"], X, [*BITS[1:], 31]), "row 61, column 3"),
        ((X, drawn(["low", "high", "low."])), "low. differs from another class"),
        ((X, drawn(["null", "effect"])), "is null in .* a value.*dataset.missing"),
        ((drawn(["EMEA", "APAC", "NA"]), AB), "is NA in .* a value.*dataset.missing"),
    ],
)
def test_the_real_cause_is_named(columns, message):
    names = [*"abc"[: len(columns) - 1], "label"]
    with pytest.raises(BadInput, match=message):
        table(*columns, header=",".join(names))


def test_na_is_decided_column_by_column():
    region, sex = drawn(["EU", "NA", "AS"]), drawn(["M", "F", "NA"], seed=1)
    size, label = np.where(COUNT % 7, X.astype(str), "NA"), np.where(COUNT % 30, AB, "NA")
    found = table(region, sex, size, label, header="region,sex,size,label")
    assert found.encoding.categories == {"region": ["AS", "EU", "NA"], "sex": ["F", "M"]}
    assert "Left out 2 rows with no label (NA)." in found.notes
    assert split(file_config(missing=[])).classes == ("a", "b", "NA")
    assert split(file_config(missing="na")).encoding.categories["region"] == ["AS", "EU"]


def test_every_way_to_predict_takes_gaps_as_training_did():
    size = np.where(COUNT % 7, X.astype(str), drawn(["-999", "-", "NA"]))
    table(
        drawn(["EU", "NA", "AS", "unknown"]),
        size,
        drawn(["NA", "EU"], seed=1),
        header="r,s,label",
        missing=[],
    )
    found = result(
        "dataset=file",
        "dataset.path=table.csv",
        "dataset.missing=[-999,unknown]",
        "dataset.test_fraction=0",
    )
    encoding, trained = found.model.encoding, found.data.train
    assert found.data.classes == ("NA", "EU") and abs(encoding.mean[1]) < 1
    read = new_rows.load(Path("table.csv"), found.model, Reading())
    assert (read.y == trained.y).all() and (encoding.encode(read.numbers) == trained.x).all()
    as_text = pd.read_csv("table.csv", keep_default_na=False)
    for rows in (as_text, as_text[["r", "s"]].to_numpy().tolist()):
        assert (encoding.encode(encoding.numbers(rows)) == trained.x).all()
    is_na = (as_text["r"] == "NA").to_numpy()  # which pandas reads as a gap
    assert (encoding.encode(encoding.numbers(pd.read_csv("table.csv"))) == trained.x)[is_na].all()


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (f"label_first{end}", "dataset.label")
            for end in (".csv", "_counts.csv", "_gaps.data", "_noheader.data")
        ),
        ("units_row.csv", "row 2"),
        ("../tables/mushrooms.csv", "type or habitat"),
        ("../tables/glass.data", (214, 9, 6)),
        ("case_classes.csv", "dataset.merge_case=false"),
        ("case_classes.arff", (120, 2, 4)),
        ("nominal_bands.csv", (120, 5, 2)),
        ("status_last.csv", (120, 6, 2)),
        ("last_attribute.arff", (120, 5, 2)),
        ("columns_first.mat", (40, 3, 2)),
        ("row_counter.data", (60, 2, 2)),
        ("na_category.csv", (60, 4, 2)),
        ("na_class.csv", (45, 2, 3)),
        ("rare_class.csv", (41, 2, 3)),
        ("doubled_tabs.txt", (40, 3, 2)),
        ("open_quote.tsv", (40, 4, 2)),
        ("stones_plain.arff", (42, 2, 3)),
        *(
            (name, (40, 2, 2))
            for name in (
                "row_names.data",
                "timestamps.csv",
                "mixed_codes.csv",
                "stones_comments.arff",
                "stones.json",
                "stones.jsonl",
                "stones.mat",
            )
        ),
    ],
)
def test_known_cases(name, expected):
    config = file_config(path=str(SHARED / "cases" / name))
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            split(config)
    else:
        found = split(config)
        rows = len(found.train) + len(found.test)
        assert (rows, found.train.x.shape[1], len(found.classes)) == expected


def test_only_a_column_left_out_on_a_guess_comes_with_advice():
    table(COUNT, X, Z, AB, header="id,x,z,label")
    dropped, guessed = (n for n in split(file_config(drop="z")).notes if n.startswith("Left out"))
    assert dropped == "Left out: z (dataset.drop)."
    assert guessed.startswith("Left out: id (an id). To learn from such a column")


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("who", "dataset.text=who"),
        ("who is", '"dataset.text=who is"'),
        ("w" * 90, "dataset.text=1"),
    ],
)
def test_a_suggested_setting_names_its_column_in_a_form_that_works(name, setting):
    with pytest.raises(BadInput, match=f"add {setting}$"):
        table([f"Anna Berg{n}" for n in COUNT], AB, header=f"{name},label")
    value = setting.strip('"').partition("=")[2]
    assert split(file_config(text=value)).encoding.text_columns == [name]


def test_an_id_that_the_user_named_as_the_group_gets_no_advice():
    table(COUNT // 2, X, Z, AB, header="id,x,z,label")
    assert "Left out: id (dataset.group)." in split(file_config(group="id")).notes


def test_a_last_column_that_is_mostly_empty_is_called_so():
    remarks = ["late"] * 3 + [""] * 57
    with pytest.raises(BadInput, match=r'no value in 57 of 60 rows.*"dataset.label=got in"'):
        table(TEXT, X, AB, remarks, header="course,x,got in,remark")
