"""Config keys: the types of their values, what they mean, and the section that holds them."""

from collections.abc import Mapping
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
)


class Meaning(Flag):
    """What the rest of the program must know about a key. It is written on the key's field:

    >>> class Example(Section):
    ...     label: Annotated[str, Meaning.NAME | Meaning.GUESSED]
    ...     rate: float
    >>> Example.keys_with(Meaning.NAME)
    ['label']
    """

    # These four say that the value is the user's own text, which needs no quotes in an override.
    PATH = auto()  # a data file. Runs compare its name and content, because its folder may move
    NAME = auto()  # one name, which may contain an interpolation such as ${seed}
    NAMES = auto()  # a list of names
    LITERAL = auto()  # text in which a comma does not separate the values of a sweep

    # The others say what the key does to a run.
    SEED = auto()  # runs that differ only in seeds are repeats of one config
    DISPLAY = auto()  # it changes what is shown or stored, and never the trained model
    SPLITS = auto()  # it is used only after the rows are loaded, so jobs can share those
    PREPARES = auto()  # it prepares the same rows differently, so such configs are comparable
    GUESSED = auto()  # at the field's default, the run chooses a value and records its choice
    RECORDED = auto()  # the run writes it, and the user does not


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    """Lets a key that takes a list take a single item, or null for no items."""
    if isinstance(value, list | tuple):
        return value
    return [] if value is None else [value]


Whole = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, le=10**15)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, lt=2**32), Meaning.SEED]
Amount = Annotated[float, BeforeValidator(_no_bool), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, BeforeValidator(_no_bool), Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[Amount, Field(lt=1)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
FilePath = Annotated[Text, AfterValidator(lambda path: str(Path(path).expanduser().absolute()))]
Columns = tuple[Text, ...]  # each column is given by its name, or by its number from 1


class Section(BaseModel):
    """A group of keys, such as `dataset` or `train`.

    Today's defaults are in `conf/`. A field's default is the value for a stored config that is
    older than the key, so it must give what runs did before the key existed.

    The docstring below each field explains the key to users. `scripts/make_reference.py` writes
    docs/reference/keys.md from those, and from the docstring of each dataset's and learner's class.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def keys_with(cls, meaning: Meaning) -> list[str]:
        """The keys that have this meaning or, if several are joined by `|`, any of them."""
        return [
            key
            for key, field in cls.model_fields.items()
            if any(isinstance(note, Meaning) and note & meaning for note in field.metadata)
        ]

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = self.unused_keys()
        return {key: value for key, value in dump(self).items() if key not in unused}

    def unused_keys(self) -> list[str]:
        """The keys that a stored config omits, because the section has no use for them."""
        return []

    def ineffective_keys(self) -> dict[str, str]:
        """The keys that the section's other values leave without effect, each with the reason.

        The user is told if they have typed one of these.
        """
        return {}

    @property
    def uses_plugin(self) -> bool:
        """Whether a key of the section names a class or a function of the user's plugin."""
        return False


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested dictionaries as one dictionary with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `flatten`.

    >>> nested({"margin": 1, "params.C": 10})
    {'margin': 1, 'params': {'C': 10}}
    """
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    return tree
