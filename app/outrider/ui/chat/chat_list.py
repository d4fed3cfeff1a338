"""The searchable list of chats, with pin, rename, delete and export."""

import json
import re
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QFileDialog, QLineEdit, QListView, QMenu, QWidget

from outrider.chat import export
from outrider.chat.conversation import UNTITLED
from outrider.chat.store.listing import ListedChat
from outrider.files import write_text
from outrider.service.answering import Answering
from outrider.service.chats import Chats
from outrider.service.jobs import Job
from outrider.ui import theme
from outrider.ui.chat.chat_rows import ChatRows, SnippetDelegate
from outrider.ui.widgets import STRETCH, IconButton, Label, add_action, column, open_once, row

_FORMATS = {".md": "Markdown (*.md)", ".json": "JSON (*.json)"}


class ChatList(QWidget):
    """Its commands act on the open chat."""

    chosen = Signal()  # the user opened or began a chat
    began = Signal()
    found = Signal(str)  # the search that led to the open chat
    told = Signal(str, str, object)  # text, level and fix, as for `Notice.show_message`

    def __init__(self, chats: Chats, answering: Answering) -> None:
        super().__init__()
        self._chats, self._answering = chats, answering
        self._deleted: list[str] = []
        self._selecting = False
        self._search_job = Job()
        self._model = ChatRows()
        # Queued, because renaming lists the chats again and the editor is still closing.
        self._model.renamed.connect(chats.rename, Qt.ConnectionType.QueuedConnection)
        self.new_button = IconButton("plus", "New chat", self.new_chat)
        self.search = QLineEdit(placeholderText="Search chats", clearButtonEnabled=True)
        self.search.setAccessibleName("Search chats")
        self._searching = QTimer(self, singleShot=True, interval=150)
        self._searching.timeout.connect(self.refresh)
        self.search.textChanged.connect(lambda: self._searching.start())
        self.search.installEventFilter(self)
        self.view = self._make_view()
        self.nothing = Label(role="small", wrap=True)
        add = partial(add_action, self.view)
        self.pin_action = add("P&in", self.toggle_pin, "Ctrl+P")
        self.rename_action = add("&Rename", self.rename, "F2")
        self.delete_action = add("&Delete", self.delete, QKeySequence.StandardKey.Delete)
        self.delete_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.undo_action = add("&Undo delete", self.undo_delete, "Ctrl+Shift+T")
        self.export_actions = [
            add("Export as &Markdown…", partial(self._ask_export, ".md"), "Ctrl+S"),
            add("Export as &JSON…", partial(self._ask_export, ".json")),
        ]
        self.setLayout(
            column(
                row(Label("Chats", "muted"), STRETCH, self.new_button), self.search, self.nothing, self.view
            )
        )
        chats.list_changed.connect(self.refresh)
        self.refresh()

    def titles(self) -> list[str]:
        return [each.title or UNTITLED for each in self._model.chats]

    def refresh(self) -> None:
        self._searching.stop()
        self._search_job.abandon()
        if text := self.search.text().strip():
            self._search_job = self._chats.search(text, self._show)
            self._show(self._model.chats)
        else:
            self._show(self._chats.listing())

    def _finish_search(self) -> None:
        """A key acts on the results of what was typed before it."""
        if self._searching.isActive():
            self.refresh()
        self._search_job.loop.run_until(lambda: not self._search_job.active)

    def _show(self, summaries: list[ListedChat]) -> None:
        self._selecting = True
        self.view.setUniformItemSizes(not any(each.snippet for each in summaries))
        self._model.show_chats(summaries)
        current = self._chats.current
        position = next((index for index, each in enumerate(summaries) if each.id == current.id), -1)
        self.view.setCurrentIndex(self._model.index(position))
        self._selecting = False
        self.nothing.setText("No chat matches." if self.search.text() else "Your chats will be listed here.")
        self.nothing.setVisible(not summaries)
        self.pin_action.setText("Unp&in" if self._is_pinned() else "P&in")
        for action in (self.pin_action, self.rename_action, self.delete_action, *self.export_actions):
            action.setEnabled(not current.is_blank)
        self.undo_action.setEnabled(bool(self._deleted))

    def new_chat(self) -> None:
        self.search.clear()
        self._chats.new()
        self.chosen.emit()
        self.began.emit()

    def focus_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def step(self, rows: int) -> None:
        """Open the chat so many rows down the list, going round at its ends."""
        if chats := self._model.chats:
            here = self.view.currentIndex().row()
            self._chats.open(chats[(here + rows if here >= 0 else min(rows, 0)) % len(chats)].id)

    def toggle_pin(self) -> None:
        self._list_open_chat()
        self._chats.set_pinned(self._chats.current.id, not self._is_pinned())

    def finish_renaming(self) -> None:
        editor = self.view.indexWidget(self.view.currentIndex())
        if isinstance(editor, QLineEdit):
            self._chats.rename(self._chats.current.id, editor.text())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The keys of the search box."""
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.KeyPress:
            return False
        if event.key() == Qt.Key.Key_Escape:
            self.search.clear()
            self.chosen.emit()
        elif event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._finish_search()
            self.step(-1 if event.key() == Qt.Key.Key_Up else 1)
            self.chosen.emit()
            self.search.setFocus()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._finish_search()
            if not self.view.currentIndex().isValid():
                self.step(1)
            self._announce()
        else:
            return False
        return True

    def rename(self) -> None:
        self._list_open_chat()
        if self.view.currentIndex().isValid():
            self.view.edit(self.view.currentIndex())

    def delete(self) -> None:
        chat = self._chats.current
        if chat is self._chats.held:
            self._answering.stop()
        self._deleted.append(chat.id)
        self._chats.delete(chat.id)
        self.told.emit(f"Deleted “{chat.title or UNTITLED}”.", "info", ("Undo", self.undo_delete))

    def undo_delete(self) -> None:
        if self._deleted:
            self._chats.undelete(self._deleted.pop())
            self.chosen.emit()

    def export_to(self, path: Path) -> None:
        chat = self._chats.current
        as_json = path.suffix.lower() == ".json"
        text = (
            json.dumps(export.to_json(chat), ensure_ascii=False, indent=2)
            if as_json
            else export.to_markdown(chat)
        )
        try:
            write_text(path, text.encode(errors="replace").decode())
        except OSError as error:
            self.told.emit(f"Could not write {path}: {error.strerror}.", "danger", None)
        else:
            self.told.emit(f"Exported to {path}.", "good", None)

    def _is_pinned(self) -> bool:
        return any(each.pinned and each.id == self._chats.current.id for each in self._model.chats)

    def _list_open_chat(self) -> None:
        if not self.view.currentIndex().isValid():
            self.search.clear()
            self._chats.save_now()
            self.refresh()

    def _announce(self) -> None:
        if (index := self.view.currentIndex()).isValid():
            self.chosen.emit()
            if self._model.chats[index.row()].snippet:
                self.found.emit(self.search.text().strip())

    def _make_view(self) -> QListView:
        view = QListView(uniformItemSizes=True)
        view.setModel(self._model)
        view.setIconSize(QSize(theme.M, theme.M))
        view.setItemDelegate(SnippetDelegate(view))
        view.setProperty("role", "bare")
        view.setAccessibleName("Chats")
        view.setEditTriggers(QListView.EditTrigger.DoubleClicked)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._show_menu)
        view.selectionModel().selectionChanged.connect(self._open_selected)
        view.clicked.connect(self._announce)
        return view

    def _open_selected(self) -> None:
        if not self._selecting and (indexes := self.view.selectionModel().selectedIndexes()):
            self._chats.open(self._model.chats[indexes[0].row()].id)
            self.chosen.emit()

    def _show_menu(self, point: QPoint) -> None:
        if self.view.indexAt(point).isValid():
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addActions([self.pin_action, self.rename_action, *self.export_actions, self.delete_action])
            menu.popup(self.view.viewport().mapToGlobal(point))

    def _ask_export(self, suffix: str) -> None:
        stem = re.sub(r"[^\w -]+", "", self._chats.current.title).strip() or "chat"
        dialog = QFileDialog(self, "Export this chat", str(Path.home() / f"{stem}{suffix}"), _FORMATS[suffix])
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        dialog.fileSelected.connect(lambda name: self.export_to(Path(name)))
        open_once(dialog)
