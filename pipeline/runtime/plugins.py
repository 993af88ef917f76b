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

from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, Failure


@dataclass(frozen=True)
class Plugin:
    """Plain data, so that it can be sent to a worker."""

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
        """The same for a copy that Git gave other line ends."""
        return hashlib.sha256(self.source.replace(b"\r\n", b"\n")).hexdigest()

    def module(self) -> ModuleType:
        """The file is run once in each process, as an import would run it."""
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
                raise BadInput(_account(error, self.path)) from None
        return sys.modules[name]


_current: ContextVar[Plugin | None] = ContextVar("plugin", default=None)


def module_name(sha256: str) -> str:
    return f"perceptron_plugin_{sha256[:12]}"


def current() -> Plugin | None:
    return _current.get()


def words() -> list[str]:
    """What a later command needs, to have the same plugin."""
    plugin = current()
    return ["--plugin", plugin.path] if plugin else []


@contextmanager
def using(plugin: Plugin | None) -> Iterator[None]:
    """An error that comes out of its code is shown with its own traceback."""
    token = _current.set(plugin)
    try:
        yield
    except (Exception, SystemExit) as error:
        if plugin and not isinstance(error, Failure) and _own_frames(error, plugin.path):
            raise Failure(_account(error, plugin.path)) from error
        raise
    finally:
        _current.reset(token)


def tell_if_changed(sha256: str, what: str) -> None:
    plugin = current()
    if plugin and plugin.sha256 != sha256:
        progress.tell(f"{plugin.path} differs from the plugin that {what} was made with.")


def _own_frames(error: BaseException, path: str) -> list[traceback.FrameSummary]:
    """From the first that is in the user's file."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((frames[n:] for n, frame in enumerate(frames) if frame.filename == path), [])


def _account(error: BaseException, path: str) -> str:
    lines = [
        f"The plugin {path} failed.\nTraceback (most recent call last):\n",
        *traceback.format_list(_own_frames(error, path)),
        *traceback.format_exception_only(error),
    ]
    return "".join(lines).rstrip()
