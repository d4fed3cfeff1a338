"""A message's text: selectable, as tall as it needs to be, and cheap to extend."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import islice

from PySide6.QtCore import QMimeData, QRect, QRectF, QSize, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QGuiApplication,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextCursor,
    QTextDocument,
    QTextOption,
    QWheelEvent,
)
from PySide6.QtWidgets import QSizePolicy, QTextBrowser

from outrider.markdown import typesetting
from outrider.markdown.formulas import formulas
from outrider.markdown.growing import MarkdownStream, PlainStream
from outrider.markdown.lines import is_web_link
from outrider.ui import theme
from outrider.ui.chat.document import CODE_PADDING, INDENT, DocumentWriter, plain_text
from outrider.ui.chat.matches import Matches
from outrider.ui.widgets import IconButton, discard

# A long text is drawn this many characters at a time, with the event loop running in between.
_SLICE = 2000
_FORMULAS_IN_SLICE = 2  # typesetting is the slow part


@dataclass
class _CodeBlock:
    first: int  # the index of its "fence" line
    last: int
    button: IconButton


class TextView(QTextBrowser):
    drawn = Signal()  # the last slice of a long text is in

    def __init__(self, name: str, *, markdown: bool = True, muted: bool = False) -> None:
        super().__init__(openLinks=False)
        self._markdown, self._muted = markdown, muted
        self._text = self._origins = ""
        self._plain = False
        self._matches = Matches(self.document())
        self._code_blocks: list[_CodeBlock] = []
        self._next_slice = QTimer(self, singleShot=True, interval=1)
        self._next_slice.timeout.connect(self._draw_later_slice)
        self.setAccessibleName(name)
        self.setProperty("role", "bare")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setUndoRedoEnabled(False)
        self.document().setDocumentMargin(0)
        self.anchorClicked.connect(_open_link)
        theme.follow(self._redraw)

    @property
    def is_drawn(self) -> bool:
        return self._drawn == len(self._text)

    def show_text(self, text: str, origins: str = "") -> None:
        """`origins` has a letter for each character, or is empty for no tint."""
        extends = text.startswith(self._text) and bool(origins) == bool(self._origins)
        if self._markdown and extends and (self._text or not text):  # an answer is on its way
            typesetting.prepare()
        self._text, self._origins = text, origins
        if not extends:
            self._redraw()
        elif not self.is_drawn and not self._next_slice.isActive():
            self._draw_slice()

    def set_plain(self, plain: bool) -> None:
        """Show the text exactly as it was written."""
        if plain != self._plain:
            self._plain = plain
            self._redraw()

    def mark(self, query: str, current: int | None = None) -> int:
        """Highlight the matches in any case, now and as text arrives. Returns how many there are."""
        matches = self._matches
        matches.current = current
        if query != matches.query:
            matches.query = query
            matches.search()
        self.setExtraSelections(matches.marks())
        return len(matches.places)

    def match_rect(self, index: int) -> QRect:
        return self.cursorRect(self._matches.cursor(index))

    def toPlainText(self) -> str:
        return plain_text(self.document())

    def createMimeDataFromSelection(self) -> QMimeData:
        selection = QTextDocument()
        QTextCursor(selection).insertFragment(self.textCursor().selection())
        text = plain_text(selection)
        data = super().createMimeDataFromSelection()
        if text.replace("\xa0", " ") != selection.toPlainText():
            data.text()  # Qt fills it in on first use
            data.clear()  # its rich forms would hold pictures that no other program can find
            data.setText(text)
        return data

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the transcript scrolls, not the message

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._fit(self._code_blocks)

    def paintEvent(self, event: QPaintEvent) -> None:
        visible = QRectF(event.rect())
        boxes = [box for block in self._code_blocks if (box := self._box(block)).intersects(visible)]
        if boxes:
            colors = theme.colors()
            reach = visible.adjusted(-INDENT, -INDENT, INDENT, INDENT)  # a very tall outline is slow to draw
            with QPainter(self.viewport()) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QColor(colors.border))
                painter.setBrush(QColor(colors.window))
                for box in boxes:
                    painter.drawRoundedRect(box.intersected(reach), theme.RADIUS, theme.RADIUS)
        super().paintEvent(event)

    def _redraw(self) -> None:
        font = theme.message_font()
        self.document().clear()  # or the old text is laid out again in the new font
        self.setFont(font)
        self.document().setDefaultFont(font)
        self._stream = MarkdownStream() if self._markdown and not self._plain else PlainStream()
        self._writer = DocumentWriter(self.document(), self._muted)
        self.setTabStopDistance(self._writer.indent)
        self._drawn = 0
        self._draw_slice()

    def _draw_slice(self) -> None:
        fresh = self._text[self._drawn : self._drawn + _SLICE]
        last = next(islice(formulas(fresh), _FORMULAS_IN_SLICE - 1, None), None)
        self._drawn += last.end if last and isinstance(self._stream, MarkdownStream) else len(fresh)
        same = self._stream.feed(self._text[: self._drawn])
        self._writer.write(self._stream.lines, same, self._origins)
        self._fit(self._update_code_blocks(same))
        if self._matches.query:
            self._matches.search(self._writer.ends[same - 1] if same else 0)
            self.setExtraSelections(self._matches.marks())
        if not self.is_drawn:
            self._next_slice.start()

    def _draw_later_slice(self) -> None:
        self._draw_slice()
        if self.is_drawn:
            self.drawn.emit()

    def _update_code_blocks(self, same: int) -> list[_CodeBlock]:
        """Returns those that are new."""
        blocks = self._code_blocks
        while blocks and blocks[-1].first >= same:
            discard(blocks.pop().button)
        if blocks:
            blocks[-1].last = min(blocks[-1].last, same - 1)
        kept = len(blocks)
        for index, line in enumerate(self._stream.lines[same:], same):
            if line.kind == "fence":
                button = IconButton("copy", "Copy this code", partial(self._copy, len(blocks)))
                button.setParent(self.viewport())
                button.setCursor(Qt.CursorShape.ArrowCursor)
                button.show()
                blocks.append(_CodeBlock(index, index, button))
            elif line.kind == "code":
                blocks[-1].last = index
        return blocks[kept:]

    def _fit(self, moved: list[_CodeBlock]) -> None:
        lines = self._stream.lines
        top = theme.S if lines and lines[0].kind == "fence" else 0  # Qt ignores the first block's margin
        frame = self.document().rootFrame()
        if (style := frame.frameFormat()).topMargin() != top:
            style.setTopMargin(top)
            frame.setFrameFormat(style)
        padding = CODE_PADDING if lines and lines[-1].kind == "code" else 0
        self.setFixedHeight(math.ceil(self.document().size().height()) + padding)
        for block in moved:
            corner = self._box(block).topRight().toPoint()
            block.button.move(corner.x() - block.button.sizeHint().width() - theme.XS, corner.y() + theme.XS)

    def _box(self, block: _CodeBlock) -> QRectF:
        document = self.document()
        top, bottom = (
            document.documentLayout().blockBoundingRect(document.findBlock(self._writer.ends[index]))
            for index in (block.first, block.last)
        )
        box = QRectF(
            self._stream.lines[block.first].indent * self._writer.indent + 0.5,
            int(top.top()) - theme.S + 0.5,
            0,
            0,
        )
        box.setRight(self.viewport().width() - 0.5)
        box.setBottom(int(bottom.bottom()) + theme.S + 0.5)
        return box

    def _code_text(self, block: _CodeBlock) -> str:
        lines = self._stream.lines[block.first + 1 : block.last + 1]
        texts = (("" if line.joined else "\n") + "".join(span.text for span in line.spans) for line in lines)
        return "".join(texts).removeprefix("\n")

    def _copy(self, index: int) -> None:
        block = self._code_blocks[index]
        QGuiApplication.clipboard().setText(self._code_text(block))
        block.button.confirm()


def _open_link(url: QUrl) -> None:
    if is_web_link(url.toString()):
        QDesktopServices.openUrl(url)
