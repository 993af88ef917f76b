"""What `verify` is handed: an exported file or a store's folder, each read in the same way."""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pipeline.config import Tracking
from pipeline.experiments.reproduce import originals
from pipeline.experiments.reproduce.summary_checks import CSV, MARKDOWN, OF_SEARCH
from pipeline.experiments.sharing import archive, limits
from pipeline.experiments.sharing.archive import Archive
from pipeline.runs.contents import Contents
from pipeline.runs.stored_run import FOLDER, PARENT, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.store import artifacts, imported_data, loading, lookup, sqlite
from pipeline.store.store import Store, open_store


class Family(NamedTuple):
    head: StoredRun  # a run or a sweep
    jobs: list[StoredRun]  # every attempt


class Submission(ABC):
    folder: Path  # of the store, or the one that the export is in

    @abstractmethod
    def families(self) -> list[Family]: ...

    @abstractmethod
    def contents(self, run: StoredRun) -> Contents:
        """Its points and model, and those of its files that are checked."""

    @abstractmethod
    def _own_data(self, run: StoredRun, path: str) -> Path | None:
        """If it came with the data that its config has at `path`."""

    def places(self, run: StoredRun, path: str) -> list[Path]:
        """Where its data may be. If it brought its own, no other is looked at."""
        if own := self._own_data(run, path):
            return [own]
        found = [self._moved(run, path), self.folder / PureWindowsPath(path).name]
        if not PureWindowsPath(path).drive.startswith("\\\\"):  # Windows would call that host
            found.append(Path(path))
        return [place for place in dict.fromkeys(found) if place and _is_data(place)]

    def _moved(self, run: StoredRun, path: str) -> Path | None:
        steps = loading.steps_to(path, run.tags.get(FOLDER, str(self.folder)))
        return Path(os.path.normpath(self.folder.joinpath(*steps))) if steps else None


def _is_data(path: Path) -> bool:
    """A pipe or a device could be read for ever."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 (Path's can raise)


class _Export(Submission):
    def __init__(self, file: Archive, folder: Path, scratch: Path) -> None:
        self.file, self.folder, self.scratch = file, folder, scratch

    def families(self) -> list[Family]:
        head, *jobs = self.file.ids
        run, contents = self.file.read(head)
        artifacts.write("", str(self.scratch), imported_data.among(contents.files))
        there = filter(self.file.holds, jobs)  # the sweep's check will miss the others
        return [Family(run, list(map(self.file.record, there)))]

    def contents(self, run: StoredRun) -> Contents:
        return self.file.read(run.id).contents

    def _own_data(self, run: StoredRun, path: str) -> Path | None:
        own = self.scratch / imported_data.name_of(path)
        return own if _is_data(own) else None


class _Folder(Submission):
    def __init__(self, store: Store) -> None:
        self.store, self.folder = store, store.folder

    def families(self) -> list[Family]:
        runs = list(lookup.recent(self.store, with_jobs=True))[::-1]
        sweeps = {run.id: Family(run, []) for run in runs if run.is_sweep}
        found = []
        for run in runs:
            if run.is_sweep:
                found.append(sweeps[run.id])
            elif run.tags.get(PARENT) in sweeps:
                sweeps[run.tags[PARENT]].jobs.append(run)
            else:
                found.append(Family(run, []))
        return found

    def contents(self, run: StoredRun) -> Contents:
        found = {}
        for name in (CSV, MARKDOWN, OF_SEARCH) if run.is_sweep else ():
            with suppress(BadInput):  # it is missing, which the check will say
                found[name] = self.store.read(run, name)
        needed = loading.PLAN if run.is_sweep else loading.CONFIG
        found[needed] = self.store.read(run, needed)
        contents = originals.contents(self.store, run) | Contents(files=found)
        limits.checked_size(contents.files)
        return contents

    def _own_data(self, run: StoredRun, path: str) -> Path | None:
        for own in (imported_data.find(self.store, run, path), self._moved(run, path)):
            if own and own.is_relative_to(self.folder) and _is_data(own):
                return own
        return None


@contextmanager
def opened(path: Path) -> Iterator[Submission]:
    """Nothing is written but in the system's temporary folder."""
    if path.is_dir() or path.suffix == ".db":
        database = path / "mlflow.db" if path.is_dir() else path
        if not database.is_file():
            raise BadInput(f"There is no {database}. Name a store's folder, or exported files.")
        with open_store(Tracking(uri=sqlite.uri_of(database.resolve())), strict=True) as store:
            yield _Folder(store)
    else:
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        with scratch, archive.reading(path) as file:
            yield _Export(file, path.absolute().parent, Path(scratch.name))
