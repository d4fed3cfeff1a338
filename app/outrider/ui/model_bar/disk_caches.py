"""The limit on the caches that chats keep on disk, what they take now, and a way to clear them."""

from PySide6.QtWidgets import QSpinBox

from outrider.engine import cache_folder
from outrider.ui.widgets import STRETCH, Button, Card, Label, named, row
from outrider.ui.workspace import QtWorkspace
from outrider.units import size_text

_TIP = "With its cache on disk, a long chat need not be read again after a restart."


class DiskCaches(Card):
    def __init__(self, workspace: QtWorkspace) -> None:
        limit = QSpinBox(maximum=2**16, prefix="Up to ", suffix=" GiB")
        limit.setKeyboardTracking(False)  # a limit removes files, so "2" must not count on the way to "20"
        used, clear = Label(), Button("Clear", cache_folder.clear)
        name = "Caches on disk"
        super().__init__(row(Label(name, tip=_TIP), named(name, limit, _TIP), used, STRETCH, clear))
        self.limit, self.used, self.clear_button = limit, used, clear
        limit.setSpecialValueText("None")
        limit.setValue(min(workspace.disk_gib, limit.maximum()))
        limit.valueChanged.connect(workspace.set_disk_gib)
        limit.valueChanged.connect(self._show)
        clear.clicked.connect(self._show)
        self._show()

    def _show(self) -> None:
        size = cache_folder.size()
        self.used.setText(f"{size_text(size)} in use" if size else "Nothing stored")
        self.clear_button.setEnabled(size > 0)
