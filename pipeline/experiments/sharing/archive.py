"""An exported file: a ZIP of plain data, laid out as docs/reference/sharing.md says."""

import json
import os
import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from pipeline.config.keys import Section
from pipeline.experiments.sharing import limits
from pipeline.runs import stored_run
from pipeline.runs.stored_run import JOB, KIND, PARENT, DatasetInput, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.files import replacing
from pipeline.runtime.text import shortened

VERSION, INDEX = 1, "export.json"
# These tags are neither written to an export nor read from one.
LOCAL_TAGS = (
    *(stored_run.PROCESS, stored_run.LAUNCH, stored_run.REQUEST, "mlflow.runName"),
    *(stored_run.IMPORTED, stored_run.IMPORTING, stored_run.VERIFIED),
)
ALREADY_COMPRESSED = (".png", ".gif", ".npz", ".gz")


def _plain_path(key: str) -> str:
    if posixpath.normpath(key) != key or key == "." or key.startswith(("..", "/")):
        raise ValueError("MLflow would take it for a path")
    return key


# The limits are MLflow's own, so that no store refuses a run halfway through an import.
Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Key = Annotated[str, Field(max_length=250, pattern=r"^[/\w.\- :]+$"), AfterValidator(_plain_path)]
Text = Annotated[str, Field(max_length=8000)]
Short = Annotated[str, Field(min_length=1, max_length=36)]
Time = Annotated[int, Field(ge=0, lt=10**13)]  # milliseconds since 1970
Step = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Parsed = TypeVar("Parsed", bound=Section)


class ExportJson(Section):
    version: int
    runs: Annotated[list[Id], Field(min_length=1)]  # a run, or a sweep and then its jobs


class RunJson(Section):
    name: Annotated[str, Field(max_length=250)]
    status: Literal["FINISHED", "FAILED", "KILLED"]
    started: Time
    ended: Time | None
    params: dict[Key, Annotated[str, Field(max_length=6000)]]
    tags: dict[Key, Text]
    dataset: tuple[Annotated[str, Field(min_length=1, max_length=500)], Short, Short, Text] | None
    members: list[str]  # the names of the run's files, so that a lost one is noticed
    metrics: dict[Key, list[tuple[Step, float]]]


@contextmanager
def writing(path: Path, ids: Sequence[str]) -> Iterator[Callable[[StoredRun], None]]:
    """Gives the function that adds a loaded run. The file appears only when it is whole."""
    total = 0

    def add(run: StoredRun) -> None:
        nonlocal total
        members = _members(run)
        limits.check_names(members)
        total += limits.checked_size(members)
        limits.check_size("The export", total, limits.MAX_EXPORT)
        for name, content in members.items():
            compression = zipfile.ZIP_STORED if name.endswith(ALREADY_COMPRESSED) else None
            file.writestr(f"runs/{run.id}/{name}", content, compression)

    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as file:
            file.writestr(INDEX, json.dumps({"version": VERSION, "runs": ids}, indent=1))
            yield add
    except OSError as error:
        raise BadInput(f"Can't write {path}: {error.strerror}. Choose another place.") from None


def _members(run: StoredRun) -> dict[str, bytes]:
    members = {f"files/{name}": content for name, content in run.files.items()}
    members |= {f"model/{name}": content for name, content in (run.model or {}).items()}
    fields = {
        "name": run.name,
        "status": run.stored_status,
        "started": run.started,
        "ended": run.ended,
        "params": run.params,
        "tags": run.tags,
        "dataset": run.dataset,
        "members": list(members),
        "metrics": {name: list(curve.items()) for name, curve in run.curves.items()},
    }
    return {"run.json": json.dumps(fields).encode(), **members}


class Archive:
    """An export that is open for reading. Errors call it "it", as the caller names the file."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        members = [member for member in file.infolist() if not member.filename.endswith("/")]
        if INDEX not in (member.filename for member in members):
            raise BadInput(f"It has no {INDEX}: it is cut off, or `export` did not write it.")
        limits.check_names(member.filename for member in members)
        limits.check_size("It", limits.unpacked_size(members), limits.MAX_EXPORT)
        self._of_run: dict[str, dict[str, zipfile.ZipInfo]] = defaultdict(dict)
        for member in members:
            limits.check_file(member.filename, member.file_size)
            top, *rest = member.filename.split("/", 2)
            if top == "runs" and len(rest) == 2:
                self._of_run[rest[0]][rest[1]] = member
        for of_run in self._of_run.values():
            limits.check_size("A run", limits.unpacked_size(of_run.values()), limits.MAX_RUN)
        self._sizes: dict[str, int] = {}  # of the runs that were read, with each .npz unpacked
        index = self._parsed(ExportJson, INDEX)
        if index.version > VERSION:
            raise BadInput("It comes from a newer Perceptron Lab. Upgrade this one.")
        self.ids = list(dict.fromkeys(index.runs))

    def holds(self, run_id: str) -> bool:
        return "run.json" in self._of_run[run_id]

    def get(self, run_id: str) -> StoredRun:
        """Returns the run without its curves and files."""
        return replace(self._described(run_id)[0], curves={})

    def load(self, run_id: str) -> StoredRun:
        run, listed = self._described(run_id)
        members = {name: self._bytes(m.filename) for name, m in self._of_run[run_id].items()}
        if missing := sorted(set(listed) - set(members)):
            raise BadInput(f"It is incomplete: run {run_id[:8]} lacks {shortened(missing[0], 80)}.")
        self._sizes[run_id] = limits.checked_size(members)
        limits.check_size("It", sum(self._sizes.values()), limits.MAX_EXPORT)
        files, model = _below("files/", members), _below("model/", members)
        if name := next(filter(limits.is_mlflow_model_file, files), None):
            raise BadInput(
                f"Run {run_id[:8]} has the file {shortened(name)}, which MLflow could run as code. "
                "`export` leaves such files out, so ask for it again."
            )
        return replace(run, files=files, model=model or None)

    def _described(self, run_id: str) -> tuple[StoredRun, list[str]]:
        """Returns the run as its `run.json` describes it, and the names of its files."""
        fields = self._parsed(RunJson, f"runs/{run_id}/run.json")
        run = StoredRun(
            id=run_id,
            name=fields.name,
            stored_status=fields.status,
            started=fields.started,
            ended=fields.ended,
            params=fields.params,
            tags={key: value for key, value in fields.tags.items() if key not in LOCAL_TAGS},
            curves={name: dict(sorted(points)) for name, points in fields.metrics.items()},
            dataset=DatasetInput(*fields.dataset) if fields.dataset else None,
        )
        run.check_format()
        if not self._is_in_its_place(run_id, run.tags):
            raise BadInput(f"It is damaged: run {run_id[:8]} does not match its entry in {INDEX}.")
        return run, fields.members

    def _is_in_its_place(self, run_id: str, tags: Mapping[str, str]) -> bool:
        kind, parent = tags.get(KIND), tags.get(PARENT)
        if run_id != self.ids[0]:
            return kind == "job" and parent == self.ids[0] and tags.get(JOB, "").isdecimal()
        return parent is None and (kind == "sweep" or (kind == "run" and len(self.ids) == 1))

    def _parsed(self, kind: type[Parsed], name: str) -> Parsed:
        content = self._bytes(name)
        try:
            return kind.model_validate(json.loads(content))
        except ValidationError as error:
            where = shortened(".".join(map(str, error.errors()[0]["loc"])))
            raise BadInput(f"It is damaged: `{where}` in {name} can't be used.") from None
        except limits.DAMAGE:
            raise BadInput(f"It is damaged: {name} is not JSON.") from None

    def _bytes(self, name: str) -> bytes:
        try:
            return limits.read(self._file, self._file.getinfo(name))
        except KeyError:
            raise BadInput(f"It is incomplete: {name} is missing.") from None


def _below(folder: str, members: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(folder): members[name] for name in members if name.startswith(folder)}


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        raise BadInput("There is no such file. Check the path.")
    try:
        file = zipfile.ZipFile(path)
    except PermissionError:
        raise BadInput("You have no permission to read it.") from None
    except limits.DAMAGE:
        raise BadInput("It is not a ZIP file, or is cut off. Ask for it again.") from None
    with file:
        yield Archive(file)
