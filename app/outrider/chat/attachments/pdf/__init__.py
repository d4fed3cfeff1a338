"""A PDF as text, laid out like its pages. PDFium says what is where, and `layout` sets it in lines."""

import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium

from outrider.chat.attachments.notation import check_length
from outrider.chat.attachments.pdf.annotations import annotations
from outrider.chat.attachments.pdf.glyphs import glyphs
from outrider.chat.attachments.pdf.graphics import Graphics
from outrider.chat.attachments.pdf.layout import laid_out
from outrider.chat.attachments.pdf.sight import Sight
from outrider.errors import InputError

MAX_PAGES = 2000
MAX_PAGE_CHARACTERS = 500_000

_pdfium = threading.Lock()  # it is not thread-safe


def pdf_text(data: bytes, name: str, check: Callable[[], object]) -> str:
    pages: list[str] = []
    length = 0
    try:
        with _pdfium, closing(pdfium.PdfDocument(data)) as document:
            document.init_forms()
            _check_size(document, name, check)
            for page in document:
                check()
                with closing(page):
                    pages.append(_page_text(page))
                check_length(length := length + len(pages[-1]), name)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{name} is encrypted. Save a copy with no password and attach that.") from None
        raise InputError(f"{name} is damaged, or is not a PDF.") from None
    if not any(pages):
        raise InputError(f"{name} holds no text. If it is a scan, run it through OCR first.")
    return "\n\n".join(text or f"[Page {number} has no text.]" for number, text in enumerate(pages, 1)) + "\n"


def _check_size(document: Any, name: str, check: Callable[[], object]) -> None:
    """Counting is much quicker than laying out, so a refusal comes first."""
    if len(document) > MAX_PAGES:
        raise InputError(f"{name} has {len(document):,} pages: a PDF can have up to {MAX_PAGES:,}.")
    total = 0
    for page in document:
        check()
        with closing(page), closing(page.get_textpage()) as text:
            count = text.count_chars()
        if count > MAX_PAGE_CHARACTERS:
            raise InputError(f"{name} has a page of more than {MAX_PAGE_CHARACTERS:,} characters.")
        check_length(total := total + count, name)


def _page_text(page: Any) -> str:
    if not all(page.get_size()):  # cropped to nothing
        return ""
    graphics = Graphics(page)
    sight = Sight(page, graphics)
    with closing(page.get_textpage()) as text:
        by_angle = glyphs(text.raw, graphics, sight)
    notes = list(annotations(page, graphics))
    if not by_angle and not notes:
        return ""
    main, *others = sorted(by_angle, key=lambda angle: -len(by_angle[angle])) or [0]
    parts = [
        laid_out(
            by_angle.get(angle, []),
            [each.turned(angle) for each in graphics.rules],
            [(box.turned(angle), text) for box, text in (*graphics.marks, *notes) if angle == main],
        )
        for angle in (main, *others)
    ]
    return "\n\n".join(parts)
