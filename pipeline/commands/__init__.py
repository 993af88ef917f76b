"""The subcommands and their arguments. The module of the same name runs each, in its `main`.

`train` is what runs when no subcommand is given. This file imports nothing heavy, so that help
and errors about arguments come at once.
"""

import argparse
from typing import NoReturn

from pipeline.evaluation.metrics import CHOICES
from pipeline.runtime.errors import BadInput

SUBCOMMANDS = {
    "runs": "List recent runs and sweeps.",
    "show": "Print the summary of a stored run or sweep again, with a plane's weights.",
    "steps": "Print x, t, z and the new w for each example that a plane on two classes saw.",
    "compare": "Show a table of a sweep (by default the latest), or of the runs named.",
    "rerun": "Run a stored run or sweep again, and verify it. With key=value, make a variation.",
    "diff": "Show what differs between two runs or two sweeps. It exits 0 if the results agree.",
    "resume": "Run a sweep's failed and missing jobs. With key=a,b, also add new ones.",
    "predict": "Write the class and the score of each row of a file, as CSV.",
    "report": "Write one HTML page of a run, a sweep or several (by default the latest).",
    "plot": "Draw a plot of a run or a sweep as PDF, SVG or PNG. With no NAME, list its plots.",
    "export": "Write a run or a sweep to one file, to hand over.",
    "import": "Add exported runs and sweeps to the store.",
    "verify": "Rerun exported files, or whole stores, and give a verdict. It changes nothing.",
    "ui": "Start the MLflow UI, and open it on a run or sweep (by default the latest).",
}
RUN = "a run's id, the start of one, its name, `last`, or SWEEP:best[:DATASET]"
METRIC = f"{', '.join(CHOICES)} or a plugin's; by default the runs' report.metric"
FORMATS = ["table", "csv", "json"]


class Parser(argparse.ArgumentParser):
    """An argument parser that raises BadInput, where argparse's own would end the program."""

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def parser_of(name: str) -> Parser:
    """Returns the parser of a subcommand's arguments, other than its key=value overrides."""
    parser = Parser(
        f"perceptron {name}",
        description=SUBCOMMANDS[name],
        epilog="tracking.uri=… and tracking.experiment=… choose the store and the experiment. "
        "--plugin FILE.py gives the code of runs that were made with one.",
    )
    add = parser.add_argument
    match name:
        case "runs":
            add("--format", choices=FORMATS, default="table")
            add("--limit", type=int, help="0 is all; a table's default is 20")
            add("--jobs", action="store_true", help="list the jobs of sweeps too")
            add("--sort", metavar="METRIC", help="highest first, as in val/accuracy")
        case "show":
            add("run", metavar="RUN", nargs="?", default="last", help=RUN)
        case "steps":
            add("run", metavar="RUN", nargs="?", default="last", help=RUN)
            add("--updates", action="store_true", help="only the examples that made an update")
            add("--limit", type=int, metavar="N", help="only the first N lines")
            add("--format", choices=[*FORMATS, "markdown", "latex"], default="table")
        case "compare":
            add("--format", choices=[*FORMATS, "markdown", "latex"], default="table")
            add("--metric", metavar="NAME", help=METRIC)
            add("--columns", metavar="NAME,…", help="add stored results, as in train/updates,f1")
            add("--digits", metavar="N", type=int, choices=range(16), help="decimals; by default 4")
            add("runs", metavar="RUN", nargs="*", help=RUN)
        case "rerun":
            add("run", metavar="RUN", help=RUN)
        case "diff":
            add("old", metavar="A", help=f"the old one: {RUN}")
            add("new", metavar="B", help="the new one")
        case "resume":
            add("run", metavar="RUN", help=RUN)
            add("--force", action="store_true", help="even if it is running, or someone else's")
        case "predict":
            add("run", metavar="RUN", help=RUN)
            add("files", metavar="FILE", nargs="+", help="data, or pictures of digits")
            kept = "print this column of FILE beside each class; may be repeated"
            add("--keep", metavar="COLUMN", action="append", default=[], help=kept)
        case "report":
            add("runs", metavar="RUN", nargs="*", help=RUN)
            add("--out", metavar="FILE", help="by default one named after the run")
            add("--metric", metavar="NAME", help=METRIC)
        case "plot":
            add("run", metavar="RUN", help=RUN)
            add("name", metavar="NAME", nargs="?", help="that of the stored file, without .png")
            add("--out", metavar="FILE", help="ends in .pdf, .svg or .png; by default NAME.pdf")
            add("--width", type=float, metavar="INCHES", help="by default 3.3, for one column")
            add("--no-title", action="store_true", help="leave the heading to your caption")
        case "export":
            add("run", metavar="RUN", help=RUN)
            add("file", metavar="FILE.zip")
            add("--with-data", action="store_true", help="add your data file")
        case "import":
            add("files", metavar="FILE.zip", nargs="+")
        case "verify":
            add("paths", metavar="PATH", nargs="+", help="exported files, or stores")
            add("--format", choices=FORMATS, default="table")
            task = "a param that each run must have, or data=FILE, or test_rows=N; may be repeated"
            add("--expect", metavar="KEY=VALUE", action="append", default=[], help=task)
            risk = "run each run's own plugin. This runs other people's code, with all your rights"
            add("--run-plugins", action="store_true", help=risk)
            limit = "for each run; by default 60 for those of --run-plugins, and else none"
            add("--time-limit", metavar="SECONDS", type=float, help=limit)
        case "ui":
            add("run", metavar="RUN", nargs="?", help=RUN)
            add("--port", type=int, help="by default 5000, or a free one")
            add("--no-browser", action="store_true", help="only print the link")
    return parser
