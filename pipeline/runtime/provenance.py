"""What a run was made with: our code, the packages and the platform. Nothing secret."""

import hashlib
import json
import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pipeline

SOURCE = Path(pipeline.__file__).parent
PACKAGES = (
    *("charset-normalizer", "hydra-core", "llvmlite", "matplotlib", "mlflow", "numba", "numpy"),
    *("openpyxl", "pandas", "pyarrow", "scikit-learn", "scipy", "skops", "xlrd"),
)


@cache
def environment() -> dict[str, Any]:
    """Returns the content of `environment.json`."""
    code = hashlib.sha256()
    for path in sorted(SOURCE.rglob("*.py"), key=Path.as_posix):
        if path.parent.name != "conf":
            code.update(path.read_text("utf-8").encode())
    commit, dirty = _commit()
    return {
        "version": pipeline.__version__,
        "commit": commit,
        "dirty": dirty,
        "code_sha256": code.hexdigest(),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "packages": {name: metadata.version(name) for name in PACKAGES},
    }


def _commit() -> tuple[str | None, bool | None]:
    """Returns Perceptron Lab's own commit, never the user's, and whether it has been edited."""
    try:
        if (SOURCE.parent / ".git").exists():
            command = ["git", "--no-optional-locks", "status", "--porcelain=2", "--branch", "-uno"]
            lines = subprocess.check_output(command, cwd=SOURCE, stderr=subprocess.DEVNULL)
            changes = [line for line in lines.splitlines() if not line.startswith(b"#")]
            return lines.split()[2].decode(), bool(changes)
        origin = metadata.distribution("perceptron-lab").read_text("direct_url.json")
        return json.loads(origin or "{}")["vcs_info"]["commit_id"], False
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError, KeyError):
        return None, None


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Returns the differences in words. A package that the old one did not list is ignored."""

    def facts(environment: dict[str, Any]) -> dict[str, Any]:
        commit = str(environment.get("commit") or "")[:8]
        where = f" at commit {commit}" if commit else ""
        if environment.get("dirty"):
            where += " with edits"
        digest = str(environment.get("code_sha256"))[:8]
        code = f"{environment.get('version')}{where} (digest {digest})"
        system = {"Python": environment.get("python"), "the platform": environment.get("platform")}
        return {"the code": code, **system, **environment.get("packages", {})}

    before, now = facts(old), facts(new)
    return [
        f"{name} was {before[name]} and is {value}"
        for name, value in now.items()
        if before.get(name, value) != value
    ]
