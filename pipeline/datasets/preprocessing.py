"""A file's categories, gaps, scales and vocabularies, all fitted on the training part alone."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config import Features
from pipeline.datasets.data import Part, Rows, blocks
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.model.sparse import is_sparse, stored
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened

if TYPE_CHECKING:
    from pipeline.datasets.texts import Texts

SPARSE = 0.25  # a column is sparse if no more than this share of it is not zero
MAX_TERMS = 2**20  # in all the vocabularies together
MAX_WEIGHTS = 2**24  # terms × classes, which is what a linear model holds: 134 MB
ORDINARY_LENGTH = 0.5  # the typical length of the ordinary features, beside texts of length 1
GAPS_TO_PANDAS = ("", "None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")


@dataclass(frozen=True, eq=False)
class Encoded:
    encoding: Encoding
    parts: list[Part]
    scale: str  # the kind of scaling that was used, which is never `auto`
    notes: list[str]


def with_ngrams(rows: Rows, ngrams: int) -> Rows:
    if rows.texts:
        return replace(rows, texts=replace(rows.texts, ngrams=ngrams))
    if ngrams != Features().ngrams and rows.needs_preprocessing:
        progress.tell(f"features.ngrams has no effect: {rows.name} has no column of free text.")
    return rows


def fit(rows: Rows, parts: list[Part], scale: str) -> Encoded:
    """Encodes all the `parts` by what is fitted on the first, which is the training part."""
    if rows.texts:
        return _fit_with_texts(rows, rows.texts, parts, scale)
    encoding, notes = rows.encoding, []
    if encoding.categories:
        encoding, parts = _with_trained_categories(encoding, parts)
        sizes = (f"{shortened(name)} ({len(c):,})" for name, c in encoding.categories.items())
        notes.append(f"One-hot encoded: {listed(sizes)}.")
    x = parts[0].x
    complete = not any(np.isnan(part.x.min()) for part in parts)
    could_be_pixels = complete and x.min() >= 0 and not encoding.categories
    white = max(float(x.max()), 1.0) if could_be_pixels else 255.0

    # A file may give the shape of its images. A table of 28 × 28 columns is known by its values.
    shape = encoding.image if encoding.image and math.prod(encoding.image) == x.shape[1] else []
    side = math.isqrt(x.shape[1])
    if not shape and could_be_pixels and side**2 == x.shape[1] > 4:
        like_mnist = side == 28 and (white == 1 or _holds(np.uint8, x))
        shape = [side, side] if like_mnist or scale == "pixels" else []
    encoding = replace(encoding, image=shape if len(shape) == 2 else None, white=white)

    if scale == "pixels" and not could_be_pixels:
        raise BadInput(
            f"{rows.name} has text, gaps or negative values, so it is not pixels. Use "
            "dataset.scale=standard."
        )
    if scale == "pixels" or (scale == "auto" and shape and could_be_pixels):
        encoding, scale = replace(encoding, unit=white), "pixels"
        notes.append(f"Pixels are divided by {white:g}." if white > 1 else "Pixels are within 0–1.")
    else:
        if not complete:
            gaps = np.sum([np.isnan(part.x).sum(axis=0) for part in parts], axis=0)
            at = (f"{shortened(encoding.columns[j])} ({gaps[j]:,})" for j in np.flatnonzero(gaps))
            notes.append(f"Filled in with the mean or the commonest value: {listed(at)}.")
        encoding, scale = _scaled(_with_statistics(encoding, x), x, scale, notes)
    return Encoded(encoding, [encoded(part, encoding, rows.name) for part in parts], scale, notes)


def _fit_with_texts(rows: Rows, texts: "Texts", parts: list[Part], scale: str) -> Encoded:
    """Fits the ordinary columns as in any table, and puts the texts' features after theirs."""
    from pipeline.model.text import side_by_side

    names = rows.encoding.text_columns
    if scale == "pixels":
        raise BadInput(f"{rows.name} has free text, so it is not pixels. Leave out dataset.scale.")
    is_ordinary = np.array([name not in names for name in rows.encoding.columns])
    parts = [replace(part, x=part.x[:, is_ordinary]) for part in parts]
    ordinary, factor = Encoded(rows.encoding.without_text(), parts, "none", []), 1.0
    if is_ordinary.any():
        ordinary = fit(replace(rows, encoding=ordinary.encoding, texts=None), parts, scale)
        if scale != "none":  # each standardised or one-hot column adds 1 to a row's squared length
            factor = ORDINARY_LENGTH / math.sqrt(is_ordinary.sum())

    max_terms = min(MAX_TERMS, MAX_WEIGHTS // len(rows.classes)) // len(names)
    vocabularies, features = texts.fitted([part.rows for part in parts], max_terms)
    sizes = {name: len(found["texts_with_term"]) for name, found in vocabularies.items()}
    if not any(sizes.values()):
        raise BadInput(f"The training rows have no word in {listed(names)}. Check dataset.text.")
    encoding = replace(
        ordinary.encoding,
        columns=rows.encoding.columns,
        image=None,
        text_columns=names,
        vocabularies=vocabularies,
        beside_text=factor,
    )
    with np.errstate(over="ignore"):
        parts = [
            replace(part, x=side_by_side(part.x.astype(np.float64) * factor, terms))
            for part, terms in zip(ordinary.parts, features, strict=True)
        ]
    if not all(np.isfinite(part.x.data).all() for part in parts):
        raise BadInput(f"{rows.name} has values too large to compute with. Correct or scale them.")

    kinds = "words" if texts.ngrams == 1 else f"words and runs of up to {texts.ngrams} words"
    columns = listed(
        f"{shortened(name)} ({'the commonest ' * (size == max_terms)}{counted(size, 'term')})"
        for name, size in sizes.items()
    )
    notes = [*ordinary.notes, f"Free text, as the TF-IDF of {kinds}: {columns}."]
    if factor != 1:
        notes.append(f"The other columns are multiplied by {factor:.3g}, so as not to drown it.")
    return Encoded(encoding, parts, ordinary.scale if is_ordinary.any() else scale, notes)


def _scaled(encoding: Encoding, x: Array, scale: str, notes: list[str]) -> tuple[Encoding, str]:
    """Chooses the scaling. Standardising a sparse column would make its rare values huge."""
    if scale == "none":
        return replace(encoding, mean=None, scale=None), scale
    is_number = np.array([name not in encoding.categories for name in encoding.columns])
    sparse = is_number & (sum(np.count_nonzero(b, axis=0) for b in blocks(x)) <= SPARSE * len(x))
    if scale == "standard" or (scale == "auto" and 2 * sparse.sum() <= is_number.sum()):
        notes.append("Numbers are standardised.")
        return encoding, "standard"
    total = sum(np.nansum(np.abs(block.astype(float)), axis=0) for block in blocks(x))
    known = sum((np.abs(block) > 0).sum(axis=0) for block in blocks(x))
    typical = np.where(known, total / np.maximum(known, 1), 1.0)
    mean = np.where(sparse, 0.0, np.array(encoding.mean))
    spread = np.where(sparse, typical, np.array(encoding.scale))
    notes.append(f"Numbers are standardised, except in {counted(sparse.sum(), 'sparse column')}.")
    return replace(encoding, mean=mean.tolist(), scale=spread.tolist()), "sparse"


def _with_statistics(encoding: Encoding, x: Array) -> Encoding:
    mean, spread = moments(x)
    if not (usable := np.isfinite(spread)).all():
        name = shortened(encoding.columns[int(usable.argmin())])
        raise BadInput(f"The values of {name} are too large to compute with. Scale them down.")
    fill = mean.copy()
    for j, name in enumerate(encoding.columns):
        if (categories := encoding.categories.get(name)) is not None:
            commonest = np.bincount(x[x[:, j] >= 0, j].astype(int), minlength=1).argmax()
            # pandas reads these categories as gaps, so a served model must read gaps as them.
            hidden = [categories.index(word) for word in GAPS_TO_PANDAS if word in categories]
            fill[j], mean[j], spread[j] = hidden[0] if hidden else commonest, 0, 1
    return replace(encoding, fill=fill.tolist(), mean=mean.tolist(), scale=spread.tolist())


def moments(x: Array, width: int | None = None) -> tuple[Array, Array]:
    """Returns each column's mean and deviation, without its gaps. A constant column's is 1.

    This is Chan, Golub and LeVeque's update, block by block. Stored runs depend on its exact bits,
    which are those of scikit-learn's `StandardScaler.partial_fit`.
    """
    mean, variance, seen = np.zeros((3, x.shape[1]))
    with np.errstate(all="ignore"):
        for block in blocks(x, width):
            values = block.astype(np.float64)
            gaps = np.isnan(values)
            values[gaps] = 0
            count = len(values) - gaps.sum(axis=0) if gaps.any() else len(values)
            before, added = mean * seen, values.sum(axis=0)
            values -= added / count
            values[gaps] = 0
            correction = values.sum(axis=0)
            values **= 2
            squares = values.sum(axis=0) - correction**2 / count
            ratio, now = seen / count, seen + count
            merged = variance * seen + squares + ratio / now * (before / ratio - added) ** 2
            merged = np.where(seen == 0, squares, merged)
            mean = np.where(now == 0, 0.0, (before + added) / now)
            variance, seen = np.where(count == 0, variance, merged / now), now
        rounding = seen * np.finfo(float).eps
        constant = variance <= rounding * variance + (rounding * mean) ** 2
        return mean, np.where(constant & np.isfinite(variance), 1.0, np.sqrt(variance))


def _with_trained_categories(encoding: Encoding, parts: list[Part]) -> tuple[Encoding, list[Part]]:
    """Keeps only the categories that the training part has, and numbers them anew."""
    parts = [replace(part, x=part.x.copy()) for part in parts]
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
    return replace(encoding, categories=categories), parts


def encoded(part: Part, encoding: Encoding, file: str) -> Part:
    """Returns the encoded part, in the smallest type that holds it exactly."""
    with np.errstate(all="ignore"):
        x = encoding.encode(part.x)
        values = stored(x)
        if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            raise BadInput(f"{file} has values too large to compute with. Correct or scale them.")
        for kind in (np.uint8, np.float32):
            if _holds(kind, values.reshape(-1, 1) if is_sparse(x) else x):
                return replace(part, x=x.astype(kind, copy=False))
    return replace(part, x=x)


def _holds(kind: type, x: Array) -> bool:
    with np.errstate(all="ignore"):
        return x.dtype == kind or all((block.astype(kind) == block).all() for block in blocks(x))
