"""Which kind of file is it? Its first bytes tell, whatever its name."""

import hashlib
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.reading import Layout, Reading
from pipeline.datasets.data import digest
from pipeline.datasets.disk import check_bytes, read_bytes, unreadable
from pipeline.datasets.readers import arrays, delimited, pickles, records, workbooks
from pipeline.datasets.readers.column import Column
from pipeline.datasets.readers.table import Table, check_shape, distinct
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import shortened

Tables = tuple[Table, Table | None]
UNREAD = {  # by their first bytes
    rb"\s*(<\?xml|<!DOCTYPE|<html)": "XML or a web page",
    rb"%PDF": "a PDF",
    rb"\x89HDF|MATLAB 7\.3": "HDF5, as MATLAB's -v7.3 is",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "an archive to unpack first",
    rb"SQLite format 3": "a database",
    rb"ARROW1|RD[AX][23]\n|X\n\0\0\0|\$FL[23]@|<stata_dta>": "in a statistics program's own format",
}


def read(
    path: Path, reading: Reading, known: Encoding | None = None, layout: Layout | None = None
) -> Tables:
    """The file's table, and its test part if it brings one.

    `known` is the training file's encoding, if this is another. `layout` is how an earlier run
    read the file, and holds unless the file has since been saved differently.
    """
    if path.is_dir():
        try:
            found = arrays.idx_arrays(path)
        except OSError as error:
            raise unreadable(error) from None
        return _signed(arrays.tables(path.name, found), digest(list(found), *found.values()))
    content = read_bytes(path)
    if not content or content.isspace():
        raise BadInput(f"{path.name} is empty. Check the path.")
    sha256 = hashlib.sha256(content).hexdigest()
    if layout and sha256.startswith(layout.sha256 or ""):
        reading = reading.completed_by(layout)
    try:
        tables = _binary(path, content, reading, known)
    except BadInput:
        raise
    except Exception as error:  # each library has its own ways to meet a damaged file
        raise BadInput(
            f"{path.name} is damaged or cut off ({describe(error)}). Save it again."
        ) from None
    if tables is None:
        text, encoding = delimited.decode(path.name, content, reading)
        del content
        table = _text(path.name, text, reading, known).read_with(encoding=encoding)
        is_guess = not (reading.encoding or encoding.lower().startswith("utf"))
        if is_guess and (word := re.search(r"[A-Za-z]{0,20}[^\0-\x7f]\w{0,20}", text)):
            note = (
                f"Read as {encoding}, which gives {shortened(word[0])}. If that is wrong, set "
                "dataset.encoding, as to cp1252 or gb18030."
            )
            table = replace(table, notes=(*table.notes, note))
        tables = table, None
    return _signed(tables, sha256)


def _signed(tables: Tables, sha256: str) -> Tables:
    table, test = tables
    return replace(table, sha256=sha256), replace(test, sha256=sha256) if test else None


def _text(file: str, text: str, reading: Reading, known: Encoding | None) -> Table:
    """A key that only delimited text has says that the file is that."""
    if not (reading.delimiter or reading.quote or reading.skip_rows):
        if records.JSON.match(text):
            return records.json_records(file, text, reading)
        if records.ARFF.match(text):
            return records.arff(file, text)
    if not reading.delimiter and arrays.is_libsvm(text):
        return arrays.libsvm(file, text)
    return delimited.read(file, text, reading, known)


def _binary(path: Path, content: bytes, reading: Reading, known: Encoding | None) -> Tables | None:
    file = path.name
    if content.startswith(b"PK\x03\x04"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_bytes(path, sum(member.file_size for member in members))
        if any(member.filename.startswith("xl/") for member in members):
            return workbooks.read(file, content, reading, known), None
        if not all(member.filename.endswith(".npy") for member in members):
            raise BadInput(
                f"{file} is an archive, but not .xlsx or .npz. Unpack it, or save it as CSV."
            )
    if content.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        return arrays.tables(file, arrays.numpy_arrays(file, content))
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return workbooks.read(file, content, reading, known), None
    if content.startswith(b"PAR1\x15"):
        return _parquet(path, content), None
    if {".pkl", ".pickle"} & set(path.suffixes) or b"\x80\x02" <= content[:2] <= b"\x80\x05":
        return arrays.tables(file, pickles.arrays(file, content))
    for signature, kind in UNREAD.items():
        if re.match(signature, content):
            raise BadInput(
                f"{file} is not in a format that we read: it is {kind}. Save it as CSV, Parquet "
                "or .npz."
            )
    is_version_4 = path.suffix == ".mat" and b"\0\0" in content[:4]  # it has no signature
    if content.startswith(b"MATLAB 5.0 MAT") or is_version_4:
        return arrays.tables(file, arrays.matlab_arrays(file, content))
    if content.startswith(b"\0\0\x08"):
        raise BadInput(f"{file} is one IDX file. Give the folder with the images and the labels.")
    return None


def _parquet(path: Path, content: bytes) -> Table:
    from pyarrow import parquet

    about = parquet.ParquetFile(io.BytesIO(content)).metadata
    check_shape(path.name, about.num_rows, about.num_columns)
    if not about.num_rows:
        raise BadInput(f"{path.name} has no rows. Check the path.")
    # As dictionaries, texts that repeat can be measured before they are written out.
    stored = parquet.read_table(io.BytesIO(content), read_dictionary=about.schema.names)
    check_bytes(path, sum(map(_text_bytes, stored.columns)))
    columns = []
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if pa.types.is_nested(column.type):
            raise BadInput(
                f"The column {name} of {path.name} holds lists. Give each value a column."
            )
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            columns.append(Column(column.to_numpy()))
        else:
            text = column.cast(pa.string()).combine_chunks().fill_null("")
            columns.append(Column(pc.utf8_trim_whitespace(text)))
    return Table(path.name, distinct([name.strip() for name in stored.column_names]), columns, True)


def _text_bytes(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    lengths = (
        pc.binary_length(c.dictionary.cast(pa.string())).take(c.indices) for c in column.chunks
    )
    return sum(pc.sum(length).as_py() or 0 for length in lengths)
