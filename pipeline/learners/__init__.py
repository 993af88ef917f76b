"""A learner turns examples, its settings and a seed into checkpoints, each with a predictor.

To add one: a file here with a subclass of `Learner`, a YAML file in `conf/train`, and a line in
the table below. Its module is imported to check a config, so heavy imports wait until it trains.
One that makes passes can subclass `course.InPasses`. If no predictor in `model/` suits it, add a
file there with a subclass of `Predictor`, and a line in `PREDICTORS` in `model/model.py`.
"""

from importlib import import_module

from pipeline.config.learner import Learner

LEARNERS = {  # train.name: the module, and the class in it
    "lesson": ("linear.lesson", "Lesson"),
    "classic": ("linear.passes", "Passes"),
    "averaged": ("linear.passes", "Passes"),
    "pocket": ("linear.passes", "Passes"),
    "kernel": ("kernel.learner", "KernelRule"),
    "mlp": ("mlp.learner", "Mlp"),
    "sklearn": ("sklearn.learner", "SklearnLearner"),
}


def named(name: str) -> type[Learner]:
    module, member = LEARNERS[name]
    found: type[Learner] = getattr(import_module(f"{__name__}.{module}"), member)
    return found
