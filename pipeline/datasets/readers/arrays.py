"""Files that hold features and labels as arrays: .npz, .mat, pickles, IDX folders and LIBSVM."""

import io
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.datasets.disk import parse_idx, read_bytes
from pipeline.datasets.readers.table import (
    Column,
    SparseFeatures,
    Table,
    check_shape,
    check_sparse_shape,
    numbered,
)
from pipeline.model import Array
from pipeline.model.sparse import Matrix, as_sparse, dense, is_sparse, stack, with_values
from pipeline.model.sparse_encoding import Numbered
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed

FEATURES = "x|data|features|images|inputs|image|fea"
LABELS = "y|targets?|labels?|classes|gnd"
PARTS = {
    "train": "train|training|trn|tr",
    "val": "val|valid|validation|dev",
    "test": "test|testing|t10k|tst|te|ts",
}
LIBSVM_LINE = re.compile(
    r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(\s+(qid|-?[0-9]+):\S+)*\s*(#.*)?"
)


def tables(file: str, arrays: Mapping[str, Array]) -> tuple[Table, Table | None]:
    """Returns the training part, and the test part if there is one. A note names all the rest."""
    roles = {name: role for name in arrays if (role := _role(name, arrays))}
    names = {role: name for name, role in roles.items()}
    main = "train" if ("train", "x") in names else "test"
    if len(names) < len(roles) or (main, "x") not in names:
        raise BadInput(
            f"Which arrays of {file} are the features and the labels? Name them x and y, or "
            f"x_train, y_train, x_test and y_test. It has {listed(arrays) or 'none'}."
        )
    unused, notes = dict(arrays), []

    def take(part: str) -> tuple[Array, Any]:
        x, y = unused.pop(names[part, "x"]), unused.pop(names.get((part, "y"), "?"), None)
        if y is None:
            return x, None
        if is_sparse(y):
            check_shape(file, max(y.shape), min(y.shape))
            y = dense(y)
        y = y.argmax(axis=1) if is_one_hot(y) else y.argmax(axis=0) if is_one_hot(y.T) else y
        # MATLAB's tools keep each example in a column.
        is_by_column = x.ndim > 1 and x.shape[0] != y.size == x.shape[-1]
        return _by_row(x) if is_by_column else x, y.ravel()

    x, y = take(main)
    if y is not None and main == "train" and {("val", "x"), ("val", "y")} <= set(names):
        x, y = (stack(pair) for pair in zip((x, y), take("val"), strict=True))
        notes.append(
            "The file's validation rows are used as training rows. To hold out rows for "
            "validation, set dataset.val_fraction."
        )
    test = None
    if main == "train" and ("test", "x") in names:
        x_test, y_test = take("test")
        if y_test is None and x_test.shape[1:] != x.shape[1:] == x_test.shape[:-1]:
            x_test = _by_row(x_test)
        test = _table(file, x_test, y_test)
    if unused:
        hint = " If one holds the labels, name it y or target." if y is None else ""
        notes.append(f"Arrays that are not used: {listed(unused)}.{hint}")
    return _table(file, x, y).noting(*notes), test


def _by_row(x: Matrix) -> Matrix:
    """Returns the rows of an array that has its examples along its last axis."""
    return x.T if is_sparse(x) else np.moveaxis(x, -1, 0)


def _role(name: str, names: Collection[str]) -> tuple[str, str] | None:
    """Returns an array's part, and `x` or `y`, from a name such as `Xtest` or `train_labels`."""
    if re.fullmatch(r"\d [01]", name):  # pairs, for training, perhaps validation, and testing
        is_last = f"{int(name[0]) + 1} 0" not in names
        return "train" if name[0] == "0" else "test" if is_last else "val", "xy"[int(name[2])]
    kinds, parts = f"{FEATURES}|{LABELS}|set", "|".join(PARTS.values())
    words: list[str] = []
    for word in re.findall(r"t10k|[a-z]+|[0-9]+|/", name.lower().removeprefix("arr_")):
        joined = re.fullmatch(f"({kinds})?({parts})({kinds})?", word)
        words += filter(None, joined.groups()) if joined else [word]
    part = next((part for word in words for part in PARTS if re.fullmatch(PARTS[part], word)), None)
    field = " ".join(words).rpartition("/")[2].split()  # a struct's name tells only the part
    others = [word for word in field if not re.fullmatch(parts, word)]
    if {"names", "name"} & set(others):
        return None
    if others == ["1"] or any(re.fullmatch(LABELS, word) for word in others):
        return part or "train", "y"
    if others == ["0"] or any(re.fullmatch(FEATURES, word) for word in others) or len(names) == 1:
        return part or "train", "x"
    return None


def _table(file: str, x: Matrix, y: Array | None) -> Table:
    if x.ndim < 1 or not math.prod(x.shape) or x.dtype.kind not in "biuf":
        raise BadInput(
            f"The features in {file} should be rows of numbers, not {x.dtype}{list(x.shape)}."
        )
    count, width = x.shape[0], math.prod(x.shape[1:])
    kind = np.uint8 if x.dtype == bool else x.dtype.newbyteorder("=")
    if is_sparse(x):
        check_sparse_shape(file, count, x.nnz)
        x = as_sparse(x)
        table = _sparse_table(file, with_values(x, x.data.astype(kind, copy=False)))
    else:
        check_shape(file, count, width)
        image = [size for size in x.shape[1:] if size > 1] if x.ndim > 2 else []
        columns = list(map(Column, x.reshape(count, width).astype(kind, copy=False).T))
        table = Table(file, numbered(width), columns, image=image if image[1:] else None)
    if y is None:
        return table
    if len(y) != count:
        raise BadInput(f"{file} has {count:,} rows but {len(y):,} labels. Give one for each.")
    label = Column(y if y.dtype.kind in "iuf" else pa.array(np.char.strip(y.astype(str)).tolist()))
    names, columns = [*table.names, "label"], [*table.columns, label]
    matrix = table.matrix and replace(table.matrix, places=[width])
    return replace(table, names=names, columns=columns, label=len(names) - 1, matrix=matrix)


def _sparse_table(file: str, x: Matrix) -> Table:
    def column(place: int) -> Column:
        return Column(dense(x[:, place : place + 1])[:, 0])

    names = Numbered("column", 1, x.shape[1])
    return Table(file, [], [], matrix=SparseFeatures(x, names, names, [], column, _as_dense))


def _as_dense(table: Table) -> Table:
    assert table.matrix
    x = table.matrix.x
    check_shape(table.file, *x.shape)
    return replace(
        table,
        names=[*table.matrix.names[: x.shape[1]], *table.names],
        columns=[*map(Column, dense(x).T), *table.columns],
        label=None if table.label is None else x.shape[1],
        matrix=None,
    )


def is_one_hot(y: Array) -> bool:
    if y.ndim != 2 or min(y.shape) < 2 or y.dtype.kind not in "biuf":
        return False
    return bool((y.sum(axis=1) == 1).all() and np.isin(y, (0, 1)).all())


def numpy_arrays(file: str, content: bytes) -> dict[str, Array]:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"x": loaded}
        if {"format", "shape", "data"} <= set(loaded):
            from scipy.sparse import load_npz

            return {"x": load_npz(io.BytesIO(content))}
        return dict(loaded)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
    raise BadInput(f"{file} holds Python objects. Save numbers or text: y.astype(str).")


def matlab_arrays(file: str, content: bytes) -> dict[str, Array]:
    from scipy import io as matlab

    for _, shape, kind in matlab.whosmat(io.BytesIO(content)):
        # The file's size already bounds these two kinds, and either may be sparse.
        if kind not in ("sparse", "logical"):
            check_shape(file, max(shape, default=1), math.prod(sorted(shape)[:-1]))
    found = {}
    loaded = matlab.loadmat(io.BytesIO(content), simplify_cells=True, spmatrix=False)
    for name, value in loaded.items():
        fields = {f"{name}/{k}": v for k, v in value.items()} if isinstance(value, dict) else None
        for key, array in (fields or {name: value}).items() if name[:2] != "__" else ():
            found[key] = array if is_sparse(array) else np.asarray(array)
    return found


def idx_arrays(folder: Path) -> dict[str, Array]:
    """Returns a folder's IDX arrays. A file that is there packed and unpacked counts once."""
    paths = filter(Path.is_file, [*folder.glob("[!.]*ubyte"), *folder.glob("[!.]*ubyte.gz")])
    files = {path.name.removesuffix(".gz"): path for path in sorted(paths)}
    if not files:
        raise BadInput(
            f"{folder} is a folder with no IDX files, such as train-images-idx3-ubyte. Give the "
            "path of a file; to predict on pictures, name them, as in folder/*.png."
        )
    return {name: parse_idx(read_bytes(path), path) for name, path in files.items()}


def is_libsvm(text: str) -> bool:
    head = map(str.strip, text[: 2**20].splitlines()[:20])
    lines = [line for line in head if line[:1] not in "#"]
    lines = [line.rpartition(" ")[0] if len(line) > 2**14 else line for line in lines]  # if cut off
    fitting = [line for line in lines if LIBSVM_LINE.fullmatch(line)]
    return 2 * len(fitting) > len(lines) and any(":" in line for line in fitting)


def libsvm(file: str, text: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO("\n".join(text.splitlines()).encode())
    try:
        x, y = load_svmlight_file(content, zero_based=True)
    except (OverflowError, ValueError) as error:
        cause = "an index is past the limit" if type(error) is OverflowError else str(error)[:120]
        raise BadInput(f"{file} is not valid LIBSVM: {cause.rstrip('.')}. Correct it.") from None
    first = int(0 not in x.indices)  # most files count from 1
    table = _table(file, x[:, first:], y)
    assert table.matrix
    names = Numbered("feature", first, x.shape[1] - first)
    matrix = replace(table.matrix, names=names, file_names=names)
    notes = ("The file's query ids (qid) are not used.",) if " qid:" in text[: 2**16] else ()
    return replace(table, matrix=matrix, sparse=True, notes=notes)
