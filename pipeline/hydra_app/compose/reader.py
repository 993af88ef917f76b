"""Reading `key=value` words."""

from collections.abc import Iterable, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from pipeline.hydra_app.compose import hydra_internals, ranges
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened


class Reader:
    """Reads each word once, as a sweep has the same few in all its jobs."""

    def __init__(self, loader: hydra_internals.Loader) -> None:
        self._loader, self._parser = loader, OverridesParser.create(loader)
        hydra_internals.wrap_functions(self._parser, ranges.FUNCTIONS)
        self._read: dict[str, Override] = {}
        self._groups: dict[str, bool] = {}

    def read(self, words: Iterable[str]) -> list[Override]:
        return [self._read.get(word) or self._parse(word) for word in words]

    def _parse(self, word: str) -> Override:
        try:
            self._read[word] = self._parser.parse_overrides([word])[0]
        except HydraException as error:
            if isinstance(error.__cause__, BadInput):
                raise error.__cause__ from None
            raise BadInput(
                f"Can't read {shortened(word, 80)}. An override is key=value, and a value with "
                """special characters needs quotes inside: "key='value'"."""
            ) from None
        return self._read[word]

    def for_hydra(self, override: Override) -> bool:
        """Whether it chooses from a group or sets Hydra itself, and so needs composing."""
        key = override.key_or_group
        if key not in self._groups:
            self._groups[key] = "." not in key and hydra_internals.is_group(self._loader, key)
        is_choice = self._groups[key] and not isinstance(override.value(), dict)
        return is_choice or override.is_hydra_override()


def lines(overrides: Sequence[Override]) -> tuple[str, ...]:
    return tuple(str(override.input_line) for override in overrides)
