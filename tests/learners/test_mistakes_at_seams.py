"""What happens if the author of a new part makes a likely mistake."""

import numpy as np
import pytest

from pipeline.learners.linear.learner import LinearEpochLearner
from pipeline.model import Model
from pipeline.model.encoding import Encoding
from pipeline.model.linear import Linear
from pipeline.model.transform import Inputs, Transform, apply_all
from tests.support import config


def test_a_transform_cannot_change_the_rows_that_jobs_share():
    class Centre(Transform):
        def apply(self, x):
            x -= 1
            return x

    rows = np.ones((2, 2))
    with pytest.raises(ValueError, match="read-only"):
        apply_all([Centre("centre", True, Inputs(1, None))], rows)
    assert rows.flags.writeable


def test_a_subclass_of_the_linear_learner_keeps_its_name():
    class Aggressive(LinearEpochLearner):
        pass

    keys = config("train=classic").train.model_dump() | {"name": "aggressive"}
    assert Aggressive.model_validate(keys).name == "aggressive"


def test_a_predictor_that_is_not_in_the_table_is_not_stored():
    class Unlisted(Linear):
        kind = "unlisted"

    model = Model(Encoding(["a"]), ("yes", "no"), Unlisted(np.ones((1, 2)), 1.0))
    with pytest.raises(ValueError, match="not in PREDICTORS"):
        model.to_bytes()
