"""The subcommands, with their help and arguments. The module of the same name runs each.

`train` is what runs when no subcommand is given, and its help is in `conf/config.yaml`. This file
imports nothing heavy, so that help and errors about arguments come at once.
`scripts/make_reference.py` copies the help into docs/reference/commands.md.
"""

import argparse
import textwrap
from typing import NamedTuple, NoReturn

from pipeline.evaluation.metrics import CHOICES
from pipeline.runtime.errors import BadInput


class Help(NamedTuple):
    description: str
    examples: list[str]  # the words after `perceptron NAME`
    page: str  # the page in docs/ that tells more


SUBCOMMANDS = {
    "runs": Help(
        "List the runs and sweeps in the store, the latest first.",
        ["", "--jobs --sort val/accuracy"],
        "reference/store.md",
    ),
    "show": Help(
        "Print the summary of a stored run or sweep again. For a linear model, also print its "
        "weights.",
        ["last"],
        "reference/steps.md",
    ),
    "steps": Help(
        "Print a training example by example, as you would work it out by hand: the features x, "
        "the target t, the score z and the new weights w. It works for the linear learners "
        "(lesson, classic, averaged and pocket), on two classes.",
        ["last --updates --limit 10"],
        "reference/steps.md",
    ),
    "compare": Help(
        "Print a table of the scores of a sweep's configs, or of the runs that you name. If they "
        "have validation scores, also say whether one config is clearly the best.",
        ["", "3f2a 9c41 --metric f1 --format latex"],
        "reference/statistics.md",
    ),
    "rerun": Help(
        "Run a stored run or sweep again from its stored config, and check that the result is "
        "identical. The exit status is 1 if it differs. With key=value, run a variation of it, "
        "which is not checked.",
        ["last", "last train.learning_rate=0.1"],
        "reference/reruns.md",
    ),
    "diff": Help(
        "Show what differs between two runs or two sweeps. The exit status is 0 if their results "
        "agree, and 1 if they don't.",
        ["3f2a last"],
        "reference/reruns.md",
    ),
    "resume": Help(
        "Finish a run or a sweep that was stopped or failed. A sweep's finished jobs are kept. "
        "With key=a,b, also add jobs with those values to the sweep.",
        ["last", "last seed=3,4"],
        "reference/sweeps.md",
    ),
    "predict": Help(
        "Classify the rows of files with the trained model of a run, and print the class and the "
        "score of each row as CSV. Keys such as dataset.delimiter=tab say how to read an "
        "ambiguous file.",
        ["last new_rows.csv --keep id > predictions.csv"],
        "reference/models.md",
    ),
    "report": Help(
        "Write a report about runs or sweeps as one HTML page, which you can send to anyone.",
        ["last --out report.html"],
        "reference/ui.md",
    ),
    "plot": Help(
        "Draw a plot of a run or a sweep again, and save it as PDF, SVG or PNG. Without NAME, list "
        "the plots that it has.",
        ["last", "last learning_curve --out curve.svg --width 7"],
        "guides/figures.md",
    ),
    "export": Help(
        "Write a run or a sweep to one zip file, which others can import or verify.",
        ["last homework.zip --with-data"],
        "reference/sharing.md",
    ),
    "import": Help(
        "Add the runs and sweeps of exported files to your store. Their results are marked as "
        "unverified until you rerun them.",
        ["homework.zip"],
        "reference/sharing.md",
    ),
    "verify": Help(
        "Rerun the runs of exported files or of whole stores, and say for each whether its result "
        "is identical. This changes neither those files nor your store.",
        ["homework.zip", "alice.zip bob.zip --expect dataset=mnist_2v5"],
        "reference/sharing.md",
    ),
    "ui": Help(
        "Start MLflow's web interface on your store, and open a run or a sweep in your browser. "
        "Ctrl-C stops it.",
        ["", "last --port 5001 --no-browser"],
        "reference/ui.md",
    ),
}
RUN = "RUN is a run's id, the start of its id, its name, `last`, or SWEEP:best[:DATASET]."
STORE = "tracking.uri=URI chooses another store, and tracking.experiment=NAME one experiment."
PLUGIN = "If a run was made with a plugin, --plugin FILE.py gives that file again."
METRIC = (
    f"the validation score to choose by: {', '.join(CHOICES)}, or one of your own (default: the "
    "runs' report.metric)"
)


class Parser(argparse.ArgumentParser):
    """An argument parser that raises BadInput, where argparse's own would end the program."""

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def examples_of(name: str) -> list[str]:
    return [f"perceptron {name} {words}".strip() for words in SUBCOMMANDS[name].examples]


def _epilog(name: str) -> str:
    examples = "\n  ".join(["examples:", *examples_of(name)])
    notes = {"runs": [STORE], "import": [STORE], "verify": [PLUGIN]}.get(name, [RUN, STORE, PLUGIN])
    more = f"The manual has more, in docs/{SUBCOMMANDS[name].page}."
    return "\n".join([examples, "", *notes, more])


def parser_of(name: str) -> Parser:
    """Returns the parser of a subcommand's arguments, other than its key=value overrides."""
    parser = Parser(
        f"perceptron {name}",
        description=textwrap.fill(SUBCOMMANDS[name].description, 80),
        epilog=_epilog(name),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument

    def add_format(*more: str) -> None:
        choices = ["table", "csv", "json", *more]
        add("--format", choices=choices, default="table", help="how to print it (default: table)")

    match name:
        case "runs":
            add_format()
            limit = "list only N runs, or all with 0 (default: 20 in a table, and otherwise all)"
            add("--limit", type=int, metavar="N", help=limit)
            add("--jobs", action="store_true", help="also list the jobs of sweeps")
            add("--sort", metavar="METRIC", help="sort by a stored result, the highest first")
        case "show":
            run = "the run or sweep (default: last)"
            add("run", metavar="RUN", nargs="?", default="last", help=run)
        case "steps":
            add("run", metavar="RUN", nargs="?", default="last", help="the run (default: last)")
            add("--updates", action="store_true", help="print only examples that made an update")
            add("--limit", type=int, metavar="N", help="print only the first N steps")
            add_format("markdown", "latex")
        case "compare":
            runs = "the runs or sweeps (default: your latest sweep)"
            add("runs", metavar="RUN", nargs="*", help=runs)
            add_format("markdown", "latex")
            add("--metric", metavar="NAME", help=METRIC)
            columns = "add columns of stored results, as in train/updates,f1"
            add("--columns", metavar="NAME,…", help=columns)
            digits = "round scores to N decimals (default: 4, and no rounding in CSV and JSON)"
            add("--digits", metavar="N", type=int, choices=range(16), help=digits)
        case "rerun":
            add("run", metavar="RUN", help="the run or sweep to repeat")
        case "diff":
            add("old", metavar="A", help="the old RUN")
            add("new", metavar="B", help="the new RUN")
        case "resume":
            add("run", metavar="RUN", help="the run or sweep to finish; a job stands for its sweep")
            force = "resume it even if it seems to be still running, or is someone else's"
            add("--force", action="store_true", help=force)
        case "predict":
            add("run", metavar="RUN", help="the run whose model is used")
            add("files", metavar="FILE", nargs="+", help="data files, or pictures of digits")
            kept = "also print this column of FILE, such as an id; may be repeated"
            add("--keep", metavar="COLUMN", action="append", default=[], help=kept)
        case "report":
            add("runs", metavar="RUN", nargs="*", help="the runs or sweeps (default: last)")
            add("--out", metavar="FILE", help="the HTML file (default: one named after the run)")
            add("--metric", metavar="NAME", help=METRIC)
        case "plot":
            add("run", metavar="RUN", help="the run or sweep")
            add("name", metavar="NAME", nargs="?", help="the plot, such as learning_curve")
            out = "the file, which ends in .pdf, .svg or .png (default: NAME.pdf)"
            add("--out", metavar="FILE", help=out)
            width = "the width, from 2.5 to 12 (default: 3.3, which fits one column of a paper)"
            add("--width", type=float, metavar="INCHES", help=width)
            add("--no-title", action="store_true", help="leave out the title and the subtitle")
        case "export":
            add("run", metavar="RUN", help="the run or sweep")
            add("file", metavar="FILE.zip", help="the file to write")
            data = "include your data files, which others need for a rerun"
            add("--with-data", action="store_true", help=data)
        case "import":
            add("files", metavar="FILE.zip", nargs="+", help="files from `perceptron export`")
        case "verify":
            add("paths", metavar="PATH", nargs="+", help="exported files, or stores")
            add_format()
            expected = (
                "require that each run has this value of a key, or used the data in a file "
                "(data=FILE), or has N test rows (test_rows=N); may be repeated"
            )
            add("--expect", metavar="KEY=VALUE", action="append", default=[], help=expected)
            risk = "run each run's own plugin. This runs other people's code, with all your rights"
            add("--run-plugins", action="store_true", help=risk)
            limit = "the time for each run (default: 60 for a run's own plugin, otherwise no limit)"
            add("--time-limit", metavar="SECONDS", type=float, help=limit)
        case "ui":
            add("run", metavar="RUN", nargs="?", help="the run or sweep to open (default: last)")
            add("--port", type=int, help="the port to listen on (default: 5000, or a free one)")
            add("--no-browser", action="store_true", help="print the links, and open no browser")
    return parser
