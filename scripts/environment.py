"""Makes .venv at the versions in constraints.txt, on Linux, macOS and Windows.

It runs before anything is installed, so it uses only the standard library. It also runs under an
older Python, which then looks for one that fits.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
VERSIONS = ["3.15", "3.14", "3.13", "3.12", "3.11"]
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    VERSIONS = VERSIONS[2:]  # Numba has no wheels for later Pythons on Intel Macs


def program(name: str, system: str = os.name) -> Path:
    return VENV / "Scripts" / f"{name}.exe" if system == "nt" else VENV / "bin" / name


def prepare(extra: str = "") -> None:
    """`extra` is optuna, ray, slurm, test, benchmark or dev. Quick if all is up to date."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    wanted = hashlib.sha256(os.fsencode(ROOT) + recipe).hexdigest().encode()
    stamp = VENV / f"ready-{extra or 'base'}"

    def is_ready() -> bool:
        return program("python").exists() and _content(stamp) == wanted

    if is_ready():
        return
    VENV.mkdir(exist_ok=True)
    # Several commands may start at once. SQLite has the one lock that works on every system.
    with closing(sqlite3.connect(VENV / "setup.lock", timeout=3600)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        if is_ready():
            return
        if _content(VENV / "home").strip() != os.fsencode(ROOT) or not _fits([program("python")]):
            _make()
        print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
        options = ["--quiet", "--disable-pip-version-check", "--constraint", "constraints.txt"]
        target = f".[{extra}]" if extra else "."
        _step([program("python"), "-m", "pip", "install", *options, "--editable", target])
        for ready in (stamp, VENV / "ready-base"):
            ready.write_bytes(wanted)


def hand_over(name: str, *arguments: str) -> NoReturn:
    """Become a program of .venv."""
    command = [str(program(name)), *arguments]
    if os.name != "nt":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child hears Ctrl-C too, and tidies up
    sys.exit(subprocess.call(command))


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _fits(python: list[str | Path]) -> bool:
    code = "import sys; print(*sys.version_info[:2], sep='.')"
    with suppress(OSError):
        said = subprocess.run([*python, "-c", code], capture_output=True, text=True).stdout
        return said.strip() in VERSIONS
    return False


def _make() -> None:
    pythons: list[list[str | Path]] = [[sys.executable]]
    if VENV in Path(sys.executable).parents:  # it is about to be removed
        pythons = []
    pythons += [[f"python{version}"] for version in VERSIONS]
    pythons += [["py", f"-{version}"] for version in VERSIONS]
    if os.environ.get("PYTHON"):
        pythons = [[os.environ["PYTHON"]]]
    for old in VENV.iterdir():
        if old.is_dir() and not old.is_symlink():
            shutil.rmtree(old)
        elif not old.name.startswith("setup.lock"):
            old.unlink()
    python = next(filter(_fits, pythons), None)
    if not python:
        wanted = f"Python {VERSIONS[-1]} to {VERSIONS[0]}"
        _stop(f"Perceptron Lab needs {wanted}. Install one, or set PYTHON to it.")
    _step([*python, "-m", "venv", VENV])
    (VENV / "home").write_bytes(os.fsencode(ROOT))


def _step(command: list[str | Path]) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        _stop("The set-up failed, for the reason above. Mend that, and give the command again.")


def _stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)
