"""Keeping secrets and the names of machines out of what is handed over: exports and reports.

A run of format 3 stores no secret in its config. Older runs did, so theirs are taken out here.
"""

import html
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import yaml

from pipeline.config import is_config_key
from pipeline.model import Model
from pipeline.reports.text import description
from pipeline.runs import run_files, stored_secrets
from pipeline.runs.stored_run import (
    DESCRIPTION,
    ERROR,
    PARENT,
    PROCESS,
    RERUN_OF,
    USER,
    VERDICT,
    StoredRun,
)
from pipeline.runs.stored_secrets import PARAMS, parsed
from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.secrets import MASK
from pipeline.store import uris

FACTS = (USER, PARENT, RERUN_OF, VERDICT, "format_version", "stop_reason")
# This finds a URI's password or lone token, and its host.
ADDRESS = re.compile(r"://(?:(?:[^\s/:@]*:)?([^\s/]*)@)?(\[[\w:]+\]|\w[\w.-]*\w)")
ASSIGNMENT = re.compile(r"""(?<![\w\\-])([\w\\-]+)=(?=((?:&#\d+;|[^\s&"'`])+))""")
LAUNCHER_MASKS = {
    # A launcher's settings can hold accounts, addresses, and commands that set variables.
    r"([\"'])(\+{0,2}hydra\.launcher[\w.]*=).*?\1": r"\1\2***\1",
    r"(hydra\.launcher[\w.]*=)(?!-?\d+(?![\w.]))[^\s\"'`<]+": r"\1***",
}
PICTURES = (".png", ".gif", ".html")
MIN_PREFIX = 12  # a text that starts with so many of a secret's characters is masked too


class StoredSecret(NamedTuple):
    """A secret that a run of an older format holds in clear."""

    text: str
    key: str
    mask: str


@dataclass(frozen=True)
class PrivateWords:
    in_free_text: set[str]  # hosts and secrets that are hidden in commands, errors and descriptions
    in_config: list[StoredSecret]


def is_fact(tag: str) -> bool:
    """Whether a tag states a fact about the run. Any other tag is free text."""
    return tag in FACTS or tag.startswith("perceptron.") or tag.endswith("_sha256")


def private_words(store_uri: str, runs: Sequence[StoredRun]) -> PrivateWords:
    """Returns the hosts that these runs name or ran on, their secrets, and this process's."""
    texts = [run.tags.get(tag, "") for run in runs for tag in ("command", ERROR)]
    addresses = [found for text in (store_uri, *texts) for found in ADDRESS.findall(text)]
    hosts = {host for _, host in addresses}
    hosts |= {host for run in runs for host in run.tags.get(PROCESS, "").split()[:1]}
    variables = {**os.environ, **uris.variables_for_workers()}
    found = {value for name, value in variables.items() if secrets.is_secret_variable(name)}
    found |= {login for login, _ in addresses}
    long_enough = {secret for secret in found if len(secret) >= secrets.SHORTEST}
    return PrivateWords(hosts | long_enough, _stored_secrets(runs))


def _stored_secrets(runs: Iterable[StoredRun]) -> list[StoredSecret]:
    """Returns the secrets that the runs' configs or names hold in clear, the longest first."""
    # Jobs that differed only in their secrets must stay different, so the masks' lengths differ.
    found = [
        StoredSecret(text, key, MASK + "*" * number)
        for key, texts in stored_secrets.by_key(runs).items()
        for number, text in enumerate(sorted(texts))
    ]
    return sorted(found, key=lambda secret: -len(secret.text))


def scrubbed(run: StoredRun, private: PrivateWords) -> StoredRun:
    """Returns a loaded run as it may be handed over."""
    run = _without_stored_secrets(run, private.in_config) if private.in_config else run
    longest_first = [
        _pattern_for(word) for word in sorted(private.in_free_text, key=len, reverse=True)
    ]

    def clean(key: str, text: str) -> str:
        if secrets.found_in(key, parsed(text)) == {text}:
            return MASK
        for word in longest_first:
            text = re.sub(rf"(?<![\w-]){word}(?![\w-])", MASK, text)
        for name, value in ASSIGNMENT.findall(text):
            if secrets.found_in(name.replace("\\", ""), parsed(value)) == {value}:
                text = text.replace(f"{name}={value}", f"{name}={MASK}")
        # Free text loses whatever stands in a token's place, so user names go too.
        text = secrets.TOKEN_PLACE.sub(MASK, secrets.redact(text))
        for pattern, mask in LAUNCHER_MASKS.items():
            text = re.sub(pattern, mask, text, flags=re.IGNORECASE)
        return text

    # The config's params say what was run, so a host stays in them. Users may have added others.
    params = {
        key: value if is_config_key(key) else clean(key, value) for key, value in run.params.items()
    }
    tags = {
        key: text if is_fact(key) else _changed_tag(key, text, partial(clean, key))
        for key, text in run.tags.items()
    }
    return replace(run, params=params, tags=tags)


def _changed_tag(key: str, text: str, change: Callable[[str], str]) -> str:
    """A description's generated part must not pass for its author's text once it is masked."""
    return description.rewritten(text, change) if key == DESCRIPTION else change(text)


def scrubbed_page(page: str, runs: Iterable[StoredRun]) -> str:
    """Returns a report without the secrets that these runs and jobs hold in clear."""
    return _hidden(page, _stored_secrets(runs))


def _without_stored_secrets(run: StoredRun, stored: Sequence[StoredSecret]) -> StoredRun:
    """Returns the run as format 3 would have stored it."""
    files = {name: _file_without(stored, run, name) for name in run.files}
    name, summary = _hidden(run.name, stored), run_files.SUMMARY_CSV
    if name != run.name or files.get(summary) != run.files.get(summary):
        # The plots' titles and labels are made from these.
        files = {file: content for file, content in files.items() if not file.endswith(PICTURES)}
    tags = {
        key: _changed_tag(key, text, partial(_hidden, stored=stored))
        for key, text in run.tags.items()
    }
    params = {key: _values_without(stored, key, text) for key, text in run.params.items()}
    by_argument = {
        key.removeprefix(PARAMS): secret.text
        for key, text in run.params.items()
        for secret in stored
        if key.startswith(PARAMS) and _values_without([secret], key, text) != text
    }
    model = run.model
    if by_argument and run_files.WEIGHTS in files:
        files[run_files.WEIGHTS] = weights = _weights_without_secrets(run, by_argument)
        tags["weights_sha256"] = Model.from_bytes(weights).sha256
        model = model and {**model, run_files.WEIGHTS: weights}
    return replace(run, name=name, params=params, tags=tags, files=files, model=model)


def _file_without(stored: Sequence[StoredSecret], run: StoredRun, name: str) -> bytes:
    if name == run_files.CONFIG:
        config = _values_without(stored, "", run_files.plain_config(run))
        return yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode()
    if name in (run_files.PLAN, "search.json"):
        with run_files.reading(run, name) as content:
            return json.dumps(_values_without(stored, "", json.loads(content))).encode()
    if name.endswith((".md", ".csv", ".yaml")):
        text = run.files[name].decode(errors="surrogateescape")
        return _hidden(text, stored).encode(errors="surrogateescape")
    return run.files[name]


def _values_without(stored: Sequence[StoredSecret], key: str, value: Any) -> Any:
    """A short secret is hidden only in its own key, because any other value could equal it."""
    if isinstance(value, dict):
        return {name: _values_without(stored, f"{key}.{name}", v) for name, v in value.items()}
    if isinstance(value, list):
        return [_values_without(stored, key, item) for item in value]
    for secret in stored:
        if len(secret.text) >= secrets.SHORTEST or key.endswith(secret.key):
            hidden = secrets.replaced(str(value), secret.text, secret.mask)
            value = value if hidden == str(value) else hidden
    return value


def _weights_without_secrets(run: StoredRun, by_argument: Mapping[str, str]) -> bytes:
    from pipeline.external.storing import without_secrets

    run_files.model(run)  # it refuses weights that were swapped, which must not get a new digest
    with np.load(io.BytesIO(run.files[run_files.WEIGHTS]), allow_pickle=False) as stored:
        arrays: dict[str, Any] = dict(stored)
    try:
        content = without_secrets(arrays["skops"].tobytes(), by_argument)
        arrays["skops"] = np.frombuffer(content, np.uint8)
    except ValueError as error:
        raise BadInput(
            f"The model of run {run.id[:8]} can't be exported: {error}. Make the run again "
            "with `perceptron rerun`, and export that."
        ) from None
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def _hidden(text: str, stored: Sequence[StoredSecret]) -> str:
    """Returns any text without these secrets, also where a name or a label has cut one short."""
    for secret in stored:
        if len(secret.text) >= secrets.SHORTEST:
            text = re.sub(_pattern_for(secret.text), secret.mask, text)
        else:  # it is hidden only where it follows its key
            key = rf"{_pattern_for(secret.key.rpartition('.')[2])}(?:=|: |(?:</?\w+>|\s)+)"
            text = re.sub(rf"({key}){_pattern_for(secret.text)}(?!\w)", rf"\1{secret.mask}", text)
    for secret in stored:
        if len(secret.text) > MIN_PREFIX:
            start = _pattern_for(secret.text[:MIN_PREFIX])
            text = re.sub(rf"""{start}[^\s<"',|\]]*""", secret.mask, text)
    return text


def _pattern_for(word: str) -> str:
    """Returns a pattern for the word, also as Markdown or HTML escapes it."""
    return "".join(
        c if c.isalnum() else rf"(?:&#{ord(c)};|{re.escape(html.escape(c))}|\\?{re.escape(c)})"
        for c in word
    )
