"""Limits on the names and sizes of another's files, against path traversal and ZIP bombs."""

import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath

from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

MIB = 2**20
MAX_FILE, MAX_RUN, MAX_EXPORT = 1024 * MIB, 2048 * MIB, 8192 * MIB
MAX_PARSED = {  # parsing takes many times a file's size
    **dict.fromkeys(("config.yaml", "environment.json", "optimization_results.yaml"), 4 * MIB),
    **dict.fromkeys(("export.json", "run.json", "jobs.json", "search.json"), 64 * MIB),
    **dict.fromkeys(("summary.csv", "summary.md"), 64 * MIB),
}
ARCHIVES = (".npz", "skops.npy", "skops", "/data.zip")  # weights.npz may hold an archive
MAX_DEPTH = 3
MAX_NAME, MAX_NAME_PART = 1000, 255  # in bytes. File systems allow no longer part
# RuntimeError is for a member with a password, and for JSON that is nested too deeply.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise BadInput(f"{what} unpacks to more than the limit of {limit // MIB:,} MiB.")


def check_file(name: str, size: int) -> None:
    limit = MAX_PARSED.get(name.rpartition("/")[2].lower(), MAX_FILE)
    check_size(shortened(name, 100), size, limit)


def unpacked_size(members: Iterable[zipfile.ZipInfo]) -> int:
    """Returns the declared size. bzip2 and LZMA are refused, as `zipfile` could unpack more."""
    total = 0
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            name = shortened(member.filename, 100)
            raise BadInput(f"{name} is compressed by a method that `export` does not use.")
        total += member.file_size
    return total


def checked_size(files: Mapping[str, bytes]) -> int:
    """Returns the unpacked size of one run's files. Raises BadInput if it is past a limit."""
    total = 0
    for name, content in files.items():
        size = _size(content, MAX_DEPTH) if name.lower().endswith(ARCHIVES) else len(content)
        check_file(name, size)
        total += size
        check_size("A run", total, MAX_RUN)
    return total


def _size(content: bytes, depth: int) -> int:
    """Returns an archive's unpacked size. Counting stops once the size is past the limit."""
    try:
        file = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        return len(content)  # whoever reads it will say that it is damaged
    if not depth:
        raise BadInput(f"Its archives are nested more than {MAX_DEPTH} deep.")
    size = unpacked_size(file.infolist())
    for member in file.infolist():
        if size <= MAX_FILE and member.filename.endswith(ARCHIVES):
            size += _size(read(file, member), depth - 1) - member.file_size
    return max(size, len(content))


def read(file: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """The read is given a size, or `zipfile` would unpack everything before it checked any."""
    try:
        with file.open(member) as packed:
            return packed.read(member.file_size + 1)
    except DAMAGE:
        name = shortened(member.filename, 100)
        raise BadInput(f"It is damaged at {name}. Ask for it again.") from None


def check_names(names: Iterable[str]) -> None:
    """Refuses names that leave the folder or clash, also on systems that ignore letter case."""
    seen, folders = set(), set()
    for name in names:
        parts = name.casefold().split("/")
        encoded = name.encode(errors="replace")
        if len(encoded) > MAX_NAME or max(map(len, encoded.split(b"/"))) > MAX_NAME_PART:
            raise BadInput(f"{shortened(name, 100)} is too long for the name of a file.")
        if not all(map(_is_plain, parts)):
            raise BadInput(f"{shortened(name, 100)} is not the name of a file inside a run.")
        if tuple(parts) in seen:
            raise BadInput(f"It has {shortened(name, 100)} twice.")
        seen.add(tuple(parts))
        folders |= {tuple(parts[:count]) for count in range(1, len(parts))}
    if both := seen & folders:
        raise BadInput(f"It has {shortened('/'.join(min(both)), 100)} as a file and as a folder.")


def _is_plain(part: str) -> bool:
    if part in ("", ".", "..") or re.search(r"^\w:|[\\\x00-\x1f]", part):
        return False
    return sys.platform != "win32" or not (
        ":" in part or part.endswith((".", " ")) or PureWindowsPath(part).is_reserved()
    )


def is_mlflow_model_file(name: str) -> bool:
    """Whether MLflow would load this file of a run as a model, and run the code that it names."""
    parts = name.casefold().split("/")
    return parts[0] == "model" or parts[-1] == "mlmodel"
