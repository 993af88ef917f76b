"""The user's own file of classifiers. It comes from `--plugin`, and never from a store."""

import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.runtime import progress, secrets
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.text import shortened


@dataclass(frozen=True)
class Plugin:
    """A plugin's path and source. It is plain data, so that it can be sent to a worker."""

    path: str  # as typed
    source: bytes

    @classmethod
    def read(cls, path: str) -> "Plugin":
        try:
            return cls(path, Path(path).expanduser().read_bytes())
        except OSError as error:
            raise BadInput(f"Can't read the plugin {path}: {error.strerror}.") from None

    @property
    def sha256(self) -> str:
        """The source's digest. It ignores line endings, which Git may change."""
        return hashlib.sha256(self.source.replace(b"\r\n", b"\n")).hexdigest()

    def module(self) -> ModuleType:
        """Returns the plugin as a module. As with an import, the file is run only once."""
        name = module_name(self.sha256)
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.path
            try:
                code = compile(self.source, self.path, "exec", dont_inherit=True)
                lines = decode_source(self.source).splitlines(keepends=True)
                linecache.cache[self.path] = (len(self.source), None, lines, self.path)
                exec(code, vars(module))
            except BaseException as error:
                del sys.modules[name]
                if isinstance(error, KeyboardInterrupt):
                    raise
                raise BadInput(_error_message(error, self.path)) from None
        return sys.modules[name]


_current: ContextVar[Plugin | None] = ContextVar("plugin", default=None)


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
        if plugin and not isinstance(error, Failure) and _own_frames(error, plugin.path):
            raise Failure(_error_message(error, plugin.path)) from error
        raise
    finally:
        _current.reset(token)


def tell_if_changed(sha256: str, what: str) -> None:
    plugin = current()
    if plugin and plugin.sha256 != sha256:
        progress.tell(f"{plugin.path} differs from the plugin that {what} was made with.")


def _own_frames(error: BaseException, path: str) -> list[traceback.FrameSummary]:
    """Returns the error's frames, starting at the first one in the user's file."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((frames[n:] for n, frame in enumerate(frames) if frame.filename == path), [])


def _error_message(error: BaseException, path: str) -> str:
    lines = [
        f"The plugin {path} failed.\nTraceback (most recent call last):\n",
        *traceback.format_list(_own_frames(error, path)),
        *traceback.format_exception_only(error),
    ]
    return secrets.redact("".join(lines).rstrip())
