"""The load stage: a dataset's config in, its rows out."""

from functools import lru_cache
from pathlib import Path

from pipeline.config.data import DataConfig, File, Mnist, MnistPair, Synthetic
from pipeline.datasets import generated, mnist
from pipeline.datasets.data import Dataset
from pipeline.datasets.disk import Stamp, stamp


def load(config: DataConfig) -> Dataset:
    """The latest dataset stays in memory until one of its files changes."""
    paths: list[Path] = []
    if isinstance(config, File):
        paths = [Path(path) for path in (config.path, config.test_path) if path]
    elif isinstance(config, Mnist | MnistPair):
        paths = mnist.fetch(config.source)
    return _load(config, stamp(paths))


@lru_cache(maxsize=1)
def _load(config: DataConfig, _: Stamp) -> Dataset:
    if isinstance(config, File):
        from pipeline.datasets.files import prepare  # it brings pandas and pyarrow

        return prepare.load(config)
    if isinstance(config, Mnist | MnistPair):
        return mnist.load(config)
    return generated.synthetic(config) if isinstance(config, Synthetic) else generated.xor(config)
