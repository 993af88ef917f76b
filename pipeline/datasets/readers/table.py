"""The table that every kind of file is read into: named columns of numbers or of text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

from pipeline.config.reading import Reading
from pipeline.datasets.data import check_size
from pipeline.datasets.readers.column import Column
from pipeline.model import Array
from pipeline.model.encoding import canonical, comparable
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
LABEL_NAME = re.compile(
    "labels?|class(e|es|label)?|target|species|variety|outcome|diagnosis|survived|klasse|clase"
    "|类别|标签|类型标签"
)
ID_NAME = re.compile(
    r"(?i:(.*[\s_.-])?(id|uuid)|id[\s_.-]?(no|num|number)|row[\s_.-]?(id|no|names?|number)?|index|idx"
    r"|no\.|#|unnamed: \d+(\.\d+)?|__index_level_\d+__|编号|序号)|.*[a-z]I[dD]"
)


@dataclass(frozen=True, eq=False)
class Table:
    file: str
    names: list[str]
    columns: list[Column]
    named: bool = False  # the names come from the file
    lines: Array | None = None  # each row's number in the file
    label: int | None = None  # the label's position, if the format says which column it is
    label_is_last: bool = False  # the format's custom is that the last column is the label
    image: list[int] | None = None  # the shape of a row, in a format that has one
    sparse: bool = False  # a column that is absent is all zeros
    reading: Reading = field(default_factory=Reading)  # the values that the file was read with
    sha256: str = ""  # the digest of the unpacked file
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def decimal(self) -> str:
        return self.reading.decimal or "."

    def read_with(self, **choices: Any) -> Self:
        return replace(self, reading=self.reading.model_copy(update=choices))

    def key(self, column: int) -> str:
        """Returns the name or the number by which a config refers to a column."""
        return self.names[column] if self.named else str(column + 1)

    def cell(self, row: int, column: int) -> str:
        """Returns the place of a cell, in the words by which the user would look for it."""
        name = f" ({shortened(self.names[column])})" if self.named else ""
        line = row + 1 if self.lines is None else self.lines[row]
        return f"{self.file}, row {line}, column {column + 1}{name}"

    def title(self, column: int) -> str:
        return shortened(self.names[column]) if self.named else f"column {column + 1}"

    def find(self, name: str) -> int | None:
        """Returns the position of the column of this name, or else of one spelled almost so."""
        return self._positions.get(name, self._positions.get(comparable(name)))

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {name: j for j, name in enumerate(self.names)}
        return {comparable(name): j for name, j in reversed(exact.items())} | exact

    def position(self, key: str, name: str | int) -> int:
        """Returns the position of a column that a key or a flag gives by name, or by number."""
        if isinstance(name, str) and (found := self.find(name)) is not None:
            return found
        name = str(name)
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        near = get_close_matches(name, self.names, 3) or self.names
        names = f", or a name such as {listed(near)}" if self.named else ", as it has no header"
        raise BadInput(
            f"{key if key.startswith('--') else f'dataset.{key}'} is {shortened(name)}, but "
            f"{self.file} has no such column. Give a number from 1 to {len(self.names):,}{names}."
        )

    def without(self, positions: Iterable[int]) -> Self:
        gone = set(positions)
        kept = [j for j in range(len(self.names)) if j not in gone]
        names = [self.names[j] for j in kept] if self.named else numbered(len(kept))
        return replace(self, names=names, columns=[self.columns[j] for j in kept])


def numbered(count: int) -> list[str]:
    return [f"column {j + 1}" for j in range(count)]


def distinct(names: Sequence[str]) -> list[str]:
    """Returns a different name for each column. A nameless first one gets pandas' `Unnamed: 0`."""
    taken: dict[str, None] = {}
    for j, name in enumerate(names):
        name = name or (f"column {j + 1}" if j else "Unnamed: 0")
        taken[f"{name} (column {j + 1})" if name in taken else name] = None
    return list(taken)


def is_label_name(name: str) -> bool:
    return bool(LABEL_NAME.fullmatch(re.sub(r"[\s_.-]", "", canonical(name))))


def is_id_name(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name))


def check_shape(file: str, rows: int, columns: int) -> None:
    check_size(file, rows, columns, "Use a part of it.")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise BadInput(
            f"{file} has {rows:,} rows and {columns:,} columns, more than the limit of "
            f"{MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns. Use a part of it."
        )
