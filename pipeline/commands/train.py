"""`perceptron [overrides]`: makes one run or, with `-m`, a sweep.

Hydra composes the configs from conf/ and the overrides. One run goes on in `experiments/single.py`,
and a sweep in `experiments/sweep/sweeps.py`.
"""

import os
from collections.abc import Sequence

from pipeline.commands import SUBCOMMANDS
from pipeline.hydra_app import compose
from pipeline.runtime import environ

# To find its own plugins, pydantic reads the metadata of every installed package. That is slow,
# and would delay each error about a config.
NO_PYDANTIC_PLUGINS = {"PYDANTIC_DISABLE_PLUGINS": "1"}


def main(words: Sequence[str]) -> int:
    flags = compose.parse_flags(words)
    if flags.shell_completion and any(word.startswith("query=") for word in flags.overrides):
        # The user pressed Tab. Hydra completes keys and values, but does not know our subcommands.
        typed = os.environ.get("COMP_LINE", "").partition(" ")[2].lstrip()
        if typed.partition(" ")[0] in SUBCOMMANDS and " " in typed:
            return 0  # the shell then offers files
        print(*(name for name in SUBCOMMANDS if name.startswith(typed)))
    if compose.only_asks(flags):  # such as --help or --cfg
        compose.answer(flags)
        return 0
    composer = compose.Composer(flags)
    with environ.changed(NO_PYDANTIC_PLUGINS):
        request = composer.request()  # the validated config of each run

    # The heavy imports come only now that the configs are valid, and under the progress bar.
    from pipeline.commands import running

    if request.is_sweep:
        with running.with_progress(words):
            from pipeline.experiments.sweep import sweeps

            sweep = sweeps.run_request(composer, request)
        return running.print_sweep(sweep, words)
    with running.with_progress(words):
        from pipeline.experiments import single

        run = single.run_request(composer, request)
    return running.print_run(run)
