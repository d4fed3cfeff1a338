"""Pairs from the catalogue, best for this machine first."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from outrider.models.catalogue import suggest
from outrider.ui import theme
from outrider.ui.fit.devices import DeviceWatch
from outrider.ui.models.downloads import Downloads
from outrider.ui.models.rows import FIT_COLUMN, suggestion_row, suggestions_text
from outrider.ui.models.table import Table
from outrider.ui.widgets import Button, Label, column


class SuggestedTab(QWidget):
    browse_requested = Signal(str)  # a link

    def __init__(self, watch: DeviceWatch, downloads: Downloads) -> None:
        super().__init__()
        self._watch, self._downloads = watch, downloads
        self.summary = Label(role="muted", wrap=True)
        tip = "Every quantisation of the main model, each with a closer estimate"
        self.browse_button = Button("Other sizes", self._browse, tip=tip)
        self.download_button = Button("Download", self._download, "primary")
        columns = ("Main model", "Draft", "Download", FIT_COLUMN, "Good to know")
        buttons = [self.browse_button, self.download_button]
        self.table = Table("Suggested pairs", columns, buttons, "Select a pair to download it.", wide=4)
        self.table.selection_changed.connect(self._selection_changed)
        self.setLayout(column(self.summary, self.table, spacing=theme.M))
        watch.changed.connect(self._refresh)
        self._selection_changed()
        self._refresh()

    def _refresh(self) -> None:
        if self._watch.machine is None:
            return
        found = suggest(self._watch.machine.devices)
        self.summary.setText(suggestions_text(found))
        self.table.show_rows({pair.models: suggestion_row(pair) for pair in found.pairs})

    def _selection_changed(self) -> None:
        for button in (self.browse_button, self.download_button):
            button.setEnabled(self.table.selected is not None)

    def _browse(self) -> None:
        self.browse_requested.emit(self.table.selected.models[0].link)

    def _download(self) -> None:
        self._downloads.add(*(model.link for model in self.table.selected.models))
