"""The keys that say how a file is read, and what its columns hold."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import field_validator

from pipeline.config.keys import Columns, Meaning, Section, Text, Whole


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
    """How a run read one file. Without a digest, it holds for whichever file is there."""

    sha256: str | None = None  # the start of the digest of its bytes
    names_sha256: str | None = None  # the start of the digest of its columns' names


class ColumnKeys(Section):
    """The keys that say what a table's columns and cells mean."""

    test_sheet: Annotated[Text | None, Meaning.NAME] = None
    label: Annotated[Text | None, Meaning.NAME | Meaning.GUESSED] = None
    pair: Annotated[tuple[Text, Text] | Text | None, Meaning.NAMES]
    drop: Annotated[Columns, Meaning.NAMES | Meaning.PREPARES]
    categorical: Annotated[Columns, Meaning.NAMES | Meaning.PREPARES]
    scale: Annotated[
        Literal["auto", "standard", "sparse", "pixels", "none"],
        Meaning.SPLITS | Meaning.PREPARES | Meaning.GUESSED,
    ] = "auto"
    merge_case: Annotated[bool | None, Meaning.PREPARES]
    missing: Annotated[Columns | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED] = None
    keep_na: Annotated[Columns | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED] = None
    declared_categories: Annotated[bool, Meaning.PREPARES] = False
    tick_boxes: Annotated[bool, Meaning.PREPARES] = False
    tidy_classes: bool = False

    @property
    def is_replay(self) -> bool:
        """Whether a run has recorded these keys, so that no question about them is asked again."""
        return self.keep_na is not None and getattr(self, "read_as", None) is not None

    @field_validator("drop", "categorical", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)

    @field_validator("missing", "keep_na", mode="before")
    @classmethod
    def _automatic_or_many(cls, value: Any) -> Any:
        return automatic_or_many(value)


def automatic_or_many(value: Any) -> Any:
    """Returns None for a choice that is left to the run, and otherwise a list."""
    items = value if isinstance(value, list | tuple) else [value]
    if value is None or list(items) == ["auto"]:
        return None
    return [item for item in items if item != ""]
