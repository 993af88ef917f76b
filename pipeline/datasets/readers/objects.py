"""Data from Python, as a loader returns it or as `data=` gives it: frames, arrays and texts."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.datasets.data import digest
from pipeline.datasets.readers import arrays, typed
from pipeline.datasets.readers.table import Table, distinct
from pipeline.model import sparse
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import shortened

# The keys are `x` alone, `x` and `y`, or all four. Each value is a data frame, an array of numbers
# or a sparse matrix. Labels are always a frame of one column.
Parts = dict[str, Any]
NAMES = ("x", "y", "x_test", "y_test")
FORMS = "a data frame, (X, y) or (X, y, X_test, y_test)"
SPARSE_ARRAYS = ("data", "indices", "indptr", "shape")
AS_JSON = {b"cells": b"json"}  # marks a stored column whose cells have no common type


def parts(data: Any, what: str) -> Parts:
    """Checks the form of the data. `what` is `data`, or the words for a loader's result."""
    found = {"x": _as_frame(data)} if _is_frame(data) else _arrays(data, what)
    for name in sorted(found.keys() & {"x", "x_test"}):
        if 0 in found[name].shape:
            raise BadInput(f"{what} is empty: it has the shape {found[name].shape}.")
    if "x_test" in found:
        x, test = found["x"], found["x_test"]
        are_named = isinstance(x, pd.DataFrame) and isinstance(test, pd.DataFrame)
        if not are_named and x.shape[1:] != test.shape[1:]:
            raise BadInput(
                f"{what} has rows of {x.shape[1:]} in X, but {test.shape[1:]} in X_test."
            )
    return found


def _arrays(data: Any, what: str) -> Parts:
    if not isinstance(data, tuple | list) or len(data) not in (2, 4):
        size = f" of {len(data):,}" if isinstance(data, tuple | list) else ""
        hint = " For a file, give dataset=file dataset.path=…" if isinstance(data, str) else ""
        hint += " scikit-learn's loaders take return_X_y=True." * hasattr(data, "target")
        raise BadInput(f"{what} should be {FORMS}, not a {type(data).__name__}{size}.{hint}")
    found = {}
    for name, value in zip(NAMES, data, strict=False):
        where = f"{what} has a faulty {name.replace('x', 'X')}"
        try:
            found[name] = _features(value) if name.startswith("x") else _labels(value)
        except (ValueError, TypeError, RuntimeError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise BadInput(f"{where}: {reason}.{_order_hint(data)}") from None
    for x, y in (NAMES[:2], NAMES[2:])[: len(data) // 2]:
        if (rows := found[x].shape[0]) != len(found[y]):
            raise BadInput(
                f"{what} has {rows:,} rows in {x.replace('x', 'X')}, but {len(found[y]):,} labels "
                f"in {y}. Give one for each.{_order_hint(data)}"
            )
    return found


def _order_hint(data: Any) -> str:
    hint = " The order is X, y, X_test, y_test, which is not that of train_test_split."
    return hint if len(data) == 4 else ""


def _is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def _as_frame(value: Any) -> Any:
    frame = value if isinstance(value, pd.DataFrame) else pa.table(value).to_pandas()
    for name, kind in frame.dtypes.items():
        if kind.kind == "c" or isinstance(kind, pd.SparseDtype):
            raise BadInput(
                f"The column {shortened(str(name))} has the type {kind}. Give real numbers in "
                "ordinary columns, or a SciPy sparse matrix as X."
            )
    return frame


def _features(x: Any) -> Any:
    if sparse.is_sparse(x):
        return sparse.as_sparse(x)
    if _is_frame(x):
        return _as_frame(x)
    if isinstance(x, list | tuple) and x and isinstance(x[0], dict):
        return pd.DataFrame(x)
    # NumPy's own strings would pad every text to the length of the longest.
    has_text = isinstance(x, list | tuple) and any(isinstance(row, str) for row in x)
    array = np.asarray(x, dtype=object if has_text else None)
    if not array.ndim:
        raise ValueError(f"it should have a row for each example, but is a {type(x).__name__}")
    if array.dtype.kind in "biuf":
        return array
    if array.ndim > 2 or array.dtype.kind == "c":
        raise ValueError(f"it should hold real numbers, not {array.dtype}")
    if array.dtype.names:
        return pd.DataFrame(array)
    names = ["text"] if array.ndim == 1 else [f"column {j + 1}" for j in range(array.shape[1])]
    return pd.DataFrame(array.astype(object), columns=names, dtype=object)


def _labels(y: Any) -> Any:
    if _is_frame(y) and (frame := _as_frame(y)).shape[1] == 1:
        y = frame.iloc[:, 0]
    if not isinstance(y, pd.Series | pd.Categorical):
        is_flat_list = isinstance(y, list | tuple) and any(isinstance(v, str) for v in y)
        y = np.asarray(y, dtype=object if is_flat_list else None)
        y = y.argmax(axis=1) if arrays.is_one_hot(y) else y
        if not y.ndim or y.size != len(y):
            raise ValueError(f"it should have one label for each row, but has the shape {y.shape}")
        y = y.ravel()
    name = getattr(y, "name", None)
    return pd.Series(y).to_frame(name if isinstance(name, str) and name else "label")


def tables(name: str, found: Parts) -> tuple[Table, Table | None]:
    """Returns the table, and the test part if there is one, as the reader of a file does."""
    test = _table(name, found["x_test"], found["y_test"]) if "x_test" in found else None
    return _table(name, found["x"], found.get("y")), test


def _table(name: str, x: Any, y: Any) -> Table:
    if not isinstance(x, pd.DataFrame):  # the array's reader makes room for a label
        table, _ = arrays.tables(name, {"x": x, "y": np.zeros(x.shape[0], np.uint8)})
        table = replace(table, columns=[*table.columns[:-1], *_from_frame(name, y).columns])
    elif y is None:
        table = _from_frame(name, x)
    else:
        table, label = _from_frame(name, x), _from_frame(name, y)
        if label.names[0] in table.names and label.names != ["label"]:
            raise BadInput(
                f"X in {name} has the column {label.names[0]}, which is y. Drop it from X, or give "
                "the whole frame and dataset.label."
            )
        names, columns = distinct([*table.names, *label.names]), [*table.columns, *label.columns]
        table = replace(table, names=names, columns=columns, label=len(names) - 1)
    if isinstance(x, pd.DataFrame) and any(x.index.names):
        table = table.noting("The frame's index is not used. reset_index() makes it a column.")
    return replace(table, sha256=_sha256(table, x))


def _from_frame(name: str, frame: Any) -> Table:
    try:
        return typed.from_frame(name, frame)
    except (pa.ArrowException, TypeError) as error:
        raise BadInput(f"{name} has a column that can't be used ({describe(error)}).") from None


def _sha256(table: Table, x: Any) -> str:
    """Returns a digest of the table's content, which no version of a library changes."""
    found: list[object] = [x.shape]
    columns = table.columns[-1:]  # the label
    if isinstance(x, pd.DataFrame):
        found, columns = [table.names], table.columns
    elif sparse.is_sparse(x):
        found.append(digest(None, x.data, x.indices.astype("<i8"), x.indptr.astype("<i8")))
    else:
        found.append(digest(x.dtype.str, x))
    for column in columns:
        if column.is_typed:
            found.append(digest(column.cells.dtype.str, column.cells))
        else:
            found.append(digest(column.distinct[0].to_pylist(), column.distinct[1]))
    return digest(found)


def to_bytes(found: Parts) -> bytes:
    """Returns a ZIP of Arrow and NumPy files, with no pickle and no dates in it."""
    members = {}
    for name, value in found.items():
        if isinstance(value, pd.DataFrame):
            members[f"{name}.arrow"] = _as_arrow(value)
        elif sparse.is_sparse(value):
            members |= {f"{name}.{key}.npy": _as_npy(getattr(value, key)) for key in SPARSE_ARRAYS}
        else:
            members[f"{name}.npy"] = _as_npy(value)
    with io.BytesIO() as content:
        with zipfile.ZipFile(content, "w") as file:
            for name, member in members.items():
                probe = memoryview(member)[len(member) // 2 :][: 2**16]
                # Packing is slow, and gains little on floats that use all their digits.
                is_dense = len(zlib.compress(probe, 1)) > 0.8 * len(probe)
                method = zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED
                file.writestr(zipfile.ZipInfo(name), member, method, compresslevel=1)
        return content.getvalue()


def _as_npy(array: Any) -> bytes:
    with io.BytesIO() as file:
        np.save(file, np.ascontiguousarray(array), allow_pickle=False)
        return file.getvalue()


def _as_arrow(frame: Any) -> bytes:
    fields, columns = [], []
    for name, series in frame.items():
        if series.dtype == object:
            cells = series.where(series.notna(), None)
            column = pa.array([json.dumps(cell, default=_plain) for cell in cells], pa.string())
        else:
            column = pa.array(series)
        about = AS_JSON if series.dtype == object else None
        fields.append(pa.field(str(name), column.type, metadata=about))
        columns.append(column)
    index = {"index": json.dumps(next(filter(None, frame.index.names), None), default=str)}
    table, sink = pa.table(columns, pa.schema(fields, index)), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def _plain(cell: Any) -> Any:
    """Returns a cell that JSON lacks as the reader of frames takes it."""
    return cell.tolist() if isinstance(cell, np.ndarray) else str(cell)


def from_bytes(content: bytes) -> Parts:
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        members = {name: file.read(name) for name in file.namelist()}
    found = {name: _part(name, members) for name in NAMES}
    return {name: value for name, value in found.items() if value is not None}


def _part(name: str, members: Mapping[str, bytes]) -> Any:
    def array(member: str) -> Any:
        return np.load(io.BytesIO(members[f"{member}.npy"]), allow_pickle=False)

    if f"{name}.arrow" in members:
        return _from_arrow(members[f"{name}.arrow"])
    if f"{name}.shape.npy" in members:
        from scipy.sparse import csr_array

        *values, shape = (array(f"{name}.{key}") for key in SPARSE_ARRAYS)
        return sparse.as_sparse(csr_array(tuple(values), tuple(shape)))
    return array(name) if f"{name}.npy" in members else None


def _from_arrow(content: bytes) -> Any:
    table = pa.ipc.open_file(content).read_all()
    table.validate(full=True)
    columns = [
        pd.Series(json.loads(f"[{','.join(column.to_pylist())}]"), dtype=object)
        if field.metadata == AS_JSON
        else pd.Series(pd.arrays.ArrowExtensionArray(column))
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(table.column_names, axis=1)
    return frame.rename_axis(json.loads(table.schema.metadata[b"index"]))
