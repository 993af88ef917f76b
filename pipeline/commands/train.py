"""`perceptron [overrides]`: one run, or with `-m` a sweep."""

import os
from collections.abc import Sequence

from pipeline.commands import SUBCOMMANDS
from pipeline.hydra_app import compose
from pipeline.runtime import environ

# To find its plugins, pydantic reads every installed package's metadata. A refusal need not wait.
NO_PYDANTIC_PLUGINS = {"PYDANTIC_DISABLE_PLUGINS": "1"}


def main(words: Sequence[str]) -> int:
    flags = compose.parse_flags(words)
    if flags.shell_completion and any(word.startswith("query=") for word in flags.overrides):
        typed = os.environ.get("COMP_LINE", "").partition(" ")[2].lstrip()
        if typed.partition(" ")[0] in SUBCOMMANDS and " " in typed:
            return 0  # the shell then offers files
        print(*(name for name in SUBCOMMANDS if name.startswith(typed)))
    if compose.only_asks(flags):
        compose.answer(flags)
        return 0
    composer = compose.Composer(flags)
    with environ.changed(NO_PYDANTIC_PLUGINS):
        request = composer.request()

    from pipeline.commands import running

    if request.is_sweep:
        with running.watched(words):
            from pipeline.experiments.sweep import sweeps

            report = sweeps.requested(composer, request)
        return running.tell_sweep(report, words)
    with running.watched(words):
        from pipeline.experiments import single

        done = single.requested(composer, request)
    return running.tell_run(done)
