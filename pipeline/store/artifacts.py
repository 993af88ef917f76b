"""The files of runs and models: on this machine, or in any of MLflow's artifact stores."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from pipeline.runtime.errors import BadInput, StoreFailure
from pipeline.runtime.text import shortened
from pipeline.store import mlflow_internals
from pipeline.store.retries import cause_of
from pipeline.store.uris import address


def local_folder(location: str) -> Path | None:
    if location.startswith(("file:", "/")) or PureWindowsPath(location).drive:
        return Path(mlflow_internals.local_file_uri_to_path(location))
    return None


def write(store_uri: str, location: str, files: Mapping[str, bytes]) -> None:
    if folder := local_folder(location):
        _write_into(folder, files)
    elif files:
        with _remote(store_uri, location) as repository, tempfile.TemporaryDirectory() as scratch:
            _write_into(Path(scratch), files)
            repository.log_artifacts(scratch)


def _write_into(folder: Path, files: Mapping[str, bytes]) -> None:
    paths = {_inside(folder, name): content for name, content in files.items()}
    for parent in {path.parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    for path, content in paths.items():
        if path.exists():  # a reader, or a kill, must not find half of it
            draft = path.with_name(f".{path.name}.draft")
            draft.write_bytes(content)
            draft.replace(path)
        else:
            path.write_bytes(content)


def _inside(folder: Path, name: str) -> Path:
    strictest = PureWindowsPath(name)
    if strictest.anchor or ".." in strictest.parts:
        raise BadInput(f"{shortened(name)} can't be a run's file: it leads out of its folder.")
    return folder / name


def read(store_uri: str, location: str, name: str) -> bytes | None:
    """None if there is no such file."""
    if folder := local_folder(location):
        path = _inside(folder, name)
        return path.read_bytes() if path.is_file() else None
    with _remote(store_uri, location) as repository, tempfile.TemporaryDirectory() as scratch:
        try:
            return Path(repository.download_artifacts(name, scratch)).read_bytes()
        except Exception:
            listed = repository.list_artifacts(name.rpartition("/")[0] or None)
            if name in (file.path for file in listed):
                raise
    return None


def names(store_uri: str, location: str) -> list[str]:
    """Of all the files there. A link is none, as it may lead anywhere."""
    if folder := local_folder(location):
        paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
        found = [path.relative_to(folder).as_posix() for path in paths]
    else:
        with _remote(store_uri, location) as repository:
            found = list(_below(repository, None))
    return sorted(name for name in found if not name.endswith((".draft", ".pyc")))


def _below(repository: Any, folder: str | None) -> Iterator[str]:
    for entry in repository.list_artifacts(folder):
        yield from _below(repository, entry.path) if entry.is_dir else [entry.path]


def check(store_uri: str, location: str) -> None:
    """A missing package or a wrong key is found before there is a run to fail."""
    if local_folder(location) or location.startswith("mlflow-artifacts:"):
        return
    with _remote(store_uri, location) as repository:
        try:
            repository.list_artifacts("perceptron-check")
        except Exception as error:
            if not _may_only_write(error):
                raise


def _may_only_write(error: Exception) -> bool:
    """S3 knows the key, but does not let it list. A run's first file will tell the rest."""
    reply = getattr(error.__context__ or error, "response", None)
    return isinstance(reply, dict) and reply.get("Error", {}).get("Code") == "AccessDenied"


@contextmanager
def _remote(store_uri: str, location: str) -> Iterator[Any]:
    """Each cloud's library has errors of its own."""
    try:
        yield mlflow_internals.get_artifact_repository(location, tracking_uri=store_uri)
    except BadInput:
        raise
    except Exception as error:
        behind_server = location.startswith("mlflow-artifacts:")
        where = address(store_uri if behind_server else location)
        raise StoreFailure(f"The artifact store at {where} failed: {cause_of(error)}.") from error
