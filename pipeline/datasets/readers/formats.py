"""Chooses the reader of a file by the file's first bytes, whatever its name."""

import csv
import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pipeline.config.file import Layout, Reading
from pipeline.datasets.data import digest
from pipeline.datasets.disk import check_bytes, read_bytes, unreadable
from pipeline.datasets.readers import arff, arrays, delimited, pickles, typed
from pipeline.datasets.readers.table import Table
from pipeline.model.encoding import Encoding
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import shortened

Tables = tuple[Table, Table | None]
LONGEST_CELL = 2**24  # characters. Python's own limit is too low for a long document
BEYOND_ASCII = re.compile(r"[A-Za-z]{0,20}[^\0-\x7f]\w{0,20}")  # a word with such a character
# A delimiter right after the label, or only numbers, would make the line a row of a table.
FASTTEXT = re.compile(r"\s*__label__[^\s,;|]+ (?![-+.\deE \r]*$)", re.MULTILINE)
REFUSED_FORMATS = {  # the first bytes of formats that are refused
    rb"\s*(<\?xml|<!DOCTYPE|<html)": "XML or a web page",
    rb"%PDF": "a PDF",
    rb"\x89HDF|MATLAB 7\.3": "HDF5, as MATLAB's -v7.3 is",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "an archive to unpack first",
    rb"SQLite format 3": "a database",
    rb"ARROW1|RD[AX][23]\n|X\n\0\0\0|\$FL[23]@|<stata_dta>": "in a statistics program's own format",
}


def read(
    path: Path,
    reading: Reading,
    known: Encoding | None = None,
    layouts: Sequence[Layout | None] = (),
    test_sheet: str | None = None,
) -> Tables:
    """Returns the file's table, and its test part if it brings one.

    `known` is the training file's encoding, if this is another file. `layouts` are how a run read
    its files. One that has this file's digest is used. A workbook's `test_sheet` is not
    taken for its table.
    """
    if path.is_dir():
        try:
            found = arrays.idx_arrays(path)
        except OSError as error:
            raise unreadable(error) from None
        return _with_sha256(arrays.tables(path.name, found), digest(list(found), *found.values()))
    content = read_bytes(path)
    if not content or content.isspace():
        raise BadInput(f"{path.name} is empty. Check the path.")
    with ThreadPoolExecutor(1) as thread:  # the digest is made while the file is read
        sha256 = thread.submit(lambda data: hashlib.sha256(data).hexdigest(), content).result
        if fits := [at for at in layouts if at and sha256().startswith(at.sha256 or "")]:
            reading = reading.completed_by(fits[0])
        try:
            tables = _binary(path, content, reading, known, test_sheet)
        except BadInput:
            raise
        except Exception as error:  # each library has its own ways to meet a damaged file
            cause = describe(error)
            raise BadInput(f"{path.name} is damaged or cut off ({cause}). Save it again.") from None
        if tables is None:
            content, encoding = delimited.decode(path.name, content, reading)
            table = _text(path.name, content, reading, known).read_with(encoding=encoding)
            is_guess = not (reading.encoding or encoding.lower().startswith("utf"))
            if is_guess and (word := BEYOND_ASCII.search(content.decode())):
                table = table.noting(
                    f"Read as {encoding}, which gives {shortened(word[0])}. If that is wrong, set "
                    "dataset.encoding, for example to cp1252 or gb18030."
                )
            tables = table, None
    return _with_sha256(tables, sha256())


def tell_unused_keys(typed: Reading, tables: Sequence[Table]) -> None:
    """Tells the user of each key that none of these tables was read with."""
    for key in Reading.model_fields:
        value, used = getattr(typed, key), {getattr(table.reading, key) for table in tables}
        if value is not None and value not in used and not (key == "sheet" and any(used)):
            progress.tell(f"dataset.{key} has no effect on a file such as {tables[0].file}.")


def _with_sha256(tables: Tables, sha256: str) -> Tables:
    table, test = tables
    return replace(table, sha256=sha256), replace(test, sha256=sha256) if test else None


def _text(file: str, content: bytes, reading: Reading, known: Encoding | None) -> Table:
    """Reads text by its format, or as delimited text if the keys describe it as that."""
    head = delimited.head_of(content)
    if arff.SIGNATURE.match(head) and None in (reading.quote, reading.header):
        return arff.read(file, content.decode())
    if typed.JSON.match(head):
        try:
            return typed.json_records(file, content.decode(), reading)
        except BadInput:
            if not (reading.delimiter or reading.quote or reading.skip_rows):
                raise
    if not reading.delimiter and arrays.is_libsvm(head):
        return arrays.libsvm(file, content.decode())
    if not reading.delimiter and FASTTEXT.match(head):
        raise BadInput(
            f"{file} is in fastText's format (__label__CLASS and a text on each line), which we "
            "don't read. Save it as CSV, with a column for the label and one for the text. If it "
            "is a table, set dataset.delimiter."
        )
    limit = csv.field_size_limit(LONGEST_CELL)  # this holds for the whole process
    try:
        return delimited.read(file, content, reading, known)
    finally:
        csv.field_size_limit(limit)


def _binary(
    path: Path, content: bytes, reading: Reading, known: Encoding | None, test_sheet: str | None
) -> Tables | None:
    """Returns None for a file that has no binary format's signature."""
    file, is_workbook = path.name, content.startswith(b"\xd0\xcf\x11\xe0")
    if content.startswith(b"PK\x03\x04"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_bytes(path, sum(member.file_size for member in members))
        is_workbook = any(member.filename.startswith("xl/") for member in members)
        if not is_workbook and not all(member.filename.endswith(".npy") for member in members):
            raise BadInput(f"{file} is an archive, but not .xlsx or .npz. Unpack it, or use CSV.")
    if is_workbook:
        return typed.workbook(file, content, reading, known, test_sheet), None
    if content.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        return arrays.tables(file, arrays.numpy_arrays(file, content))
    if content.startswith(b"PAR1\x15"):
        return typed.parquet(path, content, reading), None
    if {".pkl", ".pickle"} & set(path.suffixes) or b"\x80\x02" <= content[:2] <= b"\x80\x05":
        return arrays.tables(file, pickles.arrays(file, content))
    for signature, kind in REFUSED_FORMATS.items():
        if re.match(signature, content):
            raise BadInput(f"{file} is not in a format that we read: it is {kind}. Save it as CSV.")
    is_version_4 = path.suffix == ".mat" and b"\0\0" in content[:4]  # it has no signature
    if content.startswith(b"MATLAB 5.0 MAT") or is_version_4:
        return arrays.tables(file, arrays.matlab_arrays(file, content))
    if content.startswith(b"\0\0\x08"):
        raise BadInput(f"{file} is one IDX file. Give the folder with the images and the labels.")
    return None
