"""Finds the near copies of a text, such as a message and its forward, by their pairs of words.

Stored runs replay these functions, so their results may never change. They use only whole numbers,
which are the same on every machine.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pipeline.datasets.roles import grouping
from pipeline.model import Array, text
from pipeline.model.text import Words

FEWEST_PAIRS = 5  # a shorter text may be a part of another by chance
FEWEST_IF_EDITED = 7  # in a shorter text, one word often changes the meaning
ROUNDS = 12  # more rounds would miss fewer near copies, and take longer


def merged(words: Words, rows: Array, copies: Array) -> Array:
    """Returns the `copies` of the `rows`, as `Texts.copies` numbers them, with near copies joined.

    Near copies share half of the longer text's pairs, and all of the shorter one's. Three quarters
    of those are enough if they are many.
    """
    _, firsts, text_of_row = np.unique(copies, return_index=True, return_inverse=True)
    pairs = _uncommon_pairs(text.without_punctuation(words), rows[firsts])
    sizes = np.diff(pairs.indptr)
    long_enough = np.flatnonzero(sizes >= FEWEST_PAIRS)
    if len(long_enough) < 2:
        return copies
    one, other = long_enough[_candidates(pairs[long_enough])]
    shared = np.diff(pairs[one].multiply(pairs[other]).indptr)
    shorter, longer = np.sort([sizes[one], sizes[other]], axis=0)
    is_edited = (shared >= FEWEST_IF_EDITED) & (4 * shared >= 3 * shorter)
    is_near = ((shared == shorter) | is_edited) & (2 * shared >= longer)
    if not is_near.any():
        return copies
    groups = grouping.components(one[is_near], other[is_near], len(firsts))[text_of_row]
    # A long chain of similar texts comes from a template, and would unbalance the split.
    is_chain = np.bincount(groups)[groups] > max(grouping.MAX_NEAR_COPIES, len(rows) // 100)
    return np.where(is_chain | (copies < 0), copies, copies.max() + 1 + groups)


def _uncommon_pairs(words: Words, rows: Array) -> Any:
    """Returns a sparse matrix that tells which pairs of neighbouring words each of the rows has.

    A pair that over a twentieth of them have, as in a signature or a template, is left out.
    """
    lengths = np.diff(words.starts)
    has_next = np.ones(len(words.ids), bool)
    has_next[words.starts[1:][lengths > 0] - 1] = False
    first, second = words.ids[has_next].astype(np.int64), words.ids[1:][has_next[:-1]]
    different, numbers = text.numbered(first * len(words.spellings) + second)
    starts = np.append(0, np.maximum(lengths - 1, 0).cumsum())
    shape = (len(lengths), len(different))
    pairs = csr_array((np.ones(len(numbers), bool), numbers, starts), shape)[rows]
    pairs.sum_duplicates()
    pairs.data = (np.bincount(pairs.indices) <= max(5, len(rows) // 20))[pairs.indices]
    pairs.eliminate_zeros()
    return pairs


def _candidates(pairs: Any) -> Array:
    """Returns two arrays of rows, which are worth comparing place by place. This is MinHash.

    Each round scrambles the numbers of the pairs, and draws each text's lowest. The more pairs two
    texts share, the likelier they draw the same. A text is compared with the first text that drew
    the same in two rounds running, so the work grows only in step with the number of texts.
    """
    count, scrambled = pairs.shape[0], pairs.indices.astype(np.uint32)
    drawn, found = [], []
    for _ in range(ROUNDS):
        scrambled += 1
        scrambled *= 0x9E3779B1
        scrambled ^= scrambled >> 15
        drawn.append(np.minimum.reduceat(scrambled, pairs.indptr[:-1]))
    for k in range(ROUNDS):
        _, draws = text.numbered((drawn[k - 1] ^ drawn[k]).astype(np.int64))
        firsts = np.full(count, count)
        np.minimum.at(firsts, draws, np.arange(count))
        later = np.flatnonzero(firsts[draws] < np.arange(count))
        found.append(firsts[draws[later]] * count + later)
    return np.array(np.divmod(np.unique(np.concatenate(found)), count))
