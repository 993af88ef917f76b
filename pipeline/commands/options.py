"""Reads the key=value overrides of a subcommand, without the cost of starting Hydra."""

import re
from collections.abc import Sequence
from typing import Any

from pipeline.config import Tracking
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.validation import validate_tracking

ANY_KEY = ("",)  # the prefixes for a subcommand that takes every override


def section(words: Sequence[str], name: str) -> dict[str, Any]:
    """Returns the values, as text, that the words give for one section of the config."""
    found = {}
    for word in words:
        if match := re.fullmatch(rf"\+*{name}\.(\w+)=(['\"]?)(.*)\2", word, re.DOTALL):
            found[match[1]] = None if match[3] == "null" else match[3]
    return found


def tracking(words: Sequence[str], also: tuple[str, ...] = ()) -> Tracking:
    """Returns the store that the words choose. Refuses other words, unless `also` starts them."""
    for word in words:
        if not word.lstrip("+").startswith(("tracking.uri=", "tracking.experiment=", *also)):
            key = shortened(word.partition("=")[0])
            raise BadInput(f"This subcommand takes no {key}. See its --help.")
    return validate_tracking(section(words, "tracking"))
