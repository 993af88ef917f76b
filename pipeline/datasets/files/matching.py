"""Another file's columns, lined up with those that a model was trained on."""

import numpy as np

from pipeline.datasets.files import cells, labels
from pipeline.datasets.files.table import Table, is_id_name, is_label_name
from pipeline.errors import BadInput
from pipeline.model import Array, Encoding, canonical
from pipeline.text import counted, listed


def match(table: Table, encoding: Encoding) -> tuple[list[int | None], int | None]:
    """Where each of the model's columns is, and the label. In a sparse file None means zeros."""
    width = len(encoding.columns)
    if table.sparse:
        own = encoding.columns[0].startswith("feature ")
        names = encoding.columns if own else [f"feature {j + 1}" for j in range(width)]
        return _by_name(table, names), table.label
    label = table.label
    if table.named:
        alike = [j for j, name in enumerate(table.names) if is_label_name(name)]
        label = table.find(encoding.label)
        label = alike[0] if label is None and alike[:1] and not alike[1:] else label
        found = _by_name(table, encoding.columns)
        if None not in found:
            return found, None if label in found else label
        missing = [name for name, at in zip(encoding.columns, found, strict=True) if at is None]
        if encoding.named and not (encoding.image and len(missing) == width):
            raise BadInput(
                f"{table.file} lacks the column{'s' * bool(missing[1:])} {listed(missing)}. "
                f"It has {listed(table.names)}."
            )
    return _by_position(table, encoding, label)


def _by_name(table: Table, names: list[str]) -> list[int | None]:
    exact = {name: j for j, name in enumerate(table.names)}
    alike = {canonical(name): j for name, j in reversed(exact.items())}
    return [exact.get(name, alike.get(canonical(name))) for name in names]


def _by_position(
    table: Table, encoding: Encoding, label: int | None
) -> tuple[list[int | None], int | None]:
    """Only the features, or the training file's columns with or without its label."""
    width, dropped = len(encoding.columns), set(encoding.dropped_positions)
    at = width if encoding.label_position is None else encoding.label_position
    present = [j for j in range(len(table.names)) if j != label]
    filled = [j for j in present if not cells.is_empty(table.columns[j])]
    no_ids = [j for j in filled if not (table.named and is_id_name(table.names[j]))]
    for places in (no_ids, filled, present):
        extra = len(places) - width
        if extra == 0:
            return list(places), label
        if extra == len(dropped) + 1 and label is None:
            if encoding.label_position is None and not table.named:
                break  # the model has never seen a file, so the label could be anywhere
            return [j for n, j in enumerate(places) if n != at and n not in dropped], places[at]
        if extra == len(dropped):
            if (
                extra == 1
                and label is None
                and not table.named
                and _holds_one_kind(table, places, encoding)
            ):
                break
            return [j for n, j in enumerate(places) if n + (n >= at) not in dropped], label
    raise BadInput(
        f"{table.file} has {counted(len(table.names), 'column')}, and no header that tells which "
        f"are the model's {width:,} ({listed(encoding.columns, 4)}). Add a header, or give "
        "just those, in order."
    )


def _holds_one_kind(table: Table, places: list[int], encoding: Encoding) -> bool:
    """With one column to spare, it may be the label and not the one that was dropped."""
    at = encoding.label_position or 0
    at -= encoding.dropped_positions[0] < at
    return len(table) > 9 and len(cells.spellings(table.columns[places[at]])[0]) <= 2


def numbers(table: Table, encoding: Encoding, places: list[int | None]) -> Array:
    """The input of `Encoding.encode`."""
    columns = []
    for name, place in zip(encoding.columns, places, strict=True):
        if place is None:
            columns.append(np.zeros(len(table), np.uint8))
        elif name in encoding.categories:
            columns.append(
                labels.indices(table, place, encoding.categories[name], encoding.merge_case)
            )
        else:
            columns.append(cells.numbers(table, place))
    return stacked(columns)


def stacked(columns: list[Array], rows: Array | slice = slice(None)) -> Array:
    """In blocks of rows, so that columns which are views of one matrix are read in order."""
    kinds = {column.dtype for column in columns}
    kind = kinds.pop() if kinds <= {np.dtype("u1")} or kinds <= {np.dtype("f4")} else np.float64
    rows = np.arange(len(columns[0]))[rows]
    matrix = np.empty((len(rows), len(columns)), kind)
    for start in range(0, len(rows), 2048):
        block = rows[start : start + 2048]
        matrix[start : start + 2048] = np.array([column[block] for column in columns], kind).T
    return matrix
