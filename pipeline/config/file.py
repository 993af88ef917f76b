"""The keys of a table: how its file is read, what its columns hold, and which rows belong
together. A run records the choices that it made for them.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import StrictInt, field_validator

from pipeline.config.data import DataConfig
from pipeline.config.keys import Columns, FilePath, Fraction, Meaning, Section, Text, Whole
from pipeline.runtime.text import shortened


class Reading(Section):
    """The keys that settle what a file leaves ambiguous. None means that the reader decides."""

    encoding: Annotated[Text | None, Meaning.PREPARES] = None
    delimiter: Annotated[str | None, Meaning.PREPARES | Meaning.LITERAL] = None
    quote: Annotated[Literal["double", "single", "both", "none"] | None, Meaning.PREPARES] = None
    decimal: Annotated[Literal[".", ","] | None, Meaning.PREPARES | Meaning.LITERAL] = None
    header: Annotated[bool | None, Meaning.PREPARES] = None
    skip_rows: Annotated[Whole | None, Meaning.PREPARES] = None
    sheet: Annotated[Text | None, Meaning.PREPARES | Meaning.NAME] = None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value or "", value)
        if value not in (None, "tabs") and not re.fullmatch(r'[^"\r\n]', value):
            raise ValueError("should be one character, or the word tab, tabs or space")
        return value

    def completed_by(self, other: "Reading") -> Self:
        """Returns these keys, with the values of `other` for those that are None."""
        open_keys = [key for key in Reading.model_fields if getattr(self, key) is None]
        return self.model_copy(update={key: getattr(other, key) for key in open_keys})


class Layout(Reading):
    """How a run read one file. If `sha256` is None, these settings apply to any file."""

    sha256: str | None = None  # the start of the digest of its bytes
    names_sha256: str | None = None  # the start of the digest of its columns' names


class ColumnKeys(Section):
    """The keys that say what a table's columns and cells mean."""

    label: Annotated[Text | None, Meaning.NAME | Meaning.GUESSED] = None
    pair: Annotated[tuple[Text, Text] | Text | None, Meaning.NAMES]
    drop: Annotated[Columns, Meaning.NAMES | Meaning.PREPARES]
    categorical: Annotated[Columns, Meaning.NAMES | Meaning.PREPARES]
    text: Annotated[Columns | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED] = ()
    scale: Annotated[
        Literal["auto", "standard", "sparse", "pixels", "none"],
        Meaning.SPLITS | Meaning.PREPARES | Meaning.GUESSED,
    ] = "auto"
    merge_case: Annotated[bool | None, Meaning.PREPARES]
    missing: Annotated[Columns | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED] = None
    # In these columns, `NA` is a value and not a gap.
    keep_na: Annotated[Columns | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED] = None
    # Whether the types that a file declares or stores decide which columns are categories.
    declared_categories: Annotated[bool, Meaning.PREPARES] = False
    # Whether the gaps in a column with only one value mean "no", and are not filled in.
    tick_boxes: Annotated[bool, Meaning.PREPARES] = False
    # Whether the class `1.0e+00` is named `1`, and `+` is the positive class beside `-`.
    tidy_classes: bool = False
    # Whether wide rows from a sparse format stay sparse.
    sparse: Annotated[bool, Meaning.PREPARES] = False

    @property
    def is_replay(self) -> bool:
        """Whether a run has recorded these keys, so that no question about them is asked again."""
        return self.keep_na is not None and getattr(self, "read_as", None) is not None

    @field_validator("drop", "categorical", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)

    @field_validator("missing", "keep_na", "text", mode="before")
    @classmethod
    def _automatic_or_many(cls, value: Any) -> Any:
        return automatic_or_many(value)


def automatic_or_many(value: Any) -> Any:
    """Returns None for a choice that is left to the run, and otherwise a list."""
    items = value if isinstance(value, list | tuple) else [value]
    if value is None or list(items) == ["auto"]:
        return None
    return [item for item in items if item != ""]


class GroupKeys(Section):
    """The keys that say which rows of a table depend on one another."""

    left_out: Annotated[
        tuple[StrictInt | Text, ...] | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED
    ] = None
    # Whether equal rows stay together. With "near", so do rows that are almost equal.
    group_copies: Annotated[bool | Literal["near"] | None, Meaning.GUESSED] = None
    group: Annotated[Text | Columns, Meaning.NAMES | Meaning.GUESSED] = "auto"
    # The mean length of the stretches of neighbouring rows that stay together, or 0 for none.
    group_neighbours: Annotated[Whole | None, Meaning.GUESSED] = 0
    # What becomes of the rows of a test file that share a copy or a group with training.
    test_overlap: Literal["set_aside", "keep"] = "keep"
    time: Annotated[Text | None, Meaning.NAME] = None

    @field_validator("left_out", mode="before")
    @classmethod
    def _automatic_or_columns(cls, value: Any) -> Any:
        return automatic_or_many(value)

    @field_validator("group", mode="before")
    @classmethod
    def _word_or_columns(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return cls.as_group(tuple(value))
        return "none" if value is None else value

    @field_validator("group_neighbours", mode="before")
    @classmethod
    def _automatic_or_length(cls, value: Any) -> Any:
        return None if value == "auto" else 0 if value is False else value

    @staticmethod
    def as_group(columns: tuple[str, ...]) -> str | tuple[str, ...]:
        """Returns the value of `group` that names these columns."""
        return columns[0] if len(columns) == 1 else columns

    @property
    def group_columns(self) -> tuple[str, ...]:
        if isinstance(self.group, tuple):
            return self.group
        return () if self.group in ("auto", "none") else (self.group,)


class TableConfig(GroupKeys, ColumnKeys, DataConfig):
    """The keys of every table, whether it comes from a file, a loader or `data=`."""

    test_fraction: Annotated[Fraction, Meaning.SPLITS]
    guessed: Annotated[tuple[str, ...], Meaning.RECORDED] = ()  # the keys that the run chose
    read_as: Annotated[Layout | None, Meaning.RECORDED] = None

    def ineffective_keys(self) -> dict[str, str]:
        reason = "dataset.group=none splits row by row"
        keys = ("group_copies", "group_neighbours") if self.group == "none" else ()
        return dict.fromkeys(keys, reason)

    def reads_otherwise(self, changed: set[str]) -> bool:
        """Whether changing these keys gives another table, for which no guess holds any more."""
        return False

    @classmethod
    def automatic(cls) -> dict[str, Any]:
        """Returns the keys that a run can choose by itself, each with the value that asks it to."""
        defaults = {key: cls.model_fields[key].default for key in cls.keys_with(Meaning.GUESSED)}
        # The defaults of these two are for runs that are older than the keys.
        return defaults | {"group_neighbours": None, "text": None}

    def unsplit(self) -> Self:
        guessed = tuple(key for key in self.guessed if key != "scale")
        return super().unsplit().model_copy(update={"guessed": guessed})

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        guessed = tuple(
            key
            for key, automatic in self.automatic().items()
            if key in self.guessed or (key in choices and getattr(self, key) == automatic)
        )
        return self.model_copy(update={**choices, "guessed": guessed})

    def guessing_again(self, keys: Iterable[str]) -> Self:
        """Returns the config with these keys left to the run again."""
        automatic = self.automatic()
        return self.model_copy(update={key: automatic[key] for key in keys if key in automatic})

    def after_changing(self, changed: Iterable[str]) -> Self:
        keys = set(changed)
        guessed = tuple(key for key in self.guessed if key not in keys)
        config = self.model_copy(update={"guessed": guessed})
        if self.reads_otherwise(keys):
            unread = dict.fromkeys({"read_as", "test_read_as"} & type(self).model_fields.keys())
            return config.guessing_again(guessed).model_copy(update=unread)
        if "path" in keys and self.read_as and not self.read_as.sha256:
            config = config.model_copy(update={"read_as": Layout()})
        about_columns = {*ColumnKeys.model_fields, *GroupKeys.model_fields, "test_sheet"}
        if keys & (about_columns - {"scale", "keep_na", "group_copies", "group_neighbours"}):
            return config.guessing_again(key for key in guessed if key != "label")
        return config


class File(Reading, TableConfig):
    path: Annotated[FilePath, Meaning.PATH]
    test_path: Annotated[FilePath | None, Meaning.PATH]
    test_sheet: Annotated[Text | None, Meaning.NAME] = None
    test_read_as: Annotated[Layout | None, Meaning.RECORDED] = None

    @property
    def title(self) -> str:
        return shortened(Path(self.path).name.lstrip(".").partition(".")[0])

    def ineffective_keys(self) -> dict[str, str]:
        found = super().ineffective_keys()
        is_workbook = ".xls" in self.path.lower()
        if self.test_path or (self.test_sheet and is_workbook):
            key = "test_path" if self.test_path else "test_sheet"
            found["test_fraction"] = f"dataset.{key} gives the test rows"
        return found

    def reads_otherwise(self, changed: set[str]) -> bool:
        return bool(changed & Reading.model_fields.keys())

    def choices(self) -> dict[str, Any]:
        """Returns what a run chose for the file, and would choose for any split of its rows."""
        keys = (*self.unsplit().guessed, "read_as", "test_read_as")
        return {key: getattr(self, key) for key in keys}
