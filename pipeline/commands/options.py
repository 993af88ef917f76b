"""The key=value words of a subcommand."""

import re
from collections.abc import Sequence
from typing import Any

from pipeline.config import Tracking
from pipeline.runtime import plugins, secrets, shell
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.validation import validate_tracking


def section(words: Sequence[str], name: str) -> dict[str, Any]:
    """Returns the values that the words give for one section, as text."""
    found = {}
    for word in words:
        if match := re.fullmatch(rf"\+*{name}\.(\w+)=(['\"]?)(.*)\2", word, re.DOTALL):
            found[match[1]] = None if match[3] == "null" else match[3]
    return found


def tracking(words: Sequence[str], also: tuple[str, ...] = ()) -> Tracking:
    """Returns the store that the words choose. Other words must start with one of `also`."""
    for word in words:
        if not word.lstrip("+").startswith(("tracking.uri=", "tracking.experiment=", *also)):
            key = shortened(word.partition("=")[0])
            raise BadInput(f"This subcommand takes no {key}. See its --help.")
    return validate_tracking(section(words, "tracking"))


def again(words: Sequence[str]) -> str:
    """Returns the words that a later command needs, to use the same store and launcher."""
    kept = ("tracking.uri=", "hydra/launcher=", "hydra.launcher.", "hydra.sweep.")
    needed = [word for word in words if word.lstrip("+").startswith(kept)]
    return "".join(
        f" {shell.quoted(secrets.without_secret(word))}" for word in [*needed, *plugins.words()]
    )
