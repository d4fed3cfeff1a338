"""Whether text can be seen. Where that is in doubt, the page is drawn with it and without."""

from ctypes import addressof, c_double
from typing import Any

import numpy as np
from pypdfium2 import raw

from outrider.chat.attachments.pdf.graphics import FAINTEST, Box, Graphics

_SCALE, _MOST_PIXELS = 2, 2000  # for each point, and along a side


class Sight:
    """Make it before the text is read: PDFium drops a letter that is written where the same one was."""

    def __init__(self, page: Any, graphics: Graphics) -> None:
        self._graphics = graphics
        self._doubtful = {addressof(each.item.contents) for each in graphics.doubtful}
        if not self._doubtful:
            return
        for each in graphics.pictures:  # slow to draw, and no text that is in doubt touches one
            raw.FPDFPageObj_SetIsActive(each, False)
        whole = _drawn(page)
        for each in graphics.doubtful:
            raw.FPDFPageObj_SetIsActive(each.item, False)
        rest = _drawn(page)
        ink = np.maximum(whole, rest) - np.minimum(whole, rest) > FAINTEST
        self._ink = ink[::-1].swapaxes(0, 1)  # by x and then y, as the page's own places are
        for item, box, is_under in graphics.doubtful:
            raw.FPDFPageObj_SetIsActive(item, self._has_ink(box) or not (is_under or _has_own_font(item)))

    def hides(self, text: Any, index: int, item: Any) -> bool:
        """For one character of a text object."""
        if addressof(item.contents) not in self._doubtful:
            return False
        left, right, bottom, top = sides = [c_double() for _ in range(4)]
        raw.FPDFText_GetCharBox(text, index, *sides)
        if self._has_ink(Box(left.value, bottom.value, right.value, top.value)):
            return False
        font, code = raw.FPDFTextObj_GetFont(item), raw.FPDFText_GetUnicode(text, index)
        return _has_own_font(item) or bool(raw.FPDFFont_GetGlyphPath(font, code, 1))

    def _has_ink(self, box: Box) -> bool:
        return bool(self._graphics.within(self._ink, box).any())


def _has_own_font(item: Any) -> bool:
    """A letter for which this computer has no font leaves no ink either."""
    return bool(raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(item)) == 1)


def _drawn(page: Any) -> Any:
    scale, rotation = min(_SCALE, _MOST_PIXELS / max(page.get_size())), -page.get_rotation() % 360
    bitmap = page.render(scale, rotation, may_draw_forms=False, draw_annots=False)
    return bitmap.to_numpy().copy()
