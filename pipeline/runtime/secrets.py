"""Passwords, tokens and API keys: how they are recognised, hidden, and passed to a classifier.

A config never holds a secret. It holds `***` in its place, and the real value is kept here, in
memory. Workers get the value in an environment variable, which the user can also set.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

MASK = "***"
SHORTEST = 6  # a shorter secret is hidden only where it stands as a whole word
PREFIX = "PERCEPTRON_SECRET_"  # `model/sklearn_predictor.py` has it too, as it stands alone
PASSWORD = re.compile(r"(://[^/:\s]*:)([^\s]+)(@)")  # in a URI
ENV_REFERENCE = re.compile(r"""\$\{\s*oc\.env:\s*['"]?(\w+)[^{}]*\}""")

# These two are matched against a name's words, in lower case and joined by `_`.
SECRET_NAME = re.compile(
    r"""(password|passwd|passphrase|secret|credentials?|authorization)(_|$)
    | (api|access|auth|private|license|subscription|account)_?keys?(_|$)
    | (token|signature|(^|_)auth)(_\d+)?$""",
    re.VERBOSE,
)
HARMLESS_NAME = re.compile(
    r"""_(file|path|dir|folder|name|url|uri|length|column|env|var)$
    | (^|_)(pad|eos|bos|unk|cls|sep|mask|oov|start|end|stop|per|max|min)_token$""",
    re.VERBOSE,
)

_given: ContextVar[Mapping[str, str]] = ContextVar("secrets")


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a key or an environment variable of this name holds a secret.

    >>> [is_secret_name(name) for name in ("train.params.apiKey", "HF_TOKEN_2", "OPENAI_KEY")]
    [True, True, True]
    >>> [is_secret_name(name) for name in ("max_tokens", "token_pattern", "PASSWORD_FILE")]
    [False, False, False]
    """
    name = name.rpartition(".")[2]
    words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    is_secret_variable = name.isupper() and re.search(r"(^|_)token_|_(key|pass|pat)$", words)
    return bool(SECRET_NAME.search(words) or is_secret_variable) and not HARMLESS_NAME.search(words)


def held_by(name: str, value: Any) -> set[str]:
    """Returns the secrets that a key's name, or a URI in its value, gives away.

    >>> held_by("api_key", "abc"), held_by("url", "https://ada:abc@lab"), held_by("token", True)
    ({'abc'}, {'abc'}, set())
    """
    if isinstance(value, list):
        return {secret for item in value for secret in held_by(name, item)}
    if is_secret_name(name):
        is_none = isinstance(value, bool) or value in (None, "None", "") or MASK in str(value)
        return set() if is_none else {str(value)}
    if not isinstance(value, str) or "/" not in value:
        return set()
    in_query = re.findall(r"[?&]([\w-]+)=([^&\s]+)", value)
    passwords = {login[2] for login in PASSWORD.finditer(value)}
    found = passwords | {text for key, text in in_query if is_secret_name(key)}
    return {text for text in found if MASK not in text}


def referenced_in(text: str) -> set[str]:
    """Returns the values of the secret variables that the text names with `${oc.env:NAME}`."""
    names = filter(is_secret_name, ENV_REFERENCE.findall(text))
    return {os.environ[name] for name in names if os.environ.get(name)}


def behind_masks(masked: str, text: str) -> set[str]:
    """Returns the parts of `text` that stand where `masked` has `***`, if all the rest agrees.

    >>> behind_masks("Bearer ***", "Bearer abc"), behind_masks("Bearer ***", "Basic abc")
    ({'abc'}, set())
    """
    found = re.fullmatch("(.+)".join(map(re.escape, masked.split(MASK))), text, re.DOTALL)
    return {part for part in found.groups() if part.strip("*")} if found else set()


def replaced(text: str, secret: str, mask: str = MASK) -> str:
    pattern = re.escape(secret) if len(secret) >= SHORTEST else rf"(?<!\w){re.escape(secret)}(?!\w)"
    return re.sub(pattern, lambda _: mask, text)


def masked(value: Any, secrets: Iterable[str]) -> Any:
    """Returns a text, a number or a list of them, with `***` in place of each secret."""
    longest_first = sorted(secrets, key=len, reverse=True)
    if isinstance(value, list):
        return [masked(item, longest_first) for item in value]
    if not isinstance(value, str):
        return MASK if str(value) in longest_first else value
    for secret in longest_first:
        value = replaced(value, secret)
    return value


def redact(text: str) -> str:
    """Hides this command's secrets, the tracking URI's password, and the password of any URI."""
    known = set(given().values())
    if found := PASSWORD.search(os.environ.get("MLFLOW_TRACKING_URI", "")):
        known |= {found[2], unquote(found[2])}
    return PASSWORD.sub(rf"\1{MASK}\3", masked(text, known))


def without_secret(word: str) -> str:
    """Returns a `key=value` word of a command line in a form that may be printed and stored.

    >>> print(*map(without_secret, ["train.params.api_key=abc", "train.params.max_tokens=5"]))
    train.params.api_key=*** train.params.max_tokens=5
    """
    key, equals, value = word.partition("=")
    if re.fullmatch(r"""['"]?\$\{oc\.env:\w+\}['"]?""", value):  # it only says where the secret is
        return word
    names = [key, *re.findall(r"[{,]\s*([\w.]+)\s*:", value)]  # a value may be a dictionary
    sets_variables = key.lstrip("+").startswith("hydra") and re.search("env_set|env_vars", word)
    is_flag = value.lower() in ("true", "false", "null", "none")
    if equals and (sets_variables or (any(map(is_secret_name, names)) and not is_flag)):
        return f"{key}={MASK}"
    in_values = referenced_defaults(value) | held_by("", value.strip("'\""))
    return redact(key + equals + masked(value, in_values))


def referenced_defaults(text: str) -> set[str]:
    """Returns each DEFAULT of `${oc.env:NAME,DEFAULT}` where NAME is that of a secret."""
    found = re.findall(r"""oc\.env:\s*(\w+)\s*,\s*['"]?([^{}'"]+)""", text)
    return {default for name, default in found if is_secret_name(name)} - {"null"}


def variable_for(argument: str) -> str:
    """Returns the environment variable that gives the secret of `train.params.ARGUMENT`."""
    return PREFIX + argument.upper()


def given() -> dict[str, str]:
    """Returns the secrets that this command has, by their variables. Never write them to a file."""
    from_user = {name: os.environ[name] for name in os.environ if name.startswith(PREFIX)}
    return {name: value for name, value in from_user.items() if value} | dict(_given.get({}))


def give(argument: str, secret: str) -> None:
    """Keeps the secret of `train.params.ARGUMENT` for this thread, until `forget` is called."""
    _given.set({**_given.get({}), variable_for(argument): secret})


def forget() -> None:
    _given.set({})
