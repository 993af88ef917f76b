"""Takes secrets out of a command's overrides and configs, before anything else sees them.

Only an argument of a classifier can have a secret. Any other key that would hold one is refused.
"""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, Override

from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput

PARAMS = "train.params."


class Masker:
    """Puts `***` in place of one command's secrets, and hands them to `runtime.secrets`."""

    def __init__(self) -> None:
        self._by_key: dict[str, str] = {}

    def masked_word(self, override: Override) -> str:
        """Returns the override as typed, but with `***` for each secret that it gives."""
        word, value = str(override.input_line), override.value()
        if isinstance(value, ChoiceSweep):
            value = [getattr(item, "text", item) for item in value.list]  # a quoted item has `text`
        elif override.is_sweep_override() or override.is_delete():
            return word
        key, _, text = word.partition("=")
        if not override.key_or_group.startswith(PARAMS):
            return word  # `masked_values` finds the secrets of a dictionary, and of any other key
        name = override.key_or_group

        def without_reference(reference: re.Match[str]) -> str:
            is_whole_value = reference[0] == value and secrets.is_secret_name(name)
            secret = os.environ.get(reference[1])
            if not secret or not (is_whole_value or secrets.is_secret_variable(reference[1])):
                return reference[0]
            self._keep(name, {secret})
            return secrets.MASK

        if "${" in text:
            return f"{key}={secrets.ENV_REFERENCE.sub(without_reference, text)}"
        found = secrets.found_in(name, value)
        self._keep(name, found)
        is_whole = found == {str(value)}
        return f"{key}={secrets.MASK if is_whole else secrets.masked(text, found)}"

    def masked_values(
        self, values: Mapping[str, Any], known: Collection[str], interpolated: Collection[str] = ()
    ) -> dict[str, Any]:
        """Returns the masked value of each dotted key that holds a secret.

        `known` has secrets that no key's name reveals. A short secret could occur in any value
        by chance, so it is looked for only in the keys that are `interpolated`.
        """
        # `Tracking` refuses a password in its URI, and has its own advice.
        held = {
            key: found
            for key, value in values.items()
            if key != "tracking.uri" and (found := secrets.found_in(key, value))
        }
        every = {*known, *self._by_key.values()}.union(*held.values())
        if not every:
            return {}
        changed = {}
        for key, value in values.items():
            sought = [s for s in every if len(s) >= secrets.SHORTEST or key in interpolated]
            found = {secret for secret in sought if secrets.masked(value, [secret]) != value}
            if found := held.get(key) or found:
                self._keep(key, found)
                changed[key] = secrets.masked(value, found)
        return changed

    def _keep(self, key: str, found: set[str]) -> None:
        """Remembers the secret that was found in a key's value, or refuses it."""
        if found and not key.startswith(PARAMS):
            raise refusal(key)
        for secret in found:
            if self._by_key.setdefault(key, secret) != secret:
                raise BadInput(
                    f"{key} has several secrets. None is stored, so they could not be told "
                    "apart. Give each argument one secret, which is the same for all jobs."
                )
            secrets.give(key.removeprefix(PARAMS), secret)


def refusal(key: str) -> BadInput:
    """Returns the error for a secret in a key that can't have one."""
    return BadInput(
        f"{key} would hold a secret, and its value gets printed and stored. Only a classifier's "
        "train.params can take a secret. If the value is not secret, give its environment "
        "variable another name."
    )
