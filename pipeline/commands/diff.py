"""`perceptron diff`, which prints what has changed between two runs or two sweeps."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, terminal
from pipeline.experiments.reproduce import diff
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        found = diff.diff(store, arguments.old, arguments.new)
    terminal.say(found.headline)
    terminal.fields(found.sections)
    return 0 if found.results_agree else 1
