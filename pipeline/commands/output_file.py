"""The file that `--out` names, for the subcommands that write a report or a plot."""

import itertools
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened


def checked(typed: str, endings: Collection[str], expected: str) -> Path:
    """Returns the path. Its ending is checked, so that a typo can't overwrite a store or data."""
    out = Path(typed).expanduser()
    if out.suffix.lower() not in endings:
        raise BadInput(f"--out names {expected}")
    if not out.parent.is_dir():
        raise BadInput(f"There is no folder {shortened(str(out.parent), 200)}. Make it first.")
    return out


def write(content: bytes, out: Path | None, default_name: str) -> Path:
    """Writes to `out`, or else to a new file in this folder. Returns the file's path."""
    try:
        out = out or _new_file(Path(default_name))
        out.write_bytes(content)
    except OSError as error:
        raise BadInput(
            f"Can't write the file: {error.strerror}. Choose another place with --out."
        ) from None
    return out


def _new_file(wanted: Path) -> Path:
    """Creates an empty file. Its name gets a number if it is taken, so no file is replaced."""
    for number in itertools.count(1):
        path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path
