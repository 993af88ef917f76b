"""Runs an estimator's own code, with control of its random numbers, output and warnings."""

import random
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, redirect_stdout
from contextvars import copy_context
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.model import Array
from pipeline.model.estimator import SecretNeeded
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.threads import Shared

WARNING_TO_TELL = (
    r"(?s)(?!The fitted attributes)"  # the user can do nothing about this warning
    r".*(ignor|deprecated|no effect|not (be )?used|only used|inconsistent values)"
)

IMPORTS_TORCH = re.compile(rb"^\s*(import|from) torch\b", re.MULTILINE)


@contextmanager
def estimator_code(seed: int, step: int) -> Iterator[None]:
    """Surrounds an estimator's own code. It seeds the global generators, and prints to stderr."""
    before = random.getstate(), np.random.get_state()
    random.seed(f"{seed} {step}")
    np.random.seed([seed, step])
    try:
        with redirect_stdout(sys.stderr), _telling_warnings, _torch_seeded(seed, step):
            yield
    except SecretNeeded as error:
        raise BadInput(str(error)) from None
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


@contextmanager
def _torch_seeded(seed: int, step: int) -> Iterator[None]:
    """Seeds PyTorch if the plugin uses it, even if the plugin imports it only inside `fit`."""
    plugin = plugins.current()
    if not plugin or not (sys.modules.get("torch") or _will_import_torch(plugin)):
        yield
        return
    torch = import_module("torch")
    before = torch.get_rng_state()
    torch.manual_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))
    try:
        yield
    finally:
        torch.set_rng_state(before)


def _will_import_torch(plugin: plugins.Plugin) -> bool:
    sources = [plugin.source, *(module.source for module in plugin.modules.values())]
    return any(map(IMPORTS_TORCH.search, sources)) and bool(find_spec("torch"))


@contextmanager
def _warnings_as_notices() -> Iterator[None]:
    """The command hides libraries' warnings, but the user must hear of an ignored argument."""

    def show(message: Warning | str, category: type[Warning], *more: Any) -> None:
        text = secrets.redact(str(message))
        is_about_arguments = re.match(WARNING_TO_TELL, text, re.IGNORECASE)
        if category in (UserWarning, FutureWarning) and is_about_arguments:
            progress.tell(f"The classifier warns: {' '.join(text.split())}")
        else:
            usual(message if text == str(message) else text, category, *more)

    with warnings.catch_warnings():
        usual, warnings.showwarning = warnings.showwarning, show  # type: ignore[assignment]
        for category in (UserWarning, FutureWarning):
            warnings.filterwarnings("always", WARNING_TO_TELL, category, module=r"(?!pipeline\.)")
        yield


_telling_warnings = Shared(_warnings_as_notices)


def fit_interruptibly(estimator: Any, x: Array, y: Array, task: str) -> None:
    """Calls `fit` in a thread, because compiled solvers don't react to Ctrl-C."""
    done: Future[object] = Future()

    def fit() -> None:
        try:
            done.set_result(estimator.fit(x, y))
        except BaseException as error:
            done.set_exception(error)

    # The context has the command's secrets, which the estimator's warnings must not show.
    threading.Thread(target=copy_context().run, args=[fit], daemon=True).start()
    while not wait([done], timeout=0.2).done:
        progress.report(task, 0, None)
    done.result()


def reload_plugin() -> ModuleType | None:
    """Runs the plugin again, so that no fold or job finds what another left in its globals."""
    if not (plugin := plugins.current()):
        return None
    sys.modules.pop(plugins.module_name(plugin.sha256), None)
    return plugin.module()


@contextmanager
def plugin_module_as(digest: str, module: ModuleType | None = None) -> Iterator[None]:
    """Gives the current plugin, or `module`, the name that the plugin with this digest had.

    skops and pickle look for a class in the module that it had when it was stored.
    """
    if not digest or not (plugin := plugins.current()):
        yield
        return
    module = module or plugin.module()
    name = plugins.module_name(digest)
    before, sys.modules[name] = sys.modules.get(name), module
    try:
        yield
    finally:
        if before:
            sys.modules[name] = before
        else:
            del sys.modules[name]
