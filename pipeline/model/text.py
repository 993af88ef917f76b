"""How texts become numbers: split into words, count the terms, and weigh the counts by TF-IDF.

A term is a word, or a run of neighbouring words (an n-gram). Every machine must get the same bits,
so `log` is our own, and the kinds of characters come from Unicode 3.2, of which every Python has a
frozen copy. Stored runs replay these functions, so their results may never change.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

# The kinds of characters. A run of letters is a word, and each single character is a word by
# itself: punctuation, an emoji, or a character of a script without spaces. A mark, such as an
# accent, belongs to the character before it.
SPACE, LETTER, SINGLE, MARK = range(4)
KINDS_BY_CATEGORY = {"Z": SPACE, "C": SPACE, "L": LETTER, "N": LETTER, "M": MARK}
INVISIBLE = "\u00ad\u200c\u200d\u2060\ufe0e\ufe0f"  # soft hyphen, joiners, and styles of emoji
SINGLES = (
    (0x0E00, 0x0FFF),  # Thai, Lao and Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x20A0, 0x20CF),  # currencies
    (0x2190, 0x2BFF),  # arrows and other symbols
    (0x2E80, 0x9FFF),  # Chinese and Japanese, as are the next two and the last
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9D),
    (0x1F000, 0x1FAFF),  # emoji
    (0x20000, 0x3FFFF),
)
SPELLING = str.maketrans("‘’“”", "''\"\"", INVISIBLE + " ")
TEXTS_PER_BLOCK = 2**12


class Words(NamedTuple):
    """Some texts as words. Text `i` is `spellings[ids[starts[i] : starts[i + 1]]]`."""

    spellings: Any  # the different words as Arrow text, sorted
    ids: NDArray[Any]
    starts: NDArray[Any]


class Counts(NamedTuple):
    """How often each text has each term. Shorter runs come first, and each length is sorted."""

    terms: Any  # Arrow text, with a space between the words of a term
    matrix: Any  # a sparse matrix with a row for each text, and a column for each term


class Vocabulary(TypedDict):
    """What was fitted on the training texts of one column, as JSON can hold it."""

    ngrams: int  # the most words in a term
    terms: str  # one on each line, in the order of `Counts`
    texts: int  # the number of training texts
    texts_with_term: list[int]  # the document frequencies


def split_words(texts: Any) -> Words:
    """Splits a list or an Arrow array of texts into words, in lower case.

    >>> words = split_words(["Don't PANIC!", "", "你好"])
    >>> words.spellings.take(words.ids).to_pylist(), words.starts.tolist()
    (['don', "'", 't', 'panic', '!', '你', '好'], [0, 5, 5, 7])
    """
    texts = texts if isinstance(texts, pa.Array) else _as_arrow(texts)
    firsts = range(0, max(len(texts), 1), TEXTS_PER_BLOCK)
    blocks, sizes = zip(*(_split(texts[i : i + TEXTS_PER_BLOCK]) for i in firsts), strict=True)
    found = pa.chunked_array(blocks).dictionary_encode().combine_chunks()
    del blocks
    spellings, is_ascii = found.dictionary, pc.string_is_ascii(found.dictionary)
    if others := spellings.filter(pc.invert(is_ascii)).to_pylist():
        others = _as_arrow(map(_normalised, others))
        spellings = pc.replace_with_mask(spellings, pc.invert(is_ascii), others)
    merged = spellings.dictionary_encode()
    order = pc.sort_indices(merged.dictionary).to_numpy()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    ids = rank[merged.indices.to_numpy()].take(found.indices.to_numpy())
    return Words(merged.dictionary.take(order), ids, np.append(0, np.concatenate(sizes).cumsum()))


def without_punctuation(words: Words) -> Words:
    """Returns the texts without their punctuation marks, unless a text has nothing else."""
    is_mark = np.zeros(len(words.spellings), bool)
    short = np.flatnonzero(pc.utf8_length(words.spellings).to_numpy() == 1)
    kinds = map(unicodedata.ucd_3_2_0.category, words.spellings.take(short).to_pylist())
    is_mark[short] = [kind[0] == "P" for kind in kinds]
    is_kept, lengths = ~is_mark[words.ids], np.diff(words.starts)

    def starts() -> NDArray[Any]:
        return np.asarray(words.starts - np.searchsorted(np.flatnonzero(~is_kept), words.starts))

    is_kept |= np.repeat(np.diff(starts()) == 0, lengths)
    return Words(words.spellings, words.ids[is_kept], starts())


def _as_arrow(texts: Iterable[str]) -> Any:
    return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def _split(texts: Any) -> tuple[Any, NDArray[Any]]:
    """Returns all the words of the texts in a row, and how many each text has.

    It works on the UTF-8 bytes of all the texts at once, each with a space in front.
    """
    space, nothing = (pa.scalar(text, pa.large_string()) for text in (" ", ""))
    texts = pc.binary_join_element_wise(nothing, texts.cast(pa.large_string()), space)
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    content = texts.buffers()[2].to_pybytes()[: offsets[-1]].lower()  # this changes only A to Z
    data, kinds = np.frombuffer(content, np.uint8), np.frombuffer(content.translate(_KINDS), "u1")
    marks = np.empty(0, int)
    if not content.isascii():
        kinds, wide = kinds.copy(), np.flatnonzero(data >= 0x80)
        codes = np.frombuffer(data[wide].tobytes().decode().encode("utf-32-le"), "<u4")
        table = np.bincount(codes)
        for code in np.flatnonzero(table).tolist():
            table[code] = _kind(code)
        kinds[wide[data[wide] >= 0xC0]] = table[codes]  # a character's later bytes remain marks
        marks = wide[kinds[wide] == MARK]
        is_first = np.diff(marks, prepend=-1) > 1
        kinds[marks] = kinds[np.maximum.accumulate(marks * is_first) - 1]
    is_kept = kinds != SPACE
    is_start = is_kept.copy()
    is_start[1:] &= (kinds[1:] != LETTER) | (kinds[:-1] != LETTER)
    is_start[marks] = False
    is_last = is_kept & np.append(is_start[1:] | ~is_kept[1:], True)
    starts = np.flatnonzero(is_start)
    bounds = np.append(0, (np.flatnonzero(is_last) + 1 - starts).cumsum()).astype(np.int64)
    buffers = map(pa.py_buffer, (bounds, data[is_kept]))
    return pa.LargeStringArray.from_buffers(len(starts), *buffers), np.diff(
        np.searchsorted(starts, offsets)
    )


@cache
def _kind(code: int) -> int:
    category = unicodedata.ucd_3_2_0.category(chr(code))
    if chr(code) in INVISIBLE + "\uff9e\uff9f":  # the last two are the accents of narrow kana
        return MARK
    kind = LETTER if category == "Cn" else KINDS_BY_CATEGORY.get(category[0], SINGLE)
    is_single = kind == LETTER and any(first <= code <= last for first, last in SINGLES)
    return SINGLE if is_single else kind


_KINDS = bytes(_kind(byte) if byte < 0x80 else MARK for byte in range(256))


def _normalised(word: str) -> str:
    """Returns one spelling for all forms and cases of a word. Newer characters stay as they are.

    Unicode promises never to change the normal form or the case folding of an existing character.
    """
    runs = groupby(word, lambda character: unicodedata.ucd_3_2_0.category(character) == "Cn")
    parts = (
        "".join(run) if is_new else unicodedata.normalize("NFKC", "".join(run)).casefold()
        for is_new, run in runs
    )
    return "".join(parts).translate(SPELLING)


def count_terms(words: Words, ngrams: int) -> Counts:
    """Counts the words of each text, and its runs of up to `ngrams` words.

    >>> counts = count_terms(split_words(["so so good", "good"]), ngrams=2)
    >>> counts.terms.to_pylist(), counts.matrix.toarray().tolist()
    (['good', 'so', 'so good', 'so so'], [[1, 2, 1, 1], [1, 0, 0, 0]])
    """
    texts, size = len(words.starts) - 1, len(words.spellings)
    text_of = np.repeat(np.arange(texts, dtype=np.int32), np.diff(words.starts))
    has_next = np.append(text_of[1:] == text_of[:-1], False)
    # For each run of the current length: the place of its last word, and its term's number.
    ends, numbers = np.arange(len(text_of)), words.ids
    terms, rows, columns = [words.spellings], [text_of], [numbers]
    for _ in range(1, ngrams):
        goes_on = has_next[ends]
        ends = ends[goes_on] + 1
        pairs = numbers[goes_on].astype(np.int64) * size + words.ids[ends]
        pairs, numbers = numbered(pairs)
        rows.append(text_of[ends])
        columns.append(numbers + sum(map(len, terms)))
        before, last = terms[-1].take(pairs // size), words.spellings.take(pairs % size)
        terms.append(pc.binary_join_element_wise(before, last, pa.scalar(" ", last.type)))
    del ends, numbers
    row, column = np.concatenate(rows), np.concatenate(columns)
    del rows, columns
    shape = (texts, sum(map(len, terms)))
    # Building the transpose and turning it over is quicker than sorting each row.
    matrix = csr_array((np.ones(len(row), np.int32), (column, row)), shape[::-1]).T.tocsr()
    return Counts(pa.concat_arrays(terms), matrix)


def numbered(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the different keys in order, and each key's place among them, as `np.unique` does.

    Sorting numbers is several times as quick as finding their order. So if there is room, each
    key carries its position in its lowest bits.
    """
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits < 64:
        packed = np.sort(keys << bits | np.arange(len(keys)))
        order, in_order = packed & (2**bits - 1), packed >> bits
    else:
        order = np.argsort(keys)
        in_order = keys[order]
    is_new = np.diff(in_order, prepend=-1) > 0
    numbers = np.empty(len(keys), np.int32)
    numbers[order] = is_new.cumsum(dtype=np.int32) - 1
    return in_order[is_new], numbers


def fit(counts: Counts, ngrams: int, max_terms: int) -> tuple[Vocabulary, NDArray[Any]]:
    """Returns the vocabulary of the counted texts, and each term's place in it, or else -1.

    If there are more than `max_terms` terms, those in the fewest texts are left out.
    """
    frequencies = np.bincount(counts.matrix.indices, minlength=len(counts.terms))
    kept = np.flatnonzero(frequencies)
    if len(kept) > max_terms:
        kept = np.sort(np.argsort(-frequencies, kind="stable")[:max_terms])
    places = np.full(len(frequencies), -1, np.int32)
    places[kept] = np.arange(len(kept))
    terms = pa.LargeListArray.from_arrays([0, len(kept)], counts.terms.take(kept))
    lines = pc.binary_join(terms, pa.scalar("\n", pa.large_string()))[0].as_py()
    vocabulary = Vocabulary(
        ngrams=ngrams,
        terms=lines,
        texts=counts.matrix.shape[0],
        texts_with_term=frequencies[kept].tolist(),
    )
    return vocabulary, places


def inverse_frequencies(vocabulary: Vocabulary) -> NDArray[Any]:
    """Returns each term's IDF, which is 1 + log((1 + texts) / (1 + texts with the term))."""
    frequencies = np.array(vocabulary["texts_with_term"], int)
    by_frequency = 1 + log((1 + vocabulary["texts"]) / np.arange(1, frequencies.max(initial=0) + 2))
    return np.asarray(by_frequency[frequencies])


def tf_idf(matrix: Any, places: NDArray[Any], idf: NDArray[Any]) -> Any:
    """Returns (1 + log(count)) × IDF for each known term, with each row scaled to length 1."""
    counts, columns, starts = matrix.data, places.take(matrix.indices), matrix.indptr
    if len(unknown := np.flatnonzero(columns < 0)):
        starts = (starts - np.searchsorted(unknown, starts)).astype(starts.dtype)
        counts, columns = counts[columns >= 0], columns[columns >= 0]
    values = idf.take(columns)
    repeated = np.flatnonzero(counts > 1)
    values[repeated] *= 1 + log(counts[repeated])
    shape = (matrix.shape[0], len(idf))
    # SciPy adds up each row from first to last, and a product with 1 is exact.
    lengths = np.sqrt(csr_array((values * values, columns, starts), shape) @ np.ones(len(idf)))
    values /= np.repeat(lengths, np.diff(starts))
    return csr_array((values.astype(np.float32), columns, starts), shape)


def vectorised(texts: Iterable[str], vocabulary: Vocabulary) -> Any:
    """Returns the features of new texts. Terms that training never saw count for nothing."""
    counts = count_terms(split_words(texts), vocabulary["ngrams"])
    known = pc.split_pattern(_as_arrow([vocabulary["terms"]]), "\n").flatten()
    # The vocabulary is looked up among the new terms, which is quicker for a few texts.
    found = pc.index_in(known, counts.terms).fill_null(-1).to_numpy()
    places = np.full(len(counts.terms), -1, np.int32)
    places[found[found >= 0]] = np.flatnonzero(found >= 0)
    return tf_idf(counts.matrix, places, inverse_frequencies(vocabulary))


def side_by_side(ordinary: NDArray[Any], columns: Sequence[Any]) -> Any:
    """Joins the features of the ordinary columns and those of the text columns.

    However many text columns there are, their features together have the length 1.
    """
    if len(columns) == 1 and not ordinary.shape[1]:
        return columns[0]
    share = np.float32(1 / np.sqrt(len(columns)))
    blocks = [csr_array(ordinary.astype(np.float32)), *(column * share for column in columns)]
    return hstack(blocks, "csr")


def log(x: NDArray[Any]) -> NDArray[Any]:
    """Returns the natural logarithm from +, × and ÷ alone, as a series for 2 · atanh.

    >>> log(np.array([1, 10])).round(12).tolist()
    [0.0, 2.302585092994]
    """
    fraction, exponent = np.frexp(x.astype(np.float64))  # the fraction is from 1/2 to 1
    r, series = (2 * fraction - 1) / (2 * fraction + 1), 0.0
    for odd in range(31, 0, -2):
        series = series * r * r + 1 / odd
    return np.asarray((exponent - 1) * 0.6931471805599453 + 2 * r * series)
