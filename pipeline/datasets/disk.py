"""Reads and unpacks files, within the size limit."""

import bz2
import gzip
import io
import lzma
import math
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.model import Array
from pipeline.runtime.errors import BadInput

MAX_BYTES = 2**30  # the most that one file may hold, unpacked
PACKED = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}  # by their first bytes

Stamp = tuple[tuple[str, int, int, int], ...]


def stamp(paths: Iterable[Path]) -> Stamp:
    """Returns a cache key that changes with any of these files, or any file in these folders."""
    try:
        files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
        states = [(str(file), file.stat()) for file in sorted(files)]
    except OSError as error:
        raise unreadable(error) from None
    return tuple((name, at.st_size, at.st_mtime_ns, at.st_ctime_ns) for name, at in states)


def unreadable(error: OSError) -> BadInput:
    return BadInput(f"Can't read {error.filename}: {error.strerror}. Check the path.")


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(
            f"{path.name} holds more than the limit of {MAX_BYTES // 2**20:,} MiB, unpacked. "
            "Use a part of it."
        )


def read_bytes(path: Path) -> bytes:
    """Returns a file's content, unpacked."""
    try:
        check_bytes(path, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(error) from None
    if packer := next((PACKED[start] for start in PACKED if re.match(start, content)), None):
        try:
            content = packer.open(io.BytesIO(content)).read(MAX_BYTES + 1)
        except (EOFError, OSError, zlib.error, lzma.LZMAError):
            raise BadInput(
                f"Can't decompress {path}: it is damaged or cut off. Download or copy it again."
            ) from None
    check_bytes(path, len(content))
    return content


def parse_idx(content: bytes, path: Path) -> Array:
    """Parses MNIST's format: 0, 0, 8, the number of dimensions, their sizes, and the bytes."""
    start = 4 + 4 * content[3] if len(content) > 3 else 4
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if content[:3] != b"\0\0\x08" or not shape or len(content) != start + math.prod(shape):
        raise BadInput(f"{path} is not a whole IDX file of bytes. Download or copy it again.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
