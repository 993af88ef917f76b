"""Decides which rows of a table depend on one another, and keeps those on one side of a split."""

import json
import math
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipeline.config.file import TableConfig
from pipeline.datasets import matching
from pipeline.datasets.data import Part, Rows, Timeline
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Column, Table
from pipeline.datasets.roles import grouping, identifiers, measurements, sparse_guards, times
from pipeline.datasets.roles.column_roles import Roles
from pipeline.datasets.roles.identifiers import Values, Verdict
from pipeline.datasets.roles.measurements import Space
from pipeline.model import Array
from pipeline.model.sparse import is_sparse, stack
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed

if TYPE_CHECKING:
    from pipeline.datasets.texts import Texts


def with_groups(
    rows: Rows,
    table: Table,
    test_table: Table | None,
    chosen: Roles,
    config: TableConfig,
    missing: Collection[str],
) -> Rows:
    """Returns the rows with their groups, and without the test rows that training has seen.

    `rows.part` was made from `table`, and `rows.test` from `test_table`.
    """
    part, test = rows.part, rows.test
    rows = replace(rows, needs_preprocessing=True, notes=(*rows.notes, *_giveaways(rows)))
    when = None if chosen.time is None else times.read(table, chosen.time, part.rows, missing)
    warnings = []  # what must be said beside the test score
    if test and test_table and chosen.time is not None:
        warnings += _time_warnings(rows, test, table, test_table, chosen.time, missing)
    if test and config.test_overlap == "keep":
        rows, test, test_table = _with_overlap_counted(rows, test), None, None
    # The rows of both files are grouped as one table, in which the test rows come last.
    both = part
    if test:
        both = Part(stack([part.x, test.x]), stack([part.y, test.y]), stack([part.rows, test.rows]))

    relatives = groups = None
    if config.group == "none":
        rows = replace(rows, group_note="each row goes by itself, as dataset.group=none asks")
    else:
        places = _places(rows, table, test_table, chosen, config)
        ids = _ids(rows, both, places, chosen, config, missing)
        related = {f"rows with the same {table.title(j)}": ids[j] for j in sorted(ids)}
        lacking = [j for j in sorted({*ids, *chosen.groups}) if test and len(places[j]) == 1]
        if lacking and test_table:
            warnings.append(_unchecked(listed(map(table.title, lacking)), test_table, config))
        together, copies = _copies(rows, both, config.group_copies)
        if test and rows.texts and together == "near" and config.group_copies is None:
            exact = _copies(rows, both, True)[1]
            similar = _seen_in_training(copies, part).sum() - _seen_in_training(exact, part).sum()
            if 0 < similar <= len(test) / 10:  # independent texts have a few near copies too
                together, copies = True, exact
                warnings.append(
                    f"The score includes {counted(similar, 'test row')} with nearly the words of a "
                    "training row. To set those aside, add dataset.group_copies=near."
                )
        repeats = len(both) - np.count_nonzero(np.bincount(copies))
        if together and repeats:
            kind = f"{'near ' * (together == 'near')}copies of a {'text' if rows.texts else 'row'}"
            related[f"{kind} ({repeats:,})"] = copies
        relatives = grouping.joined(list(related.values()))
        length, stretches = _stretches(rows, both, relatives, when, config.group_neighbours)
        if stretches is not None:
            related[f"stretches of about {counted(length, 'neighbouring row')}"] = stretches
        elif config.group_neighbours is None and when is None:
            _refuse_shuffled_series(rows, table, chosen, relatives, missing)
        groups = grouping.joined([each for each in (relatives, stretches) if each is not None])

        choices: dict[str, Any] = {"group_copies": together, "group_neighbours": length}
        if config.group == "auto":
            choices["group"] = TableConfig.as_group(tuple(map(table.key, sorted(ids))))
        note = "each row goes by itself, as no ids, copies or similar neighbours were found"
        if groups is not None:
            count = counted(len(np.unique(groups[: len(part)])), "group")
            note = f"related rows stay on one side, in {count}: {listed(related)}"
            if rows.test and (not test or lacking or stretches is not None):
                note = f"within the training rows, {note}"
        elif when is not None:
            note = ""
        elif given := _given_keys(config):
            note = f"each row goes by itself, given {listed(given)}"
        elif repeats:
            note = "each row goes by itself, as repeated rows seem to be equal by chance"
        rows = replace(rows, choices={**rows.choices, **choices}, group_note=note)

    if groups is not None:
        rows = replace(rows, part=replace(part, groups=groups[: len(part)]))
    if chosen.time is not None and when is not None:
        # A left-out row gets the values of the next row, and is never looked up.
        place = np.searchsorted(part.rows, np.arange(part.rows[-1] + 1))
        by_row = None if relatives is None else relatives[place]
        rows = replace(rows, timeline=Timeline(table.title(chosen.time), when[place], by_row))
    if test:
        test = replace(test, groups=None if groups is None else groups[len(part) :])
        rows = _with_overlap_set_aside(rows, test, relatives, config)
        if config.group != "none" and not rows.leaked:
            warnings += _nearness_warnings(rows)
    if warnings and rows.test and rows.leaked < len(rows.test):
        rows = replace(rows, test_note=" ".join([rows.test_note, *warnings]).strip())
    return rows


def _copies(rows: Rows, both: Part, together: bool | str | None) -> tuple[bool | str, Array]:
    """Returns the value for `dataset.group_copies`, which None leaves open, and its groups."""
    if together is False:
        return False, np.arange(len(both))
    if rows.texts:
        return _text_copies(rows.texts, both.rows, together)
    copies = grouping.by_copy(both.x)
    if together is None:
        together = measurements.repeats_are_copies(both.x, copies)
        if together and measurements.has_near_copies(both.x, copies):
            together = "near"
    return together, grouping.by_near_copy(both.x) if together == "near" else copies


def _text_copies(
    texts: "Texts", rows: Array, together: bool | str | None
) -> tuple[bool | str, Array]:
    """Returns what `_copies` does, for free text. None becomes `near` if that joins more rows."""
    from pipeline.datasets.roles import near_texts  # this imports SciPy, which is slow

    columns = texts.copies(rows)
    exact = grouping.by_text(columns)
    if together is True:
        return True, exact
    merged = [
        near_texts.merged(words, rows, copies)
        for words, copies in zip(texts.words.values(), columns, strict=True)
    ]
    if all(map(np.array_equal, merged, columns)):
        return together or True, exact
    # With several columns, `by_text` may give up some exact copies to avoid a chain.
    near = grouping.joined([exact, grouping.by_text(merged)])
    if near is None or (together is None and near.max() + 1 == len(np.unique(exact))):
        return True, exact
    return "near", near


def _equal_rows(rows: Rows, test: Part) -> Array:
    """Returns, for the training rows and then the test rows, the first with the same features."""
    x = stack([rows.part.x, test.x])
    if rows.texts:
        x = np.column_stack([x, *rows.texts.copies(np.concatenate([rows.part.rows, test.rows]))])
    return grouping.by_copy(x)


def _space(rows: Rows, x: Array) -> Space:
    if is_sparse(x):
        return Space(sparse_guards.Columns(x), np.zeros(x.shape[1], bool))  # type: ignore[arg-type]
    encoding = rows.encoding
    return Space(list(x.T), [name in encoding.categories for name in encoding.columns])


def _unchecked(names: str, test_table: Table, config: TableConfig) -> str:
    """Returns a warning that the test file lacks id columns, or refuses if the user named them."""
    if config.group != "auto" and "group" not in config.guessed:
        raise BadInput(
            f"dataset.group names {names}, which the test rows of {test_table.file} lack. Add it "
            "there under that name, or skip the check for groups that are also in the training "
            "rows with dataset.test_overlap=keep."
        )
    return (
        f"The test rows have no {names}, so they could not be checked for training's individuals."
    )


def _nearness_warnings(rows: Rows) -> list[str]:
    """Returns a warning if the test rows that are left lie suspiciously near to training rows."""
    part, test = rows.part, rows.test
    if not test or rows.texts:  # the ordinary columns alone don't tell how near two texts are
        return []
    space = _space(rows, stack([part.x, test.x]))
    groups = (each.rows if each.groups is None else each.groups for each in (part, test))
    nearer = measurements.nearer_than_new_rows(space, *groups)
    if nearer.size < max(0.3, 2.5 * nearer.error):  # a mere warning needs no clear sign
        return []
    return [
        "Many test rows lie nearer to a training row than new rows would, as near copies or rows "
        "of one recording do, so this score is probably too high."
    ]


def _time_warnings(
    rows: Rows, test: Part, table: Table, test_table: Table, time: int, missing: Collection[str]
) -> list[str]:
    """Returns a warning unless the test rows are known to be as late as the last training row."""
    title, place = table.title(time), _place(table, test_table, time)
    if place is None:
        return [f"The test rows have no {title}, so they may be earlier than training rows."]
    # Dates are only ranked, so those of both files must be read as one column.
    spelled = [cells.spellings(table, time), cells.spellings(test_table, place)]
    column = Column(pa.concat_arrays([pa.array(texts).take(index) for texts, index in spelled]))
    joint = replace(table, names=[table.names[time]], columns=[column], lines=None, label=None)
    try:
        when = times.read(joint, 0, np.concatenate([rows.part.rows, test.rows]), missing)
    except BadInput:
        return [f"The test rows' {title} could not be read, so they may be earlier than training."]
    trained, tested = np.split(when, [len(rows.part)])
    if not (early := np.count_nonzero(tested < trained.max())):
        return []
    return [
        f"By {title}, {early:,} of the {len(test):,} test rows are earlier than the last training "
        "row, so this is no score on the future."
    ]


def _refuse_shuffled_series(
    rows: Rows, table: Table, chosen: Roles, relatives: Array | None, missing: Collection[str]
) -> None:
    """Raises BadInput if the rows resemble their neighbours in the order of a left-out date."""
    for j in (j for j in chosen.maybe_groups if identifiers.holds_dates(table, j)):
        firsts = _one_of_each(np.arange(len(rows.part))[: 20 * measurements.SAMPLE], relatives)
        try:
            when = times.read(table, j, rows.part.rows[firsts], missing)
        except BadInput:
            continue
        if _are_a_series(rows, firsts[np.argsort(when, kind="stable")]):
            raise BadInput(
                f"In the order of {table.title(j)}, the rows of {table.file} resemble their "
                "neighbours, so a random split would give too high a score. Test on the latest "
                f"rows with {table.setting('time', j)}, or split at random anyway with "
                "dataset.group_neighbours=0."
            )


def _one_of_each(order: Array, relatives: Array | None) -> Array:
    """Returns the first row of each group. Rows that stay together need no other reason to."""
    if relatives is None:
        return order
    return np.asarray(order[np.sort(np.unique(relatives[order], return_index=True)[1])])


def _are_a_series(rows: Rows, order: Array) -> bool:
    space = _space(rows, rows.part.x)
    return measurements.neighbours_are_alike(space, rows.part.y, order).exceeds(0.35)


def _given_keys(config: TableConfig) -> list[str]:
    """Returns the keys by which the user turned off a check for related rows."""
    turned_off = {"group": (), "group_copies": False, "group_neighbours": 0}
    return [
        f"dataset.{key}={json.dumps(value)}"
        for key, value in turned_off.items()
        if getattr(config, key) == value and key not in config.guessed
    ]


def _giveaways(rows: Rows) -> list[str]:
    """Returns a note on the columns that give the label by themselves, if there are any."""
    columns, x = sparse_guards.telling_columns(rows.part.x)
    found = columns[measurements.columns_that_give_the_label(x, rows.part.y)].tolist()
    if not found or rows.part.x.shape[1] == 1:
        return []
    names = listed((rows.encoding.columns[j] for j in found), 3)
    return [
        f"{'Each of ' if found[1:] else ''}{names} alone gives the label. If new rows won't have "
        "it before their label is known, leave it out with dataset.drop."
    ]


Places = dict[int, list[tuple[Table, int]]]


def _places(
    rows: Rows, table: Table, test_table: Table | None, chosen: Roles, config: TableConfig
) -> Places:
    """Returns where each column is in the training table and, if it is there, in the test table."""
    places = {j: [(table, j)] for j in range(len(table.names))}
    if test_table is None:
        return places
    features, _ = matching.match(test_table, rows.encoding, rows.classes)
    found = {} if table.matrix else dict(zip(chosen.features, features, strict=True))
    found |= {j: _place(table, test_table, j) for j in places.keys() - found.keys()}
    for j, place in found.items():
        if place is not None:
            places[j].append((test_table, place))
    return places


def _place(table: Table, test_table: Table, position: int) -> int | None:
    """Returns where the test table has a column of the training table that is no feature."""
    if table.named and test_table.named:
        return test_table.find(table.names[position])
    return position if len(test_table.names) == len(table.names) else None


def _ids(
    rows: Rows,
    both: Part,
    places: Places,
    chosen: Roles,
    config: TableConfig,
    missing: Collection[str],
) -> dict[int, Array]:
    """Returns the groups that each id column makes, where the column ties any rows together."""

    def groups_by(j: int) -> Array:
        found = grouping.by_id(places[j], missing)
        if both.rows[-1] >= len(found):  # the test file lacks the column, so its rows have no ids
            found = np.append(found, found.max() + 1 + np.arange(both.rows[-1] + 1 - len(found)))
        return found[both.rows]

    ids = {j: groups_by(j) for j in chosen.groups}
    ids = {j: found for j, found in ids.items() if grouping.largest(found) > 1}
    if config.group != "auto":
        return ids
    # Names and numbers may be equal by chance, as when each file counts its rows from 1. And an
    # id that each file has only once for each individual shows itself only in both together.
    maybe = {j: groups_by(j) for j in chosen.maybe_groups if j not in chosen.groups}
    maybe = {j: found for j, found in maybe.items() if grouping.largest(found) > 1}
    if is_sparse(both.x):  # no id is looked for among these, so they need no positions
        x = sparse_guards.telling_columns(both.x)[1].T
        features = {-1 - k: Values(column, False) for k, column in enumerate(x)}
    else:
        features = {
            j: Values(both.x[:, k], name in rows.encoding.categories)
            for k, (j, name) in enumerate(zip(chosen.features, rows.encoding.columns, strict=True))
        }
    related = identifiers.related_among(maybe, features, both.y) if maybe else []
    for j in related:
        before, after = (grouping.joined([*ids.values(), *more]) for more in ([], [maybe[j]]))
        # A filler such as `unknown` would tie unrelated rows, and common names would chain them.
        if grouping.largest(after) <= max(20, len(both) / 10, 2 * grouping.largest(before)):
            ids[j] = maybe[j]
    unnamed = {
        j: values for j, values in features.items() if j >= 0 and j not in chosen.categorical
    }
    if unnamed and len(both) > len(rows.part) and not rows.encoding.image:
        found = identifiers.find(unnamed, both.y, list(ids.values()))
        ids |= {j: groups_by(j) for j in found if found[j] is not Verdict.UNCLEAR and j not in ids}
    return ids


def _stretches(
    rows: Rows, both: Part, relatives: Array | None, when: Array | None, length: int | None
) -> tuple[int, Array | None]:
    """Returns the length of the stretches of neighbouring rows, and each row's stretch.

    A `length` of None is measured. With `dataset.time`, neighbours are neighbours in time.
    """
    count = len(rows.part)
    order = np.arange(count) if when is None else np.argsort(when, kind="stable")

    def cut(length: int) -> Array:
        found = np.empty(len(both), int)
        for number, file in enumerate([order, np.arange(count, len(both))]):
            if len(file):
                own = None if relatives is None else relatives[file]
                found[file] = number * count + grouping.by_stretch(both.x[file], length, own)
        return found

    if length is not None:
        return length, cut(length) if length > 1 else None
    firsts = _one_of_each(order, relatives)
    if not _are_a_series(rows, firsts):
        return 0, None
    reach = measurements.reach(_space(rows, rows.part.x), firsts) * count // len(firsts)
    # Long stretches leak least at their ends, but folds and classes each need several of them.
    length = max(min(4 * reach, count // 25), math.ceil(1.25 * reach))
    fewest = max(15 if count < 500 else 12, 4 * len(rows.classes))
    length = max(2, min(length, count // fewest))
    while length > 1:
        stretches = cut(length)
        groups = stretches if relatives is None else grouping.joined([relatives, stretches])
        if groups is not None and grouping.largest(groups[:count]) <= count / 3:
            return length, stretches
        length //= 2  # ids or copies chain the stretches into one
    raise BadInput(
        f"{rows.name} can't be split: keeping its similar neighbouring rows, its ids and its "
        "copies together puts over a third of the rows in one group. Keep only the neighbours "
        "together with dataset.group=[] dataset.group_copies=false, or only the ids and copies "
        "with dataset.group_neighbours=0."
    )


def _seen_in_training(groups: Array, train: Part) -> Array:
    """Returns which test rows share a group with a training row. The test rows come last."""
    return np.isin(groups[len(train) :], groups[: len(train)])


def _with_overlap_set_aside(
    rows: Rows, test: Part, relatives: Array | None, config: TableConfig
) -> Rows:
    """Returns the rows without the test rows that share a copy or a group with training."""
    count = len(rows.part)
    is_seen = np.zeros(len(test), bool)
    if relatives is not None:
        is_seen = _seen_in_training(relatives, rows.part)
    note = ""
    if config.group == "none" or len(test) == count:
        copies = _equal_rows(rows, test)
        if np.array_equal(np.sort(copies[:count]), np.sort(copies[count:])):
            is_seen[:] = True  # whatever the keys say, the training file itself is no test
        elif config.group == "none" and (equal := np.count_nonzero(copies[count:] < count)):
            note = (
                f"{equal:,} of the {len(test):,} test rows have the features of a training row, "
                "and are scored because of dataset.group=none."
            )
    if is_seen.all():
        note = "Every test row shares a copy or a group with training."
        return replace(rows, test=test, leaked=len(test), test_note=note)
    if is_seen.any():
        note = (
            f"Set aside {is_seen.sum():,} of the {len(test):,} test rows, which share a copy or a "
            "group with training."
        )
        test = test.take(~is_seen)
    return replace(rows, test=test, test_note=note)


def _with_overlap_counted(rows: Rows, test: Part) -> Rows:
    """Counts the test rows that are also training rows, for `dataset.test_overlap=keep`.

    Stored runs are checked against this count, so the rule may never change.
    """
    x, count = rows.part.x, len(rows.part)
    copies = _equal_rows(rows, test)
    trained, tested = copies[:count], copies[count:]
    if not (shared := int(np.count_nonzero(tested < count))):
        return rows
    values = [len(np.unique(column)) for column in sparse_guards.telling_columns(x)[1].T]
    possible, different = math.prod(values), len(np.unique(trained))
    is_natural = (
        max(values) <= 12 and possible <= count and (different <= 16 or 2 * different >= possible)
    )
    if is_natural and not rows.texts and not np.array_equal(np.sort(trained), np.sort(tested)):
        return rows
    note = f"The training file has {shared:,} of the {len(test):,} test rows"
    note += "." if shared == len(test) else ", which flatter the score."
    return replace(rows, leaked=shared, test_note=note)
