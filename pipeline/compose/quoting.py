"""Paths and names work as typed, although Hydra's lexer would refuse many."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

# The values of these keys are users' own words, and are taken as typed.
MARKS = {"dataset.delimiter", "dataset.decimal", "tracking.uri"}
PATHS = {"dataset.path", "dataset.test_path"}
FOLDERS = {"hydra.run.dir", "hydra.sweep.dir"}
NAMES = {"dataset.label", "dataset.sheet", "tracking.name", "tracking.experiment"} | FOLDERS
LISTS = {"dataset.pair", "dataset.drop", "dataset.categorical"}
LISTS |= {"dataset.group", "dataset.missing", "dataset.left_out", "dataset.keep_na"}


def as_typed(word: str, sweeping: bool = False) -> str:
    """Quote what Hydra's lexer would refuse or misread in a path or a name.

    >>> print(as_typed("dataset.path=~/é (2).csv"), as_typed("dataset.pair=[猫, 狗]"))
    dataset.path='~/é (2).csv' dataset.pair=['猫','狗']
    """
    key, equals, value = word.partition("=")
    name = key.lstrip("+")
    if name not in MARKS | PATHS | NAMES | LISTS or value in ("", "null") or not equals:
        return word
    if re.search(r"""(^|[\[,])\s*(['"]).*\2\s*($|[\],])""", value):  # quoted by the user
        return word

    def quoted(text: str) -> str:
        if name not in NAMES:  # a name may still use ${seed}
            text = escaped(text)
        return QuotedString(text=text, quote=Quote.single).with_quotes()

    def each(text: str) -> str:
        return ",".join(quoted(item.strip()) for item in text.split(",") if item.strip())

    if name in LISTS:
        if value.startswith("choice("):
            return word
        if lists := re.findall(r"\[(.*?)\](?=,\s*\[|$)", value):
            return f"{key}=" + ",".join(f"[{each(items)}]" for items in lists)
        return (
            f"{key}=[{each(value)}]"
            if name != "dataset.pair" and not sweeping
            else f"{key}={each(value)}"
        )
    whole = not sweeping or name in MARKS | FOLDERS or name.startswith("tracking") or _exists(value)
    return f"{key}={quoted(value) if whole else each(value)}"


def escaped(text: str) -> str:
    """So that OmegaConf reads `${` as two characters."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (Path's can raise)
