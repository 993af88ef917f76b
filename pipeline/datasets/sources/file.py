"""Turns a file into a table, and a table into rows, with a record of each choice on the way."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.config.file import File, Layout, TableConfig
from pipeline.datasets import matching, sparse_tables
from pipeline.datasets.data import Part, Rows, check_size, digest
from pipeline.datasets.disk import Stamp, stamp
from pipeline.datasets.readers import cells, formats
from pipeline.datasets.readers.table import Column, Table, numbered
from pipeline.datasets.roles import categories, column_roles, dependence, label_column
from pipeline.model import Array
from pipeline.model.encoding import MISSING, Encoding, canonical
from pipeline.runtime import progress, shell
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, listed, shortened

IF_CATEGORIES = " If the column holds categories, add it to dataset.categorical or dataset.drop."


def load(config: File, memo: Memo) -> Rows:
    paths = [Path(path) for path in (config.path, config.test_path) if path]
    return memo.of(rows, config, stamp(paths))


def rows(config: File, _: Stamp = ()) -> Rows:
    """Reads the config's files. The stamp only lets the memo notice a changed file."""
    path, test_sheet = Path(config.path), None if config.test_path else config.test_sheet
    table, own_test = formats.read(path, config, None, [config.read_as], test_sheet)
    tables = [table]

    def read_test(encoding: Encoding) -> Table | None:
        if not config.test_path and not (test_sheet and table.reading.sheet):
            return own_test
        reading = config.model_copy(update={"sheet": config.test_sheet or config.sheet})
        layouts = [config.test_read_as] if config.is_replay else []
        first, second = formats.read(Path(config.test_path or path), reading, encoding, layouts)
        tables.append(second or first)
        return tables[-1]

    if own_test and config.test_path:
        table = table.noting("The file's own test part is not used, because dataset.test_path is.")
    elif own_test and own_test.label is None and table.label is not None:
        note = "The file's test part has no labels. `perceptron predict` gives its classes."
        table, own_test = table.noting(note), None
    found = from_table(table, config, read_test)
    if not config.read_as:
        formats.tell_unused_keys(config, tables)
        if config.test_sheet and not tables[-1].reading.sheet:
            progress.tell(f"dataset.test_sheet has no effect: {tables[-1].file} has no sheets.")
    choices = {**found.choices, "test_read_as": _layout(tables[1]) if tables[1:] else None}
    return replace(found, source=config.path, choices=choices)


def from_table(
    table: Table,
    config: TableConfig,
    read_test: Callable[[Encoding], Table | None] = lambda _: None,
) -> Rows:
    """Returns the rows of a table from any source.

    `read_test` gives the table to test on, if any. The training table's encoding helps to read it.
    """
    table = _usable(sparse_tables.for_training(table, config), config)
    layout = _layout(table)
    if config.read_as and config.read_as.names_sha256 not in (None, layout.names_sha256):
        config = config.guessing_again(config.guessed)  # those guesses were about other columns

    missing = MISSING if config.missing is None else frozenset(map(canonical, config.missing))
    chosen = column_roles.choose(replace(table, image=_image(table)), config, missing)
    label, features = chosen.label, list(chosen.features)
    ordinary = [j for j in features if j not in chosen.texts]
    nominal = [j for j in ordinary if j in chosen.categorical or cells.is_text(table, j, missing)]
    keep_na = _keep_na(table, config, label, nominal)
    declared = [j for j in (*nominal, label) if table.columns[j].is_declared_category]
    gaps = {j: missing - {"na"} if j in keep_na else missing for j in (*features, label)}
    if config.missing is None or "missing" in config.guessed:  # a declared category is no gap
        gaps |= dict.fromkeys(declared, frozenset[str]())
    merge_case = _merges_case(table, declared) if config.merge_case is None else config.merge_case
    classes, notes = categories.classes(table, label, config, gaps[label], merge_case)
    notes = [*table.notes, *chosen.notes, *notes]
    if keep_na:
        notes.append(f"NA is a value in {listed(map(table.title, keep_na))}: see dataset.missing.")
    boxes = ordinary if config.tick_boxes and not (table.image or table.sparse) else []
    if boxes := [j for j in boxes if categories.is_tick_box(table, j, gaps[j])]:
        notes.append(f"Gaps are a category in {listed(map(table.title, boxes))}, as in a tick box.")

    one_hot = {j: gaps[j] for j in sorted({*nominal, *boxes})}
    encoding = Encoding(
        columns=[table.names[j] for j in features],
        named=table.named,
        label=table.names[label],
        label_position=label,
        dropped_positions=sorted(set(range(len(table.names))) - {label, *features}),
        categories=_category_names(table, one_hot, boxes, len(features), merge_case),
        merge_case=merge_case,
        missing=sorted(missing | {""}),
        decimal=table.decimal,
        image=table.image,
        text_columns=[table.names[j] for j in chosen.texts],
    )
    encoding = sparse_tables.encoding_of(table, encoding)
    x = matching.numbers(table, encoding, list(features), IF_CATEGORIES)
    y = matching.class_indices(table, label, classes, encoding)
    part = _labelled(table, x, y, label, "row", notes)
    if not config.is_replay and label not in declared:
        categories.check_slips(table, label, part, classes)

    test, files = None, [layout.sha256, layout.sheet]
    texts = [matching.texts(table, encoding, list(features))]
    if test_table := read_test(encoding):
        test_table = sparse_tables.for_model(test_table, encoding, table.names)
        places, test_label = matching.match(test_table, encoding, classes)
        test = _test_part(test_table, places, test_label, encoding, classes, config, notes)
        texts.append(matching.texts(test_table, encoding, places))
        test = replace(test, rows=test.rows + len(table))
        files += [test_table.sha256, digest(None, test.y, test.rows)]
    found = Rows(
        name=table.file,
        source=table.file,
        sha256=digest([files, table.place(label), classes], part.y, part.rows),
        classes=classes,
        encoding=encoding,
        part=part,
        test=test,
        choices={
            "label": table.key(label),
            "text": tuple(map(table.key, chosen.texts)),
            "left_out": tuple(map(table.key, chosen.left_out)),
            "missing": tuple(sorted(missing - {""})) if config.missing is None else config.missing,
            "keep_na": tuple(map(table.key, keep_na)),
            "read_as": layout,
        },
        notes=tuple(notes),
    )
    if chosen.texts:
        from pipeline.datasets.texts import Texts  # this imports SciPy, which is slow

        found = replace(found, texts=Texts.of(texts))
    return dependence.with_groups(found, table, test_table, chosen, config, missing)


def _usable(table: Table, config: TableConfig) -> Table:
    """Returns the table without empty margins, and without declarations that the config ignores."""
    if not config.declared_categories:
        ignored = ("category", "number")
        columns = [Column(c.cells) if c.declared in ignored else c for c in table.columns]
        table = replace(table, columns=columns)
    if not table.named and table.label is None:
        columns = [column for column in table.columns if not column.is_empty]
        table = replace(table, names=numbered(len(columns)), columns=columns)
    if len(table.names) < 2:
        raise BadInput(
            f"{table.file} has one column, but needs features and a label. Check dataset.delimiter."
        )
    return table


def _image(table: Table) -> list[int] | None:
    """Returns a shape for a table of a label and pixels too, so that no pixel counts as an id."""
    every = range(len(table.names))
    is_image = any(label_column.are_pixels(table, rest) for rest in (every[1:], every[:-1]))
    return table.image or ([len(every) - 1] if is_image else None)


def _merges_case(table: Table, declared: list[int]) -> bool:
    """Tells whether letter case can be ignored without merging any declared categories."""
    counts = (cells.counts(table, j, (), merge_case=True) for j in declared)
    return all(len(forms) == 1 for found in counts for forms in found.values())


def _category_names(
    table: Table, gaps: dict[int, frozenset[str]], boxes: list[int], width: int, merge_case: bool
) -> dict[str, list[str]]:
    """Returns the categories of each column in `gaps`, named as they are first spelled."""
    names = {}
    for j, words in gaps.items():
        width += len(table.columns[j].distinct[0]) - 1
        way_out = f"Leave it out with {table.setting('drop', j)}."
        check_size(f"One-hot encoding {table.title(j)}", len(table), width, way_out)
        forms = cells.counts(table, j, words, merge_case)
        names[table.names[j]] = [""] * (j in boxes) + [next(iter(forms[k])) for k in sorted(forms)]
    return names


def _layout(table: Table) -> Layout:
    names = digest(table.names)[:16]
    return Layout(**dict(table.reading), sha256=table.sha256[:16], names_sha256=names)


def _keep_na(table: Table, config: TableConfig, label: int, nominal: Collection[int]) -> list[int]:
    """Returns the columns in which NA is a value."""
    if config.keep_na is not None or config.missing is not None:
        return [table.position("keep_na", name) for name in config.keep_na or ()]
    columns = sorted({*nominal, label} if cells.is_text(table, label) else nominal)
    guessed = [j for j in columns if not table.columns[j].is_declared_category]
    return [j for j in guessed if categories.na_is_a_value(table, j, is_label=j == label)]


def _labelled(table: Table, x: Array, y: Array, label: int, noun: str, notes: list[str]) -> Part:
    """Returns the rows that have one of the classes, and notes those that have no label."""
    if (unlabelled := np.isnan(y)).any():
        spelled, index = cells.spellings(table, label)
        words = listed(spelled[at] or "an empty cell" for at in np.unique(index[unlabelled]))
        notes.append(f"Left out {counted(unlabelled.sum(), noun)} with no label ({words}).")
    kept = np.flatnonzero(y >= 0).astype(np.int64)
    return Part(x if len(kept) == len(y) else x[kept], y[kept].astype(np.int32), kept)


def _test_part(
    table: Table,
    places: matching.Places,
    label: int | None,
    encoding: Encoding,
    classes: tuple[str, ...],
    config: TableConfig,
    notes: list[str],
) -> Part:
    y = None if label is None else matching.class_indices(table, label, classes, encoding)
    if label is None or y is None or np.isnan(y).all():
        spare = [j for j in range(len(table.names)) if j != label and j not in places]
        keep = f" --keep {shell.quoted(table.key(spare[0]))}" if spare else ""
        sheet = " " + shell.quoted(f"dataset.sheet={table.reading.sheet}")
        sheet = sheet if isinstance(config, File) and config.test_sheet else ""
        raise BadInput(
            f"The test part in {table.file} has no label ({shortened(encoding.label)}) to score. "
            "Train without it, and then predict its classes with: perceptron predict last "
            f"{shell.quoted(table.file)}{sheet}{keep}"
        )
    if (strange := y < 0).any() and not config.pair:
        row = int(strange.argmax())
        name = shortened(table.columns[label].spelling(row))
        raise BadInput(
            f"{table.cell(row, label)} has the class {name}, which the training rows lack. "
            "Correct it, or pick two classes with dataset.pair."
        )
    if not (y >= 0).any():
        raise BadInput(f"The test part in {table.file} has no row of {listed(classes)}. Check it.")
    notes += [f"In the test part: {note}" for note in table.notes]
    return _labelled(table, matching.numbers(table, encoding, places), y, label, "test row", notes)
