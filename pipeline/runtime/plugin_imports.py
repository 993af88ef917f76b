"""What a plugin imports: modules of the user's own project, and installed packages.

Both are found by reading `import` statements, so nothing is run. The project's modules are read
along with the plugin and imported from those copies, so a worker on another machine has them too.
"""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path, PurePosixPath
from types import CodeType
from typing import NamedTuple

NOT_USER_MODULES = {*sys.stdlib_module_names, "pipeline", "__main__"}
USUAL_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "yaml": "pyyaml"}


class OwnModule(NamedTuple):
    """A module of the user's project."""

    file: str
    source: bytes


OwnModules = Mapping[str, OwnModule]  # by the path within the project, such as `nets/small.py`


def imported_names(source: bytes, package: Sequence[str] = ()) -> Iterator[str]:
    """Yields the dotted names that may be modules, also from within functions.

    >>> list(imported_names(b"import a.b; from . import c; import os", ["mine"]))
    ['a', 'a.b', 'mine', 'mine.c']
    """
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # running the file will report that
        return
    for node in nodes:
        paths = []
        if isinstance(node, ast.Import):
            paths = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            home = [*start, *filter(None, (node.module or "").split("."))]
            paths = [[*home, alias.name] for alias in node.names]
        for parts in paths:
            if parts[0] not in NOT_USER_MODULES:
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def own_modules(source: bytes, folders: Sequence[Path], plugin: Path | None) -> OwnModules:
    """Returns the modules in these folders that the source imports, directly or through others."""
    found: dict[str, OwnModule] = {}
    waiting = list(imported_names(source))
    while waiting:
        for path in _paths_of(waiting.pop()):
            file = next((at / path for at in folders if (at / path).is_file()), None)
            if file and file != plugin and path not in found:
                found[path] = OwnModule(str(file), file.read_bytes())
                waiting += imported_names(found[path].source, PurePosixPath(path).parent.parts)
    return dict(sorted(found.items()))


def _top_level_name(path: str) -> str:
    return PurePosixPath(path).parts[0].removesuffix(".py")


def _paths_of(name: str) -> tuple[str, str]:
    stem = name.replace(".", "/")
    return f"{stem}/__init__.py", f"{stem}.py"


class _Loader(SourceFileLoader):
    """Runs a module's source as it was read, and writes no `__pycache__`."""

    def __init__(self, name: str, path: str, module: OwnModule) -> None:
        super().__init__(name, module.file)
        self.path_in_project, self.module = path, module

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.module.source, self.path, "exec", dont_inherit=True)


def spec_among(modules: OwnModules, name: str) -> ModuleSpec | None:
    """Returns the import spec of one of the modules, or of a namespace package that holds some."""
    for path in _paths_of(name):
        if module := modules.get(path):
            return spec_from_file_location(name, module.file, loader=_Loader(name, path, module))
    folder = name.replace(".", "/") + "/"
    for path, module in modules.items():
        if path.startswith(folder):
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [module.file[: len(folder) - len(path)]]
            return spec
    return None


def forget_outdated(modules: OwnModules) -> None:
    """Forgets earlier imports of these modules if one was edited, or was another project's."""
    packages = set(map(_top_level_name, modules))
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    loaders = [getattr(sys.modules[name], "__loader__", None) for name in names]
    ours = [loader for loader in loaders if isinstance(loader, _Loader)]
    if any(modules.get(one.path_in_project, one.module) != one.module for one in ours):
        for name in names:
            del sys.modules[name]


@cache
def distributions(source: bytes, modules: tuple[tuple[str, OwnModule], ...]) -> list[str]:
    """Returns the installed distributions that the plugin and its own modules import.

    They have the names that pip knows them by, such as `pillow` for `import PIL`.
    """
    own = {_top_level_name(path) for path, _ in modules}
    sources = [source, *(module.source for _, module in modules)]
    names = {name for text in sources for name in imported_names(text)}
    found = set()
    for top in {name.partition(".")[0] for name in names} - own:
        within = [name for name in names if name.partition(".")[0] == top]
        files = {path for name in within for path in _paths_of(name)}
        # Most distributions have their module's name, and searching all of them is slow.
        candidates = [USUAL_DISTRIBUTIONS.get(top, top)]
        if not _has_any(candidates[0], files):
            candidates = metadata.packages_distributions().get(top, [])
        # Several distributions may share one top-level name, as with `google`.
        owners = [name for name in candidates if _has_any(name, files)] or candidates
        found |= {metadata.metadata(name)["Name"].lower().replace("_", "-") for name in owners}
    return sorted(found)


def _has_any(distribution: str, files: set[str]) -> bool:
    """Whether the distribution is installed, and has installed one of these files."""
    with suppress(metadata.PackageNotFoundError):
        record = metadata.distribution(distribution).read_text("RECORD") or ""
        return any(line.partition(",")[0] in files for line in record.splitlines())
    return False
