"""What `verify` is given: an exported file or a store, with its runs and their data."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from pipeline import stages
from pipeline.config import Config, Tracking
from pipeline.datasets import passed
from pipeline.experiments.reproduce import run_checks, sweep_checks
from pipeline.experiments.sharing import archive, limits
from pipeline.reports.comparison import labels
from pipeline.runs import run_files
from pipeline.runs.run_files import PLUGIN_COPY
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.plugin_imports import OwnModule
from pipeline.runtime.plugins import Plugin
from pipeline.runtime.text import shortened
from pipeline.store import artifacts, loading, lookup, sqlite
from pipeline.store.store import Store, open_store


@dataclass(frozen=True)
class Submission:
    folder: Path  # the store's folder, or the one that the export is in
    runs: list[StoredRun]  # runs, sweeps and every attempt at a job, the oldest first
    load: Callable[[StoredRun], StoredRun]  # adds the curves, and the files that are checked
    own_data: Callable[[StoredRun, str], Path | None]  # finds the file that came for a stored path

    def candidates(self, run: StoredRun, path: str) -> list[Path]:
        """Returns the files that may be a run's data. One that came with it rules out others."""
        if own := self.own_data(run, path):
            return [own]
        stored = PureWindowsPath(path)
        found = [run_files.moved_with_store(run, path, self.folder), self.folder / stored.name]
        if not stored.drive.startswith("\\\\"):  # Windows would call the host of a network path
            found.append(Path(path))
        return [place for place in dict.fromkeys(found) if place and is_data(place)]

    def config(self, run: StoredRun, memo: Memo, also: Mapping[str, Path]) -> Config:
        """Returns a loaded run's config. Of the candidates, it names the run's data, or the first.

        `also` has a further place for some of the stored paths, which is tried last.
        """
        if sha256 := run.params.get("dataset.sha256"):  # its data was passed from Python
            passed.offer(sha256, partial(self.own_data, run, run_files.passed_path(sha256)))
        places = {path: self.candidates(run, path) for path in data_paths(run)}
        for path, found in places.items():
            if path in also and not self.own_data(run, path):
                found.append(also[path])
            if not found:
                raise BadInput(
                    f"Its data, {shortened(labels.file_name(path))}, is not here. Put it in "
                    f"{self.folder}, or ask for an export made with --with-data."
                )

        def config(choice: int) -> Config:
            return run_files.config(run, lambda path: str(places[path][: choice + 1][-1]))

        choices = max(map(len, places.values()), default=0)
        if choices < 2:
            return config(0)
        configs = map(config, range(choices))
        return next((one for one in configs if gives_data_of(run, one, memo)), config(0))


def own_plugin(run: StoredRun) -> Plugin:
    """Returns the plugin that a loaded run holds, with the author's modules that it imports."""
    names = run_files.plugin_modules(run)
    if missing := sorted({PLUGIN_COPY, *names.values()} - run.files.keys()):
        raise BadInput(f"Its {shortened(missing[0], 80)} is missing.")
    modules = {path: OwnModule(path, run.files[name]) for path, name in names.items()}
    return Plugin(PLUGIN_COPY, run.files[PLUGIN_COPY], modules=modules)


def data_paths(run: StoredRun) -> list[str]:
    """Returns the paths of a loaded run's data files, as they were stored."""
    plain = run_files.plain_config(run).get("dataset", {})
    paths = (plain.get(key.removeprefix("dataset.")) for key in labels.PATHS)
    return list(dict.fromkeys(path for path in paths if path))


def gives_data_of(run: StoredRun, config: Config, memo: Memo) -> bool:
    """Returns whether the config's files hold the run's data. No learner is needed for that."""
    try:
        return stages.split(config, memo).sha256 == run.tags.get("data_sha256")
    except BadInput:
        return False


def is_data(path: Path) -> bool:
    """Pipes and devices are left out, because they could be read for ever."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 (Path's can raise)


def within(name: str) -> list[str]:
    """Returns the exported files in a folder that is no store, or else the name itself."""
    folder = Path(name).expanduser()
    if os.path.isdir(folder) and not os.path.lexists(folder / "mlflow.db"):  # noqa: PTH112
        return sorted(map(str, folder.glob("[!.]*.[zZ][iI][pP]"))) or [name]
    return [name]


@contextmanager
def opened(path: Path) -> Iterator[Submission]:
    """Opens a store or an export. Nothing is written, except in a temporary folder."""
    if path.is_dir() or path.suffix == ".db":
        database = path / "mlflow.db" if path.is_dir() else path
        if not database.is_file():
            raise BadInput(f"There is no {database}. Name a store's folder, or exported files.")
        with open_store(Tracking(uri=sqlite.uri_of(database.resolve())), strict=True) as store:
            runs = list(lookup.recent(store, with_jobs=True))[::-1]
            yield Submission(
                store.folder, runs, partial(_load, store), partial(_data_in_store, store)
            )
        return
    temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with temporary as scratch, archive.reading(path) as file:
        head = file.load(file.ids[0])
        artifacts.write("", scratch, run_files.packed_among(head.files))
        yield Submission(
            folder=path.absolute().parent,
            runs=[file.get(run_id) for run_id in file.ids if file.holds(run_id)],
            load=lambda run: file.load(run.id),
            own_data=lambda _, stored: _data_in_export(scratch, stored),
        )


def _load(store: Store, run: StoredRun) -> StoredRun:
    names = sweep_checks.CHECKED_FILES if run.is_sweep else run_checks.CHECKED_FILES
    loaded = loading.with_plugin_modules(store, store.load(run, names))
    if not loaded.files:  # reading one raises the error that says where they should be
        store.read(run, min(names))
    limits.checked_size(loaded.files)
    return loaded


def _data_in_export(unpacked: str, path: str) -> Path | None:
    own = Path(unpacked, run_files.packed_name(path))
    return own if is_data(own) else None


def _data_in_store(store: Store, run: StoredRun, path: str) -> Path | None:
    """Returns a data file in the store's folder, which came with an import or was put there."""
    moved = run_files.moved_with_store(run, path, store.folder)
    for own in (loading.packed_data(store, run, path), moved):
        if own and own.is_relative_to(store.folder) and is_data(own):
            return own
    return None
