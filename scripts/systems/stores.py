"""The stores that the other systems verify: the frozen ones, and one that is made now."""

import json
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scripts.environment import ROOT
from scripts.systems.emulated import System

FRUIT = "dataset=file dataset.path=fruit.csv"
DIGITS = "dataset=mnist_2v5 dataset.source=sample dataset.train_size=60"
LEARNERS = "train=lesson,classic,averaged,pocket,kernel,mlp train.hidden=8"
SWEEPS = (
    f"dataset=synthetic,xor,moons,circles {LEARNERS} train.init=random",
    f"{FRUIT} dataset.folds=3 {LEARNERS}",
    "dataset=circles dataset.label_noise=0.1 train=kernel train.kernel=rbf",
    "dataset=moons train=mlp train.hidden=[8,4] train.activation=tanh train.balance=true",
    "dataset=xor features.degree=2,3 train=classic",
    f"{DIGITS} features.deskew=true,false train=averaged,kernel train.epochs=3",
    f"{DIGITS} train=averaged,kernel,mlp train.hidden=8 train.epochs=2 train.jitter=1",
    "dataset=file dataset.path=messages.tsv train=averaged,pocket,MultinomialNB,LinearSVC",
    "dataset=file dataset.path=sparse.svm train=lesson,classic,averaged,pocket",
    f"{FRUIT} train=averaged,SVC train.tune.margin=[0,1,5] train.tune.params.C=[0.1,10]",
    f"{FRUIT} train=averaged features.steps=[PCA] features.params.PCA.n_components=2",
    f"{FRUIT} train=LogisticRegression,GaussianNB,KNeighborsClassifier,RandomForestClassifier",
)


def unpack_frozen(folder: Path) -> list[Path]:
    stores = []
    for archive in sorted(ROOT.glob("tests/stores/*.tar.gz")):
        stores.append(folder / archive.name.removesuffix(".tar.gz"))
        shutil.unpack_archive(archive, stores[-1], filter="data")
    return stores


def make(store: Path) -> Path:
    """Trains on this machine, with every learner and each way to prepare data."""
    store.mkdir()
    for name in ("fruit.csv", "messages.tsv"):
        shutil.copy(ROOT / "examples" / name, store)
    rows = (f"{n % 2} {1 + n % 6}:{1 + n / 70} {7 + n * 37 % 500}:{n / 30}\n" for n in range(80))
    (store / "sparse.svm").write_text("".join(rows), "ascii")
    for sweep in SWEEPS:
        words = ["-m", *shlex.split(sweep), "report.plots=false", "report.model=false"]
        command = [sys.executable, "-m", "pipeline", *words, "tracking.uri=sqlite:///mlflow.db"]
        said = subprocess.run(command, cwd=store, capture_output=True, encoding="utf-8")
        if said.returncode:
            sys.exit(f"{said.stdout}{said.stderr}\nThis sweep failed: {sweep}")
    return store


def verify_all(system: System, stores: Sequence[Path]) -> bool:
    """Prints the verdicts of `perceptron verify`, and returns whether all are `identical`."""
    passed = [_verify(system, store) for store in stores]
    return all(passed)


def _verify(system: System, store: Path) -> bool:
    plugin = [word for file in store.glob("*.py") for word in ("--plugin", file.name)]
    words = ("-m", "pipeline", "verify", ".", "--format", "json", *plugin)
    process = system.python(*words, cwd=store, stderr=subprocess.PIPE)
    out, err = process.communicate()
    findings = json.loads(out or "[]")
    verdicts = Counter(finding["verdict"] for finding in findings)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"{system.name}, {store.name}: {counts or 'no verdict'}", flush=True)
    if process.returncode == 0 and set(verdicts) == {"identical"}:
        return True
    for finding in findings:
        if finding["verdict"] != "identical":
            print("    {name} ({learner} on {data}): {verdict}: {reason}".format(**finding))
    print(err.decode(errors="replace"), f"The exit status was {process.returncode}.", flush=True)
    return False
