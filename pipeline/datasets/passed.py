"""Where to find the data that was passed as `data=`. A config holds only the digest of its file.

Whoever has the file offers it here before the run loads its rows: `pipeline.run` from memory, and
a rerun or a worker from the store.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pipeline.config.data import DataConfig
from pipeline.config.python import PassedData
from pipeline.runtime.errors import BadInput

Find = Callable[[], bytes | Path | None]  # gives the file's content, or where it may be

_offered: ContextVar[Mapping[str, Find]] = ContextVar("passed_data")


def offer(sha256: str, find: Find) -> None:
    """Says how to find the file with this digest. It is read only if its rows are needed."""
    _offered.set({**_offered.get({}), sha256: find})


@contextmanager
def holding(file: bytes) -> Iterator[str]:
    """Offers a file in memory during the block, and gives its digest."""
    sha256 = hashlib.sha256(file).hexdigest()
    token = _offered.set({sha256: lambda: file})
    try:
        yield sha256
    finally:
        _offered.reset(token)


def file_of(config: DataConfig) -> bytes:
    """Returns the file with the config's data. It is empty for a dataset of another kind."""
    if not isinstance(config, PassedData):
        return b""
    find = _offered.get({}).get(config.sha256)
    file = find() if find else None
    if isinstance(file, Path):
        file = file.read_bytes() if file.is_file() else None
    if file is None:
        raise BadInput(
            "The run's data was passed from Python as data=, and is not here. Ask for an "
            "export made with --with-data, or pass the data to pipeline.run again."
        )
    if hashlib.sha256(file).hexdigest() != config.sha256:
        raise BadInput(
            "The stored copy of the run's data is damaged or was edited. Pass the data to "
            "pipeline.run again."
        )
    return file
