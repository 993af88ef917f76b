"""The data that travels with an export. It stays among the files of its run, or of its sweep."""

import hashlib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from platformdirs import user_cache_path

from pipeline.runs.stored_run import IMPORTED, PARENT, StoredRun
from pipeline.store import artifacts, lookup
from pipeline.store.store import Store

FOLDER = "with-data/"


def name_of(path: str) -> str:
    """Of the file or folder that a config has at `path`. Two of one name are kept apart."""
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()[:12]
    return f"{FOLDER}{digest}/{PureWindowsPath(path).name}"


def among(found: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in found.items() if name.startswith(FOLDER)}


def find(store: Store, run: StoredRun, path: str) -> Path | None:
    """What came with an imported run. From a server, it is fetched into the user's cache."""
    head = run
    if IMPORTED in run.tags and PARENT in run.tags:
        head = lookup.by_id(store, run.tags[PARENT]) or run
    if IMPORTED not in head.tags:
        return None
    wanted, folder = name_of(path), artifacts.local_folder(head.artifact_uri)
    if not folder:
        if store.strict:
            return None
        folder = user_cache_path("perceptron-lab") / "imported" / head.id
        for name in artifacts.names(store.uri, head.artifact_uri):
            if f"{name}/".startswith(f"{wanted}/") and not (folder / name).exists():
                _keep(folder / name, store.read(head, name))
    return folder / wanted if (folder / wanted).exists() else None


def _keep(path: Path, content: bytes) -> None:
    """All of it or none, as it is not fetched again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)
