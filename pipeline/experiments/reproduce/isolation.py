"""Checks runs in another process, so that a plugin that loops, crashes or prints spoils nothing.

This guards against accidents, and is no sandbox: the plugin has all the rights of the user.
A request goes to the process as a pickle on its stdin. The answer comes back as JSON in a file,
because nothing that a plugin could have written is ever unpickled.
"""

import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from pydantic import TypeAdapter

from pipeline.config import Config
from pipeline.datasets import passed
from pipeline.experiments.reproduce import recheck
from pipeline.experiments.reproduce.recheck import Outcome
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import interrupts, plugins, secrets
from pipeline.runtime.errors import Failure, describe
from pipeline.runtime.files import replacing
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import printable, shortened

Answer = TypeAdapter[Outcome | str](Outcome | str)  # a text says why the run can't be checked


class Request(NamedTuple):
    run: StoredRun
    config: Config
    plugin: plugins.Plugin | None
    passed_data: bytes  # the file of `data=`, if the run has one
    folder: Path  # the working folder during the check
    answer: Path  # the file to write the answer to


class CheckingProcess:
    """The process for one submission. It is started again after a crash, or for another plugin."""

    def __init__(self, time_limit: float) -> None:
        self._time_limit = time_limit  # in seconds, for each run
        self._process: subprocess.Popen[bytes] | None = None
        self._descendants: set[psutil.Process] = set()
        self._plugin: plugins.Plugin | None = None
        self._too_slow: set[object] = set()  # the plugins and learners that have run out of time

    def check(self, run: StoredRun, config: Config, plugin: plugins.Plugin | None) -> Outcome:
        """Does what `recheck.check` does. Raises Failure if the process gives no verdict."""
        learner = plugin, config.train.title
        if learner in self._too_slow:  # or a sweep would take the limit once for each of its jobs
            raise Failure("It was not tried, as an earlier run of this learner ran out of time.")
        if plugin != self._plugin:
            self.close()
        self._plugin = plugin
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            # What a plugin writes is thrown away. Only a loader needs the user's own files.
            folder = Path.cwd() if config.dataset.uses_plugin else Path(scratch)
            data = passed.file_of(config.dataset)
            request = Request(run, config, plugin, data, folder, Path(scratch, ".answer.json"))
            try:
                answer = self._ask(request)
            except TimeoutError:
                self._too_slow.add(learner)
                self.close()
                raise Failure(
                    f"It was stopped at the time limit of {self._time_limit:g} seconds. "
                    "--time-limit SECONDS sets another."
                ) from None
            except BaseException:
                self.close()
                raise
        if isinstance(answer, str):
            raise Failure(answer)
        return answer

    def _ask(self, request: Request) -> Outcome | str:
        deadline = time.monotonic() + self._time_limit
        process = self._process = self._process or _start()
        assert process.stdin
        with suppress(OSError):  # if the process has ended, the loop below says so
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        while not request.answer.exists():
            if (status := process.poll()) is not None:
                how = f"by signal {-status}" if status < 0 else f"with exit status {status}"
                raise Failure(f"Its process ended {how}, before it gave a result.")
            if time.monotonic() > deadline:
                raise TimeoutError
            self._note_descendants()
            time.sleep(0.05)
        return Answer.validate_json(request.answer.read_bytes())

    def _note_descendants(self) -> None:
        """A child can leave the process group, and Windows has no such groups."""
        if self._process and self._process.returncode is None:
            with suppress(psutil.Error):
                self._descendants.update(psutil.Process(self._process.pid).children(recursive=True))

    def close(self) -> None:
        """Ends the process, and every process that it has started."""
        if not self._process:
            return
        with interrupts.deferred():
            self._note_descendants()
            process, self._process = self._process, None
            _kill_group(process.pid)
            while self._descendants:
                with suppress(psutil.Error):
                    self._descendants.pop().kill()
            with suppress(OSError), process:  # leaving the block closes its stdin, and waits
                process.kill()


def _start() -> "subprocess.Popen[bytes]":
    """The process gets no terminal, none of the user's tokens, and not the address of a store."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (secrets.is_secret_variable(name) or name.startswith("MLFLOW_"))
    }
    if cache := environment.get("PERCEPTRON_DATA_DIR"):
        environment["PERCEPTRON_DATA_DIR"] = str(Path(cache).expanduser().absolute())
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment | secrets.given(),
        start_new_session=True,
    )


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def serve() -> None:
    """The other process's main function. It answers requests until `verify` ends."""
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a plugin that reads its stdin gets nothing

    def receive() -> None:
        try:
            while True:
                requests.put(pickle.load(pipe))
        finally:  # the pipe closes when `verify` ends, even if it was killed
            _kill_group(os.getpid())
            os._exit(1)

    threading.Thread(target=receive, daemon=True).start()
    memo = Memo()
    while True:
        request = requests.get()
        answer = Answer.dump_json(_answer(request, memo))
        with replacing(request.answer) as draft:
            draft.write_bytes(answer)


def _answer(request: Request, memo: Memo) -> Outcome | str:
    try:
        with (
            chdir(request.folder),
            plugins.using(request.plugin),
            passed.holding(request.passed_data),
        ):
            outcome = recheck.check(request.run, request.config, memo)
        return outcome.model_copy(update={"causes": list(map(printable, outcome.causes))})
    except BaseException as error:  # a plugin may raise anything, even SystemExit
        return _without_traceback(describe(error), request.plugin)


def _without_traceback(message: str, plugin: plugins.Plugin | None) -> str:
    """Keeps of a plugin's traceback only its last line number, and the error."""
    numbers = re.findall(rf'File "{re.escape(plugin.path)}", line (\d+)', message) if plugin else []
    error = re.search(r"^Traceback .*\n(?: .*\n)*((?s:.*))", message, re.MULTILINE)
    if numbers and error:
        message = f"Its plugin failed in line {numbers[-1]}: {error[1]}"
    return shortened(" ".join(message.split()), 500)
