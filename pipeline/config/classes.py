"""The classifiers and transformers that a config can name: scikit-learn's, and the plugin's.

If both have a name, a new command means the plugin's. Its config then records that choice
(`in_plugin`), so that a stored run means the same class whichever plugin is given later.
"""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stdout
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal

from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind, describe
from pipeline.runtime.text import listed, shortened

Role = Literal["classifier", "transformer"]
Factory = Callable[..., Any]  # a class, or a function of the plugin that returns an instance

METHODS = {"classifier": "predict", "transformer": "transform"}  # beside the one that fits
SEEDS = ("random_state", "seed")  # arguments that get the run's seed
PLAIN = (bool, int, float, str, type(None))


def plain_arguments(params: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Validates the arguments in a section such as `train.params`, and returns them sorted."""
    for key, value in params.items():
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, PLAIN) for item in items):
            raise ValueError(f"{section}.{key} should be a number, a word, or a list of them")
    return {key: None if value == "None" else value for key, value in sorted(params.items())}


@cache
def of_sklearn(role: Role) -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators(role))


def of_plugin(role: Role) -> dict[str, Factory]:
    """Returns the plugin's classes for this role, imported ones too, and its own functions."""
    if not (plugin := plugins.current()):
        return {}
    with redirect_stdout(sys.stderr):  # stdout may be CSV or JSON
        module = plugin.module()
    return {
        name: member
        for name, member in vars(module).items()
        if (isinstance(member, type) and fits_role(member, role))
        or (inspect.isfunction(member) and member.__module__ == module.__name__)
        if member is not of_sklearn(role).get(name)
    }


def fits_role(found: Any, role: Role) -> bool:
    """Whether a class or an instance has the methods of a classifier, or of a transformer."""
    in_passes = role == "classifier" and hasattr(found, "partial_fit")
    return hasattr(found, METHODS[role]) and (hasattr(found, "fit") or in_passes)


def is_in_both(name: str, role: Role) -> bool:
    return name in of_plugin(role) and name in of_sklearn(role)


def is_from_plugin(name: str, role: Role, in_plugin: bool) -> bool:
    """`in_plugin` is what the config has recorded for a name that scikit-learn has too."""
    return in_plugin or (name in of_plugin(role) and name not in of_sklearn(role))


def named(name: str, role: Role, in_plugin: bool = False) -> Factory:
    """Returns the class with this name, from scikit-learn or from the plugin."""
    known = of_plugin(role) if in_plugin else of_plugin(role) | of_sklearn(role)
    if name in known:
        return known[name]
    if in_plugin:
        raise BadInput(
            f"This config's {shortened(name)} is a plugin's, and not scikit-learn's. Add --plugin "
            "FILE.py, the file that defines it."
        )
    raise BadInput(f"There is no {role} {shortened(name)} in scikit-learn.{advice(name, role)}")


def advice(name: str, role: Role, others: Collection[str] = ()) -> str:
    """Returns sentences for a user who gave an unknown name. `others` are valid names too."""
    own, plugin = of_plugin(role), plugins.current()
    by_lower = {other.lower(): other for other in [*of_sklearn(role), *own, *others]}
    near = get_close_matches(name.rpartition(".")[2].lower(), by_lower, 1, cutoff=0.75)
    hint = f" Did you mean {by_lower[near[0]]}?" if near else ""
    if not plugin:
        return f"{hint} If it is in a file of your own, add --plugin FILE.py."
    classes = [other for other in own if isinstance(own[other], type)]
    if classes and not plugins.find(name):
        return f"{hint} The plugin has {listed(classes)}."
    return f"{hint} A {role} in {plugin.path} needs the methods `fit` and `{METHODS[role]}`."


def _parameters(factory: Factory) -> list[Mapping[str, inspect.Parameter]]:
    """Returns the parameters of a class, then of each parent that `**kwargs` can reach."""
    if not isinstance(factory, type):
        return [inspect.signature(factory).parameters]
    found: list[Mapping[str, inspect.Parameter]] = []
    for base in factory.__mro__[:-1]:
        if "__init__" in vars(base) and all(map(_has_kwargs, found)):
            _self, *others = inspect.signature(vars(base)["__init__"]).parameters.items()
            found.append(dict(others))
    return found or [{}]


def _has_kwargs(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def arguments(factory: Factory) -> dict[str, Any]:
    """Returns the named arguments of a class or a function, with their defaults."""
    found: dict[str, Any] = {}
    for is_inherited, parameters in enumerate(_parameters(factory)):
        for name, p in parameters.items():
            is_supplied = is_inherited and p.default is p.empty  # by the subclass
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and not is_supplied:
                found.setdefault(name, p.default)
    return found


def takes_any_argument(factory: Factory) -> bool:
    """Whether `**kwargs` is handed on to the end, as LightGBM's and XGBoost's classes do."""
    return _has_kwargs(_parameters(factory)[-1])


def seeded(factory: Factory, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Returns all the arguments that the class is called with: `params`, and the seed."""
    return {key: seed for key in SEEDS if key in arguments(factory)} | dict(params)


def build(name: str, role: Role, factory: Factory, given: Mapping[str, Any], section: str) -> Any:
    """Returns an unfitted instance. Raises BadInput for a wrong argument or value in `section`."""
    known = arguments(factory)
    for key in given:
        if key not in known and not takes_any_argument(factory):
            near = get_close_matches(key, known, 3) or known
            message = (
                f"{name} has no argument {shortened(key)}. It has {listed(near, 20) or 'none'}."
            )
            raise KeyOfAnotherKind(message, f"{section}.{key}")
    needed = [key for key in known if known[key] is inspect.Parameter.empty and key not in given]
    if needed:
        raise BadInput(
            f"{name} needs {section}.{needed[0]}. If its value is not a number, a word or a list, "
            "set it in a class of your own, and add --plugin FILE.py."
        )
    with redirect_stdout(sys.stderr):
        instance = factory(**given)
    if hasattr(instance, "_parameter_constraints"):
        try:
            instance._validate_params()  # private, as scikit-learn's only public way is to fit
        except (ValueError, TypeError) as error:
            raise BadInput(f"In {section}: {describe(error).partition(': ')[2]}") from None
    if not isinstance(factory, type) and not fits_role(instance, role):
        raise BadInput(
            f"{name}() should return a {role}, with the methods `fit` and `{METHODS[role]}`."
        )
    return instance
