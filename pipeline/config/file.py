"""The keys of a table: how its file is read, what its columns hold, and which rows belong
together. A run records the choices that it made for them.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictInt, field_validator

from pipeline.config.data import DataConfig
from pipeline.config.keys import Columns, FilePath, Fraction, Meaning, Section, Text, Whole, as_list
from pipeline.runtime.text import shortened


def _automatic_or_list(value: Any) -> Any:
    """Returns None for a choice that is left to the run, and otherwise a list."""
    items = list(as_list(value))
    return None if value is None or items == ["auto"] else [item for item in items if item != ""]


OR_AUTOMATIC = BeforeValidator(_automatic_or_list)
ColumnList = Annotated[Columns, BeforeValidator(as_list), Meaning.NAMES | Meaning.PREPARES]
GuessedList = Annotated[
    Columns | None, OR_AUTOMATIC, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED
]


class Reading(Section):
    """The keys that settle what a file leaves ambiguous. None means that the reader decides."""

    encoding: Annotated[Text | None, Meaning.PREPARES] = None
    """The text encoding of the file, such as `gb18030`, `shift_jis` or any other that Python knows.
    `null` detects it."""
    delimiter: Annotated[str | None, Meaning.PREPARES | Meaning.LITERAL] = None
    """The character between the cells, as in `"dataset.delimiter=;"`, or the word `tab`. `space`
    and `tabs` mean one or more of them. `null` detects it."""
    quote: Annotated[Literal["double", "single", "both", "none"] | None, Meaning.PREPARES] = None
    """Which quotation marks enclose a cell. With `none`, they are plain characters. `null` detects
    it."""
    decimal: Annotated[Literal[".", ","] | None, Meaning.PREPARES | Meaning.LITERAL] = None
    """The decimal separator in numbers. `null` detects it."""
    header: Annotated[bool | None, Meaning.PREPARES] = None
    """Whether the first row holds the names of the columns. `null` detects it."""
    skip_rows: Annotated[Whole | None, Meaning.PREPARES] = None
    """The number of lines to skip before the table and its header, such as a title. `null` detects
    it."""
    sheet: Annotated[Text | None, Meaning.PREPARES | Meaning.NAME] = None
    """The sheet of a workbook to train on, by its name or its number from 1. It is needed
    only if several sheets hold a table."""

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
    """The column that holds the class to predict. `null` detects it."""
    pair: Annotated[tuple[Text, Text] | Text | None, Meaning.NAMES]
    """Two classes to train on, the positive class first, as in `"dataset.pair=[cat,dog]"`. `null`
    uses all classes. If there are only two, the later one in sorted order is then positive."""
    drop: ColumnList
    """Columns to leave out, besides those of `dataset.left_out`, as in
    `"dataset.drop=[1,notes]"`."""
    categorical: ColumnList
    """Columns to treat as categories (one-hot encoding), even if they hold numbers, such as
    postcodes, or would be left out."""
    text: GuessedList = ()
    """Columns of free text to learn from, or `[]` for none. `auto` takes the columns that hold
    sentences. See text.md."""
    scale: Annotated[
        Literal["auto", "standard", "sparse", "pixels", "none"],
        Meaning.SPLITS | Meaning.PREPARES | Meaning.GUESSED,
    ] = "auto"
    """How the features are scaled. `standard` gives each column mean 0 and variance 1, `sparse`
    keeps the zeros of columns that are mostly zeros, and `pixels` divides by the brightest pixel
    and treats each row as an image. `auto` chooses from the data."""
    merge_case: Annotated[bool | None, Meaning.PREPARES]
    """Whether labels and categories that differ only in case, such as `a` and `A`, are merged.
    `null` merges them, but stops with an error if both are frequent labels."""
    missing: GuessedList = None
    """The values that mark a cell as missing, as in `"dataset.missing=[?,-999]"`. A list replaces
    the usual ones, such as `?` and `NA`, which `null` stands for. In a column of numbers, the usual
    ones count as well."""
    keep_na: GuessedList = None
    """Columns in which `NA` is a real value, such as a country code, and not a missing one. `null`
    decides from each column's values."""
    declared_categories: Annotated[bool, Meaning.PREPARES] = False
    """Whether a column is categorical if the data declares it so, as ARFF and Parquet can. With
    `false`, its type is guessed as in a CSV file."""
    tick_boxes: Annotated[bool, Meaning.PREPARES] = False
    """Whether the empty cells of a column with only one value, such as the `x` of a tick box, are a
    category of their own. With `false`, they are filled in like other missing values."""
    tidy_classes: bool = False
    """Whether a class written as `1.0e+00` is named `1`, and `+` is the positive class beside `-`.
    With `false`, names stay as written, and `-` is positive."""
    sparse: Annotated[bool, Meaning.PREPARES] = False
    """Whether wide rows from LIBSVM, sparse ARFF or a sparse matrix stay sparse. With `false`, they
    are made dense. See sparse.md."""

    @property
    def is_replay(self) -> bool:
        """Whether a run has recorded these keys, so that ambiguous data is no longer an error."""
        return self.keep_na is not None and getattr(self, "read_as", None) is not None


class GroupKeys(Section):
    """The keys that say which rows of a table depend on one another."""

    left_out: Annotated[
        tuple[StrictInt | Text, ...] | None,
        OR_AUTOMATIC,
        Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED,
    ] = None
    """The columns that the run leaves out by itself, such as ids, row counters, names and empty
    columns. `null` detects them. A list replaces that choice, so `"dataset.left_out=[]"` keeps
    every column."""
    group_copies: Annotated[bool | Literal["near"] | None, Meaning.GUESSED] = None
    """Whether duplicate rows, which have the same features, stay on one side of every split. `near`
    also keeps rows together that are almost equal, and texts that share most of their pairs of
    words, such as a message and its forward. It misses texts of under six words. `null` decides
    from the data."""
    group: Annotated[Text | Columns, Meaning.NAMES | Meaning.GUESSED] = "auto"
    """A column, or a list of columns, such as a patient's id. Rows that share a value there stay on
    one side of every split, which prevents leakage. `auto` detects such a column, and `[]` uses no
    column. `none` or `null` turns off all grouping, also of duplicates and neighbours. See
    splits.md."""
    group_neighbours: Annotated[Whole | None, Meaning.GUESSED] = 0
    """Consecutive rows stay on one side of every split, in blocks of about this many. Use it where
    a row resembles the next, as in a recording. 0 turns it off, and `null` decides from the
    data."""
    test_overlap: Literal["set_aside", "keep"] = "keep"
    """What happens to rows of your own test set that duplicate a training row, or share its group.
    `set_aside` leaves them out of the test score, and `keep` scores them too."""
    time: Annotated[Text | None, Meaning.NAME] = None
    """A column of dates or numbers that orders the rows in time. The test set is then the latest
    rows, and each fold is a period of time."""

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
    """Your own data has these keys, wherever it comes from.

    A column is given by its name, or by its number from 1. See data-files.md.
    """

    test_fraction: Annotated[Fraction, Meaning.SPLITS]
    """The share of each class that is held out at random as the test set, unless you give a test
    set. With `dataset.time`, it is the share of the latest rows. With 0, the training rows are
    scored."""
    guessed: Annotated[tuple[str, ...], Meaning.RECORDED] = ()
    """The keys whose values the run chose by itself."""
    read_as: Annotated[Layout | None, Meaning.RECORDED] = None
    """How the data was read, such as its encoding and its delimiter."""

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
    """Your own data, from a file. Where a file is ambiguous, the error names the key to set."""

    path: Annotated[FilePath, Meaning.PATH]
    """The file to train on. Type the path as it is, with any characters."""
    test_path: Annotated[FilePath | None, Meaning.PATH]
    """A file with labels to test on, in place of a split. For a file without labels, use
    `perceptron predict`."""
    test_sheet: Annotated[Text | None, Meaning.NAME] = None
    """The sheet to test on, in the workbook of `dataset.test_path` or else of `dataset.path`."""
    test_read_as: Annotated[Layout | None, Meaning.RECORDED] = None
    """How the test file was read."""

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
