"""Which kind of file is it? Its first bytes tell, whatever its name."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.data import Reading
from pipeline.datasets.disk import check_bytes, read_bytes, unreadable
from pipeline.datasets.files import arrays, delimited, pickles, workbooks
from pipeline.datasets.files.table import Table, check_shape, distinct
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput, describe


def read(path: Path, reading: Reading, known: Encoding | None = None) -> tuple[Table, Table | None]:
    """The file's table, and its test part if it brings one."""
    if path.is_dir():
        try:
            return arrays.tables(path.name, arrays.idx_arrays(path))
        except OSError as error:
            raise unreadable(error) from None
    content, file = read_bytes(path), path.name
    if not content.strip():
        raise BadInput(f"{file} is empty. Check the path.")
    try:
        if binary := _binary(path, content, reading, known):
            return binary
    except BadInput:
        raise
    except Exception as error:  # each library has its own ways to meet a damaged file
        raise BadInput(
            f"{file} is damaged or cut off ({describe(error)}). Save it again."
        ) from None
    text, encoding = delimited.decode(file, content, reading)
    del content
    if not reading.delimiter and arrays.is_libsvm(text):
        return arrays.libsvm(file, text), None
    table = delimited.read(file, text, reading, known)
    if not (reading.encoding or text.isascii() or encoding.lower().startswith("utf")):
        note = f"Read as {encoding}. If names look wrong, set dataset.encoding."
        table = replace(table, notes=(*table.notes, note))
    return table, None


def _binary(
    path: Path, content: bytes, reading: Reading, known: Encoding | None
) -> tuple[Table, Table | None] | None:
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
        try:
            return arrays.tables(file, arrays.numpy_arrays(content))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise BadInput(
                f"{file} holds Python objects. Save numbers or text: y.astype(str)."
            ) from None
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return workbooks.read(file, content, reading, known), None
    if content.startswith(b"PAR1\x15"):
        return _parquet(path, content), None
    if {".pkl", ".pickle"} & set(path.suffixes) or b"\x80\x02" <= content[:2] <= b"\x80\x05":
        return arrays.tables(file, pickles.arrays(file, content))
    if re.match(
        rb'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!DOCTYPE|<html|MATLAB |%PDF|\x89HDF|\x89PNG)', content
    ):
        raise BadInput(f"{file} is not in a format that we read. Save it as CSV, Parquet or .npz.")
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
            columns.append(column.to_numpy())
        else:
            text = column.cast(pa.string()).combine_chunks().fill_null("")
            columns.append(pc.utf8_trim_whitespace(text))
    return Table(path.name, distinct([name.strip() for name in stored.column_names]), columns, True)


def _text_bytes(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    lengths = (
        pc.binary_length(c.dictionary.cast(pa.string())).take(c.indices) for c in column.chunks
    )
    return sum(pc.sum(length).as_py() or 0 for length in lengths)
