"""The folders and files that the user has added to the library."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QDialog, QFileDialog, QListWidget, QWidget

from outrider.errors import OutriderError
from outrider.models.library import add_path, added_paths, remove_path
from outrider.ui import theme
from outrider.ui.notices import Notice
from outrider.ui.widgets import STRETCH, Button, Label, column, named, row
from outrider.ui.workspace import QtWorkspace

_ABOUT = (
    "Models are read where they are, and never copied. Those of LM Studio, Ollama, llama.cpp and the "
    "Hugging Face cache are found without being added."
)


class FoldersDialog(QDialog):
    def __init__(self, workspace: QtWorkspace, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.setWindowTitle("Library folders")
        self.resize(560, 320)
        self.list = named("Added folders and files", QListWidget())
        self.notice = Notice()
        self.add_button = Button("Add a folder…", self._add)
        self.remove_button = Button("Remove from the list", self._remove, tip="No file is deleted")
        buttons = row(self.add_button, self.remove_button, STRETCH, Button("Done", self.accept, "primary"))
        about = Label(_ABOUT, "muted", wrap=True)
        self.setLayout(column(about, self.list, self.notice, buttons, spacing=theme.M, margin=theme.L))
        self._show()

    def _add(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add a folder of models", str(Path.home())):
            self._change(add_path, folder)

    def _remove(self) -> None:
        self._change(remove_path, self.list.currentItem().text())

    def _change(self, change: Callable[[Path], None], path: str) -> None:
        try:
            change(Path(path))
        except OutriderError as error:
            self.notice.show_message(str(error))
        self._show()
        self._workspace.library_changed.emit()

    def _show(self) -> None:
        self.list.clear()
        self.list.addItems([str(path) for path in added_paths()])
        self.list.setCurrentRow(0)
        self.remove_button.setEnabled(self.list.count() > 0)
