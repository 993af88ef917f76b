"""Finds the secrets that a stored run holds in clear, as runs of format 2 do."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pipeline.config import is_config_key
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import secrets
from pipeline.runtime.secrets import MASK

PARAMS = "train.params."


def by_key(runs: Iterable[StoredRun]) -> dict[str, set[str]]:
    """Returns the secrets in these runs, by the config key that holds them."""
    variables = [text for name, text in os.environ.items() if secrets.is_secret_variable(name)]
    tokens = list(filter(secrets.looks_like_token, variables))
    found: dict[str, set[str]] = defaultdict(set)
    searched: set[tuple[str, str]] = set()  # the jobs of a sweep share most of their params
    for run in runs:
        params = dict(param for param in run.params.items() if param not in searched)
        searched.update(params.items())
        for key, texts in (*_in_params(params, tokens), *_from_variables(run), *_in_grid(run)):
            found[key] |= texts
    return found


def masked_params(run: StoredRun) -> dict[str, str]:
    """Returns the run's params, with `***` in place of each secret, so that they can be printed."""
    found = by_key([run])
    return {key: secrets.masked(text, found.get(key, ())) for key, text in run.params.items()}


def _in_params(params: dict[str, str], tokens: list[str]) -> Iterator[tuple[str, set[str]]]:
    """Yields the secrets that a param gives away, and the known tokens in an argument."""
    for key, text in params.items():
        if is_config_key(key):
            yield key, secrets.found_in(key, parsed(text))
        if key.startswith(PARAMS):
            yield key, {token for token in tokens if token in text}


def _from_variables(run: StoredRun) -> Iterator[tuple[str, set[str]]]:
    """The command shows where `${oc.env:MY_TOKEN}` stood, and the param shows what it became."""
    values = {**run.params, "tracking.name": run.name}
    for key, typed in dict(_overrides(run)).items():  # the last override of a key counts
        masked = secrets.ENV_REFERENCE.sub(
            lambda at: MASK if secrets.is_secret_variable(at[1]) else at[0], typed
        )
        if MASK not in masked or typed == MASK:
            continue
        yield key, secrets.referenced_in(typed)
        value, choices = values.get(key, ""), masked.split(",")
        if value not in (*choices, "null"):
            readings = (secrets.behind_masks(one, value) for one in (masked, *choices))
            yield key, next(filter(None, readings), set())


def _in_grid(run: StoredRun) -> Iterator[tuple[str, set[str]]]:
    """Yields the secrets in a sweep's command, because a job may never have started."""
    for key, typed in _overrides(run) if run.is_sweep else ():
        if "${" not in typed:
            yield key, secrets.found_in(key, list(map(parsed, typed.split(","))))


def _overrides(run: StoredRun) -> list[tuple[str, str]]:
    """Returns the key and the value of each word of the run's command."""
    try:
        words = shlex.split(run.tags.get("command", ""))
    except ValueError:
        return []
    parts = (word.lstrip("+").partition("=") for word in words)
    return [(key, value.strip("'\"")) for key, _, value in parts]


def parsed(text: str) -> Any:
    """Returns the list, true, false or null that a param spells, or else the text itself."""
    with suppress(ValueError, RecursionError):
        if not isinstance(value := json.loads(text), str | float | dict):
            return value
    return text
