"""Keeping secrets and the names of machines out of what is handed over: exports and reports.

A run of format 3 stores no secret in its config. Older runs did, so theirs are taken out here.
"""

import html
import io
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import yaml

from pipeline.config import is_config_key
from pipeline.model import Model
from pipeline.runs import run_files
from pipeline.runs.stored_run import ERROR, PARENT, PROCESS, RERUN_OF, USER, VERDICT, StoredRun
from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.secrets import MASK
from pipeline.store import credentials

FACTS = (USER, PARENT, RERUN_OF, VERDICT, "format_version", "stop_reason")
# This finds a URI's password or lone token, and its host.
ADDRESS = re.compile(r"://(?:(?:[^\s/:@]*:)?([^\s/]*)@)?(\[[\w:]+\]|\w[\w.-]*\w)")
ASSIGNMENT = re.compile(r"""(?<![\w\\-])([\w\\-]+)=(?=((?:&#\d+;|[^\s&"'`])+))""")
MASKS = {
    r"(://)[^\s/]+(?=@)": r"\1***",  # a token may stand where a user name does
    r"""(\bBearer )(?:&#\d+;|[^\s&"'`])+""": r"\1***",
    # A launcher's settings can hold accounts, addresses, and commands that set variables.
    r"([\"'])(\+{0,2}hydra\.launcher[\w.]*=).*?\1": r"\1\2***\1",
    r"(hydra\.launcher[\w.]*=)(?!-?\d+(?![\w.]))[^\s\"'`]+": r"\1***",
}
PARAMS = "train.params."
PICTURES = (".png", ".gif", ".html")


@dataclass(frozen=True)
class PrivateWords:
    in_free_text: set[str]  # hosts and secrets that are hidden in commands, errors and descriptions
    in_config: dict[str, str]  # secrets that an old config holds, each with its key


def is_fact(tag: str) -> bool:
    """Whether a tag states a fact about the run. Any other tag is free text."""
    return tag in FACTS or tag.startswith("perceptron.") or tag.endswith("_sha256")


def private_words(store_uri: str, runs: Sequence[StoredRun]) -> PrivateWords:
    """Returns the hosts that these runs name or ran on, their secrets, and this process's."""
    texts = [run.tags.get(tag, "") for run in runs for tag in ("command", ERROR)]
    addresses = [found for text in (store_uri, *texts) for found in ADDRESS.findall(text)]
    hosts = {host for _, host in addresses}
    hosts |= {host for run in runs for host in run.tags.get(PROCESS, "").split()[:1]}
    variables = {**os.environ, **credentials.of_driver()}
    found = {value for name, value in variables.items() if secrets.is_secret_name(name)}
    found |= {login for login, _ in addresses}
    long_enough = {secret for secret in found if len(secret) >= secrets.SHORTEST}
    return PrivateWords(hosts | long_enough, _stored_secrets(runs))


def _stored_secrets(runs: Iterable[StoredRun]) -> dict[str, str]:
    """Returns the secrets that the runs' configs or names hold in clear, each with its key."""
    found: dict[str, str] = {}
    for run in runs:
        values = {key: text for key, text in run.params.items() if is_config_key(key)}
        for key, text in values.items():
            found |= dict.fromkeys(secrets.held_by(key, _parsed(text)), key)
        values["tracking.name"] = run.name
        for key, typed in _overrides(run.tags.get("command", "")):
            # The command shows where `${oc.env:MY_TOKEN}` stood, and the param what it became.
            template = secrets.ENV_REFERENCE.sub(
                lambda at: MASK if secrets.is_secret_name(at[1]) else at[0], typed
            )
            if template != typed or (
                MASK in typed and typed != MASK
            ):  # an export may have masked it
                parts = secrets.behind_masks(template, values.get(key, ""))
                found |= dict.fromkeys(parts | secrets.referenced_in(typed), key)
            elif "${" not in typed and key.startswith(PARAMS):  # its job may never have started
                items = typed.split(",") if run.is_sweep else [typed]
                found = dict.fromkeys(secrets.held_by(key, list(map(_parsed, items))), key) | found
    return found


def _parsed(text: str) -> Any:
    """Returns the list, true, false or null that a param spells, or else the text itself."""
    with suppress(ValueError):
        if not isinstance(value := json.loads(text), str | float | dict):
            return value
    return text


def _overrides(command: str) -> list[tuple[str, str]]:
    try:
        words = [word.lstrip("+").partition("=") for word in shlex.split(command)]
    except ValueError:
        return []
    return [(key, value.strip("'\"")) for key, _, value in words]


def scrubbed(run: StoredRun, private: PrivateWords) -> StoredRun:
    """Returns a loaded run as it may be handed over."""
    run = _without_stored_secrets(run, private.in_config) if private.in_config else run
    longest_first = [_spelled(word) for word in sorted(private.in_free_text, key=len, reverse=True)]

    def clean(key: str, text: str) -> str:
        if secrets.held_by(key, _parsed(text)) == {text}:
            return MASK
        for word in longest_first:
            text = re.sub(rf"(?<![\w-]){word}(?![\w-])", MASK, text)
        for name, value in ASSIGNMENT.findall(text):
            if secrets.held_by(name.replace("\\", ""), _parsed(value)) == {value}:
                text = text.replace(f"{name}={value}", f"{name}={MASK}")
        text = secrets.redact(text)
        for pattern, mask in MASKS.items():
            text = re.sub(pattern, mask, text, flags=re.IGNORECASE)
        return text

    # The config's params say what was run, so a host stays in them. Users may have added others.
    params = {
        key: value if is_config_key(key) else clean(key, value) for key, value in run.params.items()
    }
    tags = {key: value if is_fact(key) else clean(key, value) for key, value in run.tags.items()}
    return replace(run, params=params, tags=tags)


def scrubbed_page(page: str, runs: Iterable[StoredRun]) -> str:
    """Returns a report without the secrets that these runs and jobs hold in clear."""
    return _hiding(_stored_secrets(runs))(page)


def _without_stored_secrets(run: StoredRun, keys: Mapping[str, str]) -> StoredRun:
    """Returns the run as format 3 would have stored it. `keys` has the key of each secret."""
    hide = _hiding(keys)

    def hide_in(key: str, value: Any) -> Any:
        """A short secret is hidden only in its own key, as it could equal any other value."""
        if isinstance(value, dict):
            prefix = f"{key}." if key else ""
            return {name: hide_in(prefix + name, item) for name, item in value.items()}
        sought = [s for s in keys if len(s) >= secrets.SHORTEST or key.endswith(keys[s])]
        return (
            [hide_in(key, v) for v in value]
            if isinstance(value, list)
            else secrets.masked(value, sought)
        )

    files, tags = dict(run.files), {key: hide(text) for key, text in run.tags.items()}
    for name, content in run.files.items():
        if name == run_files.CONFIG:
            config = hide_in("", run_files.plain_config(run))
            files[name] = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode()
        elif name in (run_files.PLAN, "search.json"):
            with run_files.reading(run, name):
                files[name] = json.dumps(hide_in("", json.loads(content))).encode()
        elif name.endswith((".md", ".csv", ".yaml")):
            files[name] = hide(content.decode(errors="replace")).encode()
    if hide(run.name) != run.name or files.get(run_files.SUMMARY_CSV) != run.files.get(
        run_files.SUMMARY_CSV
    ):  # so a title or a label shows it
        files = {name: content for name, content in files.items() if not name.endswith(PICTURES)}
    params = {key: hide_in(key, text) for key, text in run.params.items()}
    own = {
        keys[s].removeprefix(PARAMS): s
        for s in keys
        if secrets.masked(run.params.get(keys[s], ""), [s]) != run.params.get(keys[s], "")
    }
    model = run.model
    if own and run.params.get("train.name") == "sklearn" and run_files.WEIGHTS in files:
        files[run_files.WEIGHTS] = weights = _weights_without_secrets(run, own)
        tags["weights_sha256"] = Model.from_bytes(weights).sha256
        model = model and {**model, run_files.WEIGHTS: weights}
    return replace(run, name=hide(run.name), params=params, tags=tags, files=files, model=model)


def _weights_without_secrets(run: StoredRun, by_argument: Mapping[str, str]) -> bytes:
    from pipeline.learners.sklearn.storing import without_secrets

    run_files.model(run)  # it refuses weights that were swapped, which must not get a new digest
    with np.load(io.BytesIO(run.files[run_files.WEIGHTS]), allow_pickle=False) as stored:
        arrays: dict[str, Any] = dict(stored)
    try:
        content = without_secrets(arrays["skops"].tobytes(), by_argument)
        arrays["skops"] = np.frombuffer(content, np.uint8)
    except ValueError as error:
        raise BadInput(
            f"The model of run {run.id[:8]} can't be handed over: {error}. Make the run again "
            "with `perceptron rerun`, and export that."
        ) from None
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def _hiding(keys: Mapping[str, str]) -> Callable[[str], str]:
    """Returns a function that hides these secrets in any text, also where they are cut short."""
    patterns = []
    for secret in sorted(keys, key=len, reverse=True):
        if len(secret) < secrets.SHORTEST:  # it is hidden only where it follows its key
            name = _spelled(keys[secret].rpartition(".")[2])
            patterns.append(rf"({name}(?:=|: |(?:</?\w+>|\s)+)){_spelled(secret)}(?!\w)")
        else:
            starts = range(min(len(secret) - 1, 240), secrets.SHORTEST - 1, -1)
            cut_short = "|".join(f"{_spelled(secret[:end])}…" for end in starts)
            patterns.append(f"()(?:{_spelled(secret)}{cut_short and '|'}{cut_short})")

    def hide(text: str) -> str:
        for pattern in patterns:
            text = re.sub(pattern, rf"\1{MASK}", text)
        return text

    return hide


def _spelled(word: str) -> str:
    """Returns a pattern for the word, also as Markdown or HTML escapes it."""
    return "".join(
        c if c.isalnum() else rf"(?:&#{ord(c)};|{re.escape(html.escape(c))}|\\?{re.escape(c)})"
        for c in word
    )
