"""Resolves the class names in a command, such as `train=SVC`, to scikit-learn or to the plugin.

A name is resolved once, when a command gives it. The config stores the outcome for reruns.
"""

from collections.abc import Collection, Sequence
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, Override

from pipeline.config import classes
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

CLASSIFIER_KEYS = ("train", "train.estimator")


def long_form(name: str, learners: Collection[str]) -> list[str]:
    """Returns the overrides that `train=NAME` stands for, if NAME is none of the `learners`."""
    if name not in classes.of_sklearn("classifier") | classes.of_plugin("classifier"):
        raise BadInput(
            f"There is no train named {shortened(name)}. Choose from: {listed(learners, 20)}, or "
            f"name a classifier, such as SVC.{classes.advice(name, 'classifier', learners)}"
        )
    return ["train=sklearn", f"train.estimator='{name}'"]


def resolve_classifier(plain: dict[str, Any], command: Sequence[Override]) -> None:
    """Completes the `train` section of a job whose classifier the `command` has just named."""
    train = plain.get("train")
    if not isinstance(train, dict) or not isinstance(name := train.get("estimator"), str):
        return
    train.pop("in_plugin", None)
    if not plugins.current() or not (own := classes.of_plugin("classifier").get(name)):
        if train.get("one_vs_rest") == "auto":  # scikit-learn's classifiers are multiclass
            del train["one_vs_rest"]
        return
    train.setdefault("one_vs_rest", "auto")
    if classes.is_in_both(name, "classifier"):
        train["in_plugin"] = True
    if classes.takes_any_argument(own):
        # In a sweep, `**kwargs` must not swallow the arguments that are meant for another class.
        foreign = _named_arguments(command) - classes.arguments(own).keys()
        for section in (train, train.get("tune")):
            if isinstance(section, dict) and isinstance(params := section.get("params"), dict):
                section["params"] = {key: params[key] for key in params if key not in foreign}


def resolve_steps(plain: dict[str, Any]) -> None:
    """Records the step names that both scikit-learn and the plugin have. The plugin's wins."""
    features = plain.get("features")
    if isinstance(features, dict) and isinstance(steps := features.get("steps"), str | list):
        names = [steps] if isinstance(steps, str) else list(map(str, steps))
        features["in_plugin"] = [name for name in names if classes.is_in_both(name, "transformer")]


def _named_arguments(command: Sequence[Override]) -> set[str]:
    """Returns the named arguments of all the classifiers that the command lists."""
    known = classes.of_sklearn("classifier") | classes.of_plugin("classifier")
    sweeps = [o.value() for o in command if o.key_or_group in CLASSIFIER_KEYS]
    names = [str(name) for s in sweeps if isinstance(s, ChoiceSweep) for name in s.list]
    return {key for name in names if name in known for key in classes.arguments(known[name])}
