"""The keys of `dataset=file`, and how a run records the choices that it made for them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pipeline.config.data import DataConfig
from pipeline.config.grouping import GroupKeys
from pipeline.config.keys import FilePath, Fraction, Meaning
from pipeline.config.reading import ColumnKeys, Layout, Reading
from pipeline.runtime.text import shortened


class File(GroupKeys, ColumnKeys, Reading, DataConfig):
    path: Annotated[FilePath, Meaning.PATH]
    test_path: Annotated[FilePath | None, Meaning.PATH]
    test_fraction: Annotated[Fraction, Meaning.SPLITS]
    guessed: Annotated[tuple[str, ...], Meaning.RECORDED] = ()  # the keys that the run chose
    read_as: Annotated[Layout | None, Meaning.RECORDED] = None
    test_read_as: Annotated[Layout | None, Meaning.RECORDED] = None

    @property
    def title(self) -> str:
        return shortened(Path(self.path).name.lstrip(".").partition(".")[0])

    def ineffective_keys(self) -> dict[str, str]:
        return {"test_fraction": "dataset.test_path gives the test rows"} if self.test_path else {}

    @classmethod
    def automatic(cls) -> dict[str, Any]:
        """The keys that a run can choose by itself, each with the value that asks it to."""
        return {key: cls.model_fields[key].default for key in cls.keys_with(Meaning.GUESSED)}

    def unsplit(self) -> Self:
        guessed = tuple(key for key in self.guessed if key != "scale")
        group = "auto" if self.group == "none" else self.group
        return super().unsplit().model_copy(update={"guessed": guessed, "group": group})

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        if self.group == "none":
            choices = {key: value for key, value in choices.items() if not key.startswith("group")}
        guessed = tuple(
            key
            for key, automatic in self.automatic().items()
            if key in self.guessed or (key in choices and getattr(self, key) == automatic)
        )
        return self.model_copy(update={**choices, "guessed": guessed})

    def guessing_again(self, keys: Iterable[str]) -> Self:
        automatic = self.automatic()
        return self.model_copy(update={key: automatic[key] for key in keys if key in automatic})

    def after_changing(self, changed: Iterable[str]) -> Self:
        keys = set(changed)
        guessed = tuple(key for key in self.guessed if key not in keys)
        config = self.model_copy(update={"guessed": guessed})
        if keys & set(Reading.model_fields):
            unread = {"read_as": None, "test_read_as": None}
            return config.guessing_again(guessed).model_copy(update=unread)
        if "path" in keys and self.read_as and not self.read_as.sha256:
            config = config.model_copy(update={"read_as": Layout()})
        about_columns = {*ColumnKeys.model_fields, *GroupKeys.model_fields}
        if keys & (about_columns - {"scale", "keep_na", "group_copies"}):
            return config.guessing_again(key for key in guessed if key != "label")
        return config
