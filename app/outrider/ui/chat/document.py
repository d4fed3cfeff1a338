"""Writes parsed lines into a text document, touching only those that changed."""

import re
from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextFrameFormat,
    QTextLength,
    QTextTableCellFormat,
    QTextTableFormat,
)

from outrider.decoding.records import Origin
from outrider.markdown.lines import Line, Span
from outrider.steps import LETTERS
from outrider.ui import theme
from outrider.ui.chat.formula_image import PICTURE, SOURCE, formula_format

INDENT = theme.XL
CODE_PADDING = theme.M
_JOINED = QTextFormat.Property.UserProperty.value
_LINE_BREAK = "\u2028"  # within a block
_HEADING_SCALES = {1: 1.45, 2: 1.25, 3: 1.1}
_SERIES = {letter: origin.value for origin, letter in LETTERS.items()}
_RUN = re.compile("|".join(f"{letter}+" for letter in LETTERS.values()))
_ALIGNMENTS = {"right": Qt.AlignmentFlag.AlignRight, "center": Qt.AlignmentFlag.AlignHCenter}


class DocumentWriter:
    """Code is ordinary blocks and not a frame, because Qt lays out a frame whole at every change."""

    def __init__(self, document: QTextDocument, muted: bool) -> None:
        self._document = document
        self._muted = muted
        self._formats: dict[tuple[object, ...], QTextCharFormat] = {}
        self._origins = ""
        self.indent = round(INDENT * document.defaultFont().pointSizeF() / theme.reading_font().pointSizeF())
        self.ends: list[int] = []  # each line's end in the document
        document.clear()

    def write(self, lines: Sequence[Line], same: int, origins: str) -> None:
        """Redo the lines after the first `same`. `origins` has a letter for each source character to tint."""
        self._origins = origins
        del self.ends[same:]
        cursor = QTextCursor(self._document)
        cursor.beginEditBlock()
        cursor.setPosition(self.ends[-1] if same else 0)
        cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
        cursor.removeSelectedText()
        if same and cursor.atBlockStart():  # an empty block takes on the format of those removed after it
            self._style_block(cursor, lines[same - 1], lines[same - 2] if same > 1 else None)
        for index in range(same, len(lines)):
            self._write_line(cursor, lines[index], lines[index - 1] if index else None)
            self.ends.append(cursor.position())
        cursor.endEditBlock()

    def _style_block(self, cursor: QTextCursor, line: Line, previous: Line | None) -> None:
        cursor.setBlockFormat(_block_format(line, previous, self.indent))
        cursor.setBlockCharFormat(self._format(line, (), "", ""))

    def _write_line(self, cursor: QTextCursor, line: Line, previous: Line | None) -> None:
        plain = self._format(line, (), "", "")
        if previous is None or previous.kind == "table":
            self._style_block(cursor, line, previous)
        elif line.kind != "table":
            cursor.insertBlock(_block_format(line, previous, self.indent), plain)
        if line.kind == "table":
            self._write_table(cursor, line)
        elif line.kind == "fence":
            cursor.insertText(line.marker, self._format(line, ("comment",), "", ""))
        elif line.kind == "rule":
            cursor.insertText(" ", plain)  # Qt tucks an empty block in beside a table
        elif line.marker:
            cursor.insertText(f"{line.marker}\t", plain)
        self._write_spans(cursor, line, line.spans)

    def _write_spans(self, cursor: QTextCursor, line: Line, spans: Iterable[Span], *extra: str) -> None:
        for text, start, styles, link in spans:
            letters = self._origins[start : start + len(text)]
            if "math" in styles or "display" in styles:
                style = self._format(line, styles + extra, link, letters[len(letters) // 2 :][:1])
                if picture := formula_format(self._document, text, style):
                    cursor.insertText(PICTURE, picture)
                    continue
            text = text.replace("\n", _LINE_BREAK)
            for run in _RUN.finditer(letters):
                style = self._format(line, styles + extra, link, run[0][0])
                cursor.insertText(text[run.start() : run.end()], style)
            if len(letters) < len(text):
                cursor.insertText(text[len(letters) :], self._format(line, styles + extra, link, ""))

    def _write_table(self, cursor: QTextCursor, line: Line) -> None:
        colors = theme.colors()
        style = QTextTableFormat()
        style.setBorderCollapse(True)
        style.setCellPadding(theme.XS + 2)
        style.setTopMargin(theme.S)
        style.setBottomMargin(theme.M)
        mirrored = line.right_to_left
        if mirrored:
            style.setAlignment(Qt.AlignmentFlag.AlignRight)
        (style.setRightMargin if mirrored else style.setLeftMargin)(line.indent * self.indent)
        cell_style = QTextTableCellFormat()
        cell_style.setBorder(1)
        cell_style.setBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
        cell_style.setBorderBrush(QColor(colors.border))
        table = cursor.insertTable(len(line.rows), len(line.alignments), style)
        for row, cells in enumerate(line.rows):
            cell_style.setBackground(QColor(colors.surface if row else colors.window))
            for column, (spans, alignment) in enumerate(zip(cells, line.alignments, strict=False)):
                cell = table.cellAt(row, len(cells) - 1 - column if mirrored else column)
                cell.setFormat(cell_style)
                inside = cell.firstCursorPosition()
                block = QTextBlockFormat()
                side = Qt.AlignmentFlag.AlignRight if mirrored else Qt.AlignmentFlag.AlignLeft
                block.setAlignment(_ALIGNMENTS.get(alignment, side) | Qt.AlignmentFlag.AlignAbsolute)
                inside.setBlockFormat(block)
                self._write_spans(inside, line, spans, *(() if row else ("strong",)))
        cursor.movePosition(QTextCursor.MoveOperation.End)
        self._style_block(cursor, line, None)

    def _format(self, line: Line, styles: tuple[str, ...], link: str, letter: str) -> QTextCharFormat:
        key = (line.kind, line.level, line.quoted, styles, link, letter)
        if key not in self._formats:
            self._formats[key] = self._make_format(line, styles, link, letter)
        return self._formats[key]

    def _make_format(self, line: Line, styles: tuple[str, ...], link: str, letter: str) -> QTextCharFormat:
        colors = theme.colors()
        inks = {
            "keyword": colors.accent,
            "string": colors.good,
            "number": colors.danger,
            "name": colors.warning,
            "comment": colors.muted,
        }
        ink = colors.muted if self._muted or line.quoted else colors.text
        style = QTextCharFormat()
        if line.kind == "code" or "code" in styles:
            style.setFontFamilies(theme.code_font().families())
            style.setFontFixedPitch(True)
        if "code" in styles:
            style.setBackground(QColor(colors.raised))
        if line.level:
            style.setFontPointSize(
                self._document.defaultFont().pointSizeF() * _HEADING_SCALES.get(line.level, 1)
            )
        if line.level or "strong" in styles:
            style.setFontWeight(QFont.Weight.Bold)
        style.setFontItalic("em" in styles)
        style.setFontStrikeOut("s" in styles)
        if link:
            ink = colors.accent
            style.setAnchor(True)
            style.setAnchorHref(link)
            style.setToolTip(link)  # percent-encoded by the parser, so it cannot pass for HTML
            style.setFontUnderline(True)
        if letter:
            strength = 0.14 if letter == LETTERS[Origin.MAIN] else 0.3
            style.setBackground(theme.tint(getattr(colors, _SERIES[letter]), strength))
        style.setForeground(QColor(next((inks[each] for each in styles if each in inks), ink)))
        return style


def plain_text(document: QTextDocument) -> str:
    """With each formula as its source, and without the breaks that were put into long lines."""
    parts: list[str] = []
    block = document.begin()
    while block.isValid():
        if block.position() and not block.blockFormat().boolProperty(_JOINED):
            parts.append("\n")
        piece = block.begin()
        while not piece.atEnd():
            fragment = piece.fragment()
            source = fragment.charFormat().stringProperty(SOURCE)
            parts.append(fragment.text().replace(PICTURE, source or PICTURE))
            piece += 1
        block = block.next()
    return "".join(parts).replace(_LINE_BREAK, "\n")


def _block_format(line: Line, previous: Line | None, indent: int) -> QTextBlockFormat:
    block = QTextBlockFormat()
    if line.kind == "table":  # the empty blocks on either side of it
        return block
    left, top = line.indent * indent, 0
    if previous and line.gap:
        in_list = line.kind == "text" and line.marker and previous.indent
        top = theme.XS if in_list else theme.L if line.level else theme.S + 2
        top += CODE_PADDING if previous.kind == "code" else 0
    if line.kind in ("fence", "code"):
        left += CODE_PADDING
        block.setRightMargin(CODE_PADDING)
    if line.kind == "fence":
        top += theme.S
        block.setBottomMargin(theme.M)
    elif line.kind == "rule":
        width = QTextLength(QTextLength.Type.PercentageLength, 100)
        block.setProperty(QTextBlockFormat.Property.BlockTrailingHorizontalRulerWidth, width)
        block.setBackground(QColor(theme.colors().border))
    elif line.marker:
        block.setTextIndent(-indent)
    elif len(line.spans) == 1 and "display" in line.spans[0].styles:
        block.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        block.setBottomMargin(theme.XS)
        top = max(top, theme.S) if previous else 0
    mirrored = line.right_to_left
    block.setLayoutDirection(Qt.LayoutDirection.RightToLeft if mirrored else Qt.LayoutDirection.LeftToRight)
    (block.setRightMargin if mirrored else block.setLeftMargin)(left)
    block.setProperty(_JOINED, line.joined)
    block.setTopMargin(top)
    block.setLineHeight(3, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
    return block
