"""Unquotes the words that a shell hands over, and quotes a command for people to paste."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence

from pipeline.runtime.secrets import without_secret


def unquoted(words: Sequence[str]) -> list[str]:
    """Removes single quotes, which cmd.exe keeps, and rejoins the words between them.

    >>> unquoted(["-m", "'seed=range(5)'", "'dataset.pair=[a,", "b]'", "tracking.name='x'"])
    ['-m', 'seed=range(5)', 'dataset.pair=[a, b]', "tracking.name='x'"]
    """
    found, rest = [], list(words)
    while rest:
        taken = _length_of_quoted(rest)
        found.append(" ".join(rest[:taken])[1:-1] if taken else rest[0])
        del rest[: taken or 1]
    return found


def _length_of_quoted(words: Sequence[str]) -> int:
    """Returns how many of the first words stand in one pair of single quotes."""
    if not words[0].startswith("'") or os.path.exists(words[0]):  # noqa: PTH110 (Path's can raise)
        return 0
    for count, word in enumerate([words[0][1:], *words[1:]], start=1):
        if word.endswith("'"):
            return count
    return 0


def quoted(word: str) -> str:
    """Quotes a word for a shell: with double quotes, unless the shell would expand it there.

    >>> print(quoted("seed=3"), quoted("seed=range(5)"), quoted("tracking.uri=my runs/a.db"))
    seed=3 "seed=range(5)" "tracking.uri=my runs/a.db"
    """
    if re.fullmatch(r"[\w+=:./-]+", word):
        return word
    if sys.platform == "win32":
        # Backslashes count only before a quote, the closing one too.
        return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
    return shlex.quote(word) if re.search(r'[$`"!\\]', word) else f'"{word}"'


def command(words: Iterable[str]) -> str:
    """Returns the command line with these words, quoted and without secrets.

    >>> print(command(["-m", "seed=0,1", "+hydra.job.env_set.KEY=abc"]))
    perceptron -m "seed=0,1" "+hydra.job.env_set.KEY=***"
    """
    return " ".join(["perceptron", *(quoted(without_secret(word)) for word in words)])
