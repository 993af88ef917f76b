"""Rules for the source as a whole."""

import ast
import graphlib
import tomllib

from tests.support import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("pipeline/**/*.py")
}


def imports_of(name):
    """Those inside functions count too. Those for the type checker alone do not."""
    package = name if MODULES[name].stem == "__init__" else name.rpartition(".")[0]
    waiting = [ast.parse(MODULES[name].read_text("utf-8"))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.ImportFrom):
            home = f"{package}.{node.module}" if node.level else node.module
            yield from (
                f"{home}.{a.name}" if f"{home}.{a.name}" in MODULES else home for a in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting += ast.iter_child_nodes(node)


def test_there_is_no_import_circle():
    graph = {name: set(imports_of(name)) & MODULES.keys() for name in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_the_wheel_has_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    packages = {name for name, path in MODULES.items() if path.stem == "__init__"}
    assert set(listed["packages"]) == packages | {"pipeline.conf"}
