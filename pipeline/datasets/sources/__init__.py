"""The source seam: a source turns the keys of `dataset` into rows that are not yet split.

To add one, write a subclass of `DataConfig` for its keys and a function `(config, memo) -> Rows`,
add a line to `SOURCES`, and put its defaults in `conf/dataset/NAME.yaml`. Unless its `Rows` have
a test part, give it the key `test_fraction`, which is the share that the split holds out.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.config.data import DataConfig, Gate, Mnist, MnistPair, Shapes, Synthetic
from pipeline.config.file import File
from pipeline.config.python import Loader, PassedData
from pipeline.runtime.memo import Memo

if TYPE_CHECKING:
    from pipeline.datasets.data import Rows

Load = Callable[[Any, Memo], "Rows"]


class Source(NamedTuple):
    keys: type[DataConfig]
    load: Load  # it should do its work through `memo.of`, so that the jobs of a sweep share it


def _load_in(module: str) -> Load:
    """The `load` of a module here, imported on first use so that checking a config stays quick."""
    return lambda config, memo: import_module(f"{__name__}.{module}").load(config, memo)


SOURCES = {
    "synthetic": Source(Synthetic, _load_in("generated")),
    "and": Source(Gate, _load_in("generated")),
    "or": Source(Gate, _load_in("generated")),
    "xor": Source(Gate, _load_in("generated")),
    "moons": Source(Shapes, _load_in("generated")),
    "circles": Source(Shapes, _load_in("generated")),
    "mnist": Source(Mnist, _load_in("mnist")),
    "mnist_pair": Source(MnistPair, _load_in("mnist")),
    "file": Source(File, _load_in("file")),
    "plugin": Source(Loader, _load_in("python")),
    "python": Source(PassedData, _load_in("python")),
}


def read(config: DataConfig, memo: Memo) -> "Rows":
    """Configs that differ only in how they split get the same object, until a file changes."""
    return SOURCES[config.name].load(config.unsplit(), memo)
