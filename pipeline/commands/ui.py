"""`perceptron ui`, which starts the MLflow UI, and prints the links to a run's pages."""

import sys
import time
import webbrowser
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from pipeline.commands import options, terminal
from pipeline.experiments import describing, finding
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput, Failure
from pipeline.store import lookup, ui_server, views
from pipeline.store.store import Store, open_store

RUNNING = (
    "The UI is running. Ctrl-C stops it. If MLflow's Assistant panel opens, close it: on a laptop "
    "it pushes the description down the page."
)


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides), write=True) as store:
        if store.server and arguments.port is not None:
            raise BadInput("This store is a server, which has a UI of its own. Leave out --port.")
        port = 0 if store.server else ui_server.free_port(arguments.port)
        run = finding.find(store, arguments.run) if arguments.run else None
        with suppress(BadInput):  # with no run of one's own, the UI opens on its first page
            run = run or lookup.find(store, "last")
        pages = _pages(store, run) if run else {"Runs": views.FIRST_PAGE}

    def show(base: str) -> None:
        for name, page in pages.items():
            terminal.say(f"{name:<{terminal.INDENT - 1}} {base}/{page}")
        sys.stdout.flush()
        if not arguments.no_browser:
            webbrowser.open(f"{base}/{next(iter(pages.values()))}")

    if store.server:
        show(store.server)
        return 0
    with suppress(KeyboardInterrupt), ui_server.running(store, port) as process:
        show(f"http://{ui_server.HOST}:{port}")
        terminal.warn(RUNNING)
        while process.poll() is None:  # on Windows, Ctrl-C does not end a plain wait
            time.sleep(0.2)
        raise Failure(f"The UI stopped by itself, with status {process.returncode}.")
    return 0


def _pages(store: Store, run: StoredRun) -> dict[str, str]:
    """Returns the links to a run's pages, by what each shows. The first is the one to open."""
    pages = {"Sweep" if run.is_sweep else "Run": views.of_run(run.experiment_id, run.id)}
    try:
        return pages | describing.refreshed(store, run)
    except BadInput as error:  # the UI must open even for a damaged run
        terminal.warn(f"Its description may be out of date. {error}")
        return pages
