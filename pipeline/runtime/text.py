"""Shortens users' text, and escapes it so that no terminal, spreadsheet or document runs it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsInt


def printable(text: str) -> str:
    """Returns the text with its control characters escaped, since a terminal would obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, limit: int = 40) -> str:
    text = printable(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(items: Iterable[object], limit: int = 10, width: int = 80) -> str:
    """Returns the first few items, and says how many more there are."""
    words = [shortened(str(item), width) for item in items]
    more = f" and {len(words) - limit:,} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more


def counted(count: SupportsInt, noun: str) -> str:
    """Returns words such as `1 row`, `1,000 rows` or `3 classes`."""
    return f"{int(count):,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def for_spreadsheet(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula."""
    harmless = re.fullmatch(r"[-+]([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)?", text)
    return "'" + text if text.startswith(tuple("=+-@\t\r")) and not harmless else text


def for_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def as_csv(lines: Sequence[Mapping[str, Any]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for cells in (*lines[:1], *(line.values() for line in lines)):
        writer.writerow(for_spreadsheet(c) if isinstance(c, str) else c for c in cells)
    return file.getvalue()


def as_csv_cell(text: str) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="").writerow([for_spreadsheet(printable(text))])
    return file.getvalue()
