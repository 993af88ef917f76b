"""Measure us beside each peer, on the full MNIST, and print Markdown tables."""

import argparse
import os
import warnings

from pipeline.datasets.sources import mnist
from scripts.benchmarks import commands, features, learners, sparse, text, training, wide

PARTS = {
    "growth": commands.growth,  # first: a child's peak memory starts at its parent's
    "texts": text.growth,
    "features": features.growth,
    "text": text.beside_peers,
    "fit": training.fitting,
    "sparse": sparse.fitting,
    "accuracy": learners.accuracies,
    "learners": learners.beside_peers,
    "limit": training.limit,
    "tracked": commands.tracked,
    "server": commands.through_a_server,
    "files": wide.files,
    "serving": wide.serving,
    "training": wide.training,
    "jobs": wide.many_jobs,
    "listing": wide.listing,
    "separability": training.proving,
}

parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

warnings.simplefilter("ignore")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PERCEPTRON_DATA_DIR"] = str(mnist.fetch("mnist")[0].parent.parent)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for name, part in PARTS.items():
    if name in arguments.parts or not arguments.parts:
        part(arguments.rounds)
