"""Typed formats keep their types, no default destroys information, and nothing is lost unsaid."""

import datetime
import json
import uuid
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io as matlab

from pipeline.config.file import File, Reading
from pipeline.datasets import sources
from pipeline.datasets.readers import formats, typed
from pipeline.datasets.sources.file import from_table
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.progress import Notice
from tests.datasets.readers.test_tables import HEADER, ROWS, X, Y, text, xls, xlsx
from tests.datasets.support import drawn, file_config, measured, split, table, write

SIZE, AB = measured(), ["a", "b"] * 30


def rows_of(content, **keys):
    if content is not None:
        Path("table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sources.read(file_config(**keys), Memo())


def cells_of(content=None):
    if content:
        Path("table.csv").write_text(content, "utf-8")
    found, _ = formats.read(Path("table.csv"), Reading())
    return [[column.spelling(row) for column in found.columns] for row in range(len(found))]


def as_json(rows):
    return json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]])


@pytest.mark.parametrize("save", [xlsx, xls, as_json])
def test_a_stored_number_is_that_number_beside_text_with_decimal_commas(save):
    rows = [[1.125, "7,2", 2.375, "a"], [2, "8,4", "1,5", "b"], [4.375, "1,1", "?", "a"]]
    found = rows_of(save([["dose", "ph", "mixed", "label"], *rows])).part.x
    np.testing.assert_equal(found, [[1.125, 7.2, 2.375], [2, 8.4, 1.5], [4.375, 1.1, np.nan]])


def test_parquet_gives_each_type_its_meaning():
    columns = {
        "day": [datetime.date(2024, 3, 1)],
        "moment": [datetime.datetime(2024, 3, 1, 12, 30)],
        "price": [Decimal("1.125")],
        "key": pa.array([uuid.UUID(int=2**128 - 1).bytes], pa.binary(16)),
        "ok": [True],
        "text": pa.array(["a"], pa.string_view()),
    }
    parquet.write_table(pa.table(columns), "table.csv")
    [[day, moment, price, key, ok, word]] = cells_of()
    assert (day, moment[:19], price, ok) == ("2024-03-01", "2024-03-01 12:30:00", "1.125", "true")
    assert "xff" in key
    assert word == "a"


@pytest.mark.parametrize("through_parquet", [False, True])
def test_categoricals_and_digits_stored_as_text_are_categories(through_parquet):
    frame = pd.DataFrame(
        {
            "size": SIZE,
            "shelf": pd.Categorical(drawn([1, 2, 3])),
            "zone": drawn(["01", "1", "20"], seed=1),
            "region": pd.Categorical(drawn(["NA", "south", None], seed=2)),
            "label": AB,
        }
    )
    frame.to_parquet("table.csv")
    direct = from_table(typed.from_frame("frame", frame), file_config())
    assert (rows_of(None) if through_parquet else direct).encoding.categories == {
        "shelf": ["1", "2", "3"],
        "zone": ["01", "1", "20"],
        "region": ["NA", "south"],
    }


ARFF = "@relation r\n@attribute a numeric % cm\n@attribute b {%s}\n@attribute c {x,y}\n@data\n"


def arff(values, rows):
    return ARFF.replace("%s", values) + rows


@pytest.mark.parametrize(
    ("values", "row", "expected"),
    [
        ("p,q", "1,p,x % checked, twice", ["1", "p", "x"]),
        ("'5%',q", "1,'5%',x % it's so", ["1", "5%", "x"]),
        ("p,q", "1,p,x,", ["1", "p", "x"]),
        ("p,q", "1,p,x,{2}", ["1", "p", "x"]),
        ("p q", "1\tq x", ["1", "q", "x"]),
        ("light red, q", "1, light red, x", ["1", "light red", "x"]),
        ("'a, b',q", '?,"a, b",x', ["", "a, b", "x"]),
        ("'?',q", "1,'?',?", ["1", "?", ""]),
        (r"'\'(-inf-5]\'',q", "{2 y}", ["0", "'(-inf-5]'", "y"]),
        (r"p,'a\\b'", r"{0 3, 1 'a\\b'}, {5}", ["3", r"a\b", "x"]),
        ("p,q", "{}", ["0", "p", "x"]),
    ],
)
def test_arff_rows_are_read_by_wekas_rules(values, row, expected):
    assert cells_of(arff(values, row)) == [expected]


def test_arff_dates_become_iso_text():
    content = "@relation r\n@attribute day date 'dd/MM/yyyy'\n@data\n01/02/2024\n?\n"
    assert cells_of(content) == [["2024-02-01 00:00:00"], [""]]


@pytest.mark.parametrize("values", [["1", "2", "3"], ["'?'", "NA"], ["Q", "q"], ["1.1", "1.10"]])
def test_declared_values_are_the_categories_and_the_classes(values):
    rows = "".join(f"{a},{b},{c}\n" for a, b, c in zip(SIZE, drawn(values), "xy" * 30, strict=True))
    expected = [value.strip("'") for value in values]
    found = rows_of(arff(",".join(values), rows))
    assert found.encoding.categories == {"b": expected}
    assert [expected[int(k)] for k in found.part.x[:, 1]] == [v.strip("'") for v in drawn(values)]
    assert sorted(rows_of(None, label="b").classes) == expected
    assert split(split(file_config()).resolved_config).encoding.categories == {"b": expected}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (arff("p,q", "1,p,x,{2}\n2,q,y\n"), "weights of its rows are not used"),
        (arff("p,q", "1,p,x\n2,r,y\n").replace(" c ", " class "), "b has undeclared values: r"),
        ('{"more": [1], "rows": ' + as_json([HEADER, *ROWS]) + "}", "Not used: the file's more"),
        ("1 qid:1 1:2\n2 qid:1 1:3\n", "(qid) are not used"),
    ],
)
def test_what_is_not_used_is_named(content, note):
    assert note in " ".join(rows_of(content).notes)


@pytest.mark.parametrize(
    ("names", "sizes", "note"),
    [
        ("Xtrain ytrain Xtest ytest", (20, 10), ""),
        ("trainX trainY testX testY", (20, 10), ""),
        ("X y Xval yval", (30, 0), "validation rows are used as training rows"),
        ("X y Xother yother", (20, 0), "not used: Xother, yother"),
        ("X y Xtest weights", (20, 0), "perceptron predict"),
    ],
)
def test_every_matlab_array_is_used_or_named(names, sizes, note):
    arrays = (X[:20], Y[:20], X[20:], Y[20:])
    matlab.savemat("table.csv", dict(zip(names.split(), arrays, strict=True)), appendmat=False)
    found = rows_of(None)
    assert (len(found.part), len(found.test or ())) == sizes
    assert note in " ".join(found.notes)


def test_matlab_structs_keep_their_parts_apart_and_names_turn_no_array():
    parts = {"trainset": {"X": X[:20].T, "y": Y[:20]}, "testset": {"X": X[20:].T, "y": Y[20:]}}
    matlab.savemat("table.csv", parts | {"names": np.array(HEADER[:3], object)}, appendmat=False)
    found = rows_of(None)
    assert np.array_equal(np.concatenate([found.part.x, found.test.x]), X)


def test_a_workbook_may_hold_the_test_part():
    content = xlsx([HEADER, *ROWS[:20]], [["A title"], HEADER, *ROWS[20:]])
    found = rows_of(content, test_sheet="Sheet2")
    assert (len(found.part), len(found.test)) == (20, 10)
    first = split(file_config(test_sheet="3"))
    assert split(first.resolved_config).sha256 == first.sha256
    assert "Sheets that are not used: Sheet2." in rows_of(None, sheet="Sheet1").notes


def test_rows_that_are_wholly_in_quotes_are_unwrapped():
    wrapped = "".join(f'"{line}"\r\n' for line in text().splitlines())
    assert np.array_equal(rows_of(wrapped).part.x, X)


@pytest.mark.parametrize(("tick", "gap"), [("x", ""), ("1", ""), ("yes", "?"), ("1", "None")])
def test_the_gaps_of_a_tick_box_are_a_category(tick, gap):
    found = table(SIZE, [tick, gap] * 30, AB, header="size,cracked,label")
    ticked = found.train.x[:, found.encoding.features.index(f"cracked={tick}")]
    assert np.array_equal(ticked, found.train.rows % 2 == 0)
    raw = found.encoding.numbers(pd.read_csv("table.csv"))
    assert np.array_equal(found.encoding.encode(raw)[found.train.rows], found.train.x)


def test_the_gaps_among_two_values_are_still_filled():
    found = table(SIZE, ["p", "q", ""] * 20, AB, header="size,kind,label")
    assert found.encoding.categories == {"kind": ["p", "q"]}


def test_frequent_classes_are_merged_by_case_only_when_asked():
    with pytest.raises(BadInput, match=r"q and Q, r and R.*merge_case=false"):
        table(SIZE, list("qQrR") * 15)
    assert len(split(file_config(merge_case=False)).classes) == 4
    assert len(split(file_config(merge_case=True)).classes) == 2


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-", "+"], ("+", "-")),
        (["Rh+", "Rh−"], ("Rh+", "Rh−")),
        ([f"{1:.18e}", f"{-1:.18e}"], ("1", "-1")),
    ],
)
def test_classes_are_named_and_ordered_as_people_mean_them(labels, classes):
    assert table(SIZE, labels * 30, header="size,label").classes == classes


def test_a_few_bands_are_categories():
    found = table(SIZE, drawn(["<10", "<10", ">=50", "other"]), AB, header="size,band,label")
    assert found.encoding.categories == {"band": ["<10", ">=50", "other"]}


def test_infinities_may_be_declared_gaps():
    write(["inf", "-inf", *SIZE[2:]], AB, header="ratio,label")
    assert np.isnan(rows_of(None, missing=["inf", "-inf"]).part.x).sum() == 2


def test_a_config_from_before_the_keys_gives_what_it_gave():
    new_keys = {"declared_categories", "tick_boxes", "tidy_classes"}
    old = File.model_validate(file_config().model_dump(exclude=new_keys))
    write(SIZE, ["x", ""] * 30, ["-", "+"] * 30, header="size,cracked,label")
    assert (split(old).classes, split(old).encoding.categories) == (("-", "+"), {"cracked": ["x"]})
    Path("table.csv").write_text(arff("1,2", "1,1,x\n2,2,y\n").replace(" c ", " class "), "utf-8")
    assert sources.read(old, Memo()).encoding.categories == {}
    merged = table(SIZE, list("qQrR") * 15, merge_case=True)
    assert (
        split(merged.resolved_config.model_copy(update={"merge_case": None})).sha256
        == merged.sha256
    )


@pytest.mark.parametrize(
    ("content", "key", "value"),
    [
        (text(), "sheet", "2"),
        (text(), "test_sheet", "2"),
        (xlsx([HEADER, *ROWS]), "delimiter", ";"),
        (as_json([HEADER, *ROWS]), "quote", "single"),
        (arff("p,q", "1,p,x\n2,q,y\n"), "skip_rows", 1),
    ],
    ids=lambda _: "",
)
def test_a_key_with_no_effect_is_told_once(content, key, value):
    with pytest.warns(Notice, match=f"dataset.{key} has no effect"):
        rows_of(content, **{key: value})
    with warnings.catch_warnings(action="ignore"):
        settled = split(file_config(test_fraction=0, **{key: value})).resolved_config
    with warnings.catch_warnings(action="error", category=Notice):
        split(settled)


def test_a_key_that_serves_only_the_test_file_is_not_told():
    Path("test.xlsx").write_bytes(xlsx([HEADER, *ROWS[20:]]))
    with warnings.catch_warnings(action="error", category=Notice):
        found = rows_of(text([HEADER, *ROWS[:20]]), test_path="test.xlsx", sheet="2", delimiter=",")
    assert len(found.test) == 10


@pytest.mark.parametrize("empty_label", [False, True])
def test_a_test_file_with_no_labels_points_to_predict(empty_label):
    write(range(60), SIZE, AB, header="PotId,size,label")
    frame = pd.read_csv("table.csv").assign(label=None)
    (frame if empty_label else frame.drop(columns="label")).to_csv("test.csv", index=False)
    with pytest.raises(BadInput, match=r"perceptron predict last test\.csv --keep PotId"):
        rows_of(None, test_path="test.csv")


@pytest.mark.parametrize("save", ["to_parquet", "to_json"])
def test_stored_text_keeps_apart_what_would_be_one_number(save):
    frame = pd.DataFrame({"size": SIZE, "label": ["1.1", "1.10", "1.2"] * 20})
    getattr(frame, save)("table.csv", **{"orient": "records"} if save == "to_json" else {})
    assert np.bincount(rows_of(None).part.y).tolist() == [20, 20, 20]


@pytest.mark.parametrize("save", ["to_parquet", "to_json"])
def test_stored_text_in_two_unicode_forms_is_one_class(save):
    frame = pd.DataFrame({"size": SIZE, "label": ["caf\u00e9", "cafe\u0301", "tea"] * 20})
    getattr(frame, save)("table.csv", **{"orient": "records"} if save == "to_json" else {})
    assert sorted(np.bincount(rows_of(None).part.y)) == [20, 40]


def test_an_excel_error_is_a_gap():
    rows = zip(SIZE, ["#DIV/0!", 0.5, 2] * 20, AB, strict=True)
    found = rows_of(xlsx([["size", "ratio", "label"], *rows]))
    np.testing.assert_equal(found.part.x[:3, 1], [np.nan, 0.5, 2])
    assert "Excel's errors count as missing values: #DIV/0!." in found.notes


def test_a_word_in_a_numeric_attribute_is_an_error():
    with pytest.raises(BadInput, match=r"row 7, column 1 \(a\): x is not a number"):
        rows_of(arff("p,q", "1,p,x\nx,q,y\n3,q,y\n" * 20))


@pytest.mark.parametrize(("beside", "expected"), [(2.5, 1.25), (980.5, 1250)])
def test_doubtful_text_has_the_size_of_the_stored_numbers_beside_it(beside, expected):
    rows = [["dose", "ph", "label"], ["1.250", "7,2", "a"], [beside, "8,4", "b"], [1, "1,1", "a"]]
    assert rows_of(xlsx(rows)).part.x[:, 0].tolist() == [expected, beside, 1]


@pytest.mark.parametrize("key", [7, 2**60 + 1])
def test_whole_numbers_beside_a_gap_keep_their_digits(key):
    expected = [[str(key), "a"], ["", "b"]]
    parquet.write_table(pa.table({"key": [key, None], "label": ["a", "b"]}), "table.csv")
    assert cells_of() == expected
    assert cells_of(as_json([["key", "label"], [key, "a"], [None, "b"]])) == expected


def test_a_sheet_of_one_column_and_formulas_with_no_value_are_named():
    rows = [
        ["size", "twice", "spare", "label"],
        *([x, "=A2*2", None, "ab"[x > 0]] for x in SIZE.tolist()),
    ]
    notes = " ".join(rows_of(xlsx(rows, [["a"], ["b"]])).notes)
    assert "Sheets that are not used: Sheet2." in notes
    assert "The formulas of twice have no saved values" in notes
