"""The files of runs and models: in a folder here, on a server's disk, or in an artifact store."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any
from urllib.parse import urlparse

from pipeline.runtime.errors import BadInput, StoreFailure
from pipeline.runtime.files import replacing
from pipeline.runtime.text import shortened
from pipeline.store import sqlite, uris
from pipeline.store.failures import cause_of

if TYPE_CHECKING:
    import requests

PROXIED = "mlflow-artifacts:"  # the scheme of files that clients send to the server itself
UPLOADS_AT_ONCE = 4  # for a run's files, and as many for its model's. MLflow keeps 10 connections

_shared_folders: set[tuple[str, str]] = set()  # (server, folder), if both machines see the folder


def local_folder(location: str) -> Path | None:
    """Returns the path that an artifact location names, or None if the location is no path."""
    if not location.startswith(("file:", "/")) and not PureWindowsPath(location).drive:
        return None
    from urllib.request import url2pathname

    if location.startswith("file:"):
        parts = urlparse(location)
        is_share = parts.netloc and isinstance(Path(), PureWindowsPath)
        location = f"//{parts.netloc}{parts.path}" if is_share else parts.path
    return Path(url2pathname(location.replace("?", "%3F").replace("#", "%23")))


def folder_of(store_uri: str, location: str) -> Path | None:
    """Returns the folder on this machine that holds a location's files, or None."""
    if uris.is_server(store_uri):
        return None
    proxied = re.fullmatch(rf"{PROXIED}/([\w-]+)((?:/[\w-]+)*)", location)
    if proxied and (database := uris.database_of(store_uri)):
        top = sqlite.served_root(database) / proxied[1]
        return top / proxied[2].lstrip("/") if top.is_dir() else None
    return local_folder(location)


def write(store_uri: str, location: str, files: Mapping[str, bytes]) -> None:
    with writing(store_uri, location, files):
        pass


@contextmanager
def writing(store_uri: str, location: str, files: Mapping[str, bytes]) -> Iterator[None]:
    """Has written the files when the block ends. Uploads to a server go on during the block."""
    repository = _repository(store_uri, location)
    if isinstance(repository, _ArtifactStore) and location.startswith(PROXIED) and files:
        with repository.uploading(files):
            yield
    else:
        repository.write(files)
        yield


def read(store_uri: str, location: str, name: str) -> bytes | None:
    """Returns the content of a file, or None if there is no such file."""
    return _repository(store_uri, location).read(name)


def names(store_uri: str, location: str) -> list[str]:
    found = _repository(store_uri, location).names()
    return sorted(name for name in found if not name.endswith((".draft", ".pyc")))


def check(store_uri: str, location: str) -> None:
    """Raises if a cloud's package is missing or its key is wrong. Call it before making a run."""
    if not local_folder(location) and not location.startswith(PROXIED):
        _ArtifactStore(store_uri, location).check()


def is_proxy(server: str, experiment_id: str) -> bool:
    """Returns whether the server takes files from clients, as it does unless it is told not to."""
    from pipeline.store import mlflow_internals

    endpoint, path = "/api/2.0/mlflow-artifacts/artifacts", f"{experiment_id}/perceptron-check"
    with _translating_errors(server):
        return mlflow_internals.get(server, endpoint, {"path": path}, once_within=30).ok


def _repository(store_uri: str, location: str) -> "Folder | _ServerFolder | _ArtifactStore":
    if folder := folder_of(store_uri, location):
        return Folder(folder)
    if folder := local_folder(location):
        return _ServerFolder(store_uri, location, Folder(folder))
    return _ArtifactStore(store_uri, location)


class Folder:
    """Files on this machine."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, files: Mapping[str, bytes]) -> None:
        paths = {self._inside(name): content for name, content in files.items()}
        for parent in {path.parent for path in paths}:
            parent.mkdir(parents=True, exist_ok=True)
        for path, content in paths.items():
            if path.exists():  # nobody reads a new file before the run is FINISHED
                with replacing(path) as draft:
                    draft.write_bytes(content)
            else:
                path.write_bytes(content)

    def read(self, name: str) -> bytes | None:
        path = self._inside(name)
        return path.read_bytes() if path.is_file() else None

    def names(self) -> list[str]:
        """Returns the files' names. Symbolic links are left out, as they may lead anywhere."""
        paths = (path for path in self.path.rglob("*") if path.is_file() and not path.is_symlink())
        return [path.relative_to(self.path).as_posix() for path in paths]

    def _inside(self, name: str) -> Path:
        strictest = PureWindowsPath(name)
        if strictest.anchor or ".." in strictest.parts:
            raise BadInput(f"{shortened(name)} can't be a run's file: it leads out of its folder.")
        return self.path / name


class _ServerFolder:
    """Files that a server keeps at a path on its own disk, which this machine may not share.

    MLflow's client would use the same path on this machine, in silence. We read through the
    server, as its UI does, and write only after the server has shown that it sees what we write.
    """

    def __init__(self, server: str, location: str, here: Folder) -> None:
        self.server, self.location, self.here = server, location, here
        parts = re.fullmatch(r"(.*?)(?:/models)?/([^/]+)/artifacts", location.replace("\\", "/"))
        self.root, self.owner = parts.groups() if parts else (location, "")  # a run's or model's id

    def write(self, files: Mapping[str, bytes]) -> None:
        if (self.server, self.root) not in _shared_folders:
            if not self._is_shared():
                raise StoreFailure(
                    f"The server at {uris.address(self.server)} keeps this experiment's files in "
                    f"{self.root} on its own disk, which this machine can't write. Work in the "
                    "store's folder on the server, or use a new experiment with "
                    "tracking.experiment=NAME."
                )
            _shared_folders.add((self.server, self.root))
        self.here.write(files)

    def _is_shared(self) -> bool:
        """Returns whether the server lists a file that this machine writes into the folder."""
        probe = self.here.path / f".{uuid.uuid4().hex}.draft"
        new_folders = [path for path in probe.parents if not os.path.exists(path)]  # noqa: PTH110
        try:
            self.here.write({probe.name: b"?"})
            return probe.name in self._listed("")
        except OSError:
            return False
        finally:
            with suppress(OSError):
                probe.unlink()
                for folder in new_folders:
                    folder.rmdir()

    def read(self, name: str) -> bytes | None:
        """Asks the server first. An earlier release may have written the file on this machine."""
        if self.owner.startswith("m-"):
            endpoint = f"/ajax-api/2.0/mlflow/logged-models/{self.owner}/artifacts/files"
            reply = self._get(endpoint, artifact_file_path=name)
        else:
            reply = self._get("/get-artifact", run_id=self.owner, path=name)
        return reply.content if reply.ok else self.here.read(name)

    def names(self) -> list[str]:
        return list(self._listed("")) or self.here.names()

    def _listed(self, folder: str) -> Iterator[str]:
        if self.owner.startswith("m-"):
            endpoint = f"/api/2.0/mlflow/logged-models/{self.owner}/artifacts/directories"
            reply = self._get(endpoint, artifact_directory_path=folder)
        else:
            reply = self._get("/api/2.0/mlflow/artifacts/list", run_id=self.owner, path=folder)
        for entry in reply.json().get("files", []) if reply.ok else []:
            yield from self._listed(entry["path"]) if entry.get("is_dir") else [entry["path"]]

    def _get(self, endpoint: str, **params: str) -> "requests.Response":
        from pipeline.store import mlflow_internals

        with _translating_errors(self.server):
            given = {name: value for name, value in params.items() if value}
            reply = mlflow_internals.get(self.server, endpoint, given)
            if reply.status_code != 404:
                reply.raise_for_status()
            return reply


class _ArtifactStore:
    """Files behind a server's proxy, or in a cloud."""

    def __init__(self, store_uri: str, location: str) -> None:
        from pipeline.store import mlflow_internals

        self.where = store_uri if location.startswith(PROXIED) else location
        with _translating_errors(self.where):
            self.files: Any = mlflow_internals.get_artifact_repository(
                location, tracking_uri=store_uri
            )

    def write(self, files: Mapping[str, bytes]) -> None:
        if files:
            with _translating_errors(self.where), tempfile.TemporaryDirectory() as scratch:
                Folder(Path(scratch)).write(files)
                self.files.log_artifacts(scratch)

    @contextmanager
    def uploading(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Uploads several files at a time. MLflow's `log_artifacts` would wait for each reply."""
        # Unlike an executor, this pool is left at once after an error or an interrupt.
        from multiprocessing.pool import ThreadPool

        def upload(name: str) -> None:
            with _translating_errors(self.where):
                self.files.log_artifact(Path(scratch, name), name.rpartition("/")[0] or None)

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            Folder(Path(scratch)).write(files)
            with ThreadPool(min(len(files), UPLOADS_AT_ONCE)) as pool:
                uploads = pool.imap_unordered(upload, files)
                yield
                list(uploads)  # waits for all, and raises the first error

    def read(self, name: str) -> bytes | None:
        with _translating_errors(self.where), tempfile.TemporaryDirectory() as scratch:
            try:
                return Path(self.files.download_artifacts(name, scratch)).read_bytes()
            except Exception:
                listed = self.files.list_artifacts(name.rpartition("/")[0] or None)
                if name in (file.path for file in listed):
                    raise
        return None

    def names(self) -> list[str]:
        with _translating_errors(self.where):
            return list(self._listed(None))

    def _listed(self, folder: str | None) -> Iterator[str]:
        for entry in self.files.list_artifacts(folder):
            yield from self._listed(entry.path) if entry.is_dir else [entry.path]

    def check(self) -> None:
        with _translating_errors(self.where):
            try:
                self.files.list_artifacts("perceptron-check")
            except Exception as error:
                # A valid S3 key may be allowed to write but not to list, so that is no failure.
                reply = getattr(error.__context__ or error, "response", None)
                code = reply.get("Error", {}).get("Code") if isinstance(reply, dict) else None
                if code != "AccessDenied":
                    raise


@contextmanager
def _translating_errors(where: str) -> Iterator[None]:
    """Turns any error into a StoreFailure, as each cloud's library has errors of its own."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        address = uris.address(where)
        raise StoreFailure(f"The artifact store at {address} failed: {cause_of(error)}.") from error
