"""Finds fonts for the characters in users' texts, such as Chinese, which our own font lacks."""

import hashlib
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

FONT = "DejaVu Sans"


def other_fonts(texts: Iterable[str]) -> list[str]:
    """Returns installed fonts for the characters that our own font lacks."""
    return sorted({font_with(character) or FONT for character in set("".join(texts))} - {FONT})


def add_missing_fonts(figure: Figure) -> None:
    """Lets each text of a user's own figure fall back on fonts that have its characters."""
    for text in figure.findobj(Text):
        text.set_fontfamily([*text.get_fontfamily(), *other_fonts([text.get_text()])])


@lru_cache(maxsize=4096)
def font_with(character: str) -> str | None:
    """Returns the name of an installed font that has the character."""
    if character.isascii() or ord(character) in _characters(FONT):
        return FONT
    return next((name for name in _installed() if ord(character) in _characters(name)), None)


@cache
def _installed() -> list[str]:
    """Matplotlib lists the fonts only once, so those that were installed later are added here."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # such as a font that has only bitmaps
            manager.addfont(path)
    upright = {font.name for font in manager.ttflist if font.style == "normal"}
    return sorted(name for name in upright if "Last Resort" not in name)


@lru_cache(maxsize=512)
def font_file(font: str, weight: str = "normal") -> str:
    """Returns the file of the font's plainest face, as near to the weight as it has one.

    Matplotlib's own search would print a warning for each font that has no regular face.
    """

    def oddness(face: font_manager.FontEntry) -> tuple[bool, bool, int]:
        number = font_manager.weight_dict.get(str(face.weight)) or int(face.weight)
        distance = abs(number - font_manager.weight_dict[weight])
        return face.style != "normal", face.stretch != "normal", distance

    return min((f for f in font_manager.fontManager.ttflist if f.name == font), key=oddness).fname


@lru_cache(maxsize=512)
def _characters(font: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(font_file(font)).get_charmap())


def use_only_truetype(figure: Figure) -> None:
    """Replaces the fonts that we chose for a figure by copies that a PDF can hold.

    Matplotlib calls every font in a PDF TrueType. Some are not, Noto's Chinese among them, and a
    strict viewer refuses those.
    """
    texts = figure.findobj(Text)
    characters = "".join(sorted({character for text in texts for character in text.get_text()}))
    copies = {font: _truetype_copy(font, characters) for font in other_fonts([characters])}
    for text in texts:
        text.set_fontfamily([copies.get(font, font) for font in text.get_fontfamily()])


@cache
def _folder_of_copies() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # removed when Python ends


@cache
def _truetype_copy(font: str, characters: str) -> str:
    """Returns the name of a TrueType font with the font's shapes for these characters."""
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.cu2quPen import Cu2QuPen
    from fontTools.pens.ttGlyphPen import TTGlyphPen
    from fontTools.ttLib import TTFont

    with TTFont(font_file(font), fontNumber=0, lazy=True) as source:
        if "glyf" in source:
            return font
        shapes, by_code = source.getGlyphSet(), source.getBestCmap()
        used = {code: by_code[code] for code in map(ord, characters) if code in by_code}
        glyphs, metrics = {}, {}
        for glyph in dict.fromkeys([".notdef", *used.values()]):
            pen = TTGlyphPen(None)
            shapes[glyph].draw(Cu2QuPen(pen, max_err=1, reverse_direction=True))
            glyphs[glyph], metrics[glyph] = pen.glyph(), source["hmtx"][glyph]
        builder = FontBuilder(source["head"].unitsPerEm, isTTF=True)
        heights = {"ascent": source["hhea"].ascent, "descent": source["hhea"].descent}
    name = f"Copy{hashlib.sha256((font + characters).encode()).hexdigest()[:8]}"
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(used)
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(metrics)
    builder.setupHorizontalHeader(**heights)
    builder.setupNameTable({"familyName": name, "styleName": "Regular", "psName": name})
    builder.setupOS2(sTypoAscender=heights["ascent"], sTypoDescender=heights["descent"])
    builder.setupPost()
    builder.save(path := Path(_folder_of_copies().name, f"{name}.ttf"))
    font_manager.fontManager.addfont(path)
    return name
