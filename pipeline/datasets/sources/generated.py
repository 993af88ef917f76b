"""The toy problems. Their rows come in random order, so the last ones are the test part."""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.config.data import Gate, Generated, Shapes, Synthetic
from pipeline.datasets.data import Part, Rows, digest, normal, random_stream
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.memo import Memo


def load(config: Generated, memo: Memo) -> Rows:
    generators: dict[type, Any] = {Synthetic: _tumours, Gate: _gate, Shapes: _shapes}
    rows: Rows = memo.of(generators[type(config)], config)
    return rows


def _tumours(config: Synthetic) -> Rows:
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
    encoding = Encoding(["age", "size"], label="tumour")
    return _rows("Tumours", ("malignant", "benign"), encoding, x, malignant)


def _shapes(config: Shapes) -> Rows:
    from sklearn.datasets import make_circles, make_moons

    make = {"moons": make_moons, "circles": make_circles}[config.name]
    x, y = make(config.n_samples, noise=config.noise, random_state=config.seed)
    classes = ("lower", "upper") if config.name == "moons" else ("inner", "outer")
    encoding = Encoding(["x", "y"], label=config.name.removesuffix("s"))
    return _rows(config.name.capitalize(), classes, encoding, x, y)


def _gate(config: Gate) -> Rows:
    name = config.name.upper()
    classes, encoding = ("1", "0"), Encoding(["a", "b"], label=f"a {name} b")
    corner = np.arange(config.n_samples) % 4
    a, b = corner // 2, corner % 2
    x, output = np.column_stack([a, b]), {"AND": a & b, "OR": a | b, "XOR": a ^ b}[name]
    if config.n_samples == 4:
        return replace(_rows(name, classes, encoding, x, output), exhaustive=True)
    noise = normal(random_stream(config.seed, "clouds"), x.shape) * config.noise
    return replace(_rows(f"{name} clouds", classes, encoding, x + noise, output), tail_multiple=4)


def _rows(name: str, classes: tuple[str, ...], encoding: Encoding, x: Array, ones: Array) -> Rows:
    """Returns generated points as `Rows`. Those with a 1 in `ones` are of the first class."""
    part = Part(x.astype(np.float32), (1 - ones).astype(np.int32), np.arange(len(x)))
    sha256 = digest(classes, part.x, part.y)
    return Rows(name, "generated", sha256, classes, encoding, part, tail_multiple=1)
