"""The load and split stages: `sources.read` gives rows, and `splitting.split` a dataset."""

from pipeline.config.data import DataConfig
from pipeline.datasets import sources, splitting
from pipeline.datasets.data import Dataset
from pipeline.runtime.memo import Memo


def load(config: DataConfig) -> Dataset:
    return splitting.split(sources.read(config, Memo()), config)
