"""Check this checkout on Windows Python, under Wine, and on ARM, under QEMU.

It needs Debian 12 on x86-64. See docs/reference/systems.md.
"""

import argparse
import platform
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.environment import VENV
from scripts.systems import stores
from scripts.systems.emulated import Arm, System, Windows

SYSTEMS: dict[str, type[System]] = {"windows": Windows, "arm": Arm}
INTRODUCTION = (
    "import platform as p; print(f'{p.system()} on {p.machine()}, Python {p.python_version()}')"
)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/other_systems", description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=VENV / "other-systems",
        help="where the systems are installed, and found the next time (.venv/other-systems)",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "test",
        add_help=False,
        help="run the default tests on Windows. Further arguments go to pytest",
    )
    commands.add_parser(
        "verify", help="verify the frozen stores, and a new one made here, on both systems"
    ).add_argument("--only", choices=SYSTEMS, help="just this system")
    arguments, for_pytest = parser.parse_known_args()
    if for_pytest and arguments.command != "test":
        parser.error(f"unrecognized arguments: {' '.join(for_pytest)}")
    if not _is_debian_12():
        parser.error("this needs Debian 12 on x86-64. A container will do")

    folder = arguments.folder.expanduser().resolve()
    if arguments.command == "test":
        return test(Windows(folder), for_pytest)
    names = [arguments.only] if arguments.only else SYSTEMS
    return verify([SYSTEMS[name](folder) for name in names])


def test(system: System, arguments: Sequence[str]) -> int:
    system.prepare()
    parallel = ("--numprocesses=auto", "--maxprocesses=8", "--dist=worksteal")
    return system.show("-m", "pytest", *parallel, *arguments)


def verify(systems: Sequence[System]) -> int:
    for system in systems:
        system.prepare()
        print(f"{system.name}: ", end="", flush=True)
        system.show("-c", INTRODUCTION)
    with tempfile.TemporaryDirectory() as name:
        print("Making a new store on this machine.", flush=True)
        made = [*stores.unpack_frozen(Path(name)), stores.make(Path(name, "new"))]
        with ThreadPoolExecutor() as pool:  # side by side, as `verify` changes no store
            passed = list(pool.map(lambda system: stores.verify_all(system, made), systems))
    print("All runs are identical." if all(passed) else "Not all runs are identical.")
    return 0 if all(passed) else 1


def _is_debian_12() -> bool:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    return platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm"


if __name__ == "__main__":
    sys.exit(main())
