"""Passwords, tokens and API keys: how they are recognised, hidden, and passed to a classifier.

A config never holds a secret. It holds `***` in its place, and the real value is kept here, in
memory. Workers get the value in an environment variable, which the user can also set.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

MASK = "***"
SHORTEST = 6  # a shorter secret is hidden only where it stands as a whole word
PREFIX = "PERCEPTRON_SECRET_"  # `model/estimator.py` repeats it, as it can't import this
PASSWORD = re.compile(r"(://[^/:\s]*:)([^\s]+)(@)")  # in a URI
ENV_REFERENCE = re.compile(r"""\$\{\s*oc\.env:\s*['"]?(\w+)[^{}]*\}""")
# A token may stand in place of a URI's login, after `Bearer`, or after `?key=`.
TOKEN_PLACE = re.compile(
    r"""(?<=://)[^\s/]+(?=@) | (?:(?<=\bBearer[ ])|(?<=[?&]key=)) (?:&\#\d+;|[^\s&"'`,<\]}])+""",
    re.VERBOSE | re.IGNORECASE,
)
HEADER = re.compile(r"(?<![\w-])([\w-]+): (?:Basic |Token )?([\w.~+/=%-]+)")
IN_QUERY = re.compile(r"[?&]([\w-]+)=([^&\s]+)")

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


class TextWithSecret(str):
    """A text that is known to hold a secret, although neither its key nor its form shows that.

    Old runs stored such values in their configs. Only the run's command reveals the secret.
    """

    secret: str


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
    is_secret_in_capitals = name.isupper() and re.search(r"(^|_)token_|_(key|pass|pat)$", words)
    is_secret = SECRET_NAME.search(words) or is_secret_in_capitals
    return bool(is_secret) and not HARMLESS_NAME.search(words)


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable holds a secret. Its name may be in lower case.

    >>> is_secret_variable("openai_key"), is_secret_name("train.params.sort_key")
    (True, False)
    """
    return is_secret_name(name) or is_secret_name(name.upper())


def looks_like_token(text: str) -> bool:
    """Whether a text is unlike a word or a user's name: long, or a mix of letters and digits.

    >>> [looks_like_token(text) for text in ("sk-1a2b3c4d", "student01", "balanced")]
    [True, False, False]
    """
    is_mixed = re.search(r"\d", text) and re.search("[A-Za-z]", text)
    return len(text) >= (10 if is_mixed else 16) and bool(re.fullmatch(r"[\w.~+/=%|-]+", text))


def _tokens_in(text: str) -> set[str]:
    """Returns the tokens that can be recognised by their place in a URI or in an HTTP header."""
    in_headers = [value for name, value in HEADER.findall(text) if is_secret_name(name)]
    return set(filter(looks_like_token, [*TOKEN_PLACE.findall(text), *in_headers]))


def marked(value: Any, found: Iterable[str]) -> Any:
    """Marks each text that holds one of the secrets, so that `found_in` finds it under any key."""
    longest_first = sorted(found, key=len, reverse=True)
    if isinstance(value, list):
        return [marked(item, longest_first) for item in value]
    for secret in longest_first:
        if isinstance(value, str) and replaced(value, secret) != value:
            text = TextWithSecret(value)
            text.secret = secret
            return text
    return value


def found_in(name: str, value: Any) -> set[str]:
    """Returns the secrets in a value: all of it under a secret name, or else a URI's or header's.

    >>> found_in("api_key", "abc"), found_in("url", "https://ada:abc@lab"), found_in("token", True)
    ({'abc'}, {'abc'}, set())
    """
    if isinstance(value, list):
        return {secret for item in value for secret in found_in(name, item)}
    if is_secret_name(name):
        is_none = isinstance(value, bool) or value in (None, "None", "") or MASK in str(value)
        return set() if is_none else {str(value)}
    if not isinstance(value, str):
        return set()
    found = _tokens_in(value) | {login[2] for login in PASSWORD.finditer(value)}
    if "/" in value:
        found |= {text for key, text in IN_QUERY.findall(value) if is_secret_name(key)}
    if isinstance(value, TextWithSecret) and not found:
        return {value.secret}
    return {text for text in found if MASK not in text}


def referenced_in(text: str) -> set[str]:
    """Returns the values of the secret variables that the text names with `${oc.env:NAME}`."""
    names = filter(is_secret_variable, ENV_REFERENCE.findall(text))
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
    """Hides this command's secrets, and each password or token in a URI or an HTTP header."""
    known = set(given().values()) | _tokens_in(text)
    if found := PASSWORD.search(os.environ.get("MLFLOW_TRACKING_URI", "")):
        known |= {found[2], unquote(found[2])}
    known |= {spell(secret)[1:-1] for secret in known for spell in (repr, json.dumps)}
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
    in_values = _referenced_defaults(value) | found_in("", value.strip("'\""))
    return redact(key + equals + masked(value, in_values))


def _referenced_defaults(text: str) -> set[str]:
    """Returns each DEFAULT of `${oc.env:NAME,DEFAULT}` where NAME is that of a secret."""
    found = re.findall(r"""oc\.env:\s*(\w+)\s*,\s*['"]?([^{}'"]+)""", text)
    return {default for name, default in found if is_secret_variable(name)} - {"null"}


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
