"""Decides what each column is for: the label, a feature, an id that groups rows, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pipeline.config.file import TableConfig
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles import free_text, grouping, identifiers, label_column
from pipeline.datasets.roles.identifiers import (
    COUNTER,
    EMPTY,
    FEWEST_IDS,
    ID,
    MANY,
    UNIQUE,
    Verdict,
)
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed


@dataclass(frozen=True)
class Roles:
    """The roles of a table's columns, which are given by their positions."""

    label: int
    features: list[int]
    categorical: set[int]  # the columns that `dataset.categorical` names
    texts: list[int]  # the features that are free text
    left_out: list[int]  # the columns that are no features, apart from those of `dataset.drop`
    groups: list[int]  # rows with the same value in one of these stay together
    maybe_groups: list[int]  # left-out columns such as names, which group rows if those are related
    time: int | None
    notes: list[str]


def choose(table: Table, config: TableConfig, missing: Collection[str]) -> Roles:
    """Returns the roles that the config gives, and finds those that the config leaves open."""
    every = range(len(table.names))
    dropped = {table.position("drop", name) for name in config.drop}
    categorical = {table.position("categorical", name) for name in config.categorical}
    groups = [table.position("group", name) for name in config.group_columns]
    time = table.position("time", config.time) if config.time else None
    if config.left_out is None:
        given = {j: "dataset.group" for j in groups if j not in categorical}
    else:
        listed_out = {table.position("left_out", name) for name in config.left_out}
        kept = {j for j in categorical if not table.columns[j].is_empty}
        given = dict.fromkeys(listed_out - kept, "dataset.left_out")
    if time is not None:
        given[time] = "dataset.time"
    label = table.position("label", config.label) if config.label else None
    taken: dict[str, Collection[object]]
    taken = {"drop": dropped, "categorical": categorical, "time": [time], "label": [label]}
    texts = free_text.choose(table, config, taken, left_out=given)
    if texts and not config.sparse:
        progress.tell("Free text always gives sparse rows, so dataset.sparse=false has no effect.")
    given = {j: why for j, why in given.items() if j not in texts}
    guessed = {}
    if config.left_out is None or config.group == "auto":
        rest = (j for j in every if j not in texts and j != time)
        guessed = {j: why for j in rest if (why := identifiers.why_unused(table, j, missing))}
        guessed = {j: why for j, why in guessed.items() if j not in categorical or why == EMPTY}

    if label is None:
        ruled_out = {*dropped, *groups, *given, *(texts if config.text else ())}
        unlikely = {j for j, why in guessed.items() if why != EMPTY and config.left_out is None}
        candidates = [j for j in every if j not in ruled_out]
        if not candidates:
            raise BadInput(f"No column of {table.file} is left for the label. Set dataset.label.")
        label = label_column.find(table, candidates, {*unlikely, *texts}, missing)
        texts = [j for j in texts if j != label or config.text]
    for key, named in {"drop": dropped, "group": groups, "time": [time], "text": texts}.items():
        if label in named:
            raise BadInput(f"{table.title(label)} is the label, so take it out of dataset.{key}.")
    guessed.pop(label, None)
    for j in [j for j, why in guessed.items() if why == COUNTER or (why == ID and not table.named)]:
        if identifiers.is_measurement(table, j, table.columns[label].distinct[1], missing):
            del guessed[j]

    maybe_groups = []
    if config.group == "auto":
        maybe_groups = [j for j, why in guessed.items() if why != EMPTY]
        known = {label, time, *guessed, *categorical, *texts}
        verdicts = _verdicts(table, label, [j for j in every if j not in known], guessed, missing)
        for j, verdict in verdicts.items():
            if verdict is not Verdict.UNCLEAR:
                groups.append(j)
            elif j not in dropped and config.left_out is None:
                raise _question(table, j)
            if verdict is Verdict.ID:
                guessed[j] = ID
    unused = guessed | given if config.left_out is None else given
    unused.pop(label, None)

    reasons = unused | dict.fromkeys(dropped, "dataset.drop")
    features = [j for j in every if j != label and j not in reasons]
    if not features:
        raise _no_features(table, reasons)
    notes = _left_out_notes(table, reasons)
    left_out = sorted(unused)
    return Roles(label, features, categorical, texts, left_out, groups, maybe_groups, time, notes)


def _verdicts(
    table: Table, label: int, others: list[int], unused: dict[int, str], missing: Collection[str]
) -> dict[int, Verdict]:
    """Returns the verdict on columns that look like ids, and on `others` that behave like ids."""
    verdicts, groups = {}, []
    for j in (j for j, why in unused.items() if why == ID):
        ids = grouping.by_id([(table, j)], missing)
        if grouping.largest(ids) == 1 or (count := len(np.unique(ids))) == 1:
            continue
        is_clear = count >= FEWEST_IDS or identifiers.FEW_ROWS * count > 2 * len(table)
        verdicts[j] = Verdict.ID if is_clear else Verdict.UNCLEAR
        groups.append(ids)
    if others and not table.image and not table.sparse and len(table) > FEWEST_IDS:
        columns = {j: identifiers.values_of(table, j, missing) for j in others}
        found = identifiers.find(columns, table.columns[label].distinct[1], groups)
        for j, verdict in found.items():
            if verdict is not Verdict.UNCLEAR or not table.columns[j].is_declared_category:
                verdicts[j] = verdict
    return verdicts


def _with_reasons(table: Table, reasons: dict[int, str]) -> str:
    return listed(f"{table.title(j)} ({reasons[j]})" for j in sorted(reasons))


def _left_out_notes(table: Table, reasons: dict[int, str]) -> list[str]:
    """Lists the columns that are no features. Only a guess comes with the way to overrule it."""
    certain = {j: why for j, why in reasons.items() if why.startswith("dataset.") or why == EMPTY}
    guessed = {j: why for j, why in reasons.items() if j not in certain}
    notes = [f"Left out: {_with_reasons(table, certain)}."] if certain else []
    if guessed:
        as_text = "dataset.text or " if {UNIQUE, MANY} & set(guessed.values()) else ""
        notes.append(
            f"Left out: {_with_reasons(table, guessed)}. To learn from such a column, name it in "
            f"{as_text}dataset.categorical, or list only the others in dataset.left_out."
        )
    return notes


def _no_features(table: Table, reasons: dict[int, str]) -> BadInput:
    way_out = "Check dataset.drop and dataset.delimiter, or keep them with dataset.left_out=[]."
    if texts := [j for j in sorted(reasons) if reasons[j] in (UNIQUE, MANY)]:
        way_out = (
            f"The cells of {table.title(texts[0])} have too few words to tell them from names or "
            f"codes. If they are text to learn from, add {table.setting('text', texts[0])}"
        )
    return BadInput(
        f"No feature of {table.file} is left after leaving out {_with_reasons(table, reasons)}. "
        f"{way_out}"
    )


def _question(table: Table, position: int) -> BadInput:
    values = counted(len(table.columns[position].distinct[0]), "value")
    return BadInput(
        f"In {table.file}, are the {values} of {table.title(position)} individuals or categories? "
        "If new rows will have other values, as with patients, keep each one's rows on one side of "
        f"the split with {table.setting('group', position)}. If they will have the same values, "
        f"learn from the column with {table.setting('categorical', position)}."
    )
