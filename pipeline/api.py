"""Tracked runs, sweeps and stored models, from Python. Threads may call these at once."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from pipeline.datasets import passed
from pipeline.experiments import finished_sweep, predicting, single
from pipeline.experiments.finished_run import Run
from pipeline.experiments.finished_sweep import Sweep
from pipeline.experiments.sweep import sweeps
from pipeline.hydra_app import compose
from pipeline.model import Model
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.text import counted, listed, shortened
from pipeline.validation import validate_tracking

__all__ = ["BadInput", "Run", "Sweep", "load_model", "results", "run", "sweep"]

# A plugin is the path of a file, or a list of classes and functions.
PluginArgument = str | os.PathLike[str] | Sequence[Callable[..., Any]] | None
Folder = str | os.PathLike[str] | None
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def _public(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Raises BadInput for a wrong call, and leaves our own frames out of a failure's traceback."""
    name, signature = f"pipeline.{function.__name__}", inspect.signature(function)
    keywords = [key for key in signature.parameters if key != "overrides"]

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        if unknown := [key for key in named if key not in keywords]:
            key, takes_overrides = unknown[0], "overrides" in signature.parameters
            hint = f' A setting is given as text, as in "{key}=…".' if takes_overrides else ""
            raise BadInput(f"{name} has no argument {key}. It has {listed(keywords)}.{hint}")
        try:
            signature.bind(*arguments, **named)
        except TypeError as error:
            raise BadInput(f"{name} takes {listed(keywords)}: {error}.") from None
        try:
            return function(*arguments, **named)
        except Failure as error:
            if os.environ.get("HYDRA_FULL_ERROR") == "1":
                raise
            error.args = (str(error).replace("--plugin FILE.py", "plugin=…"), *error.args[1:])
            raise error.with_traceback(None) from None

    return checked


@_public
def run(
    *overrides: str, data: Any = None, plugin: PluginArgument = None, config_dir: Folder = None
) -> Run:
    """Trains and evaluates a model as the command `perceptron` does, and stores the run.

    Parameters
    ----------
    *overrides
        The settings, each as one "key=value" string. `perceptron --help` lists the keys.
    data
        Your rows, in place of "dataset=…": a data frame, `(X, y)` or `(X, y, X_test, y_test)`.
        They are stored with the run.
    plugin
        Your own loaders, steps, classifiers, metrics or figures: the path of a Python file, or a
        list of classes and functions. Choose among them by name, as in "train=MyRule".
    config_dir
        A folder of your own configs, as for `--config-dir`.

    Examples
    --------
    >>> result = run("dataset=xor", "features.degree=2", "report.plots=false")
    >>> result.metrics["test/accuracy"], result.model.predict([[0, 1], [1, 1]]).tolist()
    (1.0, [1, 0])
    >>> load_model(result.id).sha256 == result.model.sha256
    True
    """
    with _composer("run", overrides, data, plugin, config_dir) as composer:
        if composer.is_sweep or any(override.is_sweep_override() for override in composer.typed):
            raise BadInput("pipeline.run makes one run. For several, call pipeline.sweep.")
        with progress.progress_bar():
            done = single.run_request(composer, composer.request())
        if (given := plugins.current()) and not done.config.uses_plugin:
            progress.tell(plugins.unused_advice(given))
        return Run(done.record, done.config, done.result)


@_public
def sweep(
    *overrides: str, data: Any = None, plugin: PluginArgument = None, config_dir: Folder = None
) -> Sweep:
    """Makes a run for each combination of values, as `perceptron -m` does, and compares them.

    The arguments are those of `run`, but an override may list several values, as in
    "train=classic,kernel" or "seed=range(5)". With "hydra/sweeper=optuna", it runs a search.
    A job that fails gives a warning and no exception. Its cause is in the result's `jobs["error"]`.

    >>> found = sweep("dataset=xor", "features.degree=1,2", "report.plots=false")
    >>> found.jobs[["features.degree", "test/accuracy"]].values.tolist()
    [[1.0, 0.5], [2.0, 1.0]]
    >>> results(found.id).table.equals(found.table)
    True
    """
    with _composer("sweep", overrides, data, plugin, config_dir) as composer:
        request = composer.request()
        with progress.progress_bar():
            report = sweeps.run_request(composer, request)
        if failed := len(report.errors):
            progress.tell(f"{counted(failed, 'job')} failed. The sweep's jobs['error'] says why.")
        return finished_sweep.load(report.sweep.id, request.tracking, report.errors)


@_public
def results(
    run: str | Run | Sweep,
    uri: str | None = None,
    experiment: str | None = None,
    plugin: PluginArgument = None,
) -> Sweep:
    """Returns a stored sweep. A single run is returned as a sweep of one job.

    Parameters
    ----------
    run
        An id, the start of an id, a name, "last", or a `Run` or `Sweep`.
    uri, experiment
        Where to look, as with the keys `tracking.uri` and `tracking.experiment`.
    plugin
        The run's plugin, if it had one and you want its figures.
    """
    tracking = validate_tracking({"uri": uri, "experiment": experiment})
    with _using_plugin(plugin, run):
        return finished_sweep.load(_name_of(run), tracking, {})


@_public
def load_model(
    run: str | os.PathLike[str] | Run,
    uri: str | None = None,
    experiment: str | None = None,
    plugin: PluginArgument = None,
) -> Model:
    """Returns a stored run's model, whose `predict` takes raw rows and scales them itself.

    Parameters
    ----------
    run
        An id, the start of an id, a name, "last", a `Run`, or the path of a `weights.npz`.
    uri, experiment
        Where to look, as with the keys `tracking.uri` and `tracking.experiment`.
    plugin
        The run's plugin, if the model has a class of your own.
    """
    tracking = validate_tracking({"uri": uri, "experiment": experiment})
    with _using_plugin(plugin, run):
        return predicting.model_of(_name_of(run), tracking)[0]


def _name_of(run: object) -> str:
    return run.id if isinstance(run, Run | Sweep) else str(run)


def _using_plugin(given: object, run: object = None) -> AbstractContextManager[None]:
    """Makes the plugin the current one. A `Run` or a `Sweep` brings the one that it was given."""
    secrets.forget()  # a call must not get the secrets that an earlier call was given
    if isinstance(given, ModuleType):
        given = getattr(given, "__file__", given)
    if given is None or (isinstance(given, str | list | tuple) and not given):
        return plugins.using(run.plugin if isinstance(run, Run | Sweep) else None)
    if isinstance(given, str | os.PathLike):
        return plugins.using(plugins.Plugin.read(os.fspath(given)))
    from pipeline.runtime import notebook

    return plugins.using(notebook.plugin_of(given if isinstance(given, list | tuple) else [given]))


@contextmanager
def _composer(
    name: str, overrides: Sequence[str], data: Any, plugin: PluginArgument, config_dir: Folder
) -> Iterator[compose.Composer]:
    """Gives the composer of a call of `run` or `sweep`, with its data and its plugin in place."""
    for word in overrides:
        if hasattr(word, "shape"):
            raise BadInput(f"Give the data by name, as in {name}(data=frame) or data=(X, y).")
        if not isinstance(word, str) or word[:1] == "-":
            raise BadInput(
                f'Give each override as its own argument, as in {name}("dataset=xor", "seed=3").'
            )
        if data is not None and word.lstrip("+").startswith(("dataset=", "dataset.sha256=")):
            raise BadInput(f"data= is the dataset, so leave out {shortened(word)}.")
    words = ["-m", *overrides] if name == "sweep" else list(overrides)
    words += [f"--config-dir={config_dir}"] if config_dir else []
    with ExitStack() as stack:
        stack.enter_context(_using_plugin(plugin))
        if data is not None:
            from pipeline.datasets.readers import objects

            sha256 = stack.enter_context(
                passed.holding(objects.to_bytes(objects.parts(data, "data")))
            )
            words += ["dataset=python", f"++dataset.sha256='{sha256}'"]
        composer = compose.Composer(compose.parse_flags(words))
        if data is not None or not isinstance(plugin, str | os.PathLike | None):
            # No command line could give these, so the run records the call.
            shown = [repr(secrets.without_secret(word)) for word in overrides]
            shown += [f"{k}=…" for k, v in (("data", data), ("plugin", plugin)) if v is not None]
            shown += [f"config_dir={str(config_dir)!r}"] if config_dir else []
            composer.flags.command = f"pipeline.{name}({', '.join(shown)})"
        yield composer
