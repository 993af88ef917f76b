"""Secrets and the names of machines stay at home when a run is exported."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pipeline.config import is_config_key
from pipeline.runs.stored_run import ERROR, PARENT, PROCESS, RERUN_OF, USER, VERDICT, StoredRun
from pipeline.runtime.errors import redact
from pipeline.store import credentials

FACTS = (USER, PARENT, RERUN_OF, VERDICT, "format_version", "stop_reason")
SECRET = r"(?:password|passwd|secret|token|credential|signature|(?:api|access)[_-]?key)"
# A URI's password or lone token, and its host.
ADDRESS = re.compile(r"://(?:(?:[^\s/:@]*:)?([^\s/]*)@)?(\[[\w:]+\]|\w[\w.-]*\w)")
MASKS = {
    r"(://)[^\s/]+(?=@)": r"\1***",  # a token may stand where a user does
    rf"({SECRET}\w{{0,40}}=|\bBearer )(?:&#\d+;|[^\s&\"'`])+": r"\1***",
    # A launcher is told of accounts, addresses, and commands that set variables.
    r"([\"'])(\+{0,2}hydra\.launcher[\w.]*=).*?\1": r"\1\2***\1",
    r"(hydra\.launcher[\w.]*=)(?!-?\d+(?![\w.]))[^\s\"'`]+": r"\1***",
}
SHORTEST_SECRET = 6  # a variable such as USE_TOKEN=true holds none


def is_fact(tag: str) -> bool:
    """Any other tag is free text."""
    return tag in FACTS or tag.startswith("perceptron.") or tag.endswith("_sha256")


def private_words(store_uri: str, runs: Sequence[StoredRun]) -> set[str]:
    """The hosts that these runs name or ran on, and the secrets that this process was given."""
    texts = [run.tags.get(tag, "") for run in runs for tag in ("command", ERROR)]
    addresses = [found for text in (store_uri, *texts) for found in ADDRESS.findall(text)]
    hosts = {host for _, host in addresses}
    hosts |= {host for run in runs for host in run.tags.get(PROCESS, "").split()[:1]}
    variables = {**os.environ, **credentials.of_driver()}
    secrets = {value for name, value in variables.items() if _is_secret(name)}
    secrets |= {login for login, _ in addresses}
    return hosts | {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}


def scrubbed(run: StoredRun, words: Iterable[str]) -> StoredRun:
    """The config's params are what was run, and stay as they are. Users may have added others."""
    longest_first = [_spelled(word) for word in sorted(words, key=len, reverse=True)]

    def clean(key: str, text: str) -> str:
        if _is_secret(key):
            return "***"
        for word in longest_first:
            text = re.sub(rf"(?<![\w-]){word}(?![\w-])", "***", text)
        text = redact(text)
        for pattern, mask in MASKS.items():
            text = re.sub(pattern, mask, text, flags=re.IGNORECASE)
        return text

    params = {
        key: value if is_config_key(key) else clean(key, value) for key, value in run.params.items()
    }
    tags = {key: value if is_fact(key) else clean(key, value) for key, value in run.tags.items()}
    return replace(run, params=params, tags=tags)


def _spelled(word: str) -> str:
    """A pattern for it, also as Markdown escapes it."""
    return "".join(c if c.isalnum() else rf"(?:\\?{re.escape(c)}|&#{ord(c)};)" for c in word)


def _is_secret(name: str) -> bool:
    return bool(re.search(SECRET, name, re.IGNORECASE))
