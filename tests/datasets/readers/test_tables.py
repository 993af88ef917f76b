"""One table, saved in many ways, gives one dataset. What is ambiguous or broken gives a message."""

import bz2
import csv
import gzip
import io
import lzma
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from scipy import io as matlab
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from pipeline.config.file import Reading
from pipeline.datasets import data, disk
from pipeline.datasets.readers import delimited, grid
from pipeline.runtime.errors import BadInput
from tests.support import SHARED, load, needs_shared

random = np.random.default_rng(1)
HEADER = ["größe", "mass", "age", "class"]
ROWS = [
    [
        round(random.normal(), 2),
        round(random.normal(2000, 900), 1),
        int(random.integers(90)),
        1 + i % 2,
    ]
    for i in range(30)
]
X, Y = np.array(ROWS)[:, :3], np.array(ROWS)[:, 3].astype(int)
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def text(rows=(HEADER, *ROWS), delimiter=",", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, **{"lineterminator": "\n"} | options).writerows(rows)
    return file.getvalue()


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def xlsx(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def xls(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    return saved(book.save)


def read(content, *words, name="table"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(name, *words)


def with_cell(row, column, cell):
    rows = [list(row) for row in ROWS]
    rows[row][column] = cell
    return text([HEADER, *rows])


ARFF = """% Made up
@RELATION 'some things'
@attribute größe real
@attribute 'body mass'\tNUMERIC
@attribute age integer
@attribute class {1, 2}

@data
"""
SAME = {
    "no header": text(ROWS),
    "semicolons and decimal commas": text(delimiter=";").replace(".", ","),
    "the same with no header": text(ROWS, ";").replace(".", ","),
    "quoted decimal commas": text(quoting=csv.QUOTE_ALL).replace(".", ","),
    "thousands": text([HEADER, *([a, f"{b:,}", c, d] for a, b, c, d in ROWS)]),
    "tabs": text(delimiter="\t"),
    "runs of spaces": "\n".join("".join(f"{cell:>12}" for cell in row) for row in (HEADER, *ROWS)),
    "spaces and decimal commas": text(ROWS, " ").replace(".", ","),
    "spaces around cells": text().replace(",", " , "),
    "a BOM": text().encode("utf-8-sig"),
    "UTF-16": text(delimiter="\t").encode("utf-16"),
    "Windows": text(lineterminator="\r\n").encode("cp1252"),
    "Chinese": text([["花萼长度", "花瓣宽度", "年龄", "类别"], *ROWS]).encode("gbk"),
    "old Mac line ends": text(lineterminator="\r"),
    "a title": "Measurements, spring 2024\n\n" + text(),
    "a title and no header": "Measurements\n" + text(ROWS),
    "a padded title": "Survey,,,\nExported:,today,,\n,,,\n" + text(),
    "Excel's sep line": "sep=;\n" + text(delimiter=";"),
    "empty rows": text().replace("\n", "\n\n,,,\n"),
    "empty columns": text(["", *row[:2], "", *row[2:], ""] for row in (HEADER, *ROWS)),
    "empty columns and no header": text(["", *row, ""] for row in ROWS),
    "pandas' index": FRAME.to_csv(),
    "pandas' numbered header": pd.DataFrame(ROWS).to_csv(index=False),
    "R's row names": text([HEADER, *([i + 1, *row] for i, row in enumerate(ROWS))], " "),
    "an id": FRAME.rename_axis("PatientId").to_csv(),
    "the label first": FRAME[["class", *HEADER[:3]]].to_csv(index=False).replace("class", "CLASS"),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "tabs that align": text(delimiter="\t").replace("1\t", "1\t\t"),
    "single quotes": text(quoting=csv.QUOTE_ALL, quotechar="'"),
    "quotes after spaces": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "a timestamp first": text([f"2020-03-01 00:{i:02}:00", *row] for i, row in enumerate(ROWS)),
    "JSON": FRAME.to_json(orient="records", indent=1),
    "JSON under a key": FRAME.to_json(orient="table", index=False),
    "JSON Lines": FRAME.to_json(orient="records", lines=True, force_ascii=False),
    "ARFF": ARFF + text(ROWS),
    "ARFF as typed": (ARFF + text(ROWS).replace(",", ", ") + "%\n\n").replace("\n", "\r\n "),
    "ARFF with names": ARFF.replace("@attribute", "@attribute who string\n@attribute", 1)
    + "".join(f"'O\\'Neil, no. {i}',{text([row])}" for i, row in enumerate(ROWS)),
    "ARFF with sparse rows": ARFF
    + "".join(f"{{0 {a}, 1 {b},2 {c}{', 3 2' if d == 2 else ''}}}\n" for a, b, c, d in ROWS),
    "ARFF from KEEL": ARFF.replace("@data", "@inputs age\n@outputs class\n@data") + text(ROWS),
    "ARFF with awkward names": ARFF.replace("'body mass'", '"my mass"').replace("age", "date")
    + text(ROWS),
    "both kinds of quote": text([HEADER], quoting=csv.QUOTE_ALL)
    + text(ROWS, quoting=csv.QUOTE_ALL, quotechar="'"),
    "DOS's end mark": text() + "\x1a",
    "MATLAB with one-hot columns": saved(
        lambda file: matlab.savemat(file, {"inputs": X.T, "targets": np.eye(3)[Y].T})
    ),
    "MATLAB": saved(lambda file: matlab.savemat(file, {"X": X, "y": Y})),
    "MATLAB by columns": saved(
        lambda file: matlab.savemat(file, {"set": {"data": sparse.csc_array(X.T), "labels": Y}})
    ),
    "xlsx": xlsx([["Notes"]], [["A title"], [], *([None, *row] for row in (HEADER, *ROWS))]),
    "xls": xls([HEADER, *ROWS]),
    "Parquet": saved(FRAME.set_axis(random.permutation(30)).to_parquet),
    "LIBSVM": saved(lambda file: dump_svmlight_file(X, Y, file, zero_based=False)),
    "LIBSVM from 0": saved(lambda file: dump_svmlight_file(X, Y, file, comment="made up")),
    "npz": saved(lambda file: np.savez(file, X=np.asfortranarray(X), y=Y)),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_data(form):
    assert read(SAME[form]).sha256 == read(text(), name="clean.csv").sha256


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (text([HEADER]), "no rows"),
        (text([HEADER, *(row for row in ROWS if row[3] == 1)]), "only one class"),
        (text([HEADER, *ROWS[:5], ROWS[5][:3], *ROWS[6:]]), "row 7 has 3 cells"),
        (text([ROWS[0][:3], *ROWS[1:]]), "row 1 has 3 cells"),
        (text([HEADER, *ROWS, [*ROWS[0], 5]]), "row 32 has 5 cells"),
        (with_cell(8, 1, "heavy"), r"row 10, column 2 \(mass\): heavy is not a number"),
        (with_cell(8, 1, "-inf"), r"row 10, column 2 \(mass\) is infinite"),
        (with_cell(8, 1, "1e999"), "is infinite"),
        (text([HEADER, *([a, 1e300 * b, c, d] for a, b, c, d in ROWS)]), "too large"),
        (text([HEADER, *([a, b, f"{c}%", d] for a, b, c, d in ROWS)]), "% is not a number"),
        (with_cell(8, 3, "x").replace("x", '"1'), "row 10 has a quote that is never closed"),
        (text([[1.5, "heavy", 3, 1], *ROWS]), "dataset.header=true"),
        (
            text([["a", "class"], *([f"1,{100 + i}", i % 2] for i in range(20))], ";"),
            "dataset.decimal",
        ),
        (
            text([["a", "class"], *([f"1.{100 + i}", i % 2] for i in range(20))], ";"),
            "dataset.decimal",
        ),
        (text(row[::-1] for row in ROWS), r"Is the label column 1 \(2 classes\)"),
        (FRAME.assign(target=Y).to_csv(), "Each is named like a label"),
        (FRAME.assign(**{"class": None, "year": Y}).to_csv(), "class does not look like classes"),
        (text([HEADER, *([*row[:3], "aA"[row[3] - 1]] for row in ROWS)]), "merge_case=false"),
        (xlsx([HEADER, *ROWS], [HEADER, *ROWS]), "dataset.sheet"),
        (text([HEADER, *([a, b, f"{c}kg", d] for a, b, c, d in ROWS)]), "kg is not a number"),
        (FRAME.to_json(), "several values under größe"),
        (SAME["JSON"][:-40], "is not valid JSON"),
        (ARFF + "1,2,3,4,1\n", "row 9 has 5 cells, but the file declares 4 attributes"),
        (ARFF + text(ROWS) + "1,2,1\n", "row 39 has 3 cells"),
        (ARFF.replace("real", "rael") + text(ROWS), "not valid ARFF"),
        ("// mine\n" + SAME["JSON Lines"], "line 1 is not valid JSON"),
        (ARFF + "{0 1, 4 2}\n", "row 9 is not a sparse row of its 4"),
        (ARFF + "{0 1, 3}\n", "row 9 is not a sparse row"),
        ("<html><table>", "it is XML or a web page"),
        (
            text([[1, 2, 3, 4, "a"], *([c, c, c, c, "ab"[d - 1]] for *_, c, d in ROWS)]),
            "dataset.header",
        ),
        *(
            (SAME[form][:-40], "cut.off")
            for form in ("gzip", "bzip2", "xz", "MATLAB", "xlsx", "Parquet", "npz")
        ),
        ("1 1:1 2000000000:1\n2 1:2\n", "limit"),
        ("1 1:1 99999999999:1\n2 1:2\n", "limit"),
    ],
    ids=lambda _: "",
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


def test_the_keys_settle_what_is_ambiguous():
    doubtful = text([["a", "class"], *([f"1,{100 + 7 * i}", i % 2] for i in range(20))], ";")
    for mark, lowest in ((",", 1.1), (".", 1100)):
        found = read(
            doubtful, f"dataset.decimal={mark}", "dataset.scale=none", "dataset.test_fraction=0"
        )
        assert found.train.x.min() == lowest
    assert len(read(xlsx([HEADER, *ROWS], [HEADER, *ROWS[:10]]), "dataset.sheet=3").train) == 8
    japanese = text([["長さ", "重さ", "歳", "種"], *ROWS]).encode("shift_jis")
    assert read(japanese, "dataset.encoding=shift_jis").encoding.label == "種"
    assert read(text([[9, 8, 7, 6], *ROWS]), "dataset.header=true").encoding.columns == [
        "9",
        "8",
        "7",
    ]
    assert len(read("a,b,c,d\n" + text(), "dataset.skip_rows=1").train) == 24
    assert (
        "many"
        in read(
            with_cell(8, 2, "many"), "dataset.categorical=age", "dataset.test_fraction=0"
        ).encoding.categories["age"]
    )


def test_limits_count_what_the_data_becomes(monkeypatch):
    monkeypatch.setattr(disk, "MAX_BYTES", 2**20)
    for packed in (
        gzip.compress(b"0," * 2**20),
        saved(lambda f: np.savez_compressed(f, x=np.zeros(2**18))),
    ):
        with pytest.raises(BadInput, match="more than the limit of 1 MiB"):
            read(packed)
    monkeypatch.setattr(data, "MAX_VALUES", 100)
    for form in ("tabs", "runs of spaces", "xlsx", "Parquet", "npz"):
        with pytest.raises(BadInput, match="limit of 100 values"):
            read(SAME[form], "dataset.drop=1", "features.degree=2")


def test_classes_keep_their_names_and_merge_by_case():
    names = ["Yes", "no", "Yes", "no", " YES", "no"] * 5
    found = read(text([HEADER, *([*row[:3], name] for row, name in zip(ROWS, names, strict=True))]))
    assert found.classes == ("Yes", "no") and "YES → Yes" in " ".join(found.notes)
    assert load("table", "dataset.pair=[NO,yes]").classes == ("no", "Yes")
    assert load("table", "dataset.merge_case=false").classes == ("no", "YES", "Yes")


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (("是", "否"), "gbk"),
        (("良性", "恶性"), "gbk"),
        (("été", "bénin"), "cp1252"),
        (("não", "sim"), "cp1252"),
        (("µg", "°C"), "cp1252"),
        (("北京", "苹果"), "gbk"),
        (("猫", "狗"), "utf-16"),
        (("é", "猫"), "utf-8"),
    ],
)
def test_labels_alone_tell_the_encoding(names, encoding):
    content = text([*row[:3], names[row[3] - 1]] for row in ROWS).encode(encoding)
    assert set(read(content).classes) == set(names)


def test_a_guessed_encoding_shows_what_it_gives():
    notes = " ".join(read(text().encode("cp1252")).notes)
    assert "Read as cp1252, which gives größe." in notes


def test_quotes_of_one_kind_are_plain_inside_the_other():
    cells = ["'3\" pipe'", "\"it's, 'so'\"", "'a, b'"]
    rows = "".join(f"{a},{cells[i % 3]},{d}\n" for i, (a, *_, d) in enumerate(ROWS))
    found = read("size,what,class\n" + rows).encoding.categories["what"]
    assert found == ['3" pipe', "a, b", "it's, 'so'"]


def test_matlab_may_count_images_last_or_be_old():
    images = np.random.default_rng(0).integers(0, 256, (30, 4, 5), np.uint8)
    last = saved(lambda file: matlab.savemat(file, {"X": np.moveaxis(images, 0, -1), "y": Y}))
    assert read(last).sha256 == read(saved(lambda file: np.savez(file, x=images, y=Y))).sha256
    old = saved(lambda file: matlab.savemat(file, {"X": X, "y": Y}, format="4"))
    assert read(old, name="old.mat").sha256 == read(text()).sha256


def test_all_is_fitted_on_the_training_part_alone():
    Path("test.csv").write_text("class,colour,size\na,blue,\nb,,1000\n", "utf-8")
    train = "size,colour,class\n1,red,a\n3,RED,b\n?,green,a\n5,red,b\n9,red,\n"
    found, spread = read(train, "dataset.test_path=test.csv"), np.std([1, 3, 5])
    assert found.encoding.features == ["size", "colour=green", "colour=red"]
    np.testing.assert_allclose(found.train.x[:, 0], np.array([-2, 0, 0, 2]) / spread)
    np.testing.assert_allclose(found.test.x, [[0, 0, 0], [997 / spread, 0, 1]])
    assert "Left out 1 row with no label (an empty cell)." in found.notes


def test_the_split_is_stratified_and_follows_the_datasets_seed():
    first = read(text([HEADER, *sorted(ROWS, key=lambda row: row[3])]), "dataset.val_fraction=0.25")
    assert [np.bincount(part.y).tolist() for part in (first.train, first.val, first.test)] == [
        [9, 9],
        [3, 3],
        [3, 3],
    ]
    assert load("table", "dataset.val_fraction=0.25", "dataset.seed=2").sha256 != first.sha256


def test_a_libsvm_test_file_may_be_narrower():
    Path("test").write_text("1 1:4\n-1 2:5\n", "utf-8")
    found = read("+1 1:1 3:2\n-1 2:1\n", "dataset.test_path=test", "dataset.scale=none")
    assert found.test.x.tolist() == [[4, 0, 0], [0, 5, 0]]
    Path("test").write_text("1 0:4\n-1 1:5\n", "utf-8")
    with pytest.raises(BadInput, match="counts its features from 0"):
        load("table", "dataset.test_path=test")
    found = read(
        "1,0,2,1\n0,1,0,-1\n", "dataset.test_path=test", "dataset.label=4", "dataset.scale=none"
    )
    assert found.test.x.tolist() == [[4, 0, 0], [0, 5, 0]]


@pytest.mark.parametrize("start", ["", "__label__film ", ", "])
def test_the_format_of_fasttext_is_named(start):
    with pytest.raises(BadInput, match="is in fastText's format"):
        read(f"__label__good {start}a fine film\n__label__bad {start}dull, and too long\n" * 20)


@pytest.mark.parametrize("delimiter", ",\t ")
def test_a_table_may_have_labels_like_those_of_fasttext(delimiter):
    content = text([[f"__label__{row[3]}", *row[:3]] for row in ROWS], delimiter)
    assert read(content, "dataset.label=1").classes == ("__label__2", "__label__1")


def test_quotes_and_full_stops_as_people_leave_them():
    rows = [
        [*row[:3], '"chipped' if i == 7 else "whole", "ab"[i % 2]] for i, row in enumerate(ROWS)
    ]
    content = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    Path("test").write_text(content.replace("\n", ".\n"), "utf-8")
    found = read(content + "\n\n", "dataset.label=5", "dataset.test_path=test")
    assert found.encoding.categories == {"column 4": ['"chipped', "whole"]}
    assert len(found.test) == 30 and (found.test.y == found.train.y).all()


@given(
    st.lists(st.lists(st.text('a1 ,"\n\té', max_size=4), min_size=2, max_size=2), min_size=1),
    st.booleans(),
)
def test_arrow_reads_what_the_csv_module_reads(rows, by_hand):
    content = "".join(",".join(row) + "\n" for row in rows) if by_hand else text(rows)
    reading = Reading(delimiter=",", quote="double", header=False, skip_rows=0, decimal=".")

    def outcome():
        try:
            table = delimited.read("file", ("a,b\n" * 2 + content).encode(), reading, None)
        except BadInput as error:
            return str(error)
        return table.lines.tolist(), [column.cells.to_pylist() for column in table.columns]

    with mock.patch.object(grid, "HEAD", 2):
        fast = outcome()
        with mock.patch.object(delimited, "bulk", return_value=None):
            assert fast == outcome()


@needs_shared
@pytest.mark.parametrize(
    ("name", "words", "features", "counts"),
    [
        ("sonar.csv", [], 60, [97, 111]),
        ("banknote_authentication.csv", [], 4, [610, 762]),
        ("iris.data", [], 4, [50, 50, 50]),
        ("wine.data", ["dataset.label=1"], 13, [59, 71, 48]),
        ("breast-cancer-wisconsin.data", [], 9, [241, 458]),
        ("winequality-red.csv", [], 11, [10, 53, 681, 638, 199, 18]),
        ("penguins.csv", [], 10, [152, 68, 124]),
        ("heart_scale", [], 13, [120, 150]),
    ],
)
def test_public_tables(name, words, features, counts, perceptron):
    said = perceptron("dataset=file", f"dataset.path={SHARED}/tables/{name}", *words).out
    assert f"{sum(counts):,} rows" in said and f"{features} features" in said
    found = load(SHARED / "tables" / name, *words)
    assert np.bincount([*found.train.y, *found.test.y]).tolist() == counts
