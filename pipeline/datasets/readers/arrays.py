"""Files that hold features and labels as arrays: .npz, .mat, pickles, IDX folders and LIBSVM."""

import io
import math
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.datasets.disk import parse_idx, read_bytes
from pipeline.datasets.readers.column import Column
from pipeline.datasets.readers.table import Table, check_shape, numbered
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed

FEATURES = {"x", "data", "features", "images", "inputs", "image", "fea"}
LABELS = {"y", "target", "targets", "labels", "label", "classes", "gnd"}
PARTS = {
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    **dict.fromkeys(("train", "training"), "train"),
}
LIBSVM_LINE = re.compile(
    r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(\s+(qid|-?[0-9]+):\S+)*\s*(#.*)?"
)


def tables(file: str, arrays: Mapping[str, Array]) -> tuple[Table, Table | None]:
    """The training part, and the test part if there is one."""
    roles: dict[tuple[str, bool], Array] = {}
    last_part = max(
        (name.split()[0] for name in arrays if re.fullmatch(r"\d \d", name)), default=""
    )
    for name, array in arrays.items():
        words = re.findall(r"t10k|[a-z]+|[0-9]+", name.lower().removeprefix("arr_"))
        part = next((PARTS[word] for word in words if word in PARTS), "train")
        others = {word for word in words if word not in PARTS}
        if re.fullmatch(r"\d \d", name):  # pairs: for training, perhaps validation, and testing
            part = "train" if words[0] == "0" else "test" if words[0] == last_part else "val"
            others = {words[1]}
        if others & {"names", "name"}:
            continue
        if others & LABELS or others == {"1"}:
            role = (part, True)
        elif others & FEATURES or others == {"0"} or len(arrays) == 1:
            role = (part, False)
        else:
            continue
        if role in roles:
            raise _unknown(file, arrays)
        roles[role] = array
    if ("train", False) not in roles:
        if ("test", False) not in roles:
            raise _unknown(file, arrays)
        return _table(file, roles["test", False], roles.get(("test", True))), None
    x, y = roles["train", False], roles.get(("train", True))
    notes: tuple[str, ...] = ()
    if y is not None and ("val", False) in roles and ("val", True) in roles:
        x, y = np.concatenate([x, roles["val", False]]), np.concatenate([y, roles["val", True]])
        notes = ("The file's validation part is trained on too. dataset.val_fraction makes one.",)
    test = (
        _table(file, roles["test", False], roles.get(("test", True)))
        if ("test", False) in roles
        else None
    )
    if y is None and (len(arrays) > 1 and test is None and x.ndim == 2):
        notes = (f"Of its arrays ({listed(arrays)}), none is named as labels are: y, target.",)
    return replace(_table(file, x, y), notes=notes), test


def _unknown(file: str, arrays: Mapping[str, Array]) -> BadInput:
    return BadInput(
        f"Which arrays of {file} are the features and the labels? It has "
        f"{listed(arrays) or 'none'}. Name them x and y, or x_train, y_train, x_test and y_test."
    )


def _table(file: str, x: Array, y: Array | None) -> Table:
    if x.ndim < 1 or not x.size or x.dtype.kind not in "biuf":
        raise BadInput(
            f"The features in {file} should be rows of numbers, not {x.dtype}{list(x.shape)}."
        )
    width = math.prod(x.shape[1:])
    check_shape(file, len(x), width)
    image = [size for size in x.shape[1:] if size > 1] if x.ndim > 2 else []
    x = x.reshape(len(x), width).astype(
        np.uint8 if x.dtype == bool else x.dtype.newbyteorder("="), copy=False
    )
    names, columns = numbered(width), list(map(Column, x.T))
    if y is None:
        return Table(file, names, columns, image=image if image[1:] else None)
    if _is_one_hot(y):
        y = y.argmax(axis=1)
    if y.size != len(x):
        raise BadInput(
            f"{file} has {len(x):,} rows but labels of shape {y.shape}. Give one for each."
        )
    y = y.ravel()
    label = (
        y if y.dtype.kind in "iuf" else pa.array(np.char.strip(y.astype(str)).tolist(), pa.string())
    )
    return Table(
        file,
        [*names, "label"],
        [*columns, Column(label)],
        label=width,
        image=image if image[1:] else None,
    )


def _is_one_hot(y: Array) -> bool:
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "biuf":
        return False
    return bool((y.sum(axis=1) == 1).all() and np.isin(y, (0, 1)).all())


def numpy_arrays(file: str, content: bytes) -> dict[str, Array]:
    headers = [content]
    if content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        headers = [archive.open(name).read(100) for name in archive.namelist()]
    if any(b"'descr': '|O'" in header[:100] for header in headers):
        raise BadInput(f"{file} holds Python objects. Save numbers or text: y.astype(str).")
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    return {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def matlab_arrays(file: str, content: bytes) -> dict[str, Array]:
    from scipy import io as matlab
    from scipy import sparse

    for _, shape, _ in matlab.whosmat(io.BytesIO(content)):
        check_shape(file, max(shape, default=1), math.prod(sorted(shape)[:-1]))
    loaded = matlab.loadmat(io.BytesIO(content), simplify_cells=True)
    found = {}
    for name, value in loaded.items():
        fields = value.items() if isinstance(value, dict) else [(name, value)]  # of a struct
        for field, array in fields if not name.startswith("__") else ():
            key = f"{name} {field}" if name.lower() in PARTS and name != field else field
            found[key] = array.toarray() if sparse.issparse(array) else np.asarray(array)
    lengths = {len(array) for array in found.values() if array.ndim == 1}
    lengths |= {array.shape[1] for array in found.values() if _is_one_hot(array.T)}
    for name, array in found.items():  # MATLAB's own tools count the examples last
        if array.ndim > 1 and array.shape[0] not in lengths and array.shape[-1] in lengths:
            found[name] = np.moveaxis(array, -1, 0)
    return found


def idx_arrays(folder: Path) -> dict[str, Array]:
    """A file that is there both packed and unpacked counts once."""
    files = {path.name.removesuffix(".gz"): path for path in sorted(folder.glob("[!.]*ubyte*"))}
    files = {
        name: path for name, path in files.items() if path.is_file() and name.endswith("ubyte")
    }
    if not files:
        raise BadInput(
            f"{folder} is a folder with no IDX files, such as train-images-idx3-ubyte. Give the "
            "path of a file; to predict on pictures, name them, as in folder/*.png."
        )
    return {name: parse_idx(read_bytes(path), path) for name, path in files.items()}


def is_libsvm(text: str) -> bool:
    lines = [line.strip() for line in text[: 2**20].splitlines()[:20]]
    lines = [
        line.rpartition(" ")[0] if len(line) > 2**14 else line
        for line in lines
        if line[:1] not in "#"
    ]
    fitting = [line for line in lines if LIBSVM_LINE.fullmatch(line)]
    return 2 * len(fitting) > len(lines) and any(":" in line for line in fitting)


def libsvm(file: str, text: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(
            io.BytesIO("\n".join(text.splitlines()).encode()), zero_based=True
        )
    except OverflowError:
        raise BadInput(
            f"{file} has a feature index in the billions, past the limit. Correct it."
        ) from None
    except ValueError as error:
        raise BadInput(
            f"{file} is not valid LIBSVM: {str(error)[:120].rstrip('.')}. Correct it."
        ) from None
    first = int(0 not in x.indices)  # most files count from 1
    check_shape(file, x.shape[0], x.shape[1] - first)
    table = _table(file, x[:, first:].toarray(), y)
    names = [*(f"feature {j}" for j in range(first, x.shape[1])), "label"]
    return replace(table, names=names, sparse=True)
