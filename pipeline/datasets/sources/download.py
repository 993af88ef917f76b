"""Fetch a file from the first mirror that has it whole."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import requests
from filelock import FileLock

from pipeline.datasets.disk import read_bytes
from pipeline.runtime import network, progress
from pipeline.runtime.errors import BadInput

TIMEOUT = (10, 30)  # seconds to connect, and to wait for more bytes
PAUSES = (0, 0.2, 1)  # seconds before each try of a mirror
MAX_BYTES = 64 * 2**20  # more than any of the files, even unpacked


class Problem(NamedTuple):
    cause: str
    may_pass: bool = False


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
                    problem = _fetch(mirror + path.name, partial, sha256)
                    if not problem:
                        partial.replace(path)
                        return
                    problems.append(f"{urlsplit(mirror).hostname}: {problem.cause}")
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        problems.append(f"can't write there: {error.strerror}")
    raise BadInput(
        f"Could not download {path.name} ({'; '.join(problems)}). Put the four IDX files in "
        f"{path.parent} (PERCEPTRON_DATA_DIR moves that folder), or add dataset.source=sample, "
        "a few MNIST digits that need no network."
    )


def _fetch(url: str, partial: Path, sha256: str) -> Problem | None:
    for pause in PAUSES:
        progress.report(f"Connecting to {urlsplit(url).hostname}", 0, None)
        time.sleep(pause)
        problem = _try(url, partial, sha256)
        if not (problem and problem.may_pass):
            break
    return problem


def _try(url: str, partial: Path, sha256: str) -> Problem | None:
    """What went wrong, if anything."""
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply, partial.open("wb") as file:
            if reply.status_code == requests.codes.proxy_authentication_required:
                return Problem(network.PROXY)
            if not reply.ok:
                return Problem(f"HTTP {reply.status_code}", may_pass=reply.status_code >= 500)
            length = reply.headers.get("Content-Length", "")
            for block in reply.iter_content(2**16):
                file.write(block)
                if file.tell() > MAX_BYTES:
                    return Problem("too large")
                name = url.rpartition("/")[2]
                progress.report(f"Downloading {name}", file.tell(), int(length or 0) or None)
        whole = hashlib.sha256(read_bytes(partial)).hexdigest() == sha256
    except requests.RequestException as error:
        if cause := network.obstacle(error):
            return Problem(cause, may_pass=cause == network.INSECURE)
        is_silent = isinstance(error, requests.ConnectionError | requests.Timeout)
        return Problem("no answer" if is_silent else "broken download", may_pass=True)
    except BadInput:
        return Problem("broken download")
    return None if whole else Problem("wrong checksum")
