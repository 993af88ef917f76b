"""What `verify` is handed: an exported file or a store's folder, each read in the same way."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from pipeline.config import Tracking
from pipeline.experiments.reproduce import run_checks, sweep_checks
from pipeline.experiments.sharing import archive, limits
from pipeline.runs import data_paths
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.store import artifacts, loading, lookup, sqlite
from pipeline.store.store import Store, open_store


@dataclass(frozen=True)
class Submission:
    folder: Path  # the store's folder, or the one that the export is in
    runs: list[StoredRun]  # runs, sweeps and every attempt at a job, the oldest first
    load: Callable[[StoredRun], StoredRun]  # adds the curves, and the files that are checked
    own_data: Callable[[StoredRun, str], Path | None]  # the data that came with it, by stored path

    def places(self, run: StoredRun, path: str) -> list[Path]:
        """Where a run's data may be. If the submission brought its own, no other is looked at."""
        if (own := self.own_data(run, path)) and _is_data(own):
            return [own]
        stored = PureWindowsPath(path)
        found = [data_paths.moved_with_store(run, path, self.folder), self.folder / stored.name]
        if not stored.drive.startswith("\\\\"):  # Windows would call the host of a network path
            found.append(Path(path))
        return [place for place in dict.fromkeys(found) if place and _is_data(place)]


def _is_data(path: Path) -> bool:
    """Pipes and devices are left out, because they could be read for ever."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 (Path's can raise)


@contextmanager
def opened(path: Path) -> Iterator[Submission]:
    """Nothing is written, except in the system's temporary folder."""
    if path.is_dir() or path.suffix == ".db":
        database = path / "mlflow.db" if path.is_dir() else path
        if not database.is_file():
            raise BadInput(f"There is no {database}. Name a store's folder, or exported files.")
        with open_store(Tracking(uri=sqlite.uri_of(database.resolve())), strict=True) as store:
            runs = list(lookup.recent(store, with_jobs=True))[::-1]
            yield Submission(store.folder, runs, partial(_load, store), partial(_data_in, store))
        return
    temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with temporary as scratch, archive.reading(path) as file:
        head = file.load(file.ids[0])
        artifacts.write("", scratch, data_paths.packed_among(head.files))
        yield Submission(
            folder=path.absolute().parent,
            runs=[file.get(run_id) for run_id in file.ids if file.holds(run_id)],
            load=lambda run: file.load(run.id),
            own_data=lambda _, stored: Path(scratch, data_paths.packed_name(stored)),
        )


def _load(store: Store, run: StoredRun) -> StoredRun:
    names = sweep_checks.CHECKED_FILES if run.is_sweep else run_checks.CHECKED_FILES
    loaded = store.load(run, names)
    if not loaded.files:  # reading one raises the error that says where they should be
        store.read(run, min(names))
    limits.checked_size(loaded.files)
    return loaded


def _data_in(store: Store, run: StoredRun, path: str) -> Path | None:
    """A data file inside the store's folder, which was imported with the run or lies beside it."""
    moved = data_paths.moved_with_store(run, path, store.folder)
    for own in (loading.packed_data(store, run, path), moved):
        if own and own.is_relative_to(store.folder) and _is_data(own):
            return own
    return None
