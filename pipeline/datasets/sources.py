"""The load stage: a dataset's config in, its rows out, unsplit and unfitted."""

from pathlib import Path

from pipeline.config.data import DataConfig, File, Mnist, MnistPair
from pipeline.datasets import generated, mnist
from pipeline.datasets.data import Rows
from pipeline.datasets.disk import Stamp, stamp
from pipeline.runtime.memo import Memo


def read(config: DataConfig, memo: Memo) -> Rows:
    """Configs that differ only in how they split get the same object, until a file changes."""
    config = config.unsplit()
    if isinstance(config, File):
        paths = [Path(path) for path in (config.path, config.test_path) if path]
        return memo.of(_file, config, stamp(paths))
    if isinstance(config, Mnist | MnistPair):
        images = memo.of(mnist.read, config.source, stamp(mnist.fetch(config.source)))
        return memo.of(mnist.rows, config, images)
    return memo.of(generated.rows, config)


def _file(config: File, _: Stamp) -> Rows:
    from pipeline.datasets.files import prepare  # it brings pyarrow

    return prepare.rows(config)
