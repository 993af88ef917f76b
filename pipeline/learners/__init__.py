"""A learner turns examples, its keys and a seed into checkpoints, each of which has a predictor.

Each family has a folder with three files: `learner.py` has its keys, `textbook.py` has its rule in
the plainest form, and `fast.py` has the compiled twin that runs use. The loop is in `training.py`.

To add a learner, write a subclass of `Learner` (or of `EpochLearner`, if it makes passes), add a
line to the table below, and give its keys their defaults in `conf/train/NAME.yaml`. Checking a
config imports the learner's module, so heavy imports belong inside the methods that train. If no
predictor in `model/` suits it, add a subclass of `Predictor` to `PREDICTORS` in `model/model.py`.

Draw all random numbers from the `seed` that training is given, as comparisons pool over that key.
"""

from importlib import import_module

from pipeline.config.learner import Learner

LEARNERS = {  # for each value of `train.name`, the module and the class in it
    "lesson": ("linear.learner", "Lesson"),
    "classic": ("linear.learner", "LinearEpochLearner"),
    "averaged": ("linear.learner", "LinearEpochLearner"),
    "pocket": ("linear.learner", "LinearEpochLearner"),
    "kernel": ("kernel.learner", "KernelLearner"),
    "mlp": ("mlp.learner", "MlpLearner"),
    "sklearn": ("sklearn.learner", "SklearnLearner"),
}


def named(name: str) -> type[Learner]:
    module, member = LEARNERS[name]
    found: type[Learner] = getattr(import_module(f"{__name__}.{module}"), member)
    return found
