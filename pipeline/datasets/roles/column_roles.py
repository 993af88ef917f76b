"""What each column is for: the label, a feature, an id that groups rows, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from pipeline.config.file import File
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles import identifiers, label_column
from pipeline.datasets.roles.identifiers import EMPTY, ID, MANY, UNIQUE
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed


@dataclass(frozen=True)
class Roles:
    label: int
    features: list[int]
    categorical: set[int]  # by the user's word
    left_out: list[int]  # apart from `dataset.drop`
    groups: list[int]
    texts: list[int]  # left out. Rows that share one may be related, or may not
    notes: list[str]


def choose(table: Table, config: File, missing: Collection[str]) -> Roles:
    every = range(len(table.names))
    dropped = {table.position("drop", name) for name in config.drop}
    categorical = {table.position("categorical", name) for name in config.categorical}
    named_groups = [table.position("group", name) for name in config.group_columns]
    guessed = {}
    guessing = config.left_out is None or config.group == "auto"
    if guessing:
        guessed = {j: why for j in every if (why := identifiers.why_unused(table, j, missing))}
        guessed = {j: why for j, why in guessed.items() if j not in categorical or why == EMPTY}
    if config.left_out is None:
        set_aside = {j: "dataset.group" for j in named_groups if j not in categorical}
    else:
        listed_out = {table.position("left_out", name) for name in config.left_out}
        kept = {j for j in categorical if not table.columns[j].is_empty}
        set_aside = dict.fromkeys(listed_out - kept, "dataset.left_out")

    if config.label:
        label = table.position("label", config.label)
    else:
        ruled_out = {*dropped, *named_groups, *set_aside}
        unlikely = {j for j, why in guessed.items() if why != EMPTY and config.left_out is None}
        candidates = [j for j in every if j not in ruled_out]
        label = label_column.find(table, candidates, unlikely, missing)
    if label in dropped or label in named_groups:
        key = "drop" if label in dropped else "group"
        raise BadInput(f"{table.title(label)} is the label, so take it out of dataset.{key}.")
    if guessing:
        others = set(every) - {label, *guessed, *categorical}
        guessed |= {
            j: ID for j in others if identifiers.names_individuals(table, j, label, missing)
        }
    guessed.pop(label, None)
    unused = set_aside | guessed if config.left_out is None else set_aside
    unused.pop(label, None)

    reasons = unused | dict.fromkeys(dropped, "dataset.drop")
    gone = listed(f"{table.title(j)} ({reasons[j]})" for j in sorted(reasons))
    features = [j for j in every if j != label and j not in reasons]
    if not features:
        way_out = "Check dataset.drop and dataset.delimiter, or keep them with dataset.left_out=[]."
        if UNIQUE in reasons.values():
            way_out = (
                "Free text is not learned from: turn it into numbers first, such as word counts."
            )
        raise BadInput(f"No feature of {table.file} is left without {gone}. {way_out}")
    groups, texts = named_groups, []
    if config.group == "auto":
        groups = [j for j in sorted(guessed) if guessed[j] == ID]
        texts = [j for j in sorted(guessed) if guessed[j] in (UNIQUE, MANY)]
    notes = [f"Left out: {gone}."] if reasons else []
    return Roles(label, features, categorical, sorted(unused), groups, texts, notes)
