"""The two toy problems."""

import numpy as np

from pipeline.config.data import Synthetic, Xor
from pipeline.datasets.data import Dataset, Part, normal, random_stream, split_validation
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput

CORNERS = Part(np.array([[0, 0], [0, 1], [1, 0], [1, 1]], "f4"), np.array([1, 0, 0, 1], "i4"))


def synthetic(config: Synthetic) -> Dataset:
    from sklearn.datasets import make_classification

    x, malignant = make_classification(
        n_samples=config.n_samples,
        n_features=2,
        n_informative=2,
        n_redundant=0,
        flip_y=config.flip_y,
        class_sep=config.class_sep,
        random_state=config.seed,
    )
    rows = Part(x.astype(np.float32), (1 - malignant).astype(np.int32))
    encoding = Encoding(["age", "size"], label="tumour")
    n_test = round(config.test_fraction * len(rows))
    return _split(config, "Tumours", ("malignant", "benign"), encoding, rows, n_test)


def xor(config: Xor) -> Dataset:
    classes, encoding = ("1", "0"), Encoding(["a", "b"], label="a XOR b")
    if config.n_samples == 4:
        val = CORNERS if config.val_fraction else None
        note = f"The four corners are their own {'validation and ' if val else ''}test set."
        note += " For noisy clouds, raise dataset.n_samples."
        return Dataset("XOR", "generated", classes, encoding, CORNERS, CORNERS, val, (note,))
    rows = CORNERS.take(np.arange(config.n_samples) % 4)
    noise = normal(random_stream(config.seed, "clouds"), rows.x.shape) * config.noise
    rows = Part((rows.x + noise).astype(np.float32), rows.y)
    n_test = 4 * round(config.test_fraction * len(rows) / 4)  # as many from every cloud
    return _split(config, "XOR clouds", classes, encoding, rows, n_test)


def _split(
    config: Synthetic | Xor,
    name: str,
    classes: tuple[str, ...],
    encoding: Encoding,
    rows: Part,
    n_test: int,
) -> Dataset:
    """The last rows are the test part."""
    train = rows.take(slice(len(rows) - n_test))
    if len(np.unique(train.y)) < 2:
        raise BadInput(
            "The training part lacks a class. Raise dataset.n_samples, or lower "
            "dataset.test_fraction."
        )
    train, val = split_validation(train, classes, config.val_fraction, config.seed)
    test = rows.take(slice(-n_test, None)) if n_test else train
    notes = () if n_test else ("The training rows are their own test set.",)
    return Dataset(name, "generated", classes, encoding, train, test, val, notes)
