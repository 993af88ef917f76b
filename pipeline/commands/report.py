"""`perceptron report`, which writes one HTML page about runs or sweeps."""

import itertools
import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.commands import options, terminal
from pipeline.experiments import comparing, reporting
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.store import lookup
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    out = None if arguments.out is None else _checked(Path(arguments.out).expanduser())
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        named = [comparing.find(store, word) for word in arguments.runs]
        runs = list({run.id: run for run in named}.values()) or [lookup.find(store, "last")]
        content = reporting.report(store, runs, arguments.metric)
    try:
        out = out or _new_file(runs[0])
        out.write_bytes(content)
    except OSError as error:
        raise BadInput(
            f"Can't write the report: {error.strerror}. Choose another place with --out."
        ) from None
    terminal.fields({"Report": [str(out)]})
    return 0


def _checked(out: Path) -> Path:
    if out.suffix.lower() not in (".html", ".htm"):  # a typo must not overwrite a store or data
        raise BadInput(
            "--out names an HTML file, such as report.html. For a PDF, print that from a browser."
        )
    if not out.parent.is_dir():
        raise BadInput(f"There is no folder {shortened(str(out.parent), 200)}. Make it first.")
    return out


def _new_file(run: StoredRun) -> Path:
    """Creates an empty file in this folder, named after the run, without replacing any file."""
    stem = "-".join([*re.findall(r"\w+", run.name[:50]), run.id[:8]])
    for number in itertools.count(1):
        path = Path(f"{stem}.html" if number == 1 else f"{stem}-{number}.html")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path
