"""What a store knows about a run, as plain values, and the names of our own tags."""

import getpass
import hashlib
import os
import platform
import plistlib
import socket
import subprocess
from dataclasses import dataclass

import psutil

from pipeline.runtime.text import shortened

KIND = "perceptron.kind"  # run, sweep or job. A run without it is someone else's.
JOB = "perceptron.job"  # a job's place in its sweep's plan
LAUNCH = "perceptron.launch"  # a job goes on only while its own is the same as its sweep's
PROCESS = "perceptron.process"  # who is working on the run
FOLDER = "perceptron.folder"  # where the store was, to find data that has moved with it
TRIALS = "perceptron.trials"  # how many jobs a search set out to run
REQUEST = "perceptron.request"  # to find a run on a server whose reply was lost
TESTED_ON = "perceptron.tested_on"  # `training`, if the run had no test rows of its own
LEAKED = "perceptron.leaked"  # how many rows of its test file are in its training file too
ROWS = "perceptron.rows"  # a digest of the source's rows, however they were prepared and split
VALIDATED_ON = "perceptron.validated_on"  # `training`, if no rows could be held out
SEEDLESS = "perceptron.seedless"  # no seed would change the run
AUTO_METRIC = "perceptron.auto_metric"  # what `report.metric=auto` means for its data
PLUGIN = "perceptron.plugin"  # the digest of the user's file that it trained with
IMPORTED = "perceptron.imported"  # the id that an imported run had in its first store
RERUN_OF = "rerun_of"
VERIFIES = "perceptron.verifies"  # a rerun that is no variation
VERDICT = "rerun_verdict"
CAUSES = "perceptron.causes"  # why a rerun differs, as a list in JSON
ERROR = "error"
PARENT = "mlflow.parentRunId"
USER = "mlflow.user"


@dataclass(frozen=True)
class StoredRun:
    id: str
    name: str
    experiment_id: str
    stored_status: str
    started: int  # milliseconds since 1970
    artifact_uri: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    ended: int | None = None
    deleted: bool = False

    @property
    def is_sweep(self) -> bool:
        return self.tags.get(KIND) == "sweep"

    @property
    def metric(self) -> str:
        """What comparisons and searches choose by, unless they are told otherwise."""
        asked = self.params.get("report.metric", "auto")
        return self.tags.get(AUTO_METRIC, "accuracy") if asked == "auto" else asked

    @property
    def val_score(self) -> float | None:
        return self.metrics.get(f"val/{self.metric}")

    @property
    def finished(self) -> bool:
        return self.stored_status == "FINISHED"

    @property
    def tested_on(self) -> str:
        if self.tested_on_training:
            return "training"
        return "mixed" if LEAKED in self.tags else "test"

    @property
    def leaks(self) -> list[str]:
        """What must stand beside its test score, if anything."""
        if LEAKED not in self.tags:
            return []
        shared, rows = shortened(self.tags[LEAKED]), self.metrics.get("data/test_rows", 0)
        return [f"The training file has {shared} of the {rows:.0f} test rows: not a clean test."]

    @property
    def tested_on_training(self) -> bool:
        """Whether its `test/` results are of the very rows that it was trained on."""
        if TESTED_ON in self.tags or self.tags.get("format_version") != "1":
            return self.tags.get(TESTED_ON) == "training"
        params, rows = self.params, self.metrics.get("data/test_rows")
        if params.get("dataset.test_path", "null") == params.get("dataset.path"):
            return True
        if rows is None or rows != self.metrics.get("data/train_rows"):
            return False
        fraction = float(params.get("dataset.test_fraction", 1))
        if params.get("dataset.name") == "file":
            return fraction == 0 and params.get("dataset.test_path") == "null"
        samples = int(params.get("dataset.n_samples", rows))
        if params.get("dataset.name") == "xor":  # each of its four clouds gives as many test rows
            return samples == 4 or round(fraction * samples / 4) == 0
        return round(fraction * samples) == 0

    @property
    def status(self) -> str:
        """A process that was killed outright could not close its run."""
        dead = self.stored_status == "RUNNING" and has_died(self.tags.get(PROCESS, ""))
        return "KILLED" if dead else self.stored_status


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def this_process() -> str:
    """The host, the process id, when it started (ids are used again), and which Mac it is."""
    words = (socket.gethostname(), os.getpid(), *_start(psutil.Process()), *_this_mac())
    return " ".join(map(str, words))


def _this_mac() -> list[str]:
    """A Mac's host name changes with its network, so it is known by a digest of its hardware id."""
    if platform.system() != "Darwin":
        return []
    try:
        said = subprocess.check_output(["ioreg", "-a", "-r", "-d1", "-c", "IOPlatformExpertDevice"])
        return [hashlib.sha256(plistlib.loads(said)[0]["IOPlatformUUID"].encode()).hexdigest()[:12]]
    except (OSError, subprocess.CalledProcessError, ValueError, LookupError):
        return []


def has_died(process: str) -> bool:
    """Whether a process of this machine is gone. Of other machines we can't tell."""
    try:
        host, pid, *rest = process.split()
        start, mac = rest[:2], rest[2:]
        is_here = mac == _this_mac() if mac else host == socket.gethostname()
        if not is_here:
            return False
        now = psutil.Process(int(pid))
        same = any(abs(int(then) - at) <= 1 for then, at in zip(start, _start(now), strict=True))
        return not same or now.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (ValueError, psutil.Error):
        return False


def _start(process: psutil.Process) -> tuple[int, int]:
    """By the clock and since boot. Setting the clock moves one or the other, by system."""
    return round(process.create_time()), round(process.create_time() - psutil.boot_time())
