"""Finds the columns of free text: sentences, as opposed to names, codes and categories."""

import re
from collections.abc import Collection, Mapping

from pipeline.config.file import TableConfig
from pipeline.datasets.readers.table import Table, is_id_name
from pipeline.datasets.roles.measurements import sample
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed

SAMPLE = 200  # cells that tell what kind of text a column holds
SHORT, LONG = 3, 7  # the mean number of words in sentences, and in those with capitals throughout
NAME = re.compile(r"(?i)(.*[\s_.-])?(full|first|last|sur|user|file)?(name|address)|姓名|名称|地址")
TEXT = re.compile(r"(?i)(.*[\s_.-])?(text|message|review|comment|tweet|sentence|headline)s?")
# A word is letters between spaces, with any punctuation at its ends. No code or path is one.
WORD = re.compile(r"(?<!\S)[^\w\s]*([^\W\d_])[^\s\d_/\\@=]*(?!\S)")
# The scripts without spaces, each with the number of its characters in a typical word.
UNSPACED = {
    re.compile("[\u3400-\u9fff]"): 2,  # Chinese characters
    re.compile("[\u3040-\u30ff\uff66-\uff9f]"): 3,  # kana
    re.compile("[\u0e00-\u109f\u1780-\u17ff]"): 6,  # Thai and its neighbours
}


def choose(
    table: Table,
    config: TableConfig,
    taken: Mapping[str, Collection[object]],
    left_out: Collection[int],
) -> list[int]:
    """Returns the text columns. `taken` has the columns to which each other key gives a role."""
    if config.text is None:
        others = set[object](left_out).union(*taken.values())
        every = range(0 if table.image or table.sparse else len(table.names))
        return [j for j in every if j not in others and is_free_text(table, j)]
    texts = sorted({table.position("text", name) for name in config.text})
    for key, columns in taken.items():
        if both := listed(table.title(j) for j in texts if j in columns):
            raise BadInput(f"dataset.text and dataset.{key} both name {both}. Take it out of one.")
    return texts


def is_free_text(table: Table, position: int) -> bool:
    """Tells whether a column holds sentences, and too many different ones for categories."""
    column, name = table.columns[position], table.names[position]
    if column.plain is not None or column.is_declared_category or position == table.label:
        return False
    if table.named and (is_id_name(name) or NAME.fullmatch(name)):
        return False
    values, index = column.distinct
    cells = values.take(sample(len(values), SAMPLE)).to_pylist()
    if not _are_sentences(cells, may_be_names=not TEXT.fullmatch(name)):
        return False
    empty = values.index("").as_py()
    different, filled = len(values) - (empty >= 0), (index != empty).sum()
    # The more different sentences there are, the more often each may be repeated.
    return bool(different >= 4 and filled < different * max(2, min(different, 1000) / 4))


def _are_sentences(cells: list[str], may_be_names: bool) -> bool:
    """Names have few words, most of which start with a capital. Codes have no words at all."""
    cells = [cell[:300] for cell in cells if cell]
    text = " ".join(cells)
    unspaced = 0.0
    for script, length in UNSPACED.items() if not text.isascii() else ():
        text, count = script.subn(" ", text)
        unspaced += count / length
    initials = WORD.findall(text)
    words, capitals = len(initials) + unspaced, sum(map(str.isupper, initials))
    return words >= (LONG if may_be_names and 2 * capitals >= words else SHORT) * len(cells) > 0
