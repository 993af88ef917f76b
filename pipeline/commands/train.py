"""`perceptron [overrides]`: one run, or with `-m` a sweep."""

import os
from collections.abc import Sequence

from pipeline import compose
from pipeline.commands import SUBCOMMANDS


def main(words: Sequence[str]) -> int:
    flags = compose.parse_flags(words)
    if compose.only_asks(flags):
        compose.answer(flags)
        _complete_subcommands(flags.overrides if flags.shell_completion else [])
        return 0
    composer = compose.Composer(flags)
    request = composer.request()

    from pipeline.commands import running

    if request.is_sweep:
        return running.sweep(composer, request, words)
    return running.single(request.configs[0], request.tracking, words)


def _complete_subcommands(asked: Sequence[str]) -> None:
    """Hydra has printed the keys that fit. The first word may be a subcommand as well."""
    _, _, word = os.environ.get("COMP_LINE", "").partition(" ")
    if any(ask.startswith("query=") for ask in asked):
        print(*(name for name in SUBCOMMANDS if name.startswith(word.lstrip())))
