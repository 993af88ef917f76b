"""Categories, missing values and scales, all fitted on the training part alone."""

import math
from dataclasses import replace

import numpy as np

from pipeline.datasets.data import Part, blocks
from pipeline.datasets.files.table import Table
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened


def fit(
    encoding: Encoding, parts: list[Part], table: Table, scale: str, notes: list[str]
) -> Encoding:
    """The first of the `parts` is the training part."""
    if encoding.categories:
        encoding = _keep_trained_categories(encoding, parts, notes)
    x = parts[0].x
    complete = not any(np.isnan(part.x.min()) for part in parts)
    could_be_pixels = complete and x.min() >= 0 and not encoding.categories
    white = max(float(x.max()), 1.0) if could_be_pixels else 255.0

    # A file may give the shape of its images. A table of 28 × 28 columns is known by its values.
    shape = table.image if table.image and math.prod(table.image) == x.shape[1] else []
    side = math.isqrt(x.shape[1])
    if not shape and could_be_pixels and side**2 == x.shape[1] > 4:
        like_mnist = side == 28 and (white == 1 or _holds(np.uint8, x))
        shape = [side, side] if like_mnist or scale == "pixels" else []
    image = shape if len(shape) == 2 else None
    encoding = replace(encoding, image=image, white=white)

    if scale == "pixels" and not could_be_pixels:
        raise BadInput(
            f"{table.file} has text, gaps or negative values, so it is not pixels. Use "
            "dataset.scale=standard."
        )
    if scale == "pixels" or (scale == "auto" and shape and could_be_pixels):
        notes.append(f"Pixels are divided by {white:g}." if white > 1 else "Pixels are within 0–1.")
        return replace(encoding, unit=white)
    if not complete:
        gaps = np.sum([np.isnan(part.x).sum(axis=0) for part in parts], axis=0)
        where = (f"{shortened(encoding.columns[j])} ({gaps[j]:,})" for j in np.flatnonzero(gaps))
        notes.append(f"Filled in with the mean or the commonest value: {listed(where)}.")
    encoding = _with_statistics(encoding, x)
    if scale == "none":
        return replace(encoding, mean=None, scale=None)
    notes.append("Numbers are standardised.")
    return encoding


def _with_statistics(encoding: Encoding, x: Array) -> Encoding:
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    with np.errstate(all="ignore"):
        for block in blocks(x):
            scaler.partial_fit(block.astype(np.float64))
    blank = np.isnan(x).all(axis=0)
    mean, spread = np.where(blank, 0.0, scaler.mean_), np.where(blank, 1.0, scaler.scale_)
    if not (usable := np.isfinite(scaler.var_) | blank).all():
        name = shortened(encoding.columns[int(usable.argmin())])
        raise BadInput(
            f"The values of {name} are too large to compute with. Correct or scale them."
        )
    fill = mean.copy()
    if (is_text := np.array([name in encoding.categories for name in encoding.columns])).any():
        commonest = SimpleImputer(strategy="most_frequent", keep_empty_features=True)
        fill[is_text] = commonest.fit(x[:, is_text]).statistics_
        mean[is_text], spread[is_text] = 0, 1
    for j, name in enumerate(encoding.columns):  # pandas reads this category as a missing value
        if "None" in encoding.categories.get(name, ()):
            fill[j] = encoding.categories[name].index("None")
    return replace(encoding, fill=fill.tolist(), mean=mean.tolist(), scale=spread.tolist())


def _keep_trained_categories(encoding: Encoding, parts: list[Part], notes: list[str]) -> Encoding:
    """Renumber the parts in place. A category that training never saw gets no feature."""
    categories = {}
    for j, name in enumerate(encoding.columns):
        if name in encoding.categories:
            seen = np.unique(parts[0].x[:, j][parts[0].x[:, j] >= 0]).astype(int)
            categories[name] = [encoding.categories[name][k] for k in seen]
            renumbered = np.full(len(encoding.categories[name]) + 1, -1.0)
            renumbered[seen] = range(len(seen))
            for part in parts:
                known = ~np.isnan(part.x[:, j])
                part.x[known, j] = renumbered[part.x[known, j].astype(int)]
    sizes = (f"{shortened(name)} ({len(found):,})" for name, found in categories.items())
    notes.append(f"One-hot encoded: {listed(sizes)}.")
    if names := [
        name for name, found in categories.items() if len(found) > max(20, len(parts[0]) / 2)
    ]:
        notes.append(f"Most rows have their own value in {listed(names)}: consider dataset.drop.")
    return replace(encoding, categories=categories)


def encoded(part: Part, encoding: Encoding, file: str) -> Part:
    """In the smallest type that holds it exactly, whatever type the file had."""
    with np.errstate(all="ignore"):
        x = encoding.encode(part.x)
        if not np.isfinite([x.min(), x.max()]).all():
            raise BadInput(f"{file} has values too large to compute with. Correct or scale them.")
        for kind in (np.uint8, np.float32):
            if _holds(kind, x):
                return Part(x.astype(kind, copy=False), part.y)
    return Part(x, part.y)


def _holds(kind: type, x: Array) -> bool:
    with np.errstate(all="ignore"):
        return x.dtype == kind or all((block.astype(kind) == block).all() for block in blocks(x))
