"""`perceptron ui`."""

import sys
import webbrowser
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from pipeline.commands import options, terminal
from pipeline.experiments import summary
from pipeline.runtime.errors import BadInput, Failure
from pipeline.tracking import lookup, server, views
from pipeline.tracking.store import open_store
from pipeline.tracking.uris import address, is_server


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    arguments.port = arguments.port or 5000
    with open_store(options.tracking(overrides), write=True) as store:
        if not is_server(store.uri):
            server.check_port(arguments.port)
        run = summary.find(store, arguments.run) if arguments.run else None
        with suppress(BadInput):  # with no run of one's own, the UI opens on its first page
            run = run or lookup.find(store, "last")
        pages = views.pages(store, run)

    def show(base: str) -> None:
        terminal.fields({name: [base + page] for name, page in pages.items()})
        sys.stdout.flush()
        if not arguments.no_browser:
            webbrowser.open(base + next(iter(pages.values())))

    if is_server(store.uri):
        show(address(store.uri))
        return 0
    with suppress(KeyboardInterrupt), server.running(store, arguments.port) as process:
        show(f"http://{server.HOST}:{arguments.port}")
        terminal.warn("The UI is running. Ctrl-C stops it.")
        raise Failure(f"The UI stopped by itself, with status {process.wait()}.")
    return 0
