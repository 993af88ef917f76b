"""An exported file: a ZIP of plain data, laid out as docs/sharing.md says."""

import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, ValidationError

from pipeline.config.keys import Section
from pipeline.experiments.sharing import limits
from pipeline.runs.contents import Contents, Origin
from pipeline.runs.stored_run import (
    IMPORTED,
    JOB,
    KIND,
    LAUNCH,
    PARENT,
    PROCESS,
    REQUEST,
    StoredRun,
)
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.store import loading
from pipeline.store.copying import IMPORTING, Whole

VERSION, INDEX = 1, "export.json"
OF_ONE_STORE = (PROCESS, LAUNCH, REQUEST, IMPORTED, IMPORTING, "mlflow.runName")  # never travel
PACKED = (".png", ".gif", ".npz", ".gz")

Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Key = Annotated[str, Field(min_length=1, max_length=250)]
Text = Annotated[str, Field(max_length=8000)]
Time = Annotated[int, Field(ge=0, lt=10**13)]  # milliseconds since 1970
Step = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Parsed = TypeVar("Parsed", bound=Section)


class Index(Section):
    version: int
    runs: Annotated[list[Id], Field(min_length=1)]  # a run, or a sweep and then its jobs


class Entry(Section):
    """A `run.json`."""

    name: Text
    status: Literal["FINISHED", "FAILED", "KILLED"]
    started: Time
    ended: Time | None
    params: dict[Key, Text]
    tags: dict[Key, Text]
    dataset: Origin | None
    members: list[str]  # so that a lost one is noticed
    metrics: dict[Key, list[tuple[Step, float]]]


@contextmanager
def writing(path: Path, ids: Sequence[str]) -> Iterator[Callable[[Whole], None]]:
    """Gives the function that adds a run. The file appears only when it is whole."""
    draft, total = path.with_name(f".{os.getpid()}.draft.zip"), 0

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(f"Can't write {path}: {error.strerror}. Choose another place.") from None

    def add(whole: Whole) -> None:
        nonlocal total
        members = _members(whole)
        limits.check_names(members)
        total += limits.checked_size(members)
        limits.check_size("The export", total, limits.MAX_EXPORT)
        with explained():
            for name, content in members.items():
                packing = zipfile.ZIP_STORED if name.endswith(PACKED) else None
                file.writestr(f"runs/{whole.record.id}/{name}", content, packing)

    with explained():
        file = zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED)
    try:
        try:
            with explained():
                file.writestr(INDEX, json.dumps({"version": VERSION, "runs": ids}, indent=1))
            yield add
        finally:
            with explained():
                file.close()
        with explained():
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _members(whole: Whole) -> dict[str, bytes]:
    run, contents = whole
    members = {f"files/{name}": content for name, content in contents.files.items()}
    members |= {f"model/{name}": content for name, content in (contents.model or {}).items()}
    metrics = defaultdict(list)
    for step, values in contents.points:
        for name, value in values.items():
            metrics[name].append((step, value))
    entry = {
        "name": run.name,
        "status": run.stored_status,
        "started": run.started,
        "ended": run.ended,
        "params": run.params,
        "tags": run.tags,
        "dataset": contents.dataset,
        "members": list(members),
        "metrics": metrics,
    }
    return {"run.json": json.dumps(entry).encode(), **members}


class Archive:
    """Its errors are sentences about "it", for the caller to put the file's name before."""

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
        self.ids = list(dict.fromkeys(self._index().runs))

    def _index(self) -> Index:
        index = self._parsed(Index, INDEX)
        if index.version > VERSION:
            raise BadInput("It comes from a newer Perceptron Lab. Upgrade this one.")
        return index

    def holds(self, run_id: str) -> bool:
        return "run.json" in self._of_run[run_id]

    def record(self, run_id: str) -> StoredRun:
        return self._described(run_id)[0].record

    def read(self, run_id: str) -> Whole:
        (run, contents), listed = self._described(run_id)
        members = {name: self._bytes(m.filename) for name, m in self._of_run[run_id].items()}
        for name in sorted(set(listed) - set(members)):
            raise BadInput(f"It is not whole: run {run_id[:8]} lacks {shortened(name, 80)}.")
        self._sizes[run_id] = limits.checked_size(members)
        limits.check_size("It", sum(self._sizes.values()), limits.MAX_EXPORT)
        files, model = _below("files/", members), _below("model/", members)
        for name in filter(limits.passes_for_a_model, files):
            raise BadInput(f"Run {run_id[:8]} has {shortened(name)}, which MLflow could run.")
        return Whole(run, contents | Contents(files=files, model=model or None))

    def _described(self, run_id: str) -> tuple[Whole, list[str]]:
        """The run without its files, and their names."""
        entry = self._parsed(Entry, f"runs/{run_id}/run.json")
        tags = {key: value for key, value in entry.tags.items() if key not in OF_ONE_STORE}
        loading.check_format(tags, f"Run {run_id[:8]}")
        if not self._is_in_its_place(run_id, tags):
            raise BadInput(f"It is damaged: run {run_id[:8]} is not of its family.")
        steps: dict[int, dict[str, float]] = defaultdict(dict)
        for name, curve in entry.metrics.items():
            for step, value in curve:
                steps[step][name] = value
        contents = Contents(points=sorted(steps.items()), dataset=entry.dataset)
        run = StoredRun(
            id=run_id,
            name=entry.name,
            experiment_id="",
            stored_status=entry.status,
            started=entry.started,
            artifact_uri="",
            params=entry.params,
            metrics=contents.latest,
            tags=tags,
            ended=entry.ended,
        )
        return Whole(run, contents), entry.members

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
            raise BadInput(f"It is not whole: {name} is missing.") from None


def _below(folder: str, members: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(folder): members[name] for name in members if name.startswith(folder)}


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        raise BadInput("There is no such file. Check the path.")
    try:
        file = zipfile.ZipFile(path)
    except PermissionError:
        raise BadInput("You may not read it.") from None
    except limits.DAMAGE:
        raise BadInput("It is not a ZIP file, or is cut off. Ask for it again.") from None
    with file:
        yield Archive(file)
