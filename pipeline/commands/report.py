"""`perceptron report`, which writes one HTML page about runs or sweeps."""

import re
from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, output_file, terminal
from pipeline.experiments import finding, reporting
from pipeline.store import lookup
from pipeline.store.store import open_store

EXPECTED = "an HTML file, such as report.html. For a PDF, print that from a browser."


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    out = None
    if arguments.out is not None:
        out = output_file.checked(arguments.out, (".html", ".htm"), EXPECTED)
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        named = [finding.find(store, word) for word in arguments.runs]
        runs = list({run.id: run for run in named}.values()) or [lookup.find(store, "last")]
        content = reporting.report(store, runs, arguments.metric)
    stem = "-".join([*re.findall(r"\w+", runs[0].name[:50]), runs[0].id[:8]])
    terminal.fields({"Report": [str(output_file.write(content, out, f"{stem}.html"))]})
    return 0
