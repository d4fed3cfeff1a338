"""The characters that a page shows, each with its place."""

import cmath
import math
import unicodedata
from ctypes import addressof, c_double, create_string_buffer
from typing import Any, NamedTuple

from pypdfium2 import raw

from outrider.chat.attachments.notation import SYMBOL_FONTS, symbol
from outrider.chat.attachments.pdf.graphics import Box, Graphics, fill_colour
from outrider.chat.attachments.pdf.sight import Sight

_ANGLE_STEP = 15  # degrees; a scan's lines are never quite level
_SMALLEST = 1  # in points
# A font draws a radical and its ideograph with one glyph, and some writers name the radical.
_LETTERS = {
    **{
        code: unicodedata.normalize("NFKC", chr(code))
        for code in (*range(0x2E80, 0x2FD6), *range(0xFB00, 0xFB07))
    },
    **{
        ord(radical): letter
        for radical, letter in zip(
            "⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻲",
            "民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙亀",
            strict=True,
        )
    },
    **dict.fromkeys(range(0x20), "\ufffd"),
    **dict.fromkeys((0x02, 0xAD, 0xFFFE), "-"),  # PDFium's codes for a hyphen at the end of a line
}


class Glyph(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    after_space: bool
    is_scanned: bool  # OCR put it there, so its size and baseline are rough


class _Look(NamedTuple):
    angle: int
    size: float
    is_scanned: bool


def glyphs(text: Any, graphics: Graphics, sight: Sight) -> dict[int, list[Glyph]]:
    """By the angle of their lines, in the file's order. Places are measured along and across the line."""
    found: dict[int, list[Glyph]] = {}
    x, y, edges = c_double(), c_double(), raw.FS_RECTF()
    owner, look, last, after_space = 0, None, None, False
    for index in range(raw.FPDFText_CountChars(text)):
        code = raw.FPDFText_GetUnicode(text, index)
        character = _LETTERS.get(code) or chr(min(code, 0x10FFFF))
        if (
            code in (9, 10, 13)
            or character.isspace()
            or not (item := raw.FPDFText_GetTextObject(text, index))
        ):
            after_space = after_space or code not in (10, 13)
            continue
        raw.FPDFText_GetLooseCharBox(text, index, edges)
        box = Box(edges.left, edges.bottom, edges.right, edges.top)
        if is_first := owner != (owner := addressof(item.contents)):
            look = _look(text, index, item, box, graphics)
        if look and box.touches(graphics.page) and not sight.hides(text, index, item):
            raw.FPDFText_GetCharOrigin(text, index, x, y)
            baseline = y.value
            if look.angle:
                box = box.turned(look.angle)
                baseline = (complex(x.value, y.value) * cmath.rect(1, -math.radians(look.angle))).imag
            if 0xF020 <= code <= 0xF0FF:
                character = symbol(_symbol_font(text, index), character)
            glyph = Glyph(character, box.left, box.right, baseline, look.size, after_space, look.is_scanned)
            if is_first and last and _stands_apart(glyph, last):
                glyph = glyph._replace(after_space=True)
            found.setdefault(look.angle, []).append(glyph)
            last, after_space = glyph, False
    return found


def _stands_apart(glyph: Glyph, last: Glyph) -> bool:
    """PDFium's breaks are not used, and it joins a number to an overlong cell that runs into it."""
    gap = (glyph.left - last.right) / max(glyph.size, last.size)
    collides = gap < -0.2 and glyph.baseline == last.baseline and (last.text + glyph.text).isdecimal()
    return collides or gap > 0.25


def _look(text: Any, index: int, item: Any, box: Box, graphics: Graphics) -> _Look | None:
    """Of the text object that begins at `index`. None if it cannot be seen."""
    raw.FPDFText_GetMatrix(text, index, matrix := raw.FS_MATRIX())
    nominal = raw.FPDFText_GetFontSize(text, index)
    size = abs(nominal) * math.hypot(matrix.c, matrix.d)
    if size < _SMALLEST:  # but a bitmap font may have its size in its glyphs
        size = box.narrow
    mode, colour = raw.FPDFTextObj_GetTextRenderMode(item), fill_colour(item)
    is_filled = mode == raw.FPDF_TEXTRENDERMODE_FILL
    is_invisible = mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (is_filled and not colour[3])
    if not _SMALLEST <= size < math.inf or (is_invisible and not graphics.is_pictured(box)):
        return None
    direction = complex(matrix.a, matrix.b) * math.copysign(1, nominal)
    if _is_vertical(text, index, item, direction):
        direction *= -1j
    angle = round(math.degrees(cmath.phase(direction)) / _ANGLE_STEP) * _ANGLE_STEP % 360
    return _Look(angle, size, is_invisible)


def _is_vertical(text: Any, index: int, item: Any, direction: complex) -> bool:
    """Whether upright letters follow each other downwards, as in a Japanese book."""
    following = raw.FPDFText_GetTextObject(text, index + 1)
    if not following or addressof(following.contents) != addressof(item.contents):
        return False
    x, y, next_x, next_y = (c_double() for _ in range(4))
    raw.FPDFText_GetCharOrigin(text, index, x, y)
    raw.FPDFText_GetCharOrigin(text, index + 1, next_x, next_y)
    step = complex(next_x.value - x.value, next_y.value - y.value) * direction.conjugate()
    return -step.imag > abs(step.real) + 0.1 * abs(direction)


def _symbol_font(text: Any, index: int) -> str:
    raw.FPDFText_GetFontInfo(text, index, name := create_string_buffer(128), len(name), None)
    fonts = (each for each in SYMBOL_FONTS if each.replace(" ", "").encode() in name.value)
    return max(fonts, key=len, default="")
