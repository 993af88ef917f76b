"""What a run was made with: our code, the user's, the packages and the platform. Nothing secret."""

import hashlib
import json
import os
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import pipeline
from pipeline.runtime import plugins

SOURCE = Path(pipeline.__file__).parent
PACKAGES = (
    *("charset-normalizer", "hydra-core", "llvmlite", "matplotlib", "mlflow", "numba", "numpy"),
    *("openpyxl", "pandas", "pyarrow", "scikit-learn", "scipy", "skops", "xlrd"),
)


class Commit(NamedTuple):
    """The state of a Git repository. Its remotes are never read, as they may hold a password."""

    commit: str
    dirty: bool  # whether there were changes that the commit lacks


def environment(project: Commit | None = None) -> dict[str, Any]:
    """Returns the content of `environment.json`. `project` is the user's own repository."""
    found: dict[str, Any] = {**_installation(), "project": project._asdict() if project else None}
    if plugin := plugins.current():
        found["packages"] = found["packages"] | _versions(plugin)
        found["plugin_modules"] = plugin.module_digests()
    return found


def requirements(plugin: plugins.Plugin) -> dict[str, str]:
    """Returns the version to install of each package that the plugin imports.

    A local version, as in `torch 2.5.0+cpu`, is left out, because PyPI has none.
    """
    return {name: version.partition("+")[0] for name, version in _versions(plugin).items()}


def _versions(plugin: plugins.Plugin) -> dict[str, str]:
    return {name: _version(name) for name in plugin.distributions()}


_version = cache(metadata.version)


@cache
def _installation() -> dict[str, Any]:
    code = hashlib.sha256()
    for path in sorted(SOURCE.rglob("*.py"), key=Path.as_posix):
        if path.parent.name != "conf":
            code.update(path.read_text("utf-8").encode())
    commit, dirty = _our_commit() or (None, None)
    return {
        "version": pipeline.__version__,
        "commit": commit,
        "dirty": dirty,
        "code_sha256": code.hexdigest(),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "packages": {name: _version(name) for name in PACKAGES},
    }


def _our_commit() -> Commit | None:
    if (SOURCE.parent / ".git").exists():
        return _commit_of(SOURCE.parent)
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = metadata.distribution("perceptron-lab").read_text("direct_url.json")
        return Commit(json.loads(origin or "{}")["vcs_info"]["commit_id"], False)
    return None


def project() -> Commit | None:
    """Returns the commit of the repository that holds the current folder, or else the plugin.

    Perceptron Lab's own repository never counts. Files that Git does not track are changes only if
    they are the plugin or its modules, since a store beside them is no change to the code.
    """
    plugin = plugins.current()
    folders, code = [Path.cwd()], []
    if plugin and plugin.folder:
        folders.append(plugin.folder)
        code.append(plugin.folder / Path(plugin.path).name)
    if plugin:
        code += [Path(module.file) for module in plugin.modules.values()]
    for folder in map(Path.resolve, folders):
        root = next((at for at in (folder, *folder.parents) if os.path.exists(at / ".git")), None)  # noqa: PTH110
        if root and root != SOURCE.parent.resolve():
            files = [file for file in map(Path.resolve, code) if file.is_relative_to(root)]
            return _commit_of(root, *files)
    return None


def _commit_of(root: Path, *code: Path) -> Commit | None:
    """Returns None if Git is not installed, or if the repository has no commit yet."""

    def git(*words: str | Path) -> list[bytes]:
        # A repository's `core.fsmonitor` could name a program for `git status` to run.
        start = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor="]
        said = subprocess.check_output([*start, *words], cwd=root, stderr=subprocess.DEVNULL)
        return said.splitlines()

    try:
        lines = git("status", "--porcelain=2", "--branch", "--untracked-files=no")
        untracked = git("ls-files", "--others", "--", *code) if code else []
    except (OSError, subprocess.CalledProcessError):
        return None
    commit = lines[0].split()[2].decode()
    changes = [line for line in lines if not line.startswith(b"#")]
    return None if commit == "(initial)" else Commit(commit, bool(changes or untracked))


def described(state: Any) -> str:
    """Returns words such as `commit 1a2b3c4d with edits` for a part of `environment.json`."""
    if not isinstance(state, dict) or not state.get("commit"):
        return ""
    return f"commit {str(state['commit'])[:8]}" + (" with edits" if state.get("dirty") else "")


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Returns how two environments differ, in words. A fact that only one records is ignored."""

    def facts(environment: dict[str, Any]) -> dict[str, Any]:
        where = f" at {described(environment)}" if described(environment) else ""
        digest = str(environment.get("code_sha256"))[:8]
        found = {"the code": f"{environment.get('version')}{where} (digest {digest})"}
        if state := described(environment.get("project")):
            found["the project"] = f"at {state}"
        for path, digest in dict(environment.get("plugin_modules", {})).items():
            found[f"the digest of the plugin's {path}"] = digest[:8]
        system = {"Python": environment.get("python"), "the platform": environment.get("platform")}
        return {**found, **system, **environment.get("packages", {})}

    before, now = facts(old), facts(new)
    return [
        f"{name} was {before[name]} and is {value}"
        for name, value in now.items()
        if before.get(name, value) != value
    ]
