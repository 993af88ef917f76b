"""Transforms make a model's features from the encoded columns.

Each key of the `features` section is one transform. To add one with the key `features.KEY`:

1. Write `transform_KEY.py` here, with a subclass of `Transform` that the file names `TRANSFORM`.
2. Add the field `KEY` to `Features` in `config/__init__.py`, which is the table of transforms.
3. Give the key its default in `conf/config.yaml`.

A run that uses the transform then has the key in its name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple, Self

from .encoding import Array, Encoding
from .estimator import StoredEstimator
from .sparse import Matrix, dense, is_sparse, with_values


class Inputs(NamedTuple):
    """What the numbers in a row mean to the transform or the predictor that receives them."""

    unit: float  # the value that stands for 1, which is 255 among pixel bytes
    image: Sequence[int] | None  # the height and the width, if the numbers are pixels

    @classmethod
    def of(cls, encoding: Encoding) -> "Inputs":
        return cls(encoding.unit, encoding.image if encoding.mean is None else None)


@dataclass(frozen=True, eq=False)
class Transform(ABC):
    """A step from rows to features. It is fitted anew on each training part and each fold.

    A model stores the key, the setting and the learned arrays, and by default nothing else.
    """

    packages: ClassVar[tuple[str, ...]] = ()  # the packages that `apply` needs, beside NumPy
    # Whether its first features still stand for the columns, in their order. Plots rely on this.
    keeps_columns: ClassVar[bool] = False
    if_too_wide: ClassVar[str] = "Leave it out."  # the advice if the features don't fit in memory

    key: str
    setting: Any  # the value of `features.KEY`, as JSON can hold it
    inputs: Inputs
    learned: Mapping[str, Array] = field(default_factory=dict)  # empty until it is fitted

    @property
    def takes_sparse(self) -> bool:
        """Whether it takes sparse rows as they are. If not, it is given dense ones."""
        return False

    def given(self, x: Matrix) -> Matrix:
        """Returns the rows as `learn` and `apply` get them."""
        return read_only(x if self.takes_sparse else dense(x))

    def check(self, data_name: str) -> None:  # noqa: B027 (most transforms take any rows)
        """Raises ValueError, with a message for the user, if the inputs don't suit the setting."""

    def learn(self, x: Array, y: Array) -> dict[str, Array]:
        """Returns what `apply` must know about the training rows. It is kept as `self.learned`."""
        return {}

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """Returns the features of each row. They must not depend on the other rows in `x`.

        `x` is read-only here and in `learn`, because the jobs of a sweep share it.
        """

    def arrays(self) -> Mapping[str, Array]:
        """Returns what a model stores of the fitted transform, which `from_arrays` reads."""
        return self.learned

    def from_arrays(self, arrays: Mapping[str, Array]) -> Self:
        return replace(self, learned=arrays)

    @property
    def estimators(self) -> Sequence[StoredEstimator]:
        """Any fitted transformers of scikit-learn or of the plugin that it holds."""
        return ()

    def width(self, columns: int) -> int:
        """Returns the number of features that it makes. Before fitting, an upper bound will do."""
        return columns

    @property
    def outputs(self) -> Inputs:
        """What the features mean. A transform that rescales or rearranges values overrides this."""
        return self.inputs


def unfitted(settings: Mapping[str, Any], encoding: Encoding) -> Iterator[Transform]:
    """Yields the transform for each key, in order. Each takes the outputs of the one before."""
    inputs = Inputs.of(encoding)
    for key, setting in settings.items():
        module = f"{__package__}.transform_{key}"
        if not (key.isidentifier() and find_spec(module)):
            raise ValueError(
                f"It needs features.{key}, and this Perceptron Lab has no model/transform_{key}.py."
            )
        transform: Transform = import_module(module).TRANSFORM(key, setting, inputs)
        inputs = transform.outputs
        yield transform


def apply_all(transforms: Sequence[Transform], x: Array) -> Array:
    for transform in transforms:
        x = transform.apply(transform.given(x))
    return x


def read_only(x: Matrix) -> Matrix:
    if is_sparse(x):
        return with_values(x, read_only(x.data))
    view = x.view()
    view.flags.writeable = False
    return view


def feature_unit(transforms: Sequence[Transform], encoding: Encoding) -> float:
    """Returns the value that stands for 1 among the features that the predictor receives."""
    return transforms[-1].outputs.unit if transforms else encoding.unit
