"""A formula as a picture that sits on the text's baseline, fits the page and remembers its source."""

import math
from functools import lru_cache

from PySide6.QtCore import QPointF, QRect, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QFont,
    QFontInfo,
    QFontMetrics,
    QImage,
    QPainter,
    QPyTextObject,
    QTextCharFormat,
    QTextDocument,
    QTextFormat,
)
from PySide6.QtSvg import QSvgRenderer

from outrider.markdown.formulas import formula_at
from outrider.markdown.typesetting import EM, INK, Drawing, typeset

PICTURE = "\ufffc"  # what a document's text has in its place
SOURCE, _SCALE, _DESCENT = (QTextFormat.Property.UserProperty.value + number for number in range(3))
_KIND = QTextFormat.ObjectTypes.UserObject.value
_ENLARGED = 1.2  # the maths font's letters are small beside a screen font's


def formula_format(document: QTextDocument, source: str, style: QTextCharFormat) -> QTextCharFormat | None:
    """None if it cannot be typeset."""
    if not (drawing := _drawing(source)):
        return None
    if not document.findChild(_Painter):
        document.documentLayout().registerHandler(_KIND, _Painter(document))
    font = QFont(style.font().resolve(document.defaultFont()))
    scale = QFontInfo(font).pixelSize() * _ENLARGED / EM
    # Qt lowers a picture by its font's descent and by nothing else, so pick the font to suit.
    font.setPixelSize(max(1, math.ceil(drawing.descent * scale * 3)))
    for _ in range(100):
        if QFontMetrics(font).descent() >= drawing.descent * scale:
            break
        font.setPixelSize(font.pixelSize() * 11 // 10 + 1)
    picture = QTextCharFormat(style)
    picture.setObjectType(_KIND)
    picture.setFont(font)
    picture.setVerticalAlignment(QTextCharFormat.VerticalAlignment.AlignBaseline)
    picture.setProperty(SOURCE, source)
    picture.setProperty(_SCALE, scale)
    picture.setProperty(_DESCENT, QFontMetrics(font).descent())
    return picture


class _Painter(QPyTextObject):
    """Qt's own pictures shrink by dropping pixels, which can drop a minus sign."""

    def intrinsicSize(self, document: QTextDocument, position: int, style: QTextFormat) -> QSizeF:
        drawing = _drawing(style.stringProperty(SOURCE))
        assert drawing
        block = document.findBlock(position).blockFormat()
        room = max(EM, document.textWidth() - block.leftMargin() - block.rightMargin() - 1)
        scale = min(style.doubleProperty(_SCALE), room / drawing.width)
        return QSizeF(drawing.width * scale, math.ceil(drawing.ascent * scale) + style.intProperty(_DESCENT))

    def drawObject(
        self,
        painter: QPainter,
        box: QRectF | QRect,
        document: QTextDocument,
        position: int,
        style: QTextFormat,
    ) -> None:
        ink, ratio = style.foreground().color().name(), painter.device().devicePixelRatioF()
        image = _image(style.stringProperty(SOURCE), ink, box.width(), ratio)
        painter.drawImage(QPointF(round(box.x()), round(box.y())), image)


@lru_cache(maxsize=1024)
def _drawing(source: str) -> Drawing | None:
    formula = formula_at(source, 0)
    return typeset(formula.latex, formula.display) if formula else None


@lru_cache(maxsize=256)
def _image(source: str, ink: str, width: float, ratio: float) -> QImage:
    drawing = _drawing(source)
    assert drawing
    scale = width / drawing.width
    ascent = drawing.ascent * scale
    box = QRectF(0, math.ceil(ascent) - ascent, width, ascent + drawing.descent * scale)
    size = math.ceil(box.right() * ratio), math.ceil(box.bottom() * ratio)
    image = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(ratio)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(drawing.svg.replace(INK, ink).encode()).render(painter, box)
    return image
