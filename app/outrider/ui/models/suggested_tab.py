"""Pairs from the catalogue, best for this machine first."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from outrider.fit.advice.suggestions import suggest_pairs
from outrider.models.catalogue import hub_link
from outrider.ui import theme
from outrider.ui.models.downloads import Downloads
from outrider.ui.models.rows import FIT_COLUMN, pair_row, pairs_text
from outrider.ui.models.table import Table
from outrider.ui.widgets import Button, Label, column
from outrider.ui.workspace import QtWorkspace


class SuggestedTab(QWidget):
    browse_requested = Signal(str)  # a link
    trial_requested = Signal(object)  # a main model and its draft

    def __init__(self, workspace: QtWorkspace, downloads: Downloads) -> None:
        super().__init__()
        self._workspace, self._watch, self._downloads = workspace, workspace.advisor.devices, downloads
        self.summary = Label(role="muted", wrap=True)
        tip = "Every quantisation in the main model's repository"
        self.browse_button = Button("Other sizes", self._browse, tip=tip)
        self.download_button = Button("Download", self._download, "primary")
        columns = ("Main model", "Draft", "Download", FIT_COLUMN, "Speed", "Good to know")
        buttons = [Button("Try on Fit", self._try), self.browse_button, self.download_button]
        self.table = Table("Suggested pairs", columns, buttons, "Select a pair to download it.", wide=5)
        self.setLayout(column(self.summary, self.table, spacing=theme.M))
        self._watch.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._watch.want_speed()
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        machine, imagined = self._watch.machine, self._workspace.imagined
        if devices := imagined or (machine.devices if machine else ()):
            self.summary.setText(pairs_text(devices, bool(imagined)))
            self.table.show_rows({pair.models: pair_row(pair) for pair in suggest_pairs(devices)})

    def _try(self) -> None:
        self.trial_requested.emit([*self.table.selected.models, ""][:2])

    def _browse(self) -> None:
        self.browse_requested.emit(hub_link(self.table.selected.models[0]))

    def _download(self) -> None:
        self._downloads.add(*map(hub_link, self.table.selected.models))
