"""What was added on top of a page: the values of a form, typed text, comments and stamps."""

from collections.abc import Callable, Iterator
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from functools import partial
from typing import Any

from pypdfium2 import raw

from outrider.chat.attachments.notation import mark, tick_box
from outrider.chat.attachments.pdf.graphics import Box, Graphics

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13  # among a text field's flags
_MARKS = {raw.FPDF_ANNOT_STAMP: "Stamp", raw.FPDF_ANNOT_INK: "Drawing", raw.FPDF_ANNOT_FILEATTACHMENT: "File"}


def annotations(page: Any, graphics: Graphics) -> Iterator[tuple[Box, str]]:
    """Those that strike text out are added to the rules of `graphics`."""
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        each = raw.FPDFPage_GetAnnot(page.raw, index)
        try:
            raw.FPDFAnnot_GetRect(each, edges := raw.FS_RECTF())
            (left, right), (bottom, top) = (
                sorted((edges.left, edges.right)),
                sorted((edges.bottom, edges.top)),
            )
            box = Box(left, bottom, right, top)
            if raw.FPDFAnnot_GetFlags(each) & _UNSEEN or not box.touches(graphics.page):
                continue
            if raw.FPDFAnnot_GetSubtype(each) == raw.FPDF_ANNOT_STRIKEOUT:
                graphics.rules += _strokes(each)
            if text := _text(each, page.formenv).strip():
                yield box, text
        finally:
            raw.FPDFPage_CloseAnnot(each)


def _strokes(annotation: Any) -> Iterator[Box]:
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF())
        xs, middle = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1 + quad.y2 + quad.y3 + quad.y4) / 4
        yield Box(min(xs), middle, max(xs), middle)


def _text(annotation: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_WIDGET:
        return _field(annotation, form)
    contents = _entry(annotation, b"Contents")
    if kind == raw.FPDF_ANNOT_FREETEXT:
        return contents
    if kind in _MARKS:
        return mark(_MARKS[kind], contents)
    return (
        mark("Comment", contents)
        if contents and kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
        else ""
    )


def _field(widget: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if state := _entry(widget, b"AS"):
        return "" if kind == raw.FPDF_FORMFIELD_PUSHBUTTON else tick_box(state != "Off")
    if kind < 0:  # joining PDFs often keeps the fields and loses the form
        return _entry(widget, b"V")
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return tick_box(raw.FPDFAnnot_IsChecked(form, widget))
    if kind == raw.FPDF_FORMFIELD_SIGNATURE:
        return mark("Signature" if raw.FPDFAnnot_HasKey(widget, b"V") else "Not signed")
    chosen = [
        _string(partial(raw.FPDFAnnot_GetOptionLabel, form, widget, index))
        for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
        if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
    ]
    text = ", ".join(chosen) or _string(partial(raw.FPDFAnnot_GetFormFieldValue, form, widget))
    return "*" * len(text) if raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD else text


def _entry(annotation: Any, key: bytes) -> str:
    return _string(partial(raw.FPDFAnnot_GetStringValue, annotation, key))


def _string(get: Callable[[Any, int], int]) -> str:
    buffer = create_string_buffer(get(None, 0))
    get(cast(buffer, POINTER(c_ushort)), len(buffer))
    return buffer.raw[:-2].decode("utf-16-le", errors="replace")
