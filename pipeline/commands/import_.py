"""`perceptron import`, which adds the runs of exported files to the store."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pipeline.commands import options, terminal
from pipeline.experiments import predicting
from pipeline.experiments.sharing import importing
from pipeline.runs.stored_run import USER
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking, status = options.tracking(overrides), 0
    if tracking.name:
        raise BadInput("An imported run keeps its name. Leave out tracking.name.")
    for name in predicting.expanded(arguments.files):
        try:
            with terminal.progress_bar():
                done = importing.import_file(Path(name).expanduser(), tracking)
        except BadInput as error:
            terminal.warn(f"Error: {name} was not imported. {error}")
            status = error.exit_status
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Import {name} again to finish it.") from None
        else:
            _print_outcome(name, done)
    return status


def _print_outcome(name: str, done: importing.Imported) -> None:
    run, outcome = done.run, "is here already, and nothing was added"
    if done.added:
        outcome = f"added {counted(done.added, 'run')} in all" if run.is_sweep else "added"
    elif done.added_data:
        outcome = "is here already, and now has its data"
    about = f"{run.name}, by {run.tags.get(USER, 'unknown')}, from {name}: {outcome}"
    lines = [run.id, about]
    if run.is_unverified:
        lines.append(f"Its results are unverified. To verify them: perceptron rerun {run.id[:8]}")
    terminal.fields({"Sweep" if run.is_sweep else "Run": lines})
