"""`features.steps` and `features.params`: which transformers they name, and with what arguments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from pipeline.config import classes
from pipeline.config.keys import Text, as_list
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind
from pipeline.runtime.text import listed, shortened

if TYPE_CHECKING:
    from pipeline.config import Features

# These arguments of scikit-learn's transformers take a function or a classifier, given by its name.
FUNCTION_ARGUMENTS = ("score_func", "func", "inverse_func")
CLASSIFIER_ARGUMENT = "estimator"


def _by_step(params: Any) -> Any:
    if not isinstance(params, dict) or not all(isinstance(p, dict) for p in params.values()):
        raise ValueError("an argument belongs to a step, as in features.params.PCA.n_components=20")
    steps = sorted(step for step in params if params[step])
    return {s: classes.plain_arguments(params[s], f"features.params.{s}") for s in steps}


Names = Annotated[tuple[Text, ...], BeforeValidator(as_list), Field(max_length=20)]
Arguments = Annotated[dict[str, dict[str, Any]], BeforeValidator(_by_step)]


class Step(NamedTuple):
    name: str
    params: Mapping[str, Any]
    in_plugin: bool  # the plugin's class is meant, though scikit-learn has one of its name

    @property
    def _factory(self) -> classes.Factory:
        return classes.named(self.name, "transformer", self.in_plugin)

    @property
    def _is_from_plugin(self) -> bool:
        return classes.is_from_plugin(self.name, "transformer", self.in_plugin)

    @property
    def uses_plugin(self) -> bool:
        """Whether the step is the plugin's, or one of its arguments names the plugin's code."""
        functions = (self.params.get(key) for key in FUNCTION_ARGUMENTS)
        classifier = str(self.params.get(CLASSIFIER_ARGUMENT))
        return (
            self._is_from_plugin
            or classes.is_from_plugin(classifier, "classifier", False)
            or any(not _sklearn_function(f) and plugins.find(str(f)) for f in functions if f)
        )

    @property
    def uses_seed(self) -> bool:
        """A plugin's step, or code that an argument names, may use NumPy's seeded generator."""
        names_code = self.params.keys() & {*FUNCTION_ARGUMENTS, CLASSIFIER_ARGUMENT}
        takes_seed = "random_state" in classes.arguments(self._factory).keys() - self.params.keys()
        return bool(self._is_from_plugin or names_code or takes_seed)

    def arguments(self, seed: int) -> dict[str, Any]:
        """Returns the arguments that the class is called with."""
        given = classes.seeded(self._factory, self.params, seed)
        if self._is_from_plugin:
            return given
        defaults = classes.arguments(self._factory)
        for key, value in self.params.items():
            if isinstance(value, list) and isinstance(defaults.get(key), tuple):
                given[key] = tuple(value)
            elif isinstance(value, str) and key in FUNCTION_ARGUMENTS:
                setting = f"features.params.{self.name}.{key}"
                given[key] = _sklearn_function(value) or plugins.require(value, setting)
            elif isinstance(value, str) and key == CLASSIFIER_ARGUMENT:
                factory = classes.named(value, "classifier")
                given[key] = factory(**classes.seeded(factory, {}, seed))
        return given

    def build(self, seed: int) -> Any:
        """Returns the unfitted transformer. Raises BadInput for a wrong name, argument or value."""
        section, given = f"features.params.{self.name}", self.arguments(seed)
        try:
            step = classes.build(self.name, "transformer", self._factory, given, section)
        except KeyOfAnotherKind as error:  # no other job's step of this name has it either
            raise BadInput(str(error)) from None
        if not hasattr(type(step), "transform"):
            raise BadInput(f"{self.name} can't transform new rows, so it can't be a step.")
        return step


def _sklearn_function(name: Any) -> Any:
    from sklearn import feature_selection

    return getattr(feature_selection, name) if name in feature_selection.__all__ else None


def of(features: "Features") -> list[Step]:
    return [
        Step(name, features.params.get(name, {}), name in features.in_plugin)
        for name in features.steps
    ]


def check(features: "Features") -> None:
    """Raises BadInput for steps that can't be built, and for the arguments of an absent step."""
    for name in features.params:
        if name not in features.steps:
            has = f"has only {listed(features.steps)}" if features.steps else "is empty"
            raise KeyOfAnotherKind(
                f"features.params.{shortened(name)} is for a step, and features.steps {has}. Add "
                f'it: "features.steps=[{shortened(name)}]".',
                f"features.params.{name}",
            )
    for step in of(features):
        step.build(0)
