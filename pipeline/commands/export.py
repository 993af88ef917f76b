"""`perceptron export`, which writes a run or a sweep to a zip file."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pipeline.commands import options, terminal
from pipeline.experiments.sharing import exporting
from pipeline.runtime.text import counted, listed
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    path = Path(arguments.file).expanduser()
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        done = exporting.export(store, arguments.run, path, arguments.with_data)
    run = done.run
    jobs = f" with {counted(done.jobs, 'job')}" if run.is_sweep else ""
    size = f"{path.stat().st_size / 1000:,.0f} kB"
    terminal.say(f"Exported {run.id[:8]} ({run.name}){jobs} to {path}, {size}.")
    if not run.finished:
        terminal.say(f"It is {run.status}, so it won't pass `perceptron verify`.")
    if done.data and arguments.with_data:
        terminal.say(f"It holds your data: {listed(done.data)}.")
    elif done.data:
        terminal.say(f"To rerun it, others need {listed(done.data)}, which --with-data adds.")
    elif arguments.with_data and not done.loaders:
        terminal.say("The run read no data file, so --with-data added nothing.")
    if done.loaders:
        terminal.say(f"To rerun it, others need the plugin, and what {listed(done.loaders)} reads.")
    if done.modules:
        terminal.say(f"Beside the plugin, it holds your {listed(done.modules, 20)}.")
    if done.has_text and not arguments.with_data:
        terminal.say("It quotes none of your texts, but a model holds their words and n-grams.")
    return 0
