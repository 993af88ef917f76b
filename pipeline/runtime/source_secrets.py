"""Keys and passwords that are written in the user's source code, as in a `config.py`."""

import os
import re
from collections.abc import Iterator
from functools import cache

from pipeline.runtime import secrets

# This finds `NAME = "text"`, `"NAME": "text"`, `getenv("NAME", "text")` and the like.
NAMED_TEXT = re.compile(
    r"""\b(?=(\w+) ["'\]]* \s* (?::[ ]*[\w.\[\]]+[ ]*)? ([=:,]) [\s(\[]* [rb]?["']+ ([^"'\n]+))""",
    re.VERBOSE,
)
QUOTED_WORD = re.compile(r"""(?<=["'])(?:Bearer )?[^\s"']+(?=["'])""")
PROVIDERS_KEY = re.compile(
    r"\b(?:sk[-_]|hf_|gh[pousr]_|github_pat_|glpat-|xox.-|AKIA|AIza)[\w-]{16,}"
)


@cache
def written_in(source: bytes) -> dict[str, str]:
    """Returns the secrets in a source, comments included. Each has a name in upper case.

    >>> written_in(b'password = "hunter22"; LABEL_KEY = "species"; URL = "ftp://ada:s3cret@lab"')
    {'PASSWORD': 'hunter22', 'KEY': 's3cret'}
    """
    found: dict[str, str] = {}
    for name, secret in _candidates(source.decode(errors="replace")):
        is_template = "{" in secret or secrets.MASK in secret
        if len(secret) >= secrets.SHORTEST and not is_template and secret not in found.values():
            found[f"{name}_{len(found) + 1}" if name in found else name] = secret
    return found


def _candidates(text: str) -> Iterator[tuple[str, str]]:
    for name, sign, value in NAMED_TEXT.findall(text):
        is_variable_name = re.fullmatch("[A-Z]+(_[A-Z]+)+", value)
        if is_variable_name or value.startswith(("/", "./", "~/")) or "://" in value:
            continue
        # A name such as `SORT_KEY`, or a word in a list, is too weak a sign by itself.
        is_plain = sign != "," and secrets.is_secret_name(name.lower()) and " " not in value
        may_be_key = secrets.is_secret_variable(name) or name.lower() == "key"
        is_random = secrets.looks_like_token(value) and not re.fullmatch("[a-z_]+", value)
        if is_plain or (may_be_key and is_random) or PROVIDERS_KEY.fullmatch(value):
            yield name.upper(), value
    for word in QUOTED_WORD.findall(text):
        yield from (("KEY", secret) for secret in sorted(secrets.found_in("", word)))
    yield from (("KEY", key) for key in PROVIDERS_KEY.findall(text) if re.search(r"\d", key))


def read_by(source: bytes) -> dict[str, str]:
    """Returns the secret environment variables that a source names, with their values."""
    return {
        name.upper(): value
        for name, value in os.environ.items()
        if secrets.is_secret_variable(name) and len(value) >= secrets.SHORTEST
        if re.search(rb"\b" + re.escape(os.fsencode(name)) + rb"\b", source)
    }


@cache
def removed_from(source: bytes) -> bytes:
    """Returns the source with `***` for each secret. A whole string becomes a call of `getenv`.

    >>> print(removed_from(b'TOKEN = "a1b2c3d4e5"  # a1b2c3d4e5').decode())
    TOKEN = __import__("os").getenv("PERCEPTRON_SECRET_TOKEN", "***")  # ***
    """
    for name, secret in sorted(written_in(source).items(), key=lambda pair: -len(pair[1])):
        for quote in "\"'":
            call = f'__import__("os").getenv("{secrets.variable_for(name)}", "{secrets.MASK}")'
            whole = re.escape(f"{quote}{secret}{quote}".encode())
            changed = re.sub(rb"""(?<![\w"'])""" + whole, call.replace('"', quote).encode(), source)
            source = changed if _compiles(changed) else source
        source = source.replace(secret.encode(), secrets.MASK.encode())
    return source


def _compiles(source: bytes) -> bool:
    try:
        compile(source, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True
