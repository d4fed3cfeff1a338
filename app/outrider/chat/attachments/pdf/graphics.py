"""What a page draws besides text: pictures to mark, lines that strike text out, and what may hide it."""

import cmath
import math
from collections.abc import Iterator
from ctypes import POINTER, c_float, c_int, c_uint, c_ulong, c_ushort, cast, create_string_buffer
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from outrider.chat.attachments.notation import mark

FAINTEST = 8  # of 255, the difference of shade that nobody sees

_GRID = 256  # squares along each side of the page
_SMALLEST_PICTURE, _THICKEST_RULE, _LONGEST_CORNER = 6, 3, 12  # in points
_MOST_CORNER_STEPS, _RECTANGLE_SEGMENTS = 30, 6


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def narrow(self) -> float:
        return min(self.right - self.left, self.top - self.bottom)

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


class Written(NamedTuple):
    item: Any
    box: Box
    is_under: bool  # all of it, under rectangles that were drawn later


class Graphics:
    def __init__(self, page: Any) -> None:
        self.page = Box(*page.get_bbox())
        self.marks: list[tuple[Box, str]] = []
        self.rules: list[Box] = []
        self.pictures: list[Any] = []
        self._pictured = np.zeros((_GRID, _GRID), bool)
        self._ground = np.full((_GRID, _GRID), 255)  # the shade of the last fill
        self._covered = np.zeros((_GRID, _GRID), int)  # how many texts came before the last rectangle
        self._texts: list[tuple[Any, Box, bool]] = []
        self._has_drawing = False
        count = raw.FPDFPage_CountObjects(page.raw)
        items = (raw.FPDFPage_GetObject(page.raw, index) for index in range(count))
        self._take(items, pdfium.PdfMatrix(), False)
        self.doubtful = list(self._doubtful())

    def is_pictured(self, box: Box) -> bool:
        return bool(self.within(self._pictured, box).any())

    def within(self, grid: Any, box: Box) -> Any:
        """The part of a grid over the page that a box touches."""

        def along(low: float, high: float, start: float, end: float, size: int) -> slice:
            first, last = (int((each - start) / max(end - start, 1) * size) for each in (low, high))
            return slice(min(max(first, 0), size - 1), max(last, 0) + 1)

        across = along(box.left, box.right, self.page.left, self.page.right, grid.shape[0])
        return grid[across, along(box.bottom, box.top, self.page.bottom, self.page.top, grid.shape[1])]

    def _doubtful(self) -> Iterator[Written]:
        """Text that may not show. That at a picture counts as seen, since OCR puts it under the scan."""
        for number, (item, box, may_hide) in enumerate(self._texts):
            covered = self.within(self._covered, box) > number
            is_inked = raw.FPDFTextObj_GetTextRenderMode(item) < raw.FPDF_TEXTRENDERMODE_INVISIBLE
            if (may_hide or covered.any()) and is_inked and not self.is_pictured(box):
                yield Written(item, box, box.narrow > 0 and bool(covered.all()))  # a missing font is flat

    def _take(self, items: Iterator[Any], matrix: Any, may_hide: bool) -> None:
        for item in items:
            kind = raw.FPDFPageObj_GetType(item)
            if kind == raw.FPDF_PAGEOBJ_FORM:
                count = raw.FPDFFormObj_CountObjects(item)
                inner = (raw.FPDFFormObj_GetObject(item, index) for index in range(count))
                self._take(inner, _matrix(item).multiply(matrix), may_hide or _is_clipped_or_layered(item))
                continue
            sides = [c_float() for _ in range(4)]
            raw.FPDFPageObj_GetBounds(item, *sides)
            box = Box(*matrix.on_rect(*(each.value for each in sides)))
            if not (math.isfinite(sum(box)) and box.touches(self.page)):
                continue
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                blends = abs(self.within(self._ground, box) - _shade(item)).min() <= FAINTEST
                self._texts.append((item, box, may_hide or blends or _is_clipped_or_layered(item)))
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._take_path(item, box, matrix)
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                self._take_picture(item, box)

    def _take_path(self, item: Any, box: Box, matrix: Any) -> None:
        if box.narrow <= _THICKEST_RULE:
            self.rules.append(box)
            return
        if not self._has_drawing and box.narrow > 2 * _LONGEST_CORNER and _is_figure(item, matrix):
            self._has_drawing = True  # one mark stands for all of a page's curves
            self.marks.append((box, mark("Drawing")))
        raw.FPDFPath_GetDrawMode(item, filled := c_int(), c_int())
        is_rectangle = filled.value and raw.FPDFPath_CountSegments(item) <= _RECTANGLE_SEGMENTS
        if is_rectangle and not raw.FPDFPageObj_HasTransparency(item):
            self.within(self._ground, box)[:] = _shade(item)
            self.within(self._covered, box)[:] = len(self._texts)

    def _take_picture(self, item: Any, box: Box) -> None:
        self.pictures.append(item)
        self.within(self._pictured, box)[:] = True
        is_slice = self.marks and self.marks[-1][1] == mark("Picture") and self.marks[-1][0].touches(box)
        if box.narrow >= _SMALLEST_PICTURE and not is_slice:
            self.marks.append((box, mark("Picture")))


def _shade(item: Any) -> int:
    """PDFium gives a gradient as white."""
    return sum(fill_colour(item)[:3]) // 3


def _is_clipped_or_layered(item: Any) -> bool:
    """PDFium keeps no rectangular clip that leaves the object whole."""
    name = create_string_buffer(16)
    for index in range(raw.FPDFPageObj_CountMarks(item)):
        label = raw.FPDFPageObj_GetMark(item, index)
        raw.FPDFPageObjMark_GetName(label, cast(name, POINTER(c_ushort)), len(name), c_ulong())
        if name.raw.startswith("OC\0".encode("utf-16-le")):
            return True
    return bool(raw.FPDFClipPath_CountPaths(raw.FPDFPageObj_GetClipPath(item)) > 0)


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
