"""From a file to a dataset: choose the columns, split the rows, and fit on the training part."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.config import File
from pipeline.data import Dataset, Part, check_size, hold_out, split_validation
from pipeline.datasets.files import cells, formats, labels, matching
from pipeline.datasets.files.table import Table, is_id_name
from pipeline.errors import BadInput
from pipeline.model import Array, Encoding
from pipeline.text import counted, listed, shortened


def load(config: File) -> Dataset:
    table, own_test = formats.read(Path(config.path), config)
    if not table.named and table.label is None:  # gaps at the sides don't count as columns
        table = table.without(j for j, column in enumerate(table.columns) if cells.is_empty(column))
    if len(table.names) < 2:
        raise BadInput(
            f"{table.file} has one column, but needs features and a label. Check dataset.delimiter."
        )
    notes = list(table.notes)
    label, dropped = _choose_columns(table, config, notes)
    classes = labels.classes(table, label, config)
    notes += classes.notes
    encoding, numbers = _read_features(table, config, label, dropped)
    y = labels.indices(table, label, classes.names, encoding.merge_case)
    if unlabelled := np.count_nonzero(np.isnan(y)):
        notes.append(f"Left out {counted(unlabelled, 'row')} with no label.")
    train = Part(matching.stacked(numbers, y >= 0), y[y >= 0].astype(np.int32))
    del numbers

    if config.test_path:
        first, second = formats.read(
            Path(config.test_path), config, table.names if table.named else ()
        )
        own_test = second or first
    if own_test:
        test = _test_part(own_test, encoding, classes.names, config, notes)
    elif config.test_fraction:
        held = hold_out(train.y, classes.names, config.test_fraction, config.seed, "test_fraction")
        train, test = train.take(~held), train.take(held)
    else:
        test = None
        notes.append("The training rows are their own test set.")
    train, val = split_validation(train, classes.names, config.val_fraction, config.seed)

    parts = [part for part in (train, val, test) if part]
    if encoding.categories:
        encoding = _keep_trained_categories(encoding, parts, notes)
    encoding = _fit(encoding, parts, table, config, notes)
    train, val, test = (
        part and _encoded(part, encoding, table.file) for part in (train, val, test)
    )
    assert train
    return Dataset(
        table.file, config.path, classes.names, encoding, train, test or train, val, tuple(notes)
    )


def _choose_columns(table: Table, config: File, notes: list[str]) -> tuple[int, list[int]]:
    """The label's position, and those of the columns to leave out."""
    asked = {table.position("drop", name) for name in config.drop}
    wanted = {table.position("categorical", name) for name in config.categorical}
    ids = {j for j, name in enumerate(table.names) if table.named and is_id_name(name)} - wanted
    empty = {j for j, column in enumerate(table.columns) if cells.is_empty(column)}
    label = labels.find(table, config, asked | ids | empty)
    if label in asked:
        raise BadInput(f"{table.title(label)} is the label, so take it out of dataset.drop.")
    reasons = {
        j: why
        for why, group in (("empty", empty), ("an id", ids), ("dataset.drop", asked))
        for j in group
    }
    reasons.pop(label, None)
    if len(reasons) == len(table.names) - 1:
        raise BadInput(
            f"No feature of {table.file} is left. Check dataset.drop and dataset.delimiter."
        )
    if reasons:
        notes.append(
            f"Left out: {listed(f'{table.title(j)} ({reasons[j]})' for j in sorted(reasons))}."
        )
    return label, sorted(reasons)


def _read_features(
    table: Table, config: File, label: int, dropped: list[int]
) -> tuple[Encoding, list[Array]]:
    """A text column comes as each row's index among all of its categories."""
    forced = {table.position("categorical", name) for name in config.categorical}
    places = sorted(set(range(len(table.names))) - {label, *dropped})
    merge_case, categories, numbers = config.merge_case is not False, {}, []
    for j in places:
        if (values := None if j in forced else cells.numbers_or_none(table, j)) is None:
            features = len(places) + sum(map(len, categories.values()))
            features += len(cells.spellings(table.columns[j])[0]) - len(categories) - 1
            way_out = f"Leave it out with dataset.drop={shortened(table.names[j]) if table.named else j + 1}."
            check_size(f"One-hot encoding {table.title(j)}", len(table), features, way_out)
            categories[table.names[j]] = sorted(set(labels.keys_of(table, j, merge_case)[1]) - {""})
            values = labels.indices(table, j, categories[table.names[j]], merge_case)
        numbers.append(values)
    encoding = Encoding(
        columns=[table.names[j] for j in places],
        named=table.named,
        label=table.names[label],
        label_position=label,
        dropped_positions=dropped,
        categories=categories,
        merge_case=merge_case,
    )
    return encoding, numbers


def _test_part(
    table: Table, encoding: Encoding, classes: tuple[str, ...], config: File, notes: list[str]
) -> Part:
    places, label = matching.match(table, encoding)
    if label is None:
        raise BadInput(
            f"The test part in {table.file} has no label ({shortened(encoding.label)}). Add it."
        )
    y = labels.indices(table, label, classes, encoding.merge_case)
    if (strange := y < 0).any() and not config.pair:
        row = int(strange.argmax())
        raise BadInput(
            f"{table.cell(row, label)} has the class {shortened(str(table.columns[label][row]))}, "
            "which the training rows lack. Correct it, or pick two classes with dataset.pair."
        )
    if not (y >= 0).any():
        raise BadInput(f"The test part in {table.file} has no row of {listed(classes)}. Check it.")
    if unlabelled := np.count_nonzero(np.isnan(y)):
        notes.append(f"Left out {counted(unlabelled, 'test row')} with no label.")
    return Part(matching.numbers(table, encoding, places)[y >= 0], y[y >= 0].astype(np.int32))


def _keep_trained_categories(encoding: Encoding, parts: list[Part], notes: list[str]) -> Encoding:
    """Renumber the parts in place. A category that training never saw gets no feature."""
    categories = {}
    for j, name in enumerate(encoding.columns):
        if name in encoding.categories:
            seen = np.unique(parts[0].x[:, j][parts[0].x[:, j] >= 0]).astype(int)
            categories[name] = [encoding.categories[name][k] for k in seen]
            renumbered = np.full(len(encoding.categories[name]) + 1, -1.0)
            renumbered[seen] = range(len(seen))
            for part in parts:
                known = ~np.isnan(part.x[:, j])
                part.x[known, j] = renumbered[part.x[known, j].astype(int)]
    sizes = (f"{shortened(name)} ({len(found):,})" for name, found in categories.items())
    notes.append(f"One-hot encoded: {listed(sizes)}.")
    return replace(encoding, categories=categories)


def _fit(
    encoding: Encoding, parts: list[Part], table: Table, config: File, notes: list[str]
) -> Encoding:
    x = parts[0].x
    whole = np.ones(x.shape[1], bool)
    for block in _blocks(x) if x.dtype.kind == "f" else ():
        whole &= ~(np.abs(block - np.rint(block)) > 0).any(axis=0)
    encoding = replace(encoding, whole=whole.tolist())
    low, high = float(x.min()), float(x.max())
    complete = not any(np.isnan(part.x.min()) for part in parts)
    could_be_pixels = complete and low >= 0 and not encoding.categories
    side = math.isqrt(x.shape[1])
    shape = table.image if table.image and math.prod(table.image) == x.shape[1] else None
    if not shape and (side == 28 or config.scale == "pixels") and side**2 == x.shape[1] > 4:
        shape = (
            [side, side]
            if could_be_pixels and (high <= 1 or (whole.all() and high <= 255))
            else None
        )
    encoding = replace(
        encoding,
        image=shape if shape and len(shape) == 2 else None,
        white=max(high, 1.0) if could_be_pixels else 255.0,
    )
    scale = config.scale
    if scale == "auto":
        scale = "pixels" if shape and could_be_pixels else "standard"
    if scale == "pixels":
        if not could_be_pixels:
            raise BadInput(
                f"{table.file} has text, gaps or negative values, so it is not pixels. Use dataset.scale=standard."
            )
        notes.append(
            f"Pixels are divided by {high:g}." if high > 1 else "Pixels are already within 0–1."
        )
        return replace(encoding, unit=max(high, 1.0))

    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import StandardScaler

    is_text = np.array([name in encoding.categories for name in encoding.columns])
    scaler = StandardScaler()
    with np.errstate(all="ignore"):  # what overflows is refused after encoding
        for block in _blocks(x):
            scaler.partial_fit(block.astype(np.float64))
    mean, spread = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1.0, posinf=np.inf)
    fill = mean.copy()
    if is_text.any():
        commonest = SimpleImputer(strategy="most_frequent", keep_empty_features=True)
        fill[is_text] = commonest.fit(x[:, is_text]).statistics_
    if not complete:
        gaps = sum(np.isnan(part.x).sum(axis=0) for part in parts)
        where = (f"{shortened(encoding.columns[j])} ({gaps[j]:,})" for j in np.flatnonzero(gaps))
        notes.append(
            f"Filled in with the training part's mean or commonest value: {listed(where)}."
        )
    if scale == "none":
        return replace(encoding, fill=fill.tolist())
    if not np.isfinite(spread).all():
        name = shortened(encoding.columns[int(np.isfinite(spread).argmin())])
        raise BadInput(
            f"In {table.file}, {name} has values too large to standardise. Correct or scale them."
        )
    notes.append("Numbers are standardised by the training part.")
    mean, spread = np.where(is_text, 0.0, mean), np.where(is_text, 1.0, spread)
    return replace(encoding, fill=fill.tolist(), mean=mean.tolist(), scale=spread.tolist())


def _blocks(x: Array) -> list[Array]:
    step = max(1, 2**20 // x.shape[1])
    return [x[start : start + step] for start in range(0, len(x), step)]


def _encoded(part: Part, encoding: Encoding, file: str) -> Part:
    """In the smallest type that holds it exactly, whatever type the file had."""
    with np.errstate(all="ignore"):
        x = encoding.encode(part.x)
        if not np.isfinite([x.min(), x.max()]).all():
            raise BadInput(f"{file} has values too large to standardise. Correct or scale them.")
        for kind in (np.uint8, np.float32):
            if x.dtype == kind or all((block.astype(kind) == block).all() for block in _blocks(x)):
                return Part(x.astype(kind, copy=False), part.y)
    return Part(x, part.y)
