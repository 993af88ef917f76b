"""Fetches a file from the first mirror that has it whole."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import requests
from filelock import FileLock

from pipeline.datasets.disk import read_bytes
from pipeline.runtime import files, network, progress
from pipeline.runtime.errors import BadInput

TIMEOUT = (10, 30)  # seconds to connect, and to wait for more bytes
PAUSES = (0, 0.2, 1)  # seconds before each try of a mirror
MAX_BYTES = 64 * 2**20  # more than any of the files, even unpacked


class Problem(Exception):
    def __init__(self, cause: str, is_temporary: bool = False) -> None:
        super().__init__(cause)
        self.is_temporary = is_temporary  # another try at the same mirror might succeed


def download(mirrors: Sequence[str], path: Path, sha256: str) -> None:
    """Downloads the file to `path`, where it appears only once its checksum is right."""
    problems = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            if path.is_file():  # another process fetched it meanwhile
                return
            for mirror in mirrors:
                try:
                    with files.replacing(path) as draft:
                        return _fetch_with_retries(mirror + path.name, draft, sha256)
                except Problem as problem:
                    problems.append(f"{urlsplit(mirror).hostname}: {problem}")
    except OSError as error:
        problems.append(f"can't write there: {error.strerror}")
    raise BadInput(
        f"Could not download {path.name} ({'; '.join(problems)}). Put the four IDX files in "
        f"{path.parent} (PERCEPTRON_DATA_DIR moves that folder), or add dataset.source=sample, "
        "a few MNIST digits that need no network."
    )


def _fetch_with_retries(url: str, draft: Path, sha256: str) -> None:
    for attempt, pause in enumerate(PAUSES, 1):
        progress.report(f"Connecting to {urlsplit(url).hostname}", 0, None)
        time.sleep(pause)
        try:
            return _fetch(url, draft, sha256)
        except Problem as problem:
            if not problem.is_temporary or attempt == len(PAUSES):
                raise


def _fetch(url: str, draft: Path, sha256: str) -> None:
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply, draft.open("wb") as file:
            if reply.status_code == requests.codes.proxy_authentication_required:
                raise Problem(network.PROXY)
            if not reply.ok:
                raise Problem(f"HTTP {reply.status_code}", is_temporary=reply.status_code >= 500)
            length = reply.headers.get("Content-Length", "")
            for block in reply.iter_content(2**16):
                file.write(block)
                if file.tell() > MAX_BYTES:
                    raise Problem("too large")
                name = url.rpartition("/")[2]
                progress.report(f"Downloading {name}", file.tell(), int(length or 0) or None)
        if hashlib.sha256(read_bytes(draft)).hexdigest() != sha256:
            raise Problem("wrong checksum")
    except requests.RequestException as error:
        if cause := network.obstacle(error):
            raise Problem(cause, is_temporary=cause == network.INSECURE) from None
        is_silent = isinstance(error, requests.ConnectionError | requests.Timeout)
        raise Problem("no answer" if is_silent else "broken download", is_temporary=True) from None
    except BadInput:
        raise Problem("broken download") from None
