"""Windows Python under Wine, and ARM Python under QEMU, on Debian 12 for x86-64.

Each is unpacked into a folder of its own, and nothing is installed system-wide. Our package is
installed there as an editable one, so both always run the checkout's current source.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

from scripts.environment import ROOT

PYTHON = "3.11"  # the version that Debian 12 has for ARM


class System(ABC):
    """Another system's Python, with the packages of constraints.txt."""

    name: str
    emulator: str
    needs: tuple[str, ...]  # the programs that its set-up calls
    packages: str  # where its Python looks for packages, below `home`

    def __init__(self, folder: Path) -> None:
        self.home = folder / f"{self.emulator}-python-{PYTHON}"
        self.debian = self.home / "debian"  # the files of Debian's packages
        self.site = self.home / self.packages

    @abstractmethod
    def install_python(self) -> None: ...

    @abstractmethod
    def install_packages(self) -> None: ...

    @abstractmethod
    def command(self) -> list[str | Path]:
        """Returns the words that start its Python."""

    def variables(self) -> dict[str, str]:
        """Returns its environment variables. Those of this system's Python are left out."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return kept | {"OMP_NUM_THREADS": "1"}

    def prepare(self) -> None:
        """Installs whatever is missing or out of date, which is usually nothing."""
        pins = b"".join((ROOT / n).read_bytes() for n in ("pyproject.toml", "constraints.txt"))
        python = _stamp(self.home, "python", os.fsencode(self.home))
        packages = _stamp(self.home, "packages", os.fsencode(ROOT) + pins)
        if not python.exists():
            if missing := [program for program in self.needs if not shutil.which(program)]:
                sys.exit(f"The set-up of {self.name} needs {' and '.join(missing)} on the PATH.")
            print(f"Installing Python for {self.name} into {self.home}, once.", flush=True)
            shutil.rmtree(self.home, ignore_errors=True)  # a set-up may have been interrupted
            self.debian.mkdir(parents=True)
            self.install_python()
            python.touch()
        if not packages.exists():
            print(f"Installing the packages for {self.name}.", flush=True)
            for outdated in self.home.glob("packages-*"):
                outdated.unlink()
            self.install_packages()
            packages.touch()

    def python(self, *arguments: str, cwd: Path, stderr: int) -> "subprocess.Popen[bytes]":
        """Starts its Python. The streams are pipes, as Python under Wine 8 can't start on files."""
        return subprocess.Popen(
            [*self.command(), *arguments],
            cwd=cwd,
            env=self.variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )

    def show(self, *arguments: str) -> int:
        """Runs its Python in the checkout, shows the output, and returns the exit status."""
        with self.python(*arguments, cwd=ROOT, stderr=subprocess.STDOUT) as process:
            assert process.stdout
            while output := os.read(process.stdout.fileno(), 4096):
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        return process.returncode

    def unpack_debian(self, *packages: str, architecture: str = "amd64") -> None:
        """Unpacks packages from the sources that apt is set up with, and what they depend on."""
        with tempfile.TemporaryDirectory(dir=self.home) as name:
            scratch = Path(name)
            (scratch / "partial").mkdir()
            options = {
                "Dir::State::Lists": scratch,
                "Dir::Cache": scratch,
                "Dir::Cache::Archives": scratch / "archives",
                "APT::Architecture": architecture,
                "APT::Architectures::": architecture,
                "APT::Install-Recommends": "false",
                "Acquire::Retries": 3,
                "Debug::NoLocking": "true",
            }
            if architecture != "amd64":  # none of this machine's own packages can stand in
                options["Dir::State::Status"] = os.devnull
            apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
            _call(*apt, "update")
            _call(*apt, "install", "--download-only", "--reinstall", *packages)
            for package in sorted(scratch.glob("archives/*.deb")):
                _call("dpkg-deb", "--extract", package, self.debian)

    def install_wheels(self, platform: str, *options: str) -> None:
        """Installs another platform's wheels. They are copies, so that editing one is safe."""
        _call(
            *(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs"),
            *("--python", sys.executable, "--python-version", PYTHON),
            *("--python-platform", platform, "--target", self.site, "--link-mode", "copy"),
            *("--constraint", "constraints.txt", "--reinstall-package", "perceptron-lab", *options),
        )


class Windows(System):
    """conda-forge's build of CPython for Windows. It brings Microsoft's own C runtime."""

    name, emulator = "Windows", "wine"
    needs = ("apt-get", "dpkg-deb", "ld", "micromamba")
    packages = "python/Lib/site-packages"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.wine = self.debian / "usr/lib/wine"
        self.conda = self.home / "python"

    def command(self) -> list[str | Path]:
        return [self.wine / "wine64", self.conda / "python.exe"]

    def variables(self) -> dict[str, str]:
        return super().variables() | {
            "LD_LIBRARY_PATH": str(self.debian / "usr/lib/x86_64-linux-gnu"),
            "LC_ALL": "C.UTF-8",  # for the names of files. Windows' code page is then 1252
            "WINELOADER": str(self.wine / "wine64"),
            "WINESERVER": str(self.wine / "wineserver64"),
            "WINEPREFIX": str(self.home / "prefix"),
            "WINEDEBUG": "-all",
            # Wine's C runtime lacks functions that NumPy calls, so Microsoft's comes first. The
            # others are turned off, as they would wait in a window, or edit the user's menus.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
            "MPLBACKEND": "agg",  # pyplot would choose Tk, whose import crashes Wine 8
            # What Windows compiles must stay out of the checkout, where Linux would find it.
            "NUMBA_CACHE_DIR": f"Z:{self.home}/numba",
            "PYTHONPYCACHEPREFIX": f"Z:{self.home}/bytecode",
        }

    def python(self, *arguments: str, cwd: Path, stderr: int) -> "subprocess.Popen[bytes]":
        # Wine's services keep the streams of the program that starts them. If those were our
        # pipes, we would wait until every other program under Wine had ended too.
        first, nowhere = (self.wine / "wine64", "cmd", "/c", "exit"), subprocess.DEVNULL
        subprocess.run(first, env=self.variables(), stdout=nowhere, stderr=nowhere)
        return super().python(*arguments, cwd=cwd, stderr=stderr)

    def install_python(self) -> None:
        self.unpack_debian("wine64", "libwine", "libz-mingw-w64")
        # Debian's scripts look in /usr for the server and for zlib, so we put both in place.
        (self.wine / "wineserver").unlink()
        (self.wine / "wineserver").symlink_to("wineserver64")
        system32 = self.home / "prefix/drive_c/windows/system32"
        system32.mkdir(parents=True)
        shutil.copy(self.debian / "usr/x86_64-w64-mingw32/lib/zlib1.dll", system32)
        _call(self.wine / "wine64", "wineboot", "--init", env=self.variables())

        # Pydantic gets random bytes from a library that Wine 8 lacks. Ours only names an older
        # function of Windows that does the same.
        exports, library = self.home / "exports.def", system32 / "bcryptprimitives.dll"
        lines = f"LIBRARY {library.name}\nEXPORTS ProcessPrng = advapi32.SystemFunction036\n"
        exports.write_text(lines, "ascii")
        _call("ld", "-m", "i386pep", "--shared", "--entry=0", "--output", library, exports)

        _call(
            *("micromamba", "create", "--quiet", "--yes", "--prefix", self.conda),
            *("--override-channels", "--channel", "conda-forge", "--platform", "win-64"),
            f"python={PYTHON}",
        )
        # micromamba puts pip in `lib`, as on Linux, and Windows can't tell that from `Lib`.
        shutil.rmtree(self.conda / "lib", ignore_errors=True)

    def install_packages(self) -> None:
        self.install_wheels("x86_64-pc-windows-msvc", "--editable", ".[test]")
        for finder in self.site.glob("__editable__*_finder.py"):  # Wine's drive Z: is Linux's /
            _replace(finder, f"'{ROOT}/", f"'Z:{ROOT}/")
        # Wine 8 never delivers an empty message through a pipe, and joblib's pool waits for one.
        pool = self.site / "joblib/externals/loky/process_executor.py"
        _replace(pool, 'send_bytes(b"")', 'send_bytes(b"wake up")')


class Arm(System):
    """Debian's build of CPython for 64-bit ARM, on an emulated Neoverse N1."""

    name, emulator = "ARM", "qemu"
    needs = ("apt-get", "dpkg-deb")
    packages = "debian/usr/lib/python3/dist-packages"

    def command(self) -> list[str | Path]:
        return [self.debian / "usr/bin/python"]

    def variables(self) -> dict[str, str]:
        return super().variables() | {
            "PYTHONHOME": str(self.debian / "usr"),
            "NUMBA_CACHE_DIR": str(self.home / "numba"),
        }

    def install_python(self) -> None:
        self.unpack_debian("qemu-user-static")
        qemu = (self.debian / "usr/bin/qemu-aarch64-static").rename(self.home / "qemu")
        shutil.rmtree(self.debian)  # the emulators of other processors
        self.unpack_debian(f"python{PYTHON}", "libstdc++6", architecture="arm64")

        # Linux can't start an ARM program by itself. So Python is told, with -0, that this script
        # is its own executable, and then starts its child processes through it.
        [script] = map(Path, self.command())
        words = [qemu, "-cpu", "neoverse-n1", "-L", self.debian, "-0", script, f"{script}{PYTHON}"]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n', "utf-8")
        script.chmod(0o755)

    def install_packages(self) -> None:
        # Compiling to bytecode is much quicker here than under the emulator.
        self.install_wheels("aarch64-manylinux_2_28", "--compile-bytecode", "--editable", ".")


def _stamp(folder: Path, step: str, inputs: bytes) -> Path:
    """Returns the file whose presence says that a step was done with these inputs."""
    return folder / f"{step}-{hashlib.sha256(inputs).hexdigest()[:16]}"


def _replace(file: Path, old: str, new: str) -> None:
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def _call(*words: str | Path, env: dict[str, str] | None = None) -> None:
    """Runs a step of the set-up, and shows its output only if it fails."""
    step = subprocess.run(words, cwd=ROOT, env=env, capture_output=True)
    if step.returncode:
        said = (step.stdout + step.stderr).decode(errors="replace")
        sys.exit(f"{said}\nThe set-up failed in: {shlex.join(map(str, words))}")
