"""LaTeX as SVG. The typesetter skips what it does not know, so its work is checked against the source."""

import re
import unicodedata
from collections import Counter
from functools import cache
from importlib import import_module
from itertools import accumulate
from threading import Thread
from types import ModuleType
from typing import NamedTuple
from xml.etree.ElementTree import tostring

EM = 20  # the font's size, in the units of a drawing
INK = "#010203"  # stands for the text's colour
_LONGEST = 2000  # characters
_DEEPEST = 16
_WIDEST, _TALLEST = 70 * EM, 40 * EM
_REFUSED = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|let|href|includegraphics)(?![A-Za-z])")
_ENVIRONMENTS = re.compile(r"(?:[pbBvV]|small)?matrix|cases|array|align|aligned|split|equation|gather")
_NOT_DRAWN = re.compile(
    r"\\begin\{array\}\{[^{}]*\}|\\(?:begin|end|color|textcolor|hspace)\{[^{}]*\}|\\\\(?:\[\w+\])?|\\[A-Za-z]+"
)
_TEXT = re.compile(r"\\text\w*\{[^{}]*\}")  # in which an escape would be drawn with its backslash
_REWRITES = (
    (r"(?<!\\)%", r"\\%"),  # a model means per cent, not a comment
    (r"\^(-\d+|\d\d+)", r"^{\1}"),  # and the whole number as the power
    (r"\\not ?=", r"\\neq "),
    (r"color\{blue\}", "color{dodgerblue}"),  # legible in both themes
    (r"\\tag\*?\{([^{}]*)\}", r"\\qquad\\text{(\1)}"),
    (r"\\binom(\{(?:[^{}]|\{[^{}]*\})*\})(\{(?:[^{}]|\{[^{}]*\})*\})", r"{\\left(\1\\atop\2\\right)}"),
    (r"\\(?:nonumber|notag)\b", ""),
    (r"\\(begin|end)\{align\}", r"\\\1{align*}"),  # or it invents numbers for the rows
    (r"\\(begin|end)\{gather(?:ed|\*)?\}", r"\\\1{matrix}"),
    (r"\\(?:begin|end)\{equation\*?\}", ""),
)


class Drawing(NamedTuple):
    svg: str
    width: float
    ascent: float
    descent: float


@cache
def prepare() -> None:
    """Start importing the typesetter, which would hold up a stream at its first formula."""
    Thread(target=import_module, args=("ziamath",), name="typesetter").start()


def typeset(latex: str, display: bool) -> Drawing | None:
    """None if the drawing would not say all that the source does."""
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    latex = _TEXT.sub(lambda text: re.sub(r"\\([%$_#])", r"\1", text[0]), latex)
    if len(latex) > _LONGEST or _depth(latex) > _DEEPEST or _REFUSED.search(latex) or not _is_complete(latex):
        return None
    ziamath = _ziamath()
    try:
        formula = ziamath.Latex(latex, size=EM, color=INK, inline=not display)
        svg = formula.svgxml()
        drawn = "".join(formula.mathml.itertext())
        in_font = all(formula.font.glyphindex(each) for each in drawn if each.isprintable())
        _, top, width, height = map(float, svg.attrib["viewBox"].split())
    except Exception:  # bad LaTeX raises anything from AssertionError to RecursionError
        return None
    svg.set("fill", INK)  # for the parts that name no colour, such as an overline
    text = tostring(svg, encoding="unicode").replace('"black"', f'"{INK}"')
    lost = _letters(_NOT_DRAWN.sub("", latex)) - _letters(drawn)
    if lost or "\\" in drawn or not drawn.strip() or not in_font:
        return None
    return (
        Drawing(text, width, -top, height + top) if 0 < width <= _WIDEST and 0 < height <= _TALLEST else None
    )


@cache
def _ziamath() -> ModuleType:
    ziamath = import_module("ziamath")  # too slow to import at start
    ziamath.config.svg2 = False  # Qt reads SVG Tiny
    # Version 0.13 lays each row out twice, first without its brackets to find their height, so that its time
    # doubles with every level of nesting. Rows inside that first pass need no such height.
    row = import_module("ziamath.nodes.mrow").Mrow
    measure = row._get_height_nostretch
    row._get_height_nostretch = lambda self, line, **options: (
        (0, 0) if options.get("nostretch") else measure(self, line, **options)
    )
    return ziamath


def _depth(latex: str) -> int:
    steps = re.findall(r"(\{|\\left\b|\\begin\b)|\}|\\right\b|\\end\b", latex)
    return max(accumulate(1 if opener else -1 for opener in steps), default=0)


def _is_complete(latex: str) -> bool:
    bare = re.sub(r"\\[\\{}]", "", latex)
    begun, ended = (sorted(re.findall(rf"\\{word}\{{(\w*)", bare)) for word in ("begin", "end"))
    return bare.count("{") == bare.count("}") and begun == ended and all(map(_ENVIRONMENTS.fullmatch, begun))


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, unicodedata.normalize("NFKD", text)))
