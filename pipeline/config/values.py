"""The kinds of value that keys take, and the section that holds them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Whole = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, le=10**15)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, lt=2**32)]
Amount = Annotated[float, BeforeValidator(_no_bool), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, BeforeValidator(_no_bool), Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[Amount, Field(lt=1)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
FilePath = Annotated[Text, AfterValidator(lambda path: str(Path(path).expanduser().absolute()))]


class Section(BaseModel):
    """A default here is not today's default, which `conf/` has.

    It is the value for a stored config from before the key existed: what runs did back then.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
