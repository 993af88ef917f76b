"""Keys that take one of two kinds of value. A wrong one is told of both."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from pipeline.config.keys import Count, Positive, Whole


def _should_be(words: str) -> WrapValidator:
    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"should be {words}") from None

    return WrapValidator(check)


Epochs = Annotated[Whole | Literal["auto"], _should_be("auto, or a whole number from 0 on")]
Degree = Annotated[
    Annotated[Count, Field(le=100)] | Literal["auto"],
    _should_be("auto, or a whole number from 1 to 100"),
]
Gamma = Annotated[Positive | Literal["auto"], _should_be("auto, or a number above 0")]
Width = Annotated[Count, Field(le=100_000)]
Widths = Annotated[
    Width | Annotated[tuple[Width, ...], Field(min_length=1, max_length=20)],
    _should_be("a whole number from 1 to 100,000, or a list of 1 to 20 such as [128,64]"),
]
