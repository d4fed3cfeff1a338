"""What a page draws besides text: pictures to mark, lines that strike text out, and ground behind it."""

import cmath
import math
from collections.abc import Iterator
from ctypes import c_float, c_int, c_uint
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from outrider.chat.attachments.notation import mark

_GRID = 256  # squares along each side of the page
_SMALLEST_PICTURE, _THICKEST_RULE, _LONGEST_CORNER = 6, 3, 12  # in points
_MOST_CORNER_STEPS = 30


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def turned(self, degrees: int) -> "Box":
        """As a reader sees it whose lines run at this angle."""
        if not degrees:
            return self
        turn = cmath.rect(1, -math.radians(degrees))
        corners = [complex(x, y) * turn for x in self[::2] for y in self[1::2]]
        xs, ys = [each.real for each in corners], [each.imag for each in corners]
        return Box(min(xs), min(ys), max(xs), max(ys))

    def touches(self, other: "Box") -> bool:
        beside = self.left > other.right + 1 or other.left > self.right + 1
        return not (beside or self.bottom > other.top + 1 or other.bottom > self.top + 1)


def fill_colour(item: Any) -> tuple[int, ...]:
    """Red, green, blue and alpha."""
    parts = [c_uint() for _ in range(4)]
    return (
        tuple(each.value for each in parts) if raw.FPDFPageObj_GetFillColor(item, *parts) else (0, 0, 0, 255)
    )


def is_blank(colour: tuple[int, ...]) -> bool:
    return min(colour[:3]) >= 250 or not colour[3]


class Graphics:
    def __init__(self, page: Any) -> None:
        self.page = Box(*page.get_bbox())
        self.marks: list[tuple[Box, str]] = []
        self.rules: list[Box] = []
        self._pictured, self._coloured = np.zeros((2, _GRID, _GRID), bool)
        self._has_drawing = False
        count = raw.FPDFPage_CountObjects(page.raw)
        self._take((raw.FPDFPage_GetObject(page.raw, index) for index in range(count)), pdfium.PdfMatrix())

    def is_pictured(self, box: Box) -> bool:
        return bool(self._pictured[self._squares(box)].any())

    def is_coloured(self, box: Box) -> bool:
        return bool(self._coloured[self._squares(box)].any())

    def _squares(self, box: Box) -> tuple[slice, slice]:
        def along(low: float, high: float, start: float, end: float) -> slice:
            first, last = (max(0, int((each - start) / max(end - start, 1) * _GRID)) for each in (low, high))
            return slice(first, last + 1)

        return along(*box[::2], *self.page[::2]), along(*box[1::2], *self.page[1::2])

    def _take(self, items: Iterator[Any], matrix: Any) -> None:
        for item in items:
            kind = raw.FPDFPageObj_GetType(item)
            if kind == raw.FPDF_PAGEOBJ_FORM:
                count = raw.FPDFFormObj_CountObjects(item)
                inner = (raw.FPDFFormObj_GetObject(item, index) for index in range(count))
                self._take(inner, _matrix(item).multiply(matrix))
            elif kind != raw.FPDF_PAGEOBJ_TEXT:
                sides = [c_float() for _ in range(4)]
                raw.FPDFPageObj_GetBounds(item, *sides)
                box = Box(*matrix.on_rect(*(each.value for each in sides)))
                if math.isfinite(sum(box)) and box.touches(self.page):
                    self._take_one(item, kind, box, matrix)

    def _take_one(self, item: Any, kind: int, box: Box, matrix: Any) -> None:
        narrow = min(box.right - box.left, box.top - box.bottom)
        if kind == raw.FPDF_PAGEOBJ_PATH:
            filled = c_int()
            raw.FPDFPath_GetDrawMode(item, filled, c_int())
            if narrow <= _THICKEST_RULE:
                self.rules.append(box)
                return
            if not self._has_drawing and narrow > 2 * _LONGEST_CORNER and _is_figure(item, matrix):
                self._has_drawing = True  # one mark stands for all of a page's curves
                self.marks.append((box, mark("Drawing")))
            if not filled.value or is_blank(fill_colour(item)):
                return
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            self._pictured[self._squares(box)] = True
            is_slice = self.marks and self.marks[-1][1] == mark("Picture") and self.marks[-1][0].touches(box)
            if narrow >= _SMALLEST_PICTURE and not is_slice:
                self.marks.append((box, mark("Picture")))
        self._coloured[self._squares(box)] = True


def _matrix(item: Any) -> Any:
    raw.FPDFPageObj_GetMatrix(item, matrix := raw.FS_MATRIX())
    return pdfium.PdfMatrix.from_raw(matrix)


def _is_figure(path: Any, outer: Any) -> bool:
    """Whether it slants or curves more than the rounded corners of a frame do."""
    matrix, points = _matrix(path).multiply(outer), []
    x, y = c_float(), c_float()
    for index in range(raw.FPDFPath_CountSegments(path)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, index), x, y)
        is_drawn = raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_MOVETO
        points.append((*matrix.on_point(x.value, y.value), is_drawn))
    slants = [min(abs(b[0] - a[0]), abs(b[1] - a[1])) for a, b in pairwise(points) if b[2]]
    return max(slants, default=0) > _LONGEST_CORNER or sum(each > 0.1 for each in slants) > _MOST_CORNER_STEPS
