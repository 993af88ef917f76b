"""Quotes users' paths and names, so that they work as typed although Hydra's lexer is strict."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")


def with_quotes(word: str, sweeping: bool = False) -> str:
    """Returns the override with quotes around a path or a name, which Hydra's lexer could misread.

    >>> print(with_quotes("dataset.path=~/é (2).csv"), with_quotes("dataset.pair=[猫, 狗]"))
    dataset.path='~/é (2).csv' dataset.pair=['猫','狗']
    """
    key, _, value = word.partition("=")
    if "." not in key or value in ("", "null"):  # every path and name lies in a section
        return word

    from pipeline.config.keys import Meaning  # `train=mlp --help` does not wait for these imports
    from pipeline.validation import keys_with

    name = re.sub(r"(?<=^tracking\.tags)\..*", "", key.lstrip("+"))  # each tag is the user's text
    own_text = Meaning.PATH | Meaning.NAME | Meaning.NAMES | Meaning.LITERAL
    if name not in (*keys_with(own_text), *FOLDERS):
        return word
    if key.endswith("tracking.tags"):  # a whole dictionary
        return word
    if re.search(r"""(^|[\[,])\s*(['"]).*\2\s*($|[\],])""", value):  # quoted by the user
        return word

    def quoted(text: str) -> str:
        if name not in (*keys_with(Meaning.NAME), *FOLDERS):  # a name may still use ${seed}
            text = escaped(text)
        return QuotedString(text=text, quote=Quote.single).with_quotes()

    def each_quoted(text: str) -> str:
        return ",".join(quoted(item.strip()) for item in text.split(",") if item.strip())

    if name in keys_with(Meaning.NAMES):
        if value.startswith("choice("):
            return word
        if lists := re.findall(r"\[(.*?)\](?=,\s*\[|$)", value):
            return f"{key}=" + ",".join(f"[{each_quoted(items)}]" for items in lists)
        if sweeping or name == "dataset.pair":
            return f"{key}={each_quoted(value)}"
        return f"{key}=[{each_quoted(value)}]"
    is_never_swept = name in (*keys_with(Meaning.LITERAL), *FOLDERS) or name.startswith("tracking")
    whole = not sweeping or is_never_swept or _exists(value)
    return f"{key}={quoted(value) if whole else each_quoted(value)}"


def escaped(text: str) -> str:
    """Returns the text with `${` escaped, so that OmegaConf does not interpolate it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (Path's can raise)
