"""The keys that say which rows of a table depend on one another."""

from typing import Annotated, Any

from pydantic import StrictInt, field_validator

from pipeline.config.keys import Columns, Meaning, Section, Text
from pipeline.config.reading import automatic_or_many


class GroupKeys(Section):
    left_out: Annotated[
        tuple[StrictInt | Text, ...] | None, Meaning.NAMES | Meaning.PREPARES | Meaning.GUESSED
    ] = None
    group_copies: Annotated[bool | None, Meaning.GUESSED] = None
    group: Annotated[Text | Columns, Meaning.NAMES | Meaning.GUESSED] = "auto"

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

    @staticmethod
    def as_group(columns: tuple[str, ...]) -> str | tuple[str, ...]:
        return columns[0] if len(columns) == 1 else columns

    @property
    def group_columns(self) -> tuple[str, ...]:
        if isinstance(self.group, tuple):
            return self.group
        return () if self.group in ("auto", "none") else (self.group,)
