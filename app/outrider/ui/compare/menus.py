"""The page's two menus: stored results, and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog, QMenu

from outrider.errors import InputError
from outrider.files import replacing
from outrider.measure.results import export, store
from outrider.ui.compare.tab import Tab
from outrider.ui.notices import Notice
from outrider.ui.widgets import Button, open_once

_LISTED = 15
_FORMATS = {".png": "PNG picture", ".md": "Markdown", ".json": "JSON", ".csv": "CSV"}


class StoredButton(Button):
    def __init__(self, open_stored: Callable[[Path], object]) -> None:
        super().__init__("Stored results")
        self._open = open_stored
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._list)
        self.setMenu(self._menu)

    def _list(self) -> None:
        self._menu.clear()
        paths = store.stored_paths()
        for path in paths[:_LISTED]:
            self._menu.addAction(store.title_of(path).replace("&", "&&"), partial(self._open, path))
        if not paths:
            self._menu.addAction("Each result is stored here as it ends").setEnabled(False)
        self._menu.addSeparator()
        self._menu.addAction("Open another…", self._ask)

    def _ask(self) -> None:
        folder = str(store.results_folder())
        if name := QFileDialog.getOpenFileName(self, "Open a stored result", folder, "Results (*.json)")[0]:
            self._open(Path(name))


class ExportButton(Button):
    def __init__(self, current: Callable[[], Tab], notice: Notice) -> None:
        super().__init__("Export")
        self._current, self._notice = current, notice
        menu = QMenu(self)
        menu.addAction("Copy the picture", self._copy_picture)
        menu.addSeparator()
        for suffix, name in _FORMATS.items():
            menu.addAction(f"{name}…", partial(self._ask, suffix))
        self.setMenu(menu)

    def _copy_picture(self) -> None:
        QGuiApplication.clipboard().setPixmap(self._current().picture())
        self._notice.show_message("Copied the picture.", "good")

    def _ask(self, suffix: str) -> None:
        tab = self._current()
        if tab.result is None:
            return
        dialog = QFileDialog(self, "Export", "", f"{_FORMATS[suffix]} (*{suffix})")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        dialog.selectFile(f"outrider-{tab.result.setup.created:%Y%m%d-%H%M}{suffix}")
        dialog.fileSelected.connect(lambda name: self._write(tab, Path(name)))
        open_once(dialog)

    def _write(self, tab: Tab, path: Path) -> None:
        assert tab.result
        try:
            if path.suffix.lower() == ".png":
                _write_picture(tab, path)
            else:
                export.export(tab.result, path)
        except InputError as error:
            self._notice.show_message(str(error))
        else:
            self._notice.show_message(f"Exported to {path}.", "good")


def _write_picture(tab: Tab, path: Path) -> None:
    try:
        with replacing(path) as scratch:
            if not tab.picture().save(str(scratch), "PNG"):
                raise InputError(f"Cannot write {path}. Choose another folder.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
