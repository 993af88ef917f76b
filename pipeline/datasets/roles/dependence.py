"""Which rows of a table depend on one another, and so must stay on one side of every split."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.config.file import File
from pipeline.datasets.data import Part, Rows
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles import grouping
from pipeline.datasets.roles.column_roles import Roles
from pipeline.runtime.text import counted, listed


def with_groups(
    rows: Rows,
    table: Table,
    test_table: Table | None,
    chosen: Roles,
    config: File,
    missing: Collection[str],
) -> Rows:
    """`rows.part` was made from `table`, and `rows.test` from `test_table`."""
    part, test, notes, leaked = rows.part, rows.test, list(rows.notes), 0
    if test:
        kinds = grouping.kinds(np.concatenate([part.x, test.x]))
        trained, tested = kinds[: len(part)], kinds[len(part) :]
        if shared := np.count_nonzero(tested < len(part)):
            notes.append(
                f"The test part shares {shared:,} of its {len(test):,} rows with training."
            )
            is_a_copy = np.array_equal(np.sort(trained), np.sort(tested))
            if is_a_copy or not grouping.repeats_are_natural(part.x, grouping.different(trained)):
                leaked = int(shared)

    part, choices, note = _grouped(table, part, chosen, config, missing)
    choices = {**rows.choices, **choices}
    return replace(
        rows, part=part, leaked=leaked, choices=choices, notes=tuple(notes), group_note=note
    )


def _grouped(
    table: Table, part: Part, chosen: Roles, config: File, missing: Collection[str]
) -> tuple[Part, dict[str, Any], str]:
    """The part with its groups, the choices that made them, and a note on them."""
    ids = {j: grouping.ids(table, j, missing)[part.rows] for j in chosen.groups}
    for j in chosen.texts:
        ties = list(ids.values())
        numbers = grouping.ids(table, j, missing)[part.rows]
        if grouping.repeats(numbers) and not grouping.makes_a_giant(ties, numbers, part.y):
            ids[j] = numbers
    ids = {j: ids[j] for j in sorted(ids) if grouping.repeats(ids[j])}
    ties = list(ids.values())
    what = [f"rows with the same {table.title(j)}" for j in ids]

    together = config.group_copies
    if together is not False:
        kinds = grouping.kinds(part.x)
        different = grouping.different(kinds)
        if together is None:
            together = different == len(part) or not grouping.repeats_are_natural(part.x, different)
        if together and different < len(part):
            ties.append(kinds)
            what.append(f"copies of a row ({len(part) - different:,})")

    choices: dict[str, Any] = {"group_copies": together}
    if config.group == "auto":
        choices["group"] = File.as_group(tuple(map(table.key, ids)))
    if (groups := grouping.joined(ties)) is None:
        return part, choices, ""
    count = counted(len(np.unique(groups)), "group")
    note = f"Kept on one side of every split, in {count}: {listed(what)}."
    return replace(part, groups=groups), choices, note
