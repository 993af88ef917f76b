"""Which installed font has which character."""

from functools import lru_cache

from matplotlib import font_manager

FONT = "DejaVu Sans"


@lru_cache(maxsize=4096)
def font_with(character: str) -> str | None:
    if character.isascii():
        return FONT
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for name in sorted({font.name for font in upright}, key=lambda name: (name != FONT, name)):
        if "Last Resort" not in name and ord(character) in _characters(name):
            return name
    return None


@lru_cache(maxsize=512)
def file_of(font: str) -> str:
    """Its plainest face. Matplotlib's own search would warn of each font that has no regular."""

    def oddness(face: font_manager.FontEntry) -> tuple[bool, bool, int]:
        weight = font_manager.weight_dict.get(str(face.weight)) or int(face.weight)
        return face.style != "normal", face.stretch != "normal", abs(weight - 400)

    return min((f for f in font_manager.fontManager.ttflist if f.name == font), key=oddness).fname


@lru_cache(maxsize=512)
def _characters(font: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(file_of(font)).get_charmap())
