"""Line icons from the resources, drawn in the theme's colours."""

from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from outrider import paths
from outrider.ui import theme

_PIXELS = (16, 32, 48)


def icon(name: str, color: str | None = None) -> QIcon:
    """Ask again after a change of theme."""
    return _draw(name, color or theme.colors().muted)


@cache
def _draw(name: str, color: str) -> QIcon:
    source = paths.resource(f"icons/{name}.svg").read_bytes()
    renderer = QSvgRenderer(source.replace(b"#808a99", color.encode()))
    drawn = QIcon()
    for size in _PIXELS:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer.render(painter)
        drawn.addPixmap(pixmap)
    return drawn
