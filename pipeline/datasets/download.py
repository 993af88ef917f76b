"""Fetch a file from the first mirror that has it whole."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import requests
from filelock import FileLock

from pipeline.datasets.disk import read_bytes
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput

TIMEOUT = (2, 5)  # seconds to connect, and to wait for more bytes
MAX_BYTES = 64 * 2**20  # more than any of the files, even unpacked


def download(mirrors: Sequence[str], path: Path, sha256: str) -> None:
    """The file gets its name only once its checksum is right."""
    partial = path.with_name(f".{path.name}.part")
    problems = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            if path.is_file():  # another process fetched it meanwhile
                return
            try:
                for mirror in mirrors:
                    if not (problem := _try(mirror + path.name, partial, sha256)):
                        partial.replace(path)
                        return
                    problems.append(f"{urlsplit(mirror).hostname}: {problem}")
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        problems.append(f"can't write there: {error.strerror}")
    raise BadInput(
        f"Could not download {path.name} ({'; '.join(problems)}). Put the four IDX files in "
        f"{path.parent} (PERCEPTRON_DATA_DIR moves that folder), or add dataset.source=sample, "
        "a few MNIST digits that need no network."
    )


def _try(url: str, partial: Path, sha256: str) -> str | None:
    """What went wrong, if anything."""
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply, partial.open("wb") as file:
            if not reply.ok:
                return f"HTTP {reply.status_code}"
            length = reply.headers.get("Content-Length", "")
            for block in reply.iter_content(2**16):
                file.write(block)
                if file.tell() > MAX_BYTES:
                    return "too large"
                name = url.rpartition("/")[2]
                progress.report(f"Downloading {name}", file.tell(), int(length or 0) or None)
        whole = hashlib.sha256(read_bytes(partial)).hexdigest() == sha256
    except (requests.ConnectionError, requests.Timeout):
        return "no answer"
    except (requests.RequestException, BadInput):
        return "broken download"
    return None if whole else "wrong checksum"
