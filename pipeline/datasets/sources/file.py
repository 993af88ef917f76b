"""From a file to rows: its label, its features and its groups, and a record of each choice."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.file import File
from pipeline.config.reading import Layout
from pipeline.datasets import matching
from pipeline.datasets.data import Part, Rows, check_size, digest
from pipeline.datasets.disk import Stamp, stamp
from pipeline.datasets.readers import cells, formats
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles import column_roles, dependence, gaps, label_classes
from pipeline.datasets.roles.column_roles import Roles
from pipeline.model import Array
from pipeline.model.encoding import MISSING, Encoding, canonical
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, listed, shortened


def load(config: File, memo: Memo) -> Rows:
    paths = [Path(path) for path in (config.path, config.test_path) if path]
    return memo.of(rows, config, stamp(paths))


def rows(config: File, _: Stamp = ()) -> Rows:
    """The stamp is for the memo, which then notices a changed file."""
    table, own_test = formats.read(Path(config.path), config, layout=config.read_as)
    if not table.named and table.label is None:  # gaps at the sides don't count as columns
        table = table.without(j for j, column in enumerate(table.columns) if column.is_empty)
    if len(table.names) < 2:
        raise BadInput(
            f"{table.file} has one column, but needs features and a label. Check dataset.delimiter."
        )
    layout = _layout(table)
    if config.read_as and config.read_as.names_sha256 not in (None, layout.names_sha256):
        config = config.guessing_again(config.guessed)  # those guesses were about other columns

    missing = MISSING if config.missing is None else frozenset(map(canonical, config.missing))
    chosen = column_roles.choose(table, config, missing)
    texts = {
        j for j in chosen.features if j in chosen.categorical or cells.is_text(table, j, missing)
    }
    keep_na = _keep_na(table, config, chosen.label, texts)
    missing_in = {j: missing - {"na"} if j in keep_na else missing for j in (*texts, chosen.label)}
    classes, notes = label_classes.classes(table, chosen.label, config, missing_in[chosen.label])
    notes = [*table.notes, *chosen.notes, *notes]
    if keep_na:
        notes.append(f"NA is a value in {listed(map(table.title, keep_na))}: see dataset.missing.")

    encoding = Encoding(
        columns=[table.names[j] for j in chosen.features],
        named=table.named,
        label=table.names[chosen.label],
        label_position=chosen.label,
        dropped_positions=sorted(set(range(len(table.names))) - {chosen.label, *chosen.features}),
        categories=_categories(table, chosen, {j: missing_in[j] for j in sorted(texts)}, config),
        merge_case=config.merge_case is not False,
        missing=sorted(missing | {""}),
        decimal=table.decimal,
        image=table.image,
    )
    way_out = (
        " If the column holds categories, add it to dataset.categorical, or else dataset.drop."
    )
    x = matching.numbers(table, encoding, list(chosen.features), way_out)
    part = _labelled(table, x, chosen.label, classes, encoding, "row", notes)
    if not config.read_as:  # a replay takes what its run took
        label_classes.check_slips(table, chosen.label, part, classes)
    choices: dict[str, Any] = {
        "label": table.key(chosen.label),
        "left_out": tuple(map(table.key, chosen.left_out)),
        "missing": tuple(sorted(missing - {""})) if config.missing is None else config.missing,
        "keep_na": tuple(map(table.key, keep_na)),
        "read_as": layout,
        "test_read_as": None,
    }

    if config.test_path:
        first, second = formats.read(Path(config.test_path), config, encoding, config.test_read_as)
        own_test = second or first
        choices["test_read_as"] = _layout(own_test)
    test, files = None, [layout.sha256, layout.sheet]
    if own_test:
        test = _test_part(own_test, encoding, classes, config, notes)
        test = replace(test, rows=test.rows + len(table))
        files += [own_test.sha256, digest(None, test.y, test.rows)]
    found = Rows(
        name=table.file,
        source=config.path,
        sha256=digest([files, chosen.label, classes], part.y, part.rows),
        classes=classes,
        encoding=encoding,
        part=part,
        test=test,
        choices=choices,
        notes=tuple(notes),
    )
    return dependence.with_groups(found, table, own_test, chosen, config, missing)


def _layout(table: Table) -> Layout:
    names = digest(table.names)[:16]
    return Layout(**dict(table.reading), sha256=table.sha256[:16], names_sha256=names)


def _keep_na(table: Table, config: File, label: int, texts: Collection[int]) -> list[int]:
    """The columns in which NA is a value."""
    if config.keep_na is not None:
        return [table.position("keep_na", name) for name in config.keep_na]
    if config.missing is not None:
        return []
    label_is_text = cells.is_text(table, label)
    columns = sorted({*texts, label} if label_is_text else texts)
    found = [j for j in columns if gaps.na_is_a_value(table, j)]
    if label_is_text and label not in found:
        gaps.check_label(table, label, MISSING)
    return found


def _categories(
    table: Table, chosen: Roles, missing_in: dict[int, frozenset[str]], config: File
) -> dict[str, list[str]]:
    """Of each text column, as first spelled. Fitting keeps those that training sees."""
    found, width = {}, len(chosen.features)
    for j, missing in missing_in.items():
        width += len(table.columns[j].distinct[0]) - 1
        way_out = f"Leave it out with dataset.drop={shortened(table.key(j))}."
        check_size(f"One-hot encoding {table.title(j)}", len(table), width, way_out)
        spelled, _ = cells.spellings(table, j)
        keys = cells.keys(spelled, missing, config.merge_case is not False)
        names = dict(zip(reversed(keys), reversed(spelled), strict=True))
        found[table.names[j]] = [names[key] for key in sorted(names) if key]
    return found


def _labelled(
    table: Table,
    x: Array,
    label: int,
    classes: tuple[str, ...],
    encoding: Encoding,
    noun: str,
    notes: list[str],
) -> Part:
    """The rows that have one of the classes."""
    y = matching.class_indices(table, label, classes, encoding)
    if (unlabelled := np.isnan(y)).any():
        spelled, index = cells.spellings(table, label)
        words = listed(spelled[at] or "an empty cell" for at in np.unique(index[unlabelled]))
        notes.append(f"Left out {counted(unlabelled.sum(), noun)} with no label ({words}).")
    kept = np.flatnonzero(y >= 0).astype(np.int64)
    return Part(x if len(kept) == len(x) else x[kept], y[kept].astype(np.int32), kept)


def _test_part(
    table: Table, encoding: Encoding, classes: tuple[str, ...], config: File, notes: list[str]
) -> Part:
    places, label = matching.match(table, encoding, classes)
    if label is None:
        raise BadInput(
            f"The test part in {table.file} has no label ({shortened(encoding.label)}). Add it."
        )
    y = matching.class_indices(table, label, classes, encoding)
    if (strange := y < 0).any() and not config.pair:
        row = int(strange.argmax())
        name = shortened(table.columns[label].spelling(row))
        raise BadInput(
            f"{table.cell(row, label)} has the class {name}, "
            "which the training rows lack. Correct it, or pick two classes with dataset.pair."
        )
    if not (y >= 0).any():
        raise BadInput(f"The test part in {table.file} has no row of {listed(classes)}. Check it.")
    x = matching.numbers(table, encoding, places)
    return _labelled(table, x, label, classes, encoding, "test row", notes)
