"""The classifiers that `train.estimator` can name: scikit-learn's, and those of the plugin."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from difflib import get_close_matches
from functools import cache
from types import ModuleType
from typing import Any

from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind, describe
from pipeline.runtime.text import listed, shortened

SEEDS = ("random_state", "seed")  # arguments that get the run's seed


@cache
def _sklearn_classes() -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators("classifier"))


def _module(plugin: plugins.Plugin) -> ModuleType:
    with redirect_stdout(sys.stderr):  # stdout may be CSV or JSON
        return plugin.module()


def reload_plugin() -> None:
    """Runs the plugin again, so that no fold or job finds what another left in its globals."""
    if plugin := plugins.current():
        sys.modules.pop(plugins.module_name(plugin.sha256), None)
        _module(plugin)


def plugin_classes() -> dict[str, type]:
    """Returns the classes that the plugin itself defines, and that can learn and predict."""
    plugin = plugins.current()
    if not plugin:
        return {}
    module = _module(plugin)
    found = {
        name: kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and kind.__module__ == module.__name__
        if hasattr(kind, "predict") and (hasattr(kind, "fit") or hasattr(kind, "partial_fit"))
    }
    if not found:
        raise BadInput(
            f"{plugin.path} defines no class with `predict`, and `fit` or `partial_fit`."
        )
    if taken := found.keys() & _sklearn_classes().keys():
        raise BadInput(f"scikit-learn has a {listed(taken)} too. Rename yours, in {plugin.path}.")
    return found


def named(name: str) -> type:
    """Returns the class with this name, from scikit-learn or from the plugin."""
    known = _sklearn_classes() | plugin_classes()
    if name in known:
        return known[name]
    by_lower = {other.lower(): other for other in known}
    near = get_close_matches(name.rpartition(".")[2].lower(), by_lower, 1, cutoff=0.75)
    hint = f" Did you mean {by_lower[near[0]]}?" if near else ""
    if plugins.current():
        way_out = f" The plugin has {listed(plugin_classes())}."
    else:
        way_out = " If it is in a file of your own, add --plugin FILE.py."
    raise BadInput(f"There is no classifier {shortened(name)} in scikit-learn.{hint}{way_out}")


def arguments(kind: Callable[..., Any]) -> dict[str, Any]:
    """Returns the named arguments of a class or a function, with their defaults."""
    return {
        name: p.default
        for name, p in inspect.signature(kind).parameters.items()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def seeded(name: str, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Returns all the arguments that the class is called with: `params`, and the seed."""
    return dict(params) | {key: seed for key in SEEDS if key in arguments(named(name))}


def build(name: str, params: Mapping[str, Any], seed: int) -> Any:
    """Returns an untrained classifier. Raises BadInput for a wrong argument or value."""
    kind, given = named(name), seeded(name, params, seed)
    known = arguments(kind)
    for key in params:
        if key in SEEDS:
            raise BadInput(f"A classifier's {key} is the run's seed: set seed in its place.")
        if key not in known:
            near = get_close_matches(key, known, 3) or known
            message = (
                f"{name} has no argument {shortened(key)}. It has {listed(near, 20) or 'none'}."
            )
            raise KeyOfAnotherKind(message, f"train.params.{key}")
    needed = [key for key in known if known[key] is inspect.Parameter.empty and key not in given]
    if needed:
        raise BadInput(
            f"{name} needs train.params.{needed[0]}. If that is more than a plain value, put it "
            "in a class of your own, and add --plugin FILE.py."
        )
    with redirect_stdout(sys.stderr):
        estimator = kind(**given)
    if hasattr(estimator, "_parameter_constraints"):
        try:
            estimator._validate_params()  # private, as scikit-learn's only public way is to fit
        except (ValueError, TypeError) as error:
            raise BadInput(f"In train.params: {describe(error).partition(': ')[2]}") from None
    return estimator


def load(predictor: SklearnPredictor, what: str) -> None:
    """Loads a stored classifier. A class of the user's comes from `--plugin`, or not at all."""
    predictor.secrets = secrets.given()
    if predictor.plugin:
        _load_with_plugin(predictor, what)
    else:
        _ = predictor.estimator  # reading this property loads the file
    if advice := predictor.version_change():
        progress.tell(f"The classifier may predict otherwise than it did. {advice}")


def _load_with_plugin(predictor: SklearnPredictor, what: str) -> None:
    plugin, name = plugins.current(), plugins.module_name(predictor.plugin)
    if not plugin:
        raise BadInput(
            f"{what} was made with a plugin, and stored code is never run. Add --plugin FILE.py. "
            "The run's plugin.py is a copy, which you should read first."
        )
    plugins.tell_if_changed(predictor.plugin, what)
    module, before = _module(plugin), sys.modules.get(name)
    sys.modules[name] = module  # skops looks for a class in the module that it had when stored
    try:
        _ = predictor.estimator
    finally:
        if before:
            sys.modules[name] = before
        else:
            del sys.modules[name]
