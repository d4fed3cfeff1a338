"""The rows of the list of chats: a title, a pin, and under it the text that a search found."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from outrider.chat.conversation import UNTITLED
from outrider.chat.store.listing import ListedChat
from outrider.ui import theme
from outrider.ui.icons import icon
from outrider.ui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
SNIPPET = Role.AccessibleDescriptionRole


class ChatRows(QAbstractListModel):
    renamed = Signal(str, str)

    def __init__(self) -> None:
        super().__init__()
        self.chats: list[ListedChat] = []

    def show_chats(self, chats: list[ListedChat]) -> None:
        if [each._replace(updated=0) for each in chats] != [each._replace(updated=0) for each in self.chats]:
            self.beginResetModel()
            self.chats = chats
            self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.chats)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def data(self, index: Index, role: int = Role.DisplayRole) -> object:
        chat = self.chats[index.row()]
        title = chat.title or UNTITLED
        if role == Role.ToolTipRole:
            return tooltip(f"{title}\n{chat.snippet}".rstrip())
        if role == Role.DecorationRole and chat.pinned:
            return icon("pin")
        if role == SNIPPET:
            return chat.snippet
        return title if role in (Role.DisplayRole, Role.EditRole) else None

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        self.renamed.emit(self.chats[index.row()].id, value)
        return True


class SnippetDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        extra = option.fontMetrics.lineSpacing() if index.data(SNIPPET) else 0
        return QSize(0, option.fontMetrics.lineSpacing() + theme.M + 2 + extra)

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        if index.data(SNIPPET):
            option.displayAlignment = option.decorationAlignment = Qt.AlignmentFlag.AlignTop

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if snippet := index.data(SNIPPET):
            area = option.rect.adjusted(theme.S, 0, -theme.XS, -theme.XS - 2)
            painter.save()
            painter.setPen(QColor(theme.colors().muted))
            text = option.fontMetrics.elidedText(snippet, Qt.TextElideMode.ElideRight, area.width())
            painter.drawText(area, Qt.AlignmentFlag.AlignBottom, text)
            painter.restore()
