"""The user's own code: loaders, steps, classifiers, metrics and figures.

A plugin comes from `--plugin` or `plugin=`, and never from a store, whose configs hold only names.
"""

import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.runtime import plugin_imports, progress, secrets, source_secrets
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.plugin_imports import OwnModules
from pipeline.runtime.text import listed, shortened


@dataclass(frozen=True)
class Plugin:
    """A plugin's source, with all that a worker needs in order to run it."""

    path: str  # as typed
    source: bytes
    folder: Path | None = None  # where its file is
    modules: OwnModules = field(default_factory=dict, hash=False)  # the user's modules it imports
    objects: Mapping[str, Any] = field(default_factory=dict, compare=False)  # a notebook's globals

    @classmethod
    def read(cls, path: str) -> "Plugin":
        """Reads the file, and the modules that it imports from its folder or the current one."""
        file = Path(path).expanduser().absolute()
        try:
            source = file.read_bytes()
            modules = plugin_imports.own_modules(source, [file.parent, Path.cwd()], file)
        except OSError as error:
            raise BadInput(
                f"Can't read the plugin {path}: {error.strerror}. Give the path of a Python file."
            ) from None
        return cls(path, source, file.parent, modules)

    @property
    def sha256(self) -> str:
        return digest(self.source)

    def stored_modules(self) -> dict[str, bytes]:
        """Returns the sources of the user's modules as they may be stored, without secrets."""
        return {path: source_secrets.removed_from(one.source) for path, one in self.modules.items()}

    def module_digests(self) -> dict[str, str]:
        return {path: digest(source) for path, source in self.stored_modules().items()}

    def files(self) -> dict[str, bytes]:
        """Returns the files of a folder from which the plugin can be imported."""
        return self.stored_modules() | {f"{module_name(self.sha256)}.py": self.source}

    def known_secrets(self) -> dict[str, str]:
        """Returns by name the secrets that its modules hold, or that it reads from variables."""
        sources = [module.source for module in self.modules.values()]
        found = source_secrets.read_by(b"\n".join([self.source, *sources]))
        found |= {  # a notebook's secrets are among its objects
            name.upper(): text
            for name, text in self.objects.items()
            if isinstance(text, str) and secrets.is_secret_variable(name)
        }
        for source in sources:
            for name, secret in source_secrets.written_in(source).items():
                is_taken = found.get(name, secret) != secret
                found[f"{name}_{len(found) + 1}" if is_taken else name] = secret
        return found

    def distributions(self) -> list[str]:
        """Returns the names of the installed packages that the plugin imports."""
        return plugin_imports.distributions(self.source, tuple(self.modules.items()))

    def module(self) -> ModuleType:
        """Returns the plugin as a module. As with an import, the file is run only once."""
        name = module_name(self.sha256)
        if getattr(sys.modules.get(name), "__plugin__", None) == self:
            return sys.modules[name]
        if self.modules and _OwnModuleFinder not in sys.meta_path:
            sys.meta_path.insert(0, _OwnModuleFinder)
        if self.folder and str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # for dynamic imports, which we can't foresee
        plugin_imports.forget_outdated(self.modules)
        module = sys.modules[name] = ModuleType(name)
        file = str(self.folder / Path(self.path).name) if self.folder else self.path
        vars(module).update(self.objects, __file__=file, __plugin__=self)
        token = _current.set(self)
        try:
            code = compile(self.source, self.path, "exec", dont_inherit=True)
            lines = decode_source(self.source).splitlines(keepends=True)
            linecache.cache[self.path] = (len(self.source), None, lines, self.path)
            with redirect_stdout(sys.stderr):  # stdout may be CSV or JSON
                exec(code, vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise BadInput(_error_message(error, self)) from None
        finally:
            _current.reset(token)
        return module


_current: ContextVar[Plugin | None] = ContextVar("plugin", default=None)


class _OwnModuleFinder:
    """Lets `import` find the current plugin's own modules."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        plugin = current()
        return plugin_imports.spec_among(plugin.modules, name) if plugin else None


def digest(source: bytes) -> str:
    """Returns a source's digest. It ignores line endings, which Git may change."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def module_name(sha256: str) -> str:
    return f"perceptron_plugin_{sha256[:12]}"


def current() -> Plugin | None:
    return _current.get()


def find(name: str) -> Any:
    """Returns the class or function of this name in the current plugin, or None."""
    plugin = current()
    found = getattr(plugin.module(), name, None) if plugin else None
    return found if callable(found) else None


def require(name: str, key: str) -> Any:
    """Returns the class or function that a config key names, which must be in the plugin."""
    if found := find(name):
        return found
    if plugin := current():
        raise BadInput(f"{key} names {shortened(name)}, which {plugin.path} does not define.")
    raise BadInput(
        f"{key} names {shortened(name)}. Add --plugin FILE.py, the file that defines it."
    )


def words() -> list[str]:
    """Returns the words that give a later command the same plugin."""
    plugin = current()
    return ["--plugin", plugin.path] if plugin else []


@contextmanager
def using(plugin: Plugin | None) -> Iterator[None]:
    """Makes the plugin the current one. An error in its code is shown with its traceback."""
    token = _current.set(plugin)
    try:
        yield
    except (Exception, SystemExit) as error:
        if plugin and not isinstance(error, Failure) and _own_frames(error, plugin):
            raise Failure(_error_message(error, plugin)) from error
        raise
    finally:
        _current.reset(token)


def tell_if_changed(sha256: str, what: str) -> None:
    plugin = current()
    if plugin and plugin.sha256 != sha256:
        progress.tell(f"{plugin.path} differs from the plugin that {what} was made with.")


def tell_of_secrets(plugin: Plugin) -> None:
    """Says what becomes of the secrets that are written in the user's files."""
    if names := source_secrets.written_in(plugin.source):
        progress.tell(
            f"{plugin.path} seems to hold a secret ({listed(names)}), and each run stores that "
            "file as it is. Read the secret from an environment variable, and delete this run."
        )
    for path, module in plugin.modules.items():
        if names := source_secrets.written_in(module.source):
            progress.tell(
                f"{path} seems to hold a secret ({listed(names)}), which is not stored. If the "
                f"MLflow model needs it, set {listed(map(secrets.variable_for, names))} where "
                "you load that model."
            )


def unused_advice(plugin: Plugin) -> str:
    return (
        f"{plugin.path} was not used. Name what it defines in train, dataset.loader, "
        "features.steps, report.metrics or report.figures."
    )


def _own_frames(error: BaseException, plugin: Plugin) -> list[traceback.FrameSummary]:
    """Returns the error's frames, starting at the first one in the user's files."""
    frames = traceback.extract_tb(error.__traceback__)
    files = {plugin.path, *(module.file for module in plugin.modules.values())}
    return next((frames[n:] for n, frame in enumerate(frames) if frame.filename in files), [])


def _error_message(error: BaseException, plugin: Plugin) -> str:
    lines = [
        f"The plugin {plugin.path} failed.\nTraceback (most recent call last):\n",
        *traceback.format_list(_own_frames(error, plugin)),
        *traceback.format_exception_only(error),
    ]
    return secrets.redact(secrets.masked("".join(lines).rstrip(), plugin.known_secrets().values()))
