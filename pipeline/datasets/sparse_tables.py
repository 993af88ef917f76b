"""Tables whose features stay in one sparse matrix, with no work for each of its columns.

Such a table lists only a few of its columns: the label, those that a key names, and those that
are full enough to be ids. Roles are chosen among these as in any table, and every other column
is a feature.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from pipeline.config.file import TableConfig
from pipeline.datasets.data import MAX_VALUES, check_dense, check_size
from pipeline.datasets.readers.table import NARROW, SparseFeatures, Table
from pipeline.model import Array
from pipeline.model.encoding import Encoding, canonical, comparable, without_codes
from pipeline.model.sparse import Matrix, as_sparse, commonest_columns, row_numbers, with_values
from pipeline.model.sparse_encoding import Numbered, SparseEncoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened

# Stored runs replay the choice between dense and sparse rows, so these may not change.
MOSTLY_ZEROS = 0.25  # the largest share of the values that sparse rows store
SMALL = 2**24  # values. A table with categories is one-hot encoded as dense rows up to this size
MAX_LISTED = 32  # of the columns that are at least half full

MAX_COLUMNS = 2**22  # or else as many as the table has stored values


def for_training(table: Table, config: TableConfig) -> Table:
    """Returns the table with all its columns, or as sparse rows with the columns that matter."""
    if (sparse := table.matrix) is None:
        return table
    (rows, width), stored = sparse.x.shape, sparse.x.nnz
    if width > max(MAX_COLUMNS, stored):
        raise BadInput(
            f"{table.file} has {width:,} columns for {counted(stored, 'stored value')}, more than "
            f"the limit of {MAX_COLUMNS:,}. Number its features without large gaps."
        )
    if key := _key_that_needs_dense_rows(config):
        check_dense(key, rows, width, "Leave it out.")
    is_small = rows * width <= (SMALL if sparse.has_categories else 0)
    is_full = stored > MOSTLY_ZEROS * rows * width and rows * width <= MAX_VALUES
    hides_label = not table.named and table.label is None  # any column could be the label
    if key or is_small or is_full or width <= NARROW or hides_label:
        return sparse.as_dense(table)

    keys = [config.label, config.time, *config.drop, *config.group_columns]
    named = set(_places(table, filter(None, [*keys, *(config.left_out or ())])))
    common = commonest_columns(sparse.x, MAX_LISTED)
    sizes = np.bincount(sparse.x.indices, minlength=width)[common]
    full = set(sparse.places_of(common[2 * sizes > rows]))
    # The list always has a feature, because a table without one is refused.
    others = set(sparse.places_of(np.arange(min(width, 4 * MAX_LISTED + len(named)))))
    spare = sorted(others - named - full - set(sparse.places))[:1]
    return replace(_listing(table, {*named, *full, *spare}), sparse=True)


def _key_that_needs_dense_rows(config: TableConfig) -> str | None:
    needs = {
        "dataset.sparse=false": not config.sparse,
        "dataset.categorical": config.categorical,
        "dataset.text": config.text,
        "dataset.group_copies=near": config.group_copies == "near",
        "A 0 in dataset.missing": "0" in map(canonical, config.missing or ()),
    }
    return next((key for key, is_given in needs.items() if is_given), None)


def for_model(table: Table, encoding: Encoding, wanted: Sequence[str] = ()) -> Table:
    """Returns a table to test or to predict on, in the form that the training table had.

    If that is sparse, it lists the label and the `wanted` columns, as far as it has them.
    """
    if (sparse := table.matrix) is None:
        return table
    if isinstance(encoding, SparseEncoding):
        return _listing(table, _places(table, [encoding.label, *wanted]))
    width = len(encoding.columns) + len(encoding.dropped_positions) + 2
    if table.sparse and sparse.x.shape[1] > width:  # later features count for nothing
        sparse = replace(sparse, x=sparse.x[:, :width])
    return sparse.as_dense(replace(table, matrix=sparse))


def _places(table: Table, keys: Iterable[str | int]) -> list[int]:
    """Returns the places in the file of the columns that these names or numbers stand for."""
    assert table.matrix
    names, found = table.matrix.file_names, []
    for key in map(str, keys):
        word, _, number = key.rpartition(" ")
        if isinstance(names, Numbered):
            place = int(number) - names.first if word == names.word and number.isdecimal() else -1
        elif key in names:
            place = names.index(key)
        else:
            alike = comparable(key)
            place = next((j for j, name in enumerate(names) if comparable(name) == alike), -1)
        found.append(int(key) - 1 if place < 0 and key.isdecimal() else place)
    return [place for place in found if 0 <= place < len(names)]


def _listing(table: Table, places: Iterable[int]) -> Table:
    """Returns the table with the columns at these places in the file among its `columns`."""
    sparse = table.matrix
    assert sparse
    found = dict(zip(sparse.places, zip(table.names, table.columns, strict=True), strict=True))
    new = set(places) - found.keys()
    way_out = "Name fewer columns in dataset.drop, dataset.group and dataset.left_out."
    check_size("Reading the named columns as dense ones", len(table), len(new), way_out)
    found |= {place: (sparse.file_names[place], sparse.column(place)) for place in new}
    order = sorted(found)
    return replace(
        table,
        names=[found[place][0] for place in order],
        columns=[found[place][1] for place in order],
        label=None if table.label is None else order.index(sparse.places[table.label]),
        matrix=replace(sparse, places=order),
    )


def encoding_of(table: Table, listed_only: Encoding) -> Encoding:
    """Returns the encoding of all the features, from that of the table's listed columns."""
    if (sparse := table.matrix) is None:
        return listed_only
    assert listed_only.label_position is not None
    label = sparse.places[listed_only.label_position]
    dropped = [sparse.places[j] for j in listed_only.dropped_positions]
    in_matrix = sparse.places_of(np.arange(sparse.x.shape[1]))
    listed_features = np.setdiff1d(sparse.places, [label, *dropped])
    if len(outside := listed_features[~np.isin(listed_features, in_matrix)]):
        j = sparse.places.index(outside[0])
        raise BadInput(
            f"{table.title(j)} of {table.file} can't be a feature among sparse rows. Leave it out "
            f"with {table.setting('drop', j)}, or set dataset.sparse=false."
        )
    gone = np.isin(in_matrix, [label, *dropped])
    columns: Any = sparse.names
    if isinstance(columns, Numbered):
        columns = replace(columns, without=np.flatnonzero(gone).tolist())
    else:
        columns = np.array(columns, object)[~gone].tolist()
    whole = replace(listed_only, columns=columns, label_position=label, dropped_positions=dropped)
    return SparseEncoding(**vars(replace(whole, categories={})))


def numbers(table: Table, encoding: Encoding) -> Array:
    """Returns the input of `SparseEncoding.encode`: the model's columns of the table's matrix."""
    assert table.matrix
    x = _model_columns(table, table.matrix, encoding)
    values = without_codes(x.data, encoding.missing)
    values = values if values.dtype in (np.uint8, np.float32) else values.astype(np.float64)
    if (is_infinite := np.isinf(values)).any():
        at = is_infinite.argmax()
        row = row_numbers(x)[at]
        raise BadInput(
            f"{table.file}, row {row + 1 if table.lines is None else table.lines[row]}: "
            f"{shortened(encoding.columns[x.indices[at]])} is infinite. Correct it, or count it as "
            'a gap with "dataset.missing=[inf,-inf]".'
        )
    x = with_values(x, values)
    if not values.all():  # a stored zero would make a copy of a row look like another row
        x = x.copy()
        x.eliminate_zeros()
    return cast(Array, x)


def _model_columns(table: Table, sparse: SparseFeatures, encoding: Encoding) -> Matrix:
    x, given, wanted = sparse.x, sparse.names, encoding.columns
    if table.named and encoding.named:
        places = {name: j for j, name in enumerate(given)}
        if missing := [name for name in wanted if name not in places]:
            raise BadInput(f"{table.file} lacks some of the model's columns: {listed(missing)}.")
        return as_sparse(x[:, [places[name] for name in wanted]])
    if sparse.owners is not None and table.label is not None:  # ARFF has its label in the matrix
        x = x[:, sparse.owners != table.place(table.label)]
    model: Any = wanted if isinstance(wanted, Numbered) else Numbered("", 1, len(wanted))
    if isinstance(given, Numbered) and given.word == "feature":  # LIBSVM has no width of its own
        shift = given.first - model.first if model.word == "feature" else 0
        if shift < 0 or (shift > 0 and x.shape[1] >= model.width):
            raise BadInput(
                f"{table.file} counts its features from {given.first}, and the training file from "
                f"{model.first}. Save both the same way."
            )
        x = x[:, : model.width] if x.shape[1] > model.width else x
        x = type(x)((x.data, x.indices + shift, x.indptr), (x.shape[0], model.width))
    elif x.shape[1] not in (len(model), model.width):
        raise BadInput(
            f"{table.file} has {counted(x.shape[1], 'column')}, and the model has "
            f"{len(model):,}. Give only the model's columns, in the order of the training file."
        )
    if x.shape[1] > len(model):
        x = x[:, np.delete(np.arange(model.width), model.without)]
    return as_sparse(x)
