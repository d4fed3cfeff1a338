"""A thin bar of coloured shares."""

from collections.abc import Mapping

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from outrider.ui import theme


class UsageMeter(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.shares: Mapping[str, float] = {}
        self.setAccessibleName(name)
        self.setFixedHeight(theme.S - 2)

    def show_shares(self, shares: Mapping[str, float]) -> None:
        """Fractions of the whole, by the name of their colour in `theme.Colors`."""
        if shares != self.shares:
            self.shares = shares
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.colors()
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillPath(outline, QColor(colors.border))
            left = 0.0
            for name, share in self.shares.items():
                painter.setClipRect(QRectF(left, 0, share * self.width(), self.height()))
                painter.fillPath(outline, QColor(getattr(colors, name)))
                left += share * self.width()
