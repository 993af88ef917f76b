"""What the linear learners share: the keys of the rule, and its curves."""

from typing import TYPE_CHECKING, Literal

from pipeline.config.keys import Amount, Positive
from pipeline.config.learner import Learner

if TYPE_CHECKING:
    from pipeline.model import Array
    from pipeline.model.predictor import Predictor


class Rule(Learner):
    learning_rate: Positive
    margin: Amount
    init: Literal["zeros", "random"]
    init_scale: Positive

    def ineffective_keys(self) -> dict[str, str]:
        reason = "the weights start at zero. Add train.init=random"
        return {"init_scale": reason} if self.init == "zeros" else {}

    def measure(self, predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
        return perceptron_curves(predictor, z, y)


def perceptron_curves(predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
    """With many classes, the positive and negative accuracies pool all the perceptrons."""
    import numpy as np

    from pipeline.learners.checkpoint import finite

    own = y[:, None] == np.arange(z.shape[1])  # where t = +1
    mistakes = (z >= 0) != own
    with np.errstate(over="ignore"):
        loss = finite(predictor.rescaled(np.abs(z[mistakes]).sum()))
    curves = {
        "train/pos_accuracy": 1 - np.count_nonzero(mistakes & own) / np.count_nonzero(own),
        "train/neg_accuracy": 1 - np.count_nonzero(mistakes & ~own) / np.count_nonzero(~own),
        "train/loss": loss,
    }
    return {name: float(value) for name, value in curves.items()}
