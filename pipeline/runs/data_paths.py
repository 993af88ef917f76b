"""Where a run's data file may be now, if it was moved or came inside an export."""

import hashlib
import ntpath
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from pipeline.runs.stored_run import FOLDER, StoredRun

PACKED = "with-data/"  # the folder among a run's files for data that an export has packed


def packed_name(path: str) -> str:
    """The name of packed data. The digest of its path keeps two files of one name apart."""
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()[:12]
    return f"{PACKED}{digest}/{PureWindowsPath(path).name}"


def packed_among(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in files.items() if name.startswith(PACKED)}


def moved_with_store(run: StoredRun, path: str, folder: Path) -> Path | None:
    """Where the file would be if it had moved along with the store, which is now in `folder`."""
    old_folder = run.tags.get(FOLDER, str(folder))
    system = ntpath if PureWindowsPath(old_folder).drive else posixpath
    if not system.isabs(path):
        return None
    try:
        steps = system.relpath(path, old_folder).split(system.sep)
    except ValueError:  # the file was on another drive
        return None
    return Path(os.path.normpath(folder.joinpath(*steps)))
