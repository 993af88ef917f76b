"""Users' text in LaTeX: escaped so that every engine compiles it with no package, and measured."""

import re
import unicodedata

from pipeline.runtime.text import printable

LETTER_WIDTHS = {" .,:;!'()[]ijlf": 2.9, "rst-": 3.4, "mw±%+=<>@&#": 7.1, "MW…": 8.8}
GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
SYMBOLS = {
    **{chr(ord("α") + n): rf"$\{name}$" for n, name in enumerate(GREEK.split()) if name != "-"},
    **{c: rf"$\{unicodedata.name(c).split()[-1].title()}$" for c in "ΓΔΘΞΠΣΦΨΩ"},
    **{mark: rf"\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    # LaTeX would read a leading `[` or `*` as part of a line break.
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "*": "{*}", "[": "{[}", "]": "{]}"},
    **{
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "·": r"$\cdot$",
        "×": r"$\times$",
        "−": "$-$",
    },
    **{"Λ": r"$\Lambda$", "µ": r"$\mu$", "…": r"\dots{}", "†": r"\dag{}"},
}
LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßčšžłÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝČŠŽŁ"  # in every font
# pdfLaTeX has no font for other scripts, and would stop at them.
OTHER_SCRIPTS = r"\providecommand{\unicodetext}[2]{\ifdefined\Umathcode#1\else#2\fi}"
NEEDS_FONT = (
    "Some names need XeLaTeX or LuaLaTeX, and a font that has their characters. pdfLaTeX prints "
    "their code points."
)


def _pieces(text: str) -> list[tuple[str, str]]:
    """Divides a text. A piece that pdfLaTeX can't print comes with what it prints instead."""
    text = unicodedata.normalize("NFC", printable(text))
    kinds = "".join("." if c.isascii() or c in SYMBOLS or c in LETTERS else "?" for c in text)
    found = []
    for match in re.finditer(r"\.+|\?+", kinds):
        piece, instead = text[match.start() : match.end()], ""
        if "?" in match[0]:
            instead = unicodedata.normalize("NFKD", piece).encode("ascii", "ignore").decode()
            if len(instead) < len(piece):
                instead = "".join(f"U+{ord(c):04X}" for c in piece[:2]) + "…" * bool(piece[2:])
        found.append((piece, instead))
    return found


def for_latex(text: str) -> str:
    r"""Returns LaTeX that compiles with any engine. `definitions` must stand before it.

    >>> print(for_latex("α_1 é 数据"))
    $\alpha$\_1 é \unicodetext{数据}{U+6570U+636E}
    """

    def plain(piece: str) -> str:
        return "".join(SYMBOLS.get(character, character) for character in piece)

    return "".join(
        rf"\unicodetext{{{piece}}}{{{plain(instead)}}}" if instead else plain(piece)
        for piece, instead in _pieces(text)
    )


def width_of(text: str) -> float:
    """Returns a little more than the width of a text in points, in Computer Modern of 8."""

    def of_letter(letter: str) -> float:
        usual = 6.5 if letter.isupper() else 4.25 if letter.isdigit() else 4.6
        return next((width for kind, width in LETTER_WIDTHS.items() if letter in kind), usual)

    return sum(
        max(8.5 * len(piece), sum(map(of_letter, instead)))
        if instead
        else sum(map(of_letter, piece))
        for piece, instead in _pieces(text)
    )


def definitions(latex: str) -> list[str]:
    """Returns the lines that must stand before LaTeX with escaped text. Most needs none."""
    return [OTHER_SCRIPTS] if r"\unicodetext" in latex else []
