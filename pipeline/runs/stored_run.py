"""A stored run as plain values, and the names of our own tags."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from pipeline.runs import formats
from pipeline.runtime.processes import has_died
from pipeline.runtime.text import shortened

# These tags say where a run belongs.
KIND = "perceptron.kind"  # run, sweep or job. A run without this tag is not Perceptron Lab's
JOB = "perceptron.job"  # a job's position in its sweep's plan
PARENT = "mlflow.parentRunId"
TRIALS = "perceptron.trials"  # how many jobs a search set out to run
FORMAT = "format_version"

# These tags record facts about the data and the model.
TESTED_ON = "perceptron.tested_on"  # `training`, if the run had no test rows of its own
VALIDATED_ON = "perceptron.validated_on"  # `training`, if no rows could be held out
LEAKED = "perceptron.leaked"  # how many rows of its test file are in its training file too
SPLIT = "perceptron.split"  # one sentence on how the rows were split, and why
ROWS = "perceptron.rows"  # a digest of the source's rows, however they were prepared and split
SEEDLESS = "perceptron.seedless"  # no seed would change the run
AUTO_METRIC = "perceptron.auto_metric"  # what `report.metric=auto` means for its data
PLUGIN = "perceptron.plugin"  # the digest of the user's file that it was made with
PLUGIN_WITH_MODULES = "perceptron.plugin_with_modules"  # the digest of it and the user's modules
PLUGIN_IN_MODEL = "perceptron.plugin_in_model"  # its learner or a step is from that file
NO_MODEL = "perceptron.no_model"  # why its model could not be stored
TIED_KEYS = "perceptron.tied_keys"  # the tuned keys for which another value scored as well
ONE_VS_REST = "perceptron.one_vs_rest"  # a two-class classifier was trained for each class
# Old formats lack some of these. An imported run gets them from the rerun that confirms it.
ABOUT_THE_SPLIT = (TESTED_ON, VALIDATED_ON, LEAKED, SPLIT)

# These tags are set on a rerun.
RERUN_OF = "rerun_of"
VERIFIES = "perceptron.verifies"  # the rerun changed no key, so it is compared with its original
VERDICT = "rerun_verdict"
CAUSES = "perceptron.causes"  # why the rerun differs, as a list in JSON
UNCHECKED = "perceptron.unchecked"  # what it could not compare, as a list in JSON

# These tags have a meaning in one store only, so they are never exported.
LAUNCH = "perceptron.launch"  # names one start of a sweep. Jobs of an earlier start must stop
PROCESS = "perceptron.process"  # the process that is working on the run
REQUEST = "perceptron.request"  # finds a new run on a server whose reply was lost
IMPORTED = "perceptron.imported"  # the id that an imported run had in its first store
IMPORTING = "perceptron.importing"  # is set while a run is being imported
VERIFIED = "perceptron.verified"  # on an imported run: the id of an identical rerun in this store

FOLDER = "perceptron.folder"  # where the store was, to find data that has moved with it
ERROR = "error"
USER = "mlflow.user"
COMMIT = "mlflow.source.git.commit"  # of the user's repository. Before format 3, it was ours
DIRTY = "mlflow.source.git.dirty"  # whether that repository had changes
DESCRIPTION = "mlflow.note.content"

# This matches a run's id in text, whole or as its first eight digits, but not a fraction's digits.
RUN_ID = re.compile(r"(?<![\w.])(?:[0-9a-f]{32}|[0-9a-f]{8})(?!\w)")

Curves = dict[str, dict[int, float]]  # each metric's values by step. A result has only step 0


class DatasetInput(NamedTuple):
    """A run's dataset, as MLflow lists it."""

    name: str
    digest: str
    source_type: str
    source: str


@dataclass(frozen=True)
class StoredRun:
    """A run, a job or a sweep's parent: in a store, in an export, or about to be written."""

    id: str = ""
    name: str = ""
    experiment_id: str = ""
    stored_status: str = "RUNNING"
    started: int = 0  # milliseconds since 1970
    ended: int | None = None
    deleted: bool = False
    artifact_uri: str = ""
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # results, and the end of each curve

    # A search of a store leaves the rest empty. `Store.load` fills it in.
    curves: Curves = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    dataset: DatasetInput | None = None
    model: Mapping[str, bytes] | None = None  # the files of the MLflow model

    def __post_init__(self) -> None:
        if self.curves and not self.metrics:
            last = {name: curve[max(curve)] for name, curve in self.curves.items() if curve}
            object.__setattr__(self, "metrics", last)

    def __or__(self, more: "StoredRun") -> Self:
        """This run with the params, tags, metrics, files, dataset and model of `more` added."""
        return replace(
            self,
            params=self.params | more.params,
            tags=self.tags | more.tags,
            metrics=self.metrics | more.metrics,
            curves=self.curves | more.curves,
            files=self.files | more.files,
            dataset=self.dataset or more.dataset,
            model=self.model or more.model,
        )

    @property
    def format(self) -> formats.Format:
        """Its row of the table of formats. Raises BadInput if a newer release stored it."""
        return formats.numbered(self.tags.get(FORMAT, ""), f"Run {self.id[:8]}")

    def check_format(self) -> None:
        """Raises BadInput if a newer release stored the run, whose files may then be elsewhere."""
        _ = self.format

    @property
    def is_sweep(self) -> bool:
        return self.tags.get(KIND) == "sweep"

    @property
    def finished(self) -> bool:
        return self.stored_status == "FINISHED"

    @property
    def status(self) -> str:
        """The stored status, or KILLED if its process died without being able to close it."""
        is_dead = self.stored_status == "RUNNING" and has_died(self.tags.get(PROCESS, ""))
        return "KILLED" if is_dead else self.stored_status

    @property
    def is_imported(self) -> bool:
        return IMPORTED in self.tags

    @property
    def is_unverified(self) -> bool:
        """Whether it came from someone else, and no rerun in this store has confirmed it."""
        return self.is_imported and VERIFIED not in self.tags

    @property
    def plugin_version(self) -> str:
        """A digest that changes with the plugin, and with any module of the user's that it uses."""
        return self.tags.get(PLUGIN_WITH_MODULES, self.tags.get(PLUGIN, ""))

    @property
    def plugin_of_model(self) -> str | None:
        """The plugin's digest, unless it gave only the run's data, metrics or figures."""
        if PLUGIN not in self.tags or PLUGIN_IN_MODEL in self.format.tags - self.tags.keys():
            return None
        return self.tags[PLUGIN]

    @property
    def metric(self) -> str:
        """The metric that comparisons and searches choose by, unless they are given another."""
        asked = self.params.get("report.metric", "auto")
        return self.tags.get(AUTO_METRIC, "accuracy") if asked == "auto" else asked

    @property
    def val_score(self) -> float | None:
        return self.metrics.get(f"val/{self.metric}")

    @property
    def tested_on(self) -> str:
        """The rows that its `test/` results are of: `test`, `training`, or `mixed` for both."""
        if self.tested_on_training:
            return "training"
        return "mixed" if LEAKED in self.tags else "test"

    @property
    def tested_on_training(self) -> bool:
        if TESTED_ON in self.tags:
            return self.tags[TESTED_ON] == "training"
        known = formats.FORMATS.get(self.tags.get(FORMAT, ""))
        return bool(known and known.tested_on_training(self.params, self.metrics))

    @property
    def causes(self) -> list[str]:
        """Why this rerun does not confirm its original. The list is empty only if it does."""
        if not self.finished and not (self.is_sweep and VERDICT in self.tags):
            return ["its rerun did not finish"]
        if self.tags.get(VERDICT) == "identical":
            return []
        return list(json.loads(self.tags.get(CAUSES, '["it has no result to compare with"]')))

    @property
    def unchecked(self) -> list[str]:
        """The parts of its original that this rerun could not compare."""
        return list(json.loads(self.tags.get(UNCHECKED, "[]")))

    @property
    def leak_warnings(self) -> list[str]:
        """The warning that must stand beside its test score, if it needs one."""
        if LEAKED not in self.tags:
            return []
        shared, rows = shortened(self.tags[LEAKED]), self.metrics.get("data/test_rows", 0)
        return [f"The training file has {shared} of the {rows:.0f} test rows: not a clean test."]


def attempt_per_job(attempts: Iterable[StoredRun]) -> dict[int, StoredRun]:
    """The run that counts for each job, by its position: the finished one, or else the latest."""
    preferred_last = sorted(attempts, key=lambda run: (run.finished, run.started))
    return dict(sorted({int(run.tags[JOB]): run for run in preferred_last}.items()))
